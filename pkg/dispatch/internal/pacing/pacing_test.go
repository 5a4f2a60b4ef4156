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
	// alarms holds when each workspace is next to be looked at.
	alarms map[string]time.Time
}

func newTestPacer() *testPacer {
	p := &testPacer{clock: clocktesting.NewFakePassiveClock(time.Unix(0, 0)), alarms: map[string]time.Time{}}
	p.Pacer = &Pacer{Clock: p.clock, Queue: controller.New(controller.Options[string]{Driver: p})}
	p.Resume = func(keys ...tenant.JobKey) { p.resumed = append(p.resumed, keys...) }
	return p
}

func (p *testPacer) Enqueue(_ string, workspace any, delay time.Duration, _ func(context.Context) error) {
	at := p.clock.Now().Add(delay)
	if earlier, isSet := p.alarms[workspace.(string)]; !isSet || at.Before(earlier) {
		p.alarms[workspace.(string)] = at
	}
}

func (p *testPacer) pass(duration time.Duration) {
	p.clock.SetTime(p.clock.Now().Add(duration))
	for _, workspace := range sets.List(sets.KeySet(p.alarms)) {
		if !p.alarms[workspace].After(p.clock.Now()) {
			delete(p.alarms, workspace)
			_ = p.Reconcile(context.Background(), workspace)
		}
	}
}

func job(number int) tenant.JobKey {
	return tenant.JobKey{Key: kcp.Key{Workspace: "team", Name: fmt.Sprint(number)}}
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
		"when the cluster does not answer":    {after: steps{func(p *testPacer) { p.pass(patience) }}, want: 2 * narrowest},
	} {
		p, got := newTestPacer(), 0
		for _, step := range c.before {
			step(p)
		}
		for i := range 100 {
			if p.MayStart(job(i)) {
				got++
			}
		}
		for _, step := range c.after {
			step(p)
		}
		if got += len(p.resumed); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
		if !p.MayStart(tenant.JobKey{Key: kcp.Key{Workspace: "other"}}) {
			t.Errorf("%s: another workspace waits too", name)
		}
	}
}

// No cluster answers and nothing is shown at the end, so only the clock can let the last jobs start.
func TestEveryJobThatWaitsIsResumed(t *testing.T) {
	for seed := range uint64(200) {
		random, p, waiting := rand.New(rand.NewPCG(seed, 0)), newTestPacer(), sets.New[tenant.JobKey]()
		for range 300 {
			key := job(random.IntN(40))
			switch random.IntN(8) {
			case 0:
				p.Reached(key)
			case 1:
				p.Shown(key)
			case 2:
				p.NotStarting(key)
				waiting.Delete(key)
			case 3:
				p.pass(time.Duration(random.Int64N(int64(2 * prompt))))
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
		for i := range 40 {
			p.NotStarting(job(i))
			p.Shown(job(i))
		}
		if len(p.windows) > 0 {
			t.Fatalf("seed %d: an idle workspace keeps its window", seed)
		}
	}
}

func TestAJobKeepsItsTurnUntilItIsReconciled(t *testing.T) {
	p := newTestPacer()
	for i := range 100 {
		p.MayStart(job(i))
	}
	p.NotStarting(job(0))
	for range 3 {
		p.pass(patience)
	}
	if first := p.resumed[0]; first != job(narrowest) || !p.MayStart(first) {
		t.Errorf("%v was resumed first, and may not start", first)
	}
}
