package schema

import (
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/json"
)

// A structural schema may use allOf, anyOf, oneOf and not to constrain values, but not to declare
// types or fields.

func intOrString() []props {
	return []props{{Type: typeInteger}, {Type: typeString}}
}

func isIntOrString(choices []props) bool {
	return len(choices) == 2 && (choices[0].Type == typeInteger && choices[1].Type == typeString ||
		choices[0].Type == typeString && choices[1].Type == typeInteger)
}

// unwrapAllOf lifts a schema out of the allOf that only wraps it.
func (r *repairer) unwrapAllOf(s *props, path fieldPath) {
	if s.Type == "" && len(s.AllOf) == 1 && s.AllOf[0].Type != "" {
		wrapper := *s
		wrapper.AllOf = nil
		var inner, outer node
		var lifted props
		if json.Unmarshal([]byte(compact(s.AllOf[0])), &inner) != nil || json.Unmarshal([]byte(compact(wrapper)), &outer) != nil {
			return
		}
		maps.Copy(inner, outer)
		if json.Unmarshal([]byte(compact(inner)), &lifted) != nil {
			return
		}
		*s = lifted
		r.add(path, "WrappedSchema", "lifted the schema out of allOf")
	}
}

func (r *repairer) dropJunctors(s *props, path fieldPath) {
	// Only at the root must the fields that a junctor names be declared.
	var declared *props
	if path == rootPath {
		declared = s
	}
	drop := func(keyword string, choices []props) bool {
		if !slices.ContainsFunc(choices, func(choice props) bool { return !onlyConstrains(&choice, declared, 0) }) {
			return false
		}
		r.add(path, "NotStructural", "removed %s, which does more than constrain values", keyword)
		return true
	}
	// These two ways to spell int-or-string are the exception.
	spellsIntOrString := func(choices []props) bool {
		return s.XIntOrString && equality.Semantic.DeepEqual(choices, intOrString())
	}
	allOf := s.AllOf
	if len(allOf) > 0 && s.XIntOrString && equality.Semantic.DeepEqual(allOf[0], props{AnyOf: intOrString()}) {
		allOf = allOf[1:]
	}
	if drop("allOf", allOf) {
		s.AllOf = nil
	}
	if !spellsIntOrString(s.AnyOf) && drop("anyOf", s.AnyOf) {
		s.AnyOf = nil
	}
	if drop("oneOf", s.OneOf) {
		s.OneOf = nil
	}
	if s.Not != nil && drop("not", []props{*s.Not}) {
		s.Not = nil
	}
}

// onlyConstrains reports whether s may stand in a junctor. If declared is not nil, s may name only
// the fields that it has.
func onlyConstrains(s, declared *props, depth int) bool {
	constraints := props{
		Format: s.Format, Pattern: s.Pattern, Enum: s.Enum, Required: s.Required, MultipleOf: s.MultipleOf,
		Maximum: s.Maximum, ExclusiveMaximum: s.ExclusiveMaximum, Minimum: s.Minimum, ExclusiveMinimum: s.ExclusiveMinimum,
		MaxLength: s.MaxLength, MinLength: s.MinLength, MaxItems: s.MaxItems, MinItems: s.MinItems,
		MaxProperties: s.MaxProperties, MinProperties: s.MinProperties,
	}
	own := *s
	own.Properties, own.Items, own.AllOf, own.AnyOf, own.OneOf, own.Not = nil, nil, nil, nil, nil, nil
	if _, err := regexp.Compile(s.Pattern); err != nil || depth > MaxDepth || own.Dependencies != nil || !equality.Semantic.DeepEqual(own, constraints) {
		return false
	}
	for name, field := range s.Properties {
		var declaredField *props
		if declared != nil {
			declaredField = fieldOf(declared, name)
			if declaredField == nil {
				return false
			}
		}
		if name == "metadata" || !onlyConstrains(&field, declaredField, depth+1) {
			return false
		}
	}
	if s.Items != nil {
		var declaredItems *props
		if declared != nil {
			declaredItems = itemsOf(declared)
		}
		if itemsOf(s) == nil || declared != nil && declaredItems == nil || !onlyConstrains(itemsOf(s), declaredItems, depth+1) {
			return false
		}
	}
	nested := slices.Concat(s.AllOf, s.AnyOf, s.OneOf)
	if s.Not != nil {
		nested = append(nested, *s.Not)
	}
	return !slices.ContainsFunc(nested, func(choice props) bool { return !onlyConstrains(&choice, declared, depth+1) })
}
