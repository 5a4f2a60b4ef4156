package queue

import (
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Freed quota wakes every class of its tree, and nearly all of them still cannot have what they need.
// The tests here show that at a fraction of a search's cost. They err only towards searching.

// outOfReach reports whether one of a job's choices has no flavor whose quota is within reach.
func (e *Engine) outOfReach(j *job) bool {
	return slices.ContainsFunc(j.class.choices, func(c choice) bool {
		return !slices.ContainsFunc(c.options, func(o option) bool { return e.withinReach(j, o.charges) })
	})
}

// withinReach reports whether a job might get some quota, by preemption if need be. If it cannot,
// it cannot get more either.
func (e *Engine) withinReach(j *job, cs charges) bool {
	q := j.class.queue
	a, reclaims := q.account, q.reclaims()
	if a.affords(cs) || reclaims && e.mayReclaimOutright(q, cs) {
		return true
	}

	own := j.notAbove(q, q.within)
	forOutranked := func(do func(*account, charges)) {
		for _, h := range own {
			if j.outranks(h, q.within) {
				do(a, h.charges)
			}
		}
	}
	forOutranked((*account).refund)
	defer forOutranked((*account).spend)
	switch {
	case a.affords(cs):
		return true
	case e.options.FairSharing:
		return reclaims && q.wouldHaveRicherNeighbor(cs)
	default:
		return reclaims && !slices.ContainsFunc(cs, a.borrowsWith)
	}
}

func (q *clusterQueue) reclaims() bool {
	return q.reclaim != kueue.PreemptionPolicyNever && q.account.parent != nil
}

// mayReclaimOutright reports whether a job may have a right to other queues' quota, whatever its own holds.
func (e *Engine) mayReclaimOutright(q *clusterQueue, cs charges) bool {
	a := q.account
	if e.options.FairSharing {
		return !slices.ContainsFunc(cs, func(c charge) bool { return a.borrowsWith(c) && a.lacks(c) > 0 })
	}
	return q.preemptsToBorrow || !slices.ContainsFunc(cs, func(c charge) bool { return a.sourceOf(c).parent == nil })
}

// wouldHaveRicherNeighbor reports whether, with the charges spent, some borrower's share is no lower
// than that of the queue's side. Without one, fair sharing takes no first victim from another queue.
func (q *clusterQueue) wouldHaveRicherNeighbor(cs charges) bool {
	q.account.spend(cs)
	defer q.account.refund(cs)
	for ours := q.account; ours.parent != nil; ours = ours.parent {
		ourShare := q.tree.shareOf(ours)
		for _, theirs := range ours.parent.children {
			if theirShare := q.tree.shareOf(theirs); theirs != ours && theirShare.borrows && ourShare.Compare(theirShare) <= 0 {
				return true
			}
		}
	}
	return false
}
