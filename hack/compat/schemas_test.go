package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func requireBreaks(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("breaks (-want +got):\n%s", diff)
	}
}

// withField returns the schema of an object whose field f has these keywords.
func withField(t *testing.T, keywords string) *apiextensionsv1.JSONSchemaProps {
	t.Helper()
	props := &apiextensionsv1.JSONSchemaProps{}
	if err := yaml.UnmarshalStrict([]byte("{type: object, properties: {f: {"+keywords+"}}}"), props); err != nil {
		t.Fatal(err)
	}
	return props
}

// In each case the change is a break, and the way back is not.
func TestTightenedSchemas(t *testing.T) {
	const changed = " in the release and "
	for _, c := range []struct{ name, wide, narrow, want string }{
		{"field", "properties: {a: {type: string}}", "", "the field .f.a was removed"},
		{"field of items", "items: {properties: {a: {}}}", "items: {}", "the field .f[*].a was removed"},
		{"required", "properties: {a: {}}", "properties: {a: {}}, required: [a]", "the field .f.a is newly required"},
		{"enum value", "enum: [a, b]", "enum: [a]", `enum of .f is ["a","b"]` + changed + `["a"] in this checkout`},
		{"new enum", "", "enum: [a]", `enum of .f is unset` + changed + `["a"] in this checkout`},
		{"minimum", "minimum: -1", "minimum: 0", "minimum of .f is -1" + changed + "0 in this checkout"},
		{"maximum", "maximum: 10", "maximum: 9", "maximum of .f is 10" + changed + "9 in this checkout"},
		{"new maximum", "", "maximum: 9", "maximum of .f is unset" + changed + "9 in this checkout"},
		{"exclusive", "maximum: 9", "maximum: 9, exclusiveMaximum: true", "maximum of .f is 9" + changed + "9 (exclusive) in this checkout"},
		{"minLength", "minLength: 1", "minLength: 2", "minLength of .f is 1" + changed + "2 in this checkout"},
		{"maxLength", "maxLength: 253", "maxLength: 63", "maxLength of .f is 253" + changed + "63 in this checkout"},
		{"minItems", "minItems: 1", "minItems: 2", "minItems of .f is 1" + changed + "2 in this checkout"},
		{"maxItems", "maxItems: 16", "maxItems: 8", "maxItems of .f is 16" + changed + "8 in this checkout"},
		{"minProperties", "minProperties: 1", "minProperties: 2", "minProperties of .f is 1" + changed + "2 in this checkout"},
		{"maxProperties", "maxProperties: 2", "maxProperties: 1", "maxProperties of .f is 2" + changed + "1 in this checkout"},
		{"pattern", "", "pattern: ^a", "pattern of .f is unset" + changed + "^a in this checkout"},
		{"format", "", "format: date", "format of .f is unset" + changed + "date in this checkout"},
		{"nullable", "nullable: true", "", "nullable of .f is true" + changed + "unset in this checkout"},
		{"pruning", "x-kubernetes-preserve-unknown-fields: true", "", "unknown fields kept of .f is true" + changed + "unset in this checkout"},
		{"rule", "", "x-kubernetes-validations: [{rule: self > 0}]", "rule of .f is unset" + changed + "self > 0 in this checkout"},
	} {
		t.Run(c.name, func(t *testing.T) {
			wide, narrow := withField(t, c.wide), withField(t, c.narrow)
			requireBreaks(t, compareSchemas(wide, narrow), c.want)
			requireBreaks(t, compareSchemas(narrow, wide))
		})
	}
}

func TestSchemaChangesThatBreakBothWays(t *testing.T) {
	for _, c := range []struct{ name, one, other string }{
		{"type", "type: string", "type: integer"},
		{"pattern", "pattern: ^a", "pattern: ^b"},
		{"enum", "enum: [a, b]", "enum: [a, c]"},
		{"default", "default: 1", "default: 2"},
		{"list type", "type: array", "type: array, x-kubernetes-list-type: set"},
		{"required field", "", "properties: {a: {}}, required: [a]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			one, other := withField(t, c.one), withField(t, c.other)
			forth, back := compareSchemas(one, other), compareSchemas(other, one)
			if len(forth) != 1 || len(back) != 1 {
				t.Errorf("want one break each way, got %q and %q", forth, back)
			}
		})
	}
}

func TestHarmlessSchemaChanges(t *testing.T) {
	for _, c := range []struct{ name, released, current string }{
		{"description", "description: one", "description: other"},
		{"order of an enum", "enum: [a, b]", "enum: [b, a]"},
		{"required inside a new field", "", "properties: {a: {required: [b], properties: {b: {maxLength: 1}}}}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			requireBreaks(t, compareSchemas(withField(t, c.released), withField(t, c.current)))
		})
	}
}

// Two bounds cannot each be wider than the other, whatever their text is.
func FuzzWidens(f *testing.F) {
	f.Add("1", "2")
	f.Add("5 (exclusive)", "5")
	f.Add("", "1e+21")
	f.Fuzz(func(t *testing.T, one, other string) {
		bothExclusive := strings.HasSuffix(one, " (exclusive)") && strings.HasSuffix(other, " (exclusive)")
		if !bothExclusive && widens(one, other, upwards) && widens(other, one, upwards) {
			t.Errorf("%q and %q are each wider than the other", one, other)
		}
	})
}
