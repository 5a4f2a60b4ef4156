package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// standardTypes are Kubernetes' own, by the name of the field that holds them. Their fields are not listed.
var standardTypes = map[string]string{"conditions": "[]Condition", "taints": "[]Taint", "tolerations": "[]Toleration"}

var homes = map[string]string{"compute": "compute workspace", "exported": "tenant workspaces"}

func apiReference(page *strings.Builder) error {
	files, err := filepath.Glob("config/crds/*/*.kcp.io_*.yaml")
	if err != nil {
		return err
	}
	page.WriteString("# API reference\n\n" +
		"The queue kinds are Kueue's `v1beta2`, and [Queues](queues.md) covers them. These are jobferry's own.\n\n" +
		"| Kind | API version | Scope | Lives in |\n|---|---|---|---|\n")
	var sections strings.Builder
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &crd); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		kind, version := crd.Spec.Names.Kind, crd.Spec.Versions[0]
		fmt.Fprintf(page, "| %s | `%s/%s` | %s | %s |\n",
			link(kind, kind), crd.Spec.Group, version.Name, crd.Spec.Scope, homes[filepath.Base(filepath.Dir(file))])

		root := version.Schema.OpenAPIV3Schema
		fmt.Fprintf(&sections, "\n## %s\n\n%s\n\n| Field | Type | Description |\n|---|---|---|\n", kind, cell(root.Description))
		for _, standard := range []string{"apiVersion", "kind", "metadata"} {
			delete(root.Properties, standard)
		}
		writeFields(&sections, "", root)
	}
	page.WriteString(sections.String())
	return nil
}

func writeFields(table *strings.Builder, prefix string, object *apiextensionsv1.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		typeName, standard := standardTypes[name]
		if !standard {
			typeName = typeOf(&field)
		}
		facts := []string{"`" + typeName + "`"}
		if slices.Contains(object.Required, name) {
			facts = append(facts, "required")
		}
		if field.Default != nil {
			facts = append(facts, fmt.Sprintf("default `%s`", field.Default.Raw))
		}
		fmt.Fprintf(table, "| `%s%s` | %s | %s |\n", prefix, name, strings.Join(facts, ", "), strings.TrimSpace(cell(field.Description)+choices(&field)))
		switch {
		case standard:
		case field.Items != nil:
			writeFields(table, prefix+name+"[].", field.Items.Schema)
		default:
			writeFields(table, prefix+name+".", &field)
		}
	}
}

func typeOf(field *apiextensionsv1.JSONSchemaProps) string {
	switch {
	case field.XIntOrString:
		return "quantity"
	case field.Format == "date-time":
		return "time"
	case field.Items != nil:
		return "[]" + typeOf(field.Items.Schema)
	case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
		return "map[string]" + typeOf(field.AdditionalProperties.Schema)
	}
	return field.Type
}

func choices(field *apiextensionsv1.JSONSchemaProps) string {
	if len(field.Enum) == 0 {
		return ""
	}
	var values []string
	for _, value := range field.Enum {
		values = append(values, "`"+strings.Trim(string(value.Raw), `"`)+"`")
	}
	return " One of " + strings.Join(values, ", ") + "."
}
