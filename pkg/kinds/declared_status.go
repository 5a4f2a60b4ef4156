package kinds

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds/internal/expression"
)

// This file reads the status of a declared kind's job, and has what a syncer must know of its operator.

func statusVariables(job *unstructured.Unstructured) expression.Variables {
	status := tree.Object(job.Object, "status")
	if status == nil {
		status = map[string]any{}
	}
	return expression.Variables{"object": job.Object, "self": status}
}

// holds is false for a nil formula, and for one that reads a field which the operator has not written yet.
func holds(f *formula[bool], variables expression.Variables) (bool, error) {
	value, err := f.eval(variables, false)
	if expression.IsMissingField(errors.Unwrap(err)) {
		return false, nil
	}
	return value, err
}

// Progress implements Kind. An expression that fails is no error, which would keep the job from being stopped.
func (d *Declared) Progress(job *unstructured.Unstructured) (Progress, error) {
	if d.unusable != nil {
		return Progress{}, d.unusable
	}
	variables := statusVariables(job)
	succeeded, succeededErr := holds(d.succeeded, variables)
	failed, failedErr := holds(d.failed, variables)
	ready, readyErr := holds(d.ready, variables)
	_, stoppedErr := holds(d.stopped, variables)

	progress := Progress{PodsReady: ready, Begun: ready, NeededPods: map[string]int32{}}
	if err := cmp.Or(succeededErr, failedErr, readyErr, stoppedErr); err != nil {
		progress.Problem = err.Error()
	}
	switch {
	case failed:
		progress.Outcome = workload.OutcomeFailed
	case succeeded:
		progress.Outcome = workload.OutcomeSucceeded
	}
	if progress.Outcome != "" {
		progress.Message = d.message(tree.Object(job.Object, "status"))
	}
	for _, part := range d.Parts(job) {
		progress.NeededPods[part.Name] = part.Pods()
	}
	return progress, nil
}

func (d *Declared) message(status map[string]any) string {
	message, _ := status[d.spec.Status.MessageField].(string)
	for _, condition := range slices.Backward(tree.Objects(status, "conditions")) {
		if text, _ := condition["message"].(string); condition["status"] == string(corev1.ConditionTrue) {
			message = cmp.Or(message, text)
		}
	}
	return message
}

// Completions is zero, since a description does not say what a job has to complete.
func (*Declared) Completions(*unstructured.Unstructured) (succeeded, wanted int64) { return 0, 0 }

// MarkFailed implements Kind.
func (d *Declared) MarkFailed(status map[string]any) {
	for name, value := range d.spec.Status.WhenFailed {
		status[name] = value
	}
}

// IsEnding reports whether the job has a result that its operator has yet to record. The pods must have been read first.
func (d *Declared) IsEnding(job *unstructured.Unstructured, pods []corev1.Pod) bool {
	variables := statusVariables(job)
	variables["succeededPods"] = d.countPods(job, pods, corev1.PodSucceeded)
	variables["failedPods"] = d.countPods(job, pods, corev1.PodFailed)
	isEnding, _ := holds(d.ending, variables)
	return isEnding
}

// countPods leaves out those that are being deleted, which may have ended only because of that.
func (d *Declared) countPods(job *unstructured.Unstructured, pods []corev1.Pod, phase corev1.PodPhase) map[string]int64 {
	counts := map[string]int64{}
	for _, part := range d.Parts(job) {
		counts[part.Name] = 0
	}
	for _, pod := range pods {
		if pod.Status.Phase == phase && pod.DeletionTimestamp == nil {
			counts[pod.Labels[workload.PodSetLabel]]++
		}
	}
	return counts
}

// Halted implements Kind.
func (d *Declared) Halted(job *unstructured.Unstructured, _ []unstructured.Unstructured, pods []corev1.Pod) bool {
	if progress, _ := d.Progress(job); job.GetDeletionTimestamp() != nil || progress.Outcome != "" {
		return true
	}
	stopped, _ := holds(d.stopped, statusVariables(job))
	return d.Suspended(job) && stopped && !d.IsEnding(job, pods)
}

// Due implements Kind. An operator may create its pods in any order, so one is due only while none is on its way.
func (d *Declared) Due(job *unstructured.Unstructured, _ []unstructured.Unstructured, pods []corev1.Pod) []Creation {
	progress, err := d.Progress(job)
	isAtWork := err == nil && progress.Outcome == "" && !d.Suspended(job) && job.GetDeletionTimestamp() == nil
	isPending := func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending }
	if !isAtWork || progress.PodsReady || slices.ContainsFunc(pods, isPending) {
		return nil
	}
	created := map[string]int32{}
	for _, pod := range pods {
		created[pod.Labels[workload.PodSetLabel]]++
	}
	var due []Creation
	for _, part := range d.Parts(job) {
		if created[part.Name] < part.Pods() {
			pod := newCreation(corev1.SchemeGroupVersion.WithResource("pods"), "Pod", job, part.wholeTemplate())
			pod.IsPartial = true
			due = append(due, pod)
		}
	}
	return due
}

// Child is nil: the pods are found by their labels, whatever stands between them and the job.
func (*Declared) Child() Kind { return nil }

// ChildTemplates implements Kind.
func (*Declared) ChildTemplates(*unstructured.Unstructured) []ChildTemplate { return nil }

// Resets implements Kind.
func (*Declared) Resets(*unstructured.Unstructured, []unstructured.Unstructured) []Reset { return nil }

// SuspensionEvents implements Kind. These are what Kubeflow's operators call them.
func (d *Declared) SuspensionEvents() []string {
	return append(Job().SuspensionEvents(), d.Name()+"Suspended", d.Name()+"Resumed")
}

// PodColumns implements Kind.
func (*Declared) PodColumns() []PodColumn { return []PodColumn{RoleColumn} }

// RoleColumn tells apart the pods of any declared kind.
var RoleColumn = PodColumn{"ROLE", workload.PodSetLabel}
