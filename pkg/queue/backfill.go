package queue

import (
	"slices"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// This file has the rules by which a job may start beside other jobs' bookings.

// applicant is a job that would start now.
type applicant struct {
	job *job
	now moment
	// charges is nil while its flavors are undecided. It then gets the benefit of every doubt.
	charges charges
	// preempts means that it starts only when its victims have gone, so that nobody knows when it ends.
	preempts bool
}

func (a applicant) ends() moment { return endOf(a.now, a.job.runTime) }

func (a applicant) endsBefore(b *booking) bool { return b.at != never && a.ends() <= b.at }

// endsBeforeAny reports whether the job owes some of its freedom to its time limit.
func (a applicant) endsBeforeAny(bookings []*booking) bool {
	return slices.ContainsFunc(bookings, func(b *booking) bool { return a.endsBefore(b) && b.termsFor(a) == leavesInTime })
}

func (a applicant) isWithinNominal() bool {
	q := a.job.class.queue
	return !q.unqueued() && !slices.ContainsFunc(a.charges, q.account.borrowsWith)
}

// condition is what a job must do for a booking's sake.
type condition int

const (
	// leavesEnough uses nothing that the booking keeps.
	leavesEnough condition = iota
	// leavesInTime may use that, since it will have ended or can be preempted.
	leavesInTime
	// goesFirst has the better right.
	goesFirst
)

func (b *booking) termsFor(a applicant) condition {
	sameQueue := a.job.class.queue == b.queue()
	switch {
	case sameQueue && a.job.Compare(b.job) <= 0:
		return goesFirst
	case !sameQueue && b.borrows && a.isWithinNominal():
		return goesFirst
	case a.preempts:
		return leavesEnough
	case a.endsBefore(b):
		return leavesInTime
	case b.couldPreempt(a):
		return leavesInTime
	default:
		return leavesEnough
	}
}

func (b *booking) couldPreempt(a applicant) bool {
	q := a.job.class.queue
	if q.tree != b.queue().tree || !b.queue().preempts() {
		return false
	}
	// A job that has preempted others may be safe from them.
	asHeld := holding{
		id: a.job.id, queue: q, priority: a.job.priority, queuedAt: a.job.queuedAt, since: a.now.time(),
		displaced: a.job.displaced, charges: a.charges, target: b.target,
	}
	deadline := a.now
	if b.at != never {
		deadline = max(b.at, a.now)
	}
	return b.preemptibleAt(&asHeld) <= deadline
}

// preemptibleAt returns from when the booking's job is sure of the right to preempt another, or never.
func (b *booking) preemptibleAt(h *holding) moment {
	q := b.queue()
	if h.queue.tree != q.tree {
		return never
	}
	policy := q.reclaim
	if h.queue == q {
		policy = q.within
	}
	isCandidate := !b.borrows && h.queue.active() && b.job.mayPreempt(h, policy)
	if !isCandidate || !b.wouldReclaim(h) {
		return never
	}
	if h.queue.MinRunTime == 0 {
		return 0
	}
	return h.protectedUntil()
}

// wouldReclaim reports whether a job of another queue borrows even when all the other jobs on its side have ended.
func (b *booking) wouldReclaim(h *holding) bool {
	for a := h.queue.account; h.charges != nil && !a.contains(b.queue().account); a = a.parent {
		borrows := func(c charge) bool { return b.plan.charges.of(c.slot) > 0 && c.amount > a.cells[c.slot].quota }
		if !slices.ContainsFunc(h.charges, borrows) {
			return false
		}
	}
	return true
}

// hasQuota reports whether the job's queue can afford it without delaying a booking.
func (a applicant) hasQuota() bool {
	_, has := a.findQuota()
	return has
}

// findQuota also returns the booking, if any, on whose kept quota the job would run. It can be promised to only one.
func (a applicant) findQuota() (lender *booking, hasQuota bool) {
	q := a.job.class.queue
	if affords := q.account.affords(a.charges); !affords || len(q.tree.bookings) == 0 {
		return nil, affords
	}
	q.tree.refreshKept()
	var passed, lenders []*booking
	for _, b := range q.tree.bookings {
		switch terms := b.termsFor(a); {
		case terms == goesFirst:
			b.keep(-1)
			passed = append(passed, b)
		case terms == leavesInTime && b.keepsAny(q, a.charges):
			lenders = append(lenders, b)
		}
	}
	defer func() {
		for _, b := range passed {
			b.keep(+1)
		}
	}()

	for _, b := range lenders {
		b.keep(-1)
		leaves := a.leavesKeptQuota(b)
		b.keep(+1)
		if leaves {
			return b, true
		}
	}
	return nil, a.leavesKeptQuota(nil)
}

// leavesKeptQuota also sees to it that the booking of the job's own queue need not come to borrow. It takes nil for no lender.
func (a applicant) leavesKeptQuota(lender *booking) bool {
	q := a.job.class.queue
	own := q.booking()
	keepsNominal := own != nil && own != lender && !own.borrows && own.termsFor(a) != goesFirst
	exceedsNominal := func(c charge) bool {
		cell := q.account.cells[c.slot]
		return c.amount > 0 && own.plan.charges.of(c.slot) > 0 && cell.used+cell.booked+c.amount > cell.quota
	}
	if keepsNominal && slices.ContainsFunc(a.charges, exceedsNominal) {
		return false
	}
	return q.account.affordsBesideBookings(a.charges)
}

// passedBy has a bit for each of the target's bookings that a job need not leave room for.
func (t *target) passedBy(a applicant) (bits uint64) {
	for i, b := range t.bookings {
		if b.termsFor(a) != leavesEnough {
			bits |= 1 << i
		}
	}
	return bits
}

// findBeside finds seats beside the bookings and the claims. It takes the bits of passedBy.
func (t *target) findBeside(a applicant, l *layout, passes uint64) ([]nodes.Seat, bool) {
	j := a.job
	if len(t.bookings)+len(t.claimed) == 0 && j.claim == nil {
		return t.pool.Find(&l.demand)
	}
	bounds := nodes.Bounds{Guard: func(number int32) (guard nodes.Guard) {
		guard.HidesRoom = t.claimed[number] > 0 && !a.preempts && j.claim == nil
		if node := t.booked[number]; node != nil && passes&(1<<slices.Index(t.bookings, node.booking)) == 0 {
			guard.Kept, guard.IsLax = node.kept(), node.isShared
		}
		return guard
	}}
	if own := j.booking(); own != nil && own.target == t {
		bounds.First = own.nodeNumbers()
	}
	if j.claim != nil && j.claim.lastTarget == t {
		bounds.First = j.claim.lastNodes
	}
	return t.pool.FindWithin(&l.demand, bounds)
}

// passBookings tells the bookings of a job that is being admitted.
func (e *Engine) passBookings(a applicant, h *holding) {
	for _, b := range h.target.bookings {
		switch terms := b.termsFor(a); {
		case terms == goesFirst:
			e.doubt(b.bid)
		case terms == leavesInTime && b.countOnRoomOf(h):
			b.leavers = append(b.leavers, h)
			b.isLoose = true
		}
	}
	for _, b := range h.queue.tree.bookings {
		if b.termsFor(a) == goesFirst {
			e.doubt(b.bid)
		}
	}
}

// planToClear returns a plan that preempts those of the awaited jobs which it may, if that is all it takes. Kueue's
// search for victims could pass them over.
func (e *Engine) planToClear(b *booking) *plan {
	q := b.queue()
	if !q.preempts() {
		return nil
	}
	p := preemption{engine: e, job: b.job, queue: q, charges: b.plan.charges, cramped: b.plan.layout, hasRoom: map[*target]bool{}}
	defer p.restoreAll()
	p.changed(b.target)
	for _, h := range slices.SortedFunc(slices.Values(slices.Concat(b.leavers, b.donors)), (*holding).Compare) {
		if h.isVacated || b.preemptibleAt(h) > e.now {
			continue
		}
		p.lift(h, q.reasonToPreempt(h))
		if p.fits(true) {
			p.spare(true)
			clearing := *b.plan
			clearing.victims = slices.Clone(p.lifted)
			return &clearing
		}
	}
	return nil
}
