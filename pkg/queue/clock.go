package queue

import (
	"math"
	"slices"
	"strings"
	"time"
)

// moment is a time in milliseconds. Plans compare so many that a time.Time would be too slow.
type moment int64

const (
	never  moment = math.MaxInt64
	second moment = 1000
)

func momentOf(t time.Time) moment { return moment(t.UnixMilli()) }

func (m moment) time() time.Time { return time.UnixMilli(int64(m)) }

func (m moment) add(d time.Duration) moment { return m + moment(d.Milliseconds()) }

// endOf returns when a job must have ended. One with no limit is taken never to.
func endOf(start moment, runTime time.Duration) moment {
	if runTime <= 0 || start == never {
		return never
	}
	return start.add(runTime)
}

// NextDue returns when Schedule must be called although nothing has happened, or the zero time. By then a job has waited
// long enough for a reservation, or run long enough to be preempted.
func (e *Engine) NextDue() time.Time {
	next := never
	for _, at := range e.alarms {
		next = min(next, at)
	}
	if next == never {
		return time.Time{}
	}
	return next.time()
}

// setAlarm keeps only a tree's earliest. When that rings, all its jobs try again, and set the next.
func (e *Engine) setAlarm(t *tree, at moment) {
	if earlier, isSet := e.alarms[t]; !isSet || at < earlier {
		e.alarms[t] = at
	}
}

func (e *Engine) ringAlarms() {
	var due []*tree
	for t, at := range e.alarms {
		if at <= e.now {
			due = append(due, t)
			delete(e.alarms, t)
		}
	}
	slices.SortFunc(due, func(a, b *tree) int { return strings.Compare(a.queues[0].name, b.queues[0].name) })
	for _, t := range due {
		e.refund(t)
		for _, q := range t.queues {
			e.askForBid(q)
			e.wakeWhere(q, func(*class) bool { return true })
		}
	}
}
