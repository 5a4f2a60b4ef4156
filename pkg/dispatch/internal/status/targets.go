package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// conditionRemoving is on a deleted SyncTarget that its Assignments keep from going.
const conditionRemoving = "Removing"

// SyncTargets owns a SyncTarget's finalizer, its conditions Ready and Removing, and its share of the fleet's reports.
type SyncTargets struct {
	HeartbeatTimeout time.Duration
	Clock            clock.PassiveClock
	Queue            *controller.Queue[string]
	Fleet            interface {
		Get(r *controller.Reader, name string) *fleet.Target
		Size(*controller.Reader) int
		Refresh(name string)
	}
	Ledger interface {
		HasAny(r *controller.Reader, target string) bool
	}
	// Client reads from the cache.
	Client client.Client

	readers controller.Readers[string]
}

type targetSnapshot struct {
	now              time.Time
	heartbeatTimeout time.Duration
	target           *fleet.Target
	object           *workload.SyncTarget
	hasAssignments   bool
	fleetSize        int
}

// targetPlan has a changed copy of the SyncTarget in at most one of its fields.
type targetPlan struct{ finalizers, status *workload.SyncTarget }

// Reconcile writes one SyncTarget.
func (c *SyncTargets) Reconcile(ctx context.Context, name string) error {
	r := c.readers.Begin(name, c.Queue)
	s := targetSnapshot{now: c.Clock.Now(), heartbeatTimeout: c.HeartbeatTimeout, target: c.Fleet.Get(r, name), object: &workload.SyncTarget{}}
	if s.target == nil {
		c.readers.Forget(name)
		return nil
	}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, s.object, client.UnsafeDisableDeepCopy); err != nil {
		return client.IgnoreNotFound(err)
	}
	s.hasAssignments = s.target.Deleting && c.Ledger.HasAny(r, name)
	s.fleetSize = c.Fleet.Size(r)
	c.timeDrain(s)

	unchanged := client.MergeFromWithOptions(s.object, client.MergeFromWithOptimisticLock{})
	switch p := decideTarget(s); {
	case p.finalizers != nil:
		return controller.IgnoreMissing(c.Client.Patch(ctx, p.finalizers, unchanged), name)
	case p.status != nil:
		return controller.IgnoreMissing(c.Client.Status().Patch(ctx, p.status, unchanged), name)
	default:
		return nil
	}
}

// timeDrain tells the engine when a drain begins. The jobs keep their own time.
func (c *SyncTargets) timeDrain(s targetSnapshot) {
	at := s.target.EvictAfter
	if at.After(s.now) {
		c.Queue.AddAfter(s.target.Name, at.Sub(s.now))
	} else if !at.IsZero() {
		c.Fleet.Refresh(s.target.Name)
	}
}

func decideTarget(s targetSnapshot) targetPlan {
	if protocol.TargetNamespace(s.object.Name, s.object.UID) != s.target.Namespace || s.target.Deleting != (s.object.DeletionTimestamp != nil) {
		// The cache is ahead of the fleet, which is about to hear of the change.
		return targetPlan{}
	}
	// The capacity report, which is most of the object, is not changed and so not copied.
	object := new(*s.object)
	object.Finalizers = slices.Clone(object.Finalizers)
	object.Status.Conditions = slices.Clone(object.Status.Conditions)

	if !s.target.Deleting && controllerutil.AddFinalizer(object, ledger.Finalizer) {
		return targetPlan{finalizers: object.DeepCopy()}
	}
	if s.target.Deleting && !s.hasAssignments && controllerutil.RemoveFinalizer(object, ledger.Finalizer) {
		return targetPlan{finalizers: object.DeepCopy()}
	}
	conditions := []metav1.Condition{readiness(s.target, s.heartbeatTimeout)}
	if s.hasAssignments {
		conditions = append(conditions, metav1.Condition{
			Type: conditionRemoving, Status: metav1.ConditionTrue, Reason: "AssignmentsRemain",
			Message: "Waiting for the syncer to stop and remove its jobs. If the cluster is gone for good, set spec.dead.",
		})
	}
	object.Status.ReportBytesPerSecond = capacity.Share(s.fleetSize)
	isChanged := object.Status.ReportBytesPerSecond != s.object.Status.ReportBytesPerSecond
	for _, condition := range conditions {
		condition.LastTransitionTime = metav1.NewTime(s.now)
		isChanged = meta.SetStatusCondition(&object.Status.Conditions, condition) || isChanged
	}
	if !isChanged {
		return targetPlan{}
	}
	return targetPlan{status: object.DeepCopy()}
}

func readiness(t *fleet.Target, timeout time.Duration) metav1.Condition {
	condition := metav1.Condition{Type: workload.SyncTargetReady, Status: metav1.ConditionFalse}
	switch {
	case t.Ready:
		condition.Status = metav1.ConditionTrue
		condition.Reason = fleet.ReasonHeartbeat
		condition.Message = "The syncer renews its heartbeat."
	case t.EverHeard:
		condition.Reason = fleet.ReasonUnreachable
		condition.Message = fmt.Sprintf("No heartbeat for %s. The cluster gets no new jobs; those on it keep their place. "+
			"Check the syncer's Deployment %s and its route to kcp. If its token has expired, run `kubectl kcp workload sync` again.", timeout, t.Namespace)
	default:
		condition.Reason = fleet.ReasonNoHeartbeat
		condition.Message = "The syncer has not connected yet. Apply the manifest from `kubectl kcp workload sync` to the cluster."
	}
	return condition
}

// Namespaces shows on each tenant's namespace the target that it is pinned to.
type Namespaces struct {
	Queue *controller.Queue[kcp.Key]
	Pins  interface {
		Of(r *controller.Reader, namespace kcp.Key) pins.Pin
	}
	Tenants *tenant.Cache
	Writer  tenant.Writer

	readers controller.Readers[kcp.Key]
}

// Reconcile writes one namespace's annotation.
func (c *Namespaces) Reconcile(ctx context.Context, key kcp.Key) error {
	r := c.readers.Begin(key, c.Queue)
	namespace := c.Tenants.Metadata(r, tenant.AnyChange, tenant.Namespaces, key)
	if namespace == nil || namespace.DeletionTimestamp != nil {
		c.readers.Forget(key)
		return nil
	}
	wanted := map[string]string{workload.TargetAnnotation: c.Pins.Of(r, key).Target.Name}
	patch := tenant.Patch{Annotations: tenant.AnnotationChanges(namespace.Annotations, wanted)}
	return client.IgnoreNotFound(c.Writer.Merge(ctx, tenant.Namespaces, key, namespace.UID, patch))
}
