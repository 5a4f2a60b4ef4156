package job

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/stops"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// startTimeout is how long a cluster that neither starts nor refuses a run may keep its quota.
const startTimeout = 3 * time.Minute

// run is an attempt that is meant to have pods, on a target that the fleet knows.
type run struct {
	snapshot *snapshot
	*attempt
	standing *standing.Standing
	watch    watch
}

// stopRule returns a reason why a run must end, or nil.
type stopRule func(run) *workload.Stop

// These are all the reasons for which the hub stops a run, in order. The provider's need nothing from the tenant's workspace.
var (
	providersRules = []stopRule{ordered, preempted, refused, evicted, unstartable}
	tenantsRules   = []stopRule{suspended, deactivated, queueDrained, changed, overstayed, podsLate}
)

// stopIf ends a run at the first rule that applies, and reports whether one did. The job stays on its
// cluster, suspended, with its progress.
func (d *decision) stopIf(r run, rules []stopRule) bool {
	for _, rule := range rules {
		if stop := rule(r); stop != nil {
			d.writes = append(d.writes, stopped(r.Assignment, *stop, d.in.now))
			return true
		}
	}
	for _, deadline := range []time.Time{r.target.EvictAfter, r.startDeadline(), r.executionDeadline(), r.backfillDeadline(), r.podsDeadline()} {
		d.wakeBy(deadline)
	}
	return false
}

func stopped(a *workload.Assignment, stop workload.Stop, now time.Time) *workload.Assignment {
	stop.Time = metav1.NewTime(now)
	stop.Message = protocol.Shorten(stop.Message)
	a = protocol.OrderStop(a, stop)
	history := &a.Spec.History
	if protocol.Started(a) {
		history.ExecutionSeconds += int32(now.Sub(a.Spec.RunSince.Time).Seconds())
	}
	if stop.Cause == kueue.WorkloadMaximumExecutionTimeExceeded {
		// As in Kueue, a job that is activated again gets its whole time again.
		history.ExecutionSeconds = 0
	}
	if standing.IsSetback(&stop) {
		history.Setbacks++
	}
	return a
}

