package kinds

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/jobferry/jobferry/pkg/kinds/internal/jobrules"
)

// The Go types describe a job's shape. Walking an unstructured job beside them finds every quantity,
// container or probe wherever it occurs, and leaves alone what they do not know.

var (
	quantityType    = reflect.TypeFor[resource.Quantity]()
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()
)

// member is a field of a struct, as JSON has it.
type member struct {
	goType reflect.Type
	// omitEmpty is false for a field that is serialized even if it is zero.
	omitEmpty bool
}

var membersByType sync.Map

// members returns the fields of a struct by JSON name, or nil if the type's JSON is not such an object.
func members(t reflect.Type) map[string]member {
	if t.Kind() != reflect.Struct {
		return nil
	}
	if known, ok := membersByType.Load(t); ok {
		return known.(map[string]member)
	}
	var found map[string]member
	if !reflect.PointerTo(t).Implements(unmarshalerType) {
		found = map[string]member{}
		for f := range t.Fields() {
			name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
			if name != "" {
				found[name] = member{f.Type, strings.Contains(options, "omitempty")}
				continue
			}
			maps.Copy(found, members(f.Type))
		}
	}
	membersByType.Store(t, found)
	return found
}

// A visitor is given a value that is not null, its Go type without pointers, and its path. It returns
// a replacement, or nil.
type visitor func(value any, t reflect.Type, path *field.Path) any

// walk visits a value and then, as far as they match the type, its contents.
func walk(value any, t reflect.Type, path *field.Path, visit visitor) any {
	if value == nil {
		return nil
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if replacement := visit(value, t, path); replacement != nil {
		return replacement
	}
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && t.Kind() == reflect.Slice; i++ {
			if replacement := walk(value[i], t.Elem(), path.Index(i), visit); replacement != nil {
				value[i] = replacement
			}
		}
	case map[string]any:
		fields := members(t)
		for name, content := range value {
			var replacement any
			if t.Kind() == reflect.Map {
				replacement = walk(content, t.Elem(), path.Key(name), visit)
			} else if member, known := fields[name]; known {
				replacement = walk(content, member.goType, path.Child(name), visit)
			}
			if replacement != nil {
				value[name] = replacement
			}
		}
	}
	return nil
}

// novelties holds the fields that the Go types lack: by the path of their object, then by name.
type novelties map[string]map[string]any

// excuse removes the errors that a newer field may void.
func (n novelties) excuse(errs field.ErrorList) field.ErrorList {
	paths := slices.Sorted(maps.Keys(n))
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		// Some errors name a list, and not the item.
		i, _ := slices.BinarySearch(paths, err.Field)
		return err.Origin == jobrules.OriginEmptyUnion && i < len(paths) && strings.HasPrefix(paths[i], err.Field)
	})
}

// forget drops the fields within a path.
func (n novelties) forget(within *field.Path) {
	prefix := within.String()
	maps.DeleteFunc(n, func(path string, _ map[string]any) bool { return strings.HasPrefix(path, prefix) })
}

// firstChange returns the path of a field that differs, or "".
func (n novelties) firstChange(old novelties, within *field.Path) string {
	for _, path := range sets.List(sets.KeySet(n).Union(sets.KeySet(old))) {
		if !strings.HasPrefix(path, within.String()) {
			continue
		}
		if changed := firstDifference(n[path], old[path], field.NewPath(path)); changed != nil {
			return changed.String()
		}
	}
	return ""
}

// read decodes an object from anyone into a Go type, or says which values have the wrong type.
func read[T any](from map[string]any, path *field.Path) (*T, novelties, field.ErrorList) {
	var errs field.ErrorList
	unknown := novelties{}
	walk(from, reflect.TypeFor[T](), path, func(value any, t reflect.Type, path *field.Path) any {
		if reason := mismatch(value, t); reason != "" {
			errs = append(errs, field.TypeInvalid(path, value, reason))
		} else if fields := members(t); fields != nil {
			for name, content := range value.(map[string]any) {
				if _, known := fields[name]; !known && content != nil {
					if unknown[path.String()] == nil {
						unknown[path.String()] = map[string]any{}
					}
					unknown[path.String()][name] = content
				}
			}
		}
		return nil
	})
	if len(errs) > 0 {
		return nil, nil, errs
	}
	typed, err := decode[T](from)
	if err != nil {
		return nil, nil, field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, err.Error())}
	}
	return typed, unknown, nil
}

// quantityText writes a number as JSON does, since a quantity keeps the notation that it came in.
func quantityText(value any) string {
	if number, ok := value.(float64); ok {
		text, _ := json.Marshal(number) // Without a text, it is no quantity.
		return string(text)
	}
	return fmt.Sprint(value)
}

// mismatch says why a value is not of a type, or returns "".
func mismatch(value any, t reflect.Type) string {
	var matches bool
	var want string
	switch kind := t.Kind(); {
	case t == quantityType:
		if _, err := jobrules.ParseQuantity(quantityText(value)); err != nil {
			return err.Error()
		}
		return ""
	case kind == reflect.String:
		_, matches = value.(string)
		want = "a string; in YAML, put it in quotes"
	case kind == reflect.Bool:
		_, matches = value.(bool)
		want = "true or false, without quotes"
	case kind == reflect.Slice:
		_, matches = value.([]any)
		want = "a list"
	case kind == reflect.Map || members(t) != nil:
		_, matches = value.(map[string]any)
		want = "an object"
	case kind == reflect.Struct:
		text, err := json.Marshal(value)
		matches = err == nil && json.Unmarshal(text, reflect.New(t).Interface()) == nil
		want = "a valid " + t.Name()
	default:
		if number, ok := value.(int64); ok && !t.OverflowInt(number) {
			return ""
		}
		want = fmt.Sprintf("a %d-bit integer, without quotes", t.Bits())
	}
	if matches {
		return ""
	}
	return "must be " + want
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
