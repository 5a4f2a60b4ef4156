// Package capacity summarizes a cluster's nodes and pods into the report that placement reads.
package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Pod is an unfinished pod.
type Pod struct {
	// Node is empty while the pod is not bound.
	Node     string
	Requests corev1.ResourceList
	// Assignment and PodSet are empty if the pod is not ours.
	Assignment, PodSet string

	// The rest is for other pods. A pod of another syncer's job is not Evictable.
	Priority  int32
	Evictable bool
	// JobSet is nil unless it belongs to one.
	JobSet *v1alpha1.JobSetPods
}

// Cluster is what a report is made from.
type Cluster struct {
	Nodes []*corev1.Node
	Pods  []Pod
	// Devices are keyed by the name of their node.
	Devices map[string]Devices
	// Priorities, in order, are those with which a job's pod can evict others.
	Priorities []int32
}

// node is a ready, schedulable node.
type node struct {
	*corev1.Node
	taints []corev1.Taint
	free   corev1.ResourceList
	// evictable is keyed by the lowest priority that can take it.
	evictable map[int32]corev1.ResourceList
	jobSets   sets.Set[v1alpha1.JobSetPods]
	// devices are the resources that are counted by their claims, and not by pods' requests.
	devices sets.Set[corev1.ResourceName]
	// entry is all that the report says of the node's load.
	entry v1alpha1.FreeNodes
	// model is the same for nodes with the same taints and about the same resources.
	model string
	// load is the same for nodes with the same room left.
	load   string
	number int32
}

// Summarize reports the room on the nodes that are ready and schedulable. The result does not depend
// on the order of its arguments, which it leaves unchanged.
func Summarize(nodes []*corev1.Node, pods []Pod) v1alpha1.Capacity {
	return Cluster{Nodes: nodes, Pods: pods}.summarize(exact)
}

func (c Cluster) summarize(d detail) v1alpha1.Capacity {
	byName := map[string]*node{}
	for _, n := range c.Nodes {
		if usable(n) {
			byName[n.Name] = newNode(n, c.Devices[n.Name])
		}
	}
	for _, pod := range c.Pods {
		if n := byName[pod.Node]; n != nil {
			n.subtract(pod.Requests)
			n.noteOther(pod, c.Priorities)
		}
	}
	all := slices.Collect(maps.Values(byName))
	for _, n := range all {
		n.finish(d)
	}

	labels := classifyLabels(all)
	if d >= unnamed {
		labels = labelClasses{omitted: slices.Sorted(slices.Values(slices.Concat(labels.omitted, labels.perNode)))}
	}
	capacity := v1alpha1.Capacity{OmittedLabels: labels.omitted}
	groups := labels.group(all)
	var next int32
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		members := groups[key]
		slices.SortFunc(members, func(a, b *node) int { return cmp.Or(cmp.Compare(a.load, b.load), cmp.Compare(a.Name, b.Name)) })
		for _, n := range members {
			n.number = next
			next++
		}
		capacity.NodeGroups = append(capacity.NodeGroups, summarizeGroup(members, labels))
	}
	capacity.Placements = placements(c.Pods, byName)
	return capacity
}

func usable(n *corev1.Node) bool {
	return !n.Spec.Unschedulable && n.DeletionTimestamp == nil && slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func newNode(source *corev1.Node, devices Devices) *node {
	source = new(*source)
	source.Status.Allocatable = source.Status.Allocatable.DeepCopy()
	n := &node{Node: source, free: source.Status.Allocatable.DeepCopy(), devices: sets.New[corev1.ResourceName]()}
	for name, total := range devices.Total {
		// Where a device plugin offers the same name, the scheduler uses that.
		if offered := n.free[name]; offered.IsZero() && n.free != nil {
			n.devices.Insert(name)
			source.Status.Allocatable[name], n.free[name] = total, devices.Free[name]
		}
	}
	for _, taint := range source.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			n.taints = append(n.taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	slices.SortFunc(n.taints, func(a, b corev1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) })
	for _, taint := range n.taints {
		n.model += taint.ToString() + ","
	}
	n.model += describe(source.Status.Allocatable, func(name corev1.ResourceName, q resource.Quantity) string {
		if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			return fmt.Sprintf("%.1e", q.AsApproximateFloat64())
		}
		return q.String()
	})
	return n
}

func (n *node) subtract(requests corev1.ResourceList) {
	for name, free := range n.free {
		if name == corev1.ResourcePods {
			free.Sub(*resource.NewQuantity(1, resource.DecimalSI))
		} else if request, requested := requests[name]; requested && !n.devices.Has(name) {
			// Subtracting from zero would take on the request's format, which depends on the pods' order.
			format := free.Format
			free.Sub(request)
			free.Format = format
		}
		n.free[name] = free
	}
}

