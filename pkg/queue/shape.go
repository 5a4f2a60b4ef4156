package queue

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// shape is a job's pods and the targets that they may use. Jobs of one shape, in any queue, share
// what is known about where it fits.
type shape struct {
	podSets []PodSet
	spread  Spread
	// candidates is sorted by target.
	candidates []Candidate
	classes    int
	root       *layout
}

func newShape(job *Job) *shape {
	s := &shape{podSets: job.PodSets, spread: job.Spread, candidates: job.Candidates}
	byTarget := func(a, b Candidate) int { return strings.Compare(a.Target, b.Target) }
	if !slices.IsSortedFunc(s.candidates, byTarget) {
		s.candidates = slices.SortedStableFunc(slices.Values(s.candidates), byTarget)
	}
	s.root = newRootLayout(s)
	return s
}

// mayUse reports whether the target takes jobs, and the caller allows it for this shape.
func (s *shape) mayUse(t *target) bool {
	if !t.takesJobs() {
		return false
	}
	i, listed := slices.BinarySearchFunc(s.candidates, t.Name, func(c Candidate, name string) int { return strings.Compare(c.Target, name) })
	return listed && s.candidates[i].Objection == ""
}

// layout is the first few pod sets of a shape, each with its flavors. The root layout has none, and
// each step down adds one.
type layout struct {
	shape   *shape
	flavors [][]*flavor
	demand  nodes.Demand
	next    []*layout
	// room is the digest of the jobs that are admitted with it, once there was one.
	room digest

	// fullAt is the fleet's clock when no target last had room for it.
	fullAt int64
	// waiters is the sleeping classes that have the quota for it, and lack the room.
	waiters ordered[*class]
	// watched is true while it is in the fleet's list of layouts with waiters.
	watched bool

	// What follows holds for one set of nodes: the fleet's edition.
	edition  int64
	possible bool
	// obstacles is nil until it is needed.
	obstacles []nodes.Obstacle
}

func newRootLayout(s *shape) *layout {
	return &layout{shape: s, demand: nodes.Demand{Spread: nodes.Spread(s.spread)}}
}

// extend returns the layout that adds the next pod set, on the given flavors.
func (l *layout) extend(flavors []*flavor) *layout {
	depth := len(l.flavors)
	for _, next := range l.next {
		if slices.Equal(next.flavors[depth], flavors) {
			return next
		}
	}
	set := demandOf(&l.shape.podSets[depth])
	for _, f := range flavors {
		addFlavor(set.Filter, f.spec.NodeLabels, f.spec.Tolerations)
	}
	set.Topology = topologyOf(l.shape.podSets[depth].Topology, flavors)
	next := &layout{
		shape:   l.shape,
		flavors: append(slices.Clip(l.flavors), slices.Clone(flavors)),
		demand:  nodes.Demand{Sets: append(slices.Clip(l.demand.Sets), set), Spread: l.demand.Spread},
	}
	l.next = append(l.next, next)
	return next
}

func demandOf(set *PodSet) nodes.Set {
	filter := &nodes.Filter{Affinity: set.NodeAffinity, Tolerations: set.Tolerations, RuntimeClass: set.RuntimeClass}
	if len(set.NodeSelector) > 0 {
		filter.Selectors = []map[string]string{set.NodeSelector}
	}
	return nodes.Set{
		Name: set.Name, Count: set.Count, Requests: nodes.Requests(set.Requests), Filter: filter,
		Spread: nodes.Spread(set.Spread), Exclusion: nodes.Exclusion(set.Exclusion), PriorityClass: set.PriorityClass, Steering: set.Steering,
	}
}

func addFlavor(filter *nodes.Filter, nodeLabels map[string]string, tolerations []corev1.Toleration) {
	if len(nodeLabels) > 0 {
		filter.Selectors = append(filter.Selectors, nodeLabels)
	}
	filter.Tolerations = append(slices.Clip(filter.Tolerations), tolerations...)
}
