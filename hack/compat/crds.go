package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type (
	crd        = apiextensionsv1.CustomResourceDefinition
	crdVersion = apiextensionsv1.CustomResourceDefinitionVersion
)

// crds are keyed by directory and name, such as "exported/workloads.kueue.x-k8s.io". The directory
// decides which workspaces serve the kind.
type crds map[string]*crd

func findCRDBreaks(released, current string) ([]string, error) {
	before, err := readCRDs(released)
	if err != nil {
		return nil, err
	}
	after, err := readCRDs(current)
	if err != nil {
		return nil, err
	}
	return compareCRDs(before, after), nil
}

func readCRDs(tree string) (crds, error) {
	dir := filepath.Join(tree, "config", "crds")
	files, err := fs.Glob(os.DirFS(dir), "*/*.yaml")
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no CRDs", dir)
	}
	found := crds{}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			return nil, err
		}
		definition := &crd{}
		if err := yaml.UnmarshalStrict(data, definition); err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, file), err)
		}
		found[filepath.Dir(file)+"/"+definition.Name] = definition
	}
	return found, nil
}

func compareCRDs(released, current crds) (breaks []string) {
	for _, name := range slices.Sorted(maps.Keys(released)) {
		now, exists := current[name]
		if !exists {
			breaks = append(breaks, name+": the CRD was removed")
			continue
		}
		breaks = append(breaks, prefixed(name, compareCRD(released[name].Spec, now.Spec))...)
	}
	return breaks
}

func compareCRD(released, current apiextensionsv1.CustomResourceDefinitionSpec) (breaks []string) {
	if released.Scope != current.Scope {
		breaks = append(breaks, fmt.Sprintf("the scope changed from %s to %s", released.Scope, current.Scope))
	}
	breaks = slices.Concat(breaks,
		removed("kind", []string{released.Names.Kind}, []string{current.Names.Kind}),
		removed("singular name", []string{released.Names.Singular}, []string{current.Names.Singular}),
		removed("short name", released.Names.ShortNames, current.Names.ShortNames),
		removed("category", released.Names.Categories, current.Names.Categories),
	)
	for _, was := range released.Versions {
		if !was.Served {
			continue
		}
		i := slices.IndexFunc(current.Versions, func(now crdVersion) bool { return now.Name == was.Name && now.Served })
		if i < 0 {
			breaks = append(breaks, fmt.Sprintf("the version %s is no longer served", was.Name))
			continue
		}
		breaks = append(breaks, prefixed(was.Name, compareVersion(was, current.Versions[i]))...)
	}
	return breaks
}

func compareVersion(released, current crdVersion) []string {
	return slices.Concat(
		removed("subresource", subresources(released), subresources(current)),
		removed("selectable field", selectableFields(released), selectableFields(current)),
		compareSchemas(schemaOf(released), schemaOf(current)),
	)
}

func subresources(version crdVersion) (names []string) {
	if version.Subresources == nil {
		return nil
	}
	if version.Subresources.Status != nil {
		names = append(names, "status")
	}
	if version.Subresources.Scale != nil {
		names = append(names, "scale")
	}
	return names
}

func selectableFields(version crdVersion) (paths []string) {
	for _, field := range version.SelectableFields {
		paths = append(paths, field.JSONPath)
	}
	return paths
}

func schemaOf(version crdVersion) *apiextensionsv1.JSONSchemaProps {
	if version.Schema == nil {
		return nil
	}
	return version.Schema.OpenAPIV3Schema
}
