// Package grants says which workspaces may use a ClusterQueue or a cluster's storage.
//
// A workspace is named by its logical cluster, because a tenant can rewrite its own path.
package grants

import (
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// List returns the granted workspaces, sorted. It may hold workload.AllWorkspaces.
func List(queue metav1.Object) []string {
	granted := strings.FieldsFunc(queue.GetAnnotations()[workload.GrantedWorkspacesAnnotation], func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	})
	slices.Sort(granted)
	return slices.Compact(granted)
}

// Allows reports whether the workspace may use the queue.
func Allows(queue metav1.Object, workspace string) bool {
	return includes(List(queue), workspace)
}

// Set replaces the granted workspaces.
func Set(queue metav1.Object, workspaces []string) {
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

// Offer returns the storage that a target offers a workspace under a claim name, or nil.
func Offer(target *workload.SyncTarget, workspace, claimName string) *workload.StorageOffer {
	for _, offer := range target.Spec.Storage {
		if offer.ClaimName == claimName && includes(offer.Workspaces, workspace) {
			return &offer
		}
	}
	return nil
}

func includes(granted []string, workspace string) bool {
	return slices.Contains(granted, workspace) || slices.Contains(granted, workload.AllWorkspaces)
}
