package nodes

import (
	"slices"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// Find returns seats for all the pods in the room that is free. It does not take them.
func (p *Pool) Find(d *Demand) ([]Seat, bool) {
	return p.find(d, p.free, p.spare)
}

// FitsEmpty reports whether the pods would fit if the nodes ran nothing else.
func (p *Pool) FitsEmpty(d *Demand) bool {
	_, fits := p.find(d, p.empty, p.whole)
	return fits
}

func (p *Pool) find(d *Demand, free, total []int64) ([]Seat, bool) {
	for _, set := range d.Sets {
		for _, request := range set.Requests {
			column, offered := p.columns[request.Resource]
			if set.Count > 0 && (!offered || amount.Times(request.Amount, set.Count) > total[column]) {
				return nil, false
			}
		}
	}
	s := p.newSeating(d, free)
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
	s := p.newSeating(d, p.free)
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
		complete = s.fill(i, set.match.nodes) && complete
	}
	seats = s.seats
	s.undo(0)
	return seats, complete
}

// seating is a search for seats. It draws on free as it goes, and must be undone.
type seating struct {
	free  []int64
	width int
	job   rules
	sets  []seatedSet
	seats []Seat
}

type seatedSet struct {
	missing int32
	needs   []need
	// unoffered is true if the pods need a resource that no node has.
	unoffered bool
	match     *match
	rules     rules
}

type need struct {
	column int
	amount int64
}

func (p *Pool) newSeating(d *Demand, free []int64) seating {
	s := seating{free: free, width: len(p.columns), job: p.newRules(d.Spread), sets: make([]seatedSet, len(d.Sets))}
	for i, set := range d.Sets {
		seated := seatedSet{missing: max(set.Count, 0), needs: make([]need, 0, len(set.Requests)), match: p.match(set.Filter), rules: p.newRules(set.Spread)}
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
		failed := slices.IndexFunc(order, func(i int) bool { return !s.seatSet(i, within) })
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
	for _, node := range nodes {
		row := s.row(node)
		if !hasRoom(row, set.needs) || !set.match.accepts[node] || !s.job.allow(node) || !set.rules.allow(node) {
			continue
		}
		count := int64(set.missing)
		if s.job.apart != nil || set.rules.apart != nil {
			count = 1
		}
		for _, n := range set.needs {
			count = min(count, row[n.column]/n.amount)
		}
		s.add(Seat{Node: node, Set: int32(i), Count: int32(count)})
		if set.missing == 0 {
			return true
		}
	}
	return false
}

func hasRoom(row []int64, needs []need) bool {
	for _, n := range needs {
		if row[n.column] < n.amount {
			return false
		}
	}
	return true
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
