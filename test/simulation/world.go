// Package simulation runs the hub's and the syncer's own controllers against a kcp and clusters in memory, on a
// virtual clock. Everything happens on one goroutine at a time, in an order that only the seed decides, so a run
// replays exactly.
//
// It tries far more interleavings than a test on real servers can. But its servers are only a model, so it proves
// nothing about the real ones: the e2e tests and the chaos run do that.
package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"time"
)

// World is one kcp, its hubs, and some clusters with their syncers.
type World struct {
	KCP      *KCP
	Clusters []*Cluster
	// Reconciles counts those that have begun, by the name of their controller.
	Reconciles map[string]int

	programs Programs
	random   *rand.Rand
	began    time.Time
	now      time.Time
	agenda   agenda
	// running is the task whose turn it is, or nil.
	running *task
	idle    []*task
	// processes is all that have ever been started.
	processes []*process
	hubs      hubs
	checker   *checker

	// trace, if not nil, gets a line for everything that happens to the servers and the processes.
	trace *strings.Builder
}

// Programs builds the code under test. Either may be nil, for a test that plays that part itself.
type Programs struct {
	NewHub    func(HubPorts) Hub
	NewSyncer func(SyncerPorts) Syncer
}

// NewWorld starts two hubs, and the clusters east and west. The caller must Close it.
func NewWorld(programs Programs, seed uint64, trace *strings.Builder) *World {
	began := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	w := &World{
		Reconciles: map[string]int{},
		programs:   programs,
		random:     rand.New(rand.NewPCG(seed, 0)),
		began:      began,
		now:        began,
		trace:      trace,
	}
	w.checker = newChecker(w)
	w.KCP = newKCP(w)
	for _, name := range []string{"east", "west"} {
		w.Clusters = append(w.Clusters, newCluster(w, name))
	}
	w.startHubs()
	w.keepLeases()
	return w
}

// Close ends the tasks' goroutines.
func (w *World) Close() {
	for _, p := range w.processes {
		p.kill()
	}
	// A task of a dead process gets an error for every request, and so runs to its end.
	for len(w.agenda) > 0 {
		if next := w.agenda.pop(); next.resumes != nil {
			w.resume(next.resumes)
		}
	}
	for _, t := range w.idle {
		t.stop()
	}
}

// Now implements clock.PassiveClock.
func (w *World) Now() time.Time { return w.now }

// Since implements clock.PassiveClock. The scheduler calls it between the steps of a round, so those take time.
func (w *World) Since(then time.Time) time.Duration {
	if w.running != nil && w.running.work.controller == "scheduler" && w.oneIn(8) {
		w.sleep(w.upTo(100 * time.Millisecond))
	}
	return w.now.Sub(then)
}

// RunFor lets time pass.
func (w *World) RunFor(duration time.Duration) {
	w.runUntil(w.now.Add(duration), func() bool { return false })
}

// runUntil reports whether done became true before the deadline. It stops at the first violation.
func (w *World) runUntil(deadline time.Time, done func() bool) bool {
	for w.checker.violation == nil && !done() {
		if w.agenda[0].at > deadline.Sub(w.began) {
			w.now = deadline
			return false
		}
		next := w.agenda.pop()
		w.now = w.began.Add(next.at)
		if next.resumes != nil {
			w.resume(next.resumes)
		} else {
			next.do()
		}
	}
	return true
}

// Violation returns the first promise that was broken, or nil.
func (w *World) Violation() error { return w.checker.violation }

func (w *World) at(when time.Time, do func()) {
	w.agenda.push(event{at: later(when, w.now).Sub(w.began), do: do})
}

func (w *World) after(delay time.Duration, do func()) { w.at(w.now.Add(delay), do) }

func (w *World) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit)))
}

func (w *World) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// latency is short as a rule, and now and then long enough for much else to happen meanwhile.
func (w *World) latency() time.Duration {
	if w.oneIn(50) {
		return w.upTo(3 * time.Second)
	}
	return w.upTo(20 * time.Millisecond)
}

func pick[T any](w *World, from ...T) T { return from[w.random.IntN(len(from))] }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// note adds a line to the trace. It takes a function, so that a run without a trace formats nothing.
func (w *World) note(line func() string) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%9.3f  %s\n", w.now.Sub(w.began).Seconds(), line())
	}
}

// event either calls a function or resumes a task.
type event struct {
	at      time.Duration
	do      func()
	resumes *task
}

// agenda is the events to come, the soonest first. Of those at one time, the first to be added goes first.
type agenda []event

func (a *agenda) push(e event) {
	i := sort.Search(len(*a), func(i int) bool { return (*a)[i].at > e.at })
	*a = slices.Insert(*a, i, e)
}

func (a *agenda) pop() event {
	next := (*a)[0]
	*a = slices.Delete(*a, 0, 1)
	return next
}
