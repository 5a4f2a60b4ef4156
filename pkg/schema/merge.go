package schema

import (
	"cmp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

// Merge returns the union of two structural schemas: it takes, unpruned, every object that either
// takes. If they have no union, Merge returns the conflicts instead.
//
// Merge is commutative and associative, and sorts what is unordered, so Merge(s, s) is the
// canonical form of s. The result shares memory with the arguments.
func Merge(left, right *apiextensionsv1.JSONSchemaProps) (*apiextensionsv1.JSONSchemaProps, []Difference) {
	m := &merger{}
	merged := m.merge(left, right, rootPath)
	if len(m.conflicts) > 0 {
		return nil, m.conflicts
	}
	return merged, nil
}

type merger struct {
	conflicts []Difference
}

func (m *merger) conflict(path fieldPath, aspect, left, right string) {
	m.conflicts = append(m.conflicts, Difference{Path: path.String(), Aspect: aspect, Left: left, Right: right})
}

// merge takes nil for a side that lacks the node.
func (m *merger) merge(a, b *props, path fieldPath) *props {
	if a, b = cmp.Or(a, b), cmp.Or(b, a); a == nil {
		return nil
	}
	if a.Type != b.Type || a.XIntOrString != b.XIntOrString || a.XEmbeddedResource != b.XEmbeddedResource ||
		len(a.Properties) > 0 && valuesOf(b) != nil || len(b.Properties) > 0 && valuesOf(a) != nil {
		m.conflict(path, "type", shape(a), shape(b))
		return a
	}
	s := &props{
		Type:              a.Type,
		XIntOrString:      a.XIntOrString,
		XEmbeddedResource: a.XEmbeddedResource,
		Nullable:          a.Nullable || b.Nullable,
		Description:       fuller(a.Description, b.Description),
		Title:             fuller(a.Title, b.Title),
		Example:           common(a.Example, b.Example),
		ExternalDocs:      common(a.ExternalDocs, b.ExternalDocs),
		// If the sides disagree, each cluster applies its own default.
		Default:      common(a.Default, b.Default),
		XValidations: commonRules(a.XValidations, b.XValidations),
	}
	if preserves(a) || preserves(b) {
		s.XPreserveUnknownFields = new(true)
	}
	mergeConstraints(s, a, b)
	m.mergeFields(s, a, b, path)
	m.mergeList(s, a, b, path)
	return s
}

func mergeConstraints(s, a, b *props) {
	s.Pattern, s.MultipleOf = common(a.Pattern, b.Pattern), common(a.MultipleOf, b.MultipleOf)
	s.AllOf, s.AnyOf = common(a.AllOf, b.AllOf), common(a.AnyOf, b.AnyOf)
	s.OneOf, s.Not = common(a.OneOf, b.OneOf), common(a.Not, b.Not)

	switch formats := min(a.Format, b.Format) + " " + max(a.Format, b.Format); formats {
	case "int32 int64":
		s.Format = "int64"
	case "double float":
		s.Format = "double"
	default:
		s.Format = common(a.Format, b.Format)
	}
	if len(a.Enum) > 0 && len(b.Enum) > 0 {
		s.Enum = sortedEnum(slices.Concat(a.Enum, b.Enum))
	}

	s.MinLength, s.MaxLength = lower(a.MinLength, b.MinLength), higher(a.MaxLength, b.MaxLength)
	s.MinItems, s.MaxItems = lower(a.MinItems, b.MinItems), higher(a.MaxItems, b.MaxItems)
	s.MinProperties, s.MaxProperties = lower(a.MinProperties, b.MinProperties), higher(a.MaxProperties, b.MaxProperties)
	s.Minimum, s.Maximum = lower(a.Minimum, b.Minimum), higher(a.Maximum, b.Maximum)
	// A bound excludes its own value unless a side takes that value.
	s.ExclusiveMinimum = s.Minimum != nil && (a.ExclusiveMinimum || *a.Minimum != *s.Minimum) && (b.ExclusiveMinimum || *b.Minimum != *s.Minimum)
	s.ExclusiveMaximum = s.Maximum != nil && (a.ExclusiveMaximum || *a.Maximum != *s.Maximum) && (b.ExclusiveMaximum || *b.Maximum != *s.Maximum)
}

func (m *merger) mergeFields(s, a, b *props, path fieldPath) {
	for _, name := range sortedKeys(a.Properties, b.Properties) {
		inA, inB := fieldOf(a, name), fieldOf(b, name)
		if inA == nil && isOpen(a) || inB == nil && isOpen(b) {
			// One side takes anything here. The union is open too, so it keeps the field untyped.
			continue
		}
		if s.Properties == nil {
			s.Properties = map[string]props{}
		}
		s.Properties[name] = *m.merge(inA, inB, path.field(name))
	}
	for _, name := range a.Required {
		// Where a required field has a default, an object may leave it out. If the union loses that
		// default, it must not require the field.
		sameDefault := equality.Semantic.DeepEqual(a.Properties[name].Default, b.Properties[name].Default)
		if sameDefault && slices.Contains(b.Required, name) {
			s.Required = append(s.Required, name)
		}
	}
	slices.Sort(s.Required)
	s.Required = slices.Compact(s.Required)

	if !isOpen(a) && !isOpen(b) {
		if values := m.merge(valuesOf(a), valuesOf(b), path.values()); values != nil {
			s.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: values}
		}
	}
	s.XMapType = cmp.Or(a.XMapType, b.XMapType)
	if mapType(a) != mapType(b) {
		s.XMapType = new("atomic")
	}
	if preserves(s) {
		// It must not be atomic, as isAtomicAndOpen explains, and granular is the default.
		s.XMapType = nil
	}
}

