package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/queue"
)

// This file decides what becomes of the progress that a stopped job has on its cluster.

// writtenOnMove returns the job's own setting or, failing that, its ClusterQueue's. It is empty if neither has one.
func (s *snapshot) writtenOnMove() workload.OnMove {
	if own := workload.OnMove(s.request.metadata.Annotations[workload.OnMoveAnnotation]); own.IsValid() {
		return own
	}
	if route := s.queues.route; route != nil && route.ClusterQueue != nil && route.ClusterQueue.OnMove.IsValid() {
		return route.ClusterQueue.OnMove
	}
	return ""
}

func (s *snapshot) onMove() workload.OnMove {
	written := s.writtenOnMove()
	switch {
	case written == workload.OnMoveRestart:
		return written
	case s.kind.Carrier() == nil:
		return workload.OnMoveStay
	case len(s.needs.Claims) > 0:
		// What its finished pods have written may be on that cluster alone.
		return cmp.Or(written, workload.OnMoveStay)
	default:
		return cmp.Or(written, workload.OnMoveResume)
	}
}

func reportedStatus(a *workload.Assignment) map[string]any {
	status := map[string]any{}
	if a.Status.ObjectStatus != nil {
		// A status that cannot be read shows no results.
		_ = json.Unmarshal(a.Status.ObjectStatus.Raw, &status)
	}
	return status
}

// hasProgress reports whether the job would lose something with the copy that its current attempt has left on its cluster.
func (s *snapshot) hasProgress() bool {
	a := s.current.assignment()
	if a == nil || protocol.Retired(a) || a.Status.StartedRun == 0 || !keepsProgress(s.kind) || !s.canResume(a) {
		return false
	}
	status := reportedStatus(a)
	succeeded, _ := s.kind.Completions(&unstructured.Unstructured{Object: map[string]any{"status": status}})
	hasResults := a.Status.HasResults || succeeded > 0 || ptr.Deref(s.resultsOf(a), workload.Results{}).FailedIndexes != ""
	mayHaveUnseen := s.kind.Declared() != nil || len(s.needs.Claims) > 0 || s.writtenOnMove() == workload.OnMoveStay
	return hasResults || mayHaveUnseen
}

// resultsOf returns those that an attempt has reported or, if it never got that far, was given. It may return nil.
func (s *snapshot) resultsOf(a *workload.Assignment) *workload.Results {
	carrier := s.kind.Carrier()
	if carrier == nil {
		return nil
	}
	status := reportedStatus(a)
	if carrier.Results(s.request.job, status) == nil && a.Spec.History.Results != nil {
		carrier.Show(a.Spec.History.Results, status)
	}
	return carrier.Results(s.request.job, status)
}

// resultsFor returns what the next attempt on a target is to go on from, or nil.
func (s *snapshot) resultsFor(target *fleet.Offer, previous *workload.Assignment) *workload.Results {
	if s.onMove() != workload.OnMoveResume || !target.TakesResults {
		return nil
	}
	return s.resultsOf(previous)
}

// protectProgress objects to the targets on which the job would start afresh, for as long as it can hope to go back to its own.
func (d *decision) protectProgress(candidates []queue.Candidate) {
	s := d.in
	onMove := s.onMove()
	if onMove == workload.OnMoveRestart || !s.hasProgress() || !d.mayReturn(candidates) {
		return
	}
	home := s.current.Spec.Target
	remedy := fmt.Sprintf("(the annotation %s: %s gives it up)", workload.OnMoveAnnotation, workload.OnMoveRestart)
	for i, target := range s.placement.offers {
		switch {
		case target.Name == home || candidates[i].Objection != "":
		case onMove == workload.OnMoveStay:
			candidates[i].Objection = fmt.Sprintf("lacks the progress that the job has on %s %s", home, remedy)
		case !target.TakesResults:
			candidates[i].Objection = fmt.Sprintf("has a syncer that is too old to take over the job's progress from %s %s", home, remedy)
		}
	}
}

// mayReturn is false once the job's cluster is drained or dead, or is no longer one that the job may use.
func (d *decision) mayReturn(candidates []queue.Candidate) bool {
	s, a := d.in, d.in.current
	if a.target == nil || a.target.Evicting(s.now) {
		return false
	}
	i := slices.IndexFunc(candidates, func(c queue.Candidate) bool { return c.Target == a.Spec.Target })
	isPausing := s.now.Before(d.memory.setbacks[a.Spec.Target].until)
	if i < 0 || candidates[i].Objection != "" && !isPausing {
		return false
	}
	if drainAt := a.target.EvictAfter; !drainAt.IsZero() {
		lastStart := drainAt.Add(-d.runTime())
		if d.runTime() == 0 || s.hasCome(lastStart) {
			return false
		}
		d.wakeBy(lastStart)
	}
	patience, failsOver := s.failoverAfter(a)
	if a.target.Ready || !failsOver {
		return true
	}
	left := patience - a.target.Silence
	d.wakeBy(s.now.Add(max(left, time.Second)))
	return left > 0
}

// hasFixedAffinity reports whether a job that resumes in place must keep the affinity that it was created with.
func (s *snapshot) hasFixedAffinity() bool {
	return s.kind.AffinityIsFixed() && s.current != nil && s.current.Status.UID != ""
}

// mustStartAnew reports whether the job has no progress to lose, and a copy that cannot keep off the reserved nodes.
func (s *snapshot) mustStartAnew(granted *queue.Steering) bool {
	avoidsOthers := func(podSet queue.PodSet) bool {
		return !slices.Equal(steeringOf(&s.current.Spec, podSet.Name).Avoid, ptr.Deref(granted.Of(podSet.Name), workload.Steering{}).Avoid)
	}
	return s.hasFixedAffinity() && !s.hasProgress() && slices.ContainsFunc(s.request.podSets, avoidsOthers)
}

// keepAvoiding tells the engine of the nodes that a job which will resume in place can no longer use.
func (s *snapshot) keepAvoiding(podSets []queue.PodSet) {
	if !s.hasFixedAffinity() || !s.hasProgress() {
		return
	}
	for i, podSet := range podSets {
		if avoid := steeringOf(&s.current.Spec, podSet.Name).Avoid; len(avoid) > 0 {
			podSets[i].Steering = &workload.Steering{Avoid: avoid}
		}
	}
}

// steeringFor returns nil if the pods of an attempt's next run need none.
func (s *snapshot) steeringFor(attempt int32, podSet string, granted *queue.Steering) *workload.Steering {
	steering := ptr.Deref(granted.Of(podSet), workload.Steering{})
	if s.hasFixedAffinity() && attempt == s.current.Spec.Attempt {
		earlier := steeringOf(&s.current.Spec, podSet)
		steering.Prefer, steering.Avoid = earlier.Prefer, earlier.Avoid
	}
	if steering.Domain == nil && steering.Prefer == nil && steering.Avoid == nil {
		return nil
	}
	return steering.DeepCopy()
}

func steeringOf(spec *workload.AssignmentSpec, podSet string) workload.Steering {
	return ptr.Deref(ptr.Deref(placedOf(spec, podSet), workload.PlacedPodSet{}).Steering, workload.Steering{})
}
