package kinds

import (
	"fmt"
	"iter"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// JobSet returns the kind jobset.x-k8s.io/v1alpha2 JobSet.
func JobSet() Kind { return jobSetKind{} }

type jobSetKind struct{ builtIn }

func (jobSetKind) Name() string { return "JobSet" }

func (jobSetKind) Resource() schema.GroupVersionResource {
	return jobset.GroupVersion.WithResource("jobsets")
}

func (jobSetKind) Parts(job *unstructured.Unstructured) []Part {
	var parts []Part
	for _, part := range jobSetParts(job) {
		parts = append(parts, part)
	}
	return parts
}

// jobSetParts yields each part with its index in spec.replicatedJobs.
func jobSetParts(job *unstructured.Unstructured) iter.Seq2[int, Part] {
	return func(yield func(int, Part) bool) {
		items, _ := tree.Object(job.Object, "spec")["replicatedJobs"].([]any)
		for i, item := range items {
			replicated, _ := item.(map[string]any)
			name, _ := replicated["name"].(string)
			part := Part{
				Name:     name,
				Path:     field.NewPath("spec", "replicatedJobs").Index(i).Child("template"),
				Replicas: count(replicated, "replicas", 1),
				Job:      tree.Object(replicated, "template"),
			}
			if part.Job != nil && !yield(i, part) {
				return
			}
		}
	}
}

func (k jobSetKind) Progress(job *unstructured.Unstructured) (Progress, error) {
	status, err := decode[jobset.JobSetStatus](tree.Object(job.Object, "status"))
	if err != nil {
		return Progress{}, fmt.Errorf("status is malformed: %w", err)
	}

	progress := Progress{PodsReady: true, NeededPods: map[string]int32{}}
	restartable := canRestart(job)
	for _, part := range k.Parts(job) {
		var children jobset.ReplicatedJobStatus
		if i := slices.IndexFunc(status.ReplicatedJobsStatus, func(s jobset.ReplicatedJobStatus) bool { return s.Name == part.Name }); i >= 0 {
			children = status.ReplicatedJobsStatus[i]
		}
		// Children that wait for another replicated job do not exist yet, and cannot be late.
		created := children.Active+children.Ready+children.Succeeded+children.Suspended > 0
		if (created || !waitsForOthers(job, part.Name)) && children.Ready+children.Succeeded < part.Replicas {
			progress.PodsReady = false
		}
		progress.Begun = progress.Begun || children.Active+children.Ready+children.Succeeded+children.Failed > 0
		// A restart runs the children that succeeded again, so they keep their quota.
		if !restartable {
			part.Replicas = max(0, part.Replicas-children.Succeeded)
		}
		progress.NeededPods[part.Name] = part.Pods()
	}
	for conditionType, outcome := range map[jobset.JobSetConditionType]workload.Outcome{
		jobset.JobSetCompleted: workload.OutcomeSucceeded,
		jobset.JobSetFailed:    workload.OutcomeFailed,
	} {
		if c := meta.FindStatusCondition(status.Conditions, string(conditionType)); c != nil && c.Status == metav1.ConditionTrue {
			progress.Outcome, progress.Message = outcome, c.Message
		}
	}
	return progress, nil
}

func canRestart(job *unstructured.Unstructured) bool {
	policy := tree.Object(job.Object, "spec", "failurePolicy")
	return count(policy, "maxRestarts", 0) > 0 || slices.ContainsFunc(tree.Objects(policy, "rules"), func(rule map[string]any) bool {
		return rule["action"] != string(jobset.FailJobSet)
	})
}

func waitsForOthers(job *unstructured.Unstructured, name string) bool {
	return slices.ContainsFunc(tree.Objects(tree.Object(job.Object, "spec"), "replicatedJobs"), func(replicated map[string]any) bool {
		return replicated["name"] == name && len(tree.Objects(replicated, "dependsOn")) > 0
	})
}

func (k jobSetKind) Completions(job *unstructured.Unstructured) (succeeded, wanted int64) {
	for _, part := range k.Parts(job) {
		wanted += int64(part.Replicas)
	}
	for _, children := range tree.Objects(tree.Object(job.Object, "status"), "replicatedJobsStatus") {
		succeeded += int64(count(children, "succeeded", 0))
	}
	return succeeded, wanted
}

func (jobSetKind) MarkFailed(status map[string]any) {
	status["terminalState"] = string(jobset.JobSetFailed)
	for _, children := range tree.Objects(status, "replicatedJobsStatus") {
		children["active"], children["ready"] = int64(0), int64(0)
	}
}

// The rest is what a syncer must know of JobSet's controller.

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

func (jobSetKind) Mutable(job *unstructured.Unstructured) map[string]MutableFields {
	return map[string]MutableFields{"spec": {tree.Ensure(job.Object, "spec"), []string{"coordinator", "failurePolicy", "volumeClaimPolicies"}}}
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
			disinherit(Job().Parts(reset.Object)[0].PodSpec(), part.PodSpec())
			reset.WriteSpec = !reflect.DeepEqual(reset.Object.Object["spec"], child.Object["spec"])
			if reset.WriteStatus || reset.WriteSpec {
				resets = append(resets, reset)
			}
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

func (jobSetKind) SuspensionEvents() []string {
	return append(Job().SuspensionEvents(), "SuspendedJobs", "ResumeJobs")
}

func (jobSetKind) PodColumns() []PodColumn {
	return []PodColumn{{"REPLICATED-JOB", jobset.ReplicatedJobNameKey}, {"JOB-INDEX", jobset.JobIndexKey}}
}
