package schema

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

func keyedBy(key string) string {
	return `{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [` + key + `],
		items: {type: object, required: [a, b], properties: {a: {type: string}, b: {type: string}}}}`
}

func TestMergeWidens(t *testing.T) {
	for name, c := range map[string]struct{ left, right, want string }{
		"fields and required": {
			`{type: object, required: [a, b], properties: {a: {type: string}, b: {type: string}}}`,
			`{type: object, required: [a, c], properties: {a: {type: string}, c: {type: string}}}`,
			`{type: object, required: [a], properties: {a: {type: string}, b: {type: string}, c: {type: string}}}`,
		},
		"enums":            {`{type: string, enum: [b, a]}`, `{type: string, enum: [c, a]}`, `{type: string, enum: [a, b, c]}`},
		"an enum and none": {`{type: string, enum: [a]}`, `{type: string}`, `{type: string}`},
		"bounds": {
			`{type: integer, minimum: 1, maximum: 5, exclusiveMaximum: true}`,
			`{type: integer, minimum: 0, exclusiveMinimum: true, maximum: 5}`,
			`{type: integer, minimum: 0, exclusiveMinimum: true, maximum: 5}`,
		},
		"lengths":     {`{type: string, minLength: 1, maxLength: 5}`, `{type: string, maxLength: 9}`, `{type: string, maxLength: 9}`},
		"patterns":    {`{type: string, pattern: a}`, `{type: string, pattern: b}`, `{type: string}`},
		"formats":     {`{type: integer, format: int32}`, `{type: integer, format: int64}`, `{type: integer, format: int64}`},
		"nullability": {`{type: string, nullable: true}`, `{type: string}`, `{type: string, nullable: true}`},
		"defaults":    {`{type: string, default: a}`, `{type: string, default: b}`, `{type: string}`},
		"what agrees": {`{type: string, default: a, pattern: a, format: byte}`, `{type: string, default: a, pattern: a, format: byte}`, `{type: string, default: a, pattern: a, format: byte}`},
		"a set and a plain list": {
			`{type: array, items: {type: string}, x-kubernetes-list-type: set}`,
			`{type: array, items: {type: string}}`,
			`{type: array, items: {type: string}, x-kubernetes-list-type: atomic}`,
		},
		"two map lists": {keyedBy("a"), keyedBy("a"), keyedBy("a")},
		"map types":     {`{type: object, x-kubernetes-map-type: atomic}`, `{type: object}`, `{type: object, x-kubernetes-map-type: atomic}`},
		"rules": {
			`{type: object, x-kubernetes-validations: [{rule: both}, {rule: left}], properties: {a: {type: string, x-kubernetes-validations: [{rule: own}]}}}`,
			`{type: object, x-kubernetes-validations: [{rule: right}, {rule: both}]}`,
			`{type: object, x-kubernetes-validations: [{rule: both}], properties: {a: {type: string, x-kubernetes-validations: [{rule: own}]}}}`,
		},
	} {
		if diff := cmp.Diff(withField(c.want), union(withField(c.left), withField(c.right))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func resourceWith(field string, edits ...func(*apiresourcev1alpha1.Resource)) *apiresourcev1alpha1.Resource {
	r := &apiresourcev1alpha1.Resource{GroupVersion: "example.com/v1", Plural: "kites", Kind: "Kite", Scope: apiextensionsv1.NamespaceScoped}
	r.OpenAPIV3Schema.Raw = []byte(compact(withField(field)))
	for _, edit := range edits {
		edit(r)
	}
	return r
}

func scaledBy(path string) func(*apiresourcev1alpha1.Resource) {
	return func(r *apiresourcev1alpha1.Resource) {
		r.Subresources.Scale = &apiextensionsv1.CustomResourceSubresourceScale{SpecReplicasPath: path, StatusReplicasPath: ".status.replicas"}
	}
}

func TestConflictsNameThePathAndBothSides(t *testing.T) {
	const text = `{type: string}`
	for want, sides := range map[string][2]*apiresourcev1alpha1.Resource{
		"type of .f[*] is string in L and integer in R":    {resourceWith(`{type: array, items: {type: string}}`), resourceWith(`{type: array, items: {type: integer}}`)},
		"type of .f is int-or-string in L and string in R": {resourceWith(`{x-kubernetes-int-or-string: true}`), resourceWith(text)},
		"type of .f is map in L and object in R": {
			resourceWith(`{type: object, additionalProperties: {type: string}}`), resourceWith(`{type: object, properties: {a: {type: string}}}`),
		},
		"list type of .f is map by a in L and map by b in R": {resourceWith(keyedBy("a")), resourceWith(keyedBy("b"))},
		"scope is Namespaced in L and Cluster in R": {
			resourceWith(text), resourceWith(text, func(r *apiresourcev1alpha1.Resource) { r.Scope = apiextensionsv1.ClusterScoped }),
		},
		"kind is Kite in L and Glider in R":                       {resourceWith(text), resourceWith(text, func(r *apiresourcev1alpha1.Resource) { r.Kind = "Glider" })},
		"scale specReplicasPath is .spec.a in L and .spec.b in R": {resourceWith(text, scaledBy(".spec.a")), resourceWith(text, scaledBy(".spec.b"))},
	} {
		merged, conflicts, err := MergeResources(sides[0], sides[1])
		if merged != nil || err != nil || len(conflicts) != 1 || conflicts[0].Describe("L", "R") != want {
			t.Errorf("got %v, %v, want %q", conflicts, err, want)
		}
	}
}

func TestMergeResourcesAddsNamesAndSubresources(t *testing.T) {
	status := func(r *apiresourcev1alpha1.Resource) {
		r.Subresources.Status = &apiextensionsv1.CustomResourceSubresourceStatus{}
	}
	short := func(names ...string) func(*apiresourcev1alpha1.Resource) {
		return func(r *apiresourcev1alpha1.Resource) { r.ShortNames, r.Categories = names, names }
	}
	left, right := resourceWith(`{type: string}`, status, short("b")), resourceWith(`{type: string}`, scaledBy(".spec.a"), short("b", "a"))
	for _, sides := range [][2]*apiresourcev1alpha1.Resource{{left, right}, {right, left}} {
		got, conflicts, err := MergeResources(sides[0], sides[1])
		if diff := cmp.Diff(resourceWith(`{type: string}`, status, scaledBy(".spec.a"), short("a", "b")), got); diff != "" {
			t.Errorf("%v, %v (-want +got):\n%s", conflicts, err, diff)
		}
	}
}

func TestMergeResourcesRefusesWhatIsPastALimit(t *testing.T) {
	large := func(name string) *apiresourcev1alpha1.Resource {
		return resourceWith(`{type: object, properties: {` + name + `: {type: string, pattern: ` + strings.Repeat("x", MaxSize*3/4) + `}}}`)
	}
	deep := resourceWith(`{type: string}`)
	deep.OpenAPIV3Schema.Raw = []byte(strings.Repeat(`{"items":`, 5000) + "{}" + strings.Repeat("}", 5000))
	for name, right := range map[string]*apiresourcev1alpha1.Resource{"large": large("b"), "deep": deep} {
		if _, _, err := MergeResources(large("a"), right); !errors.Is(err, ErrLimit) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestDiff(t *testing.T) {
	left := withField(`{type: object, description: Old., required: [a], x-kubernetes-validations: [{rule: old}], properties: {
		a: {type: string, enum: [q, p]}, b: {type: array, items: {type: integer, maximum: 5}}, gone: {type: boolean}}}`)
	right := withField(`{type: object, description: New., properties: {
		a: {type: string, enum: [p, q], nullable: true}, b: {type: array, x-kubernetes-list-type: set, items: {type: integer, maximum: 5, exclusiveMaximum: true}},
		added: {type: object, properties: {inner: {type: string}}}}}`)
	want := []Difference{
		{".f", "rule", "old", ""},
		{".f.a", "required", "true", ""},
		{".f.a", "nullable", "", "true"},
		{".f.added", AspectField, "", "object"},
		{".f.b", "list type", "atomic", "set"},
		{".f.b[*]", "maximum", "5", "5 (exclusive)"},
		{".f.gone", AspectField, "boolean", ""},
	}
	if diff := cmp.Diff(want, Diff(left, right)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestInferScale(t *testing.T) {
	const integer = "{type: integer}"
	for _, c := range []struct{ spec, status, want string }{
		{"replicas: " + integer + ", minReplicas: " + integer, "selector: {type: string}", `{"specReplicasPath":".spec.replicas","statusReplicasPath":".status.replicas","labelSelectorPath":".status.selector"}`},
		{"workerReplicas: " + integer + ", port: " + integer, "ready: " + integer + ", observedGeneration: " + integer, `{"specReplicasPath":".spec.workerReplicas","statusReplicasPath":".status.ready"}`},
		{"size: " + integer + ", port: " + integer, "", "null"},
	} {
		scale, repair := InferScale(parse(`properties: {spec: {type: object, properties: {` + c.spec + `}}, status: {type: object, properties: {` + c.status + `}}}`))
		if compact(scale) != c.want || repair.Message == "" {
			t.Errorf("%s: got %s, %v", c.spec, compact(scale), repair)
		}
	}
}

func TestSchemasAreNamedByContent(t *testing.T) {
	name := func(field string, stored ...string) string {
		return ToAPIResourceSchema(resourceWith(field), stored...).Name
	}
	if got := name(`{type: string}`); got != name(`{type: string}`, "v1") || got == name(`{type: integer}`) || got == name(`{type: string}`, "v1beta1") {
		t.Errorf("the name %s does not follow the content", got)
	}
}
