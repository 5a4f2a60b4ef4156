package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/simulation"
)

// newWorld runs the hub's controllers on a simulated kcp. The test plays the syncers.
func newWorld(t *testing.T) *simulation.World {
	w := simulation.NewWorld(simulation.Programs{NewHub: func(p simulation.HubPorts) simulation.Hub {
		options := Options{ManageJobsWithoutQueueName: true, HeartbeatTimeout: simulation.HeartbeatTimeout}
		return newHub(ports{Tenants: p.Tenants, Client: p.Client, Live: p.Client, Clock: p.Clock, Driver: p.Driver}, options)
	}}, 1, nil)
	t.Cleanup(w.Close)
	return w
}

func submit(w *simulation.World, team, name string, pods int64) {
	w.Submit(simulation.Job{Kind: kinds.Job(), Key: simulation.InDefault(team, name), Pods: pods})
	w.RunFor(time.Minute / 2)
}

// report has the syncers give every Starting Assignment a status.
func report(t *testing.T, w *simulation.World, status workload.AssignmentStatus) {
	t.Helper()
	for _, a := range w.KCP.Assignments() {
		if protocol.StateOf(a) == protocol.Starting {
			reported := a.DeepCopy()
			reported.Status = status
			if _, err := w.KCP.UpdateAssignment(reported, protocol.Syncer); err != nil {
				t.Fatal(err)
			}
		}
	}
	w.RunFor(time.Minute / 2)
}

func TestTheWorkForAChangeDoesNotGrowWithFinishedJobs(t *testing.T) {
	w, jobs := newWorld(t), kinds.Job().Resource()
	for i := range 20 {
		submit(w, "team-a", fmt.Sprint("finished-", i), 1)
		report(t, w, workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseStopped, Outcome: workload.OutcomeSucceeded})
	}
	submit(w, "team-a", "running", 4)
	report(t, w, workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseRunning})
	submit(w, "team-a", "waiting", 1)
	running := w.KCP.Assignments()[20]
	// The timers of the starts run out.
	w.RunFor(5 * time.Minute)

	editQueue := func(edit func(*kueue.ClusterQueue)) func() {
		return func() {
			w.KCP.Queues.ClusterQueues = slices.Clone(w.KCP.Queues.ClusterQueues)
			edited := w.KCP.Queues.ClusterQueues[0].DeepCopy()
			edit(edited)
			w.KCP.Queues.ClusterQueues[0] = *edited
			w.Reconfigure()
		}
	}
	reimport := func(generation int64) func() {
		return func() {
			changed := simulation.Import(jobs, running.Spec.Target)
			changed.Generation = generation
			w.Leader().ImportChanged(simulation.Import(jobs, running.Spec.Target), changed)
		}
	}
	for _, c := range []struct {
		name   string
		change func()
		// jobs is how many are reconciled, of the one that runs, the one that waits and the twenty that have finished.
		jobs int
	}{
		{"an import's status", reimport(0), 0},
		{"a queue's strategy", editQueue(func(q *kueue.ClusterQueue) { qt.Strict(&q.Spec) }), 0},
		{"a grant to another team", editQueue(func(q *kueue.ClusterQueue) { policy.SetGranted(q, []string{"team-a", "team-c"}) }), 0},
		{"a queue's selector", editQueue(func(q *kueue.ClusterQueue) { q.Annotations[workload.TargetSelectorAnnotation] = "!region" }), 2},
		{"a cordon", func() {
			w.KCP.EditTarget(running.Spec.Target, func(s *workload.SyncTarget) { s.Spec.Unschedulable = true })
		}, 1},
		{"an import's schema", reimport(1), 2},
	} {
		before := w.Reconciles["job"]
		c.change()
		w.RunFor(time.Minute)
		if got := w.Reconciles["job"] - before; got != c.jobs {
			t.Errorf("%s: %d reconciles, want %d", c.name, got, c.jobs)
		}
	}
	if err := w.Violation(); err != nil {
		t.Error(err)
	}
}

func TestAJobIsWokenWhenTheObjectThatHoldsItBackGoes(t *testing.T) {
	w, gadgets := newWorld(t), schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "gadgets"}
	w.RunFor(time.Minute)
	// It is published, and no cluster offers it any more.
	w.Leader().NegotiatedChanged(nil, simulation.Negotiated(gadgets))
	gadget := simulation.InDefault("team-a", "blocker")
	w.KCP.Put(gadgets, gadget, map[string]any{"apiVersion": "example.com/v1", "kind": "Gadget"})
	submit(w, "team-a", "job", 1)

	status := fmt.Sprint(w.KCP.Get(kinds.Job().Resource(), gadget.Sibling("job")).Object["status"])
	if !strings.Contains(status, pins.ReasonNotPinned) || !strings.Contains(status, "gadgets.example.com/blocker") || len(w.KCP.Assignments()) > 0 {
		t.Fatalf("the job has the status %s, and there are %d Assignments", status, len(w.KCP.Assignments()))
	}
	w.KCP.Delete(gadgets, gadget)
	w.RunFor(time.Minute / 2)
	if len(w.KCP.Assignments()) != 1 {
		t.Error("the job still waits")
	}
}