func (m *merger) mergeList(s, a, b *props, path fieldPath) {
	if items := m.merge(itemsOf(a), itemsOf(b), path.items()); items != nil {
		s.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: items}
	}
	if listType(a) != listAtomic && listType(b) != listAtomic && listSemantics(a) != listSemantics(b) {
		m.conflict(path, "list type", listSemantics(a), listSemantics(b))
		return
	}
	s.XListType = cmp.Or(a.XListType, b.XListType)
	s.XListMapKeys = slices.Sorted(slices.Values(a.XListMapKeys))
	if listType(a) != listType(b) || listFlaw(s) != "" {
		// Only an atomic list takes the repeated items that one side does.
		s.XListType, s.XListMapKeys = new(listAtomic), nil
	}
}

func commonRules(a, b apiextensionsv1.ValidationRules) apiextensionsv1.ValidationRules {
	var rules apiextensionsv1.ValidationRules
	for _, rule := range slices.Concat(a, b) {
		same := func(other apiextensionsv1.ValidationRule) bool { return sameRule(rule, other) }
		if slices.ContainsFunc(a, same) && slices.ContainsFunc(b, same) {
			rules = append(rules, rule)
		}
	}
	// Of the wordings of one rule, the first in this order stays.
	slices.SortFunc(rules, func(x, y apiextensionsv1.ValidationRule) int {
		return cmp.Or(strings.Compare(ruleKey(x), ruleKey(y)), strings.Compare(compact(x), compact(y)))
	})
	return slices.CompactFunc(rules, sameRule)
}

func ruleKey(rule apiextensionsv1.ValidationRule) string {
	if ptr.Deref(rule.OptionalOldSelf, false) {
		return rule.Rule + " (optionalOldSelf)"
	}
	return rule.Rule
}

func sameRule(a, b apiextensionsv1.ValidationRule) bool { return ruleKey(a) == ruleKey(b) }

func sortedEnum(values []apiextensionsv1.JSON) []apiextensionsv1.JSON {
	values = slices.Clone(values)
	slices.SortFunc(values, func(a, b apiextensionsv1.JSON) int { return slices.Compare(a.Raw, b.Raw) })
	return slices.CompactFunc(values, func(a, b apiextensionsv1.JSON) bool { return slices.Equal(a.Raw, b.Raw) })
}

func fieldOf(s *props, name string) *props {
	if field, ok := s.Properties[name]; ok {
		return &field
	}
	return nil
}

func mapType(s *props) string { return ptr.Deref(s.XMapType, "granular") }

// common returns the value that both sides have, or the zero value.
func common[T any](a, b T) (agreed T) {
	if equality.Semantic.DeepEqual(a, b) {
		return a
	}
	return agreed
}

func fuller(a, b string) string {
	if len(a) > len(b) || len(a) == len(b) && a > b {
		return a
	}
	return b
}

// lower and higher return the looser of two bounds. nil is no bound.
func lower[T cmp.Ordered](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(min(*a, *b))
}

func higher[T cmp.Ordered](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(max(*a, *b))
}
