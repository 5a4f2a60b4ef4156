package schema

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// An objectPath locates a value in an object. A step is a string for a field, or an int for an item.
type objectPath []any

// with does not share memory with p, so that paths can be kept.
func (p objectPath) with(step any) objectPath { return append(p[:len(p):len(p)], step) }

// String spells the path as Kubernetes' errors do: spec.containers[0].name.
func (p objectPath) String() string { return p.render(strconv.Itoa) }

// pattern spells the path for every item of its lists: spec.containers[*].name.
func (p objectPath) pattern() string { return p.render(func(int) string { return "*" }) }

func (p objectPath) render(index func(int) string) string {
	var text strings.Builder
	for i, step := range p {
		switch step := step.(type) {
		case int:
			text.WriteString("[" + index(step) + "]")
		case string:
			if i > 0 {
				text.WriteByte('.')
			}
			text.WriteString(step)
		}
	}
	return text.String()
}

// in returns the value at p, or nil.
func (p objectPath) in(value any) any {
	for _, step := range p {
		switch step := step.(type) {
		case int:
			list, _ := value.([]any)
			if step >= len(list) {
				return nil
			}
			value = list[step]
		case string:
			object, _ := value.(map[string]any)
			value = object[step]
		}
	}
	return value
}

// without returns a copy of object that lacks the fields at the paths.
func without(object map[string]any, paths []objectPath) map[string]any {
	object = runtime.DeepCopyJSON(object)
	for _, path := range paths {
		parent, _ := path[:len(path)-1].in(object).(map[string]any)
		name, _ := path[len(path)-1].(string)
		delete(parent, name)
	}
	return object
}

// Sets reports whether the object has a value at a path that Discarded returned.
func Sets(object map[string]any, path string) bool {
	return len(find(nil, object, nil, path)) > 0
}

// find appends the paths of the fields that match the rest of a pattern. It compares and does not
// parse, because a field's name may contain dots.
func find(found []objectPath, value any, at objectPath, rest string) []objectPath {
	switch value := value.(type) {
	case []any:
		if rest, ok := strings.CutPrefix(rest, "[*]"); ok {
			for i, item := range value {
				found = find(found, item, at.with(i), rest)
			}
		}
	case map[string]any:
		rest, separated := strings.CutPrefix(rest, ".")
		if !separated && len(at) > 0 {
			break
		}
		for name, field := range value {
			if rest, ok := strings.CutPrefix(rest, name); ok && rest != "" {
				found = find(found, field, at.with(name), rest)
			} else if ok && !isUnset(field) {
				found = append(found, at.with(name))
			}
		}
	}
	return found
}

// isUnset reports whether a value means the same as leaving its field out. false, 0 and {} may not.
func isUnset(value any) bool {
	list, isList := value.([]any)
	return value == nil || isList && len(list) == 0
}

// isPartOf reports whether value says nothing but what whole says.
func isPartOf(value, whole any) bool {
	object, isObject := value.(map[string]any)
	wholeObject, wholeIsObject := whole.(map[string]any)
	if !isObject || !wholeIsObject {
		return compact(value) == compact(whole)
	}
	for name, field := range object {
		if !isUnset(field) && !isPartOf(field, wholeObject[name]) {
			return false
		}
	}
	return true
}
