package kinds

import (
	"math"

	"k8s.io/apimachinery/pkg/runtime"
)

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
