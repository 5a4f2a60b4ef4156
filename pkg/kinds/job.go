package kinds

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// jobPodSet is the name that Kueue gives a Job's only pod set.
const jobPodSet = "main"

// Job returns the kind batch/v1 Job.
func Job() Kind { return jobKind{} }

type jobKind struct{ builtIn }

func (jobKind) Name() string { return "Job" }

func (jobKind) Resource() schema.GroupVersionResource {
	return batchv1.SchemeGroupVersion.WithResource("jobs")
}

func (jobKind) Parts(job *unstructured.Unstructured) []Part {
	return []Part{{Name: jobPodSet, Replicas: 1, Job: job.Object}}
}

func (k jobKind) Progress(job *unstructured.Unstructured) (Progress, error) {
	status, err := decode[batchv1.JobStatus](tree.Object(job.Object, "status"))
	if err != nil {
		return Progress{}, fmt.Errorf("status is malformed: %w", err)
	}

	pods := k.Parts(job)[0].Pods()
	// Without completions, the first success stops the controller from adding pods.
	completions := count(tree.Object(job.Object, "spec"), "completions", pods)
	ended := clamp(int64(status.Succeeded) + countIndexes(ptr.Deref(status.FailedIndexes, "")))
	needed := max(0, min(pods, completions-ended))
	uncounted := orZero(status.UncountedTerminatedPods)
	progress := Progress{
		NeededPods: map[string]int32{jobPodSet: needed},
		Begun:      status.Active+status.Succeeded+status.Failed > 0,
		PodsReady:  ptr.Deref(status.Ready, status.Active)+ended+int32(len(uncounted.Succeeded)) >= pods,
		Deciding:   len(uncounted.Succeeded)+len(uncounted.Failed) > 0,
	}
	for _, condition := range status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		switch condition.Type {
		case batchv1.JobComplete:
			progress.Outcome, progress.Message = workload.OutcomeSucceeded, condition.Message
		case batchv1.JobFailed:
			progress.Outcome, progress.Message = workload.OutcomeFailed, condition.Message
		case batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget:
			progress.Deciding = true
		}
	}
	progress.Deciding = progress.Deciding && progress.Outcome == ""
	return progress, nil
}

func (jobKind) Completions(job *unstructured.Unstructured) (succeeded, wanted int64) {
	succeeded = int64(count(tree.Object(job.Object, "status"), "succeeded", 0))
	// Without completions, one success is enough.
	wanted = int64(count(tree.Object(job.Object, "spec"), "completions", 1))
	return succeeded, wanted
}

func (jobKind) MarkFailed(status map[string]any) {
	for _, name := range []string{"active", "ready", "terminating", "uncountedTerminatedPods"} {
		delete(status, name)
	}
}

// The rest is what a syncer must know of Kubernetes' Job controller.

func (jobKind) Child() Kind { return nil }

func (jobKind) ChildTemplates(*unstructured.Unstructured) []ChildTemplate { return nil }

// A Job is its own only Part.
func (jobKind) Mutable(*unstructured.Unstructured) map[string]MutableFields { return nil }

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

// clearStartTime is needed because Kubernetes, through 1.35, lets scheduling fields change only on a Job that
// has no startTime. It also checks a resumed Job's deadline against the old one, before it sets a new one.
func clearStartTime(job *unstructured.Unstructured) Reset {
	job = job.DeepCopy()
	status := tree.Object(job.Object, "status")
	reset := Reset{Kind: Job(), Object: job, WriteStatus: status["startTime"] != nil}
	delete(status, "startTime")
	return reset
}

func (jobKind) SuspensionEvents() []string { return []string{"Suspended", "Resumed"} }

func (jobKind) PodColumns() []PodColumn { return nil }
