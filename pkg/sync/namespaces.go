package sync

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
)

// inUseInterval is how often a namespace that only its claims or others' jobs keep is looked at again.
const inUseInterval = 5 * time.Minute

// namespaceOf returns the namespace on the cluster in which an Assignment's object is, or will be.
func (s *syncer) namespaceOf(assignment *workload.Assignment) string {
	if assignment.Status.Namespace != "" {
		return assignment.Status.Namespace
	}
	target, err := s.compute.syncTarget(s.compute.lifetime)
	source := assignment.Spec.Source
	return clusterNamespace(source.Workspace, source.Namespace, err == nil && target.Spec.KeepNamespaceNames)
}

func clusterNamespace(workspace, namespace string, keepName bool) string {
	if keepName {
		return namespace
	}
	return names.ClusterNamespace(workspace, namespace)
}

// assignmentsOf lists the Assignments from the workspace and namespace that an object's labels name.
func (s *syncer) assignmentsOf(ctx context.Context, from client.Reader, object metav1.Object) ([]workload.Assignment, error) {
	var list workload.AssignmentList
	err := from.List(ctx, &list, client.InNamespace(s.compute.namespace), client.MatchingLabels{
		workload.WorkspaceLabel: object.GetLabels()[workload.WorkspaceLabel],
		workload.NamespaceLabel: object.GetLabels()[workload.NamespaceLabel],
	})
	return list.Items, err
}

// usersOf lists the Assignments that use a namespace of the cluster.
func (s *syncer) usersOf(ctx context.Context, from client.Reader, namespace *corev1.Namespace) ([]workload.Assignment, error) {
	assignments, err := s.assignmentsOf(ctx, from, namespace)
	return slices.DeleteFunc(assignments, func(a workload.Assignment) bool { return s.namespaceOf(&a) != namespace.Name }), err
}

// ensureNamespace creates the job's namespace, or checks that the one there serves the same source.
func (p *pass) ensureNamespace(ctx context.Context) error {
	source, level := p.assignment.Spec.Source, string(p.assignment.Spec.PodSecurity)
	namespace := &corev1.Namespace{}
	key := client.ObjectKey{Name: p.namespace}
	if p.cluster.cache.Get(ctx, key, namespace) != nil {
		err := p.cluster.live.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace, Labels: map[string]string{
			workload.OwnerLabel:     p.cluster.owner,
			workload.WorkspaceLabel: source.Workspace,
			workload.NamespaceLabel: source.Namespace,
			psa.EnforceLevelLabel:   level,
		}}})
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		if err := p.cluster.live.Get(ctx, key, namespace); err != nil {
			return err
		}
	}

	// The owner may differ: a cluster that joins again finds its namespaces, and the claims in them.
	switch labels := namespace.Labels; {
	case labels[workload.OwnerLabel] == "":
		return refusalf("namespace %s exists on the cluster and was not created by a syncer; use a namespace with another name", p.namespace)
	case labels[workload.WorkspaceLabel] != source.Workspace || labels[workload.NamespaceLabel] != source.Namespace:
		return refusalf("namespace %s on the cluster serves another workspace; use a namespace with another name", p.namespace)
	case namespace.DeletionTimestamp != nil:
		return waiting(fmt.Sprintf("namespace %s is still being deleted from the cluster", p.namespace))
	case labels[psa.EnforceLevelLabel] == level:
		return nil
	}
	relabelled := namespace.DeepCopy()
	relabelled.Labels[psa.EnforceLevelLabel] = level
	return p.cluster.live.Patch(ctx, relabelled, client.MergeFromWithOptions(namespace, client.MergeFromWithOptimisticLock{}))
}

// reconcileNamespace keeps a namespace's dependencies current, and removes it when it is unused.
func (s *syncer) reconcileNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{}
	if err := s.cluster.live.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil || namespace.DeletionTimestamp != nil {
		s.idleFor(name, false)
		return client.IgnoreNotFound(err)
	}
	if namespace.Labels[workload.OwnerLabel] == "" {
		return nil
	}

	defer s.namespaceLocks.Lock(name)()
	users, err := s.usersOf(ctx, s.compute.cache, namespace)
	if err != nil {
		return err
	}
	if err := s.syncDependencies(ctx, namespace, users); err != nil {
		return err
	}
	idle := s.idleFor(name, len(users) == 0)
	if len(users) > 0 || !s.cluster.owns(namespace) {
		return nil
	}
	if left := s.options.NamespaceCleanDelay - idle; left > 0 {
		s.namespaces.AddAfter(name, left)
		return nil
	}
	return s.removeNamespace(ctx, namespace)
}

// idleFor records whether a namespace is idle, and returns for how long it has been.
func (s *syncer) idleFor(namespace string, idle bool) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !idle {
		delete(s.idleSince, namespace)
		return 0
	}
	if s.idleSince[namespace].IsZero() {
		s.idleSince[namespace] = time.Now()
	}
	return time.Since(s.idleSince[namespace])
}

// removeNamespace deletes a namespace unless live reads find an Assignment, a Job or a claim in it.
// A claim holds data, which is never the syncer's to delete.
func (s *syncer) removeNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	users, err := s.usersOf(ctx, s.compute.live, namespace)
	if err != nil {
		return err
	}
	var claims corev1.PersistentVolumeClaimList
	var jobs batchv1.JobList
	for _, list := range []client.ObjectList{&claims, &jobs} {
		if err := s.cluster.live.List(ctx, list, client.InNamespace(namespace.Name), client.Limit(1)); err != nil {
			return err
		}
	}
	if len(users)+len(claims.Items)+len(jobs.Items) > 0 {
		s.namespaces.AddAfter(namespace.Name, inUseInterval)
		return nil
	}
	return s.cluster.delete(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), namespace)
}
