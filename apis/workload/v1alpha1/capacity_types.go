package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
)

// Capacity is a snapshot of a cluster's ready, schedulable nodes.
type Capacity struct {
	// NodeGroups holds the nodes, grouped by what they have in common. Counting through the groups
	// and their entries from 0 gives each node its number.
	// +optional
	// +listType=atomic
	NodeGroups []NodeGroup `json:"nodeGroups,omitempty"`

	// Placements lists the pods of Assignments that this snapshot counts. The hub subtracts the
	// others itself, and knows from these what a preemption would free.
	// +optional
	// +listType=atomic
	Placements []Placement `json:"placements,omitempty"`

	// OmittedLabels are the keys of node labels that were left out to keep the snapshot small. A
	// job that depends on one is not placed on this cluster, and is told so.
	// +optional
	// +listType=atomic
	OmittedLabels []string `json:"omittedLabels,omitempty"`
}

// NodeGroup is a set of nodes that differ only in load and in their per-node labels.
type NodeGroup struct {
	// Labels are on each of the nodes.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// PerNodeLabels holds the labels that vary too much to group by, such as the host name. Each has
	// a value for each node, in the nodes' order, joined by commas.
	// +optional
	PerNodeLabels map[string]string `json:"perNodeLabels,omitempty"`
	// +optional
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Allocatable is what each node offers when empty. Nodes of one model differ a little in memory
	// and storage; this is then the most that any of them offers.
	Allocatable corev1.ResourceList `json:"allocatable"`
	// +listType=atomic
	Nodes []FreeNodes `json:"nodes"`
}

// FreeNodes is a number of nodes with the same room left.
type FreeNodes struct {
	// +kubebuilder:validation:Minimum=1
	Count int32 `json:"count"`
	// Free is what each node has left, whoever's pods use the rest. A resource that is used up is
	// left out.
	// +optional
	Free corev1.ResourceList `json:"free,omitempty"`
	// Evictable is what the scheduler would free on each node. It never includes the pods of jobs.
	// +optional
	// +listType=atomic
	Evictable []EvictableRoom `json:"evictable,omitempty"`
	// JobSets describes the pods on each node that belong to JobSets and to no Assignment.
	// +optional
	// +listType=atomic
	JobSets []JobSetPods `json:"jobSets,omitempty"`
}

// EvictableRoom is what pods use that a pod of some priority, or a higher one, can evict.
type EvictableRoom struct {
	Priority int32               `json:"priority"`
	Room     corev1.ResourceList `json:"room"`
}

// JobSetPods is what exclusive placement has to know of some pods.
type JobSetPods struct {
	// +optional
	Priority int32 `json:"priority,omitempty"`
	// ExclusiveTopology is the key of the label whose domain they keep to themselves, if they do.
	// +optional
	ExclusiveTopology string `json:"exclusiveTopology,omitempty"`
}

// Placement says where the bound pods of one pod set are.
type Placement struct {
	// Assignment is the name of the pods' Assignment.
	Assignment string `json:"assignment"`
	PodSet     string `json:"podSet"`
	// Nodes has a node's number for each pod, or -1 if the pod's node is not in the snapshot.
	// +listType=atomic
	Nodes []int32 `json:"nodes"`
}

// UnreportedNode stands in a Placement for a node that is cordoned or not ready.
const UnreportedNode int32 = -1

// DeclaredNodes describes a node pool that grows on demand.
type DeclaredNodes struct {
	// MaxCount is the size that the pool can reach, including its existing nodes.
	// +kubebuilder:validation:Minimum=1
	MaxCount int32 `json:"maxCount"`
	// Labels are on each of the pool's nodes, and identify the ones that exist.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// +optional
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Allocatable is what each node offers when empty.
	Allocatable corev1.ResourceList `json:"allocatable"`
}
