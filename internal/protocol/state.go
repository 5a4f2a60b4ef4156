// Package protocol holds what the hub, the syncer and the plugin must agree on: the states of an
// Assignment, terms, the names of objects, and envelopes.
package protocol

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// State is where an Assignment stands. The hub writes its spec and the syncer its status, and the state
// follows from both. The promise that a job never runs twice rests on the rules in this file.
type State string

// The states of a job's Assignment.
const (
	// Starting: the hub has ordered a run, and the syncer has not recorded its start.
	Starting State = "Starting"
	// Active: the start is recorded, so the run may have pods.
	Active State = "Active"
	// Stopping: the hub has ordered the run to stop, and it may still have pods.
	Stopping State = "Stopping"
	// Stopped: the job has no pods and has not ended, so it can be given another run.
	Stopped State = "Stopped"
	// Finishing: the job has ended, and its last pods may still be there.
	Finishing State = "Finishing"
	// Finished: the job has ended, and has no pods.
	Finished State = "Finished"
	// Removing: the hub has ordered the job off its cluster, and it may still have pods.
	Removing State = "Removing"
	// Removed: the same, with no pods left.
	Removed State = "Removed"
	// Abandoned: the hub has given up on the cluster, and no longer counts what runs there.
	Abandoned State = "Abandoned"
)

// Writer is who changes an Assignment.
type Writer string

// The two writers.
const (
	Hub    Writer = "hub"
	Syncer Writer = "syncer"
)

// transitions lists the states to which each writer can take an Assignment in one write.
var transitions = map[State]map[Writer][]State{
	Starting:  {Hub: {Stopped, Removed, Abandoned}, Syncer: {Active, Finishing, Finished}},
	Active:    {Hub: {Stopping, Removing, Abandoned}, Syncer: {Stopped, Finishing, Finished}},
	Stopping:  {Hub: {Removing, Abandoned}, Syncer: {Stopped, Finishing, Finished}},
	Stopped:   {Hub: {Starting, Removed}, Syncer: {Active, Stopping, Finishing, Finished}},
	Finishing: {Hub: {Removing, Abandoned}, Syncer: {Finished}},
	Finished:  {Hub: {Removed}, Syncer: {Finishing}},
	Removing:  {Hub: {Abandoned}, Syncer: {Removed}},
	Removed:   {Syncer: {Removing}},
}

// CanMove reports whether one write can take an Assignment between two states. The syncer's moves out of
// Stopped, Finished and Removed report a pod that has appeared after all, or a job that ended or was deleted.
func CanMove(by Writer, from, to State) bool {
	return from == to || slices.Contains(transitions[from][by], to)
}

// StateOf returns an Assignment's state. It compares run numbers and not generations, so a run that was
// reported stopped stays stopped whatever the hub writes later, even if the cluster never answers again.
func StateOf(a *workload.Assignment) State {
	mayHavePods := (Started(a) || Ended(a)) && !isQuiet(a.Status.Phase)
	wanted := a.Spec.State
	switch {
	case wanted == workload.StateAbandoned:
		return Abandoned
	case wanted == workload.StateRemoved && mayHavePods:
		return Removing
	case wanted == workload.StateRemoved:
		return Removed
	case Ended(a) && mayHavePods:
		return Finishing
	case Ended(a):
		return Finished
	case wanted == workload.StateRunning && !Started(a):
		return Starting
	case !mayHavePods:
		return Stopped
	case wanted == workload.StateRunning:
		return Active
	default:
		return Stopping
	}
}

// Holds reports whether an Assignment holds quota and room, and so keeps its job from starting anywhere else.
func Holds(a *workload.Assignment) bool {
	switch StateOf(a) {
	case Starting, Active, Stopping, Finishing, Removing:
		return true
	default:
		return false
	}
}

// Started reports whether the start of the current run is recorded. Until it is, the hub can withdraw the
// run without the syncer, whose record would then fail on its resourceVersion.
func Started(a *workload.Assignment) bool {
	return a.Status.StartedRun >= a.Spec.Run
}

// Ended reports whether the job has succeeded, failed or been lost, and so must never run again.
func Ended(a *workload.Assignment) bool {
	return a.Status.Outcome != ""
}

// Running reports whether the job is meant to have pods.
func Running(a *workload.Assignment) bool {
	return a != nil && a.Spec.State == workload.StateRunning && !Ended(a)
}

// Retired reports whether the Assignment can never run again.
func Retired(a *workload.Assignment) bool {
	return a.Spec.State == workload.StateRemoved || a.Spec.State == workload.StateAbandoned
}

