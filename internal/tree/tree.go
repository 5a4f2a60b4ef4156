// Package tree walks unstructured objects in place. Unlike apimachinery's accessors it copies
// nothing, and treats a value of the wrong type as absent: reporting that is validation's job.
package tree

import (
	"maps"
	"slices"
)

// Object returns the object at a path, or nil.
func Object(from map[string]any, path ...string) map[string]any {
	for _, name := range path {
		from, _ = from[name].(map[string]any)
	}
	return from
}

// Ensure returns the object at a path, creating it if needed.
func Ensure(from map[string]any, path ...string) map[string]any {
	for _, name := range path {
		next, _ := from[name].(map[string]any)
		if next == nil {
			next = map[string]any{}
			from[name] = next
		}
		from = next
	}
	return from
}

// Objects returns the objects in a list.
func Objects(from map[string]any, name string) []map[string]any {
	items, _ := from[name].([]any)
	var found []map[string]any
	for _, item := range items {
		if item, ok := item.(map[string]any); ok {
			found = append(found, item)
		}
	}
	return found
}

// PodSpecs returns, in a stable order, the pod specs anywhere in an object's spec. It knows them by
// their list of containers.
func PodSpecs(object map[string]any) []map[string]any {
	var found []map[string]any
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			if len(Objects(value, "containers")) > 0 {
				found = append(found, value)
				return
			}
			for _, name := range slices.Sorted(maps.Keys(value)) {
				visit(value[name])
			}
		case []any:
			for _, item := range value {
				visit(item)
			}
		}
	}
	visit(object["spec"])
	return found
}
