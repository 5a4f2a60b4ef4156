package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// trimPod keeps what capacity needs and, of our own pods, what explains a wait or a failure. The pod's whole
// request stands in its overhead.
func trimPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels:      only(pod.Labels, workload.AssignmentLabel, workload.PodSetLabel, jobset.JobKey),
			Annotations: only(pod.Annotations, jobset.ExclusiveKey, jobset.NodeSelectorStrategyKey),
		},
		Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName,
			Priority: pod.Spec.Priority,
			Overhead: resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}),
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
	// Only a custom resource's group has a dot, and only such an owner can be a job of a declared kind.
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && strings.Contains(owner.APIVersion, ".") {
		trimmed.OwnerReferences = []metav1.OwnerReference{{Name: owner.Name, UID: owner.UID}}
		trimmed.DeletionTimestamp = pod.DeletionTimestamp
	}
	if AssignmentOf(pod) != "" {
		trimmed.CreationTimestamp = pod.CreationTimestamp
		trimmed.DeletionTimestamp = pod.DeletionTimestamp
		trimmed.Status = trimStatus(pod)
	}
	return trimmed, nil
}

// only returns nil if the map has none of the keys.
func only(entries map[string]string, keys ...string) (kept map[string]string) {
	for _, key := range keys {
		if value, present := entries[key]; present {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// trimStatus lists the containers that wait or have failed. A sidecar's end is never a pod's failure: the kubelet
// restarts one that exits, and kills them all when the others have ended.
func trimStatus(pod *corev1.Pod) corev1.PodStatus {
	trimmed := corev1.PodStatus{Phase: pod.Status.Phase, Reason: pod.Status.Reason, Message: pod.Status.Message}
	for _, condition := range pod.Status.Conditions {
		isUnschedulable := condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse
		isTelling := condition.Type == corev1.PodReady || condition.Type == corev1.DisruptionTarget
		if isUnschedulable || isTelling && condition.Status == corev1.ConditionTrue {
			trimmed.Conditions = append(trimmed.Conditions, condition)
		}
	}
	if isPartlyDone(pod) {
		trimmed.Conditions = append(trimmed.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		isSidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == status.Name && c.RestartPolicy != nil })
		kept := corev1.ContainerState{Waiting: status.State.Waiting}
		if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil && exit.ExitCode != 0 && !isSidecar {
			kept.Terminated = exit
		}
		if kept.Waiting != nil || kept.Terminated != nil {
			trimmed.ContainerStatuses = append(trimmed.ContainerStatuses, corev1.ContainerStatus{Name: status.Name, State: kept})
		}
	}
	return trimmed
}

// isPartlyDone reports whether some containers of a running pod have ended for good, and the others are ready. The
// kubelet never calls such a pod ready again, though it is at work.
func isPartlyDone(pod *corev1.Pod) bool {
	someHaveEnded := false
	for _, status := range pod.Status.ContainerStatuses {
		exit := status.State.Terminated
		hasEnded := exit != nil && (exit.ExitCode == 0 || pod.Spec.RestartPolicy == corev1.RestartPolicyNever)
		if !hasEnded && !status.Ready {
			return false
		}
		someHaveEnded = someHaveEnded || hasEnded
	}
	return someHaveEnded && pod.Status.Phase == corev1.PodRunning
}

// The functions below take trimmed pods.

// Reserved returns a pod's whole request.
func Reserved(pod *corev1.Pod) corev1.ResourceList {
	return pod.Spec.Overhead
}

// Finished reports whether a pod's containers have all ended. A terminating pod's have not.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Ready reports whether one of our own pods is, leaving aside its containers that have ended for good.
func Ready(pod *corev1.Pod) bool {
	return conditionOf(pod, corev1.PodReady) != nil
}

func conditionOf(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}

// FailureOf describes how a pod failed, or returns nil. Being stopped with its job is no failure, and being evicted is.
func FailureOf(pod *corev1.Pod) *workload.PodFailure {
	failure := &workload.PodFailure{Pod: pod.Name, Node: pod.Spec.NodeName, Time: pod.CreationTimestamp}
	name, exit := firstExit(pod)
	if exit != nil && !exit.FinishedAt.IsZero() {
		failure.Time = exit.FinishedAt
	}
	disruption := conditionOf(pod, corev1.DisruptionTarget)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return nil
	case disruption != nil && (pod.DeletionTimestamp != nil || Finished(pod)):
		// Its containers were killed, so their exit codes say nothing.
		failure.Reason = cmp.Or(pod.Status.Reason, disruption.Reason)
		failure.Message = cmp.Or(pod.Status.Message, disruption.Message)
		failure.Time = disruption.LastTransitionTime
	case pod.DeletionTimestamp != nil:
		return nil
	case exit != nil && pod.Status.Reason == "":
		failure.Container = name
		failure.ExitCode = exit.ExitCode
		failure.Reason = exit.Reason
		failure.Message = exit.Message
	case pod.Status.Phase == corev1.PodFailed:
		failure.Reason = pod.Status.Reason
		failure.Message = pod.Status.Message
	default:
		return nil
	}
	failure.Message = protocol.Shorten(failure.Message)
	return failure
}

// firstExit returns the container that failed first, which the others may only have followed.
func firstExit(pod *corev1.Pod) (name string, exit *corev1.ContainerStateTerminated) {
	for _, status := range pod.Status.ContainerStatuses {
		if next := status.State.Terminated; next != nil && (exit == nil || next.FinishedAt.Before(&exit.FinishedAt)) {
			name, exit = status.Name, next
		}
	}
	return name, exit
}

// WhyPending tells of one of the pods that have not started, and of one that is held up if there is any. It returns
// nil if all have started.
func WhyPending(pods []corev1.Pod) *workload.PendingPod {
	var ordinary *workload.PendingPod
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) }) {
		if pod.Status.Phase != corev1.PodPending || pod.DeletionTimestamp != nil {
			continue
		}
		if reason, detail := holdUp(&pod); reason != "" {
			return &workload.PendingPod{Reason: reason, Message: protocol.Shorten(fmt.Sprintf("Pod %s has not started: %s", pod.Name, detail))}
		}
		// It names no pod, so that each pod that starts does not cost a write.
		ordinary = &workload.PendingPod{Reason: "PodsPending", Message: "The job's pods are being scheduled and started."}
	}
	return ordinary
}

// holdUp returns no reason for a pod that is simply on its way.
func holdUp(pod *corev1.Pod) (reason, detail string) {
	if condition := conditionOf(pod, corev1.PodScheduled); condition != nil {
		return condition.Reason, cmp.Or(condition.Message, condition.Reason)
	}
	for _, status := range pod.Status.ContainerStatuses {
		if waiting := status.State.Waiting; waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return waiting.Reason, fmt.Sprintf("container %s: %s", status.Name, cmp.Or(waiting.Message, waiting.Reason))
		}
	}
	return "", ""
}
