// Package nodes keeps track of the room on one cluster's nodes, and finds seats there for a job's pods.
package nodes

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// These limits keep the sums over a pool inside int64, and one cluster's report from using up the
// hub's memory. What lies beyond them is not used.
const (
	maxNodes     = 20_000
	maxResources = 128
	maxPerNode   = 1 << 48
)

// defaultPods is the kubelet's limit on pods, for nodes that state none.
const defaultPods = 110

// Pool is a cluster's nodes as of one report: first those that exist, then those it can add.
type Pool struct {
	// Classes may be nil. It must not change once the pool is in use.
	Classes *v1alpha1.Classes

	groups  []group
	size    int32
	omitted []string

	// columns gives each resource its place in a node's row of free and empty, and in the totals.
	columns     map[corev1.ResourceName]int
	free, empty []int64
	// spare is the total that is free, whole the total when empty, and existing the part of whole
	// that needs no new nodes.
	spare, whole, existing []int64
	// levels is sorted by priority.
	levels   []level
	occupied occupancy

	// listed holds the report's placements by Assignment.
	listed map[string][]v1alpha1.Placement

	matches     map[string]*match
	topologies  map[string]*topology
	hierarchies map[string]*hierarchy
	// named is nil until it is needed.
	named []Named
}

// group is a run of nodes that are alike.
type group struct {
	first, count int32
	labels       map[string]string
	perNode      map[string][]string
	taints       []corev1.Taint
	allocatable  map[corev1.ResourceName]int64
	// declared nodes do not exist yet.
	declared bool
}

// NewPool reads a report, which may be nil.
func NewPool(report *v1alpha1.Capacity, declared []v1alpha1.DeclaredNodes) *Pool {
	if report == nil {
		report = &v1alpha1.Capacity{}
	}
	p := &Pool{
		omitted:     report.OmittedLabels,
		columns:     map[corev1.ResourceName]int{corev1.ResourcePods: 0},
		occupied:    occupancy{},
		listed:      map[string][]v1alpha1.Placement{},
		matches:     map[string]*match{},
		topologies:  map[string]*topology{},
		hierarchies: map[string]*hierarchy{},
	}
	for _, g := range report.NodeGroups {
		p.addReported(g)
	}
	for _, d := range declared {
		p.addGroup(group{labels: d.Labels, taints: d.Taints, declared: true}, int64(d.MaxCount)-p.countExisting(d.Labels), d.Allocatable)
	}
	p.fillEmpty()
	p.fillFree(report.NodeGroups)
	for _, placement := range report.Placements {
		p.listed[placement.Assignment] = append(p.listed[placement.Assignment], placement)
	}
	return p
}

func (p *Pool) addReported(reported v1alpha1.NodeGroup) {
	g := group{labels: reported.Labels, taints: reported.Taints, perNode: map[string][]string{}}
	var count int64
	for _, entry := range reported.Nodes {
		count += int64(max(entry.Count, 0))
	}
	for key, joined := range reported.PerNodeLabels {
		if values := strings.Split(joined, ","); int64(len(values)) == count {
			g.perNode[key] = values
		}
	}
	p.addGroup(g, count, reported.Allocatable)
}

func (p *Pool) addGroup(g group, count int64, allocatable corev1.ResourceList) {
	g.first, g.count = p.size, int32(min(max(count, 0), int64(maxNodes-p.size)))
	g.allocatable = map[corev1.ResourceName]int64{corev1.ResourcePods: defaultPods}
	for _, name := range slices.Sorted(maps.Keys(allocatable)) {
		if _, known := p.columns[name]; !known {
			if len(p.columns) == maxResources {
				continue
			}
			p.columns[name] = len(p.columns)
		}
		g.allocatable[name] = min(amount.Of(name, allocatable[name]), maxPerNode)
	}
	p.groups = append(p.groups, g)
	p.size += g.count
}

// countExisting counts the reported nodes that belong to a declared pool.
func (p *Pool) countExisting(poolLabels map[string]string) int64 {
	selector := labels.ValidatedSetSelector(poolLabels)
	keys := slices.Collect(maps.Keys(poolLabels))
	var count int64
	for _, g := range p.groups {
		if !g.declared {
			g.eachMatch(keys, func(l map[string]string) bool { return selector.Matches(labels.Set(l)) }, func(int32) { count++ })
		}
	}
	return count
}

func (p *Pool) fillEmpty() {
	width := len(p.columns)
	p.empty = make([]int64, 0, int(p.size)*width)
	p.whole, p.existing = make([]int64, width), make([]int64, width)
	for _, g := range p.groups {
		row := make([]int64, width)
		for name, n := range g.allocatable {
			column := p.columns[name]
			row[column] = n
			p.whole[column] += n * int64(g.count)
			if !g.declared {
				p.existing[column] += n * int64(g.count)
			}
		}
		for range g.count {
			p.empty = append(p.empty, row...)
		}
	}
}

