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
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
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
	neverGotGoing := a.Status.PodsReadyRun == 0 && a.Spec.Stop != nil && standing.IsSetback(a.Spec.Stop)
	return hasResults || s.mayHaveUnseenProgress() && !neverGotGoing
}

func (s *snapshot) mayHaveUnseenProgress() bool {
	// A syncer of an earlier release does not report the results of a job's children.
	isUnreported := s.kind.Child() != nil && s.current.target != nil && !s.current.target.TakesResults
	return isUnreported || s.kind.Declared() != nil || len(s.needs.Claims) > 0 || s.writtenOnMove() == workload.OnMoveStay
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
	if results := s.resultsOf(previous); s.onMove() == workload.OnMoveResume && s.takes(target, results) {
		return results
	}
	return nil
}

func (s *snapshot) takes(target *fleet.Offer, results *workload.Results) bool {
	return target.TakesResults && (results == nil || s.kind.Carrier().Takes(target.KubernetesVersion, results))
}

// protectProgress objects to the targets on which the job would start afresh, for as long as it can hope to go back to its own.
func (d *decision) protectProgress(candidates []queue.Candidate) {
	s := d.in
	onMove := s.onMove()
	wasGivenResults := s.current != nil && !protocol.Retired(s.current.Assignment) && s.current.Spec.History.Results != nil
	if onMove == workload.OnMoveRestart || !s.hasProgress() && !wasGivenResults || !d.mayReturn(candidates) {
		return
	}
	d.staysHome = onMove == workload.OnMoveStay
	home, results := s.current.Spec.Target, s.resultsOf(s.current.Assignment)
	remedy := fmt.Sprintf("(the annotation %s: %s gives it up)", workload.OnMoveAnnotation, workload.OnMoveRestart)
	for i, target := range s.placement.offers {
		switch {
		case target.Name == home || candidates[i].Objection != "":
		case onMove == workload.OnMoveStay:
			candidates[i].Objection = fmt.Sprintf("lacks the progress that the job has on %s %s", home, remedy)
		case !s.takes(target, results):
			candidates[i].Objection = fmt.Sprintf("has a syncer or a Kubernetes that is too old to take over the job's progress from %s %s", home, remedy)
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
	if i < 0 || candidates[i].Objection != "" && !d.isPassingObjection(i) {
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

// isPassingObjection reports whether a target is pausing after a setback, or its APIs are being negotiated or upgraded.
func (d *decision) isPassingObjection(i int) bool {
	s := d.in
	target, schema := s.placement.offers[i], s.placement.schemas[i]
	return s.now.Before(d.memory.setbacks[target.Name].until) || schema.Objection != "" || s.checkSyncer(target, schema) != ""
}

// hasFixedAffinity reports whether a job that resumes in place must keep the affinity that it was created with.
func (s *snapshot) hasFixedAffinity() bool {
	return s.kind.AffinityIsFixed() && s.current != nil && s.current.Status.UID != ""
}

// mustStartAnew reports whether the job has no progress to keep, and a copy that cannot keep off the reserved nodes.
func (d *decision) mustStartAnew(granted *queue.Steering) bool {
	s := d.in
	avoidsOthers := func(podSet queue.PodSet) bool {
		return !slices.Equal(steeringOf(&s.current.Spec, podSet.Name).Avoid, ptr.Deref(granted.Of(podSet.Name), workload.Steering{}).Avoid)
	}
	return s.hasFixedAffinity() && !d.staysHome && slices.ContainsFunc(s.request.podSets, avoidsOthers)
}

// keepAvoiding tells the engine of the nodes that a job which will resume in place can no longer use.
func (d *decision) keepAvoiding(podSets []queue.PodSet) {
	s := d.in
	if !s.hasFixedAffinity() || !d.staysHome {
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
