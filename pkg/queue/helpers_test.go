package queue_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

// The rules of quota, order and preemption are tested against the real Kueue, in test/differential.
// The tests here cover what Kueue does not have.

var (
	preemptsLower = qt.Within(kueue.PreemptionPolicyLowerPriority)
	reclaims      = qt.Reclaim(kueue.PreemptionPolicyAny)
)

type hub struct {
	*qt.Hub
	t *testing.T
}

func newHub(t *testing.T, config queue.Config, targets ...queue.Target) hub {
	return hub{qt.NewHub(queue.Options{}, config, targets...), t}
}

// roomy is a target on which room is never the problem.
func roomy() queue.Target {
	return qt.Target("east", qt.Nodes(100, "cpu=100 memory=1Ti gpu=100", ""))
}

// pod returns a job of one pod.
func pod(id, clusterQueue string, priority int32, requests string) queue.Job {
	return qt.Job(id, clusterQueue, priority, qt.Pods(1, requests))
}

// expect submits the jobs, schedules, and compares the decisions with want. An admission is written
// "id@target", and a preemption "-id".
func (h hub) expect(want string, jobs ...queue.Job) queue.Result {
	h.t.Helper()
	h.Add(jobs...)
	result := h.Decide()
	var got []string
	for _, admitted := range result.Admitted {
		got = append(got, admitted.ID+"@"+admitted.Target)
	}
	for _, preempted := range result.Preempted {
		got = append(got, "-"+preempted.ID)
	}
	if got := strings.Join(got, " "); got != want {
		h.t.Fatalf("decided %q, want %q", got, want)
	}
	return result
}

func (h hub) expectWhy(id, reason, message string) {
	h.t.Helper()
	got, _ := h.Why(id)
	if diff := cmp.Diff(queue.Wait{Reason: reason, Message: message}, got); diff != "" {
		h.t.Errorf("Why(%s) (-want +got):\n%s", id, diff)
	}
}

func (h hub) expectFlavors(id, want string) {
	h.t.Helper()
	if got := qt.Flavors(h.Running[id].Admission); got != want {
		h.t.Errorf("%s has the flavors %s, want %s", id, got, want)
	}
}
