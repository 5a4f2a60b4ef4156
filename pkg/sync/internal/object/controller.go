// Package object keeps on the cluster the objects that are not jobs, and removes what has lost its Assignment.
package object

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	kschema "github.com/jobferry/jobferry/pkg/schema"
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
	// Undelivered says why the copy of one of an Assignment's dependencies is out of date, or returns "".
	Undelivered func(a *workload.Assignment, namespace string) string
	Clock       clock.PassiveClock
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
	s.undelivered = c.Undelivered(a, s.namespace)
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

// refusedInterval is how often an object that the cluster refused is tried again.
const refusedInterval = 30 * time.Second

type snapshot struct {
	now        time.Time
	owner      cluster.Owner
	assignment *workload.Assignment
	namespace  string
	// object is whatever has the name on the cluster, or nil.
	object *unstructured.Unstructured
	// obstacle is what kept the plan from being carried out.
	obstacle    *cluster.Obstacle
	undelivered string
}

func (s snapshot) isOurs() bool {
	return s.owner.Created(s.object, s.assignment.Name)
}

func (s snapshot) isCurrent() bool {
	return s.isOurs() && assignment.FollowedGeneration(s.object) >= s.assignment.Generation
}

// mustGo is false for an abandoned claim. The tenant still has that, so its data stays where it is.
func (s snapshot) mustGo() bool {
	abandonedClaim := assignment.ResourceOf(s.assignment) == cluster.Claims && s.assignment.Spec.State == workload.StateAbandoned
	return s.isOurs() && !abandonedClaim
}

// plan has at most one of its fields set.
type plan struct {
	manifest *unstructured.Unstructured
	delete   bool
	obstacle *cluster.Obstacle
}

func decide(s snapshot) plan {
	a := s.assignment
	if !protocol.Running(a) {
		return plan{delete: s.mustGo()}
	}
	if s.isCurrent() {
		return plan{}
	}
	// An object with this Assignment's name and another owner was left by the cluster's earlier syncer, and is taken over.
	if s.object != nil && (cluster.AssignmentOf(s.object) != a.Name || s.object.GetDeletionTimestamp() != nil) {
		return plan{obstacle: s.owner.NameTaken(a.Spec.Source.Kind, s.object)}
	}
	manifest, obstacle := assignment.Manifest(a, s.namespace, s.owner)
	if obstacle != nil {
		return plan{obstacle: obstacle}
	}
	assignment.Follow(manifest, a.Generation)
	if s.object != nil {
		manifest.SetUID(s.object.GetUID())
	}
	return plan{manifest: manifest}
}

// judgeTrial looks at the result of a dry run.
func judgeTrial(s snapshot, manifest, trial *unstructured.Unstructured) *cluster.Obstacle {
	appearedMeanwhile := s.object == nil && trial.GetResourceVersion() != ""
	if appearedMeanwhile {
		return s.owner.NameTaken(s.assignment.Spec.Source.Kind, nil)
	}
	if discarded := kschema.Discarded(manifest.Object, trial.Object, nil); len(discarded) > 0 {
		return cluster.Discards(discarded)
	}
	return nil
}

// describe returns the status after a plan was applied, or failed with an error, and how soon to look again.
func describe(s snapshot, err error) (status workload.AssignmentStatus, wakeIn time.Duration) {
	a := s.assignment
	status = a.Status
	if err != nil {
		// The phase answers no newer generation than before, but the object's owner learns of the error.
		status.Message = protocol.Shorten(err.Error())
		return status, 0
	}
	status.ObservedGeneration = a.Generation
	status.Message = ""
	status.Refusal = nil
	if !protocol.Running(a) {
		// The watch reports when the object has gone.
		return describeRemoval(s, status), 0
	}

	status.Message = protocol.Shorten(s.undelivered)
	if obstacle := s.obstacle; obstacle != nil {
		status.Message = protocol.Shorten(obstacle.Message)
		wakeIn = cluster.RecheckAfter(s.now.Sub(a.Spec.RunSince.Time))
		if obstacle.Refusal {
			status.Refusal = &workload.Refusal{Run: a.Spec.Run, Message: status.Message}
			wakeIn = refusedInterval
		}
	}
	if !s.isOurs() {
		status.Phase = workload.PhasePending
		return status, wakeIn
	}
	protocol.RecordStart(&status, a.Spec.Run, s.object)
	status.ObjectStatus = cmp.Or(objectStatus(s), status.ObjectStatus)
	return status, wakeIn
}

func describeRemoval(s snapshot, status workload.AssignmentStatus) workload.AssignmentStatus {
	if !s.mustGo() {
		status.Phase = workload.PhaseRemoved
		return status
	}
	status.Phase = workload.PhaseStopping
	if s.object.GetDeletionTimestamp() != nil {
		status.Message = fmt.Sprintf("its finalizers %v hold it on the cluster", s.object.GetFinalizers())
	}
	return status
}

// objectStatus has observedGeneration in the workspace's numbering, which is what `kubectl rollout status`
// and `kubectl wait` compare. It is nil if the object has no status.
func objectStatus(s snapshot) *runtime.RawExtension {
	status := tree.Object(s.object.DeepCopy().Object, "status")
	if len(status) == 0 {
		return nil
	}
	for _, fields := range append(tree.Objects(status, "conditions"), status) {
		observed, ok := fields["observedGeneration"].(int64)
		if !ok {
			continue
		}
		generation := s.assignment.Spec.SourceGeneration
		if observed < s.object.GetGeneration() || !s.isCurrent() {
			generation--
		}
		fields["observedGeneration"] = generation
	}
	// What was decoded from JSON encodes.
	encoded, _ := json.Marshal(status)
	return &runtime.RawExtension{Raw: encoded}
}
