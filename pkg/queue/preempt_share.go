package queue

import (
	"cmp"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// lots holds the lots that are not empty.
type lots map[*clusterQueue]*lot

func (l lots) pop(q *clusterQueue) *holding {
	h := l[q].pop()
	if l[q].first == nil {
		delete(l, q)
	}
	return h
}

// liftByShare is Kueue's preemption under fair sharing, with its two default strategies.
func (p *preemption) liftByShare() bool {
	own := p.queue
	candidates := p.lotsByShare()
	if len(candidates) == 0 {
		return false
	}

	// Shares are compared as they would be with the job admitted.
	own.account.spend(p.charges)
	passedOver := lots{}
	fits := p.liftIfStillRicher(candidates, passedOver) || p.liftIfRicher(passedOver)
	own.account.refund(p.charges)
	if fits {
		p.spare(true)
	} else {
		p.restoreAll()
	}
	return fits
}

// lotsByShare leaves out the queues beside the job's that stay poorer than it, even when it has preempted all its own jobs that it may.
func (p *preemption) lotsByShare() lots {
	own, t := p.queue, p.queue.tree
	outranked := p.job.notAbove(own, own.within)
	own.account.spend(p.charges)
	withinNominal := !own.account.borrowsAny(p.contested)
	refundAll(outranked)
	lowest := t.shareOf(own.account)
	spendAll(outranked)
	own.account.refund(p.charges)

	candidates := lots{}
	for _, q := range t.queues {
		if q != own && (own.reclaim == kueue.PreemptionPolicyNever || !q.account.borrowsAny(p.contested)) {
			continue
		}
		isBeside := q != own && q.account.parent == own.account.parent
		if isBeside && !withinNominal && t.shareOf(q.account).Compare(lowest) < 0 {
			continue
		}
		if found := p.lotIn(q); found.first != nil {
			candidates[q] = new(found)
		}
	}
	return candidates
}

// liftIfStillRicher takes victims whose side keeps at least the job's share after losing them.
func (p *preemption) liftIfStillRicher(candidates, passedOver lots) bool {
	t := p.queue.tree
	withinNominal := !p.queue.account.borrowsAny(p.contested)
	for q := p.richest(t.root, candidates); q != nil; q = p.richest(t.root, candidates) {
		switch {
		case q == p.queue:
			p.lift(candidates.pop(q), kueue.InClusterQueueReason)
		case withinNominal:
			p.lift(candidates.pop(q), kueue.InCohortReclamationReason)
		default:
			h := p.popAffordable(q, candidates, passedOver)
			if h == nil {
				continue
			}
			p.lift(h, kueue.InCohortFairSharingReason)
		}
		if p.fitsCharged() {
			return true
		}
	}
	return false
}

func (p *preemption) popAffordable(q *clusterQueue, candidates, passedOver lots) *holding {
	t := q.tree
	ours, theirs := sides(p.queue.account, q.account)
	ourShare := t.shareOf(ours)
	isAffordable := func(cs charges) bool {
		q.account.refund(cs)
		defer q.account.spend(cs)
		return ourShare.Compare(t.shareOf(theirs)) <= 0
	}
	isSmallestAffordable := func(s slot) bool {
		smallest := charges{{s, q.account.cells[s].smallest}}
		return q.stopping > 0 || isAffordable(smallest) && !p.wouldBeReclaimed(&holding{queue: q, charges: smallest})
	}
	isOfNoUse := func(h *holding) bool {
		return !h.charges.touchAny(p.contested) || p.wouldBeReclaimed(h) || !isAffordable(h.charges)
	}

	l := candidates[q]
	if !isOfNoUse(l.first) {
		return candidates.pop(q)
	}
	if passedOver[q] == nil {
		passedOver[q] = &lot{first: l.first}
	}
	if slices.ContainsFunc(p.contested, isSmallestAffordable) {
		l.popAndSkip(isOfNoUse)
		if l.first != nil {
			return candidates.pop(q)
		}
	}
	delete(candidates, q)
	return nil
}

// liftIfRicher takes the first victim that was passed over in each queue, if its side has more than the
// job's share before losing it.
func (p *preemption) liftIfRicher(candidates lots) bool {
	t := p.queue.tree
	for q := p.richest(t.root, candidates); q != nil; q = p.richest(t.root, candidates) {
		h := candidates.pop(q)
		ours, theirs := sides(p.queue.account, q.account)
		if t.shareOf(ours).Compare(t.shareOf(theirs)) < 0 && !p.wouldBeReclaimed(h) {
			if p.lift(h, kueue.InCohortFairSharingReason); p.fitsCharged() {
				return true
			}
		}
	}
	return false
}

// wouldBeReclaimed reports whether a job's loss would put its queue below its nominal quota once more. Kueue's
// strategies allow that, and the queue then reclaims from a third, which is then poor enough to preempt, and so on.
func (p *preemption) wouldBeReclaimed(h *holding) bool {
	fallsBelowNominal := func(s slot) bool {
		cell := h.queue.account.cells[s]
		return h.charges.of(s) > 0 && cell.used-h.charges.of(s) < cell.quota
	}
	return h.queue.hasReclaimed && !h.stopping && slices.ContainsFunc(p.contested, fallsBelowNominal)
}

// fitsCharged is fits for a job whose charges are already spent.
func (p *preemption) fitsCharged() bool {
	p.queue.account.refund(p.charges)
	defer p.queue.account.spend(p.charges)
	return p.fits(true)
}

// sides returns the children of the lowest common cohort that the two queues are under.
func sides(a, b *account) (sideOfA, sideOfB *account) {
	for !a.parent.contains(b) {
		a = a.parent
	}
	for b.parent != a.parent {
		b = b.parent
	}
	return a, b
}

// richest returns the queue to take the next victim from, or nil. At each level it goes to the child
// with the highest share, among those that have a candidate and either borrow or lead to the job.
func (p *preemption) richest(a *account, candidates lots) *clusterQueue {
	if a.queue != nil {
		if candidates[a.queue] == nil {
			return nil
		}
		return a.queue
	}
	var best *clusterQueue
	var bestChild *account
	var bestShare share
	for _, child := range a.children {
		q := p.richest(child, candidates)
		if q == nil {
			continue
		}
		s := p.queue.tree.shareOf(child)
		if !s.borrows && !child.contains(p.queue.account) {
			continue
		}
		order := bestShare.Compare(s)
		if best != nil && order == 0 {
			order = cmp.Or(falseFirst(child.queue != nil, bestChild.queue != nil), p.compareVictims(candidates[q].first, candidates[best].first))
		}
		if best == nil || order < 0 {
			best, bestChild, bestShare = q, child, s
		}
	}
	return best
}

func (p *preemption) compareVictims(a, b *holding) int {
	return cmp.Or(falseFirst(!a.stopping, !b.stopping), falseFirst(a.queue == p.queue, b.queue == p.queue), a.Compare(b))
}
