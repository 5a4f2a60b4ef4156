package kinds

import (
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/internal/tree"
)

// This file has what a syncer must know of JobSet's controller.

func (jobSetKind) Child() Kind { return Job() }

func (k jobSetKind) ChildTemplates(job *unstructured.Unstructured) []ChildTemplate {
	var templates []ChildTemplate
	for _, part := range k.Parts(job.DeepCopy()) {
		child := &unstructured.Unstructured{Object: map[string]any{"spec": part.Spec()}}
		child.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind(Job().Name()))
		templates = append(templates, ChildTemplate{
			Description: "replicated job " + part.Name,
			Path:        "spec.replicatedJobs[*].template",
			Object:      child,
		})
	}
	return templates
}

func (jobSetKind) MutableFields() []string {
	return []string{"coordinator", "failurePolicy", "volumeClaimPolicies"}
}

func (k jobSetKind) Halted(job *unstructured.Unstructured, children []unstructured.Unstructured, pods []corev1.Pod) bool {
	if progress, _ := k.Progress(job); job.GetDeletionTimestamp() != nil || progress.Outcome != "" {
		return true
	}
	return Suspended(job) && countedAll(job, children) && !slices.ContainsFunc(pods, isUncounted)
}

// countedAll reports whether a JobSet's status takes in every child that has ended.
func countedAll(set *unstructured.Unstructured, children []unstructured.Unstructured) bool {
	var uncounted int64
	for _, child := range children {
		if progress, _ := Job().Progress(&child); progress.Outcome != "" && child.GetDeletionTimestamp() == nil {
			uncounted++
		}
	}
	for _, counts := range tree.Objects(tree.Object(set.Object, "status"), "replicatedJobsStatus") {
		uncounted -= int64(count(counts, "succeeded", 0)) + int64(count(counts, "failed", 0))
	}
	return uncounted <= 0
}

// On resuming, JobSet adds its selector and tolerations to its children, and removes nothing. So those
// that the children have from the last run are taken off first.
func (k jobSetKind) Resets(job *unstructured.Unstructured, children []unstructured.Unstructured) []Reset {
	var resets []Reset
	for _, part := range k.Parts(job.DeepCopy()) {
		for _, child := range children {
			progress, _ := Job().Progress(&child)
			willResume := Suspended(&child) && progress.Outcome == ""
			if !willResume || child.GetLabels()[jobset.ReplicatedJobNameKey] != part.Name {
				continue
			}
			reset := clearStartTime(&child)
			reset.WriteSpec = true
			disinherit(Job().Parts(reset.Object)[0].PodSpec(), part.PodSpec())
			resets = append(resets, reset)
		}
	}
	return resets
}

// disinherit removes from a pod's spec the node selector and the tolerations that it has from another.
func disinherit(pod, from map[string]any) {
	for key := range tree.Object(from, "nodeSelector") {
		delete(tree.Object(pod, "nodeSelector"), key)
	}
	inherited, _ := from["tolerations"].([]any)
	if tolerations, ok := pod["tolerations"].([]any); ok {
		pod["tolerations"] = slices.DeleteFunc(tolerations, func(toleration any) bool {
			return slices.ContainsFunc(inherited, func(other any) bool { return reflect.DeepEqual(toleration, other) })
		})
	}
}

func (jobSetKind) ReadEvent(reason string) EventMeaning {
	switch reason {
	case "JobCreationFailed", "PVCCreationFailed", "HeadlessServiceCreationFailed":
		return CreationFailed
	case "SuspendedJobs", "ResumeJobs":
		return SuspensionChanged
	default:
		return Job().ReadEvent(reason)
	}
}

func (jobSetKind) PodColumns() []PodColumn {
	return []PodColumn{{"REPLICATED-JOB", jobset.ReplicatedJobNameKey}, {"JOB-INDEX", jobset.JobIndexKey}}
}
