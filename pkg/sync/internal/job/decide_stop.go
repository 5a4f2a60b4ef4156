package job

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// settleTime covers a pod creation that was under way when its job was suspended or deleted. A Job
// has no field that says which spec its controller last saw.
const settleTime = time.Second

// stop suspends the job unless it has ended, and reports Stopped once it has no unfinished pod.
func (d *decision) stop() {
	s := d.in
	if d.status.UID == "" {
		d.status.Phase = workload.PhaseStopped
		if d.mayDiscard() {
			d.step = deleteJob
		}
		return
	}
	if d.status.Outcome != "" && d.outlivesResult() {
		d.step = suspend
		d.job = d.following(s.job.DeepCopy(), true)
		return
	}
	if d.status.Outcome != "" && d.ignoresSuspension() {
		d.step = deleteJob
		return
	}
	if d.status.Outcome != "" || s.done.has(suspend) {
		d.awaitQuiet(workload.PhaseStopped)
		return
	}
	running := !s.kind.Suspended(s.job)
	if running {
		d.status.Phase = workload.PhaseStopping
		d.memory.haltedAt = time.Time{}
		if d.awaitsResult() {
			return
		}
	}
	// The write happens even if the job is suspended: it fails an unsuspend that is still in flight.
	if running || s.isBehind() {
		d.step = suspend
		d.job = d.following(s.job.DeepCopy(), true)
		return
	}
	d.awaitQuiet(workload.PhaseStopped)
}

// remove deletes the job, and reports Removed once it and its unfinished pods are gone.
func (d *decision) remove() {
	s := d.in
	switch {
	case s.job != nil && !s.done.has(deleteJob):
		d.step = deleteJob
	case s.job != nil:
		d.status.Message = fmt.Sprintf("the %s's finalizers %v hold it on the cluster", s.kind.Name(), s.job.GetFinalizers())
		if d.status.Phase != workload.PhaseStopped {
			d.status.Phase = workload.PhaseStopping
		}
	case d.status.UID == "":
		d.status.Phase = workload.PhaseRemoved
	default:
		d.awaitQuiet(workload.PhaseRemoved)
	}
}

// removeLateJob deletes a job whose creation was still in flight when the Assignment was removed.
func (d *decision) removeLateJob() {
	if d.in.job != nil && !d.in.done.has(deleteJob) {
		d.step = deleteJob
	}
}

// awaitQuiet moves to the phase once live reads show that no pod runs, and that none will.
func (d *decision) awaitQuiet(phase workload.Phase) {
	s := d.in
	busy := slices.ContainsFunc(s.cachedPods, isUnfinished)
	if d.status.Phase == workload.PhaseStopped && !busy {
		d.status.Phase = phase
		return
	}
	d.status.Phase = workload.PhaseStopping
	if d.memory.haltedAt.IsZero() {
		d.memory.haltedAt = s.now
	}
	halted := s.now.Sub(d.memory.haltedAt)
	ended := d.status.Outcome == workload.OutcomeSucceeded || d.status.Outcome == workload.OutcomeFailed
	// Once the job is gone, nothing else may be going to delete its pods.
	podsAreEnding := s.job != nil || !slices.ContainsFunc(s.cachedPods, isLeftRunning)

	switch {
	case halted < settleTime && !ended:
		d.wakeWithin(settleTime - halted)
	case busy && podsAreEnding:
		d.awaitLastPods(halted)
	case !s.done.has(readRemains):
		d.step = readRemains
	case s.job == nil && !s.done.has(deleteRemains):
		d.step = deleteRemains
	case d.isQuiet():
		d.status.Phase = phase
		// A JobSet's status does not show what its unfinished Jobs have done.
		hasSucceeded := func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }
		d.status.HasResults = d.status.HasResults || d.status.Outcome == "" && slices.ContainsFunc(s.livePods, hasSucceeded)
	default:
		d.wakeWithin(cluster.RecheckAfter(halted))
	}
}

// isQuiet judges the live reads.
func (d *decision) isQuiet() bool {
	s := d.in
	childrenRemain := s.job == nil && len(s.children) > 0
	return !childrenRemain && !slices.ContainsFunc(s.livePods, isUnfinished) && d.createsNoMore()
}

// createsNoMore reports whether the live reads show that no controller will create another pod.
func (d *decision) createsNoMore() bool {
	s := d.in
	mayCreatePods := func(child unstructured.Unstructured) bool { return !s.kind.Child().Halted(&child, nil, nil) }
	if slices.ContainsFunc(s.children, mayCreatePods) {
		return false
	}
	// An operator may go on after an outcome.
	hasEnded := d.status.Outcome != "" && s.kind.Declared() == nil
	return s.job == nil || hasEnded || s.kind.Halted(s.job, s.children, s.livePods)
}
