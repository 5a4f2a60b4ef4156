package mirror

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// testBacklog runs on a clock that the test moves.
type testBacklog struct {
	*Backlog
	clock *clocktesting.FakePassiveClock
	// resumed holds the jobs that have been given a turn, in order, and timers the workspaces that are to be looked at.
	resumed []tenant.JobKey
	timers  sets.Set[string]
}

func newTestBacklog() *testBacklog {
	b := &testBacklog{clock: clocktesting.NewFakePassiveClock(now), timers: sets.New[string]()}
	b.Backlog = NewBacklog(b.clock)
	b.Queue = controller.New(controller.Options[string]{Driver: b})
	b.Resume = func(keys ...tenant.JobKey) { b.resumed = append(b.resumed, keys...) }
	return b
}

func (b *testBacklog) Enqueue(_ string, workspace any, _ time.Duration, _ func(context.Context) error) {
	b.timers.Insert(workspace.(string))
}

func (b *testBacklog) pass(duration time.Duration) {
	b.clock.SetTime(b.clock.Now().Add(duration))
	due := sets.List(b.timers)
	b.timers.Clear()
	for _, workspace := range due {
		_ = b.Reconcile(context.Background(), workspace)
	}
}

// endTurn ends the oldest that was given, and returns its job.
func (b *testBacklog) endTurn() tenant.JobKey {
	key := b.resumed[0]
	b.resumed = b.resumed[1:]
	b.release(key)
	return key
}

func jobOf(workspace string, number int) tenant.JobKey {
	return tenant.JobKey{Key: kcp.Key{Workspace: workspace, Name: fmt.Sprint(number)}}
}

func TestAWorkspaceYieldsToItsBurstForALimitedTime(t *testing.T) {
	b := newTestBacklog()
	b.NoteDispatch("busy")
	if b.take(jobOf("busy", 0), "root") || !b.take(jobOf("other", 0), "root") {
		t.Fatal("want a turn for the other workspace alone")
	}
	b.join(jobOf("busy", 0), "root")
	for elapsed := burstGap / 2; elapsed < 2*maxYield; elapsed += burstGap / 2 {
		b.NoteDispatch("busy")
		b.pass(burstGap / 2)
		if isResumed := len(b.resumed) == 1; isResumed != (elapsed >= maxYield) {
			t.Fatalf("%s into the burst, the job has been resumed %d times", elapsed, len(b.resumed))
		}
	}
	b.endTurn()

	b.pass(burstGap)
	b.NoteDispatch("busy")
	b.join(jobOf("busy", 1), "root")
	if len(b.resumed) > 0 {
		t.Error("the next burst gets no head start")
	}
	b.pass(burstGap)
	if len(b.resumed) != 1 {
		t.Errorf("after the burst, the job has been resumed %d times", len(b.resumed))
	}
}

func TestWorkspacesTakeTurnsAndShardsDoNot(t *testing.T) {
	b := newTestBacklog()
	for i := range 100 {
		b.join(jobOf("large", i), "root")
	}
	b.join(jobOf("small", 0), "root")
	b.join(jobOf("small", 1), "root")
	if len(b.resumed) != turnsPerShard || !b.take(jobOf("elsewhere", 0), "second") {
		t.Fatalf("%d jobs have a turn; want %d, and one for the other shard", len(b.resumed), turnsPerShard)
	}
	for range turnsPerShard {
		b.endTurn()
	}
	want := []tenant.JobKey{jobOf("large", 4), jobOf("small", 0), jobOf("large", 5), jobOf("small", 1)}
	if diff := cmp.Diff(want, b.resumed); diff != "" {
		t.Errorf("the next turns (-want +got):\n%s", diff)
	}
}

func TestNewsGoesFirstOnlyPastAShortLine(t *testing.T) {
	b := newTestBacklog()
	b.NoteDispatch("team")
	for i := range shortLine {
		b.join(jobOf("team", i), "root")
	}
	if !b.takeForNews(jobOf("team", 100), "root") {
		t.Error("news gets no turn beside a short line")
	}
	b.join(jobOf("team", shortLine), "root")
	if b.takeForNews(jobOf("team", 101), "root") {
		t.Error("news gets a turn beside a long line")
	}
}

func TestEveryJobThatWaitsGetsATurn(t *testing.T) {
	for seed := range uint64(200) {
		random, b, waiting := rand.New(rand.NewPCG(seed, 0)), newTestBacklog(), sets.New[tenant.JobKey]()
		for range 300 {
			number := random.IntN(4)
			key, shard := jobOf(fmt.Sprint(number), random.IntN(20)), fmt.Sprint(number%2)
			switch step := random.IntN(10); {
			case step == 0:
				b.NoteDispatch(key.Workspace)
			case step == 1:
				b.pass(time.Duration(random.Int64N(int64(2 * burstGap))))
			case step < 5 && len(b.resumed) > 0:
				waiting.Delete(b.endTurn())
			case slices.Contains(b.resumed, key):
			case b.take(key, shard) || step == 9 && b.takeForNews(key, shard):
				b.resumed = append(b.resumed, key)
			default:
				waiting.Insert(key)
				b.join(key, shard)
			}
			if b.taken[shard] > 2*turnsPerShard {
				t.Fatalf("seed %d: a shard has %d turns at once", seed, b.taken[shard])
			}
		}
		b.pass(burstGap)
		for len(b.resumed) > 0 {
			waiting.Delete(b.endTurn())
		}
		if left := len(b.bursts) + len(b.lines) + len(b.rotation) + len(b.turns) + len(b.taken); len(waiting) > 0 || left > 0 {
			t.Fatalf("seed %d: %v never had a turn, and %d entries are left", seed, waiting, left)
		}
	}
}
