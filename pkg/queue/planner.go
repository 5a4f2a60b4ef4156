package queue

import (
	"cmp"
	"slices"
	"time"
)

// These bound the work of planning, and what is kept idle.
const (
	maxBookingsPerTree   = 32
	maxBookingsPerTarget = 64
	maxPlansTried        = 8
	maxTargetsTried      = 8
	// maxBorrowedWait is how long a job may hold a booking beyond its queue's nominal quota.
	maxBorrowedWait = 24 * time.Hour
)

// bookingObstacle is why a bid has no booking.
type bookingObstacle int

const (
	noObstacle bookingObstacle = iota
	// noNeed is for the first job of a StrictFIFO queue that has no reserve-after, and lacks more than room.
	noNeed
	noQuota
	noNodes
)

func (b *bid) lapsesAt() moment { return b.since.add(maxBorrowedWait) }

// planner looks for a bid's booking. It leaves the ledger as it was.
type planner struct {
	engine *Engine
	*bid
	now moment
	// old is the booking to improve on, which is not in force, or nil.
	old *booking
	// grownSince passes over the targets, other than the old one, on which no room was freed since that time of the fleet's clock.
	grownSince int64
	// isInquiry plans as if the queue had reserve-after.
	isInquiry bool

	// isIntact is true if the old booking still awaits the very jobs that it was planned with.
	isIntact bool
	best     *booking
	lacks    bookingObstacle
}

// book returns nil, and the obstacle, if there is no booking to be had.
func (p *planner) book() (*booking, bookingObstacle) {
	p.lacks = noNeed
	if p.old != nil {
		if p.best = p.revive(p.old); p.best == nil {
			p.grownSince = 0
		}
	}
	plans := p.engine.plansAlone(p.job.class, maxPlansTried)
	p.consider(plans, false)
	if p.best == nil && p.lacks != noNeed && slices.ContainsFunc(p.engine.bids, p.mayOutrank) {
		p.consider(plans, true)
	}
	if p.best == nil {
		return nil, p.lacks
	}
	return p.best, noObstacle
}

func (p *planner) mayOutrank(other *bid) bool {
	return other != p.bid && other.booking != nil && (other.ticket > p.ticket || other.booking.borrows)
}

func (p *planner) consider(plans []*plan, overrules bool) {
	q := p.job.class.queue
	reservesQuota := q.ReserveAfter != nil || p.isInquiry
	mayBorrow := reservesQuota && q.account.parent != nil && p.now < p.lapsesAt()
	for _, borrows := range []bool{false, true} {
		isSettled := p.best != nil && p.best.at != never && !p.best.borrows
		if borrows && (!mayBorrow || isSettled) {
			return
		}
		for _, plan := range plans {
			if reservesQuota || p.lacksOnlyRoom(plan) {
				p.try(booking{bid: p.bid, plan: plan, borrows: borrows, overrules: overrules})
			}
		}
	}
}

// lacksOnlyRoom reports whether a plan is within the queue's nominal quota, and has found no room.
func (p *planner) lacksOnlyRoom(plan *plan) bool {
	if slices.ContainsFunc(plan.charges, p.job.class.queue.account.borrowsWith) {
		return false
	}
	if p.old != nil {
		return true
	}
	_, fits := p.engine.fleet.place(applicant{job: p.job, now: p.now, charges: plan.charges}, plan.layout)
	return !fits
}

// try completes a draft, which has a plan, on each target, and keeps the best.
func (p *planner) try(draft booking) {
	p.lacks = max(p.lacks, noQuota)
	quota := p.newQuotaForecast(&draft)
	defer quota.close()
	donors, quotaAt, hasQuota := quota.fewestDonors(nil)
	if !hasQuota || len(draft.queue().tree.bookings) >= maxBookingsPerTree {
		return
	}
	p.lacks = noNodes
	if p.isIntact && p.best.at != never && quotaAt >= p.best.at && p.best.borrows == draft.borrows {
		// No room could bring the start forward, or leave others more.
		return
	}
	targets := p.targetsFor(&draft, donors)
	for _, t := range targets {
		if quotaAt == never || quotaAt > p.horizon(&draft, t) {
			continue
		}
		b := draft
		b.target = t
		if (roomForecast{&b, p.now}).earliest(quotaAt, p.horizon(&b, t)) && !t.drainsBefore(endOf(b.at, b.job.runTime)) {
			b.donors = quota.donorsBy(b.at, donors)
			p.best = &b
		}
	}
	for _, t := range targets {
		if p.best != nil && p.best.at != never {
			return
		}
		b := draft
		b.target, b.at = t, never
		if t.EvictAfter.IsZero() && (roomForecast{&b, p.now}).drain(donors) {
			p.completeDrain(&b, quota, donors)
		}
	}
}

