package stops

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

var job = workload.Source{Workspace: "team", UID: "uid"}

// newStop requeues a run, or with 0 ends the job.
func newStop(name string, run int32) *workload.JobStop {
	stop := &workload.JobStop{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: workload.JobStopSpec{Job: job, Reason: name}}
	if run > 0 {
		stop.Spec.Requeue = &workload.RunReference{Attempt: 1, Run: run}
	}
	return stop
}

func TestWhichOrderCounts(t *testing.T) {
	var stops Stops
	var wakes int
	reader := controller.NewReader(func(time.Duration) { wakes++ })
	stops.Of(reader, "team", "uid")
	final, second := newStop("final", 0), newStop("second", 2)
	for _, c := range []struct {
		old, current *workload.JobStop
		want         string
	}{{nil, second, "second"}, {nil, newStop("z-first", 1), "second"}, {nil, final, "final"}, {final, nil, "second"}, {second, nil, "z-first"}} {
		stops.Changed(c.old, c.current)
		if got := stops.Of(nil, "team", "uid").Reason; got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	if wakes != 5 || stops.Of(nil, "other", "uid") != nil || stops.Of(nil, "team", "successor") != nil {
		t.Errorf("the job was woken %d times, or another job has its order", wakes)
	}
}

func TestWhatBecomesOfAJobStop(t *testing.T) {
	now := time.Unix(1e9, 0)
	running := []*workload.Assignment{{
		Spec:   workload.AssignmentSpec{Source: job, Attempt: 1, Run: 2, State: workload.StateRunning},
		Status: workload.AssignmentStatus{StartedRun: 2},
	}}
	for name, c := range map[string]struct {
		snapshot
		want string
	}{
		"the job has pods":           {snapshot{stop: newStop("", 0), assignments: running, isCached: true}, "Stopping false 0s"},
		"it has its next run":        {snapshot{stop: newStop("", 1), assignments: running, isCached: true}, "Stopped false 0s"},
		"it is deleted, with pods":   {snapshot{stop: newStop("", 0), assignments: running, isGone: true, goneSince: now.Add(-time.Hour)}, "Stopping false 0s"},
		"it has just gone":           {snapshot{stop: newStop("", 0), isGone: true}, "Stopped false 10m0s"},
		"it has been gone for long":  {snapshot{stop: newStop("", 0), isGone: true, goneSince: now.Add(-keptAfterDeletion)}, "Stopped true 0s"},
		"its shard does not answer":  {snapshot{stop: newStop("", 0), goneSince: now.Add(-time.Hour)}, "Stopped false 10m0s"},
		"the cache has it once more": {snapshot{stop: newStop("", 0), isCached: true, goneSince: now.Add(-time.Hour)}, "Stopped false 0s"},
	} {
		c.now = now
		if p := decide(c.snapshot); fmt.Sprint(p.status.Phase, " ", p.delete, " ", p.wakeIn) != c.want {
			t.Errorf("%s: got %+v, want %s", name, p, c.want)
		}
	}
}
