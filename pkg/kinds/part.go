package kinds

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/jobferry/jobferry/internal/tree"
)

// Part is a Job, or one replicated job of a JobSet. Its pods are alike, and form a pod set.
// It is a view: changing its maps changes the job.
type Part struct {
	// Name is the name of the pod set.
	Name string
	// Path leads from the job to Job. It is nil for a Job.
	Path *field.Path
	// Replicas is the number of Jobs made from Job.
	Replicas int32
	// Job has the metadata and spec of a batch Job.
	Job map[string]any
}

// Spec returns the Job's spec.
func (p Part) Spec() map[string]any {
	return tree.Ensure(p.Job, "spec")
}

// PodMetadata returns the metadata of the pod template.
func (p Part) PodMetadata() map[string]any {
	return tree.Ensure(p.Job, "spec", "template", "metadata")
}

// PodSpec returns the spec of the pod template.
func (p Part) PodSpec() map[string]any {
	return tree.Ensure(p.Job, "spec", "template", "spec")
}

// SetPodLabel sets a label on the pod template.
func (p Part) SetPodLabel(key, value string) {
	tree.Ensure(p.PodMetadata(), "labels")[key] = value
}

// SetPodAnnotation sets an annotation on the pod template.
func (p Part) SetPodAnnotation(key, value string) {
	tree.Ensure(p.PodMetadata(), "annotations")[key] = value
}

// PodTemplate returns a typed copy of the pod template.
func (p Part) PodTemplate() (*corev1.PodTemplateSpec, error) {
	template, _, errs := read[corev1.PodTemplateSpec](tree.Object(p.Job, "spec", "template"), p.Path.Child("spec", "template"))
	if len(errs) > 0 {
		return nil, fmt.Errorf("the pod template is malformed: %w", digest(errs).ToAggregate())
	}
	return template, nil
}

// Pods returns the most pods that the part runs at once.
func (p Part) Pods() int32 {
	return clamp(int64(p.Replicas) * int64(p.podsPerJob()))
}

func (p Part) podsPerJob() int32 {
	spec := tree.Object(p.Job, "spec")
	parallelism := count(spec, "parallelism", 1)
	return min(parallelism, count(spec, "completions", parallelism))
}

// PodRequests returns what the scheduler will reserve for a pod made from a template. A template
// has not had a pod's defaults yet, by which a limit without a request is the request.
func PodRequests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			requestLimits(&containers[i].Resources, nil)
		}
	}
	if pod.Spec.Resources != nil {
		// A pod's own limit of CPU or memory stands in only if no container requests any.
		requested := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		maps.DeleteFunc(requested, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return name != corev1.ResourceCPU && name != corev1.ResourceMemory
		})
		requestLimits(pod.Spec.Resources, requested)
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

func requestLimits(resources *corev1.ResourceRequirements, except corev1.ResourceList) {
	for name, limit := range resources.Limits {
		_, requested := resources.Requests[name]
		if _, excepted := except[name]; requested || excepted {
			continue
		}
		if resources.Requests == nil {
			resources.Requests = corev1.ResourceList{}
		}
		resources.Requests[name] = limit
	}
}
