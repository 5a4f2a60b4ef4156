package capacity

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

type snapshot struct {
	version    string
	nodes      corev1.NodeList
	pods       corev1.PodList
	claims     corev1.PersistentVolumeClaimList
	namespaces corev1.NamespaceList
	// assignments are those of this target that the pods name.
	assignments sets.Set[string]
}

func decide(s snapshot) workload.SyncTargetStatus {
	nodes := make([]*corev1.Node, len(s.nodes.Items))
	for i := range s.nodes.Items {
		nodes[i] = &s.nodes.Items[i]
	}
	var pods []capacity.Pod
	for i := range s.pods.Items {
		pod := &s.pods.Items[i]
		if cluster.Finished(pod) {
			continue
		}
		counted := capacity.Pod{Node: pod.Spec.NodeName, Requests: cluster.Reserved(pod)}
		if name := cluster.AssignmentOf(pod); s.assignments.Has(name) {
			counted.Assignment = name
			counted.PodSet = pod.Labels[workload.PodSetLabel]
		}
		pods = append(pods, counted)
	}
	return workload.SyncTargetStatus{KubernetesVersion: s.version, Capacity: new(capacity.Summarize(nodes, pods)), Claims: claimsOf(s)}
}

// claimsOf lists what jobs can find in their namespaces. Offered claims are left out, so that
// withdrawing an offer keeps new jobs from them.
func claimsOf(s snapshot) []workload.Claim {
	sources := map[string]map[string]string{}
	for _, namespace := range s.namespaces.Items {
		sources[namespace.Name] = namespace.Labels
	}
	var claims []workload.Claim
	for _, claim := range s.claims.Items {
		source, isSynced := sources[claim.Namespace]
		if isSynced && claim.DeletionTimestamp == nil && claim.Labels[cluster.OfferedLabel] == "" {
			claims = append(claims, workload.Claim{Workspace: source[workload.WorkspaceLabel], Namespace: source[workload.NamespaceLabel], Name: claim.Name})
		}
	}
	slices.SortFunc(claims, func(a, b workload.Claim) int {
		return cmp.Or(cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return claims
}
