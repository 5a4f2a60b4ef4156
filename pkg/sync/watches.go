package sync

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/notify"
)

// statusDelay gathers a job's changes into one write to kcp.
const statusDelay = 200 * time.Millisecond

// watch routes every change to the controllers that it concerns. It returns when the caches are full.
func (s *syncer) watch(ctx context.Context) error {
	s.compute.lifetime = ctx
	s.cluster.follow(ctx, notify.Handler(func(old, current *packed) { s.touch(cmp.Or(current, old)) }))
	if err := s.cluster.cache.IndexField(ctx, &corev1.Pod{}, byAssignment, assignmentOf); err != nil {
		return err
	}
	return cmp.Or(
		notify.On(ctx, s.cluster.cache, &corev1.Pod{}, s.podChanged),
		notify.On(ctx, s.cluster.cache, &corev1.Node{}, s.nodeChanged),
		notify.On(ctx, s.cluster.cache, &corev1.Namespace{}, s.namespaceChanged),
		notify.On(ctx, s.cluster.cache, &corev1.PersistentVolumeClaim{}, s.claimChanged),
		notify.On(ctx, s.compute.cache, &workload.SyncTarget{}, s.targetChanged),
		notify.On(ctx, s.compute.cache, &workload.Assignment{}, s.assignmentChanged),
		notify.On(ctx, s.compute.cache, &corev1.Secret{}, s.envelopeChanged),
	)
}

func (s *syncer) touch(object client.Object) {
	for _, name := range assignmentOf(object) {
		s.assignments.AddAfter(name, statusDelay)
	}
}

func (s *syncer) podChanged(old, current *corev1.Pod) {
	if old == nil || current == nil || old.Spec.NodeName != current.Spec.NodeName || finished(old) != finished(current) ||
		!equality.Semantic.DeepEqual(reserved(old), reserved(current)) {
		s.capacity.markStale()
	}
	pod := cmp.Or(current, old)
	if name := pod.Labels[workload.AssignmentLabel]; name != "" && s.compute.cachedAssignment(name) != nil {
		// Noted here, because a restart may delete the pod before the next pass.
		s.memoryOf(name).noteFailure(pod)
		s.touch(pod)
	}
}

func (s *syncer) nodeChanged(old, current *corev1.Node) {
	if old == nil || current == nil || !equality.Semantic.DeepEqual(
		corev1.Node{Spec: old.Spec, Status: old.Status}, corev1.Node{Spec: current.Spec, Status: current.Status},
	) || !equality.Semantic.DeepEqual(old.Labels, current.Labels) {
		s.capacity.markStale()
	}
}

func (s *syncer) namespaceChanged(old, current *corev1.Namespace) {
	if namespace := cmp.Or(current, old); s.cluster.owns(namespace) && (old == nil || current == nil) {
		s.namespaces.Add(namespace.Name)
	}
}

func (s *syncer) claimChanged(old, current *corev1.PersistentVolumeClaim) {
	s.capacity.markStale()
	if current == nil {
		s.namespaces.Add(old.Namespace)
	}
}

// targetChanged watches each synced resource from the start, to find objects whose Assignment is gone.
func (s *syncer) targetChanged(_, current *workload.SyncTarget) {
	if current == nil {
		return
	}
	for _, synced := range current.Status.SyncedResources {
		if synced.State == workload.ResourceAccepted {
			s.cluster.watch(schema.GroupVersionResource{Group: synced.Group, Version: synced.Version, Resource: synced.Resource})
		}
	}
}

func (s *syncer) assignmentChanged(old, current *workload.Assignment) {
	assignment := cmp.Or(current, old)
	if old == nil || current == nil || old.Generation != current.Generation || old.UID != current.UID {
		s.assignments.Add(assignment.Name)
	}
	if current != nil {
		s.memoryOf(current.Name).latest(s.compute, current.Name)
	}
	if old != nil && (current == nil || !equality.Semantic.DeepEqual(old.Spec.Dependencies, current.Spec.Dependencies)) {
		s.namespaces.AddAfter(s.namespaceOf(assignment), statusDelay)
	}
}

func (s *syncer) envelopeChanged(old, current *corev1.Secret) {
	envelope := cmp.Or(current, old)
	if envelope.Labels[workload.WorkspaceLabel] == "" {
		return
	}
	users, _ := s.assignmentsOf(s.compute.lifetime, s.compute.cache, envelope)
	for _, assignment := range users {
		if assignment.Status.Phase == workload.PhasePending {
			s.assignments.Add(assignment.Name)
		}
		s.namespaces.Add(s.namespaceOf(&assignment))
	}
}
