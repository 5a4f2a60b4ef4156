package protocol

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestEachMoveInAJobsLifeIsAllowedAndDescribed(t *testing.T) {
	type change = func(*workload.Assignment) *workload.Assignment
	run := func(a *workload.Assignment) *workload.Assignment { return OrderRun(a, "1/hub", time.Time{}) }
	stop := func(reason, cause string) change {
		return func(a *workload.Assignment) *workload.Assignment {
			return OrderStop(a, workload.Stop{Reason: reason, Cause: cause})
		}
	}
	report := func(edit func(*workload.Assignment)) change {
		return func(a *workload.Assignment) *workload.Assignment {
			a = a.DeepCopy()
			edit(a)
			return a
		}
	}
	start := report(func(a *workload.Assignment) { RecordStart(&a.Status, a.Spec.Run, &metav1.ObjectMeta{}) })
	quiet := report(func(a *workload.Assignment) { a.Status.Phase = workload.PhaseStopped })
	refuse := report(func(a *workload.Assignment) { a.Status.Refusal = &workload.Refusal{Run: a.Spec.Run} })
	succeed := report(func(a *workload.Assignment) { a.Status.Outcome = workload.OutcomeSucceeded })
	abandon := func(a *workload.Assignment) *workload.Assignment {
		return Abandon(a, &workload.Stop{Reason: "ClusterLost"})
	}

	type move struct {
		by     Writer
		change change
		to     State
		logged string
	}
	for name, moves := range map[string][]move{
		"preempted, and then finished": {
			{Syncer, start, Active, "Started Admitted"},
			{Hub, stop("Preempted", "InClusterQueue"), Stopping, "Preempted InClusterQueue"},
			{Syncer, quiet, Stopped, "Stopped Preempted"},
			{Hub, run, Starting, "Admitted QuotaReserved"},
			{Syncer, start, Active, "Started Admitted"},
			{Syncer, succeed, Finishing, " "},
			{Syncer, quiet, Finished, "Stopped Succeeded"},
			{Hub, OrderRemoval, Removed, " "},
		},
		"refused": {
			{Syncer, refuse, Starting, "Refused RefusedByCluster"},
			{Hub, stop("RefusedByCluster", ""), Stopped, "Stopping RefusedByCluster"},
		},
		"deleted": {
			{Syncer, start, Active, "Started Admitted"},
			{Hub, OrderRemoval, Removing, "Stopping Removed"},
			{Syncer, quiet, Removed, "Stopped Removed"},
		},
		"abandoned": {{Hub, abandon, Abandoned, "Abandoned ClusterLost"}},
	} {
		a := run(&workload.Assignment{Spec: workload.AssignmentSpec{Admission: &workload.Admission{}}})
		for i, m := range moves {
			next := m.change(a)
			described := DescribeMove(a, next)
			if logged := described.Action + " " + described.Cause; StateOf(next) != m.to || logged != m.logged || !CanMove(m.by, StateOf(a), m.to) {
				t.Errorf("%s, move %d: got %s and %q, want %s and %q", name, i, StateOf(next), logged, m.to, m.logged)
			}
			a = next
		}
	}
}
