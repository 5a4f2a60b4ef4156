package job

import (
	"testing"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestCurrentOf(t *testing.T) {
	build := func(number int32, term string, state workload.DesiredState, status workload.AssignmentStatus) *workload.Assignment {
		return &workload.Assignment{Status: status, Spec: workload.AssignmentSpec{Source: workload.Source{UID: "job"}, Attempt: number, Run: 1, Term: term, State: state}}
	}
	runs := workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseRunning}
	succeeded := workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseStopped, Outcome: workload.OutcomeSucceeded}
	late := build(9, "deposed", workload.StateRunning, workload.AssignmentStatus{})

	// The first of each pair wins.
	for name, pair := range map[string][2]*workload.Assignment{
		"a result beats a later attempt":        {build(1, "now", workload.StateRemoved, succeeded), build(2, "now", workload.StateRunning, runs)},
		"pods beat a deposed leader's write":    {build(1, "earlier", workload.StateRunning, runs), late},
		"so does this leader's":                 {build(1, "now", workload.StateRunning, workload.AssignmentStatus{}), late},
		"a new attempt beats an abandoned one":  {build(2, "now", workload.StateRunning, workload.AssignmentStatus{}), build(1, "now", workload.StateAbandoned, runs)},
		"the later of two retired ones is kept": {build(2, "now", workload.StateAbandoned, runs), build(1, "now", workload.StateAbandoned, runs)},
	} {
		for _, order := range [][]*workload.Assignment{{pair[0], pair[1]}, {pair[1], pair[0]}} {
			if got := currentOf(order, "job", "now"); got != pair[0] {
				t.Errorf("%s: got attempt %d", name, got.Spec.Attempt)
			}
		}
	}
	if got := currentOf([]*workload.Assignment{late}, "successor", "now"); got != nil {
		t.Error("a job inherited the Assignment of an earlier one with its name")
	}
}
