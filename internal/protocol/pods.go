package protocol

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// DefaultContainerAnnotation names the container that kubectl picks.
const DefaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// DefaultContainer picks as kubectl does.
func DefaultContainer(pod *corev1.Pod) string {
	annotated := pod.Annotations[DefaultContainerAnnotation]
	if HasContainer(&pod.Spec, annotated) {
		return annotated
	}
	return pod.Spec.Containers[0].Name
}

// HasContainer looks among the init containers too.
func HasContainer(pod *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool { return c.Name == name })
}

// PodPlace is what a pod stands for in its job. The history stores it, so fields are only ever added.
type PodPlace struct {
	// Role is a JobSet's replicated job, or a declared kind's pod set.
	Role     string `json:"role,omitempty"`
	JobIndex string `json:"jobIndex,omitempty"`
	Index    string `json:"index,omitempty"`
}

// PlaceOf reads a pod's labels and annotations.
func PlaceOf(pod *corev1.Pod) PodPlace {
	return PodPlace{
		Role:     cmp.Or(pod.Labels[jobset.ReplicatedJobNameKey], pod.Labels[workload.PodSetLabel]),
		JobIndex: pod.Labels[jobset.JobIndexKey],
		Index:    PodIndex(pod),
	}
}

// Compare orders by role, and then by the indexes as numbers.
func (p PodPlace) Compare(other PodPlace) int {
	byNumber := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	return cmp.Or(cmp.Compare(p.Role, other.Role), byNumber(p.JobIndex, other.JobIndex), byNumber(p.Index, other.Index))
}

// The labels of a Job's pods that every version of Kubernetes sets.
const (
	LegacyJobNameLabel       = "job-name"
	LegacyControllerUIDLabel = "controller-uid"
)
