package protocol

import (
	"testing"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestHolds(t *testing.T) {
	for name, c := range map[string]struct {
		state           workload.DesiredState
		run, startedRun int32
		phase           workload.Phase
		outcome         workload.Outcome
		want            bool
	}{
		"just written":                         {workload.StateRunning, 1, 0, "", "", true},
		"withdrawn before it started":          {workload.StateSuspended, 1, 0, workload.PhasePending, "", false},
		"running":                              {workload.StateRunning, 1, 1, workload.PhaseRunning, "", true},
		"told to stop, not seen yet":           {workload.StateSuspended, 1, 1, workload.PhaseRunning, "", true},
		"stopping":                             {workload.StateSuspended, 1, 1, workload.PhaseStopping, "", true},
		"stopped":                              {workload.StateSuspended, 1, 1, workload.PhaseStopped, "", false},
		"resumed, with the old run's status":   {workload.StateRunning, 2, 1, workload.PhaseStopped, "", true},
		"resumed and withdrawn":                {workload.StateSuspended, 2, 1, workload.PhaseStopped, "", false},
		"stopped, then removed while cut off":  {workload.StateRemoved, 1, 1, workload.PhaseStopped, "", false},
		"removed while running":                {workload.StateRemoved, 1, 1, workload.PhaseRunning, "", true},
		"failed, with pods still terminating":  {workload.StateRunning, 1, 1, workload.PhaseStopping, workload.OutcomeFailed, true},
		"succeeded":                            {workload.StateRunning, 1, 1, workload.PhaseStopped, workload.OutcomeSucceeded, false},
		"lost while suspended, and resumed":    {workload.StateRunning, 2, 1, workload.PhaseStopped, workload.OutcomeLost, false},
		"abandoned, whatever its cluster says": {workload.StateAbandoned, 1, 1, workload.PhaseRunning, "", false},
	} {
		a := &workload.Assignment{
			Spec:   workload.AssignmentSpec{State: c.state, Run: c.run},
			Status: workload.AssignmentStatus{StartedRun: c.startedRun, Phase: c.phase, Outcome: c.outcome},
		}
		if got := Holds(a); got != c.want {
			t.Errorf("%s: Holds = %t, want %t", name, got, c.want)
		}
	}
}
