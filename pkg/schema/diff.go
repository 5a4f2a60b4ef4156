package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Difference is one way in which two schemas or resources differ.
type Difference struct {
	// Path is the JSON path of the field, or "." for the resource as a whole.
	Path string `json:"path"`
	// Aspect says what differs, such as "field", "type", "enum" or "scope".
	Aspect string `json:"aspect"`
	// Left and Right are what each side says. They are empty for a side that says nothing.
	Left  string `json:"left"`
	Right string `json:"right"`
}

// Describe puts the difference in words, given the names of the two sides.
func (d Difference) Describe(left, right string) string {
	subject := d.Aspect + " of " + d.Path
	if d.Path == rootPath.String() {
		subject = d.Aspect
	}
	return fmt.Sprintf("%s is %s in %s and %s in %s", subject, cmp.Or(d.Left, "unset"), left, cmp.Or(d.Right, "unset"), right)
}

// AspectField is the Aspect of a field that only one side has.
const AspectField = "field"

// Diff lists, field by field, how two schemas differ in anything but their documentation. Under a
// field that one side lacks, it lists nothing more.
func Diff(left, right *apiextensionsv1.JSONSchemaProps) []Difference {
	return diff(nil, left, right, rootPath)
}

func diff(found []Difference, a, b *props, path fieldPath) []Difference {
	add := func(path fieldPath, aspect, left, right string) {
		if left != right {
			found = append(found, Difference{Path: path.String(), Aspect: aspect, Left: left, Right: right})
		}
	}
	if a == nil || b == nil {
		add(path, AspectField, shape(a), shape(b))
		return found
	}
	for _, aspect := range aspects {
		add(path, aspect.name, aspect.of(a), aspect.of(b))
	}
	for _, rule := range a.XValidations {
		if !slices.ContainsFunc(b.XValidations, func(other apiextensionsv1.ValidationRule) bool { return sameRule(rule, other) }) {
			add(path, "rule", ruleKey(rule), "")
		}
	}
	for _, rule := range b.XValidations {
		if !slices.ContainsFunc(a.XValidations, func(other apiextensionsv1.ValidationRule) bool { return sameRule(rule, other) }) {
			add(path, "rule", "", ruleKey(rule))
		}
	}
	for _, name := range sortedKeys(a.Properties, b.Properties) {
		add(path.field(name), "required", flag(slices.Contains(a.Required, name)), flag(slices.Contains(b.Required, name)))
		found = diff(found, fieldOf(a, name), fieldOf(b, name), path.field(name))
	}
	found = diff(found, itemsOf(a), itemsOf(b), path.items())
	return diff(found, valuesOf(a), valuesOf(b), path.values())
}

var aspects = []struct {
	name string
	of   func(*props) string
}{
	{"type", shape},
	{"format", func(s *props) string { return s.Format }},
	{"pattern", func(s *props) string { return s.Pattern }},
	{"nullable", func(s *props) string { return flag(s.Nullable) }},
	{"default", func(s *props) string { return optional(s.Default) }},
	{"enum", func(s *props) string { return optional(sortedEnum(s.Enum)) }},
	{"minimum", func(s *props) string { return bound(s.Minimum, s.ExclusiveMinimum) }},
	{"maximum", func(s *props) string { return bound(s.Maximum, s.ExclusiveMaximum) }},
	{"multipleOf", func(s *props) string { return optional(s.MultipleOf) }},
	{"minLength", func(s *props) string { return optional(s.MinLength) }},
	{"maxLength", func(s *props) string { return optional(s.MaxLength) }},
	{"minItems", func(s *props) string { return optional(s.MinItems) }},
	{"maxItems", func(s *props) string { return optional(s.MaxItems) }},
	{"minProperties", func(s *props) string { return optional(s.MinProperties) }},
	{"maxProperties", func(s *props) string { return optional(s.MaxProperties) }},
	{"list type", listSemantics},
	{"map type", mapType},
	{"unknown fields kept", func(s *props) string { return flag(preserves(s)) }},
	{"allOf", func(s *props) string { return optional(s.AllOf) }},
	{"anyOf", func(s *props) string { return optional(s.AnyOf) }},
	{"oneOf", func(s *props) string { return optional(s.OneOf) }},
	{"not", func(s *props) string { return optional(s.Not) }},
}

// shape names the kind of value that s describes.
func shape(s *props) string {
	switch {
	case s == nil:
		return ""
	case s.XIntOrString:
		return "int-or-string"
	case s.XEmbeddedResource:
		return "embedded resource"
	case s.Type == typeObject && valuesOf(s) != nil:
		return "map"
	}
	return cmp.Or(s.Type, "any")
}

func listSemantics(s *props) string {
	if listType(s) == listMap {
		return "map by " + strings.Join(slices.Sorted(slices.Values(s.XListMapKeys)), "+")
	}
	return listType(s)
}

func flag(set bool) string {
	if set {
		return strconv.FormatBool(set)
	}
	return ""
}

func optional(value any) string {
	if text := compact(value); text != "null" && text != "[]" {
		return text
	}
	return ""
}

func bound(value *float64, exclusive bool) string {
	if value != nil && exclusive {
		return optional(value) + " (exclusive)"
	}
	return optional(value)
}
