// Package chronicle tells the history what becomes of jobs, by listening to the ledger and to the standings. Nothing
// flows back, and nothing here waits.
package chronicle

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// borrowingInterval is how often it is worked out which runs borrow.
const borrowingInterval = time.Second

// Chronicle does nothing if it is nil.
type Chronicle struct {
	clock  clock.PassiveClock
	record func(history.Entry)

	// mu is held while an entry of a run is recorded, so that those stay in order.
	mu sync.Mutex
	// open holds the last entry of each Assignment that holds quota or room.
	open map[types.UID]history.Entry
}

// New takes a function that does not block.
func New(clock clock.PassiveClock, record func(history.Entry)) *Chronicle {
	return &Chronicle{clock: clock, record: record, open: map[types.UID]history.Entry{}}
}

// now is as precise as the history is.
func (c *Chronicle) now() time.Time { return c.clock.Now().UTC().Truncate(time.Millisecond) }

// AssignmentChanged takes two versions of a job's Assignment, either of which may be nil.
func (c *Chronicle) AssignmentChanged(before, after *workload.Assignment) {
	if c == nil || before != nil && after != nil && !isNews(before, after) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if after == nil {
		c.vanished(before)
		return
	}
	entry := ofAssignment(after, c.now())
	last, wasOpen := c.open[after.UID]
	if wasOpen && last.Run.RunID == entry.Run.RunID {
		entry.Run.Admitted = last.Run.Admitted
		keepBorrowed(entry.Run.Holding, last.Run.Holding)
	} else if wasOpen {
		c.vanished(before)
	}
	if entry.Run.IsOver {
		delete(c.open, after.UID)
		if !wasOpen {
			untimed(entry.Run)
		}
	} else {
		c.open[after.UID] = entry
	}
	c.record(entry)
	if preempting, isVictim := ofPreemptor(entry); isVictim && (before == nil || before.Spec.State != after.Spec.State) {
		c.record(preempting)
	}
}

// isNews is false for most of a syncer's reports, which are about pods and events.
func isNews(before, after *workload.Assignment) bool {
	return before.Generation != after.Generation ||
		protocol.StateOf(before) != protocol.StateOf(after) ||
		!maps.Equal(before.Status.NeededPods, after.Status.NeededPods)
}

// untimed is for a run that was over when this hub first saw it. Unless the Assignment says when, the present is no
// guess at its end, and nothing more is charged.
func untimed(run *history.RunState) {
	if run.Ended.IsZero() {
		run.IsUntimed = true
	}
}

// keepBorrowed spares a run's record the second in which it would seem to borrow nothing.
func keepBorrowed(holding, last []history.Amount) {
	for i, amount := range holding {
		if n := slices.IndexFunc(last, func(known history.Amount) bool { return known.Resource == amount.Resource }); n >= 0 {
			holding[i].Borrowed = min(last[n].Borrowed, amount.Held)
		}
	}
}

// vanished ends a run whose Assignment has gone, or has gone on to the next run, without saying that it stopped.
func (c *Chronicle) vanished(a *workload.Assignment) {
	entry, isOpen := c.open[a.UID]
	if !isOpen {
		return
	}
	delete(c.open, a.UID)
	entry.At, entry.Run = c.now(), new(*entry.Run)
	entry.Run.IsOver = true
	c.record(entry)
}

// StandingChanged takes two standings of a key, either of which may be nil. Assignments returns the key's.
func (c *Chronicle) StandingChanged(key tenant.JobKey, before, after *standing.Standing, assignments func() []*workload.Assignment) {
	if c == nil {
		return
	}
	now := c.now()
	isSameJob := before != nil && after != nil && before.UID == after.UID
	if after != nil && (!isSameJob || tellsMore(before, after)) {
		c.record(ofStanding(key, after, now))
	}
	if isSameJob {
		return
	}
	// A job that was deleted while no hub led has had no standing, and may have left an Assignment.
	var gone []types.UID
	if before != nil {
		gone = append(gone, before.UID)
	}
	for _, a := range assignments() {
		gone = append(gone, a.Spec.Source.UID)
	}
	slices.Sort(gone)
	for _, uid := range slices.Compact(gone) {
		if after == nil || uid != after.UID {
			c.record(history.Entry{ID: protocol.JobID(key.Workspace, uid), At: now, Deletion: &history.Event{Time: now, Action: history.ActionDeleted}})
		}
	}
}

// Waits hears why a job that has no pods is not running, when its owner is told.
func (c *Chronicle) Waits(key tenant.JobKey, uid types.UID, why *queue.Wait) {
	if c == nil {
		return
	}
	now := c.now()
	note := &history.Event{Time: now, Action: history.ActionWaiting, Cause: why.Reason, Detail: protocol.Shorten(why.Message)}
	c.record(history.Entry{ID: protocol.JobID(key.Workspace, uid), At: now, Note: note})
}

// Census returns an entry for each standing, and for each of the jobs' Assignments.
func (c *Chronicle) Census(standings map[tenant.JobKey]*standing.Standing, assignments []*workload.Assignment) (entries []history.Entry) {
	now := c.now()
	for key, s := range standings {
		entries = append(entries, ofStanding(key, s, now))
	}
	for _, a := range assignments {
		if !protocol.Holds(a) {
			entry := ofAssignment(a, now)
			untimed(entry.Run)
			entries = append(entries, entry)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.AppendSeq(entries, maps.Values(c.open))
}

// Run keeps the record of what each run borrows current, until the context ends.
func (c *Chronicle) Run(ctx context.Context, queues func() map[string]scheduler.QueueState) {
	wait.UntilWithContext(ctx, func(context.Context) { c.updateBorrowing(queues()) }, borrowingInterval)
}

func (c *Chronicle) updateBorrowing(queues map[string]scheduler.QueueState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	uids, entries := map[string][]types.UID{}, map[string][]history.Entry{}
	for uid, entry := range c.open {
		name := entry.Run.Queue
		if queues[name].Object != nil {
			uids[name] = append(uids[name], uid)
			entries[name] = append(entries[name], entry)
		}
	}
	for name := range entries {
		for i, holding := range borrow(entries[name], queues[name].Object) {
			if entry := entries[name][i]; !slices.Equal(holding, entry.Run.Holding) {
				entry.At, entry.Run = c.now(), new(*entry.Run)
				entry.Run.Holding = holding
				c.open[uids[name][i]] = entry
				c.record(entry)
			}
		}
	}
}
