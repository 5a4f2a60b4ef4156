package kcp

import (
	"encoding/json"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// narrowedClaimsAnnotation is where kcp shows, in a v1alpha1 APIBinding, the claims whose verbs or objects a
// tenant has narrowed through v1alpha2.
const narrowedClaimsAnnotation = "apis.v1alpha2.kcp.io/acceptable-permission-claims"

// Narrowing is what a tenant has kept of a claim. The zero value is the whole claim.
type Narrowing struct {
	// Verbs are those that are left, or nil for all.
	Verbs []string
	// Selector is the label selector of the objects that are left, or "" for all.
	Selector string
}

// Allows reports whether a verb is left.
func (n Narrowing) Allows(verb string) bool {
	return n.Verbs == nil || slices.Contains(n.Verbs, verb)
}

// NarrowingOf returns how a binding narrows the claim on a resource of the core group.
func NarrowingOf(binding metav1.Object, resource string) Narrowing {
	var claims []struct {
		apisv1alpha1.GroupResource `json:",inline"`
		Verbs                      []string             `json:"verbs"`
		Selector                   metav1.LabelSelector `json:"selector"`
	}
	// Only kcp writes the annotation, and most bindings have none.
	_ = json.Unmarshal([]byte(binding.GetAnnotations()[narrowedClaimsAnnotation]), &claims)
	var narrowing Narrowing
	for _, claim := range claims {
		if claim.GroupResource != (apisv1alpha1.GroupResource{Resource: resource}) {
			continue
		}
		if !slices.Contains(claim.Verbs, "*") {
			narrowing.Verbs = claim.Verbs
		}
		if len(claim.Selector.MatchLabels)+len(claim.Selector.MatchExpressions) > 0 {
			narrowing.Selector = metav1.FormatLabelSelector(&claim.Selector)
		}
	}
	return narrowing
}

// Narrowing returns how a workspace narrows the claim on a resource of the core group, as far as the cache knows.
func (t *Tenants) Narrowing(workspace, resource string) Narrowing {
	for _, key := range t.Keys(bindingResource, Key{Workspace: workspace}) {
		if binding := t.Metadata(bindingResource, key); binding != nil {
			return NarrowingOf(binding, resource)
		}
	}
	return Narrowing{}
}
