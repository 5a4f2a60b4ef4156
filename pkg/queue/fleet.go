package queue

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// fleet is the targets, and the classes that wait for room on them.
type fleet struct {
	targets map[string]*target
	// byLoad is the targets that are set: the most preferred first, and then the least loaded.
	byLoad ordered[*target]

	// clock ticks whenever room is freed. Between ticks, what did not fit still does not.
	clock int64
	// edition changes with the nodes and with the targets' availability, but not with their load.
	edition int64
	// grown is the targets on which room was freed since the last Schedule.
	grown []*target

	// watched is the layouts with waiters, and preemptors the classes whose victims free too little room.
	watched    []*layout
	preemptors ordered[*class]
}

// target is a cluster that was set, or that a held job names.
type target struct {
	Target
	// pool is nil unless the target is set.
	pool *nodes.Pool
	// load and preference give the target its place in byLoad.
	load       float64
	preference int32
	grewAt     int64
	// admittedAt is when it was last given a job, until its next report.
	admittedAt moment

	// bookings have no node in common, and booked holds the nodes of all.
	bookings []*booking
	booked   map[int32]*bookedNode
	// claimed counts the claims' seats on each node.
	claimed map[int32]int
	// refused is what has found no room beside them since room was last freed.
	refused sets.Set[attempt]
	// avoided has, for the bookings that some jobs could pass, the nodes of the others.
	avoided map[uint64][]nodes.Named
	// arriving is the holdings that have had a booking or a claim, and whose pods may not be on their nodes yet.
	arriving sets.Set[*holding]

	holdings sets.Set[*holding]
	// unseated is the holdings with pods that found no room. They get the next room that is freed.
	unseated sets.Set[*holding]
	// credited is the Assignments whose pods in the report were added back to the pool. From then on
	// only their holdings' seats count, so releasing a job frees its room before the next report.
	credited map[string]credit
}

type credit struct {
	demand *nodes.Demand
	// final means that the job was released before the report came, so the next one is believed.
	final bool
}

func (t *target) Compare(other *target) int {
	if t.preference != other.preference {
		return cmp.Compare(other.preference, t.preference)
	}
	if t.load != other.load {
		return cmp.Compare(t.load, other.load)
	}
	return strings.Compare(t.Name, other.Name)
}

func (t *target) takesJobs() bool {
	return t.pool != nil && t.Unavailable == "" && !t.Silent
}

// SetTarget adds a target or replaces what is known of it. It does nothing if nothing changed.
func (e *Engine) SetTarget(spec Target) {
	f := &e.fleet
	t := f.targetNamed(spec.Name)
	sameTerms := t.Unavailable == spec.Unavailable && t.Silent == spec.Silent && t.EvictAfter.Equal(spec.EvictAfter)
	if !sameTerms {
		e.nodesChanged()
	}
	sameNodes := reflect.DeepEqual(t.Capacity, spec.Capacity) && reflect.DeepEqual(t.Declared, spec.Declared)
	sameReport := t.pool != nil && sameNodes && reflect.DeepEqual(t.Classes, spec.Classes)
	if sameReport && sameTerms && t.Preference == spec.Preference {
		return
	}
	t.Target = spec
	if !sameReport {
		pool := nodes.NewPool(spec.Capacity, spec.Declared)
		pool.Classes = spec.Classes
		if t.pool == nil || !t.pool.SameNodes(pool) {
			e.nodesChanged()
		}
		e.withdrawClaimsOn(t)
		earlier := t.pool
		t.replacePool(pool)
		if earlier != nil {
			t.renumberBookings(earlier)
			e.renumberClaims(t, earlier)
		}
	}
	f.reorder(t)
	e.roomFreed(t)
}

// RemoveTarget forgets a target. The jobs on it keep their quota until they are released.
func (e *Engine) RemoveTarget(name string) {
	t := e.fleet.targets[name]
	if t == nil || t.pool == nil {
		return
	}
	e.withdrawClaimsOn(t)
	for len(t.bookings) > 0 {
		e.cancel(t.bookings[0].bid)
	}
	e.fleet.byLoad.remove(t)
	t.Target, t.pool, t.credited = Target{Name: name}, nil, nil
	for h := range t.holdings {
		h.seats = nil
	}
	e.fleet.tidy(t)
	e.nodesChanged()
}

func (e *Engine) nodesChanged() {
	e.fleet.edition++
	e.reviewAll, e.reviewClaims = true, true
}

