package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Reasons to stop a run, besides Kueue's.
const (
	reasonWithdrawn = "Withdrawn"
	reasonRefused   = "RefusedByCluster"
	reasonDrained   = "ClusterDrained"
	reasonAbandoned = "ClusterLost"
	reasonDeleted   = "AssignmentDeleted"
	reasonSuspended = "JobSuspended"
	reasonChanged   = "JobChanged"

	causeExecutionLimit = kueue.WorkloadMaximumExecutionTimeExceeded
)

// startTimeout is how long a cluster that neither starts nor refuses a run may keep its quota.
const startTimeout = 3 * time.Minute

// findStop returns the first reason why the current run must end, or nil.
func (p *pass) findStop(r *request, t *target, preemption *queue.Preempted) *workload.Stop {
	return cmp.Or(p.findProvidersStop(t, preemption), p.stopIfTold(), p.stopIfChanged(r), p.stopIfPodsLate(t))
}

// findProvidersStop looks for the reasons that need nothing from the tenant's workspace.
func (p *pass) findProvidersStop(t *target, preemption *queue.Preempted) *workload.Stop {
	if preemption != nil {
		return &workload.Stop{Reason: kueue.WorkloadEvictedByPreemption, Cause: preemption.Reason, Message: preemption.Message}
	}
	return cmp.Or(p.stopIfRefused(), p.stopIfEvicted(t), p.stopIfUnstartable(t))
}

func stopf(reason, format string, args ...any) *workload.Stop {
	return &workload.Stop{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p *pass) stopIfRefused() *workload.Stop {
	if refusal := refusalOf(p.current); refusal != nil {
		return stopf(reasonRefused, "Cluster %s refused the job: %s", p.current.Spec.Target, refusal.Message)
	}
	return nil
}

// refusalOf returns the refusal of the current run, or nil.
func refusalOf(a *workload.Assignment) *workload.Refusal {
	if refusal := a.Status.Refusal; refusal != nil && refusal.Run == a.Spec.Run {
		return refusal
	}
	return nil
}

func (p *pass) stopIfEvicted(t *target) *workload.Stop {
	switch {
	case t.evicting(p.now) || t.Spec.EvictAfter != nil && p.due(t.Spec.EvictAfter.Time):
		return stopf(reasonDrained, "Cluster %s is being drained.", t.Name)
	case p.current.DeletionTimestamp != nil:
		return stopf(reasonDeleted, "The provider deleted the job's Assignment on %s.", t.Name)
	}
	return nil
}

// stopIfUnstartable withdraws a run that has not started and would only hold quota.
func (p *pass) stopIfUnstartable(t *target) *workload.Stop {
	switch {
	case attempt.Started(p.current):
		return nil
	case p.current.Spec.Term != p.term:
		return stopf(reasonWithdrawn, "The hub was replaced before the job started on %s.", t.Name)
	case !t.ready:
		return stopf(reasonWithdrawn, "Cluster %s became unreachable before the job started.", t.Name)
	case p.standing.obstacle != nil:
		return stopf(reasonWithdrawn, "%s", p.standing.obstacle.Message)
	case p.due(p.current.Spec.RunSince.Add(startTimeout)):
		return stopf(reasonRefused, "Cluster %s did not start the job within %s. %s", t.Name, startTimeout, p.current.Status.Message)
	}
	return nil
}

// stopIfTold obeys the switches that the tenant and the provider have.
func (p *pass) stopIfTold() *workload.Stop {
	q, admission := p.standing.queueing, p.current.Spec.Admission
	if admission == nil && suspendedByUser(p.job) {
		return stopf(reasonSuspended, "The job was suspended.")
	}
	if q == nil || admission == nil {
		return nil
	}
	clusterQueue := p.settings.clusterQueues[admission.ClusterQueue]
	switch {
	case q.inactive && p.overExecutionLimit():
		stop := stopf(kueue.WorkloadDeactivated, "The job has been admitted for longer than its limit of %d seconds.", *q.maxExecution)
		stop.Cause = causeExecutionLimit
		return stop
	case q.inactive:
		return stopf(kueue.WorkloadDeactivated, "The job's Workload was deactivated.")
	case q.localStop == kueue.HoldAndDrain:
		return stopf(kueue.WorkloadEvictedByLocalQueueStopped, "LocalQueue %s is being drained.", q.localQueue)
	case clusterQueue != nil && ptr.Deref(clusterQueue.Spec.StopPolicy, kueue.None) == kueue.HoldAndDrain:
		return stopf(kueue.WorkloadEvictedByClusterQueueStopped, "ClusterQueue %s is being drained.", clusterQueue.Name)
	}
	return nil
}

// stopIfChanged sends a job through the queue again before it gets more than it was admitted for.
func (p *pass) stopIfChanged(r *request) *workload.Stop {
	if p.current.Spec.Admission == nil && kinds.QueueName(p.job) != "" {
		return stopf(reasonChanged, "The job now names a queue, and must be admitted by it.")
	}
	if r == nil || p.current.Spec.Admission == nil && !p.wantsQueue() {
		return nil
	}
	// The accepted spec is the measure, not the admission: what a job gave back by shrinking is gone.
	accepted, _ := acceptedJob(p.current)
	for _, part := range p.key.kind.Parts(accepted) {
		if slices.ContainsFunc(r.podSets, func(podSet queue.PodSet) bool { return podSet.Name == part.Name && podSet.Count > part.Pods() }) {
			return stopf(reasonChanged, "The job has grown, and must be admitted again.")
		}
	}
	return nil
}

func (p *pass) stopIfPodsLate(t *target) *workload.Stop {
	a, timeout := p.current, p.options.PodsReadyTimeout
	// A silent cluster may well have its pods ready.
	if timeout == 0 || a.Spec.Admission == nil || !t.ready || a.Status.PodsReadyRun >= a.Spec.Run || !p.due(a.Spec.RunSince.Add(timeout)) {
		return nil
	}
	return stopf(kueue.WorkloadEvictedByPodsReadyTimeout, "The job's pods were not all ready on %s within %s.", t.Name, timeout)
}

func (p *pass) overExecutionLimit() bool {
	q, spec := p.standing.queueing, &p.current.Spec
	return q != nil && q.maxExecution != nil &&
		p.due(spec.RunSince.Add(time.Duration(*q.maxExecution-spec.History.ExecutionSeconds)*time.Second))
}

// enforceExecutionLimit deactivates the Workload of a job whose time is up, as Kueue does. The stop
// follows from that, so the job cannot be admitted again in between.
func (p *pass) enforceExecutionLimit(ctx context.Context) error {
	if !p.overExecutionLimit() {
		return nil
	}
	for _, w := range p.workloadsOf(p.key) {
		if err := p.tenants.Patch(ctx, workloadResource, p.key.Sibling(w.Name), types.MergePatchType, []byte(`{"spec":{"active":false}}`)); err != nil {
			return fmt.Errorf("deactivating Workload %s: %w", w.Name, err)
		}
	}
	return nil
}
