package nodes

import "slices"

// Room has an amount for each of a pool's resources.
type Room []int64

// Bounds narrow a search for seats.
type Bounds struct {
	// Kept, which may be nil, returns how much of a node's free room must stay free, or nil. A node that is closed is not used at all.
	Kept func(node int32) (kept Room, isClosed bool)
	// First lists nodes to try before the others.
	First []int32
}

// leavesKept takes the most pods that could land on the node. The cluster's scheduler picks the nodes, and can be told
// only to use one or not.
func (s *seating) leavesKept(set *seatedSet, node int32, pods int64) bool {
	if s.Kept == nil {
		return true
	}
	kept, isClosed := s.Kept(node)
	if isClosed || kept == nil {
		return !isClosed
	}
	first := int(node) * s.width
	return !slices.ContainsFunc(set.needs, func(n need) bool {
		room := s.free[first+n.column] + at(set.evictable, first+n.column)
		return room-pods*n.amount < kept[n.column]
	})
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