// noteOther enters what a pod that is not ours means for ours.
func (n *node) noteOther(pod Pod, priorities []int32) {
	if pod.JobSet != nil {
		n.jobSets = n.jobSets.Union(sets.New(*pod.JobSet))
	}
	i := slices.IndexFunc(priorities, func(priority int32) bool { return priority > pod.Priority })
	if !pod.Evictable || i < 0 {
		return
	}
	if n.evictable == nil {
		n.evictable = map[int32]corev1.ResourceList{}
	}
	room := corev1.ResourceList{}
	for name, allocatable := range n.Status.Allocatable {
		used := resource.Quantity{Format: allocatable.Format}
		used.Add(n.evictable[priorities[i]][name])
		if name == corev1.ResourcePods {
			used.Add(*resource.NewQuantity(1, resource.DecimalSI))
		} else if !n.devices.Has(name) {
			used.Add(pod.Requests[name])
		}
		used.Format = allocatable.Format
		room[name] = used
	}
	n.evictable[priorities[i]] = room
}

// finish makes the node's entry, once all its pods are counted.
func (n *node) finish(d detail) {
	tidy := func(room corev1.ResourceList) corev1.ResourceList {
		if d >= rounded {
			roundDown(room, n.Status.Allocatable)
		}
		maps.DeleteFunc(room, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.Sign() <= 0 })
		n.load += describe(room, func(_ corev1.ResourceName, q resource.Quantity) string { return q.String() }) + ";"
		return room
	}
	if free := tidy(n.free); len(free) > 0 {
		n.entry.Free = free
	}
	for _, priority := range slices.Sorted(maps.Keys(n.evictable)) {
		if room := tidy(n.evictable[priority]); len(room) > 0 {
			n.entry.Evictable = append(n.entry.Evictable, v1alpha1.EvictableRoom{Priority: priority, Room: room})
			n.load += fmt.Sprint(priority)
		}
	}
	n.entry.JobSets = slices.SortedFunc(maps.Keys(n.jobSets), func(a, b v1alpha1.JobSetPods) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.ExclusiveTopology, b.ExclusiveTopology))
	})
	n.load += fmt.Sprint(n.entry.JobSets)
}

func describe(list corev1.ResourceList, value func(corev1.ResourceName, resource.Quantity) string) string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(list)) {
		b.WriteString(string(name) + "=" + value(name, list[name]) + ",")
	}
	return b.String()
}

// summarizeGroup takes the members in the order of their numbers.
func summarizeGroup(members []*node, labels labelClasses) v1alpha1.NodeGroup {
	group := v1alpha1.NodeGroup{Taints: members[0].taints, Allocatable: corev1.ResourceList{}}
	group.Labels, group.PerNodeLabels = labels.of(members)
	for i, n := range members {
		for name, quantity := range n.Status.Allocatable {
			most, seen := group.Allocatable[name]
			if quantity.Sign() > 0 && (!seen || quantity.Cmp(most) > 0) {
				group.Allocatable[name] = quantity.DeepCopy()
			}
		}
		if i == 0 || n.load != members[i-1].load {
			group.Nodes = append(group.Nodes, n.entry)
		}
		group.Nodes[len(group.Nodes)-1].Count++
	}
	return group
}

// placements lists our bound pods. One on a node that is not reported is listed too, or the hub would
// take it for a pod that is still to come.
func placements(pods []Pod, nodes map[string]*node) []v1alpha1.Placement {
	type podSet struct{ assignment, name string }
	numbers := map[podSet][]int32{}
	for _, pod := range pods {
		if pod.Assignment == "" || pod.Node == "" {
			continue
		}
		number := v1alpha1.UnreportedNode
		if n := nodes[pod.Node]; n != nil {
			number = n.number
		}
		key := podSet{pod.Assignment, pod.PodSet}
		numbers[key] = append(numbers[key], number)
	}
	var result []v1alpha1.Placement
	for key, nodes := range numbers {
		slices.Sort(nodes)
		result = append(result, v1alpha1.Placement{Assignment: key.assignment, PodSet: key.name, Nodes: nodes})
	}
	slices.SortFunc(result, func(a, b v1alpha1.Placement) int {
		return cmp.Or(cmp.Compare(a.Assignment, b.Assignment), cmp.Compare(a.PodSet, b.PodSet))
	})
	return result
}
