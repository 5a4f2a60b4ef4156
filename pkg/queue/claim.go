package queue

import (
	"fmt"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// claim sets quota and room aside for a preemptor while its victims stop. It is entered in the ledger
// on top of what they still hold, so no other job finds it free when they have gone.
type claim struct {
	job *job
	// plan is nil if the configuration changed since it was made.
	plan *plan
	// charges and spot are what is in the ledger.
	charges charges
	spot    spot
}

// preempt stops a plan's victims and makes a claim. It reports false, and does nothing, if the plan
// no longer works.
func (e *Engine) preempt(j *job, p *plan, r *round) bool {
	running := slices.DeleteFunc(slices.Clone(p.victims), func(v victim) bool { return v.stopping })
	var where spot
	var fits bool
	e.withoutStopping(func() {
		for _, v := range running {
			v.lift()
		}
		where, fits = e.wouldFit(j, p)
		// Jobs that are stopping for other reasons may make some victims unnecessary.
		for i := len(running) - 1; fits && len(e.stopping) > 0 && i >= 0; i-- {
			running[i].restore()
			if elsewhere, stillFits := e.wouldFit(j, p); stillFits {
				where, running = elsewhere, slices.Delete(running, i, i+1)
			} else {
				running[i].lift()
			}
		}
		for _, v := range running {
			v.restore()
		}
	})
	if !fits {
		return false
	}

	for _, v := range running {
		v.preempted = true
		e.setStopping(v.holding, true)
		r.Preempted = append(r.Preempted, Preempted{ID: v.id, Reason: v.reason, Message: v.message()})
	}
	if j.claim == nil {
		e.leaveLine(j)
		j.claim = &claim{job: j}
		e.claims = append(e.claims, j.claim)
		j.class.queue.claims = append(j.class.queue.claims, j.claim)
		e.unexplained = append(e.unexplained, j)
		e.reordered.Insert(j.class.queue)
	}
	j.displace(slices.DeleteFunc(p.victims, func(v victim) bool { return !v.stopping }))
	p.victims = nil
	j.claim.plan = p
	j.claim.enter(where)
	r.claimed = true
	return true
}

func (e *Engine) wouldFit(j *job, p *plan) (spot, bool) {
	if !j.class.queue.account.affords(p.charges) {
		return spot{}, false
	}
	return e.fleet.placeWhere(j, p.layout, anyTarget)
}

// message names neither the preemptor nor its queue, which may be another tenant's.
func (v victim) message() string {
	switch v.reason {
	case kueue.InClusterQueueReason:
		return fmt.Sprintf("Preempted for a job that ranks higher in ClusterQueue %s.", v.queue.name)
	case kueue.InCohortFairSharingReason:
		return fmt.Sprintf("Preempted because ClusterQueue %s used more than its fair share of the cohort.", v.queue.name)
	case kueue.InCohortReclaimWhileBorrowingReason:
		return fmt.Sprintf("Preempted because ClusterQueue %s was borrowing quota that a job of higher priority needs.", v.queue.name)
	default:
		return fmt.Sprintf("Preempted because ClusterQueue %s was borrowing quota that its owner now needs.", v.queue.name)
	}
}

func (c *claim) enter(where spot) {
	c.charges, c.spot = c.plan.charges, where
	c.job.class.queue.account.spend(c.charges)
	where.target.pool.Take(&c.plan.layout.demand, where.seats)
}

// withdraw takes a claim out of the ledger.
func (e *Engine) withdraw(c *claim) {
	q := c.job.class.queue
	q.account.refund(c.charges)
	c.charges = nil
	e.refund(q.tree)
	e.unseat(c)
}

func (e *Engine) unseat(c *claim) {
	if t := c.spot.target; t != nil {
		t.pool.Give(&c.plan.layout.demand, c.spot.seats)
		c.spot = spot{}
		e.fleet.reorder(t)
		e.roomFreed(t)
	}
}

// unseatClaims is called before a target's pool is replaced. The next Schedule seats them again.
func (e *Engine) unseatClaims(t *target) {
	for _, c := range e.claims {
		if c.spot.target == t {
			e.unseat(c)
		}
	}
}

// voidClaims is called before the configuration is replaced. The preemptors still go first in the
// next Schedule.
func (e *Engine) voidClaims() {
	for _, c := range e.claims {
		e.withdraw(c)
		c.plan = nil
	}
}

// dropClaim forgets a claim that is withdrawn.
func (e *Engine) dropClaim(c *claim) {
	q := c.job.class.queue
	is := func(other *claim) bool { return other == c }
	e.claims, q.claims = slices.DeleteFunc(e.claims, is), slices.DeleteFunc(q.claims, is)
	c.job.claim = nil
	e.stir(q.tree)
}

// settleClaims admits the preemptors that now fit, renews the claims that will work once the stopping
// jobs have gone, and plans the others afresh.
func (e *Engine) settleClaims(round *round) {
	for _, c := range e.claims {
		e.withdraw(c)
	}
	e.fleet.seatUnseated()
	for _, c := range slices.Clone(e.claims) {
		if c.job.class.obstructed() {
			continue
		}
		n := e.nominate(c.job)
		if admitted := !n.blocked && n.plan.victims == nil && e.admit(c.job, n.plan, round); !admitted && c.plan != nil {
			e.admit(c.job, c.plan, round)
		}
	}
	if len(e.claims) == 0 {
		return
	}

	var broken []*claim
	e.withoutStopping(func() {
		for _, c := range e.claims {
			if c.plan != nil && !c.job.class.obstructed() {
				if where, fits := e.wouldFit(c.job, c.plan); fits {
					c.enter(where)
					continue
				}
			}
			broken = append(broken, c)
		}
	})
	for _, c := range broken {
		if j := c.job; j.class.obstructed() || !e.carryOut(e.nominate(j), round) {
			e.dropClaim(c)
			e.enterLine(j)
			e.reordered.Insert(j.class.queue)
		}
	}
}
