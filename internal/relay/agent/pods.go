package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

// summarize keeps what a tenant may see of a pod. The rest of its spec and metadata may hold what
// the provider's webhooks put there.
func summarize(pod *corev1.Pod) *corev1.Pod {
	named := func(containers []corev1.Container) (kept []corev1.Container) {
		for _, c := range containers {
			kept = append(kept, corev1.Container{Name: c.Name, Image: c.Image, RestartPolicy: c.RestartPolicy})
		}
		return kept
	}
	states := func(statuses []corev1.ContainerStatus) (kept []corev1.ContainerStatus) {
		for _, s := range statuses {
			kept = append(kept, corev1.ContainerStatus{
				Name: s.Name, Image: s.Image, ImageID: s.ImageID, Ready: s.Ready, RestartCount: s.RestartCount,
				State: s.State, LastTerminationState: s.LastTerminationState,
			})
		}
		return kept
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, UID: pod.UID, CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
			Labels:      only(pod.Labels, jobset.ReplicatedJobNameKey, jobset.JobIndexKey, workload.PodSetLabel, pod.Annotations[workload.IndexLabelAnnotation]),
			Annotations: only(pod.Annotations, batchv1.JobCompletionIndexAnnotation, protocol.DefaultContainerAnnotation, workload.IndexLabelAnnotation),
		},
		Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName, InitContainers: named(pod.Spec.InitContainers), Containers: named(pod.Spec.Containers)},
		Status: corev1.PodStatus{
			Phase: pod.Status.Phase, Reason: pod.Status.Reason, Message: pod.Status.Message, Conditions: pod.Status.Conditions,
			StartTime: pod.Status.StartTime, PodIP: pod.Status.PodIP,
			InitContainerStatuses: states(pod.Status.InitContainerStatuses), ContainerStatuses: states(pod.Status.ContainerStatuses),
		},
	}
}

func only(entries map[string]string, keys ...string) map[string]string {
	kept := map[string]string{}
	for _, key := range keys {
		if value, found := entries[key]; found {
			kept[key] = value
		}
	}
	return kept
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// source is a container whose log is wanted.
type source struct {
	pod       *corev1.Pod
	container string
	// status is zero until the pod is on a node.
	status corev1.ContainerStatus
}

func (s source) key() string { return relay.SourceKey(s.pod.Name, s.container) }

func (s source) String() string {
	return fmt.Sprintf("container %s of pod %s", s.container, s.pod.Name)
}

func (s source) running() bool { return s.status.State.Running != nil && !finished(s.pod) }

// absence says why the container has no log, or returns nil.
func (s source) absence(previous bool) error {
	state, ranBefore := s.status.State, s.status.LastTerminationState.Terminated != nil
	switch {
	case ranBefore:
		return nil
	case previous:
		return fmt.Errorf("%s has not restarted, so it has no previous log", s)
	case state.Running != nil || state.Terminated != nil:
		return nil
	case state.Waiting != nil:
		return fmt.Errorf("%s has not started: %s", s, state.Waiting.Reason)
	}
	return fmt.Errorf("%s has not started: %s", s, cmp.Or(s.pod.Status.Reason, "the pod is "+string(s.pod.Status.Phase)))
}

// chooseSources returns at least one container of the chosen pods, or says why there is none.
func chooseSources(pods []*corev1.Pod, q *relay.Query) ([]source, error) {
	switch {
	case len(pods) > 0:
	case q.Pod != "":
		return nil, relay.Refusef(relay.StatusNoPods, "the job has no pod %s; 'kubectl kcp workload pods' lists those that it has", q.Pod)
	case q.Index != "" || q.JobIndex != "" || q.ReplicatedJob != "":
		return nil, relay.Refusef(relay.StatusNoPods, "no pod of the job matches; 'kubectl kcp workload pods' lists those that it has")
	default:
		return nil, relay.Refusef(relay.StatusNoPods, "the job has no pods: they have not been created yet, or were deleted along with their logs")
	}
	var sources []source
	others := sets.New[string]()
	for _, pod := range pods {
		wanted := cmp.Or(q.Container, protocol.DefaultContainer(pod))
		statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if container.Name != wanted && !q.AllContainers {
				others.Insert(container.Name)
				continue
			}
			src := source{pod: pod, container: container.Name}
			if i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == container.Name }); i >= 0 {
				src.status = statuses[i]
			}
			sources = append(sources, src)
		}
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("no pod has a container %s; choose one of: %s", q.Container, strings.Join(sets.List(others), ", "))
	}
	return sources, nil
}
