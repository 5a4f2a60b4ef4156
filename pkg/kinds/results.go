package kinds

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// Carrier moves the results of a kind's jobs from one cluster to another.
type Carrier interface {
	// Results returns what a job's status counts as done for good, or nil if that is nothing.
	Results(job *unstructured.Unstructured, status map[string]any) *workload.Results
	// Show writes results into a status.
	Show(results *workload.Results, status map[string]any)
	// Takes reports whether a cluster of some version, such as v1.34.3, can go on from results.
	Takes(kubernetesVersion string, results *workload.Results) bool
	// Handover returns what is still to be done for a new, suspended job on a cluster to go on from results, or nil.
	Handover(job *unstructured.Unstructured, results *workload.Results) (*Handover, error)
}

// Handover is one step. With neither field set, that is to wait for the job's controller.
type Handover struct {
	// Job is a copy whose status is to be written.
	Job *unstructured.Unstructured
	// StandIns are pods to create without their labels, and then to give their labels and status in one write.
	StandIns []corev1.Pod
}

const (
	maxStandIns = 2000
	// noScheduler keeps a stand-in off the nodes until it has its result.
	noScheduler = "jobferry-never-scheduled"
)

func (k jobKind) Carrier() Carrier { return k }

// A JobSet's results are in its children, which its controller creates only as it starts.
func (jobSetKind) Carrier() Carrier { return nil }

// Carrier implements Kind.
func (*Declared) Carrier() Carrier { return nil }

func (jobKind) Results(job *unstructured.Unstructured, status map[string]any) *workload.Results {
	spec := tree.Object(job.Object, "spec")
	// Without completions, a single success would end the job before its new pods had begun.
	completions := count(spec, "completions", 0)
	results := workload.Results{Succeeded: min(count(status, "succeeded", 0), completions), Failed: count(status, "failed", 0)}
	if spec["completionMode"] == string(batchv1.IndexedCompletion) {
		completed, _ := status["completedIndexes"].(string)
		failed, _ := status["failedIndexes"].(string)
		// The job may have shrunk since.
		results.CompletedIndexes = indexesBelow(completed, completions)
		results.FailedIndexes = indexesBelow(failed, completions)
		results.Succeeded = clamp(countIndexes(results.CompletedIndexes))
	}
	if results == (workload.Results{}) {
		return nil
	}
	return &results
}

func (jobKind) Show(results *workload.Results, status map[string]any) {
	for name, number := range map[string]int32{"succeeded": results.Succeeded, "failed": results.Failed} {
		if number > 0 {
			status[name] = int64(number)
		}
	}
	for name, indexes := range map[string]string{"completedIndexes": results.CompletedIndexes, "failedIndexes": results.FailedIndexes} {
		if indexes != "" {
			status[name] = indexes
		}
	}
}

func (jobKind) Takes(kubernetesVersion string, results *workload.Results) bool {
	parsed, err := version.ParseGeneric(kubernetesVersion)
	countsPods := err == nil && parsed.LessThan(version.MajorMinor(1, 25))
	return !countsPods || int64(results.Succeeded)+int64(results.Failed) <= maxStandIns
}

func (k jobKind) Handover(job *unstructured.Unstructured, results *workload.Results) (*Handover, error) {
	// The job may have shrunk since the results were taken.
	wanted := map[string]any{}
	k.Show(results, wanted)
	results = cmp.Or(k.Results(job, wanted), &workload.Results{})

	status := tree.Object(job.Object, "status")
	shown := ptr.Deref(k.Results(job, status), workload.Results{})
	switch {
	case shown.Succeeded >= results.Succeeded && shown.Failed >= results.Failed:
		return nil, nil
	case len(tree.Objects(status, "conditions")) == 0:
		return &Handover{}, nil
	case status["uncountedTerminatedPods"] != nil:
		job = job.DeepCopy()
		k.Show(results, tree.Object(job.Object, "status"))
		return &Handover{Job: job}, nil
	}
	// This controller, as that of Kubernetes 1.24, reads nothing from a status, and counts the pods that it finds.
	if pods := int64(results.Succeeded) + int64(results.Failed); pods > maxStandIns {
		return nil, fmt.Errorf("this Kubernetes version can take over the results of at most %d pods, and the job has %d; to start afresh, set the annotation %s to %s",
			maxStandIns, pods, workload.OnMoveAnnotation, workload.OnMoveRestart)
	}
	template, err := k.Parts(job)[0].PodTemplate()
	if err != nil {
		return nil, err
	}
	return &Handover{StandIns: standIns(job, template, results)}, nil
}

// standIns returns a finished pod for each result.
func standIns(job *unstructured.Unstructured, template *corev1.PodTemplateSpec, results *workload.Results) []corev1.Pod {
	// Without jobferry's labels, nobody takes them for pods that have run.
	labels := maps.Clone(template.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, workload.KeyPrefix) })
	container := template.Spec.Containers[0]

	pods := make([]corev1.Pod, results.Succeeded+results.Failed)
	for i := range pods {
		pods[i].ObjectMeta = metav1.ObjectMeta{
			Namespace:       job.GetNamespace(),
			Name:            fmt.Sprintf("%s-carried-%.8s-%d", job.GetName(), job.GetUID(), i),
			Labels:          labels,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: job.GetAPIVersion(), Kind: job.GetKind(), Name: job.GetName(), UID: job.GetUID()}},
		}
		// This is what admission may insist on.
		pods[i].Spec = corev1.PodSpec{
			SchedulerName:      noScheduler,
			RestartPolicy:      corev1.RestartPolicyNever,
			ServiceAccountName: template.Spec.ServiceAccountName,
			SecurityContext:    template.Spec.SecurityContext,
			Containers:         []corev1.Container{{Name: container.Name, Image: container.Image, SecurityContext: container.SecurityContext, Resources: container.Resources}},
		}
		pods[i].Status.Phase = corev1.PodSucceeded
		if i >= int(results.Succeeded) {
			pods[i].Status.Phase = corev1.PodFailed
		}
	}
	var i int
	for first, last := range intervals(results.CompletedIndexes) {
		for index := first; index <= last && i < int(results.Succeeded); index++ {
			pods[i].Annotations = map[string]string{batchv1.JobCompletionIndexAnnotation: strconv.FormatInt(index, 10)}
			i++
		}
	}
	return pods
}

// intervals yields the first and the last index of each in a list such as "1,3-5". It passes over what is malformed.
func intervals(list string) iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		for interval := range strings.SplitSeq(list, ",") {
			from, to, _ := strings.Cut(interval, "-")
			first, firstErr := strconv.ParseUint(from, 10, 31)
			last, lastErr := strconv.ParseUint(cmp.Or(to, interval), 10, 31)
			if firstErr == nil && lastErr == nil && first <= last && !yield(int64(first), int64(last)) {
				return
			}
		}
	}
}

func countIndexes(list string) (total int64) {
	for first, last := range intervals(list) {
		total += last - first + 1
	}
	return total
}

func indexesBelow(list string, limit int32) string {
	var kept []string
	for first, last := range intervals(list) {
		switch last = min(last, int64(limit)-1); {
		case first == last:
			kept = append(kept, strconv.FormatInt(first, 10))
		case first < last:
			kept = append(kept, fmt.Sprintf("%d-%d", first, last))
		}
	}
	return strings.Join(kept, ",")
}
