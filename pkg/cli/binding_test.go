package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"sigs.k8s.io/yaml"
)

func claimOn(resource string) apisv1alpha1.PermissionClaim {
	return apisv1alpha1.PermissionClaim{GroupResource: apisv1alpha1.GroupResource{Resource: resource}}
}

func TestAnAcceptedClaimHasEitherAllOrASelector(t *testing.T) {
	bare, whole, selective := claimOn("secrets"), claimOn("secrets"), claimOn("secrets")
	whole.All = true
	selective.ResourceSelector = []apisv1alpha1.ResourceSelector{{Namespace: "default"}}
	for name, test := range map[string]struct{ offered, want apisv1alpha1.PermissionClaim }{
		"as kcp v0.26 shows it": {whole, whole},
		"as kcp v0.28 does":     {bare, whole},
		"with a selector":       {selective, selective},
	} {
		binding := &apisv1alpha1.APIBinding{}
		binding.Spec.PermissionClaims = acceptedClaims([]apisv1alpha1.PermissionClaim{test.offered})
		want := []apisv1alpha1.AcceptablePermissionClaim{{PermissionClaim: test.want, State: apisv1alpha1.ClaimAccepted}}
		// A claim's own Equal ignores the fields that matter here.
		if diff := cmp.Diff(toYAML(t, want), toYAML(t, binding.Spec.PermissionClaims)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if !isAccepted(binding, test.offered) {
			t.Errorf("%s: bind would accept the claim again and again", name)
		}
	}
}

func toYAML(t *testing.T, claims []apisv1alpha1.AcceptablePermissionClaim) string {
	t.Helper()
	text, err := yaml.Marshal(claims)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestWhatFollowsFromANarrowedClaim(t *testing.T) {
	for narrowed, want := range map[string]linkFinding{
		`{"resource": "secrets", "verbs": ["get"]}`:                                        {},
		`{"resource": "configmaps", "verbs": ["list"]}`:                                    {},
		`{"resource": "secrets", "verbs": ["list", "watch"]}`:                              {State: healthBroken, Problem: "to the verbs list, watch, so a job that names a Secret", Fix: "adds the verb get"},
		`{"resource": "events", "verbs": ["get"]}`:                                         {State: healthWarning, Problem: "jobs get no events", Fix: "adds the verb create"},
		`{"resource": "secrets", "verbs": ["*"], "selector": {"matchLabels": {"a": "b"}}}`: {State: healthWarning, Problem: "only the secrets with the labels a=b", Fix: "Label the secrets"},
	} {
		binding := &apisv1alpha1.APIBinding{}
		binding.Annotations = map[string]string{"apis.v1alpha2.kcp.io/acceptable-permission-claims": "[" + narrowed + "]"}
		// The claim on ConfigMaps is not accepted at all, which is another finding.
		binding.Status.ExportPermissionClaims = []apisv1alpha1.PermissionClaim{claimOn("secrets"), claimOn("events"), claimOn("configmaps")}
		binding.Spec.PermissionClaims = acceptedClaims(binding.Status.ExportPermissionClaims[:2])

		findings := narrowedClaims(binding)
		if want.Problem == "" {
			if len(findings) > 0 {
				t.Errorf("%s: got %+v", narrowed, findings)
			}
			continue
		}
		if len(findings) != 1 {
			t.Fatalf("%s: got %+v", narrowed, findings)
		}
		if got := findings[0]; got.State != want.State || !strings.Contains(got.Problem, want.Problem) || !strings.Contains(got.Fix, want.Fix) {
			t.Errorf("%s: got %+v, want it to hold %+v", narrowed, got, want)
		}
	}
}