func stopf(reason, format string, args ...any) *workload.Stop {
	return &workload.Stop{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func ordered(r run) *workload.Stop {
	switch {
	case !stops.Covers(r.stop, r.Assignment):
		return nil
	case r.stop.Requeue != nil:
		return stopf(standing.ReasonRequeued, "%s", describeOrder(r.stop))
	default:
		return stopf(standing.ReasonStopped, "%s", describeOrder(r.stop))
	}
}

// describeOrder quotes the provider's reason, since other sentences may follow it.
func describeOrder(order *workload.JobStopSpec) string {
	if order.Requeue != nil {
		return fmt.Sprintf("The provider sent the job back to its queue: “%s”.", order.Reason)
	}
	return fmt.Sprintf("The provider stopped the job for good: “%s”.", order.Reason)
}

func preempted(r run) *workload.Stop {
	order := r.snapshot.orders.Preempted[r.snapshot.key.ID(r.Spec.Source.UID)]
	if order == nil {
		return nil
	}
	return &workload.Stop{Reason: kueue.WorkloadEvictedByPreemption, Cause: order.Reason, Message: order.Message, PreemptedBy: tenant.HistoryID(order.By)}
}

func refused(r run) *workload.Stop {
	refusal := protocol.RefusalOf(r.Assignment)
	switch {
	case refusal == nil:
		return nil
	case refusal.Reason == workload.RefusalSuspended:
		return stopf(refusal.Reason, "Someone suspended the job on cluster %s.", r.Spec.Target)
	case refusal.Reason == workload.RefusalChanged:
		return stopf(refusal.Reason, "On cluster %s the job is no longer what was admitted: %s.", r.Spec.Target, refusal.Message)
	default:
		return stopf(standing.ReasonRefused, "Cluster %s refused the job: %s", r.Spec.Target, refusal.Message)
	}
}

func evicted(r run) *workload.Stop {
	switch {
	case r.target.Evicting(r.snapshot.now):
		return stopf(standing.ReasonDrained, "Cluster %s is being drained.", r.Spec.Target)
	case r.DeletionTimestamp != nil:
		return stopf(standing.ReasonDeleted, "The provider deleted the job's Assignment on %s.", r.Spec.Target)
	default:
		return nil
	}
}

// unstartable withdraws a run that has not started and would only hold quota.
func unstartable(r run) *workload.Stop {
	switch {
	case protocol.Started(r.Assignment):
		return nil
	case r.Spec.Term != r.snapshot.options.Term:
		return stopf(standing.ReasonWithdrawn, "The hub was replaced before the job started on %s.", r.Spec.Target)
	case !r.target.Ready:
		return stopf(standing.ReasonWithdrawn, "Cluster %s became unreachable before the job started.", r.Spec.Target)
	case r.standing.Obstacle != nil:
		return stopf(standing.ReasonWithdrawn, "%s", r.standing.Obstacle.Message)
	case r.snapshot.hasCome(r.startDeadline()):
		return stopf(standing.ReasonRefused, "Cluster %s did not start the job within %s. %s", r.Spec.Target, startTimeout, r.Status.Message)
	default:
		return nil
	}
}

func suspended(r run) *workload.Stop {
	if r.Spec.Admission == nil && r.snapshot.request.suspendedByUser {
		return stopf(standing.ReasonSuspended, "The job was suspended.")
	}
	return nil
}

func deactivated(r run) *workload.Stop {
	q := r.standing.Queueing
	switch {
	case q == nil || !q.Inactive:
		return nil
	case r.snapshot.hasCome(r.executionDeadline()):
		stop := stopf(kueue.WorkloadDeactivated, "The job has been admitted for longer than its limit of %d seconds.", *q.MaxExecution)
		stop.Cause = kueue.WorkloadMaximumExecutionTimeExceeded
		return stop
	default:
		return stopf(kueue.WorkloadDeactivated, "The job's Workload was deactivated.")
	}
}

func queueDrained(r run) *workload.Stop {
	switch route := r.snapshot.queues.route; {
	case route != nil && route.StopPolicy == kueue.HoldAndDrain:
		return stopf(kueue.WorkloadEvictedByLocalQueueStopped, "LocalQueue %s is being drained.", route.LocalQueue)
	case r.clusterQueue != nil && r.clusterQueue.Draining:
		return stopf(kueue.WorkloadEvictedByClusterQueueStopped, "ClusterQueue %s is being drained.", r.clusterQueue.Name)
	default:
		return nil
	}
}

// changed sends a job through the queue again before it gets more than it was admitted for.
func changed(r run) *workload.Stop {
	s := r.snapshot
	admitted := r.Spec.Admission != nil
	switch {
	case !admitted && kinds.QueueName(s.request.metadata) != "":
		return stopf(standing.ReasonChanged, "The job now names a queue, and must be admitted by it.")
	case (admitted || s.wantsQueue()) && r.hasGrown():
		return stopf(standing.ReasonChanged, "The job has grown, and must be admitted again.")
	case admitted && r.hasMoreDevices():
		return stopf(standing.ReasonChanged, "A ResourceClaimTemplate of the job now asks for other devices, so the job must be admitted again.")
	default:
		return nil
	}
}

// overstayed keeps a job from getting into a reservation with a short limit, and then raising it.
func overstayed(r run) *workload.Stop {
	s := r.snapshot
	if !s.hasCome(r.backfillDeadline()) || s.hasCome(r.executionDeadline()) {
		return nil
	}
	return stopf(standing.ReasonChanged, "The job went ahead of a reservation because it was to end within %d seconds. Its limit was raised, so it must be admitted again.",
		r.Spec.Admission.RunSeconds)
}

// hasGrown measures by the accepted spec, and not by the admission: what a job gave back by shrinking is gone.
func (r run) hasGrown() bool {
	request := r.snapshot.request
	accepted, _ := acceptedPods(r.Assignment, request)
	for _, before := range accepted {
		isLarger := func(now queue.PodSet) bool { return now.Name == before.Name && now.Count > before.Count }
		if slices.ContainsFunc(request.podSets, isLarger) {
			return true
		}
	}
	return false
}

// Each deadline is zero if the run has none.

func (r run) startDeadline() time.Time {
	if protocol.Started(r.Assignment) {
		return time.Time{}
	}
	return r.Spec.RunSince.Add(startTimeout)
}

func (r run) executionDeadline() time.Time {
	q := r.standing.Queueing
	if q == nil || q.MaxExecution == nil {
		return time.Time{}
	}
	return r.Spec.RunSince.Add(time.Duration(*q.MaxExecution-r.Spec.History.ExecutionSeconds) * time.Second)
}

func (r run) backfillDeadline() time.Time {
	if r.Spec.Admission == nil || !r.Spec.Admission.Backfilled {
		return time.Time{}
	}
	return protocol.EndOfRun(r.Assignment)
}