// horizon is the latest start that would improve on the best so far.
func (p *planner) horizon(draft *booking, t *target) moment {
	latest := never - 1
	if draft.borrows {
		latest = p.lapsesAt()
	}
	switch best := p.best; {
	case best == nil || best.at == never || best.borrows && !draft.borrows:
		return latest
	case best.isRevived && best.target == t:
		// For the same time, a new plan keeps less of what is free.
		return max(best.at, p.now)
	default:
		return best.at - 1
	}
}

// completeDrain takes the quota from the jobs that must go for their room, as far as it can.
func (p *planner) completeDrain(b *booking, quota *quotaForecast, donors []*holding) {
	b.donors, _, _ = quota.fewestDonors(slices.Concat(b.leavers, donors))
	for _, h := range b.donors {
		if h.target == b.target && !slices.Contains(b.leavers, h) {
			b.leavers = append(b.leavers, h)
		}
	}
	// Only a gain moves a drain, so each comes to an end.
	if best := p.best; best == nil || cmp.Or(falseFirst(b.borrows, best.borrows), b.awaits(p.now)-best.awaits(p.now)) < 0 {
		p.best = b
	}
}

// awaits counts the jobs that must end by themselves.
func (b *booking) awaits(now moment) (count int) {
	for _, h := range slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(b.leavers, b.donors)), (*holding).Compare)) {
		if b.goneAt(h, now) > now {
			count++
		}
	}
	return count
}

// targetsFor begins with the old target and those of the donors, whose room costs nobody else anything.
func (p *planner) targetsFor(draft *booking, donors []*holding) (targets []*target) {
	add := func(t *target, isWorthIt bool) {
		l := draft.plan.layout
		isOpen := len(targets) < maxTargetsTried && len(t.bookings) < maxBookingsPerTarget
		// Pods that were admitted a moment ago may land on any node but those that are booked now.
		isUnsettled := p.best != nil && p.best.isRevived && t.admittedAt == p.now
		if isWorthIt && isOpen && !isUnsettled && l.shape.mayUse(t) && !slices.Contains(targets, t) && t.pool.FitsEmpty(&l.demand) {
			targets = append(targets, t)
		}
	}
	if p.old != nil {
		add(p.old.target, true)
	}
	for _, h := range donors {
		add(h.target, h.target.grewAt > p.grownSince)
	}
	for t := range p.engine.fleet.inOrderFor(p.job) {
		add(t, t.grewAt > p.grownSince)
	}
	return targets
}

// revive returns a booking like an old one, on the same nodes, or nil if that can no longer be met.
func (p *planner) revive(old *booking) *booking {
	b := &booking{bid: p.bid, plan: old.plan, at: old.at, borrows: old.borrows, target: old.target, seats: old.seats, isRevived: true}
	isBarred := !b.plan.layout.shape.mayUse(b.target) || b.target.drainsBefore(endOf(max(b.at, p.now), b.job.runTime))
	isUnwarranted := b.borrows && p.now >= p.lapsesAt() || b.queue().ReserveAfter == nil && !p.lacksOnlyRoom(b.plan)
	if isBarred || isUnwarranted {
		return nil
	}
	b.leavers = slices.DeleteFunc(p.stillAwaited(b, old.leavers), func(h *holding) bool { return h.target != b.target })
	b.donors = slices.DeleteFunc(p.stillAwaited(b, old.donors), func(h *holding) bool { return h.queue.tree != b.queue().tree || h.promisedTo != nil })
	quota := p.newQuotaForecast(b)
	defer quota.close()
	if !quota.isEnoughWith(b.donors) || !(roomForecast{b, p.now}).stillFits() {
		return nil
	}
	p.isIntact = !old.isLoose && len(b.leavers) == len(old.leavers) && len(b.donors) == len(old.donors)
	return b
}

// stillAwaited returns the jobs that are left of some, as they are held now, unless they may run for too long.
func (p *planner) stillAwaited(b *booking, awaited []*holding) (left []*holding) {
	for _, earlier := range awaited {
		h := p.engine.held[earlier.id]
		if h != nil && b.mayAwait(h) && b.goneAt(h, p.now) <= max(b.at, p.now) && !slices.Contains(left, h) {
			left = append(left, h)
		}
	}
	return left
}

// mayAwait keeps a tenant from holding up the borrowers of a whole cohort with one small job of its own that runs and runs.
func (b *booking) mayAwait(h *holding) bool {
	if b.borrows && h.queue == b.queue() && h.ends > b.lapsesAt() {
		return false
	}
	return !h.target.Silent
}

// goneAt returns when a job will have ended or can be preempted for the booking.
func (b *booking) goneAt(h *holding, now moment) moment {
	if h.stopping {
		return now
	}
	return max(min(h.ends, b.preemptibleAt(h)), now)
}

// departure is a running job, and when it will have gone.
type departure struct {
	*holding
	at moment
}

// Compare puts the first to go first. Of jobs with no limit, that is the oldest.
func (d departure) Compare(other departure) int {
	if d.at != other.at {
		return cmp.Compare(d.at, other.at)
	}
	if order := d.since.Compare(other.since); order != 0 {
		return order
	}
	return cmp.Compare(d.id, other.id)
}
