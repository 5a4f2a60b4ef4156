package kindreport

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	quota "k8s.io/apiserver/pkg/quota/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Sample is what a description makes of one job.
type Sample struct {
	Name string `json:"name"`
	// Refusals is empty if the job is accepted. Otherwise only the warnings are set beside it.
	Refusals []string `json:"refusals,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	PodSets []PodSet `json:"podSets,omitempty"`
	// Requests are those of all its pods.
	Requests     corev1.ResourceList   `json:"requests,omitempty"`
	Dependencies []workload.Dependency `json:"dependencies,omitempty"`

	// These are read from the job's status. Outcome is empty until it has ended.
	Outcome workload.Outcome `json:"outcome,omitempty"`
	Ready   bool             `json:"ready"`
	// Stopped says whether a stop would be over, once the pods are gone.
	Stopped bool `json:"stopped"`
}

// PodSet is some pods that are alike.
type PodSet struct {
	Name  string `json:"name"`
	Count int32  `json:"count"`
	// Requests are those of one pod.
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// Try takes a job through a kind as the hub and a syncer would.
func Try(kind kinds.Kind, job *unstructured.Unstructured) Sample {
	sample := Sample{Name: cmp.Or(job.GetName(), job.GetGenerateName()), Warnings: kinds.Warnings(kind, job)}
	job = job.DeepCopy()
	errs := kind.Validate(job)
	if len(errs) == 0 {
		errs = kind.Prepare(job)
	}
	for _, err := range errs {
		sample.Refusals = append(sample.Refusals, err.Error())
	}
	if len(errs) > 0 {
		return sample
	}

	var pods []*corev1.PodSpec
	for _, part := range kind.Parts(job) {
		// Validate has read it.
		template, _ := part.PodTemplate()
		podSet := PodSet{part.Name, part.Pods(), kinds.PodRequests(&template.Spec)}
		sample.PodSets = append(sample.PodSets, podSet)
		sample.Requests = quota.Add(sample.Requests, times(podSet.Requests, podSet.Count))
		pods = append(pods, &template.Spec)
	}
	sample.Dependencies = kinds.MergeDependencies(kinds.Dependencies(pods...), kind.References(job))

	progress, _ := kind.Progress(job)
	if progress.Problem != "" {
		return Sample{Name: sample.Name, Warnings: sample.Warnings, Refusals: []string{"status: " + progress.Problem}}
	}
	sample.Outcome, sample.Ready, sample.Stopped = progress.Outcome, progress.PodsReady, kind.Halted(job, nil, nil)
	return sample
}

func times(requests corev1.ResourceList, count int32) corev1.ResourceList {
	total := requests.DeepCopy()
	for name, quantity := range total {
		quantity.Mul(int64(count))
		total[name] = quantity
	}
	return total
}
