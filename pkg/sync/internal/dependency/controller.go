// Package dependency keeps the cluster's copy of each ConfigMap, Secret and ServiceAccount in step with its envelope.
//
// The hub keeps an envelope for as long as an Assignment needs it, so a copy follows its own envelope and nothing
// else. What one change costs therefore does not depend on how many jobs or other dependencies a namespace has.
package dependency

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// Key is a copy on the cluster.
type Key struct{ Namespace, Kind, Name string }

func (k Key) String() string { return k.Kind + " " + k.Namespace + "/" + k.Name }

func (k Key) resource() schema.GroupVersionResource { return protocol.DependencyResources()[k.Kind] }

// Cluster is what the controller may do on the cluster, besides writing copies.
type Cluster interface {
	Read(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error)
	List(ctx context.Context, resource schema.GroupVersionResource, namespace string, having labels.Set) ([]unstructured.Unstructured, error)
	Delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error
}

// Controller lists what the controller reads and writes.
type Controller struct {
	Owner cluster.Owner
	// Envelopes reads the target's namespace in the compute workspace, live.
	Envelopes client.Reader
	Cluster   Cluster
	Copies    client.Writer
	Queue     *controller.Queue[Key]
	// Users returns the names of the Assignments that need a copy.
	Users func(namespace string, dependency workload.Dependency) []string
	// Wake is given the Assignments whose delivery can go on, or that have something new to report.
	Wake func(assignment string)

	// locks lets starting jobs deliver a copy side by side, and Reconcile have the last word.
	locks      controller.Locks[Key]
	deliveries deliveries
	// refusals holds why the cluster would not take the latest change to a copy.
	refusals controller.Map[Key, string]
}

// Reconcile carries an edit or a deletion to a copy.
func (c *Controller) Reconcile(ctx context.Context, key Key) error {
	namespace, err := c.Cluster.Read(ctx, cluster.Namespaces, "", key.Namespace)
	if namespace == nil || namespace.GetDeletionTimestamp() != nil {
		c.refusals.Delete(key)
		return err
	}
	owned := namespace.GetLabels()
	if owned[workload.OwnerLabel] == "" {
		return nil
	}
	defer c.locks.Lock(key)()
	_, err = c.sync(ctx, workload.Source{Workspace: owned[workload.WorkspaceLabel], Namespace: owned[workload.NamespaceLabel]}, key)
	c.noteRefusal(key, err)
	if _, isObstacle := errors.AsType[*cluster.Obstacle](err); isObstacle {
		// The jobs that need the copy report it.
		return nil
	}
	return err
}

// noteRefusal takes the result of a reconcile. An error that will pass changes nothing.
func (c *Controller) noteRefusal(key Key, err error) {
	before := c.refusals.Get(key)
	if err == nil {
		c.refusals.Delete(key)
	} else if obstacle := cluster.ObstacleOf(err); obstacle != nil {
		c.refusals.Set(key, obstacle.Message)
	}
	if c.refusals.Get(key) != before {
		for _, name := range c.Users(key.Namespace, workload.Dependency{Kind: key.Kind, Name: key.Name}) {
			c.Wake(name)
		}
	}
}

// Undelivered says why the copy of one of an Assignment's dependencies is out of date, or returns "".
func (c *Controller) Undelivered(a *workload.Assignment, namespace string) string {
	for _, dependency := range a.Spec.Dependencies {
		if refusal := c.refusals.Get(Key{namespace, dependency.Kind, dependency.Name}); refusal != "" {
			return "its pods do not get the latest change: " + refusal
		}
	}
	return ""
}

// FindCopies asks for a reconcile of every copy, since its envelope may have gone while no syncer ran.
func (c *Controller) FindCopies(ctx context.Context) error {
	for kind, resource := range protocol.DependencyResources() {
		copies, err := c.Cluster.List(ctx, resource, metav1.NamespaceAll, copyLabels(c.Owner))
		// Not every cluster has templates, and the rights of an earlier release do not cover them.
		isAbsent := kind == protocol.ClaimTemplateKind && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err))
		if err != nil && !isAbsent {
			return fmt.Errorf("listing the copies of %s: %w", resource.Resource, err)
		}
		for _, object := range copies {
			c.Queue.Add(Key{object.GetNamespace(), kind, object.GetName()})
		}
	}
	return nil
}

