package queue

import (
	"fmt"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// claim sets quota and room aside for a preemptor while its victims stop. It is entered in the ledger
// on top of what they still hold, so no other job finds it free when they have gone.
type claim struct {
	job *job
	// plan is nil if the configuration changed since it was made.
	plan *plan
	// awaited is the jobs that it preempted or, if it needed none, those that were stopping anyway.
	awaited []victim
	// charges and spot are what is in the ledger.
	charges charges
	spot    spot
	// lastTarget and lastNodes are where it was last entered. It looks there first, so as not to take what was freed for another.
	lastTarget *target
	lastNodes  []int32
}

// maxClaims bounds a tree's preemptors. Each search for victims goes through all that are still stopping.
const maxClaims = 128

// mayClaim is false while a job must wait for other preemptors to start.
func (j *job) mayClaim() bool {
	return j.claim != nil || j.class.queue.tree.claims < maxClaims
}

// preempt stops a plan's victims and makes a claim. It reports false, and does nothing, if the plan
// no longer works.
func (e *Engine) preempt(j *job, p *plan, r *round) bool {
	if !j.mayClaim() {
		return false
	}
	running, where, fits := e.confirmVictims(j, p)
	if !fits {
		return false
	}

	for _, v := range running {
		v.preempted = true
		if v.reason == kueue.InCohortReclamationReason {
			j.class.queue.hasReclaimed = true
		}
		e.setStopping(v.holding, true)
		r.Preempted = append(r.Preempted, Preempted{ID: v.id, Reason: v.reason, Message: v.message(), By: j.id})
	}
	if j.claim == nil {
		e.leaveLine(j)
		j.claim = &claim{job: j}
		e.claims = append(e.claims, j.claim)
		j.class.queue.claims = append(j.class.queue.claims, j.claim)
		j.class.queue.tree.claims++
		e.unexplained = append(e.unexplained, j)
		e.reordered.Insert(j.class.queue)
	}
	stopping := slices.DeleteFunc(p.victims, func(v victim) bool { return !v.stopping })
	j.displace(stopping)
	if j.claim.awaited = running; len(running) == 0 {
		j.claim.awaited = stopping
	}
	p.victims = nil
	j.claim.plan = p
	j.claim.enter(where)
	e.doubtBookings(j.class.queue.tree.bookings)
	e.doubtBookings(where.target.bookings)
	return true
}

// confirmVictims returns those of a plan's running victims that must stop, and where the job then fits. Jobs that are
// stopping for other reasons may make some unnecessary.
func (e *Engine) confirmVictims(j *job, p *plan) (running []victim, where spot, fits bool) {
	running = slices.DeleteFunc(slices.Clone(p.victims), func(v victim) bool { return v.stopping })
	t := j.class.queue.tree
	a := applicant{job: j, now: e.now, charges: p.charges, preempts: true}
	free, hasRoom := e.fleet.place(a, p.layout)
	try := func() (spot, bool) {
		if hasRoom {
			return free, a.hasQuota()
		}
		return e.wouldFit(j, p)
	}
	confirm := func() {
		for _, v := range running {
			v.lift()
		}
		where, fits = try()
		for i := len(running) - 1; fits && len(e.stopping) > 0 && i >= 0; i-- {
			running[i].restore()
			if elsewhere, stillFits := try(); stillFits {
				where, running = elsewhere, slices.Delete(running, i, i+1)
			} else {
				running[i].lift()
			}
		}
		for _, v := range running {
			v.restore()
		}
	}
	if hasRoom {
		t.withoutStoppingQuota(confirm)
		return running, where, fits
	}
	e.withoutStopping(func(h *holding) bool {
		return h.queue.tree == t || slices.ContainsFunc(p.victims, func(v victim) bool { return v.target == h.target })
	}, confirm)
	return running, where, fits
}

func (e *Engine) wouldFit(j *job, p *plan) (spot, bool) {
	a := applicant{job: j, now: e.now, charges: p.charges, preempts: true}
	if !a.hasQuota() {
		return spot{}, false
	}
	return e.fleet.placeWhere(a, p.layout, func(t *target) ([]nodes.Seat, bool) { return t.roomFor(a, p.layout) })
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
	c.charges, c.spot, c.lastTarget = c.plan.charges, where, where.target
	c.job.class.queue.account.spend(c.charges)
	where.target.pool.Take(&c.plan.layout.demand, where.seats)
	c.lastNodes = nil
	for _, seat := range where.seats {
		where.target.claimed[seat.Node]++
		c.lastNodes = append(c.lastNodes, seat.Node)
	}
}

// leave undoes enter.
func (c *claim) leave() {
	c.job.class.queue.account.refund(c.charges)
	if t := c.spot.target; t != nil {
		t.pool.Give(&c.plan.layout.demand, c.spot.seats)
		for _, seat := range c.spot.seats {
			if t.claimed[seat.Node]--; t.claimed[seat.Node] == 0 {
				delete(t.claimed, seat.Node)
			}
		}
	}
	c.charges, c.spot = nil, spot{}
}

// withdraw takes a claim out of the ledger, and notes what that frees.
func (e *Engine) withdraw(c *claim) {
	t := c.spot.target
	c.leave()
	e.refund(c.tree())
	if t != nil {
		e.fleet.reorder(t)
		e.roomFreed(t)
	}
}

// withdrawClaimsOn is called before a target's pool is replaced. The next Schedule renews them.
func (e *Engine) withdrawClaimsOn(t *target) {
	for _, c := range e.claims {
		if c.spot.target == t {
			e.withdraw(c)
		}
	}
}

// renumberClaims is called after a target's pool was replaced.
func (e *Engine) renumberClaims(t *target, earlier *nodes.Pool) {
	for _, c := range e.claims {
		if c.lastTarget != t {
			continue
		}
		var numbers []int32
		for _, node := range c.lastNodes {
			if number, exists := t.pool.Renumber(earlier, node); exists {
				numbers = append(numbers, number)
			}
		}
		c.lastNodes = numbers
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
	q.tree.claims--
	c.job.claim = nil
	e.stir(q.tree)
	e.askForBid(q)
}

// settleClaims admits the preemptors that now fit, renews the claims that will work once the stopping
// jobs have gone, and plans the others afresh.
func (e *Engine) settleClaims(round *round) {
	for _, c := range e.claims {
		e.withdraw(c)
	}
	e.fleet.seatUnseated()
	var older []*claim
	for _, c := range slices.Clone(e.claims) {
		round.budget()
		if !c.job.class.obstructed() && !e.redeem(c, older, round) {
			older = append(older, c)
		}
	}

	if len(e.claims) > 0 {
		e.withoutStopping(func(*holding) bool { return true }, func() { e.renew(e.claims) })
	}
	for _, c := range slices.Clone(e.claims) {
		j := c.job
		// A claim that was held back for an older one has nothing to wait for once that is broken.
		if c.spot.target != nil && len(e.stopping) > 0 {
			continue
		}
		round.budget()
		e.withdraw(c)
		j.letdowns++
		if j.class.obstructed() || !e.carryOut(e.nominate(j), round) {
			e.dropClaim(c)
			e.enterLine(j)
			e.reordered.Insert(j.class.queue)
		}
	}
}

// renew enters the withdrawn claims that fit, and returns how many did.
func (e *Engine) renew(claims []*claim) (renewed int) {
	for _, c := range claims {
		if c.plan != nil && !c.job.class.obstructed() {
			if where, fits := e.wouldFit(c.job, c.plan); fits {
				c.enter(where)
				renewed++
			}
		}
	}
	return renewed
}

// redeem admits a preemptor if it fits now, with all claims withdrawn.
func (e *Engine) redeem(c *claim, older []*claim, round *round) bool {
	var plans []*plan
	if n := e.nominate(c.job); !n.blocked && n.plan.victims == nil {
		plans = append(plans, n.plan)
	}
	if c.plan != nil {
		plans = append(plans, c.plan)
	}
	// A flavor that the job likes better may have come free meanwhile, but perhaps for another preemptor.
	if slices.ContainsFunc(e.claims, func(other *claim) bool { return other != c && other.tree() == c.tree() }) {
		slices.Reverse(plans)
	}
	return slices.ContainsFunc(plans, func(p *plan) bool {
		where, fits := e.wouldFit(c.job, p)
		return fits && e.mayOvertake(c, p, where, older) && e.admit(c.job, p, round)
	})
}

// mayOvertake reports whether a preemptor may go before the older ones that it competes with. It may
// once its own victims have gone, if that spoils none of their plans.
func (e *Engine) mayOvertake(c *claim, p *plan, where spot, older []*claim) bool {
	var rivals []*claim
	for _, other := range older {
		if other.tree() == c.tree() || other.lastTarget == where.target {
			rivals = append(rivals, other)
		}
	}
	if len(rivals) == 0 {
		return true
	}
	if slices.ContainsFunc(c.awaited, func(v victim) bool { return e.held[v.id] != nil && e.held[v.id].stopping }) {
		return false
	}

	nearby := func(h *holding) bool {
		return slices.ContainsFunc(rivals, func(rival *claim) bool { return h.queue.tree == rival.tree() || h.target == rival.lastTarget })
	}
	workable := func() (n int) {
		e.withoutStopping(nearby, func() { n = e.renew(rivals) })
		for _, rival := range rivals {
			rival.leave()
		}
		return n
	}
	before := workable()
	trial := &claim{job: c.job, plan: p}
	trial.enter(where)
	defer trial.leave()
	return workable() >= before
}

func (c *claim) tree() *tree { return c.job.class.queue.tree }
