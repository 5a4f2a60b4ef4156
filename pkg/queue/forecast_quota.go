package queue

import "slices"

// quotaForecast works out which running jobs' quota a draft of a booking needs.
type quotaForecast struct {
	draft *booking
	// until is the latest start that is of interest.
	now, until moment
	// overruled is the bookings whose kept quota is left out until close.
	overruled []*booking
	// departures is nil until it is needed.
	departures []departure
}

func (p *planner) newQuotaForecast(draft *booking) *quotaForecast {
	f := &quotaForecast{draft: draft, now: p.now, until: never}
	if best := p.best; best != nil && (draft.borrows || !best.borrows) {
		f.until = max(best.at, p.now)
	}
	t := draft.queue().tree
	t.refreshKept()
	for _, rival := range t.bookings {
		if draft.overrules && draft.outranks(rival) {
			rival.keep(-1)
			f.overruled = append(f.overruled, rival)
		}
	}
	return f
}

func (f *quotaForecast) close() {
	for _, rival := range f.overruled {
		rival.keep(+1)
	}
}

func (f *quotaForecast) isEnough() bool {
	a, cs := f.draft.queue().account, f.draft.plan.charges
	return a.affordsBesideBookings(cs) && (f.draft.borrows || !slices.ContainsFunc(cs, a.borrowsWith))
}

func (f *quotaForecast) isEnoughWith(donors []*holding) bool {
	refundAll(donors)
	defer spendAll(donors)
	return f.isEnough()
}

// These two leave the bookings' books alone, as a holding's own methods would not.

func refundAll(holdings []*holding) {
	for _, h := range holdings {
		h.queue.account.refund(h.charges)
	}
}

func spendAll(holdings []*holding) {
	for _, h := range holdings {
		h.queue.account.spend(h.charges)
	}
}

func (f *quotaForecast) mayDonate(h *holding) bool {
	b := f.draft
	isFree := h.promisedTo == nil || slices.Contains(f.overruled, h.promisedTo)
	sharesSlot := func(c charge) bool { return c.amount > 0 && b.plan.charges.of(c.slot) > 0 }
	return isFree && h.queue.tree == b.queue().tree && b.mayAwait(h) && slices.ContainsFunc(h.charges, sharesSlot)
}

// inOrder returns the jobs that could donate, the first to go first.
func (f *quotaForecast) inOrder() []departure {
	if f.departures != nil {
		return f.departures
	}
	own := f.draft.queue()
	// Other queues' jobs are no help to one that only its own limits hold back.
	queues := []*clusterQueue{own}
	if parent := own.account.parent; parent != nil && !parent.affordsBesideBookings(f.draft.plan.charges) {
		queues = own.tree.queues
	}
	for _, q := range queues {
		for _, h := range q.holdings {
			if at := f.draft.goneAt(h, f.now); at <= f.until && f.mayDonate(h) {
				f.departures = append(f.departures, departure{h, at})
			}
		}
	}
	slices.SortFunc(f.departures, departure.Compare)
	return f.departures
}

// fewestDonors takes some jobs first, and then those that go soonest. It returns when the last of them has gone.
func (f *quotaForecast) fewestDonors(first []*holding) (donors []*holding, at moment, isEnough bool) {
	if f.isEnough() {
		return nil, f.now, true
	}
	inOrder := f.inOrder()
	take := func(h *holding) {
		if !isEnough {
			h.queue.account.refund(h.charges)
			donors = append(donors, h)
			isEnough = f.isEnough()
		}
	}
	for _, h := range first {
		if f.mayDonate(h) && !slices.Contains(donors, h) {
			take(h)
		}
	}
	for _, d := range inOrder {
		if !isEnough && !slices.Contains(first, d.holding) {
			take(d.holding)
		}
	}
	if !isEnough {
		spendAll(donors)
		return nil, never, false
	}

	var needed []*holding
	at = f.now
	for _, h := range slices.Backward(donors) {
		h.queue.account.spend(h.charges)
		if !f.isEnough() {
			h.queue.account.refund(h.charges)
			needed = append(needed, h)
			at = max(at, f.draft.goneAt(h, f.now))
		}
	}
	spendAll(needed)
	return needed, at, true
}

// donorsBy adds to the donors that are needed those which have gone by a time anyway, so that less must be kept free.
func (f *quotaForecast) donorsBy(at moment, needed []*holding) []*holding {
	inOrder := f.inOrder()
	b := *f.draft
	b.donors = slices.Clone(needed)
	b.kept = b.quotaToKeep()
	for _, d := range inOrder {
		if d.at > at || len(b.kept) == 0 {
			break
		}
		mayBeNeededElsewhere := d.queue != b.queue() && d.queue.mayBid()
		if !mayBeNeededElsewhere && b.keepsAny(d.queue, d.charges) && !slices.Contains(needed, d.holding) {
			b.donors = append(b.donors, d.holding)
			b.kept = b.quotaToKeep()
		}
	}
	return b.donors
}
