// Package attempt reads from an Assignment where its job stands. The promise that a job never runs
// twice rests on these few rules.
package attempt

import workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"

// Started reports whether the current run may have pods. Until it does, the hub can withdraw it
// without the syncer, whose record of the start would then fail on its resourceVersion.
func Started(a *workload.Assignment) bool {
	return a.Status.StartedRun >= a.Spec.Run
}

// Holds reports whether an Assignment holds quota and room, and so keeps its job from starting
// anywhere else. A run that was reported stopped is over, whatever is written to the spec later:
// only a new run has pods again.
func Holds(a *workload.Assignment) bool {
	switch {
	case a.Spec.State == workload.StateAbandoned:
		return false
	case Started(a) || Ended(a):
		return a.Status.Phase != workload.PhaseStopped && a.Status.Phase != workload.PhaseRemoved
	default:
		return a.Spec.State == workload.StateRunning
	}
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
