package dispatch

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue"
)

// The reasons of a SyncTarget's Ready condition.
const (
	reasonHeartbeat   = "HeartbeatReceived"
	reasonNoHeartbeat = "NoHeartbeat"
	reasonUnreachable = "Unreachable"
)

// conditionRemoving is on a deleted SyncTarget that its Assignments keep from going.
const conditionRemoving = "Removing"

// offerTarget tells the engine the target's latest state.
func (d *dispatcher) offerTarget(name string) {
	d.scheduler.change(func(engine *queue.Engine) {
		t := d.fleet.get(name)
		if t == nil {
			engine.RemoveTarget(name)
			return
		}
		engine.SetTarget(queue.Target{
			Name:        name,
			Unavailable: t.unavailable(time.Now()),
			Silent:      !t.ready,
			Capacity:    t.Status.Capacity,
			Declared:    t.Spec.DeclaredCapacity,
		})
	})
}

// reconcileTarget owns a SyncTarget's finalizer, and its conditions Ready and Removing.
func (d *dispatcher) reconcileTarget(ctx context.Context, name string) error {
	t := d.fleet.get(name)
	if t == nil {
		return nil
	}
	if at := t.Spec.EvictAfter; at != nil {
		// The jobs keep their own time; this is for the engine.
		if left := time.Until(at.Time); left > 0 {
			d.targets.AddAfter(name, left)
		} else {
			d.offerTarget(name)
		}
	}

	object := t.DeepCopy()
	remaining := 0
	if t.DeletionTimestamp != nil {
		remaining = len(d.ledger.on(name))
	}
	update := controllerutil.AddFinalizer
	if t.DeletionTimestamp != nil {
		update = controllerutil.RemoveFinalizer
	}
	if remaining == 0 && update(object, finalizer) {
		return client.IgnoreNotFound(d.client.Patch(ctx, object, client.MergeFromWithOptions(t.SyncTarget, client.MergeFromWithOptimisticLock{})))
	}

	changed := meta.SetStatusCondition(&object.Status.Conditions, d.readiness(t))
	if remaining > 0 {
		changed = meta.SetStatusCondition(&object.Status.Conditions, metav1.Condition{
			Type: conditionRemoving, Status: metav1.ConditionTrue, Reason: "AssignmentsRemain",
			Message: "Waiting for the syncer to stop and remove its jobs. If the cluster is gone for good, set spec.dead.",
		}) || changed
	}
	if !changed {
		return nil
	}
	return client.IgnoreNotFound(d.client.Status().Patch(ctx, object, client.MergeFromWithOptions(t.SyncTarget, client.MergeFromWithOptimisticLock{})))
}

func (d *dispatcher) readiness(t *target) metav1.Condition {
	condition := metav1.Condition{Type: workload.SyncTargetReady, Status: metav1.ConditionFalse}
	switch {
	case t.ready:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, reasonHeartbeat, "The syncer renews its heartbeat."
	case t.everHeard:
		condition.Reason = reasonUnreachable
		condition.Message = fmt.Sprintf("No heartbeat for %s. The cluster gets no new jobs; those on it keep their place. Check the syncer's Deployment %s and its route to kcp. If its token has expired, run `kubectl kcp workload sync` again.", d.options.HeartbeatTimeout, t.namespace)
	default:
		condition.Reason = reasonNoHeartbeat
		condition.Message = "The syncer has not connected yet. Apply the manifest from `kubectl kcp workload sync` to the cluster."
	}
	return condition
}
