package agent

import (
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// written is the pod templates of a job as its owner wrote them, by pod set. They lack all that the hub, an operator
// or the cluster adds.
type written map[string]corev1.PodTemplateSpec

// writtenIn returns none for an object that is no job.
func writtenIn(a *workload.Assignment) written {
	kind, isJob := kinds.Registry(kinds.All()).Of(a)
	var spec map[string]any
	if !isJob || a.Spec.SourceSpec == nil || json.Unmarshal(a.Spec.SourceSpec.Raw, &spec) != nil {
		return nil
	}
	job := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	job.SetName(a.Spec.Source.Name)
	templates := written{}
	for _, part := range kind.Parts(job) {
		var template corev1.PodTemplateSpec
		if runtime.DefaultUnstructuredConverter.FromUnstructured(tree.Object(part.Job, "spec", "template"), &template) == nil {
			templates[part.Name] = template
		}
	}
	return templates
}

func (w written) templateOf(pod *corev1.Pod) corev1.PodTemplateSpec {
	return w[pod.Labels[workload.PodSetLabel]]
}

// isOf reports whether a pod is one of an Assignment's.
func isOf(a *workload.Assignment, pod *corev1.Pod) bool {
	return pod.Namespace == a.Status.Namespace && pod.Labels[workload.AssignmentLabel] == a.Name
}

// digest is summarize, with what viewOf needs besides.
func digest(pod *corev1.Pod) *corev1.Pod {
	kept := summarize(pod)
	kept.Namespace, kept.ResourceVersion = pod.Namespace, pod.ResourceVersion
	kept.Labels, kept.DeletionGracePeriodSeconds = pod.Labels, pod.DeletionGracePeriodSeconds
	// Tools tell a container's restarts apart by its ID.
	for i, status := range pod.Status.InitContainerStatuses {
		kept.Status.InitContainerStatuses[i].ContainerID, kept.Status.InitContainerStatuses[i].Started = status.ContainerID, status.Started
	}
	for i, status := range pod.Status.ContainerStatuses {
		kept.Status.ContainerStatuses[i].ContainerID, kept.Status.ContainerStatuses[i].Started = status.ContainerID, status.Started
	}
	return kept
}

// viewOf takes a digest, and returns the pod as it would be in the job's workspace: its summary, what the owner wrote,
// and the labels by which tools find a job's pods. Nothing of the cluster's own spec is copied, so no webhook's work shows.
func viewOf(pod *corev1.Pod, a *workload.Assignment, template corev1.PodTemplateSpec) *corev1.Pod {
	source, summary := a.Spec.Source, summarize(pod)
	view := &corev1.Pod{ObjectMeta: summary.ObjectMeta, Spec: *template.Spec.DeepCopy(), Status: *pod.Status.DeepCopy()}
	view.Namespace, view.DeletionGracePeriodSeconds = source.Namespace, pod.DeletionGracePeriodSeconds
	view.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: schema.GroupVersion{Group: source.Group, Version: source.Version}.String(),
		Kind:       source.Kind, Name: source.Name, UID: source.UID, Controller: new(true),
	}}
	view.Labels = merged(template.Labels, operatorLabels(pod.Labels, source), summary.Labels)
	view.Annotations = merged(template.Annotations, summary.Annotations, map[string]string{workload.TargetAnnotation: a.Spec.Target})
	// kubectl would otherwise choose an injected container, which cannot be entered.
	if own, err := enterable(pod, template.Spec, ""); err == nil && own != protocol.DefaultContainer(pod) {
		view.Annotations[protocol.DefaultContainerAnnotation] = own
	}

	view.Spec.NodeName = pod.Spec.NodeName
	view.Spec.InitContainers = asWritten(summary.Spec.InitContainers, view.Spec.InitContainers)
	view.Spec.Containers = asWritten(summary.Spec.Containers, view.Spec.Containers)
	if ip := pod.Status.PodIP; ip != "" {
		view.Status.PodIPs = []corev1.PodIP{{IP: ip}}
	}
	return view
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// asWritten replaces each summary of a container with what the owner wrote, but for the image that runs.
func asWritten(summaries, own []corev1.Container) []corev1.Container {
	for i, summary := range summaries {
		if n := slices.IndexFunc(own, func(c corev1.Container) bool { return c.Name == summary.Name }); n >= 0 {
			summaries[i] = own[n]
			summaries[i].Image = summary.Image
		}
	}
	return summaries
}

// operatorLabels keeps those that the job's own controllers make of its names. A Job's pods get the UID that it has in its workspace.
func operatorLabels(labels map[string]string, source workload.Source) map[string]string {
	kept := only(labels, protocol.LegacyJobNameLabel, batchv1.JobNameLabel, batchv1.JobCompletionIndexAnnotation)
	switch source.Group {
	case batchv1.GroupName:
		// A cluster before v1.27 has only the labels without a prefix.
		kept[protocol.LegacyJobNameLabel], kept[batchv1.JobNameLabel] = source.Name, source.Name
		kept[protocol.LegacyControllerUIDLabel], kept[batchv1.ControllerUidLabel] = string(source.UID), string(source.UID)
	case jobset.GroupVersion.Group:
		maps.Copy(kept, only(labels, jobset.JobSetNameKey, jobset.ReplicatedJobReplicas, jobset.JobGlobalIndexKey, jobset.GroupNameKey, jobset.JobGroupIndexKey))
	default:
		for key, value := range labels {
			// Such as training.kubeflow.org/replica-type, of a kind in kubeflow.org.
			if domain, _, hasDomain := strings.Cut(key, "/"); hasDomain && strings.HasSuffix("."+domain, "."+source.Group) {
				kept[key] = value
			}
		}
	}
	return kept
}

// eventViewOf returns a pod's event as it would be in the workspace.
func eventViewOf(event *corev1.Event, namespace string) *corev1.Event {
	about := event.InvolvedObject
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: event.Name, UID: event.UID, CreationTimestamp: event.CreationTimestamp},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: about.APIVersion, Kind: about.Kind, Namespace: namespace, Name: about.Name, UID: about.UID, FieldPath: about.FieldPath,
		},
		Type: event.Type, Reason: event.Reason, Message: protocol.Shorten(strings.ReplaceAll(event.Message, event.Namespace, namespace)),
		Source: event.Source, ReportingController: event.ReportingController,
		FirstTimestamp: event.FirstTimestamp, LastTimestamp: event.LastTimestamp, Count: event.Count, EventTime: event.EventTime, Series: event.Series,
	}
}
