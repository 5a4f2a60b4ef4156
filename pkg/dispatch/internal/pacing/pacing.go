// Package pacing keeps the hub from starting jobs faster than kcp can show what becomes of them.
//
// Starts and the tenants' views compete for kcp. With no limit the starts win, and a job can run and end long before
// its owner sees either. So each shard has a window, as in TCP. It holds the starts that are on their way and the
// milestones that have yet to be shown, and it widens for as long as the shard keeps up.
package pacing

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// Pacer holds the windows. It only ever delays a start, and one start of each shard can always be on its way.
type Pacer struct {
	Clock clock.PassiveClock
	// Queue is keyed by shard.
	Queue   *controller.Queue[string]
	ShardOf func(workspace string) string
	// Resume is given each job that may now start. It must not block.
	Resume func(...tenant.JobKey)

	mu      sync.Mutex
	windows map[string]*window
	// resumed holds the jobs whose turn has come. They keep it, even if their reconcile comes after the patience has run out.
	resumed sets.Set[tenant.JobKey]
}

// New returns a Pacer whose Queue and Resume are still to be set.
func New(clock clock.PassiveClock, shardOf func(workspace string) string) *Pacer {
	return &Pacer{Clock: clock, ShardOf: shardOf, windows: map[string]*window{}, resumed: sets.New[tenant.JobKey]()}
}

// MayStart reports whether a job that was admitted may start now. If not, it is resumed when it may.
func (p *Pacer) MayStart(key tenant.JobKey) (mayStart bool) {
	p.change(p.ShardOf(key.Workspace), func(w *window, now time.Time) {
		if w.waiting.Has(key) {
			return
		}
		_, isOnItsWay := w.starts[key]
		// While there is room no job waits for it, so this one overtakes nobody.
		mayStart = isOnItsWay || p.resumed.Has(key) || w.hasRoom()
		if !mayStart {
			w.join(key)
			return
		}
		p.resumed.Delete(key)
		w.starts[key] = now
	})
	return mayStart
}

// NotStarting says that a job has started, or is not going to for now.
func (p *Pacer) NotStarting(key tenant.JobKey) {
	p.change(p.ShardOf(key.Workspace), func(w *window, _ time.Time) {
		delete(w.starts, key)
		w.waiting.Delete(key)
		p.resumed.Delete(key)
	})
}

// Reached says that a job has its first pods or a result, which its owner has yet to be shown.
func (p *Pacer) Reached(key tenant.JobKey) {
	p.change(p.ShardOf(key.Workspace), func(w *window, now time.Time) {
		if _, isOwed := w.milestones[key]; !isOwed {
			w.milestones[key] = now
		}
	})
}

// Shown says that the mirror has done what it can for a job.
func (p *Pacer) Shown(key tenant.JobKey) {
	p.change(p.ShardOf(key.Workspace), func(w *window, now time.Time) { w.settle(key, now) })
}

// Reconcile gives the room of what has outlasted the patience to others.
func (p *Pacer) Reconcile(_ context.Context, shard string) error {
	p.change(shard, func(*window, time.Time) {})
	return nil
}

// change edits a shard's window, and then lets as many jobs start as it has room for.
func (p *Pacer) change(shard string, edit func(w *window, now time.Time)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.windows[shard]
	if w == nil {
		w = newWindow()
	}
	now := p.Clock.Now()
	w.expire(now)
	p.serve(w, now)
	edit(w, now)
	p.serve(w, now)

	if w.isIdle() {
		delete(p.windows, shard)
		return
	}
	p.windows[shard] = w
	if len(w.waiting) > 0 {
		p.Queue.AddAfter(shard, w.nextExpiry().Sub(now))
	}
}

func (p *Pacer) serve(w *window, now time.Time) {
	for len(w.waiting) > 0 && w.hasRoom() {
		key := w.next()
		w.starts[key] = now
		p.resumed.Insert(key)
		p.Resume(key)
	}
}
