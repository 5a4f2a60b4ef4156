package pacing

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// testPacer runs on a clock that the test moves.
type testPacer struct {
	*Pacer
	clock   *clocktesting.FakePassiveClock
	resumed []tenant.JobKey
	// shards holds those of the workspaces that are not on the first.
	shards map[string]string
	// alarms holds when each shard is next to be looked at.
	alarms map[string]time.Time
}

func newTestPacer() *testPacer {
	p := &testPacer{clock: clocktesting.NewFakePassiveClock(time.Unix(0, 0)), shards: map[string]string{"remote": "second"}, alarms: map[string]time.Time{}}
	p.Pacer = New(p.clock, func(workspace string) string { return p.shards[workspace] })
	p.Queue = controller.New(controller.Options[string]{Driver: p})
	p.Resume = func(keys ...tenant.JobKey) { p.resumed = append(p.resumed, keys...) }
	return p
}

func (p *testPacer) Enqueue(_ string, shard any, delay time.Duration, _ func(context.Context) error) {
	at := p.clock.Now().Add(delay)
	if earlier, isSet := p.alarms[shard.(string)]; !isSet || at.Before(earlier) {
		p.alarms[shard.(string)] = at
	}
}

func (p *testPacer) pass(duration time.Duration) {
	p.clock.SetTime(p.clock.Now().Add(duration))
	for _, shard := range sets.List(sets.KeySet(p.alarms)) {
		if !p.alarms[shard].After(p.clock.Now()) {
			delete(p.alarms, shard)
			_ = p.Reconcile(context.Background(), shard)
		}
	}
}

func job(number int) tenant.JobKey { return jobOf("team", number) }

func jobOf(workspace string, number int) tenant.JobKey {
	return tenant.JobKey{Key: kcp.Key{Workspace: workspace, Name: fmt.Sprint(number)}}
}

// admit asks for the starts of a workspace's jobs, and returns how many may go at once.
func (p *testPacer) admit(workspace string, jobs int) (started int) {
	for i := range jobs {
		if p.MayStart(jobOf(workspace, i)) {
			started++
		}
	}
	return started
}

func TestHowManyOfAHundredJobsStart(t *testing.T) {
	reach := func(count int) func(*testPacer) {
		return func(p *testPacer) {
			for i := range count {
				p.Reached(job(1000 + i))
			}
		}
	}
	showAfter := func(delay time.Duration) func(*testPacer) {
		return func(p *testPacer) {
			p.Reached(job(1000))
			p.pass(delay)
			p.Shown(job(1000))
		}
	}
	started := func(p *testPacer) { p.NotStarting(job(0)) }
	outlast := func(p *testPacer) { p.pass(patience) }
	neighbour := func(p *testPacer) { p.admit("neighbour", 3) }
	type steps = []func(*testPacer)
	for name, c := range map[string]struct {
		before, after steps
		want          int
	}{
		"at first":                            {want: narrowest},
		"once one has started":                {after: steps{started}, want: narrowest + 1},
		"beside milestones":                   {before: steps{reach(3)}, want: narrowest - 3},
		"beside more than the window holds":   {before: steps{reach(50)}, want: 1},
		"when a milestone is shown promptly":  {after: steps{showAfter(prompt)}, want: narrowest + 1},
		"when it is shown late":               {after: steps{showAfter(2 * prompt)}, want: narrowest},
		"when a late one follows":             {after: steps{showAfter(prompt), showAfter(2 * prompt), started}, want: narrowest + 1},
		"when no job waited for a prompt one": {before: steps{reach(1), showAfter(0), showAfter(0)}, want: narrowest},
		"when the cluster does not answer":    {after: steps{outlast}, want: 2 * narrowest},
		"beside another workspace's starts":   {before: steps{neighbour}, want: narrowest - 3},
		"beside milestones that hang":         {before: steps{reach(50), outlast}, want: narrowest},
		"when one hangs in a wider window":    {after: steps{showAfter(prompt), reach(1), outlast}, want: 2*narrowest + 1},
	} {
		p := newTestPacer()
		for _, step := range c.before {
			step(p)
		}
		got := p.admit("team", 100)
		for _, step := range c.after {
			step(p)
		}
		if got += len(p.resumed); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
		if got := p.admit("remote", 100); got != narrowest {
			t.Errorf("%s: %d start on another shard", name, got)
		}
	}
}

