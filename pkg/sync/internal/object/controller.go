// Package object keeps on the cluster the objects that are not jobs, and removes what has lost its Assignment.
package object

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// Cluster is what the controllers may do on the cluster.
type Cluster interface {
	Cached(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured
	Read(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error)
	Apply(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error)
	Delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error
}

// Controller lists what the controller reads and writes. It alone writes the status of such an object's Assignment.
// Unlike a job, the object is created again if someone deletes it on the cluster.
type Controller struct {
	Owner       cluster.Owner
	Assignments *assignment.Store
	Cluster     Cluster
	// Provide makes sure of the namespace, and of the dependencies and claims in it.
	Provide func(ctx context.Context, a *workload.Assignment, namespace string) error
	Clock   clock.PassiveClock
	// Queue is keyed by the name of the Assignment.
	Queue *controller.Queue[string]
}

// Reconcile carries out one Assignment.
func (c *Controller) Reconcile(ctx context.Context, name string) error {
	a := c.Assignments.Get(name)
	if a == nil {
		return nil
	}
	s, err := c.gather(ctx, a)
	if err == nil {
		err = c.apply(ctx, &s, decide(s))
	}
	if apierrors.IsConflict(err) {
		return err
	}
	status, wakeIn := describe(s, err)
	if wakeIn > 0 {
		c.Queue.AddAfter(name, wakeIn)
	}
	_, reportErr := c.Assignments.Report(ctx, a, status)
	return errors.Join(err, reportErr)
}

// gather reads the object live before any write, and otherwise trusts the cache.
func (c *Controller) gather(ctx context.Context, a *workload.Assignment) (s snapshot, err error) {
	s = snapshot{now: c.Clock.Now(), owner: c.Owner, assignment: a, namespace: c.Assignments.NamespaceOf(a)}
	resource, name := assignment.ResourceOf(a), a.Spec.Source.Name
	s.object = c.Cluster.Cached(resource, s.namespace, name)
	if !protocol.Running(a) || !s.isCurrent() {
		s.object, err = c.Cluster.Read(ctx, resource, s.namespace, name)
	}
	return s, err
}

// apply leaves in the snapshot what came of the plan.
func (c *Controller) apply(ctx context.Context, s *snapshot, p plan) error {
	s.obstacle = p.obstacle
	switch {
	case p.delete:
		return c.Cluster.Delete(ctx, assignment.ResourceOf(s.assignment), s.object)
	case p.manifest != nil:
		applied, err := c.write(ctx, s, p.manifest)
		if err == nil {
			s.object = applied
		} else if s.obstacle = cluster.ObstacleOf(err); s.obstacle == nil {
			return err
		}
	}
	return nil
}

// write tries the manifest in a dry run first, since an object is at work from the moment that it is stored.
func (c *Controller) write(ctx context.Context, s *snapshot, manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if err := c.Provide(ctx, s.assignment, s.namespace); err != nil {
		return nil, err
	}
	resource := assignment.ResourceOf(s.assignment)
	trial, err := c.Cluster.Apply(ctx, resource, manifest, metav1.DryRunAll)
	if err != nil {
		return nil, err
	}
	if obstacle := judgeTrial(*s, manifest, trial); obstacle != nil {
		return nil, obstacle
	}
	return c.Cluster.Apply(ctx, resource, manifest)
}

// Orphans deletes the jobs and objects of an Assignment that was removed without the syncer's part.
type Orphans struct {
	Assignments *assignment.Store
	Cluster     interface {
		CachedFor(assignment string) map[schema.GroupVersionResource][]metav1.Object
		Delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error
	}
}

// Reconcile takes the name of an Assignment. Its absence from the store deletes nothing: kcp must confirm it.
func (c Orphans) Reconcile(ctx context.Context, name string) error {
	orphans := c.Cluster.CachedFor(name)
	// Only its owner's deletion in the workspace may delete data.
	delete(orphans, cluster.Claims)
	if len(orphans) == 0 || c.Assignments.Get(name) != nil {
		return nil
	}
	if live, err := c.Assignments.Read(ctx, name); err != nil || live != nil {
		return err
	}
	for resource, objects := range orphans {
		for _, object := range objects {
			if err := c.Cluster.Delete(ctx, resource, object); err != nil {
				return err
			}
		}
	}
	return nil
}
