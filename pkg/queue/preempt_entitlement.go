package queue

import (
	"container/heap"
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

// candidates is a queue's lot, and the job's right to it.
type candidates struct {
	lot
	right right
	// meeting is the lowest cohort that has both the queue and the job under it.
	meeting *account
}

// victimBuffers are reused, since in a large cohort they would be most of a search's cost.
type victimBuffers struct {
	found, unused []candidates
	ranking       ranking
}

// ranking is a heap of lots that are not empty, with the best victim on top.
type ranking []*candidates

func (r ranking) Len() int      { return len(r) }
func (r ranking) Swap(i, j int) { r[i], r[j] = r[j], r[i] }
func (r *ranking) Push(c any)   { *r = append(*r, c.(*candidates)) }

func (r *ranking) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}

func (r ranking) Less(i, j int) bool {
	a, b := r[i], r[j]
	if a.stopping != b.stopping {
		return a.stopping
	}
	if a.right != b.right {
		return a.right < b.right
	}
	return a.first.Compare(b.first) < 0
}

// liftByEntitlement is Kueue's classic preemption.
func (p *preemption) liftByEntitlement() bool {
	q := p.queue
	underNominal := !slices.ContainsFunc(p.contested, func(s slot) bool { return q.account.cells[s].used >= q.account.cells[s].quota })
	own := p.lotIn(q)
	// Without borrowWithinCohort, neighbors give way only to a job that ends up within its nominal quota.
	mayEndWithinNominal := underNominal && (own.first != nil || !slices.ContainsFunc(p.charges, q.account.borrowsWith))
	all := p.borrowers(q.preemptsToBorrow || mayEndWithinNominal)
	attempts := []bool{true, false}
	switch {
	case len(all) == 0, !q.preemptsToBorrow && !underNominal:
		attempts = []bool{true}
	case !q.preemptsToBorrow && !slices.ContainsFunc(all, func(c candidates) bool { return c.right == overBorrower }):
		attempts = []bool{false, true}
	}

	if own.first != nil {
		all = append(all, candidates{lot: own, right: overOwn})
	}
	return slices.ContainsFunc(attempts, func(mayBorrow bool) bool { return p.liftInOrder(all, mayBorrow) })
}

// liftInOrder takes the best victims until the job fits.
func (p *preemption) liftInOrder(all []candidates, mayBorrow bool) bool {
	buffers := &p.engine.victims
	buffers.unused = append(buffers.unused[:0], all...)
	buffers.ranking = buffers.ranking[:0]
	for i := range all {
		buffers.ranking = append(buffers.ranking, &buffers.unused[i])
	}
	left := buffers.ranking
	for heap.Init(&left); len(left) > 0; {
		c := heap.Pop(&left).(*candidates)
		reason, allowed := p.judge(c, mayBorrow)
		if !allowed && !c.stopping {
			// The queue's other jobs have no lower priority, and it will not borrow more.
			continue
		}
		if h := c.pop(); allowed {
			if p.lift(h, reason); p.fits(mayBorrow) {
				p.spare(mayBorrow)
				return true
			}
		}
		if c.first != nil {
			heap.Push(&left, c)
		}
	}
	p.restoreAll()
	return false
}

// borrowers returns the candidates in other queues, cohort by cohort up the tree.
func (p *preemption) borrowers(withNeighbors bool) []candidates {
	if p.queue.reclaim == kueue.PreemptionPolicyNever {
		return nil
	}
	found := p.engine.victims.found[:0]
	defer func() { p.engine.victims.found = found }()
	var collect func(a *account, template candidates)
	collect = func(a *account, template candidates) {
		if !a.borrowsAny(p.contested) {
			return
		}
		if a.queue != nil {
			if template.lot = p.lotIn(a.queue); template.first != nil {
				found = append(found, template)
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
				collect(sibling, candidates{right: r, meeting: a.parent})
			}
		}
	}
	return found
}

// judge says whether the first candidate may be preempted, given those that are already lifted, and why.
func (p *preemption) judge(c *candidates, mayBorrow bool) (reason string, allowed bool) {
	if c.right == overOwn {
		return kueue.InClusterQueueReason, true
	}
	for a := c.queue.account; a != c.meeting; a = a.parent {
		if !a.borrowsAny(p.contested) {
			return "", false
		}
	}
	q := p.queue
	if c.right == overNeighbor && q.preemptsToBorrow && c.first.priority < p.job.priority && (q.borrowCeiling == nil || c.first.priority <= *q.borrowCeiling) {
		return kueue.InCohortReclaimWhileBorrowingReason, true
	}
	return kueue.InCohortReclamationReason, c.right == overBorrower || !mayBorrow
}
