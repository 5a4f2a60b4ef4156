package queue

import (
	"cmp"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// right is the ground on which a job may preempt another. Victims are taken in this order.
type right int

const (
	// overBorrower: the job fits in quota that is nearer to it than to the victim.
	overBorrower right = iota
	// overNeighbor: the victim's queue borrows, but the job has no better claim to the quota.
	overNeighbor
	overOwn
)

type candidate struct {
	*holding
	right right
	// meeting is the lowest cohort that has both the victim and the job under it.
	meeting *account
}

// liftByEntitlement is Kueue's classic preemption.
func (p *preemption) liftByEntitlement() bool {
	q := p.queue
	underNominal := !slices.ContainsFunc(p.contested, func(s slot) bool { return q.account.cells[s].used >= q.account.cells[s].quota })
	own := p.candidatesIn(q)
	// Without borrowWithinCohort, neighbors give way only to a job that ends up within its nominal quota.
	mayEndWithinNominal := underNominal && (len(own) > 0 || !slices.ContainsFunc(p.charges, q.account.borrowsWith))
	candidates := p.borrowers(q.preemptsToBorrow || mayEndWithinNominal)
	has := func(r right) bool {
		return slices.ContainsFunc(candidates, func(c candidate) bool { return c.right == r })
	}
	attempts := []bool{true, false}
	switch {
	case len(candidates) == 0, !q.preemptsToBorrow && !underNominal:
		attempts = []bool{true}
	case !q.preemptsToBorrow && !has(overBorrower):
		attempts = []bool{false, true}
	}

	for _, h := range own {
		candidates = append(candidates, candidate{holding: h, right: overOwn})
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(falseFirst(!a.stopping, !b.stopping), cmp.Compare(a.right, b.right), a.Compare(b.holding))
	})
	for _, mayBorrow := range attempts {
		for _, c := range candidates {
			reason, allowed := p.judge(c, mayBorrow)
			if !allowed {
				continue
			}
			if p.lift(c.holding, reason); p.fits(mayBorrow) {
				p.spare(mayBorrow)
				return true
			}
		}
		p.restoreAll()
	}
	return false
}

// borrowers returns the candidates in other queues, cohort by cohort up the tree.
func (p *preemption) borrowers(withNeighbors bool) []candidate {
	if p.queue.reclaim == kueue.PreemptionPolicyNever {
		return nil
	}
	var candidates []candidate
	var collect func(a *account, template candidate)
	collect = func(a *account, template candidate) {
		if !a.borrowsAny(p.contested) {
			return
		}
		if a.queue != nil {
			for _, template.holding = range p.candidatesIn(a.queue) {
				candidates = append(candidates, template)
			}
		}
		for _, child := range a.children {
			collect(child, template)
		}
	}

	r, rest := overNeighbor, slices.Clone(p.charges)
	for a := p.queue.account; a.parent != nil; a = a.parent {
		if !slices.ContainsFunc(rest, a.borrowsWith) {
			r = overBorrower
		}
		for i, c := range rest {
			rest[i].amount = max(c.amount-a.cells[c.slot].keptFree(), 0)
		}
		if r == overNeighbor && !withNeighbors {
			continue
		}
		for _, sibling := range a.parent.children {
			if sibling != a {
				collect(sibling, candidate{right: r, meeting: a.parent})
			}
		}
	}
	return candidates
}

// judge says whether a candidate may be preempted, given those that are already lifted, and why.
func (p *preemption) judge(c candidate, mayBorrow bool) (reason string, allowed bool) {
	if c.right == overOwn {
		return kueue.InClusterQueueReason, true
	}
	for a := c.queue.account; a != c.meeting; a = a.parent {
		if !a.borrowsAny(p.contested) {
			return "", false
		}
	}
	q := p.queue
	if c.right == overNeighbor && q.preemptsToBorrow && c.priority < p.job.priority && (q.borrowCeiling == nil || c.priority <= *q.borrowCeiling) {
		return kueue.InCohortReclaimWhileBorrowingReason, true
	}
	return kueue.InCohortReclamationReason, c.right == overBorrower || !mayBorrow
}
