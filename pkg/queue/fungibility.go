package queue

import kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

// means is what it takes to get some quota, from worst to best.
type means int

const (
	// unobtainable quota cannot be had now, and is not the queue's to preempt for.
	unobtainable means = iota
	// byWaiting quota could be preempted for, but there are no victims.
	byWaiting
	// byPreempting quota needs a victim in the job's own queue, and byReclaiming only victims in others.
	byPreempting
	byReclaiming
	// unused quota is there to take.
	unused
)

// terms is on what conditions a job could have some quota.
type terms struct {
	means means
	// borrowing is the height of the cohort that it would come from, or 0 if it is the queue's own.
	borrowing int
}

// offer is an option with its terms.
type offer struct {
	option *option
	// terms are those of the option's worst resource.
	terms
	// mostBorrowing is that of the resource that borrows most.
	mostBorrowing int
	// withVictims is true if the terms take preemption into account.
	withVictims bool
	tried       bool
}

// nextOffer returns the best option of a choice that was not tried yet, or nil. It appraises only as
// many options as flavorFungibility makes it look at, and keeps them in offers.
func (s *search) nextOffer(c *choice, offers *[]offer) *offer {
	p := &s.class.queue.policy
	// Looking for victims is the costly part, and pointless if a later flavor would win anyway.
	best := s.bestOffer(c, offers, p.stopAtPreempt)
	if best == nil || best.means != unused || (p.avoidBorrowing && best.borrowing > 0) {
		best = s.bestOffer(c, offers, true)
	}
	if best != nil {
		best.tried = true
	}
	return best
}

func (s *search) bestOffer(c *choice, offers *[]offer, withVictims bool) *offer {
	p := &s.class.queue.policy
	best := -1
	for i := range c.options {
		if i == len(*offers) {
			*offers = append(*offers, s.appraise(&c.options[i], false))
		}
		o := &(*offers)[i]
		if withVictims && o.means == byWaiting && !o.withVictims && s.preempts {
			*o = s.appraise(o.option, true)
		}
		switch {
		case o.tried, o.means == unobtainable:
		case p.settlesFor(o.terms):
			return o
		case best < 0, p.prefers(o.terms, (*offers)[best].terms):
			best = i
		}
	}
	if best < 0 {
		return nil
	}
	return &(*offers)[best]
}

// settlesFor reports whether the search stops at a flavor, whatever the later ones offer.
func (p *policy) settlesFor(t terms) bool {
	return t.means > byWaiting && (t.means == unused || p.stopAtPreempt) && (t.borrowing == 0 || p.stopAtBorrow)
}

func (p *policy) prefers(a, b terms) bool {
	if a.means != b.means && min(a.means, b.means) <= byWaiting {
		return a.means > b.means
	}
	if a.borrowing != b.borrowing && (p.avoidBorrowing || a.means == b.means) {
		return a.borrowing < b.borrowing
	}
	return a.means > b.means
}

func (s *search) appraise(o *option, withVictims bool) offer {
	result := offer{option: o, terms: terms{means: unused}, withVictims: withVictims}
	for _, c := range o.charges {
		t := s.termsFor(s.chargedWith(c), withVictims)
		result.mostBorrowing = max(result.mostBorrowing, t.borrowing)
		if s.class.queue.prefers(result.terms, t) {
			result.terms = t
		}
		if t.means == unobtainable {
			break
		}
	}
	return result
}

func (s *search) termsFor(c charge, withVictims bool) terms {
	q := s.class.queue
	if s.mode == alone {
		if c.amount > q.account.potential(c.slot) {
			return terms{means: unobtainable}
		}
		return terms{means: unused}
	}
	source := q.account.sourceOf(c)
	if q.account.lacks(c) == 0 {
		return terms{unused, source.height}
	}
	s.result.lacks.quota = true

	entitled := c.amount <= q.account.cells[c.slot].quota || source.parent != nil
	preemptsToBorrow := q.preemptsToBorrow || (s.engine.options.FairSharing && q.reclaim != kueue.PreemptionPolicyNever)
	if (!entitled && !preemptsToBorrow) || c.amount > q.account.potential(c.slot) {
		return terms{means: unobtainable}
	}
	if !withVictims {
		return terms{byWaiting, source.height}
	}
	t := s.engine.termsByPreemption(s.job, c)
	if t.means == byWaiting {
		s.hopeless = append(s.hopeless, c)
	}
	return t
}