// sync makes a copy match its envelope, and reports whether there is one.
func (c *Controller) sync(ctx context.Context, source workload.Source, key Key) (found bool, err error) {
	err = retry.OnError(retry.DefaultRetry, controller.LostRace, func() error {
		s, err := c.gather(ctx, source, key)
		if err != nil {
			return err
		}
		found = s.wanted != nil
		return c.apply(ctx, key, s, decide(s))
	})
	return found, err
}

// gather reads the envelope live, so that a job never starts with data older than itself.
func (c *Controller) gather(ctx context.Context, source workload.Source, key Key) (snapshot, error) {
	s := snapshot{owner: c.Owner}
	var envelope corev1.Secret
	name := protocol.EnvelopeName(source.Workspace, source.Namespace, key.Kind, key.Name)
	err := c.Envelopes.Get(ctx, client.ObjectKey{Name: name}, &envelope)
	if controller.IgnoreMissing(err, name) != nil {
		// Not wrapped: what kcp refuses is not the cluster's verdict on the job.
		return s, fmt.Errorf("fetching %s %s: %s", key.Kind, key.Name, err.Error())
	}
	if err == nil {
		if s.wanted, err = copyOf(&envelope, key.Namespace, c.Owner); err != nil {
			return s, err
		}
	}
	s.stored, err = c.Cluster.Read(ctx, key.resource(), key.Namespace, key.Name)
	return s, err
}

func (c *Controller) apply(ctx context.Context, key Key, s snapshot, p plan) (err error) {
	switch p {
	case leave:
	case refuse:
		err = cluster.Refusef("%s exists on the cluster and was not created by a syncer; remove it there or use another name", key)
	case create:
		err = c.Copies.Create(ctx, s.wanted)
	case update:
		err = c.update(ctx, key, s)
	case remove:
		err = c.Cluster.Delete(ctx, key.resource(), s.stored)
	}
	if err != nil {
		return fmt.Errorf("delivering %s %s: %w", key.Kind, key.Name, err)
	}
	return nil
}

func (c *Controller) update(ctx context.Context, key Key, s snapshot) error {
	s.wanted.SetResourceVersion(s.stored.GetResourceVersion())
	if err := c.Copies.Update(ctx, s.wanted); !apierrors.IsInvalid(err) {
		return err
	}
	// The tenant replaced an immutable object, or changed a Secret's type.
	if err := c.Cluster.Delete(ctx, key.resource(), s.stored); err != nil {
		return err
	}
	s.wanted.SetResourceVersion("")
	return c.Copies.Create(ctx, s.wanted)
}

// deliveries holds what each unfinished delivery has yet to do, so that the next try does only that.
type deliveries struct {
	mu           sync.Mutex
	byAssignment map[string]delivery
}

type delivery struct {
	generation int64
	remaining  sets.Set[Key]
}

// Deliver puts on the cluster all that an Assignment names, a few at a time. It returns an obstacle if
// something that is not optional has no envelope yet.
func (c *Controller) Deliver(ctx context.Context, a *workload.Assignment, namespace string) error {
	err := controller.Each(c.deliveries.begin(a, namespace), func(dependency workload.Dependency) error {
		key := Key{namespace, dependency.Kind, dependency.Name}
		defer c.locks.Share(key)()
		found, err := c.sync(ctx, a.Spec.Source, key)
		if err != nil {
			return err
		}
		if !found && !dependency.Optional {
			return cluster.Waitf("%s %s has not arrived from the workspace", dependency.Kind, dependency.Name)
		}
		c.deliveries.done(a.Name, key)
		return nil
	})
	if err == nil {
		c.Forget(a.Name)
	}
	return err
}

