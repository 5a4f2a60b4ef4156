package simulation

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/go-logr/logr"
)

// process is one run of a hub or a syncer, from its start to its death.
type process struct {
	world *World
	name  string
	dead  bool
	// Each of these faults lasts until the time that it holds.
	paused, cutOff, flaky time.Time

	work map[workKey]*work
	// skips are the controllers that have no part in the simulation.
	skips []string
	// busy counts the reconciles that are due or under way.
	busy int
}

func (w *World) newProcess(name string, skips ...string) *process {
	p := &process{world: w, name: fmt.Sprint(name, "#", len(w.processes)), work: map[workKey]*work{}, skips: skips}
	w.processes = append(w.processes, p)
	return p
}

func (p *process) kill() { p.dead = true }

// reachesKCP reports whether the process can renew a Lease there.
func (p *process) reachesKCP() bool {
	now := p.world.now
	return !p.dead && !now.Before(p.paused) && !now.Before(p.cutOff) && !now.Before(p.world.KCP.down)
}

// do calls a function as soon as the process is not paused, and never if it has died by then.
func (p *process) do(delay time.Duration, call func()) {
	p.world.after(delay, func() {
		switch {
		case p.dead:
		case p.world.now.Before(p.paused):
			p.do(p.paused.Sub(p.world.now), call)
		default:
			call()
		}
	})
}

type workKey struct {
	controller string
	key        any
}

// work is one key of one controller. As in a work queue, it is reconciled by one task at a time.
type work struct {
	workKey
	reconcile func(context.Context) error
	// due means that it has been asked for since its last reconcile began.
	due, active bool
	failures    int
	// timer is when the soonest delayed request falls due, or zero.
	timer time.Time
}

// Enqueue implements controller.Driver.
func (p *process) Enqueue(controller string, key any, delay time.Duration, reconcile func(context.Context) error) {
	if p.dead || slices.Contains(p.skips, controller) {
		return
	}
	id := workKey{controller, key}
	if p.work[id] == nil {
		p.work[id] = &work{workKey: id, reconcile: reconcile}
	}
	p.request(p.work[id], delay)
}

func (p *process) request(item *work, delay time.Duration) {
	w := p.world
	if delay > 0 {
		at := w.now.Add(delay)
		if item.timer.IsZero() || at.Before(item.timer) {
			item.timer = at
			p.do(delay, func() {
				if item.timer.Equal(at) {
					item.timer = time.Time{}
					p.request(item, 0)
				}
			})
		}
		return
	}
	if item.due {
		return
	}
	item.due = true
	if !item.active {
		p.begin(item)
	}
}

func (p *process) begin(item *work) {
	w := p.world
	p.busy++
	wait := w.latency()
	if item.controller == "mirror" {
		// The mirror is the first to fall behind under load.
		wait += w.upTo(3 * time.Second)
	}
	p.do(wait, func() {
		item.due, item.active = false, true
		w.Reconciles[item.controller]++
		w.spawn(p, item, func() {
			err := item.reconcile(quiet)
			p.finish(item, err)
		})
	})
}

// quiet is a context whose logger writes nothing.
var quiet = logr.NewContext(context.Background(), logr.Discard())

func (p *process) finish(item *work, err error) {
	item.active = false
	p.busy--
	if item.due {
		p.begin(item)
	}
	if err == nil {
		item.failures = 0
		return
	}
	p.world.note(func() string { return fmt.Sprintf("%s: %s %v failed: %v", p.name, item.controller, item.key, err) })
	p.request(item, min(100*time.Millisecond<<min(item.failures, 10), 15*time.Second))
	item.failures++
}

// task is a goroutine that runs only when the world resumes it.
type task struct {
	process *process
	work    *work
	body    func()

	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
}

// spawn runs a function until it first sleeps. Tasks are used again, since growing a new stack costs more than most reconciles.
func (w *World) spawn(p *process, item *work, body func()) {
	var t *task
	if last := len(w.idle) - 1; last >= 0 {
		t, w.idle = w.idle[last], w.idle[:last]
	} else {
		t = &task{}
		t.next, t.stop = iter.Pull(func(yield func(struct{}) bool) {
			t.yield = yield
			for more := true; more; more = yield(struct{}{}) {
				t.body()
				w.idle = append(w.idle, t)
			}
		})
	}
	t.process, t.work, t.body = p, item, body
	w.resume(t)
}

func (w *World) resume(t *task) {
	w.running = t
	t.next()
	w.running = nil
}

// sleep suspends the running task, for longer if its process is paused meanwhile.
func (w *World) sleep(duration time.Duration) {
	t := w.running
	for until := w.now.Add(duration); !t.process.dead; until = t.process.paused {
		w.agenda.push(event{at: until.Sub(w.began), resumes: t})
		t.yield(struct{}{})
		if !w.now.Before(t.process.paused) {
			return
		}
	}
}
