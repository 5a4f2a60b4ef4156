package nodes

import "slices"

// Exclusion is how pods stand to JobSet's exclusive placement.
type Exclusion struct {
	// Applies is false for pods that may go anywhere, and keep nobody away.
	Applies bool
	// TopologyKey is empty unless the pods need domains to themselves, each for PodsPerDomain of them.
	TopologyKey   string
	PodsPerDomain int32
}

// mark is what a JobSet's pod leaves on its node. Only pods of one priority keep each other away.
type mark struct {
	priority int32
	// topologyKey is empty in the mark that each of them leaves. An exclusive pod leaves a second one, with its key.
	topologyKey string
}

func marksOf(priority int32, e Exclusion) []mark {
	switch {
	case !e.Applies:
		return nil
	case e.TopologyKey == "":
		return []mark{{priority, ""}}
	default:
		return []mark{{priority, ""}, {priority, e.TopologyKey}}
	}
}

// occupancy counts each mark, node by node.
type occupancy map[mark][]int32

func (p *Pool) occupy(o occupancy, marks []mark, node, pods int32) {
	for _, m := range marks {
		if o[m] == nil {
			o[m] = make([]int32, p.size)
		}
		o[m][node] += pods
	}
}

// barredFor returns the nodes in the domains that exclusive pods keep from a set, or nil if there are none.
func (s *seating) barredFor(set *seatedSet) (barred []bool) {
	for m, pods := range s.occupied {
		if len(set.marks) == 0 || m.topologyKey == "" || m.priority != set.marks[0].priority {
			continue
		}
		for _, members := range s.pool.topology(m.topologyKey).members {
			if !hasAny(pods, members) {
				continue
			}
			if barred == nil {
				barred = make([]bool, s.pool.size)
			}
			for _, node := range members {
				barred[node] = true
			}
		}
	}
	return barred
}

func hasAny(pods []int32, nodes []int32) bool {
	return pods != nil && slices.ContainsFunc(nodes, func(node int32) bool { return pods[node] > 0 })
}

// seatExclusive gives each Job of a set a domain that has no JobSet's pod, and reports whether all got one.
func (s *seating) seatExclusive(i int) bool {
	set := &s.sets[i]
	// Domains do not overlap, so the set's own seats bar none that is still to be tried.
	set.barred = s.barredFor(set)
	for _, members := range s.pool.topology(set.exclusion.TopologyKey).members {
		before := len(s.seats)
		if set.missing > 0 && !hasAny(s.occupied[set.marks[0]], members) && !s.fillSome(i, members, set.exclusion.PodsPerDomain) {
			s.undo(before)
		}
	}
	return set.missing == 0
}

// settleExclusive completes the domains that a set's listed pods are in, and then seats its other Jobs.
func (s *seating) settleExclusive(i int) bool {
	set := &s.sets[i]
	domains := s.pool.topology(set.exclusion.TopologyKey)
	seated := map[int32]int32{}
	for _, seat := range s.seats {
		if domain := domains.domainOf[seat.Node]; int(seat.Set) == i && domain != noDomain {
			seated[domain] += seat.Count
		}
	}
	for domain, members := range domains.members {
		if pods := seated[int32(domain)]; pods > 0 {
			s.fillSome(i, members, set.exclusion.PodsPerDomain-pods)
		}
	}
	return s.seatExclusive(i)
}

// fillSome is fill for at most some of the missing pods.
func (s *seating) fillSome(i int, nodes []int32, most int32) bool {
	set := &s.sets[i]
	later := set.missing - max(0, min(most, set.missing))
	set.missing -= later
	defer func() { set.missing += later }()
	return s.fill(i, nodes)
}