// EnvelopeChanged takes the key of a copy that the envelope may have. The delay lets a starting job, which
// delivers its own dependencies, go first.
func (c *Controller) EnvelopeChanged(key Key) {
	const delay = 200 * time.Millisecond
	c.Queue.AddAfter(key, delay)
	for _, name := range c.deliveries.waitingFor(key) {
		c.Wake(name)
	}
}

// Forget makes an Assignment's next delivery begin anew.
func (c *Controller) Forget(assignment string) {
	c.deliveries.mu.Lock()
	defer c.deliveries.mu.Unlock()
	delete(c.deliveries.byAssignment, assignment)
}

// begin returns the dependencies that remain.
func (ds *deliveries) begin(a *workload.Assignment, namespace string) []workload.Dependency {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	earlier, found := ds.byAssignment[a.Name]
	goesOn := found && earlier.generation == a.Generation
	next := delivery{generation: a.Generation, remaining: sets.New[Key]()}
	var remaining []workload.Dependency
	for _, dependency := range a.Spec.Dependencies {
		key := Key{namespace, dependency.Kind, dependency.Name}
		if !goesOn || earlier.remaining.Has(key) {
			next.remaining.Insert(key)
			remaining = append(remaining, dependency)
		}
	}
	if ds.byAssignment == nil {
		ds.byAssignment = map[string]delivery{}
	}
	ds.byAssignment[a.Name] = next
	return remaining
}

func (ds *deliveries) done(assignment string, key Key) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.byAssignment[assignment].remaining.Delete(key)
}

func (ds *deliveries) waitingFor(key Key) []string {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	var names []string
	for name, delivery := range ds.byAssignment {
		if delivery.remaining.Has(key) {
			names = append(names, name)
		}
	}
	return names
}

const (
	// copyLabel tells a copy from the syncer's other objects of the same kind.
	copyLabel = workload.KeyPrefix + "dependency"
	// envelopeVersionAnnotation holds the resourceVersion of the envelope that a copy came in.
	envelopeVersionAnnotation = workload.KeyPrefix + "envelope-version"
)

func copyLabels(owner cluster.Owner) labels.Set {
	return labels.Set{workload.OwnerLabel: string(owner), copyLabel: "true"}
}

// copyOf returns what an envelope carries, as it is to stand on the cluster.
func copyOf(envelope *corev1.Secret, namespace string, owner cluster.Owner) (client.Object, error) {
	object, err := protocol.OpenEnvelope(envelope)
	if err != nil {
		return nil, err
	}
	object.SetNamespace(namespace)
	object.SetLabels(labels.Merge(object.GetLabels(), copyLabels(owner)))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{envelopeVersionAnnotation: envelope.ResourceVersion}))
	return object, nil
}

type snapshot struct {
	owner cluster.Owner
	// wanted is nil if kcp has said that there is no envelope.
	wanted client.Object
	// stored is whatever has the name on the cluster, or nil.
	stored *unstructured.Unstructured
}

type plan int

const (
	leave plan = iota
	refuse
	create
	update
	remove
)

func decide(s snapshot) plan {
	isCopy := s.stored != nil && s.stored.GetLabels()[copyLabel] != ""
	// A copy that the cluster's earlier syncer left is taken over, but not removed.
	isOurs := isCopy && s.owner.Owns(s.stored)
	switch {
	case s.wanted == nil && isOurs:
		return remove
	case s.wanted == nil:
		return leave
	case s.stored == nil:
		return create
	case !isCopy && cluster.AssignmentOf(s.stored) != "":
		// An earlier release synced a ResourceClaimTemplate as an object in its own right, and it stays one.
		return leave
	case !isCopy:
		return refuse
	case isOurs && versionOf(s.stored) == versionOf(s.wanted):
		return leave
	default:
		return update
	}
}

func versionOf(object metav1.Object) string {
	return object.GetAnnotations()[envelopeVersionAnnotation]
}
