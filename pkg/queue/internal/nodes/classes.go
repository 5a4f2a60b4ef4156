package nodes

import (
	"cmp"
	"slices"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// maxLevels bounds what one report's priorities cost in memory. Room beyond them is not counted.
const maxLevels = 8

// onCluster returns a filter as it is once the cluster has added what the pods' RuntimeClass says.
func (p *Pool) onCluster(f *Filter) *Filter {
	class := p.Classes.RuntimeClass(f.RuntimeClass)
	if class == nil {
		return f
	}
	return &Filter{
		Selectors:   append(slices.Clip(f.Selectors), class.NodeSelector),
		Affinity:    f.Affinity,
		Tolerations: slices.Concat(f.Tolerations, class.Tolerations),
	}
}

// priorityOf returns how the cluster's scheduler ranks a set's pods.
func (p *Pool) priorityOf(set *Set) v1alpha1.PriorityClass {
	if class := p.Classes.PriorityClass(set.PriorityClass); class != nil {
		return *class
	}
	return v1alpha1.PriorityClass{}
}

// level is the room that the cluster's scheduler would free for a pod of some priority or a higher one.
type level struct {
	priority int32
	// room has a row for each node, like Pool.free, and total is its sum.
	room, total []int64
}

// evictableFor returns the zero level if the pods can evict nothing.
func (p *Pool) evictableFor(set *Set) (found level) {
	if len(p.levels) == 0 {
		return found
	}
	class := p.priorityOf(set)
	for _, l := range p.levels {
		if l.priority <= class.Value && !class.NeverPreempts {
			found = l
		}
	}
	return found
}

// addLevels makes a level for each priority that a report names.
func (p *Pool) addLevels(reported []v1alpha1.NodeGroup) {
	var priorities []int32
	for _, g := range reported {
		for _, entry := range g.Nodes {
			for _, evictable := range entry.Evictable {
				priorities = append(priorities, evictable.Priority)
			}
		}
	}
	slices.SortFunc(priorities, cmp.Compare)
	priorities = slices.Compact(priorities)
	for _, priority := range priorities[:min(len(priorities), maxLevels)] {
		p.levels = append(p.levels, level{priority, make([]int64, len(p.free)), make([]int64, len(p.columns))})
	}
}

// noteEvictable enters what other pods use of one node in each level whose pods could evict them.
func (p *Pool) noteEvictable(node int32, evictable v1alpha1.EvictableRoom) {
	for name, quantity := range evictable.Room {
		column, offered := p.columns[name]
		at := int(node)*len(p.columns) + column
		for _, l := range p.levels {
			if offered && l.priority >= evictable.Priority {
				n := max(0, min(amount.Of(name, quantity), p.empty[at]-p.free[at]-l.room[at]))
				l.room[at] += n
				l.total[column] += n
			}
		}
	}
}
