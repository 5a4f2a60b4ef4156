package nodes

import (
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// maxSteered bounds each list that goes into a pod's affinity.
const maxSteered = 1000

// Steer returns what makes the cluster's scheduler follow the seats of one set, and keep off those of some nodes on
// which it has none. It returns nil if nothing need be said.
func (p *Pool) Steer(d *Demand, seats []Seat, set int, avoid []Named) *v1alpha1.Steering {
	var steering v1alpha1.Steering
	if d.Sets[set].Topology.Mode != Anywhere {
		steering.Domain = p.domainOf(d, seats, set).labels()
		steering.Prefer = p.packing(d, seats, set)
	}
	if len(avoid) > 0 {
		steering.Avoid = p.hostNames(d, seats, set, avoid)
	}
	if steering.Domain == nil && steering.Prefer == nil && steering.Avoid == nil {
		return nil
	}
	return &steering
}

// Named is a node with a host name.
type Named struct {
	number int32
	name   string
}

// Named returns those of some nodes that have a name, each once, in the order of their names.
func (p *Pool) Named(nodes []int32) []Named {
	isWanted := make([]bool, p.size)
	for _, node := range nodes {
		isWanted[node] = true
	}
	named := make([]Named, 0, min(len(nodes), int(p.size)))
	for _, node := range p.byName() {
		if isWanted[node.number] {
			named = append(named, node)
		}
	}
	return named
}

// byName returns all the nodes that have a name, in the order of their names.
func (p *Pool) byName() []Named {
	if p.named != nil {
		return p.named
	}
	p.named = make([]Named, 0, p.size)
	for node := range p.size {
		if name, isNamed := p.label(node, corev1.LabelHostname); isNamed {
			p.named = append(p.named, Named{node, name})
		}
	}
	slices.SortStableFunc(p.named, func(a, b Named) int { return strings.Compare(a.name, b.name) })
	return p.named
}

// hostNames leaves out the nodes that a set has seats on, or cannot use anyway.
func (p *Pool) hostNames(d *Demand, seats []Seat, set int, nodes []Named) []string {
	names := make([]string, 0, min(len(nodes), maxSteered))
	accepts := p.match(d.Sets[set].Filter).accepts
	for _, node := range nodes {
		isUsed := func(seat Seat) bool { return seat.Node == node.number && int(seat.Set) == set }
		if accepts[node.number] && len(names) < maxSteered && !slices.ContainsFunc(seats, isUsed) {
			names = append(names, node.name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return names
}

// packing selects the smallest domains that a set's seats are in, or larger ones if those are too many to list.
func (p *Pool) packing(d *Demand, seats []Seat, set int) *corev1.NodeSelectorRequirement {
	for _, key := range slices.Backward(p.reportedLevels(d.Sets[set].Topology.Levels)) {
		var values []string
		for _, seat := range seats {
			if value, labelled := p.label(seat.Node, key); labelled && int(seat.Set) == set {
				values = append(values, value)
			}
		}
		slices.Sort(values)
		if values = slices.Compact(values); len(values) > 0 && len(values) <= maxSteered {
			return &corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
		}
	}
	return nil
}

// obeys reports whether pods with some steering, which may be nil, can run on a node.
func (p *Pool) obeys(steering *v1alpha1.Steering, node int32) bool {
	if steering == nil {
		return true
	}
	for key, want := range steering.Domain {
		if value, labelled := p.label(node, key); !labelled || value != want {
			return false
		}
	}
	name, _ := p.label(node, corev1.LabelHostname)
	_, isAvoided := slices.BinarySearch(steering.Avoid, name)
	return !isAvoided
}

func (p *Pool) preferredBy(steering *v1alpha1.Steering) (nodes []int32) {
	if steering == nil || steering.Prefer == nil {
		return nil
	}
	for node := range p.size {
		if value, labelled := p.label(node, steering.Prefer.Key); labelled && slices.Contains(steering.Prefer.Values, value) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (p *Pool) groupOf(node int32) *group {
	return &p.groups[sort.Search(len(p.groups), func(i int) bool { return node < p.groups[i].first+p.groups[i].count })]
}

func (p *Pool) label(node int32, key string) (value string, labelled bool) {
	g := p.groupOf(node)
	if values := g.perNode[key]; values != nil {
		return values[node-g.first], true
	}
	value, labelled = g.labels[key]
	return value, labelled
}

// Renumber returns the number that a node of an earlier report has in this one. A node with no name keeps its number.
func (p *Pool) Renumber(earlier *Pool, node int32) (number int32, exists bool) {
	name, isNamed := earlier.label(node, corev1.LabelHostname)
	if !isNamed {
		return node, node < p.size
	}
	named := p.byName()
	i, exists := slices.BinarySearchFunc(named, name, func(n Named, name string) int { return strings.Compare(n.name, name) })
	if !exists {
		return 0, false
	}
	return named[i].number, true
}
