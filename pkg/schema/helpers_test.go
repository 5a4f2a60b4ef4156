package schema

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func object(text string) map[string]any {
	var value map[string]any
	if err := json.Unmarshal(must(yaml.YAMLToJSON([]byte(text))), &value); err != nil {
		panic(err)
	}
	return value
}

func parse(text string) *props { return must(Parse([]byte(compact(object(text))))) }

// withField returns the schema of a resource whose one field, f, is given as YAML.
func withField(text string) *props { return parse("{type: object, properties: {f: " + text + "}}") }

func reasons(repairs []apiresourcev1alpha1.Repair) []string {
	var found []string
	for _, repair := range repairs {
		found = append(found, repair.Path+" "+repair.Reason)
	}
	return found
}

// serverRefusal runs an API server's validation of a CRD with this schema.
func serverRefusal(s *props) error {
	r := &apiresourcev1alpha1.Resource{GroupVersion: "example.com/v1", Plural: "kites", Kind: "Kite", Scope: apiextensionsv1.NamespaceScoped}
	if err := r.SetSchema(s); err != nil {
		return err
	}
	crd, internal := must(ToCRD(r)), &apiextensions.CustomResourceDefinition{}
	apiextensionsv1.SetDefaults_CustomResourceDefinition(crd)
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, internal, nil); err != nil {
		return err
	}
	return crdvalidation.ValidateCustomResourceDefinition(context.Background(), internal).ToAggregate()
}

