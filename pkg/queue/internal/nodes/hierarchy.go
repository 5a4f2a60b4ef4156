package nodes

import (
	"fmt"
	"slices"
)

// hierarchy is the nodes as a tree of domains, such as blocks, their racks and their hosts. A node that lacks one
// of the labels is not in it.
type hierarchy struct {
	levels []string
	// byDepth has the root alone, and then each level's domains in the order of their labels.
	byDepth [][]*domain
	leafOf  []*domain
	size    int
}

// domain is the nodes that agree in the labels of the first levels.
type domain struct {
	hierarchy *hierarchy
	// id follows the order of the labels. depth counts them.
	id, depth int
	value     string
	parent    *domain
	children  []*domain
	// nodes is empty unless it is of the lowest level.
	nodes []int32
}

// reportedLevels returns the levels above the first whose label the report leaves out.
func (p *Pool) reportedLevels(levels []string) []string {
	if i := slices.Index(levels, p.firstOmitted(levels)); i >= 0 {
		return levels[:i]
	}
	return levels
}

func (p *Pool) hierarchy(levels []string) *hierarchy {
	key := fmt.Sprintf("%q", levels)
	if p.hierarchies[key] == nil {
		if len(p.hierarchies) == maxCached {
			clear(p.hierarchies)
		}
		p.hierarchies[key] = p.newHierarchy(p.reportedLevels(levels))
	}
	return p.hierarchies[key]
}

func (p *Pool) newHierarchy(levels []string) *hierarchy {
	type member struct {
		node   int32
		values []string
	}
	var members []member
	for node := range p.size {
		m := member{node: node}
		for _, key := range levels {
			if value, labelled := p.label(node, key); labelled {
				m.values = append(m.values, value)
			}
		}
		if len(m.values) == len(levels) {
			members = append(members, m)
		}
	}
	slices.SortStableFunc(members, func(a, b member) int { return slices.Compare(a.values, b.values) })

	h := &hierarchy{levels: levels, byDepth: make([][]*domain, len(levels)+1), leafOf: make([]*domain, p.size)}
	root := h.add(nil, "")
	for _, m := range members {
		d := root
		for _, value := range m.values {
			if last := len(d.children) - 1; last >= 0 && d.children[last].value == value {
				d = d.children[last]
			} else {
				d = h.add(d, value)
			}
		}
		d.nodes = append(d.nodes, m.node)
		h.leafOf[m.node] = d
	}
	return h
}

func (h *hierarchy) add(parent *domain, value string) *domain {
	d := &domain{hierarchy: h, id: h.size, value: value, parent: parent}
	if parent != nil {
		d.depth = parent.depth + 1
		parent.children = append(parent.children, d)
	}
	h.size++
	h.byDepth[d.depth] = append(h.byDepth[d.depth], d)
	return d
}

func (h *hierarchy) root() *domain { return h.byDepth[0][0] }

// has is true of every node for a nil domain.
func (d *domain) has(node int32) bool {
	return d == nil || d.hierarchy.leafOf[node].at(d.depth) == d
}

// at returns the domain of some depth that this one, which may be nil, is or lies in.
func (d *domain) at(depth int) *domain {
	for d != nil && d.depth > depth {
		d = d.parent
	}
	return d
}

// labels is nil for the root.
func (d *domain) labels() map[string]string {
	var labels map[string]string
	for ; d.parent != nil; d = d.parent {
		if labels == nil {
			labels = map[string]string{}
		}
		labels[d.hierarchy.levels[d.depth-1]] = d.value
	}
	return labels
}
