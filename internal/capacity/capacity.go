// Package capacity summarizes a cluster's nodes and pods into the report that placement reads.
package capacity

import (
	corev1 "k8s.io/api/core/v1"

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

// Summarize reports the room on the nodes that are ready and schedulable.
func Summarize(nodes []*corev1.Node, pods []Pod) v1alpha1.Capacity {
	return v1alpha1.Capacity{}
}
