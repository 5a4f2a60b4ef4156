package queue

import (
	"slices"
)

// This file decides which jobs have bookings, and when those are planned again.

// bid is the wish of a queue's first job for a booking.
type bid struct {
	job *job
	// ticket orders the bids by when they were made. A bid that finds no other way may take the place of later ones.
	ticket int64
	since  moment
	// booking is nil while there is no way to make one, or no need.
	booking *booking
	// lacks says why there is none.
	lacks bookingObstacle

	// isStale means that something has happened which may change the plan. plannedAt is the fleet's clock before that.
	isStale   bool
	plannedAt int64
}

// bidding is the engine's state of bids.
type bidding struct {
	// bids is in the order of their tickets.
	bids         []*bid
	lastTicket   int64
	bidsAreStale bool
	// bidsAreDue is the queues whose first job may have changed.
	bidsAreDue []*clusterQueue
	// loosened is the trees in which a booking has changed.
	loosened []*tree
	// reviewedAt is the fleet's clock when the bids were last reviewed.
	reviewedAt int64
}

func (q *clusterQueue) mayBid() bool { return q.strict || q.ReserveAfter != nil }

func (e *Engine) askForBid(q *clusterQueue) {
	if (q.mayBid() || q.bid != nil) && !q.bidIsDue {
		q.bidIsDue = true
		e.bidsAreDue = append(e.bidsAreDue, q)
	}
}

func (e *Engine) doubt(b *bid) {
	b.isStale, e.bidsAreStale = true, true
}

// reconsiderNeed takes a job that may have lost the room which it had when its bid was planned.
func (e *Engine) reconsiderNeed(j *job) {
	if b := j.class.queue.bid; b != nil && b.job == j && b.lacks == noNeed {
		e.doubt(b)
	}
}

func (e *Engine) doubtBookings(bookings []*booking) {
	for _, b := range bookings {
		e.doubt(b.bid)
	}
}

func (e *Engine) doubtBookingsNear(h *holding) {
	e.doubtBookings(h.queue.tree.bookings)
	e.doubtBookings(h.target.bookings)
}

func (e *Engine) doubtBidsOf(t *tree) {
	for _, q := range t.queues {
		if q.bid != nil {
			e.doubt(q.bid)
		}
	}
}

// reviewBids is called between cycles. It makes and plans the bookings, and wakes the classes that those no longer hold back.
func (e *Engine) reviewBids(r *round) {
	e.makeBids()
	for e.bidsAreStale || len(e.bids) > 0 && e.reviewedAt != e.fleet.clock {
		e.bidsAreStale, e.reviewedAt = false, e.fleet.clock
		for _, b := range e.bids {
			if b.isStale || b.lacks == noNodes && b.plannedAt != e.fleet.clock {
				r.budget()
				e.rebook(b)
			}
		}
	}
	if len(e.loosened) > 0 {
		e.wakePreemptors()
	}
	for _, t := range e.loosened {
		for _, c := range t.heldBack {
			e.wake(c)
		}
		t.heldBack = nil
	}
	e.loosened = nil
}

// makeBids gives the bids that are made together, as all are for a new leader, their tickets in the order of their jobs.
func (e *Engine) makeBids() {
	var made []*bid
	e.bidsAreDue = slices.DeleteFunc(e.bidsAreDue, func(q *clusterQueue) bool {
		q.bidIsDue = !e.settleBid(q)
		if q.bid != nil && q.bid.ticket == 0 {
			made = append(made, q.bid)
		}
		return !q.bidIsDue
	})
	slices.SortFunc(made, func(a, b *bid) int { return a.job.Compare(b.job) })
	for _, b := range made {
		e.lastTicket++
		b.ticket = e.lastTicket
		e.bids = append(e.bids, b)
		e.doubt(b)
	}
}

// settleBid reports false if it is too early to tell whether the queue's first job needs a booking.
func (e *Engine) settleBid(q *clusterQueue) (isSettled bool) {
	j := q.firstJob()
	mayBid := j != nil && q.mayBid()
	if q.bid != nil && (!mayBid || q.bid.job.class.obstructed()) {
		e.dropBid(q.bid)
	}
	if !mayBid || q.bid != nil && q.bid.job == j {
		return true
	}
	if due := q.bidDueAt(j); due > e.now {
		if j.class.asleep {
			e.setAlarm(q.tree, due)
		}
		return j.class.asleep
	}
	if !j.class.asleep && !e.nominate(j).blocked {
		return false
	}
	// Until now a job that has been overtaken has kept its booking, so that others could not take what it had gathered.
	if q.bid != nil {
		e.dropBid(q.bid)
	}
	q.bid = &bid{job: j, since: e.now}
	return true
}

