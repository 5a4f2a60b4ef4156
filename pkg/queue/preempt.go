package queue

import "slices"

// victim is a job to preempt, with Kueue's reason.
type victim struct {
	*holding
	reason string
}

// preemption is a search for victims. It lifts candidates out of the ledger until the job fits, and
// then puts back those that it can do without.
type preemption struct {
	engine  *Engine
	job     *job
	queue   *clusterQueue
	charges charges
	// contested is the slots that a victim must use.
	contested []slot
	// cramped is the job's layout if it needs the victims' room, and otherwise nil.
	cramped *layout
	// only, if set, confines the candidates.
	only func(*holding) bool

	lifted []victim
	// vacated is the targets of the jobs that were lifted, and hasRoom what is known of them.
	vacated []*target
	hasRoom map[*target]bool
	// lackedRoom is true if the quota was there at some point, and the room was not.
	lackedRoom bool
}

// findVictims returns the jobs that must stop for a plan to fit. If there are none that would do, it
// says whether room is what they fail to free.
func (e *Engine) findVictims(j *job, pl *plan, contested []slot) (victims []victim, lacksRoom bool) {
	if !e.withinReach(j, pl.charges) {
		return nil, false
	}
	p := preemption{engine: e, job: j, queue: j.class.queue, charges: pl.charges, contested: contested}
	// Most searches fail for quota alone, and most others need none of the victims' room.
	if victims = p.run(); victims == nil {
		return nil, false
	}
	if _, fits := e.fleet.place(p.applicant(), pl.layout); fits {
		return victims, false
	}
	p.cramped, p.hasRoom = pl.layout, map[*target]bool{}
	if victims := p.run(); victims != nil || !p.lackedRoom {
		return victims, false
	}
	// A queue gives up only what it borrows, and that may have been spent on the wrong clusters or racks.
	for t := range e.fleet.inOrderFor(j) {
		if pl.layout.shape.mayUse(t) && len(t.holdings) > 0 && t.pool.FitsEmpty(&pl.layout.demand) {
			if victims := p.runOn(t); victims != nil {
				return victims, false
			}
		}
	}
	return nil, true
}

// maxDomainsTried bounds the searches for victims on one target.
const maxDomainsTried = 64

// runOn takes victims only from one target and, failing that, from one of its domains.
func (p *preemption) runOn(t *target) []victim {
	p.only = func(h *holding) bool { return h.target == t }
	p.lackedRoom = false
	if victims := p.run(); victims != nil || !p.lackedRoom {
		return victims
	}
	domains := t.pool.Domains(&p.cramped.demand)
	for _, has := range domains[:min(len(domains), maxDomainsTried)] {
		p.only = func(h *holding) bool { return h.target == t && h.sitsOnAny(has) }
		if victims := p.run(); victims != nil {
			return victims
		}
	}
	return nil
}

func (h *holding) sitsOnAny(nodes func(int32) bool) bool {
	for _, seat := range h.seats {
		if nodes(seat.Node) {
			return true
		}
	}
	return false
}

func (p *preemption) applicant() applicant {
	return applicant{job: p.job, now: p.engine.now, charges: p.charges, preempts: true}
}

// termsByPreemption says how preemption could get a job one charge, room aside.
func (e *Engine) termsByPreemption(j *job, c charge) terms {
	q := j.class.queue
	if !e.withinReach(j, charges{c}) {
		return terms{byWaiting, q.account.sourceOf(c).height}
	}
	p := preemption{engine: e, job: j, queue: q, charges: charges{c}, contested: []slot{c.slot}}
	result := terms{means: byWaiting}
	if p.liftVictims() {
		result.means = byReclaiming
		if slices.ContainsFunc(p.lifted, func(v victim) bool { return v.queue == q }) {
			result.means = byPreempting
		}
	}
	result.borrowing = q.account.sourceOf(c).height
	p.restoreAll()
	return result
}

func (p *preemption) run() []victim {
	if !p.liftVictims() {
		return nil
	}
	victims := slices.Clone(p.lifted)
	p.restoreAll()
	return victims
}

// liftVictims leaves the victims lifted if it finds any.
func (p *preemption) liftVictims() bool {
	if p.engine.options.FairSharing {
		return p.liftByShare()
	}
	return p.liftByEntitlement()
}

func (p *preemption) lift(h *holding, reason string) {
	p.takeOut(h)
	p.lifted = append(p.lifted, victim{h, reason})
}

// takeOut leaves the job on its nodes unless the search is for room.
func (p *preemption) takeOut(h *holding) {
	if p.cramped == nil {
		h.refund()
		return
	}
	h.lift()
	p.changed(h.target)
}

// putBack undoes takeOut.
func (p *preemption) putBack(h *holding) {
	if p.cramped == nil {
		h.spend()
		return
	}
	h.restore()
	p.changed(h.target)
}

func (p *preemption) changed(t *target) {
	delete(p.hasRoom, t)
	if !slices.Contains(p.vacated, t) {
		p.vacated = append(p.vacated, t)
	}
}

func (p *preemption) restoreAll() {
	for _, v := range p.lifted {
		p.putBack(v.holding)
	}
	p.lifted, p.vacated = p.lifted[:0], p.vacated[:0]
	clear(p.hasRoom)
}

// fits reports whether the job fits without the jobs that are lifted.
func (p *preemption) fits(mayBorrow bool) bool {
	if !p.applicant().hasQuota() || (!mayBorrow && slices.ContainsFunc(p.charges, p.queue.account.borrowsWith)) {
		return false
	}
	if p.cramped == nil || slices.ContainsFunc(p.vacated, p.roomOn) {
		return true
	}
	p.lackedRoom = true
	return false
}

func (p *preemption) roomOn(t *target) bool {
	fits, known := p.hasRoom[t]
	if !known {
		if p.cramped.shape.mayUse(t) {
			_, fits = t.roomFor(p.applicant(), p.cramped)
		}
		p.hasRoom[t] = fits
	}
	return fits
}

// spare puts back each lifted job that the job fits beside, starting with those it least wants to
// preempt. The last one made it fit, and stays.
func (p *preemption) spare(mayBorrow bool) {
	for i := len(p.lifted) - 2; i >= 0; i-- {
		v := p.lifted[i]
		p.putBack(v.holding)
		if p.fits(mayBorrow) {
			p.lifted = slices.Delete(p.lifted, i, i+1)
		} else {
			p.takeOut(v.holding)
		}
	}
}
