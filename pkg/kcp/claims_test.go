package kcp

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func bindingWith(claims string) metav1.Object {
	return &metav1.ObjectMeta{Annotations: map[string]string{narrowedClaimsAnnotation: claims}}
}

func TestNarrowingOfTheClaimOnSecrets(t *testing.T) {
	for claims, want := range map[string]Narrowing{
		``:         {},
		`not JSON`: {},
		`[{"resource": "secrets", "verbs": ["*"], "selector": {"matchAll": true}}]`:                 {},
		`[{"resource": "configmaps", "verbs": ["get"]}]`:                                            {},
		`[{"group": "example.com", "resource": "secrets", "verbs": ["get"]}]`:                       {},
		`[{"resource": "secrets", "verbs": ["list", "watch"], "selector": {"matchAll": true}}]`:     {Verbs: []string{"list", "watch"}},
		`[{"resource": "secrets", "verbs": ["get", "*"], "selector": {"matchLabels": {"a": "b"}}}]`: {Selector: "a=b"},
		`[{"resource": "events", "verbs": ["create"]},
		  {"resource": "secrets", "verbs": ["get"], "selector": {"matchExpressions": [{"key": "shared", "operator": "Exists"}]}}]`: {Verbs: []string{"get"}, Selector: "shared"},
	} {
		if diff := cmp.Diff(want, NarrowingOf(bindingWith(claims), "secrets")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", claims, diff)
		}
	}
}

func TestANarrowingAllowsOnlyItsVerbs(t *testing.T) {
	whole, readOnly := Narrowing{}, Narrowing{Verbs: []string{"get"}}
	if !whole.Allows("patch") || !readOnly.Allows("get") || readOnly.Allows("patch") {
		t.Errorf("the whole claim allows patch: %t; a claim on get allows get: %t, and patch: %t", whole.Allows("patch"), readOnly.Allows("get"), readOnly.Allows("patch"))
	}
}

// On a kcp without v1alpha2, a tenant can write the annotation.
func FuzzNarrowingOf(f *testing.F) {
	f.Add(`[{"resource": "secrets", "verbs": ["get"], "selector": {"matchLabels": {"a": "b"}}}]`)
	f.Add(`[null, {"resource": "secrets", "verbs": ["*"], "selector": {"matchExpressions": [{}]}}]`)
	f.Fuzz(func(t *testing.T, claims string) {
		narrowing := NarrowingOf(bindingWith(claims), "secrets")
		if narrowing.Allows("*") && !narrowing.Allows("get") {
			t.Errorf("took the wildcard for a verb: %+v", narrowing)
		}
	})
}
