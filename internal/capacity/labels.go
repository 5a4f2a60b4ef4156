package capacity

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// maxGroups is the most groups that labels may split the nodes into. Each repeats all its labels.
	maxGroups = 32
	// maxPerNodeBytes is the most that per-node labels other than the host name may add to a report.
	maxPerNodeBytes = 128 << 10
)

// labelClasses says how each label is reported. Both lists are sorted, and the labels in neither are
// the ones that nodes are grouped by.
type labelClasses struct {
	perNode []string
	omitted []string
}

// classifyLabels groups by as many labels as it can, those with the fewest values first. The rest are
// listed node by node while there is space, in the same order.
func classifyLabels(nodes []*node) labelClasses {
	values, size := map[string]sets.Set[string]{}, map[string]int{}
	for _, n := range nodes {
		for key, value := range n.Labels {
			if values[key] == nil {
				values[key] = sets.New[string]()
			}
			values[key].Insert(value)
			size[key] += len(value) + len(",")
		}
	}
	delete(values, corev1.LabelHostname)
	keys := slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(cmp.Compare(values[a].Len(), values[b].Len()), cmp.Compare(a, b))
	})

	classes := labelClasses{perNode: []string{corev1.LabelHostname}}
	groups, count := split(make([]int, len(nodes)), nodes, func(n *node) string { return n.model })
	limit, space := max(maxGroups, count), maxPerNodeBytes
	for _, key := range keys {
		if finer, count := split(groups, nodes, func(n *node) string { return n.label(key) }); count <= limit {
			groups = finer
			continue
		}
		// The nodes of a group all have a per-node label, or all lack it.
		finer, count := split(groups, nodes, func(n *node) string { return n.label(key)[:1] })
		if count > 2*limit || size[key] > space {
			classes.omitted = append(classes.omitted, key)
			continue
		}
		groups, space = finer, space-size[key]
		classes.perNode = append(classes.perNode, key)
	}
	slices.Sort(classes.perNode)
	slices.Sort(classes.omitted)
	return classes
}

// label tells a missing label from an empty one by its first byte.
func (n *node) label(key string) string {
	if value, labelled := n.Labels[key]; labelled {
		return "=" + value
	}
	return "!"
}

// split divides the nodes' groups further by a property, and returns the new groups and their number.
func split(groups []int, nodes []*node, property func(*node) string) ([]int, int) {
	type part struct {
		group int
		value string
	}
	numbers := map[part]int{}
	finer := make([]int, len(nodes))
	for i, n := range nodes {
		p := part{groups[i], property(n)}
		if _, seen := numbers[p]; !seen {
			numbers[p] = len(numbers)
		}
		finer[i] = numbers[p]
	}
	return finer, len(numbers)
}

// group returns the groups under keys that give them a stable order.
func (c labelClasses) group(nodes []*node) map[string][]*node {
	groups := map[string][]*node{}
	for _, n := range nodes {
		var b strings.Builder
		for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
			switch {
			case slices.Contains(c.omitted, key):
			case slices.Contains(c.perNode, key):
				b.WriteString(key + ",")
			default:
				b.WriteString(key + n.label(key) + ",")
			}
		}
		key := b.String() + ";" + n.model
		groups[key] = append(groups[key], n)
	}
	return groups
}

// of returns the labels of a group. Each map is nil if it would be empty, as it is once stored.
func (c labelClasses) of(members []*node) (shared, perNode map[string]string) {
	set := func(m *map[string]string, key, value string) {
		if *m == nil {
			*m = map[string]string{}
		}
		(*m)[key] = value
	}
	for key, value := range members[0].Labels {
		switch {
		case slices.Contains(c.omitted, key):
		case slices.Contains(c.perNode, key):
			values := make([]string, len(members))
			for i, n := range members {
				values[i] = n.Labels[key]
			}
			set(&perNode, key, strings.Join(values, ","))
		default:
			set(&shared, key, value)
		}
	}
	return shared, perNode
}
