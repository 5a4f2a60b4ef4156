package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/pkg/kcp"
)

// claimUses says what the hub does with each claimed resource, and what a tenant loses by denying that.
// The hub also lists and watches them, but kcp does not check those requests against a binding's verbs.
var claimUses = map[string]struct {
	verb, loss string
	weight     health
}{
	"configmaps":      {"get", "a job that names a ConfigMap cannot start", healthBroken},
	"secrets":         {"get", "a job that names a Secret cannot start", healthBroken},
	"serviceaccounts": {"get", "a job that names a ServiceAccount cannot start", healthBroken},
	"namespaces":      {"patch", "a namespace cannot be pinned, as resources other than jobs need", healthWarning},
	"events":          {"create", "jobs get no events", healthWarning},
}

func isAccepted(binding *apisv1alpha1.APIBinding, claim apisv1alpha1.PermissionClaim) bool {
	return slices.ContainsFunc(binding.Spec.PermissionClaims, func(c apisv1alpha1.AcceptablePermissionClaim) bool {
		return c.State == apisv1alpha1.ClaimAccepted && claim.Equal(c.PermissionClaim)
	})
}

// acceptClaims accepts what the export claims. It does not widen a claim that the tenant has narrowed: kcp keeps
// such a claim's verbs and selector aside, and puts them back after a write through v1alpha1.
func acceptClaims(ctx context.Context, ws *workspace, binding *apisv1alpha1.APIBinding) error {
	claims := binding.Status.ExportPermissionClaims
	if !slices.ContainsFunc(claims, func(claim apisv1alpha1.PermissionClaim) bool { return !isAccepted(binding, claim) }) {
		return nil
	}
	patch := client.MergeFromWithOptions(binding.DeepCopy(), client.MergeFromWithOptimisticLock{})
	binding.Spec.PermissionClaims = acceptedClaims(claims)
	return ws.Patch(ctx, binding, patch)
}

func acceptedClaims(claims []apisv1alpha1.PermissionClaim) []apisv1alpha1.AcceptablePermissionClaim {
	var accepted []apisv1alpha1.AcceptablePermissionClaim
	for _, claim := range claims {
		// From v0.28, kcp leaves this out of the status and requires it in the spec.
		claim.All = len(claim.ResourceSelector) == 0
		accepted = append(accepted, apisv1alpha1.AcceptablePermissionClaim{PermissionClaim: claim, State: apisv1alpha1.ClaimAccepted})
	}
	return accepted
}

// narrowedClaims says what follows from the claims that a binding has narrowed. Each problem continues a
// sentence that starts with the binding's name.
func narrowedClaims(binding *apisv1alpha1.APIBinding) []linkFinding {
	var findings []linkFinding
	for _, claim := range binding.Status.ExportPermissionClaims {
		use, known := claimUses[claim.Resource]
		if !known || claim.Group != "" || !isAccepted(binding, claim) {
			continue
		}
		narrowing := kcp.NarrowingOf(binding, claim.Resource)
		if !narrowing.Allows(use.verb) {
			findings = append(findings, linkFinding{
				State:   use.weight,
				Problem: fmt.Sprintf("narrows the claim on %s to the verbs %s, so %s.", claim.Resource, strings.Join(narrowing.Verbs, ", "), use.loss),
				Fix:     fmt.Sprintf("An admin of that workspace adds the verb %s to the claim, with: kubectl edit apibinding %s", use.verb, binding.Name),
			})
		}
		if narrowing.Selector != "" {
			findings = append(findings, linkFinding{
				State:   healthWarning,
				Problem: fmt.Sprintf("shows the hub only the %s with the labels %s. Jobs wait for any other as if it did not exist.", claim.Resource, narrowing.Selector),
				Fix:     fmt.Sprintf("Label the %s that jobs use. To lift the limit, remove the claim from the APIBinding, and run bind again.", claim.Resource),
			})
		}
	}
	return findings
}