func TestAShardsWorkspacesTakeTurns(t *testing.T) {
	p := newTestPacer()
	p.admit("team", narrowest)
	workspaces := make([]string, 3*narrowest)
	for i := range workspaces {
		workspaces[i] = fmt.Sprint("team-", i)
		if started := p.admit(workspaces[i], 10); started > 0 {
			t.Fatalf("%s starts %d jobs although the window is full", workspaces[i], started)
		}
	}
	p.NotStarting(job(0))
	for round := range 10 {
		for _, workspace := range workspaces {
			want := jobOf(workspace, round)
			if !slices.Equal(p.resumed, []tenant.JobKey{want}) {
				t.Fatalf("%v were resumed, want %v", p.resumed, want)
			}
			p.resumed = nil
			p.NotStarting(want)
		}
	}
}

func TestAWorkspaceWhoseStartsHangKeepsOnlyItsShare(t *testing.T) {
	p := newTestPacer()
	p.admit("hanging", 1000)
	p.admit("team", 1000)
	p.pass(patience)
	for range 100 {
		first := slices.IndexFunc(p.resumed, func(key tenant.JobKey) bool { return key.Workspace == "team" })
		if first < 0 {
			t.Fatalf("only %v are on their way", p.resumed)
		}
		started := p.resumed[first]
		p.resumed = slices.Delete(p.resumed, first, first+1)
		p.NotStarting(started)
	}
	if held := p.windows[""].heldByWorkspace(); held["team"] != narrowest/2 {
		t.Errorf("the window is held by %v", held)
	}
}

// No cluster answers and nothing is shown at the end, so only the clock can let the last jobs start.
func TestEveryJobThatWaitsIsResumed(t *testing.T) {
	var jobs []tenant.JobKey
	for i := range 40 {
		jobs = append(jobs, jobOf(fmt.Sprint("team-", i%3), i))
	}
	for seed := range uint64(200) {
		random, p, waiting := rand.New(rand.NewPCG(seed, 0)), newTestPacer(), sets.New[tenant.JobKey]()
		for range 300 {
			key := jobs[random.IntN(len(jobs))]
			switch random.IntN(9) {
			case 0:
				p.Reached(key)
			case 1:
				p.Shown(key)
			case 2:
				p.NotStarting(key)
				waiting.Delete(key)
			case 3:
				p.pass(time.Duration(random.Int64N(int64(2 * prompt))))
			case 4:
				// A workspace's shard is unknown until its binding is cached.
				p.shards[key.Workspace] = []string{"", "second"}[random.IntN(2)]
			default:
				if !p.MayStart(key) {
					waiting.Insert(key)
				}
			}
			waiting.Delete(p.resumed...)
			p.resumed = nil
		}
		for range len(waiting) {
			p.pass(patience)
		}
		if left := slices.DeleteFunc(waiting.UnsortedList(), func(key tenant.JobKey) bool { return slices.Contains(p.resumed, key) }); len(left) > 0 {
			t.Fatalf("seed %d: %v never start", seed, left)
		}
		for range jobs {
			p.pass(patience)
			_ = p.Reconcile(t.Context(), "")
			_ = p.Reconcile(t.Context(), "second")
		}
		for _, key := range jobs {
			p.NotStarting(key)
		}
		if len(p.windows)+len(p.Pacer.resumed) > 0 {
			t.Fatalf("seed %d: an idle pacer keeps %v and %v", seed, p.windows, p.Pacer.resumed)
		}
	}
}

func TestAJobKeepsItsTurnUntilItIsReconciled(t *testing.T) {
	p := newTestPacer()
	p.admit("team", 100)
	p.NotStarting(job(0))
	for range 3 {
		p.pass(patience)
	}
	if first := p.resumed[0]; first != job(narrowest) || !p.MayStart(first) {
		t.Errorf("%v was resumed first, and may not start", first)
	}
}
