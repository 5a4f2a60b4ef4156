// Package capacity keeps the SyncTarget's capacity, claims and version current.
package capacity

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	// minReportInterval bounds the writes of a busy cluster. The hub accounts for its own jobs in between.
	minReportInterval = time.Second
	// versionInterval is how often the cluster's version is read again.
	versionInterval = time.Minute
	reportTimeout   = 30 * time.Second
)

// Reporter lists what the reporter reads and writes.
type Reporter struct {
	// Cluster is the cache of nodes, pods, claims and namespaces.
	Cluster     client.Reader
	Versions    discovery.ServerVersionInterface
	Assignments *assignment.Store
	// Target returns the cached SyncTarget.
	Target func() *workload.SyncTarget
	// Status writes the SyncTarget's.
	Status client.SubResourceWriter

	// Stale has room for one request.
	Stale chan struct{}

	version string
}

// MarkStale asks for a report.
func (r *Reporter) MarkStale() {
	select {
	case r.Stale <- struct{}{}:
	default:
	}
}

// PodChanged asks for a report if a pod has come, gone, moved or changed its size.
func (r *Reporter) PodChanged(old, current *corev1.Pod) {
	if old == nil || current == nil {
		r.MarkStale()
		return
	}
	moved := old.Spec.NodeName != current.Spec.NodeName || cluster.Finished(old) != cluster.Finished(current)
	if moved || !equality.Semantic.DeepEqual(cluster.Reserved(old), cluster.Reserved(current)) {
		r.MarkStale()
	}
}

// NodeChanged asks for a report unless only the node's resourceVersion has changed.
func (r *Reporter) NodeChanged(old, current *corev1.Node) {
	if old == nil || current == nil {
		r.MarkStale()
		return
	}
	same := maps.Equal(old.Labels, current.Labels) && equality.Semantic.DeepEqual(old.Spec, current.Spec)
	if !same || !equality.Semantic.DeepEqual(old.Status, current.Status) {
		r.MarkStale()
	}
}

// Run reports until the context ends.
func (r *Reporter) Run(ctx context.Context) {
	r.MarkStale()
	recheck := time.Tick(versionInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-recheck:
			r.version = ""
		case <-r.Stale:
		}
		if err := r.reconcile(ctx); err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot report capacity")
			r.MarkStale()
		}
		select {
		case <-ctx.Done():
		case <-time.After(minReportInterval):
		}
	}
}

func (r *Reporter) reconcile(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	s, err := r.gather(ctx)
	if err != nil {
		return err
	}
	return r.apply(ctx, decide(s))
}

func (r *Reporter) gather(ctx context.Context) (snapshot, error) {
	if r.version == "" {
		info, err := r.Versions.ServerVersion()
		if err != nil {
			return snapshot{}, err
		}
		r.version = info.GitVersion
	}
	s := snapshot{version: r.version, assignments: sets.New[string]()}
	for _, list := range []client.ObjectList{&s.nodes, &s.pods, &s.claims, &s.namespaces} {
		if err := r.Cluster.List(ctx, list); err != nil {
			return snapshot{}, err
		}
	}
	for i := range s.pods.Items {
		if name := cluster.AssignmentOf(&s.pods.Items[i]); r.Assignments.Get(name) != nil {
			s.assignments.Insert(name)
		}
	}
	return s, nil
}

// apply writes the part of the status that is the reporter's, if that has changed.
func (r *Reporter) apply(ctx context.Context, wanted workload.SyncTargetStatus) error {
	target := r.Target()
	if target == nil {
		return errors.New("the SyncTarget does not exist")
	}
	shown := workload.SyncTargetStatus{KubernetesVersion: target.Status.KubernetesVersion, Capacity: target.Status.Capacity, Claims: target.Status.Claims}
	if equality.Semantic.DeepEqual(wanted, shown) {
		return nil
	}
	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted)
	if err != nil {
		return err
	}
	report := &unstructured.Unstructured{Object: map[string]any{"status": status}}
	report.SetGroupVersionKind(workload.GroupVersion.WithKind("SyncTarget"))
	report.SetName(target.Name)
	return r.Status.Apply(ctx, client.ApplyConfigurationFromUnstructured(report), client.FieldOwner("syncer-capacity"), client.ForceOwnership)
}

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
