// Package pacing keeps the hub from starting a workspace's jobs faster than kcp can show what becomes of them.
//
// Starts and the tenant's view compete for kcp. With no limit the starts win, and a job can run and end long before
// its owner sees either. So each workspace has a window, as in TCP. It holds the starts that are on their way and the
// milestones that have yet to be shown, and it widens for as long as kcp keeps up.
package pacing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

const (
	// narrowest is the size of a new window, and the least that one shrinks to.
	narrowest = 8
	// prompt is how soon a milestone must be shown to widen the window. A later one narrows it.
	prompt = 150 * time.Millisecond
	// patience is how long a start counts, so that a cluster which does not answer holds up no other for long.
	patience = time.Second
)

// Pacer holds the windows. It only ever delays a start, and one start of each workspace can always be on its way.
type Pacer struct {
	Clock clock.PassiveClock
	// Queue is keyed by workspace.
	Queue *controller.Queue[string]
	// Resume is given each job that may now start. It must not block.
	Resume func(...tenant.JobKey)

	mu      sync.Mutex
	windows map[string]*window
}

type window struct {
	size int
	// starts and milestones hold when each came in.
	starts, milestones map[tenant.JobKey]time.Time
	// line is the order of the jobs that wait. It can still have some that no longer do.
	line    []tenant.JobKey
	waiting sets.Set[tenant.JobKey]
	// resumed holds the jobs whose turn has come. They keep it, even if their reconcile comes after the patience has run out.
	resumed sets.Set[tenant.JobKey]
}

func newWindow() *window {
	return &window{
		size: narrowest, starts: map[tenant.JobKey]time.Time{}, milestones: map[tenant.JobKey]time.Time{},
		waiting: sets.New[tenant.JobKey](), resumed: sets.New[tenant.JobKey](),
	}
}

func (w *window) hasRoom() bool {
	return len(w.starts) == 0 || len(w.starts)+len(w.milestones) < w.size
}

// MayStart reports whether a job that was admitted may start now. If not, it is resumed when it may.
func (p *Pacer) MayStart(key tenant.JobKey) (mayStart bool) {
	p.change(key.Workspace, func(w *window) {
		if w.waiting.Has(key) {
			return
		}
		_, isOnItsWay := w.starts[key]
		// While there is room no job waits for it, so this one overtakes nobody.
		if mayStart = isOnItsWay || w.resumed.Has(key) || w.hasRoom(); mayStart {
			w.resumed.Delete(key)
			w.starts[key] = p.Clock.Now()
			return
		}
		w.waiting.Insert(key)
		w.line = append(w.line, key)
	})
	return mayStart
}

// NotStarting says that a job has started, or is not going to for now.
func (p *Pacer) NotStarting(key tenant.JobKey) {
	p.change(key.Workspace, func(w *window) {
		delete(w.starts, key)
		w.waiting.Delete(key)
		w.resumed.Delete(key)
	})
}

// Reached says that a job has its first pods or a result, which its owner has yet to be shown.
func (p *Pacer) Reached(key tenant.JobKey) {
	p.change(key.Workspace, func(w *window) {
		if _, isOwed := w.milestones[key]; !isOwed {
			w.milestones[key] = p.Clock.Now()
		}
	})
}

// Shown says that the mirror has done what it can for a job.
func (p *Pacer) Shown(key tenant.JobKey) {
	p.change(key.Workspace, func(w *window) {
		reached, isOwed := w.milestones[key]
		delete(w.milestones, key)
		switch {
		case !isOwed:
		case p.Clock.Since(reached) > prompt:
			w.size = max(w.size-1, narrowest)
		case len(w.waiting) > 0:
			w.size++
		}
	})
}

// Reconcile gives the room of the starts that have outlasted the patience to others.
func (p *Pacer) Reconcile(_ context.Context, workspace string) error {
	p.change(workspace, func(*window) {})
	return nil
}

// change edits a workspace's window, and then lets as many jobs start as it has room for.
func (p *Pacer) change(workspace string, edit func(*window)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.windows[workspace]
	if w == nil {
		w = newWindow()
	}
	now := p.Clock.Now()
	maps.DeleteFunc(w.starts, func(_ tenant.JobKey, since time.Time) bool { return now.Sub(since) >= patience })
	p.serve(w, now)
	edit(w)
	p.serve(w, now)

	if len(w.starts)+len(w.milestones)+len(w.waiting)+len(w.resumed) == 0 {
		delete(p.windows, workspace)
		return
	}
	if p.windows == nil {
		p.windows = map[string]*window{}
	}
	p.windows[workspace] = w
	if len(w.waiting) > 0 {
		oldest := slices.MinFunc(slices.Collect(maps.Values(w.starts)), time.Time.Compare)
		p.Queue.AddAfter(workspace, patience-now.Sub(oldest))
	}
}

func (p *Pacer) serve(w *window, now time.Time) {
	for len(w.line) > 0 && w.hasRoom() {
		key := w.line[0]
		w.line = w.line[1:]
		if w.waiting.Has(key) {
			w.waiting.Delete(key)
			w.resumed.Insert(key)
			w.starts[key] = now
			p.Resume(key)
		}
	}
}
