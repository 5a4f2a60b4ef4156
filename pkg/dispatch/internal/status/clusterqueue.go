// Package status holds the small controllers that report on queues, targets and namespaces. No job waits for
// one of their writes, except for a new target's finalizer.
package status

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
)

// delay gathers the changes of a busy queue into one write.
const delay = time.Second

// Conditions of queues, besides Kueue's Active.
const (
	// conditionSupported is present, and false, on a queue that sets a field which jobferry does not implement.
	conditionSupported = "Supported"
	// conditionOpen is false on a ClusterQueue that no job can use, however much quota it has.
	conditionOpen = "Open"
)

// ClusterQueues writes the status of ClusterQueues.
type ClusterQueues struct {
	FairSharing bool
	Clock       clock.PassiveClock
	Queue       *controller.Queue[string]
	Scheduler   interface {
		Queue(r *controller.Reader, name string) (scheduler.QueueState, bool)
	}
	Cache  client.Reader
	Status client.SubResourceWriter

	readers controller.Readers[string]
}

// Reconcile writes one ClusterQueue's status.
func (c *ClusterQueues) Reconcile(ctx context.Context, name string) error {
	state, known := c.Scheduler.Queue(c.readers.BeginDelayed(name, c.Queue, delay), name)
	if !known {
		c.readers.Forget(name)
		return nil
	}
	var stored kueue.ClusterQueue
	if err := c.Cache.Get(ctx, client.ObjectKey{Name: name}, &stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	status := clusterQueueStatus(state, stored.Status.Conditions, c.FairSharing, c.Clock.Now())
	if equality.Semantic.DeepEqual(status, stored.Status) {
		return nil
	}
	stored.Status = status
	return controller.IgnoreMissing(c.Status.Update(ctx, &stored), name)
}

func clusterQueueStatus(state scheduler.QueueState, shown []metav1.Condition, fairSharing bool, now time.Time) kueue.ClusterQueueStatus {
	conditions := &controller.Conditions{Shown: shown, Generation: state.Object.Generation, Now: now}
	conditions.Set(kueue.ClusterQueueActive, state.Active, state.Reason, state.Message)
	reason, message := openness(state)
	conditions.Set(conditionOpen, reason == conditionOpen, reason, message)
	setUnsupported(conditions, state.Unsupported)

	status := kueue.ClusterQueueStatus{
		Conditions:         conditions.Wanted,
		FlavorsReservation: state.Usage,
		FlavorsUsage:       state.Usage,
		PendingWorkloads:   state.Pending,
		ReservingWorkloads: state.Admitted,
		AdmittedWorkloads:  state.Admitted,
	}
	if fairSharing {
		status.FairSharing = &kueue.FairSharingStatus{WeightedShare: state.WeightedShare}
	}
	return status
}

// openness returns the reason and the message of the condition Open.
func openness(state scheduler.QueueState) (reason, message string) {
	object := state.Object
	if state.AdmitsNobody {
		return "NoNamespaceSelector", "Without spec.namespaceSelector the queue admits nobody. Set it to {} to admit every namespace."
	}
	if len(policy.Granted(object)) == 0 {
		return settings.ReasonNotGranted, fmt.Sprintf("No workspace may use the queue yet. Run: kubectl kcp workload grant %s WORKSPACE", object.Name)
	}
	if _, invalid := assign.ParseSelector(object.Annotations[workload.TargetSelectorAnnotation], "the queue"); invalid != nil {
		return invalid.Reason, invalid.Message
	}
	if patience, set := object.Annotations[workload.FailoverAfterAnnotation]; set {
		if _, err := time.ParseDuration(patience); err != nil {
			return conditionOpen, fmt.Sprintf("Granted workspaces can use the queue, but its jobs do not fail over: %s must be a duration such as 10m.", workload.FailoverAfterAnnotation)
		}
	}
	return conditionOpen, "Granted workspaces can use the queue."
}

func setUnsupported(conditions *controller.Conditions, fields []string) {
	if len(fields) > 0 {
		conditions.Set(conditionSupported, false, "UnsupportedFields", unsupportedMessage(fields))
	}
}

func unsupportedMessage(fields []string) string {
	if len(fields) == 0 {
		return ""
	}
	return fmt.Sprintf("jobferry does not implement %s; remove what you do not need.", strings.Join(fields, ", "))
}
