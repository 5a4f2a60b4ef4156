package nodes

import (
	"cmp"
	"slices"
)

// Mode is how closely a set's pods must lie together.
type Mode int

const (
	// Anywhere knows of no topology.
	Anywhere Mode = iota
	// Unconstrained pods fill the gaps that others have left.
	Unconstrained
	// Preferred pods take one domain of their level, or else of the lowest above it that will do.
	Preferred
	// Required pods take one domain of their level.
	Required
)

// Topology is what a set asks of a hierarchy of nodes.
type Topology struct {
	Mode Mode
	// Levels are the keys of node labels, the widest first. Level is an index of them.
	Levels []string
	Level  int
	// Group is empty, or the same for the sets that share their domain.
	Group string
}

// groupWith returns the sets that share a domain with one, the largest first.
func (d *Demand) groupWith(set int) []int {
	var group []int
	name := d.Sets[set].Topology.Group
	for i := range d.Sets {
		if i == set || name != "" && d.Sets[i].Topology.Group == name {
			group = append(group, i)
		}
	}
	slices.SortStableFunc(group, func(a, b int) int { return cmp.Compare(d.Sets[b].Count, d.Sets[a].Count) })
	return group
}

// fitting is a search for a group's domain.
type fitting struct {
	*seating
	// room counts, by a domain's id, the pods of one set that it would take.
	room []int64
}

// seatInTopology seats a set, and the others of its group, in the tightest domain that takes them all.
func (s *seating) seatInTopology(i int, nodes []int32) bool {
	if s.sets[i].Topology.Mode == Anywhere || s.sets[i].missing == 0 {
		return s.seatSet(i, nodes)
	}
	group := s.demand.groupWith(i)
	largest := &s.sets[group[0]]
	asked := largest.Topology
	h := s.pool.hierarchy(asked.Levels)
	f := fitting{s, make([]int64, h.size)}
	largest.within = nil
	f.measure(largest, h.root())
	if asked.Mode == Unconstrained {
		return f.fillGaps(i, h, nodes)
	}

	shallowest := 0
	if asked.Mode == Required {
		shallowest = asked.Level + 1
	}
	for depth := min(asked.Level+1, len(h.levels)); depth >= shallowest; depth-- {
		for _, d := range f.tightestFirst(h.byDepth[depth], int64(largest.missing)) {
			if s.seatGroup(group, d, nodes) {
				return true
			}
		}
	}
	return false
}

// measure fills in the room of a domain and of those below it.
func (f fitting) measure(set *seatedSet, d *domain) int64 {
	var room int64
	for _, node := range d.nodes {
		room += f.roomOn(set, node)
	}
	for _, child := range d.children {
		room += f.measure(set, child)
	}
	f.room[d.id] = room
	return room
}

// tightestFirst returns the domains that take at least some pods.
func (f fitting) tightestFirst(domains []*domain, pods int64) []*domain {
	var large []*domain
	for _, d := range domains {
		if f.room[d.id] >= pods {
			large = append(large, d)
		}
	}
	slices.SortFunc(large, func(a, b *domain) int { return cmp.Or(cmp.Compare(f.room[a.id], f.room[b.id]), a.id-b.id) })
	return large
}

// seatGroup tries the largest set first and then last, since a leader may need the one node that it could take.
func (s *seating) seatGroup(group []int, d *domain, nodes []int32) bool {
	f := fitting{s, make([]int64, d.hierarchy.size)}
	failsToSeat := func(i int) bool {
		set := &s.sets[i]
		set.within = d
		f.measure(set, d)
		set.first = f.pack(d, int64(set.missing))
		return !s.seatSet(i, nodes)
	}
	before := len(s.seats)
	order := slices.Clone(group)
	for range min(len(group), 2) {
		if !slices.ContainsFunc(order, failsToSeat) {
			return true
		}
		s.undo(before)
		slices.Reverse(order)
	}
	return false
}