func (p *Pool) fillFree(reported []v1alpha1.NodeGroup) {
	width := len(p.columns)
	p.free = slices.Clone(p.empty)
	p.addLevels(reported)
	for i, source := range reported {
		g := p.groups[i]
		node := g.first
		for _, entry := range source.Nodes {
			row := make([]int64, width)
			for name, n := range g.allocatable {
				if _, stated := source.Allocatable[name]; stated {
					n = min(n, amount.Of(name, entry.Free[name]))
				}
				row[p.columns[name]] = n
			}
			for range min(entry.Count, g.first+g.count-node) {
				copy(p.free[int(node)*width:], row)
				p.noteOthers(node, entry)
				node++
			}
		}
	}
	p.spare = make([]int64, width)
	for i, n := range p.free {
		p.spare[i%width] += n
	}
}

// noteOthers enters what the pods on a node that are not ours mean for ours.
func (p *Pool) noteOthers(node int32, entry v1alpha1.FreeNodes) {
	for _, evictable := range entry.Evictable {
		p.noteEvictable(node, evictable)
	}
	for _, pods := range entry.JobSets {
		if len(p.occupied) < maxCached {
			p.occupy(p.occupied, marksOf(pods.Priority, Exclusion{Applies: true, TopologyKey: pods.ExclusiveTopology}), node, 1)
		}
	}
}

// SameNodes reports whether the two pools differ in load alone.
func (p *Pool) SameNodes(other *Pool) bool {
	sameRules := slices.Equal(p.omitted, other.omitted) && reflect.DeepEqual(p.Classes, other.Classes)
	return sameRules && slices.EqualFunc(p.groups, other.groups, func(a, b group) bool {
		// A change in load reorders the nodes of a group.
		sameValues := maps.EqualFunc(a.perNode, b.perNode, func(x, y []string) bool {
			return slices.Equal(slices.Sorted(slices.Values(x)), slices.Sorted(slices.Values(y)))
		})
		a.perNode, b.perNode = nil, nil
		return sameValues && reflect.DeepEqual(a, b)
	})
}

// Load is the part of the existing nodes that is in use, for the resource that is used most. A
// cluster with no nodes yet counts as full.
func (p *Pool) Load() float64 {
	if p.existing[p.columns[corev1.ResourcePods]] == 0 {
		return 1
	}
	var load float64
	for column, existing := range p.existing {
		if existing > 0 {
			load = max(load, float64(p.whole[column]-p.spare[column])/float64(existing))
		}
	}
	return load
}

// Seat is a number of one set's pods on one node, which may be v1alpha1.UnreportedNode.
type Seat struct {
	Node, Set, Count int32
}

// Take uses up the room of the seats. It may overdraw a node.
func (p *Pool) Take(d *Demand, seats []Seat) { p.adjust(d, seats, -1) }

// Give undoes Take.
func (p *Pool) Give(d *Demand, seats []Seat) { p.adjust(d, seats, +1) }

func (p *Pool) adjust(d *Demand, seats []Seat, sign int64) {
	p.Credit(d, seats, sign)
	for _, seat := range seats {
		if set := &d.Sets[seat.Set]; set.Exclusion.Applies && seat.Node != v1alpha1.UnreportedNode {
			p.occupy(p.occupied, marksOf(p.priorityOf(set).Value, set.Exclusion), seat.Node, -int32(sign)*seat.Count)
		}
	}
}

// Credit adds back the room of listed pods, or with a sign of -1 undoes that. It frees no domain, as the report
// counts none for them.
func (p *Pool) Credit(d *Demand, seats []Seat, sign int64) {
	for _, seat := range seats {
		if seat.Node == v1alpha1.UnreportedNode {
			continue
		}
		for _, request := range d.Sets[seat.Set].Requests {
			if column, offered := p.columns[request.Resource]; offered {
				free := &p.free[int(seat.Node)*len(p.columns)+column]
				before := max(*free, 0)
				*free += sign * int64(seat.Count) * request.Amount
				p.spare[column] += max(*free, 0) - before
			}
		}
	}
}

// Listed returns a seat for each of the Assignment's pods that the report counts.
func (p *Pool) Listed(assignment string, d *Demand) []Seat {
	var seats []Seat
	for _, placement := range p.listed[assignment] {
		set := slices.IndexFunc(d.Sets, func(s Set) bool { return s.Name == placement.PodSet })
		for _, node := range placement.Nodes {
			if set >= 0 && node >= v1alpha1.UnreportedNode && node < p.size {
				seats = append(seats, Seat{Node: node, Set: int32(set), Count: 1})
			}
		}
	}
	return seats
}
