// Package policy says what the provider allows a workspace: which ClusterQueues and storage it may use,
// and which Pod Security level its pods must meet.
//
// A workspace is named by its logical cluster, because a tenant can rewrite its own path.
package policy

import (
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Granted returns the granted workspaces, sorted. It may hold workload.AllWorkspaces.
func Granted(queue metav1.Object) []string {
	granted := strings.FieldsFunc(queue.GetAnnotations()[workload.GrantedWorkspacesAnnotation], func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	})
	slices.Sort(granted)
	return slices.Compact(granted)
}

// IsGranted reports whether the workspace may use the queue.
func IsGranted(queue metav1.Object, workspace string) bool {
	return includes(Granted(queue), workspace)
}

// SetGranted replaces the granted workspaces.
func SetGranted(queue metav1.Object, workspaces []string) {
	annotations := queue.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	delete(annotations, workload.GrantedWorkspacesAnnotation)
	if len(workspaces) > 0 {
		sorted := slices.Compact(slices.Sorted(slices.Values(workspaces)))
		annotations[workload.GrantedWorkspacesAnnotation] = strings.Join(sorted, ",")
	}
	queue.SetAnnotations(annotations)
}

// StorageOffer returns what a target's offers give a workspace under a claim name, or nil.
func StorageOffer(offers []workload.StorageOffer, workspace, claimName string) *workload.StorageOffer {
	for _, offer := range offers {
		if offer.ClaimName == claimName && includes(offer.Workspaces, workspace) {
			return &offer
		}
	}
	return nil
}

func includes(granted []string, workspace string) bool {
	return slices.Contains(granted, workspace) || slices.Contains(granted, workload.AllWorkspaces)
}