// pack returns nodes for some pods, in as few domains of each level as it can.
func (f fitting) pack(d *domain, pods int64) []int32 {
	chosen := []*domain{d}
	for len(chosen) > 0 && len(chosen[0].children) > 0 {
		var children []*domain
		for _, parent := range chosen {
			children = append(children, parent.children...)
		}
		chosen = f.fewest(children, pods)
	}
	return nodesOf(chosen)
}

// fewest takes the roomiest domains whole, and the tightest for the pods that are left.
func (f fitting) fewest(domains []*domain, pods int64) []*domain {
	slices.SortFunc(domains, func(a, b *domain) int { return cmp.Or(cmp.Compare(f.room[b.id], f.room[a.id]), a.id-b.id) })
	for i, d := range domains {
		if f.room[d.id] >= pods {
			return append(domains[:i], f.tightestFirst(domains[i:], pods)[0])
		}
		pods -= f.room[d.id]
	}
	return domains
}

// fillGaps takes the tightest of the smallest domains that has room for all the pods, or else the fullest first.
func (f fitting) fillGaps(i int, h *hierarchy, nodes []int32) bool {
	set, leaves := &f.sets[i], h.byDepth[len(h.levels)]
	set.first = nodesOf(f.tightestFirst(leaves, int64(set.missing)))
	if len(set.first) == 0 {
		set.first = nodesOf(f.tightestFirst(leaves, 1))
	}
	// A node that does not exist yet is in no domain, and comes last.
	if !slices.ContainsFunc(f.pool.groups, func(g group) bool { return g.declared }) {
		set.within = h.root()
	}
	return f.seatSet(i, nodes)
}

func nodesOf(domains []*domain) []int32 {
	var nodes []int32
	for _, d := range domains {
		nodes = append(nodes, d.nodes...)
	}
	return nodes
}

// domainOf returns the smallest domain, no smaller than a set has asked for, that holds its group's seats.
func (p *Pool) domainOf(d *Demand, seats []Seat, set int) *domain {
	group := d.groupWith(set)
	asked := d.Sets[group[0]].Topology
	h := p.hierarchy(asked.Levels)
	var common *domain
	for _, seat := range seats {
		if asked.Mode == Unconstrained || !slices.Contains(group, int(seat.Set)) {
			continue
		}
		common = cmp.Or(common, h.leafOf[seat.Node].at(asked.Level+1))
		for !common.has(seat.Node) {
			common = common.parent
		}
	}
	return cmp.Or(common, h.root())
}

// Slack is how badly some seats suit the topology that their pods ask for.
type Slack struct {
	// levels counts those by which the pods' domains are wider than they prefer, and pods what else would fit in there.
	levels int
	pods   int64
}

// Compare puts the better fit first.
func (s Slack) Compare(other Slack) int {
	return cmp.Or(cmp.Compare(s.levels, other.levels), cmp.Compare(s.pods, other.pods))
}

// SlackOf takes seats that were found, and not yet taken.
func (p *Pool) SlackOf(d *Demand, seats []Seat) (slack Slack) {
	for i, set := range d.Sets {
		if set.Topology.Mode < Preferred || set.Count <= 0 {
			continue
		}
		s, within := p.newSeating(d, p.asItIs()), p.domainOf(d, seats, i)
		f := fitting{&s, make([]int64, within.hierarchy.size)}
		slack.levels += set.Topology.Level + 1 - within.depth
		slack.pods += f.measure(&s.sets[i], within) - int64(set.Count)
	}
	return slack
}

// Domains returns a test for each of the domains in which the first set that requires one might run.
func (p *Pool) Domains(d *Demand) (tests []func(node int32) bool) {
	i := slices.IndexFunc(d.Sets, func(set Set) bool { return set.Topology.Mode == Required })
	if i < 0 {
		return nil
	}
	asked := d.Sets[i].Topology
	if h := p.hierarchy(asked.Levels); asked.Level < len(h.levels) {
		for _, domain := range h.byDepth[asked.Level+1] {
			tests = append(tests, domain.has)
		}
	}
	return tests
}
