package nodes

import "slices"

// Room has an amount for each of a pool's resources.
type Room []int64

// Bounds narrow a search for seats.
type Bounds struct {
	// Guard may be nil.
	Guard func(node int32) Guard
	// First lists nodes to try before the others.
	First []int32
}

// Guard is what a search must leave of one node.
type Guard struct {
	// IsClosed leaves all of it.
	IsClosed bool
	// Kept, which may be nil, is how much of its free room must stay free.
	Kept Room
	// IsLax counts on the cluster's scheduler to put no more pods there than the search does. That cannot be enforced,
	// so otherwise the node is used only if all the pods that could land there would leave enough.
	IsLax bool
	// HidesRoom means that more is free there than the search can see, so that all the pods could land there.
	HidesRoom bool
}

// withinGuard takes the number of a set's pods that fit on a node, and returns how many of them may go there.
func (s *seating) withinGuard(set *seatedSet, node int32, pods int64) int64 {
	if s.Guard == nil {
		return pods
	}
	guard := s.Guard(node)
	if guard.IsClosed {
		return 0
	}
	allowed, first := pods, int(node)*s.width
	for _, n := range set.needs {
		room := s.free[first+n.column] + at(set.evictable, first+n.column) - at(guard.Kept, n.column)
		allowed = min(allowed, max(room, 0)/n.amount)
	}
	couldLand := min(pods, int64(set.Count))
	if guard.HidesRoom && s.job.apart == nil && set.rules.apart == nil {
		couldLand = int64(set.Count)
	}
	// Whatever could land there must also be entered there, or the next job would count on the same room.
	isGuarded := guard.HidesRoom || guard.Kept != nil && !guard.IsLax
	if isGuarded && min(allowed, int64(set.missing)) < couldLand {
		return 0
	}
	return allowed
}

// IsMostOf reports whether some room is at least half of a node, in any resource.
func (p *Pool) IsMostOf(node int32, room Room) bool {
	for column, amount := range room {
		if amount > 0 && 2*amount >= p.empty[int(node)*len(p.columns)+column] {
			return true
		}
	}
	return false
}

// UsedOn returns what the seats take of one node.
func (p *Pool) UsedOn(node int32, d *Demand, seats []Seat) Room {
	used := make(Room, len(p.columns))
	for _, seat := range seats {
		if seat.Node != node {
			continue
		}
		for _, request := range d.Sets[seat.Set].Requests {
			if column, offered := p.columns[request.Resource]; offered {
				used[column] += int64(seat.Count) * request.Amount
			}
		}
	}
	return used
}

// Lack returns, for each node that could take one more of the pods, the part of a pod that it lacks the room for.
func (p *Pool) Lack(d *Demand) map[int32]float64 {
	lacks := map[int32]float64{}
	now := p.newSeating(d, p.asItIs())
	empty := p.newSeating(d, ground{free: p.empty})
	for i := range now.sets {
		set := &now.sets[i]
		for _, node := range set.match.nodes {
			wanted := now.podsThatFit(set, node, maxPerNode) + 1
			if empty.podsThatFit(&empty.sets[i], node, wanted) < wanted {
				continue
			}
			var lack float64
			for _, n := range set.needs {
				lack = max(lack, float64(wanted)-float64(now.row(node)[n.column])/float64(n.amount))
			}
			if least, known := lacks[node]; !known || lack < least {
				lacks[node] = lack
			}
		}
	}
	return lacks
}

// Excludes reports whether exclusive placement could keep the pods of two jobs apart.
func (d *Demand) Excludes(other *Demand) bool {
	applies := func(set Set) bool { return set.Exclusion.Applies }
	isExclusive := func(set Set) bool { return set.Exclusion.TopologyKey != "" }
	bothApply := slices.ContainsFunc(d.Sets, applies) && slices.ContainsFunc(other.Sets, applies)
	return bothApply && (slices.ContainsFunc(d.Sets, isExclusive) || slices.ContainsFunc(other.Sets, isExclusive))
}
