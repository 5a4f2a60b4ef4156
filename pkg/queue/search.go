package queue

import (
	"slices"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// maxSteps bounds one search for flavors. The combinations multiply with every pod set.
const maxSteps = 2000

// plan is a way to admit a job.
type plan struct {
	// picks has a flavor, or nil, for each of the class's choices.
	picks   []*flavor
	charges charges
	layout  *layout
	// borrowing is the height of the highest cohort that the job borrows from, or 0.
	borrowing int
	// victims must stop first.
	victims []victim
}

// nomination is the outcome of a search.
type nomination struct {
	job  *job
	plan *plan
	// blocked means that the job cannot be admitted. Its plan, if any, is the quota to earmark.
	blocked bool
	lacks   shortfall
}

type searchMode int

const (
	// alone supposes that no quota and no node is in use.
	alone searchMode = iota
	// forQuota may preempt only where quota is lacking.
	forQuota
	// forRoom may also preempt to make room.
	forRoom
)

// search picks a flavor for each of a job's choices. It follows Kueue's order of preference, and goes
// back on a pick when the job could not be placed with it. The engine has one, to reuse its buffers.
type search struct {
	engine *Engine
	job    *job
	class  *class
	mode   searchMode
	steps  int
	// preempts is true if it may look for victims.
	preempts bool

	// The picks so far, and what they add up to.
	picks     []*flavor
	charged   charges
	contested []slot
	// hopeless is the charges for which no victims were found.
	hopeless charges

	result nomination
	// misfits is the layouts that no target could ever run.
	misfits []*layout
	// plans, if it is not nil, collects those that a search alone finds, until it is full.
	plans []*plan
}

func (e *Engine) startSearch(c *class, j *job) *search {
	s := &e.search
	*s = search{engine: e, job: j, class: c, picks: s.picks[:0], charged: s.charged[:0], contested: s.contested[:0], hopeless: s.hopeless[:0], result: nomination{job: j}}
	return s
}

func (s *search) run(mode searchMode) bool {
	s.mode, s.steps = mode, 0
	return s.pickFrom(0, s.class.shape.root, 0)
}

// fitsAlone reports whether the class could be admitted if it were alone. If not, it returns the
// layouts that have the quota and no target.
func (e *Engine) fitsAlone(c *class) (fits bool, misfits []*layout) {
	s := e.startSearch(c, nil)
	return s.run(alone), s.misfits
}

// plansAlone returns the first ways in which the class could be admitted if it were alone.
func (e *Engine) plansAlone(c *class, most int) []*plan {
	s := e.startSearch(c, nil)
	s.plans = make([]*plan, 0, most)
	s.run(alone)
	return s.plans
}

// nominate finds the best way to admit a job now.
func (e *Engine) nominate(j *job) nomination {
	n := e.searchFor(j)
	if b := j.booking(); b != nil && n.blocked {
		if p := e.planToClear(b); p != nil {
			return nomination{job: j, plan: p, lacks: shortfall{quota: true}}
		}
	}
	return n
}

func (e *Engine) searchFor(j *job) nomination {
	// Only a search finds what to earmark.
	if !j.class.queue.earmarks() && e.outOfReach(j) {
		return nomination{job: j, blocked: true, lacks: shortfall{quota: true}}
	}
	s := e.startSearch(j.class, j)
	s.preempts = j.class.queue.preempts() && j.mayClaim()
	s.result.lacks.quota = !j.mayClaim()
	found := s.run(forQuota)
	if lacks := &s.result.lacks; !found && s.preempts && (len(lacks.room) > 0 || lacks.bookedQuota) {
		found = s.run(forRoom)
	}
	s.result.blocked = !found
	return s.result
}

// pickFrom makes choice i and those after it. l holds the pod sets that are decided.
func (s *search) pickFrom(i int, l *layout, borrowing int) bool {
	if i == len(s.class.choices) {
		return s.conclude(l, borrowing)
	}
	c := &s.class.choices[i]
	var buffer [4]offer
	offers := buffer[:0]
	for s.steps < maxSteps {
		s.steps++
		best := s.nextOffer(c, &offers)
		if best == nil {
			break
		}
		charged, contested := len(s.charged), len(s.contested)
		s.take(best.option)
		next := l
		if c.endsSet {
			next = l.extend(s.flavorsOfSet(i))
		}
		last := i == len(s.class.choices)-1
		if (last || !c.endsSet || s.promising(next)) && s.pickFrom(i+1, next, max(borrowing, best.mostBorrowing)) {
			return true
		}
		s.picks, s.charged, s.contested = s.picks[:i], s.charged[:charged], s.contested[:contested]
	}
	return false
}

// chargedWith adds what earlier picks take of the same slot. The last entry for a slot is its total.
func (s *search) chargedWith(c charge) charge {
	for _, earlier := range slices.Backward(s.charged) {
		if earlier.slot == c.slot {
			c.amount = amount.Sum(c.amount, earlier.amount)
			break
		}
	}
	return c
}

func (s *search) take(o *option) {
	s.picks = append(s.picks, o.flavor)
	for _, c := range o.charges {
		c = s.chargedWith(c)
		s.charged = append(s.charged, c)
		if s.mode != alone && s.class.queue.account.lacks(c) > 0 {
			s.contested = append(s.contested, c.slot)
		}
	}
}

// flavorsOfSet returns the picks for the pod set that ends with choice i.
func (s *search) flavorsOfSet(i int) []*flavor {
	if s.picks[i] == nil {
		return nil
	}
	first := i
	for first > 0 && !s.class.choices[first-1].endsSet {
		first--
	}
	return s.picks[first : i+1]
}

// promising reports whether it is worth going on with the pod sets of l.
func (s *search) promising(l *layout) bool {
	if !s.possible(l) {
		return false
	}
	return s.mode != forQuota || len(s.contested) > 0 || s.hasRoom(applicant{job: s.job, now: s.engine.now}, l)
}

func (s *search) possible(l *layout) bool {
	possible := s.engine.fleet.possible(l)
	if !possible && s.mode == alone {
		s.misfits = append(s.misfits, l)
	}
	return possible
}

func (s *search) hasRoom(a applicant, l *layout) bool {
	where, fits := s.engine.fleet.place(a, l)
	if lacks := &s.result.lacks; !fits && !slices.Contains(lacks.room, l) {
		lacks.room = append(lacks.room, l)
		lacks.bookedRoom = lacks.bookedRoom || where.isBooked
	}
	return fits
}

// leavesBookedQuota takes charges that the queue can afford.
func (s *search) leavesBookedQuota(a applicant) bool {
	leaves := a.hasQuota()
	if !leaves {
		s.result.lacks.quota, s.result.lacks.bookedQuota = true, true
	}
	return leaves
}

// conclude checks a full set of picks.
func (s *search) conclude(l *layout, borrowing int) bool {
	if !s.possible(l) {
		return false
	}
	if s.mode == alone {
		if s.plans != nil {
			s.plans = append(s.plans, s.plan(l, borrowing))
		}
		return len(s.plans) == cap(s.plans)
	}
	hasQuota := len(s.contested) == 0
	if hasQuota {
		p := s.plan(l, borrowing)
		if a := (applicant{job: s.job, now: s.engine.now, charges: p.charges}); s.leavesBookedQuota(a) && s.hasRoom(a, l) {
			s.result.plan = p
			return true
		}
	}
	q := s.class.queue
	mayPreempt := s.preempts && (!hasQuota || s.mode == forRoom)
	awaited := !hasQuota && s.result.plan == nil && q.earmarks()
	if !mayPreempt && !awaited {
		return false
	}

	p := s.plan(l, borrowing)
	if awaited {
		s.result.plan = p
	}
	wasSearched := len(s.contested) == 1 && slices.Contains(s.hopeless, charge{s.contested[0], p.charges.of(s.contested[0])})
	if !mayPreempt || wasSearched {
		return false
	}
	contested := s.contested
	if hasQuota {
		// Room is not counted by flavor, so whoever uses the same quota is in the way.
		for _, c := range p.charges {
			contested = append(slices.Clip(contested), c.slot)
		}
	}
	var lacksRoom bool
	if p.victims, lacksRoom = s.engine.findVictims(s.job, p, contested); len(p.victims) > 0 {
		s.result.plan = p
		return true
	}
	s.result.lacks.roomAfterPreemption = s.result.lacks.roomAfterPreemption || lacksRoom
	return false
}

func (s *search) plan(l *layout, borrowing int) *plan {
	p := &plan{picks: slices.Clone(s.picks), layout: l, borrowing: borrowing, charges: make(charges, 0, len(s.charged))}
	for i, c := range s.charged {
		if !s.charged[i+1:].touchAny([]slot{c.slot}) {
			p.charges = append(p.charges, c)
		}
	}
	return p
}
