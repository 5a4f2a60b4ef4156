package kinds

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/tree"
)

// This file has what a syncer must know of Kubernetes' Job controller.

func (jobKind) Child() Kind { return nil }

func (jobKind) ChildTemplates(*unstructured.Unstructured) []ChildTemplate { return nil }

// A Job is its own only Part.
func (jobKind) MutableFields() []string { return nil }

func (k jobKind) Halted(job *unstructured.Unstructured, _ []unstructured.Unstructured, pods []corev1.Pod) bool {
	progress, err := k.Progress(job)
	if job.GetDeletionTimestamp() != nil || progress.Outcome != "" {
		return true
	}
	if err != nil || progress.Deciding || slices.ContainsFunc(pods, isUncounted) {
		return false
	}
	status := tree.Object(job.Object, "status")
	return Suspended(job) && status["active"] == nil && !showsResumed(status)
}

// isUncounted reports whether the Job controller has yet to count a pod's result.
func isUncounted(pod corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

// showsResumed is true until the controller has seen that the Job was suspended again.
func showsResumed(status map[string]any) bool {
	return slices.ContainsFunc(tree.Objects(status, "conditions"), func(condition map[string]any) bool {
		return condition["type"] == string(batchv1.JobSuspended) && condition["status"] != string(corev1.ConditionTrue)
	})
}

func (jobKind) Resets(job *unstructured.Unstructured, _ []unstructured.Unstructured) []Reset {
	if reset := clearStartTime(job); reset.WriteStatus {
		return []Reset{reset}
	}
	return nil
}

// clearStartTime is needed because Kubernetes, through 1.35, lets scheduling fields change only on
// a Job that has no startTime.
func clearStartTime(job *unstructured.Unstructured) Reset {
	job = job.DeepCopy()
	status := tree.Object(job.Object, "status")
	reset := Reset{Kind: Job(), Object: job, WriteStatus: status["startTime"] != nil}
	delete(status, "startTime")
	return reset
}

func (jobKind) ReadEvent(reason string) EventMeaning {
	switch reason {
	case "FailedCreate":
		return CreationFailed
	case "SuccessfulCreate":
		return CreationSucceeded
	case "Suspended", "Resumed":
		return SuspensionChanged
	default:
		return OtherEvent
	}
}

func (jobKind) PodColumns() []PodColumn { return nil }
