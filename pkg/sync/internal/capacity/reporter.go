// Package capacity keeps current what the SyncTarget's status says of the cluster: its capacity, classes, claims and version.
package capacity

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	// versionInterval is how often the cluster's version is read again.
	versionInterval = time.Minute
	reportTimeout   = 30 * time.Second
)

// Reporter lists what the reporter reads and writes.
type Reporter struct {
	Cluster     *cluster.Cluster
	Versions    discovery.ServerVersionInterface
	Assignments *assignment.Store
	// Target returns the cached SyncTarget.
	Target func() *workload.SyncTarget
	// JobKinds returns what the syncer can do for each, once that is known.
	JobKinds func() (support []workload.JobKindSupport, isKnown bool)
	// Status writes the SyncTarget's.
	Status client.SubResourceWriter

	// Stale has room for one request.
	Stale chan struct{}

	version         string
	runtimeClasses  *cluster.Optional[nodev1.RuntimeClass]
	priorityClasses *cluster.Optional[schedulingv1.PriorityClass]
	deviceClasses   *cluster.Optional[resourcev1.DeviceClass]
	deviceSlices    *cluster.Optional[resourcev1.ResourceSlice]
	deviceClaims    *cluster.Optional[resourcev1.ResourceClaim]
	devices         capacity.DeviceCounter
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
	devices := resourcev1.SchemeGroupVersion
	r.runtimeClasses = cluster.WatchOptional[nodev1.RuntimeClass](ctx, r.Cluster, nodev1.SchemeGroupVersion.WithResource("runtimeclasses"), r.MarkStale)
	r.priorityClasses = cluster.WatchOptional[schedulingv1.PriorityClass](ctx, r.Cluster, schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), r.MarkStale)
	r.deviceClasses = cluster.WatchOptional[resourcev1.DeviceClass](ctx, r.Cluster, devices.WithResource("deviceclasses"), r.MarkStale)
	r.deviceSlices = cluster.WatchOptional[resourcev1.ResourceSlice](ctx, r.Cluster, devices.WithResource("resourceslices"), r.MarkStale)
	r.deviceClaims = cluster.WatchOptional[resourcev1.ResourceClaim](ctx, r.Cluster, devices.WithResource("resourceclaims"), r.MarkStale)

	recheck := time.Tick(versionInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-recheck:
			r.version = ""
		case <-r.Stale:
		}
		if !r.isSettled() {
			continue
		}
		size, err := r.reconcile(ctx)
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot report capacity")
			r.MarkStale()
		}
		select {
		case <-ctx.Done():
		case <-time.After(capacity.Pause(size, r.share())):
		}
	}
}

func (r *Reporter) share() int32 {
	if target := r.Target(); target != nil {
		return target.Status.ReportBytesPerSecond
	}
	return 0
}

// isSettled keeps a syncer that has just started from reporting that the cluster has no classes or kinds.
func (r *Reporter) isSettled() bool {
	_, knowsKinds := r.JobKinds()
	knowsDevices := r.deviceClasses.Settled() && r.deviceSlices.Settled() && r.deviceClaims.Settled()
	return knowsKinds && knowsDevices && r.runtimeClasses.Settled() && r.priorityClasses.Settled()
}

// reconcile returns the size of the report, or 0 if kcp had it already.
func (r *Reporter) reconcile(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	s, err := r.gather(ctx)
	if err != nil {
		return 0, err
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
		if err := r.Cluster.Cache.List(ctx, list); err != nil {
			return snapshot{}, err
		}
	}
	for i := range s.pods.Items {
		if name := cluster.AssignmentOf(&s.pods.Items[i]); r.Assignments.Get(name) != nil {
			s.assignments.Insert(name)
		}
	}

	// They are part of this report because a syncer of an earlier release writes it too, and so takes them back.
	s.jobKinds, _ = r.JobKinds()

	var knowsRuntimes, knowsPriorities bool
	s.runtimeClasses, knowsRuntimes = r.runtimeClasses.List()
	s.priorityClasses, knowsPriorities = r.priorityClasses.List()
	s.knowsClasses = knowsRuntimes && knowsPriorities
	s.deviceClasses, _ = r.deviceClasses.List()
	slices, _ := r.deviceSlices.List()
	if claims, known := r.deviceClaims.List(); known {
		s.devices = r.devices.Count(s.deviceClasses, slices, claims)
	}
	return s, nil
}

// apply writes the part of the status that is the reporter's, if that has changed, and says how that went.
func (r *Reporter) apply(ctx context.Context, p plan) (sent int, err error) {
	target := r.Target()
	if target == nil {
		return 0, errors.New("the SyncTarget does not exist")
	}
	if !isShown(p.status, target) {
		sent = p.size
		err = r.write(ctx, target.Name, "syncer-capacity", p.status)
	}
	// etcd's refusal of an object that is too large can arrive as an internal error.
	isRefusal := controller.IsRejection(err) && !apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)
	if err != nil && !isRefusal {
		return sent, err
	}

	var conditions []metav1.Condition
	if known := meta.FindStatusCondition(target.Status.Conditions, workload.SyncTargetReported); known != nil {
		conditions = append(conditions, *known)
	}
	if meta.SetStatusCondition(&conditions, describe(p, err)) {
		return sent, errors.Join(err, r.write(ctx, target.Name, "syncer-capacity-condition", workload.SyncTargetStatus{Conditions: conditions}))
	}
	return sent, err
}

// isShown passes over the parts of the status that others write.
func isShown(report workload.SyncTargetStatus, target *workload.SyncTarget) bool {
	shown := target.Status
	shown.Conditions, shown.SyncedResources, shown.ReportBytesPerSecond = nil, nil, 0
	return equality.Semantic.DeepEqual(report, shown)
}

func describe(p plan, refusal error) metav1.Condition {
	condition := metav1.Condition{Type: workload.SyncTargetReported, Status: metav1.ConditionTrue, Reason: "Exact", Message: "The report has every node."}
	switch {
	case refusal != nil:
		condition.Status = metav1.ConditionFalse
		condition.Reason = "Refused"
		condition.Message = "kcp refuses the report, so jobs are placed by an old one: " + protocol.Shorten(refusal.Error())
	case p.loss != "":
		condition.Reason = workload.ReportCoarse
		condition.Message = fmt.Sprintf("The whole report would take over %d KiB, so %s.", capacity.MaxBytes>>10, p.loss)
	}
	return condition
}

// write applies a status under a field manager, which gives up whatever it had and this lacks.
func (r *Reporter) write(ctx context.Context, target string, manager client.FieldOwner, wanted workload.SyncTargetStatus) error {
	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted)
	if err != nil {
		return err
	}
	report := &unstructured.Unstructured{Object: map[string]any{"status": status}}
	report.SetGroupVersionKind(workload.GroupVersion.WithKind("SyncTarget"))
	report.SetName(target)
	return r.Status.Apply(ctx, client.ApplyConfigurationFromUnstructured(report), manager, client.ForceOwnership)
}
