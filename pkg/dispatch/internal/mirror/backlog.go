package mirror

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

const (
	// burstGap is the pause in a workspace's dispatches that ends its burst.
	burstGap = 200 * time.Millisecond
	// maxYield bounds how long the mirror stands back, so that a steady stream of jobs is shown too.
	maxYield = 15 * time.Second

	// turnsPerShard is how many jobs are written in full at once. It leaves kcp room for starts and results.
	turnsPerShard = 4
	// shortLine is how many of a workspace's jobs may wait for a turn before news goes without one.
	shortLine = 8
)

// Backlog gives out the turns in which a job's whole view is written: its Workload and events, and why it waits.
// That costs kcp several times what starting the job does, and a state that has passed in the meantime need not
// be written at all. So a workspace gets no turn while its jobs are being dispatched. Each shard has turns of its
// own, which its workspaces take in rotation.
type Backlog struct {
	Clock clock.PassiveClock
	// Queue is keyed by workspace.
	Queue *controller.Queue[string]
	// Resume is given each job whose turn has come. It must not block.
	Resume func(...tenant.JobKey)

	mu     sync.Mutex
	bursts map[string]*burst
	lines  map[string]*line
	// rotation holds the same lines, the next to be served first.
	rotation []*line
	// turns holds the shard of each job that has one, and taken counts them by shard.
	turns map[tenant.JobKey]string
	taken map[string]int
}

type burst struct {
	began, latest time.Time
	// isOverdue is true once it has lasted for maxYield.
	isOverdue bool
}

// line is a workspace's jobs that wait for a turn.
type line struct {
	workspace, shard string
	order            []tenant.JobKey
	members          sets.Set[tenant.JobKey]
}

// NewBacklog returns a Backlog whose Queue and Resume are still to be set.
func NewBacklog(clock clock.PassiveClock) *Backlog {
	return &Backlog{Clock: clock, bursts: map[string]*burst{}, lines: map[string]*line{}, turns: map[tenant.JobKey]string{}, taken: map[string]int{}}
}

// NoteDispatch records that one of a workspace's jobs was assigned or has started.
func (b *Backlog) NoteDispatch(workspace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.Clock.Now()
	if b.bursts[workspace] == nil {
		b.bursts[workspace] = &burst{began: now}
		b.Queue.AddAfter(workspace, burstGap)
	}
	b.bursts[workspace].latest = now
}

// Reconcile serves a workspace again once its burst has ended, or has lasted too long.
func (b *Backlog) Reconcile(_ context.Context, workspace string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.bursts[workspace]
	if current == nil {
		return nil
	}
	if left := burstGap - b.Clock.Since(current.latest); left > 0 {
		current.isOverdue = b.Clock.Since(current.began) >= maxYield
		b.Queue.AddAfter(workspace, left)
	} else {
		delete(b.bursts, workspace)
	}
	b.serve()
	return nil
}

// take reports whether a job has a turn, which release must end.
func (b *Backlog) take(key tenant.JobKey, shard string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	// While a turn is free no job waits for it, so this one overtakes nobody.
	if _, hasTurn := b.turns[key]; !hasTurn && b.canServe(key.Workspace, shard) {
		b.give(key, shard)
	}
	_, hasTurn := b.turns[key]
	return hasTurn
}

// takeForNews lets a job with news go first while there is no backlog to speak of. Its owner then finds the
// Workload and the events that go with the status.
func (b *Backlog) takeForNews(key tenant.JobKey, shard string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	waiting := b.lines[key.Workspace]
	isShort := waiting == nil || len(waiting.order) <= shortLine
	if _, hasTurn := b.turns[key]; !hasTurn && isShort && b.taken[shard] < 2*turnsPerShard {
		b.give(key, shard)
	}
	_, hasTurn := b.turns[key]
	return hasTurn
}

// join has a job resumed when its turn comes. One that waits already keeps its place.
func (b *Backlog) join(key tenant.JobKey, shard string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, hasTurn := b.turns[key]; hasTurn {
		return
	}
	waiting := b.lines[key.Workspace]
	if waiting == nil {
		waiting = &line{workspace: key.Workspace, members: sets.New[tenant.JobKey]()}
		b.lines[key.Workspace] = waiting
		b.rotation = append(b.rotation, waiting)
	}
	waiting.shard = shard
	if !waiting.members.Has(key) {
		waiting.members.Insert(key)
		waiting.order = append(waiting.order, key)
	}
	// A turn may have come free since the job was refused one.
	if b.canServe(key.Workspace, shard) {
		b.serve()
	}
}

func (b *Backlog) release(key tenant.JobKey) {
	b.mu.Lock()
	defer b.mu.Unlock()
	shard := b.turns[key]
	delete(b.turns, key)
	b.taken[shard]--
	if b.taken[shard] == 0 {
		delete(b.taken, shard)
	}
	b.serve()
}

func (b *Backlog) canServe(workspace, shard string) bool {
	current := b.bursts[workspace]
	return b.taken[shard] < turnsPerShard && (current == nil || current.isOverdue)
}

func (b *Backlog) give(key tenant.JobKey, shard string) {
	b.turns[key] = shard
	b.taken[shard]++
}

// serve gives out every turn that is free.
func (b *Backlog) serve() {
	for {
		next := slices.IndexFunc(b.rotation, func(l *line) bool { return b.canServe(l.workspace, l.shard) })
		if next < 0 {
			return
		}
		waiting := b.rotation[next]
		key := waiting.order[0]
		waiting.order = waiting.order[1:]
		waiting.members.Delete(key)
		b.rotation = slices.Delete(b.rotation, next, next+1)
		if len(waiting.order) > 0 {
			b.rotation = append(b.rotation, waiting)
		} else {
			delete(b.lines, waiting.workspace)
		}
		// A job that has gone first with its news is in the midst of a turn, and will have no other.
		if _, hasTurn := b.turns[key]; !hasTurn {
			b.give(key, waiting.shard)
			b.Resume(key)
		}
	}
}
