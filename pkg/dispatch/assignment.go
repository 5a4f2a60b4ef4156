package dispatch

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// finalizer keeps an Assignment until its job has left the cluster, and a SyncTarget until its
// Assignments are gone.
const finalizer = workload.KeyPrefix + "hub"

// jobKey locates a job. Jobs that take the same name in turn share it.
type jobKey struct {
	kind kinds.Kind
	kcp.Key
}

func (k jobKey) String() string {
	return k.kind.Name() + " " + k.Key.String()
}

// id names one job to the engine, which breaks ties by it.
func (k jobKey) id(uid types.UID) string {
	return k.Key.String() + "/" + string(uid)
}

func jobKeyOf(a *workload.Assignment) (jobKey, bool) {
	source := a.Spec.Source
	kind, isJob := kinds.For(schema.GroupResource{Group: source.Group, Resource: source.Resource})
	return jobKey{kind, kcp.Key{Workspace: source.Workspace, Namespace: source.Namespace, Name: source.Name}}, isJob
}

// started reports whether the current run may have pods. Until it does, the hub can withdraw it
// without the syncer, whose record of the start would then fail on its resourceVersion.
func started(a *workload.Assignment) bool {
	return a.Status.StartedRun >= a.Spec.Run
}

// holds reports whether an Assignment holds quota and room, and so keeps its job from starting
// anywhere else. A run that was reported stopped is over, whatever is written to the spec later:
// only a new run has pods again.
func holds(a *workload.Assignment) bool {
	switch {
	case a.Spec.State == workload.StateAbandoned:
		return false
	case started(a) || ended(a):
		return a.Status.Phase != workload.PhaseStopped && a.Status.Phase != workload.PhaseRemoved
	default:
		return a.Spec.State == workload.StateRunning
	}
}

// ended reports whether the job has succeeded, failed or been lost, and so must never run again.
func ended(a *workload.Assignment) bool {
	return a.Status.Outcome != ""
}

// running reports whether the job is meant to have pods.
func running(a *workload.Assignment) bool {
	return a != nil && a.Spec.State == workload.StateRunning && !ended(a)
}

// retired reports whether the Assignment can never run again.
func retired(a *workload.Assignment) bool {
	return a.Spec.State == workload.StateRemoved || a.Spec.State == workload.StateAbandoned
}

// currentOf picks the Assignment that speaks for a job, or nil. There are several while an earlier
// attempt is cleaned up, or when a deposed leader wrote one late.
func currentOf(assignments []*workload.Assignment, uid types.UID, term string) *workload.Assignment {
	own := slices.DeleteFunc(slices.Clone(assignments), func(a *workload.Assignment) bool { return a.Spec.Source.UID != uid })
	if len(own) == 0 {
		return nil
	}
	rank := func(a *workload.Assignment) int {
		switch {
		case ended(a):
			return 4
		case holds(a) && started(a):
			return 3
		case holds(a) && a.Spec.Term == term:
			return 2
		case !retired(a):
			return 1
		}
		return 0
	}
	return slices.MaxFunc(own, func(a, b *workload.Assignment) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Spec.Attempt, b.Spec.Attempt), cmp.Compare(a.Namespace, b.Namespace))
	})
}

// heldPods returns how many of a pod set's pods hold quota and room.
func heldPods(a *workload.Assignment, podSet string, granted int32) int32 {
	if needed, reported := a.Status.NeededPods[podSet]; reported && started(a) {
		return max(0, min(granted, needed))
	}
	return granted
}

// heldAdmission returns the part of the admission that has not been returned yet.
func heldAdmission(a *workload.Assignment) *workload.Admission {
	if a.Spec.Admission == nil {
		return nil
	}
	held := *a.Spec.Admission
	held.PodSets = slices.Clone(held.PodSets)
	for i, podSet := range held.PodSets {
		held.PodSets[i].Count = heldPods(a, podSet.Name, podSet.Count)
	}
	return &held
}
