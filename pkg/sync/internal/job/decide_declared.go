package job

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// The syncer knows the operator of a declared kind only by a description. This file has what it does not take on trust:
// that a run stays what was admitted, that suspending loses no result, and that an outcome is the end.

const (
	// excessTime lets an operator start new pods while the garbage collector has yet to delete the old ones.
	excessTime = 10 * time.Second
	// resultPatience is how long a stop waits for the operator to record a result.
	resultPatience = 30 * time.Second
	// cleanUpTime is how long an operator has to delete the pods that outlive a result.
	cleanUpTime = 30 * time.Second
)

// stopIfDeparted gives the run up if the job, as it is or is about to be written, is no longer what was admitted.
func (d *decision) stopIfDeparted(job *unstructured.Unstructured) (stopped bool) {
	if d.in.admitted == nil {
		return false
	}
	departure := d.departure(job)
	if departure == "" {
		return false
	}
	d.status.Refusal = &workload.Refusal{Run: d.in.assignment.Spec.Run, Reason: workload.RefusalChanged, Message: protocol.Shorten(departure)}
	d.stop()
	return true
}

func (d *decision) departure(job *unstructured.Unstructured) string {
	s, kind := d.in, d.in.kind.Declared()
	if strays := s.notes.strays; len(strays) > 0 {
		return fmt.Sprintf("its pod %s lacks the labels by which it is counted", strays[0].Name)
	}
	if kind.MayBeEdited() && !s.owner.Created(job, s.assignment.Name) {
		return "it has lost the labels by which it is watched"
	}
	if departure := kind.Departure(job, s.admitted, d.status.Templates[job.GetUID()]); departure != "" {
		return departure
	}
	if s.child != nil && !s.isBehind() {
		if departure := d.departureOfChild(job); departure != "" {
			return fmt.Sprintf("in its %s %s, %s", s.child.GetKind(), s.child.GetName(), departure)
		}
	}
	return d.excess()
}

func (d *decision) departureOfChild(job *unstructured.Unstructured) string {
	s, kind := d.in, d.in.kind.Declared()
	if !s.owner.Created(s.child, s.assignment.Name) {
		return "the labels by which it is watched are gone"
	}
	edited := kind.WithChild(job, s.child)
	digests, isKnown := d.status.Templates[s.child.GetUID()]
	switch {
	case isKnown:
	case s.child.GetGeneration() == 1:
		// Nobody has edited it yet, so whatever differs from the job is the operator's doing.
		digests = kind.TemplateDigests(edited)
		d.status.Templates = map[types.UID]workload.TemplateDigests{job.GetUID(): d.status.Templates[job.GetUID()], s.child.GetUID(): digests}
	default:
		digests = d.status.Templates[job.GetUID()]
	}
	return kind.Departure(edited, s.admitted, digests)
}

// excess names a role that has had more pods than it is charged for, and for too long.
func (d *decision) excess() string {
	s := d.in
	if s.assignment.Spec.Admission == nil {
		return ""
	}
	extra := countUnfinished(slices.DeleteFunc(slices.Clone(s.cachedPods), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }))
	for _, admitted := range s.assignment.Spec.Admission.PodSets {
		extra[admitted.Name] -= admitted.Count
	}
	maps.DeleteFunc(extra, func(_ string, pods int32) bool { return pods <= 0 })
	if len(extra) == 0 {
		d.memory.excessSince = time.Time{}
		return ""
	}
	if d.isWithin(&d.memory.excessSince, excessTime) {
		return ""
	}
	role := slices.Min(slices.Collect(maps.Keys(extra)))
	return fmt.Sprintf("the role %s has %d pods more than it was admitted with", role, extra[role])
}

// isWithin starts a period unless it has begun, and asks for another decision at its end.
func (d *decision) isWithin(since *time.Time, period time.Duration) bool {
	if since.IsZero() {
		*since = d.in.now
	}
	left := period - d.in.now.Sub(*since)
	if left > 0 {
		d.wakeWithin(left)
	}
	return left > 0
}

// awaitsResult holds a suspension back while the job has a result that its operator would discard. The suspension
// carries the resourceVersion of the last read, so it fails if the operator records anything after that.
func (d *decision) awaitsResult() bool {
	s, kind := d.in, d.in.kind.Declared()
	switch {
	case kind == nil || kind.Spec().Status.Ending == "":
		return false
	case !s.done.has(readRemains):
		d.step = readRemains
		return true
	default:
		return kind.IsEnding(s.job, s.livePods) && d.isWithin(&d.memory.endingSince, resultPatience)
	}
}

// outlivesResult reports whether a job that has ended must be suspended too: because its operator has taken the
// result back, or leaves pods running.
func (d *decision) outlivesResult() bool {
	s := d.in
	canSuspend := s.kind.Declared() != nil && s.job != nil && s.job.GetDeletionTimestamp() == nil && !s.kind.Suspended(s.job)
	if !canSuspend || s.done.has(suspend) {
		return false
	}
	if progress, _ := s.kind.Progress(s.job); progress.Outcome == "" {
		return true
	}
	return slices.ContainsFunc(s.cachedPods, isLeftRunning) && !d.isWithin(&d.memory.haltedAt, cleanUpTime)
}

// ignoresSuspension reports whether a job that has ended still leaves pods running after it was suspended. Only deleting
// it ends them then, since whatever made a pod would replace it.
func (d *decision) ignoresSuspension() bool {
	s := d.in
	isSuspended := s.kind.Declared() != nil && s.job != nil && s.job.GetDeletionTimestamp() == nil && s.kind.Suspended(s.job)
	if !isSuspended || s.done.has(deleteJob) {
		return false
	}
	return slices.ContainsFunc(s.cachedPods, isLeftRunning) && !d.isWithin(&d.memory.haltedAt, 2*cleanUpTime)
}
