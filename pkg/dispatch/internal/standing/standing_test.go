package standing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func TestThePauseDoublesWithEachSetback(t *testing.T) {
	for setbacks, want := range map[int32]time.Duration{0: 10 * time.Second, 1: 10 * time.Second, 3: 40 * time.Second, 7: 10 * time.Minute, 1 << 30: 10 * time.Minute} {
		a := &workload.Assignment{Spec: workload.AssignmentSpec{Stop: &workload.Stop{}, History: workload.History{Setbacks: setbacks}}}
		if got := RetryAt(a).Sub(time.Time{}); got != want {
			t.Errorf("after %d setbacks it is %s, want %s", setbacks, got, want)
		}
	}
}

func admitted(cpu string, pods int32) *workload.Assignment {
	return &workload.Assignment{Spec: workload.AssignmentSpec{State: workload.StateRunning, Run: 1, Admission: &workload.Admission{
		PodSets: []workload.PodSetAdmission{{Count: pods, Requests: qt.Resources("cpu=" + cpu), Flavors: map[corev1.ResourceName]string{"cpu": "spot"}}},
	}}}
}

// The totals are kept as standings come and go. They must be what a board would have that got only the last ones.
func TestTotalsDoNotDrift(t *testing.T) {
	random, localQueue := qt.NewRandom(1), kcp.Key{Workspace: "team", Name: "default"}
	ignore := func(tenant.JobKey, bool) {}
	board, last := NewBoard(ignore), map[tenant.JobKey]*Standing{}
	describe := func(b *Board) string {
		totals := b.Totals(nil, localQueue)
		cpu := totals.Usage[FlavorResource{"spot", "cpu"}]
		return fmt.Sprint(totals.Pending, totals.Admitted, len(totals.Usage), cpu.MilliValue())
	}
	for range 500 {
		key := tenant.JobKey{Resource: kinds.Job().Resource().GroupResource(), Key: localQueue.Sibling(fmt.Sprint(random.IntN(5)))}
		queueing := &Queueing{LocalQueue: qt.Pick(random, "default", "default", "other"), Inactive: random.OneIn(5)}
		assignment := qt.Pick(random, nil, admitted("100m", 3), admitted("2", 1))
		last[key] = qt.Pick(random, nil, &Standing{}, &Standing{Queueing: queueing, Assignment: assignment}, &Standing{Queueing: queueing, Assignment: assignment})
		board.Publish(key, last[key])

		fresh := NewBoard(ignore)
		for key, s := range last {
			fresh.Publish(key, s)
		}
		if got, want := describe(board), describe(fresh); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyAChangedStandingReachesTheMirror(t *testing.T) {
	var told []bool
	board, key := NewBoard(func(_ tenant.JobKey, isGone bool) { told = append(told, isGone) }), tenant.JobKey{Resource: kinds.Job().Resource().GroupResource()}
	for _, s := range []*Standing{{UID: "a"}, {UID: "a"}, {UID: "a", Invalid: "it is"}, nil} {
		board.Publish(key, s)
	}
	if want := []bool{false, false, true}; !slices.Equal(told, want) || board.Of(key) != nil {
		t.Errorf("got %v, want %v", told, want)
	}
}
