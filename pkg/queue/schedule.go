package queue

import (
	"slices"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// round is one call of Schedule.
type round struct {
	now    time.Time
	budget Budget
	Result
}

// Budget reports whether a round may go on. The engine calls it between any two steps, at which it may call the
// methods that only read the engine, such as Explain. So a question need not wait for the round's end.
type Budget func() bool

// Schedule admits and preempts until nothing more can be done. The admitted jobs are held at once, as
// of now. The victims count as stopping, and what they free is kept for their preemptor until it is
// admitted or removed, or can no longer be placed. One Result can admit a job and also preempt it.
func (e *Engine) Schedule(now time.Time) Result {
	return e.ScheduleWithin(now, func() bool { return true })
}

// ScheduleWithin is Schedule, except that it stops after the cycle in which the budget runs out. A cycle gives each
// queue one turn. The Result is then Unfinished, and the next call goes on from there.
func (e *Engine) ScheduleWithin(now time.Time, budget Budget) Result {
	r := &round{now: now, budget: budget}
	e.now = momentOf(now)
	e.ringAlarms()
	if !e.canResume() {
		e.prepare(r)
	}
	for len(e.busy) > 0 && !r.Unfinished {
		e.cycle(r)
		e.reviewBids(r)
		if len(e.busy) == 0 {
			// A class that is woken for some room may not take it, and then the next one is.
			e.wakeForRoom()
		}
		if len(e.busy) == 0 && e.tightenBookings(r) {
			e.wakeForRoom()
		}
		r.Unfinished = !budget() && len(e.busy) > 0
	}
	e.interrupted, e.interruptedAt = r.Unfinished, e.fleet.clock
	if !r.Unfinished {
		e.fleet.grown = nil
	}
	e.reviewClaims = false

	r.Explained = e.explain()
	for q := range e.changed {
		if q.spec != nil {
			r.Queues = append(r.Queues, q.name)
		} else if q.pending == 0 && len(q.holdings) == 0 {
			delete(e.queues, q.name)
		}
	}
	slices.Sort(r.Queues)
	e.changed = fresh(e.changed)
	return r.Result
}

// canResume reports whether the last round was interrupted, and nothing has happened since. Preparing again
// would wake the classes that it has already tried, and short rounds would never get past them.
func (e *Engine) canResume() bool {
	somethingHappened := len(e.changed) > 0 || e.reviewAll || e.reviewClaims || e.bidsAreStale || e.fleet.clock != e.interruptedAt
	return e.interrupted && !somethingHappened
}

// prepare wakes the classes that have a reason to try again.
func (e *Engine) prepare(r *round) {
	e.reviewClasses(r)
	if e.reviewClaims {
		e.settleClaims(r)
	}
	// What has been freed is offered to the bookings first.
	e.reviewBids(r)
	e.wakeForQuota()
	e.wakePreemptors()
	for _, t := range e.busy {
		e.wakeYielding(t)
	}
	e.wakeForRoom()
}

// cycle gives one turn to each queue, as a cycle of Kueue's scheduler does. All are nominated against
// the same ledger, and then taken in order.
func (e *Engine) cycle(r *round) {
	trees := e.busy
	var nominations []*nomination
	for _, t := range trees {
		nominations = e.nominateHeads(t, nominations, r)
	}

	// A job whose booking has come due goes before any other can earmark its quota.
	nominations = slices.DeleteFunc(nominations, func(n *nomination) bool {
		return !n.blocked && n.job.booking() != nil && e.carryOut(*n, r)
	})
	var kept []earmark
	for n := range e.inTurn(nominations) {
		r.budget()
		if k := e.takeTurn(n, r); k.charges != nil {
			k.account.spend(k.charges)
			kept = append(kept, k)
		}
	}
	for _, k := range kept {
		k.account.refund(k.charges)
	}

	e.busy = slices.DeleteFunc(trees, func(t *tree) bool {
		t.busy, t.moved = t.moved, false
		return !t.busy
	})
}

// nominateHeads adds the nominations of a tree's queues. One that has no plan needs no turn.
func (e *Engine) nominateHeads(t *tree, nominations []*nomination, r *round) []*nomination {
	nominateHead := func(q *clusterQueue) (idle bool) {
		c := q.nextClass()
		if c == nil {
			q.listed = false
			return true
		}
		r.budget()
		e.wake(c)
		n := e.nominate(c.head())
		if n.plan == nil {
			e.block(&n)
		} else {
			nominations = append(nominations, new(n))
		}
		return false
	}
	for _, q := range t.strict {
		nominateHead(q)
	}
	t.awake = slices.DeleteFunc(t.awake, nominateHead)
	return nominations
}

// earmark is quota that a blocked job keeps from those after it, for one cycle. The head of a
// StrictFIFO queue is in every cycle, so borrowers cannot starve it.
type earmark struct {
	account *account
	charges charges
}

// earmarks reports whether the queue's blocked jobs do so. One that can always reclaim has no need to.
func (q *clusterQueue) earmarks() bool {
	return q.account.parent != nil && q.reclaim != kueue.PreemptionPolicyAny
}

func (q *clusterQueue) earmarkFor(p *plan) earmark {
	k := earmark{account: q.account}
	for _, c := range p.charges {
		cell := q.account.cells[c.slot]
		limit := cell.quota
		if p.borrowing > 0 {
			limit += cell.borrowingLimit
		}
		// Nobody can take more than is available, and this keeps the sum of earmarks from overflowing.
		k.charges = append(k.charges, charge{c.slot, max(min(c.amount, limit-cell.used, q.account.available(c.slot)), 0)})
	}
	return k
}

func (e *Engine) takeTurn(n *nomination, r *round) earmark {
	q := n.job.class.queue
	if n.blocked {
		e.block(n)
		return q.earmarkFor(n.plan)
	}
	if e.carryOut(*n, r) {
		return earmark{}
	}
	if q.tree.moved && n.plan.victims != nil {
		// All of a cohort's preemptors are nominated with the same victims. To wait would let only one go on in each cycle.
		if again := e.nominate(n.job); !again.blocked && again.plan.victims != nil && len(q.tree.strict) == 0 {
			e.carryOut(again, r)
		}
		return earmark{}
	}
	a := applicant{job: n.job, now: e.now, charges: n.plan.charges}
	if q.tree.moved || n.plan.victims == nil && a.hasQuota() {
		// An earlier turn took the quota or the room. The job tries again in the next cycle.
		q.tree.moved = true
		e.reconsiderNeed(n.job)
		return earmark{}
	}
	// What stands in the way, such as a strict queue's earmark, will be there in the next cycle too.
	// Another flavor may be free, but nobody is preempted to get round an earmark.
	again := e.nominate(n.job)
	if len(q.tree.strict) > 0 && !again.blocked && again.plan.victims != nil || !e.carryOut(again, r) {
		again.lacks.roomAfterPreemption = again.lacks.roomAfterPreemption || !again.blocked
		again.lacks.turn = len(q.tree.strict) > 0 && again.lacks.quota
		e.block(&again)
	}
	return earmark{}
}

func (e *Engine) block(n *nomination) {
	c := n.job.class
	e.sleep(c, n.lacks)
	if len(n.lacks.room) > 0 {
		e.reconsiderNeed(n.job)
	}
	if !c.queue.strict {
		c.queue.tree.moved = true
	}
}

// carryOut admits or preempts as nominated, and reports whether that was still possible.
func (e *Engine) carryOut(n nomination, r *round) bool {
	t := n.job.class.queue.tree
	var done bool
	switch {
	case n.blocked:
	case n.plan.victims == nil:
		done = e.admit(n.job, n.plan, r)
	default:
		done = e.preempt(n.job, n.plan, r)
	}
	if done {
		t.moved = true
		e.wakeYielding(t)
	}
	return done
}

// fresh returns an empty set. Clearing a map takes as long as it ever was large.
func fresh[M ~map[K]V, K comparable, V any](m M) M {
	if len(m) == 0 {
		return m
	}
	return M{}
}
