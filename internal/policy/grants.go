// Package policy says what the provider allows a workspace: which ClusterQueues and storage it may use,
// and which Pod Security level its pods must meet.
//
// What counts is a workspace's logical cluster. A path stands for the one that it first led to, which a WorkspacePath records.
package policy

import (
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/workspacepath"
)

// Granted returns the granted workspaces, sorted. It may hold workload.AllWorkspaces.
func Granted(queue metav1.Object) []string {
	granted := strings.FieldsFunc(queue.GetAnnotations()[workload.GrantedWorkspacesAnnotation], func(r rune) bool {
		return r == ',' || unicode.IsSpace(r)
	})
	slices.Sort(granted)
	return slices.Compact(granted)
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

// StorageOffer returns what a target's offers give a workspace under a claim name, or nil. Paths are those that stand for the workspace.
func StorageOffer(offers []workload.StorageOffer, workspace string, paths []string, claimName string) *workload.StorageOffer {
	names := func(name string) bool {
		name = workspacepath.Trim(name)
		return name == workload.AllWorkspaces || name == workspace || slices.Contains(paths, name)
	}
	for _, offer := range offers {
		if offer.ClaimName == claimName && slices.ContainsFunc(offer.Workspaces, names) {
			return &offer
		}
	}
	return nil
}

// OfferedTo returns the workspaces that a target's offers name, sorted.
func OfferedTo(target *workload.SyncTarget) (names []string) {
	for _, offer := range target.Spec.Storage {
		names = append(names, offer.Workspaces...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