// forSeeds runs a property with a generator for each seed below count, until it fails.
func forSeeds(t *testing.T, count uint64, property func(g generator) error) {
	t.Helper()
	for seed := range count {
		if err := property(generator{rand.New(rand.NewPCG(seed, 0))}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

type generator struct{ *rand.Rand }

func (g generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// wild returns a schema with keywords in any combination, most of them invalid.
func (g generator) wild(depth int) node {
	n := node{}
	for _, keyword := range []struct {
		name    string
		percent int
		values  []any
	}{
		{"type", 75, []any{"object", "object", "object", "array", "array", "string", "integer", "null"}},
		{"format", 10, []any{"int-or-string", "int32", "date-time"}},
		{"default", 15, []any{"", 0, "x", node{}, node{"a": 1}, []any{}}},
		{"nullable", 10, []any{true}},
		{"pattern", 5, []any{"^x", "(?!x)"}},
		{"description", 10, []any{"text"}},
		{"required", 30, []any{[]any{"a"}, []any{"a", "b"}}},
		{"uniqueItems", 5, []any{true}},
		{"$ref", 3, []any{"#/x"}},
		{"additionalProperties", 8, []any{true, false}},
		{"x-kubernetes-preserve-unknown-fields", 15, []any{true, true, false}},
		{"x-kubernetes-int-or-string", 5, []any{true}},
		{"x-kubernetes-embedded-resource", 5, []any{true}},
		{"x-kubernetes-map-type", 10, []any{"atomic", "granular", "odd"}},
		{"x-kubernetes-list-type", 30, []any{"atomic", "set", "map", "map", "odd"}},
		{"x-kubernetes-list-map-keys", 25, []any{[]any{"a"}, []any{"a", "b"}, []any{"a", "a"}}},
		{"oneOf", 5, []any{[]any{node{"type": "integer"}, node{"type": "string"}}, []any{node{"required": []any{"a"}}}}},
	} {
		if g.chance(keyword.percent) {
			n[keyword.name] = pick(g, keyword.values...)
		}
	}
	if depth == 0 {
		return n
	}
	if g.chance(60) {
		properties := node{}
		for range 3 {
			properties[pick(g, "a", "a", "b", "spec", "metadata", "kind", "name")] = g.wild(depth - 1)
		}
		n["properties"] = properties
	}
	for _, keyword := range []string{"items", "items", "items", "additionalProperties", "not"} {
		if g.chance(12) {
			n[keyword] = g.wild(depth - 1)
		}
	}
	if g.chance(10) {
		n[pick(g, "allOf", "anyOf")] = []any{g.wild(depth - 1)}
	}
	return n
}

// member returns a valid schema. A field's name fixes its type, so any two members are compatible.
func (g generator) member() *props {
	root := g.field("object", 3)
	delete(root, "nullable")
	delete(root, "x-kubernetes-validations")
	s, _, err := Repair(must(Parse([]byte(compact(root)))))
	return must(s, err)
}

func (g generator) field(name string, depth int) node {
	n := node{"type": name}
	maybe := func(keyword string, values ...any) {
		if g.chance(30) {
			n[keyword] = pick(g, values...)
		}
	}
	switch name {
	case "string":
		maybe("enum", []any{"a", "bb"}, []any{"ccc", "a"})
		maybe("pattern", "^a", "^[ab]")
		maybe("minLength", 1, 2)
		maybe("maxLength", 1, 3)
		maybe("default", "a", "bb")
	case "integer":
		maybe("format", "int32", "int64")
		maybe("minimum", 0, 1)
		maybe("maximum", 2, 3)
		n["exclusiveMinimum"], n["exclusiveMaximum"] = n["minimum"] != nil && g.chance(50), n["maximum"] != nil && g.chance(50)
		maybe("multipleOf", 1, 2)
		maybe("default", 1, 2)
	case "map":
		n = node{"type": "object", "additionalProperties": g.field("integer", 0)}
		maybe("maxProperties", 1, 2)
	case "set":
		n = node{"type": "array", "items": g.field("string", 0)}
		maybe("x-kubernetes-list-type", "set", "set", "atomic")
		maybe("minItems", 1, 2)
	case "list":
		n = node{"type": "array", "items": g.field("object", depth-1)}
		if g.chance(70) {
			n["x-kubernetes-list-type"], n["x-kubernetes-list-map-keys"] = "map", []any{"string"}
		}
		maybe("maxItems", 1, 2)
	case "object":
		properties, required := node{}, []any{}
		for _, name := range []string{"string", "integer", "map", "set", "list", "object"}[:min(6, 4+2*max(0, depth))] {
			if g.chance(65) {
				properties[name] = g.field(name, depth-1)
				if g.chance(40) {
					required = append(required, name)
				}
			}
		}
		n["properties"], n["required"] = properties, required
		maybe("x-kubernetes-map-type", "atomic", "granular")
		if g.chance(15) {
			n["x-kubernetes-preserve-unknown-fields"] = true
		}
	}
	if name == "integer" {
		maybe("x-kubernetes-validations", []any{node{"rule": "self != 3"}}, []any{node{"rule": "self != 0"}, node{"rule": "self != 3", "message": "no"}})
	}
	maybe("description", "one", "two", "three")
	if g.chance(10) {
		n["nullable"] = true
	}
	return n
}

// value returns a value of the schema's type, which its constraints may or may not take.
func (g generator) value(s *props) any {
	switch {
	case s.Nullable && g.chance(20):
		return nil
	case s.Type == typeString:
		return pick(g, "a", "a", "bb", "ccc")
	case s.Type == typeInteger:
		return pick[int64](g, 0, 1, 2, 2, 3)
	case s.Type == typeArray:
		items := []any{}
		for range g.IntN(3) {
			items = append(items, g.value(itemsOf(s)))
		}
		return items
	}
	fields := map[string]any{}
	for i := g.IntN(3); i > 0 && valuesOf(s) != nil; i-- {
		fields[fmt.Sprint("key", i)] = g.value(valuesOf(s))
	}
	for _, name := range sortedKeys(s.Properties) {
		if field := fieldOf(s, name); g.chance(35) || field.Default == nil && slices.Contains(s.Required, name) {
			fields[name] = g.value(field)
		}
	}
	if name := pick(g, "string", "integer", "object", "extra"); isOpen(s) && fieldOf(s, name) == nil {
		fields[name] = []any{"anything"}
	}
	return fields
}