func (e *Engine) roomFreed(t *target) {
	e.fleet.grow(t)
	e.doubtBookings(t.bookings)
	e.reviewClaims = true
}

// grow notes that what did not fit on a target may fit now.
func (f *fleet) grow(t *target) {
	f.clock++
	t.grewAt, t.refused = f.clock, nil
	if !slices.Contains(f.grown, t) {
		f.grown = append(f.grown, t)
	}
}

func (f *fleet) targetNamed(name string) *target {
	t := f.targets[name]
	if t == nil {
		t = &target{
			Target:   Target{Name: name},
			booked:   map[int32]*bookedNode{},
			claimed:  map[int32]int{},
			avoided:  map[uint64][]nodes.Named{},
			arriving: sets.New[*holding](),
			holdings: sets.New[*holding](),
			unseated: sets.New[*holding](),
		}
		f.targets[name] = t
	}
	return t
}

func (f *fleet) tidy(t *target) {
	if t.pool == nil && len(t.holdings) == 0 {
		delete(f.targets, t.Name)
	}
}

// reorder is called after a target's load changed.
func (f *fleet) reorder(t *target) {
	if t.pool != nil {
		f.byLoad.remove(t)
		t.load, t.preference = t.pool.Load(), t.Preference
		f.byLoad.insert(t)
	}
}

func (t *target) replacePool(pool *nodes.Pool) {
	earlier := t.credited
	t.pool, t.credited, t.admittedAt = pool, map[string]credit{}, 0
	holdings := t.inSeatingOrder(t.holdings)
	for _, h := range holdings {
		t.credit(h.assignment, credit{demand: h.demand})
	}
	// A report may have been on its way when a job was released.
	for assignment, c := range earlier {
		if !c.final {
			t.credit(assignment, credit{demand: c.demand, final: true})
		}
	}
	// Pods that are bound come first, so that the others are not seated in their room.
	for _, h := range holdings {
		h.seats = pool.Listed(h.assignment, h.demand)
		if t.arriving.Has(h) && len(h.seats) >= h.pods() {
			t.arriving.Delete(h)
		}
		pool.Take(h.demand, h.seats)
	}
	for _, h := range holdings {
		t.reseat(h)
	}
}

func (t *target) credit(assignment string, c credit) {
	if earlier, done := t.credited[assignment]; done {
		if earlier.demand == c.demand || c.final {
			return
		}
		// The pods have turned out to be of another size, and that is what the report has counted.
		t.pool.Credit(earlier.demand, t.pool.Listed(assignment, earlier.demand), -1)
	}
	if listed := t.pool.Listed(assignment, c.demand); len(listed) > 0 {
		t.credited[assignment] = c
		t.pool.Credit(c.demand, listed, +1)
	}
}

// reseat moves a job's pods to where the report lists them, and the rest to where there is room.
func (t *target) reseat(h *holding) {
	if t.pool == nil {
		return
	}
	t.credit(h.assignment, credit{demand: h.demand})
	t.pool.Give(h.demand, h.seats)
	var complete bool
	h.seats, complete = t.pool.Settle(h.demand, t.pool.Listed(h.assignment, h.demand))
	t.pool.Take(h.demand, h.seats)
	if complete {
		t.unseated.Delete(h)
	} else {
		t.unseated.Insert(h)
	}
}

// seatUnseated gives freed room to the admitted pods that are without.
func (f *fleet) seatUnseated() {
	for _, t := range f.grown {
		if len(t.unseated) == 0 {
			continue
		}
		for _, h := range t.inSeatingOrder(t.unseated) {
			t.reseat(h)
		}
		// Moving pods about can free room, too.
		f.grow(t)
		f.reorder(t)
	}
}

// inSeatingOrder puts first the jobs for which nodes have been emptied. An older job that the report does not list may
// have lost its pods already. Seated on one of those nodes, it would let other jobs in there.
func (t *target) inSeatingOrder(holdings sets.Set[*holding]) []*holding {
	var arriving, others []*holding
	for _, h := range oldestFirst(holdings) {
		if t.arriving.Has(h) {
			arriving = append(arriving, h)
		} else {
			others = append(others, h)
		}
	}
	return append(arriving, others...)
}

func oldestFirst(holdings sets.Set[*holding]) []*holding {
	return slices.SortedFunc(maps.Keys(holdings), func(a, b *holding) int {
		return cmp.Or(a.since.Compare(b.since), strings.Compare(a.id, b.id))
	})
}
