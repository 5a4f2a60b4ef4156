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

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Pod is an unfinished pod.
type Pod struct {
	// Node is empty while the pod is not bound.
	Node     string
	Requests corev1.ResourceList
	// Assignment and PodSet are empty if the pod is not ours.
	Assignment, PodSet string
}

// node is a ready, schedulable node.
type node struct {
	*corev1.Node
	taints []corev1.Taint
	free   corev1.ResourceList
	// model is the same for nodes with the same taints and about the same resources.
	model string
	// load is the same for nodes with the same room left.
	load   string
	number int32
}

// Summarize reports the room on the nodes that are ready and schedulable. The result does not depend
// on the order of its arguments, which it leaves unchanged.
func Summarize(nodes []*corev1.Node, pods []Pod) v1alpha1.Capacity {
	byName := map[string]*node{}
	for _, n := range nodes {
		if usable(n) {
			byName[n.Name] = newNode(n)
		}
	}
	for _, pod := range pods {
		if n := byName[pod.Node]; n != nil {
			n.subtract(pod.Requests)
		}
	}
	all := slices.Collect(maps.Values(byName))
	for _, n := range all {
		maps.DeleteFunc(n.free, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.Sign() <= 0 })
		n.load = describe(n.free, func(_ corev1.ResourceName, q resource.Quantity) string { return q.String() })
	}

	labels := classifyLabels(all)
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
	capacity.Placements = placements(pods, byName)
	return capacity
}

func usable(n *corev1.Node) bool {
	return !n.Spec.Unschedulable && n.DeletionTimestamp == nil && slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func newNode(source *corev1.Node) *node {
	n := &node{Node: source, free: corev1.ResourceList{}}
	for name, quantity := range source.Status.Allocatable {
		n.free[name] = quantity.DeepCopy()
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
		} else if request, requested := requests[name]; requested {
			// Subtracting from zero would take on the request's format, which depends on the pods' order.
			format := free.Format
			free.Sub(request)
			free.Format = format
		}
		n.free[name] = free
	}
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
			group.Nodes = append(group.Nodes, v1alpha1.FreeNodes{})
			if len(n.free) > 0 {
				group.Nodes[len(group.Nodes)-1].Free = n.free
			}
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
