package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// OfferedLabel marks a claim, and its copy of a volume, that came from the SyncTarget's spec.storage.
const OfferedLabel = workload.KeyPrefix + "offered"

func trimClaim(object any) (any, error) {
	claim, ok := object.(*corev1.PersistentVolumeClaim)
	if !ok {
		return object, nil
	}
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace:         claim.Namespace,
		Name:              claim.Name,
		ResourceVersion:   claim.ResourceVersion,
		DeletionTimestamp: claim.DeletionTimestamp,
		Labels:            map[string]string{OfferedLabel: claim.Labels[OfferedLabel]},
	}}, nil
}

// trimNode keeps what capacity needs, and nothing that a node's heartbeat changes.
func trimNode(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return trimmed, nil
}

// trimPod keeps what capacity needs and, of our own pods, what explains a failure. The pod's whole
// request stands in its overhead.
func trimPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion},
		Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName,
			Overhead: resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}),
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
	if assignment := pod.Labels[workload.AssignmentLabel]; assignment != "" {
		trimmed.Labels = map[string]string{workload.AssignmentLabel: assignment, workload.PodSetLabel: pod.Labels[workload.PodSetLabel]}
		trimmed.CreationTimestamp, trimmed.DeletionTimestamp = pod.CreationTimestamp, pod.DeletionTimestamp
		trimmed.Status.Reason, trimmed.Status.Message = pod.Status.Reason, pod.Status.Message
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil && exit.ExitCode != 0 {
				trimmed.Status.ContainerStatuses = append(trimmed.Status.ContainerStatuses,
					corev1.ContainerStatus{Name: status.Name, State: corev1.ContainerState{Terminated: exit}})
			}
		}
	}
	return trimmed, nil
}

// Reserved returns the whole request of a trimmed pod.
func Reserved(pod *corev1.Pod) corev1.ResourceList {
	return pod.Spec.Overhead
}

// Finished reports whether a pod's containers have all ended. A terminating pod's have not.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// FailureOf describes how a trimmed pod failed, or returns nil. Being stopped is no failure.
func FailureOf(pod *corev1.Pod) *workload.PodFailure {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	failure := &workload.PodFailure{Pod: pod.Name, Node: pod.Spec.NodeName, Time: pod.CreationTimestamp}
	switch {
	case len(pod.Status.ContainerStatuses) > 0:
		container := pod.Status.ContainerStatuses[0]
		exit := container.State.Terminated
		failure.Container, failure.ExitCode = container.Name, exit.ExitCode
		failure.Reason, failure.Message = cmp.Or(pod.Status.Reason, exit.Reason), protocol.Shorten(cmp.Or(pod.Status.Message, exit.Message))
		if !exit.FinishedAt.IsZero() {
			failure.Time = exit.FinishedAt
		}
	case pod.Status.Phase == corev1.PodFailed:
		failure.Reason, failure.Message = pod.Status.Reason, protocol.Shorten(pod.Status.Message)
	default:
		return nil
	}
	return failure
}
