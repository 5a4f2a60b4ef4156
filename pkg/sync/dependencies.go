package sync

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/envelope"
	"github.com/jobferry/jobferry/internal/names"
)

const (
	// dependencyLabel tells a dependency from the syncer's other objects of the same kind.
	dependencyLabel = workload.KeyPrefix + "dependency"
	// envelopeVersionAnnotation holds the resourceVersion of the envelope that a dependency came in.
	envelopeVersionAnnotation = workload.KeyPrefix + "envelope-version"
)

// deliver makes the cluster's copy of a dependency match its envelope, and reports whether there
// is one. It reads the envelope live, so that a job never starts with data older than itself.
func (s *syncer) deliver(ctx context.Context, source workload.Source, namespace string, dependency workload.Dependency) (found bool, err error) {
	var wrapped corev1.Secret
	err = s.compute.live.Get(ctx, s.compute.key(names.Envelope(source.Workspace, source.Namespace, dependency.Kind, dependency.Name)), &wrapped)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return false, nil
	}
	if err != nil {
		// Not wrapped: what kcp refuses is not the cluster's verdict on the job.
		return false, fmt.Errorf("fetching %s %s: %s", dependency.Kind, dependency.Name, err.Error())
	}
	object, err := envelope.Open(&wrapped)
	if err != nil {
		return false, err
	}
	object.SetNamespace(namespace)
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{workload.OwnerLabel: s.cluster.owner, dependencyLabel: "true"}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{envelopeVersionAnnotation: wrapped.ResourceVersion}))

	// Jobs that share a dependency deliver it side by side.
	lostRace := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
	if err := retry.OnError(retry.DefaultRetry, lostRace, func() error { return s.store(ctx, dependency.Kind, object.DeepCopyObject().(client.Object)) }); err != nil {
		return false, fmt.Errorf("delivering %s %s: %w", dependency.Kind, dependency.Name, err)
	}
	return true, nil
}

func (s *syncer) store(ctx context.Context, kind string, object client.Object) error {
	resource := envelope.Resources()[kind]
	stored, err := s.cluster.read(ctx, resource, object.GetNamespace(), object.GetName())
	switch {
	case err != nil:
		return err
	case stored == nil:
		return s.cluster.live.Create(ctx, object)
	case stored.GetLabels()[dependencyLabel] == "":
		return refusalf("%s %s/%s exists on the cluster and was not created by a syncer; remove it there or use another name", kind, object.GetNamespace(), object.GetName())
	case s.cluster.owns(stored) && stored.GetAnnotations()[envelopeVersionAnnotation] == object.GetAnnotations()[envelopeVersionAnnotation]:
		return nil
	}

	object.SetResourceVersion(stored.GetResourceVersion())
	if err := s.cluster.live.Update(ctx, object); !apierrors.IsInvalid(err) {
		return err
	}
	// The tenant replaced an immutable object, or changed a Secret's type.
	if err := s.cluster.delete(ctx, resource, stored); err != nil {
		return err
	}
	object.SetResourceVersion("")
	return s.cluster.live.Create(ctx, object)
}

// syncDependencies carries later edits and deletions to a namespace, and removes the dependencies
// that its Assignments no longer name.
func (s *syncer) syncDependencies(ctx context.Context, namespace *corev1.Namespace, users []workload.Assignment) error {
	var errs []error
	keep := map[workload.Dependency]bool{}
	for dependency := range dependenciesOf(users) {
		found, err := s.deliver(ctx, users[0].Spec.Source, namespace.Name, dependency)
		keep[dependency] = found || err != nil
		errs = append(errs, err)
	}

	var named map[workload.Dependency]bool
	selector := labels.Set{workload.OwnerLabel: s.cluster.owner, dependencyLabel: "true"}.String()
	for kind, resource := range envelope.Resources() {
		delivered, err := s.cluster.dynamic.Resource(resource).Namespace(namespace.Name).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		for _, object := range delivered.Items {
			dependency := workload.Dependency{Kind: kind, Name: object.GetName()}
			kept, checkedLive := keep[dependency]
			if !checkedLive && named == nil {
				liveUsers, err := s.usersOf(ctx, s.compute.live, namespace)
				if err != nil {
					return err
				}
				named = dependenciesOf(liveUsers)
			}
			if !kept && (checkedLive || !named[dependency]) {
				errs = append(errs, s.cluster.delete(ctx, resource, &object))
			}
		}
	}
	return errors.Join(errs...)
}

// dependenciesOf returns what Assignments name, by kind and name alone.
func dependenciesOf(assignments []workload.Assignment) map[workload.Dependency]bool {
	named := map[workload.Dependency]bool{}
	for _, assignment := range assignments {
		for _, dependency := range assignment.Spec.Dependencies {
			named[workload.Dependency{Kind: dependency.Kind, Name: dependency.Name}] = true
		}
	}
	return named
}