// RefusalOf returns the cluster's refusal of the current run, or nil.
func RefusalOf(a *workload.Assignment) *workload.Refusal {
	if refusal := a.Status.Refusal; refusal != nil && refusal.Run == a.Spec.Run {
		return refusal
	}
	return nil
}

// The functions below make the transitions. Each of the hub's returns a changed copy.

// OrderRun takes a new or Stopped Assignment to Starting.
func OrderRun(a *workload.Assignment, term string, now time.Time) *workload.Assignment {
	a = withState(a, workload.StateRunning)
	a.Spec.Run++
	a.Spec.RunSince = metav1.NewTime(now)
	a.Spec.Term = term
	return a
}

// OrderStop takes an Active Assignment to Stopping, and a Starting one straight to Stopped.
func OrderStop(a *workload.Assignment, stop workload.Stop) *workload.Assignment {
	a = withState(a, workload.StateSuspended)
	a.Spec.Stop = &stop
	return a
}

// OrderRemoval takes an Assignment to Removing, or to Removed if it can have no pods.
func OrderRemoval(a *workload.Assignment) *workload.Assignment {
	return withState(a, workload.StateRemoved)
}

// Abandon takes an Assignment to Abandoned.
func Abandon(a *workload.Assignment, stop *workload.Stop) *workload.Assignment {
	a = withState(a, workload.StateAbandoned)
	a.Spec.Stop = stop
	return a
}

func withState(a *workload.Assignment, state workload.DesiredState) *workload.Assignment {
	a = a.DeepCopy()
	a.Spec.State = state
	return a
}

// RecordStart is the syncer's move from Starting to Active. The job must stay suspended until kcp has stored it.
func RecordStart(status *workload.AssignmentStatus, run int32, job metav1.Object) {
	status.UID = job.GetUID()
	status.Namespace = job.GetNamespace()
	status.StartedRun = run
	status.Phase = workload.PhaseRunning
}

func isQuiet(phase workload.Phase) bool {
	return phase == workload.PhaseStopped || phase == workload.PhaseRemoved
}

// Term names one period of a hub's leadership, so that a syncer can tell an order of the present leader
// from one that a deposed leader wrote late. The holder is part of it because the count of transitions
// starts again if the Lease is deleted.
func Term(transitions int32, holder string) string {
	return fmt.Sprintf("%d/%s", transitions, holder)
}

// SeemsLater reports whether one term came after another, unless the Lease was deleted in between.
func SeemsLater(term, than string) bool {
	return transitionsOf(term) > transitionsOf(than)
}

// Follows reports whether no other hub led between two terms.
func Follows(term, earlier string) bool {
	return transitionsOf(term) == transitionsOf(earlier)+1
}

func transitionsOf(term string) (transitions int32) {
	// A malformed term counts as the first.
	_, _ = fmt.Sscanf(term, "%d/", &transitions)
	return transitions
}

// TermOf returns the term that the hub's Lease shows.
func TermOf(lease *coordinationv1.Lease) string {
	return Term(ptr.Deref(lease.Spec.LeaseTransitions, 0), ptr.Deref(lease.Spec.HolderIdentity, ""))
}

// The two functions below are equality.Semantic.DeepEqual, except that they compare encoded objects as bytes.
// By reflection, that is most of what a reconcile costs.

// SameSpec reports whether writing one spec over another would change nothing.
func SameSpec(a, b workload.AssignmentSpec) bool {
	sameObjects := sameJSON(&a.Manifest, &b.Manifest) && sameJSON(a.SourceSpec, b.SourceSpec) && sameJSON(a.JobKind, b.JobKind)
	a.Manifest, a.SourceSpec, a.JobKind = runtime.RawExtension{}, nil, nil
	b.Manifest, b.SourceSpec, b.JobKind = runtime.RawExtension{}, nil, nil
	return sameObjects && equality.Semantic.DeepEqual(&a, &b)
}

// SameStatus is SameSpec for a status.
func SameStatus(a, b workload.AssignmentStatus) bool {
	sameObject := sameJSON(a.ObjectStatus, b.ObjectStatus)
	a.ObjectStatus, b.ObjectStatus = nil, nil
	return sameObject && equality.Semantic.DeepEqual(&a, &b)
}

func sameJSON(a, b *runtime.RawExtension) bool {
	if a == nil || b == nil {
		return a == b
	}
	return bytes.Equal(a.Raw, b.Raw)
}

// EndOfRun returns when the current run reaches its time limit, or the zero time if it has none.
func EndOfRun(a *workload.Assignment) time.Time {
	if a.Spec.Admission == nil || a.Spec.Admission.RunSeconds == 0 {
		return time.Time{}
	}
	return a.Spec.RunSince.Add(time.Duration(a.Spec.Admission.RunSeconds) * time.Second)
}
