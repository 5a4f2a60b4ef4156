package nodes

import (
	"slices"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// Find returns seats for all the pods in the room that is free. It does not take them.
func (p *Pool) Find(d *Demand) ([]Seat, bool) {
	return p.find(d, p.asItIs())
}

// FindWithin is Find for pods that may not use all of that room.
func (p *Pool) FindWithin(d *Demand, bounds Bounds) ([]Seat, bool) {
	g := p.asItIs()
	g.Bounds = bounds
	return p.find(d, g)
}

// FitsEmpty reports whether the pods would fit if the nodes ran nothing else.
func (p *Pool) FitsEmpty(d *Demand) bool {
	_, fits := p.find(d, ground{free: p.empty, total: p.whole, occupied: occupancy{}})
	return fits
}

// ground is the state of the nodes that a search starts from.
type ground struct {
	free, total []int64
	occupied    occupancy
	// hasOthers is false if there are no pods to evict.
	hasOthers bool
	Bounds
}

func (p *Pool) asItIs() ground {
	return ground{free: p.free, total: p.spare, occupied: p.occupied, hasOthers: true}
}

func (p *Pool) find(d *Demand, g ground) ([]Seat, bool) {
	for i, set := range d.Sets {
		evictable := p.evictableFor(&d.Sets[i]).total
		for _, request := range set.Requests {
			column, offered := p.columns[request.Resource]
			if set.Count > 0 && (!offered || amount.Times(request.Amount, set.Count) > g.total[column]+at(evictable, column)) {
				return nil, false
			}
		}
	}
	s := p.newSeating(d, g)
	if !s.seatAll() {
		return nil, false
	}
	seats := s.seats
	s.undo(0)
	return seats, true
}

// Settle returns seats for a job that is already admitted, whether or not it fits. The pods that
// the report lists stay where they are, and the others get what room there is. It does not take the
// seats, and reports whether every pod has one.
func (p *Pool) Settle(d *Demand, listed []Seat) (seats []Seat, complete bool) {
	if len(listed) == 0 {
		if seats, fits := p.Find(d); fits {
			return seats, true
		}
	}
	s := p.newSeating(d, p.asItIs())
	for _, seat := range listed {
		switch set := &s.sets[seat.Set]; {
		case set.missing == 0:
		case seat.Node == v1alpha1.UnreportedNode:
			set.missing--
		default:
			s.add(seat)
		}
	}
	complete = true
	for i := range s.sets {
		set := &s.sets[i]
		for _, seat := range s.seats {
			s.job.stayWith(seat.Node)
			if int(seat.Set) == i {
				set.rules.stayWith(seat.Node)
			}
		}
		if set.exclusion.TopologyKey != "" {
			complete = s.settleExclusive(i) && complete
		} else {
			set.barred = s.barredFor(set)
			complete = s.fill(i, set.match.nodes) && complete
		}
	}
	seats = s.seats
	s.undo(0)
	return seats, complete
}

// seating is a search for seats. It draws on free as it goes, and must be undone.
type seating struct {
	ground
	pool   *Pool
	demand *Demand
	width  int
	job    rules
	sets   []seatedSet
	seats  []Seat
}

type seatedSet struct {
	*Set
	missing int32
	needs   []need
	// unoffered is true if the pods need a resource that no node has.
	unoffered bool
	match     *match
	rules     rules
	// evictable is nil, or has a row for each node, like free.
	evictable []int64

	exclusion Exclusion
	marks     []mark
	// barred is nil, or says of each node whether another's exclusive domain has it.
	barred []bool

	// first is the nodes to try before the others, and within is nil or the only domain to use.
	first  []int32
	within *domain
}

type need struct {
	column int
	amount int64
}

func (p *Pool) newSeating(d *Demand, g ground) seating {
	s := seating{ground: g, pool: p, demand: d, width: len(p.columns), job: p.newRules(d.Spread), sets: make([]seatedSet, len(d.Sets))}
	for i, set := range d.Sets {
		seated := seatedSet{Set: &d.Sets[i], first: g.First, missing: max(set.Count, 0), needs: make([]need, 0, len(set.Requests)), match: p.match(set.Filter), rules: p.newRules(set.Spread)}
		if g.hasOthers {
			seated.evictable = p.evictableFor(&d.Sets[i]).room
		}
		if set.Exclusion.Applies {
			seated.exclusion = set.Exclusion
			seated.marks = marksOf(p.priorityOf(&d.Sets[i]).Value, set.Exclusion)
		}
		for _, request := range set.Requests {
			if column, offered := p.columns[request.Resource]; offered {
				seated.needs = append(seated.needs, need{column, request.Amount})
			} else {
				seated.unoffered = true
			}
		}
		s.sets[i] = seated
	}
	return s
}

// seatAll seats the sets one after the other, each on the first nodes that have room. A set that is
// crowded out goes first in the next try. Packing is NP-hard, so this can miss a very tight fit.
func (s *seating) seatAll() bool {
	order := make([]int, len(s.sets))
	for i := range order {
		order[i] = i
	}
	if s.job.together == nil || !slices.ContainsFunc(s.sets, func(set seatedSet) bool { return set.missing > 0 }) {
		return s.seatInSomeOrder(order, nil)
	}
	for domain, members := range s.job.together.members {
		s.job.domain = int32(domain)
		if s.seatInSomeOrder(order, members) {
			return true
		}
	}
	return false
}

func (s *seating) seatInSomeOrder(order []int, within []int32) bool {
	for range max(len(order), 1) {
		failed := slices.IndexFunc(order, func(i int) bool { return !s.seatInTopology(i, within) })
		if failed < 0 {
			return true
		}
		s.undo(0)
		if failed == 0 {
			break
		}
		set := order[failed]
		copy(order[1:], order[:failed])
		order[0] = set
	}
	return false
}

// seatSet seats one set on the given nodes, or on any if there are none.
func (s *seating) seatSet(i int, within []int32) bool {
	set := &s.sets[i]
	if set.exclusion.TopologyKey != "" {
		return s.seatExclusive(i)
	}
	set.barred = s.barredFor(set)
	if set.rules.together == nil || set.missing == 0 {
		if within == nil {
			within = set.match.nodes
		}
		return s.fill(i, within)
	}
	before := len(s.seats)
	for domain, members := range set.rules.together.members {
		set.rules.domain = int32(domain)
		if s.fill(i, members) {
			return true
		}
		s.undo(before)
	}
	return false
}

// fill seats as many of a set's missing pods as the nodes take, and reports whether that was all.
func (s *seating) fill(i int, nodes []int32) bool {
	set := &s.sets[i]
	if set.missing == 0 || set.unoffered {
		return set.missing == 0
	}
	if set.first == nil {
		set.first = s.pool.preferredBy(set.Steering)
	}
	for _, node := range set.first {
		if _, isAmong := slices.BinarySearch(nodes, node); isAmong && s.fillNode(i, node) {
			return true
		}
	}
	for _, node := range nodes {
		if s.podsThatFit(set, node, 1) > 0 && s.fillNode(i, node) {
			return true
		}
	}
	return false
}

// fillNode is fill for one node.
func (s *seating) fillNode(i int, node int32) bool {
	set := &s.sets[i]
	if count := min(s.roomOn(set, node), int64(set.missing)); count > 0 {
		s.add(Seat{Node: node, Set: int32(i), Count: int32(count)})
	}
	return set.missing == 0
}

// roomOn counts the pods like a set's that a node would take.
func (s *seating) roomOn(set *seatedSet, node int32) int64 {
	count := s.podsThatFit(set, node, maxPerNode)
	if count == 0 || !s.mayUse(set, node) {
		return 0
	}
	if s.job.apart != nil || set.rules.apart != nil {
		count = 1
	}
	return s.withinGuard(set, node, count)
}

func (s *seating) mayUse(set *seatedSet, node int32) bool {
	isAllowed := set.match.accepts[node] && s.job.allow(node) && set.rules.allow(node) && !at(set.barred, int(node))
	return isAllowed && set.within.has(node) && s.pool.obeys(set.Steering, node)
}

// podsThatFit counts by resources alone, up to a limit.
func (s *seating) podsThatFit(set *seatedSet, node int32, limit int64) int64 {
	first, count := int(node)*s.width, limit
	for _, n := range set.needs {
		room := s.free[first+n.column] + at(set.evictable, first+n.column)
		if room < n.amount {
			return 0
		}
		count = min(count, room/n.amount)
	}
	return count
}

// at takes a nil list for one of zeros.
func at[T any](list []T, i int) (value T) {
	if list == nil {
		return value
	}
	return list[i]
}

func (s *seating) row(node int32) []int64 {
	return s.free[int(node)*s.width:][:s.width]
}

func (s *seating) add(seat Seat) {
	s.seats = append(s.seats, seat)
	s.book(seat, seat.Count)
}

// undo takes back all but the first seats.
func (s *seating) undo(keep int) {
	for _, seat := range s.seats[keep:] {
		s.book(seat, -seat.Count)
	}
	s.seats = s.seats[:keep]
}

func (s *seating) book(seat Seat, pods int32) {
	set, row := &s.sets[seat.Set], s.row(seat.Node)
	set.missing -= pods
	for _, n := range set.needs {
		row[n.column] -= int64(pods) * n.amount
	}
	s.pool.occupy(s.occupied, set.marks, seat.Node, pods)
	s.job.count(seat.Node, pods)
	set.rules.count(seat.Node, pods)
}

// rules applies a Spread. A node that lacks one of its labels is not used.
type rules struct {
	apart, together *topology
	// pods counts the seated pods in each domain of apart.
	pods map[int32]int32
	// domain is the one domain of together to use, once it is chosen.
	domain int32
}

func (p *Pool) newRules(spread Spread) rules {
	r := rules{apart: p.topology(spread.OnePodPer), together: p.topology(spread.ColocateOn), domain: noDomain}
	if r.apart != nil {
		r.pods = map[int32]int32{}
	}
	return r
}

func (r *rules) allow(node int32) bool {
	if r.apart != nil {
		if domain := r.apart.domainOf[node]; domain == noDomain || r.pods[domain] > 0 {
			return false
		}
	}
	return r.together == nil || r.domain == noDomain || r.together.domainOf[node] == r.domain
}

func (r *rules) count(node, pods int32) {
	if r.apart != nil {
		r.pods[r.apart.domainOf[node]] += pods
	}
}

func (r *rules) stayWith(node int32) {
	if r.together != nil && r.domain == noDomain {
		r.domain = r.together.domainOf[node]
	}
}
