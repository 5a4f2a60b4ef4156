package kinds

import (
	"math"

	"k8s.io/apimachinery/pkg/runtime"
)

// The accessors here share the job's maps instead of copying them, and treat a value of the wrong
// type as absent: reporting it is Validate's job.

// object returns the object at a path, or nil.
func object(from map[string]any, path ...string) map[string]any {
	for _, name := range path {
		from, _ = from[name].(map[string]any)
	}
	return from
}

// ensureObject returns the object at a path, creating it if needed.
func ensureObject(from map[string]any, path ...string) map[string]any {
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

// objects returns the objects in a list.
func objects(from map[string]any, name string) []map[string]any {
	items, _ := from[name].([]any)
	var found []map[string]any
	for _, item := range items {
		if item, ok := item.(map[string]any); ok {
			found = append(found, item)
		}
	}
	return found
}

// count returns a number of things, or fallback if the field is not set.
func count(from map[string]any, name string, fallback int32) int32 {
	value, ok := from[name].(int64)
	if !ok {
		return fallback
	}
	return clamp(value)
}

// clamp keeps a huge job from wrapping around to a small one.
func clamp(count int64) int32 {
	return int32(min(max(count, 0), math.MaxInt32))
}

// decode reads an object into a Go type.
func decode[T any](from map[string]any) (*T, error) {
	into := new(T)
	return into, runtime.DefaultUnstructuredConverter.FromUnstructured(from, into)
}
