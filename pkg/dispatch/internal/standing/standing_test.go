package standing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/pack"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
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
	board, last := NewBoard(ignore, pack.New), map[tenant.JobKey]*Standing{}
	describe := func(b *Board) string {
		totals := b.Totals(nil, localQueue)
		cpu := totals.Usage[FlavorResource{"spot", "cpu"}]
		return fmt.Sprint(totals.Pending, totals.Admitted, len(totals.Usage), cpu.MilliValue())
	}
	for range 500 {
		key := tenant.JobKey{Resource: kinds.Job().Resource().GroupResource(), Key: localQueue.Sibling(fmt.Sprint(random.IntN(5)))}
		queueing := &Queueing{LocalQueue: qt.Pick(random, "default", "default", "other"), Inactive: random.OneIn(5)}
		assignment := qt.Pick(random, nil, admitted("100m", 3), admitted("2", 1), finished(admitted("2", 1)))
		last[key] = qt.Pick(random, nil, &Standing{Kind: kinds.Job()}, &Standing{Kind: kinds.Job(), Queueing: queueing, Assignment: assignment}, &Standing{Kind: kinds.Job(), Queueing: queueing, Assignment: assignment})
		board.Publish(key, last[key])

		fresh := NewBoard(ignore, pack.New)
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
	board, key := NewBoard(func(_ tenant.JobKey, isGone bool) { told = append(told, isGone) }, pack.New), tenant.JobKey{Resource: kinds.Job().Resource().GroupResource()}
	for _, s := range []*Standing{{UID: "a"}, {UID: "a"}, {UID: "a", Invalid: "it is"}, nil} {
		board.Publish(key, s)
	}
	if want := []bool{false, false, true}; !slices.Equal(told, want) || board.Of(key) != nil {
		t.Errorf("got %v, want %v", told, want)
	}
}

func finished(a *workload.Assignment) *workload.Assignment {
	a.Status = workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseStopped, Outcome: workload.OutcomeSucceeded}
	return a
}

func TestAFinishedStandingComesBackWhole(t *testing.T) {
	told := 0
	board, key := NewBoard(func(tenant.JobKey, bool) { told++ }, pack.New), tenant.JobKey{Key: kcp.Key{Name: "job"}}
	published := &Standing{
		UID: "a", Created: time.Unix(1_900_000_000, 0), Requests: qt.Resources("cpu=2"), Kind: kinds.Job(), Assignment: finished(admitted("2", 1)),
		Queueing: &Queueing{LocalQueue: "default", ClusterQueue: "all", Priority: 3, MaxExecution: new(int32(60)), PodSets: []byte(`[{"name":"main"}]`)},
		Notice:   &queue.Wait{Reason: "ChangeRefused", Message: "It has ended."},
	}
	board.Publish(key, published)
	board.Publish(key, board.Of(key))
	if diff := cmp.Diff(published, board.All()[key], cmp.Comparer(kinds.Same)); diff != "" || told != 1 {
		t.Errorf("the mirror was told %d times, and the standing is (-published +got):\n%s", told, diff)
	}
	if !board.HasFinished(key) || len(board.Unfinished()) > 0 || board.UIDs()[key] != "a" {
		t.Error("it does not count as finished")
	}
	if board.Publish(key, nil); board.Of(key) != nil || board.HasFinished(key) {
		t.Error("it outlasts its job")
	}
}

func TestMilestones(t *testing.T) {
	reported := admitted("1", 1)
	reported.Status.ObjectStatus = &runtime.RawExtension{Raw: []byte(`{"active": 1}`)}
	waiting, placed, running, ended := &Standing{}, &Standing{Assignment: admitted("1", 1)}, &Standing{Assignment: reported}, &Standing{Assignment: finished(admitted("1", 1))}
	for name, c := range map[string]struct {
		before, after *Standing
		want          bool
	}{
		"a placement":             {waiting, placed, false},
		"the first report":        {placed, running, true},
		"progress":                {running, running, false},
		"a result":                {running, ended, true},
		"a result with no report": {placed, ended, true},
		"a late event":            {ended, ended, false},
		"what a new leader finds": {nil, ended, false},
		"a deletion":              {running, nil, false},
	} {
		if got := IsMilestone(c.before, c.after); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
