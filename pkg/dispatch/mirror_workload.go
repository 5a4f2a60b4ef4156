package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// jobUIDLabel is how Kueue's users find a job's Workload.
const jobUIDLabel = "kueue.x-k8s.io/job-uid"

// showWorkload leaves a queued job with exactly one Workload, which is current, and any other job with none.
func (m *mirror) showWorkload(ctx context.Context) error {
	if m.assignment == nil && m.finished() {
		return nil
	}
	name := names.Workload(m.key.kind.Name(), m.key.Name, m.uid)
	spec, err := m.workloadSpec()
	if err != nil {
		return err
	}
	var kept *kueue.Workload
	for _, w := range m.workloadsOf(m.key) {
		var why string
		switch {
		case m.queueing == nil:
			why = "the job is not queued"
		case w.Name != name:
			why = "it is a duplicate"
		case !samePodSets(w.Spec.PodSets, spec.PodSets):
			why = "it is outdated"
		default:
			kept = w
			continue
		}
		if err := m.deleteWorkload(ctx, w, why); err != nil {
			return err
		}
	}
	if m.queueing == nil {
		return nil
	}

	if kept == nil {
		if kept, err = m.createWorkload(ctx, name, spec); kept == nil {
			return err
		}
	}
	err = m.updateWorkloadSpec(ctx, kept, spec)
	if apierrors.IsInvalid(err) {
		// Kueue's rules freeze much of the spec while the status shows a reservation.
		return m.deleteWorkload(ctx, kept, "it is outdated")
	}
	if err != nil {
		return err
	}
	if status := m.workloadStatus(&kept.Status); !equality.Semantic.DeepEqual(status, &kept.Status) {
		return m.replaceStatus(ctx, workloadResource, m.key.Sibling(name), kept.UID, status)
	}
	return nil
}

// workloadSpec is empty for a job that is not queued.
func (m *mirror) workloadSpec() (kueue.WorkloadSpec, error) {
	q := m.queueing
	if q == nil {
		return kueue.WorkloadSpec{}, nil
	}
	spec := kueue.WorkloadSpec{
		QueueName:                   kueue.LocalQueueName(q.localQueue),
		Priority:                    &q.priority,
		PriorityClassRef:            q.priorityClass,
		MaximumExecutionTimeSeconds: q.maxExecution,
		Active:                      new(!q.inactive),
	}
	err := json.Unmarshal(q.podSets, &spec.PodSets)
	return spec, err
}

// createWorkload returns nil if the name is taken.
func (m *mirror) createWorkload(ctx context.Context, name string, spec kueue.WorkloadSpec) (*kueue.Workload, error) {
	w := &kueue.Workload{
		TypeMeta: metav1.TypeMeta{APIVersion: kueue.SchemeGroupVersion.String(), Kind: "Workload"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: m.key.Namespace,
			Name:      name,
			Labels:    map[string]string{jobUIDLabel: string(m.uid)},
			// Without blockOwnerDeletion, so that it never holds up the job's deletion.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: m.job.GetAPIVersion(), Kind: m.job.GetKind(), Name: m.key.Name, UID: m.uid, Controller: new(true),
			}},
		},
		Spec: spec,
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(w)
	if err != nil {
		return nil, err
	}
	created, err := m.tenants.Create(ctx, workloadResource, m.key.Workspace, &unstructured.Unstructured{Object: content})
	if apierrors.IsAlreadyExists(err) {
		// Either the cache is behind, and its next change brings the job back, or the Workload has
		// lost its owner.
		if cached := m.tenants.Metadata(workloadResource, m.key.Sibling(name)); cached != nil {
			if owner, _ := ownerOf(m.key.Key, cached); owner != m.key {
				m.mirrors.AddAfter(m.key, syncRetry)
				return nil, m.deleteWorkload(ctx, &kueue.Workload{ObjectMeta: *cached}, "it has lost its owner")
			}
		}
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("creating Workload %s: %w", name, err)
	}
	w.UID = created.GetUID()
	return w, m.send(ctx, m.job, newEvent(corev1.EventTypeNormal, "CreatedWorkload", string(w.UID), time.Now(), "Created Workload: %s/%s", w.Namespace, name))
}

func (m *mirror) deleteWorkload(ctx context.Context, w *kueue.Workload, why string) error {
	if w.DeletionTimestamp != nil {
		return nil
	}
	if err := m.tenants.Delete(ctx, workloadResource, m.key.Sibling(w.Name), metav1.Preconditions{UID: &w.UID}); err != nil {
		return fmt.Errorf("deleting Workload %s: %w", w.Name, err)
	}
	return m.send(ctx, m.job, newEvent(corev1.EventTypeNormal, "DeletedWorkload", string(w.UID), time.Now(), "Deleted Workload %s/%s: %s", w.Namespace, w.Name, why))
}

// updateWorkloadSpec follows the job's queue, priority and time limit. It leaves spec.active to the tenant.
func (m *mirror) updateWorkloadSpec(ctx context.Context, w *kueue.Workload, wanted kueue.WorkloadSpec) error {
	wanted.PodSets, wanted.Active = w.Spec.PodSets, w.Spec.Active
	if equality.Semantic.DeepEqual(wanted, w.Spec) {
		return nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": w.UID}, "spec": map[string]any{
		"queueName":                   wanted.QueueName,
		"priority":                    wanted.Priority,
		"priorityClassRef":            wanted.PriorityClassRef,
		"maximumExecutionTimeSeconds": wanted.MaximumExecutionTimeSeconds,
		"preemptionGates":             nil,
	}})
	if err != nil {
		return err
	}
	return m.tenants.Patch(ctx, workloadResource, m.key.Sibling(w.Name), types.MergePatchType, patch)
}

// workloadPodSets keeps of each template what bears on admission. The rest would only make every
// write larger, and the Workload's schema is stricter than a cluster about some of it.
func workloadPodSets(r *request) []kueue.PodSet {
	trim := func(containers []corev1.Container) []corev1.Container {
		var trimmed []corev1.Container
		for _, c := range containers {
			trimmed = append(trimmed, corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
		}
		return trimmed
	}
	var podSets []kueue.PodSet
	for i, podSet := range r.podSets {
		pod := &r.templates[i].Spec
		podSets = append(podSets, kueue.PodSet{
			Name:  kueue.NewPodSetReference(podSet.Name),
			Count: podSet.Count,
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				InitContainers:    trim(pod.InitContainers),
				Containers:        trim(pod.Containers),
				Resources:         pod.Resources,
				Overhead:          pod.Overhead,
				NodeSelector:      pod.NodeSelector,
				Affinity:          pod.Affinity,
				Tolerations:       pod.Tolerations,
				PriorityClassName: pod.PriorityClassName,
			}},
		})
	}
	return podSets
}

// samePodSets compares only what the Workload's schema leaves as it was written.
func samePodSets(stored, wanted []kueue.PodSet) bool {
	return slices.EqualFunc(stored, wanted, func(a, b kueue.PodSet) bool {
		return a.Name == b.Name && a.Count == b.Count &&
			equality.Semantic.DeepEqual(a.Template.Spec.NodeSelector, b.Template.Spec.NodeSelector) &&
			equality.Semantic.DeepEqual(kinds.PodRequests(&a.Template.Spec), kinds.PodRequests(&b.Template.Spec))
	})
}