func (q *clusterQueue) bidDueAt(j *job) moment {
	if q.ReserveAfter == nil || *q.ReserveAfter == 0 {
		// The job's time of queueing is from another clock, which may be ahead.
		return 0
	}
	return momentOf(j.queuedAt).add(*q.ReserveAfter)
}

func (e *Engine) dropBid(b *bid) {
	e.cancel(b)
	b.job.class.queue.bid = nil
	e.bids = slices.DeleteFunc(e.bids, func(other *bid) bool { return other == b })
}

// cancel ends a bid's booking, if it has one. The bid is planned again.
func (e *Engine) cancel(b *bid) {
	if old := b.booking; old != nil {
		old.leave()
		b.booking, b.plannedAt = nil, 0
		e.loosen(old)
		e.reordered.Insert(old.queue())
		e.doubt(b)
	}
}

// loosen notes that others may now get what a booking kept.
func (e *Engine) loosen(old *booking) {
	t := old.queue().tree
	e.fleet.grow(old.target)
	e.loosened = append(e.loosened, t)
	for _, b := range e.bids {
		if b.lacks == noQuota && b.job.class.queue.tree == t {
			e.doubt(b)
		}
	}
}

// voidBookings is called before the configuration is replaced. The bids keep their order.
func (e *Engine) voidBookings() {
	for _, b := range e.bids {
		e.cancel(b)
		e.doubt(b)
	}
	e.loosened = nil
}

// tightenBookings plans the loose bookings again, and reports whether there were any.
func (e *Engine) tightenBookings(r *round) bool {
	for _, b := range e.bids {
		if b.booking != nil && b.booking.isLoose {
			e.doubt(b)
		}
	}
	wereLoose := e.bidsAreStale
	e.reviewBids(r)
	return wereLoose
}

// rebook gives a bid the best booking that there is now, which is no worse than its old one unless that has become impossible.
func (e *Engine) rebook(b *bid) {
	old := b.booking
	p := planner{engine: e, bid: b, now: e.now, old: old}
	if old != nil || !b.isStale {
		p.grownSince = b.plannedAt
	}
	if old != nil {
		old.leave()
	}
	b.booking, b.lacks = p.book()
	if next := b.booking; next != nil {
		e.displaceRivals(next)
		next.enter()
		e.alarmFor(next)
	}
	if old != nil && !old.keepsSameAs(b.booking) {
		e.loosen(old)
	}
	if old == nil || b.booking == nil || old.target != b.booking.target {
		e.reordered.Insert(b.job.class.queue)
	}
	if next := b.booking; next != nil && (next.at <= e.now || next.at == never && next.awaits(e.now) == 0) {
		// No freed room need tell it so: it may have taken another booking's place, or have only victims left in its way.
		e.wake(b.job.class)
	}
	b.isStale, b.plannedAt = false, e.fleet.clock
}

// displaceRivals cancels the bookings that one which is about to be entered has been planned over.
func (e *Engine) displaceRivals(b *booking) {
	for _, seat := range b.seats {
		if node := b.target.booked[seat.Node]; node != nil {
			e.cancel(node.booking.bid)
		}
	}
	for _, h := range b.donors {
		if h.promisedTo != nil {
			e.cancel(h.promisedTo.bid)
		}
	}
	if !b.overrules {
		return
	}
	for _, rival := range b.queue().tree.bookings {
		if b.outranks(rival) {
			e.doubt(rival.bid)
		}
	}
}

// outranks puts a booking within nominal quota first, and then the earlier bid.
func (b *booking) outranks(other *booking) bool {
	if b.borrows != other.borrows {
		return other.borrows
	}
	return b.ticket < other.ticket
}

func (e *Engine) alarmFor(b *booking) {
	t := b.queue().tree
	if b.borrows {
		e.setAlarm(t, b.lapsesAt())
	}
	for _, h := range slices.Concat(b.leavers, b.donors) {
		if at := b.preemptibleAt(h); at > e.now && at != never {
			e.setAlarm(t, at)
		}
	}
}

// keepsSameAs takes nil for no booking.
func (b *booking) keepsSameAs(other *booking) bool {
	if other == nil || b.at != other.at || b.target != other.target || b.borrows != other.borrows {
		return false
	}
	return slices.Equal(b.kept, other.kept) && slices.Equal(b.seats, other.seats) && slices.Equal(b.leavers, other.leavers)
}
