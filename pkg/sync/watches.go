package sync

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/dependency"
	"github.com/jobferry/jobferry/pkg/sync/internal/namespace"
)

// watch routes every change to the controllers that it concerns. It returns when the caches are full.
func (s *syncer) watch(ctx context.Context) error {
	if err := s.cluster.Follow(ctx, s.ObjectChanged); err != nil {
		return err
	}
	return cmp.Or(
		controller.OnChange(ctx, s.cluster.Cache, &corev1.Pod{}, s.podChanged),
		controller.OnChange(ctx, s.cluster.Cache, &corev1.Node{}, s.capacity.NodeChanged),
		controller.OnChange(ctx, s.cluster.Cache, &corev1.Namespace{}, s.namespaceChanged),
		controller.OnChange(ctx, s.cluster.Cache, &corev1.PersistentVolumeClaim{}, s.claimChanged),
		controller.OnChange(ctx, s.compute.cache, &workload.SyncTarget{}, s.targetChanged),
		controller.OnChange(ctx, s.compute.cache, &workload.Assignment{}, func(old, current *workload.Assignment) {
			s.AssignmentChanged(old, current)
			if current == nil {
				s.dependencies.Forget(old.Name)
				s.namespaces.Queue.Add(s.assignments.NamespaceOf(old))
			}
		}),
		controller.OnChange(ctx, s.compute.cache, &corev1.Secret{}, func(old, current *corev1.Secret) {
			s.envelopeChanged(ctx, cmp.Or(current, old))
		}),
	)
}

func (s *syncer) podChanged(old, current *corev1.Pod) {
	s.capacity.PodChanged(old, current)
	s.PodChanged(cmp.Or(current, old))
}

func (s *syncer) namespaceChanged(old, current *corev1.Namespace) {
	if old == nil || current == nil {
		s.namespaces.Queue.Add(cmp.Or(current, old).Name)
	}
}

func (s *syncer) claimChanged(old, current *corev1.PersistentVolumeClaim) {
	s.capacity.MarkStale()
	if current == nil {
		s.namespaces.Queue.Add(old.Namespace)
	}
}

// targetChanged watches each synced resource from the start, to find objects whose Assignment is gone.
func (s *syncer) targetChanged(_, current *workload.SyncTarget) {
	s.target.Store(current)
	if current == nil {
		return
	}
	s.assignments.KeepNames(current.Spec.KeepNamespaceNames)
	for _, synced := range current.Status.SyncedResources {
		if synced.State == workload.ResourceAccepted {
			s.cluster.Watch(schema.GroupVersionResource{Group: synced.Group, Version: synced.Version, Resource: synced.Resource})
		}
	}
}

// envelopeChanged looks under both names that a namespace can have, since keepNamespaceNames may have been changed.
func (s *syncer) envelopeChanged(ctx context.Context, envelope *corev1.Secret) {
	kind := envelope.Labels[protocol.EnvelopeKindLabel]
	if _, isEnvelope := protocol.DependencyResources()[kind]; !isEnvelope {
		return
	}
	workspace, source := envelope.Labels[workload.WorkspaceLabel], envelope.Labels[workload.NamespaceLabel]
	for _, name := range []string{protocol.ClusterNamespace(workspace, source), source} {
		// The cache may not have the namespace that new jobs get yet.
		takesNewJobs := name == s.assignments.NamespaceFor(workspace, source)
		if takesNewJobs || namespace.Serves(s.cluster.CachedNamespace(ctx, name), workspace, source) {
			s.dependencies.EnvelopeChanged(dependency.Key{Namespace: name, Kind: kind, Name: envelope.Annotations[protocol.EnvelopeNameAnnotation]})
		}
	}
}

func (s *syncer) watchEvents(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := s.cluster.FollowEvents(ctx, func(event *corev1.Event) {
			s.jobs.EventHappened(s.cluster.AssignmentAbout(ctx, event.InvolvedObject), event)
		})
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot watch events")
		}
	}, time.Second)
}

// findCopies tries until it has succeeded once.
func (s *syncer) findCopies(ctx context.Context) {
	// It fails only when the context ends.
	_ = wait.PollUntilContextCancel(ctx, 15*time.Second, true, func(ctx context.Context) (bool, error) {
		err := s.dependencies.FindCopies(ctx)
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot look for dependencies that are no longer needed")
		}
		return err == nil, nil
	})
}
