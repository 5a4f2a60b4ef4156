package kinds

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/jobferry/jobferry/internal/tree"
)

// Part is a Job, one replicated job of a JobSet, or one role of a declared kind. Its pods are alike, and form a pod set.
// It is a view: changing its maps changes the job.
type Part struct {
	// Name is the name of the pod set.
	Name string
	// Path leads from the job to Job. It is nil for a Job.
	Path *field.Path
	// Replicas is the number of Jobs made from Job.
	Replicas int32
	// Job has the metadata and spec of a batch Job. For a role it stands for one pod, and only its template is the job's.
	Job map[string]any
	// IndexLabel is the label in which an operator numbers a role's pods, if it does.
	IndexLabel string

	// templatePath is set for a role. added holds, by the field of a pod's spec, the containers that its operator adds.
	templatePath *field.Path
	added        map[string][]any
}

// TemplatePath leads from the job to the pod template.
func (p Part) TemplatePath() *field.Path {
	return cmp.Or(p.templatePath, p.Path.Child("spec", "template"))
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

// PodTemplate returns a typed copy of the pod template, with the containers that an operator adds.
func (p Part) PodTemplate() (*corev1.PodTemplateSpec, error) {
	template, errs := p.readTemplate()
	if len(errs) > 0 {
		return nil, fmt.Errorf("the pod template is malformed: %w", digest(errs).ToAggregate())
	}
	return template, nil
}

func (p Part) readTemplate() (*corev1.PodTemplateSpec, field.ErrorList) {
	template, _, errs := read[corev1.PodTemplateSpec](p.wholeTemplate(), p.TemplatePath())
	return template, errs
}

// wholeTemplate is a view that must not be changed.
func (p Part) wholeTemplate() map[string]any {
	template := tree.Object(p.Job, "spec", "template")
	for name, added := range p.added {
		pod := maps.Clone(tree.Object(template, "spec"))
		own, isList := pod[name].([]any)
		isMalformed := pod == nil || !isList && pod[name] != nil
		if len(added) == 0 || isMalformed {
			continue
		}
		pod[name] = slices.Concat(own, added)
		template = maps.Clone(template)
		template["spec"] = pod
	}
	return template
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
