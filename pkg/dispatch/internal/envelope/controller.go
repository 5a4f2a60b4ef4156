// Package envelope keeps a target's envelopes in step with the tenants' objects that they carry, for as long as
// an Assignment needs them.
package envelope

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Key is a tenant's object on its way to one target.
type Key struct {
	TargetNamespace string
	Kind            string
	kcp.Key
}

func (k Key) String() string {
	return k.Kind + " " + k.Key.String() + " in " + k.TargetNamespace
}

func (k Key) objectKey() client.ObjectKey {
	return client.ObjectKey{Namespace: k.TargetNamespace, Name: protocol.EnvelopeName(k.Workspace, k.Namespace, k.Kind, k.Name)}
}

func (k Key) resource() schema.GroupVersionResource {
	return protocol.DependencyResources()[k.Kind]
}

// keysOf returns the envelopes that an Assignment, which may be nil, needs.
func keysOf(a *workload.Assignment) []Key {
	if a == nil {
		return nil
	}
	var keys []Key
	for _, dependency := range a.Spec.Dependencies {
		keys = append(keys, Key{a.Namespace, dependency.Kind, tenant.SourceOf(a).Sibling(dependency.Name)})
	}
	return keys
}

// Metadata returns an empty object for the metadata of an envelope, which is all that the hub caches of it.
func Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// Controller lists what the controller reads and writes. It alone writes envelopes.
type Controller struct {
	Tenants *tenant.Cache
	// Cache, Live and Writer are for the Secrets of the compute workspace.
	Cache, Live client.Reader
	Writer      client.Writer
	Queue       *controller.Queue[Key]

	readers controller.Readers[Key]
	users   users
	// shipments holds what has been sent for each Assignment that is about to be written, by its source.
	shipments controller.Map[tenant.SourceKey, []Key]
	// locks keeps a deletion from falling between the sending of an envelope and the write of its Assignment.
	locks controller.Locks[Key]
	// problems says why an envelope cannot follow its source.
	problems      controller.Map[Key, string]
	problemTopics controller.Topics[Key]
}

// AssignmentChanged takes two versions of an Assignment, either of which may be nil.
func (c *Controller) AssignmentChanged(before, after *workload.Assignment) {
	if before == nil || after == nil || !slices.Equal(before.Spec.Dependencies, after.Spec.Dependencies) {
		c.Queue.Add(c.users.replace(keysOf(before), keysOf(after))...)
	}
}

// SecretChanged takes a Secret of the compute workspace, which may be an envelope.
func (c *Controller) SecretChanged(secret *metav1.PartialObjectMetadata) {
	key := Key{secret.Namespace, secret.Labels[protocol.EnvelopeKindLabel], kcp.Key{
		Workspace: secret.Labels[workload.WorkspaceLabel],
		Namespace: secret.Labels[workload.NamespaceLabel],
		Name:      secret.Annotations[protocol.EnvelopeNameAnnotation],
	}}
	if protocol.IsOwnNamespace(secret.Namespace) && key.objectKey().Name == secret.Name {
		c.Queue.Add(key)
	}
}

type snapshot struct {
	needed bool
	// listed is false while the cache of the source's resource fills.
	listed bool
	// The versions of the source are as the cache has it and as the envelope does, or empty if there is none.
	sourceVersion, carriedVersion string
}

type plan int

const (
	leave plan = iota
	send
	remove
)

// Reconcile sends, updates or deletes one envelope.
func (c *Controller) Reconcile(ctx context.Context, key Key) error {
	switch decide(c.gather(ctx, key)) {
	case send:
		defer c.locks.Share(key)()
		return c.send(ctx, key)
	case remove:
		c.readers.Forget(key)
		c.problems.Delete(key)
		return c.removeIfUnused(ctx, key)
	default:
		return nil
	}
}

// Problem says why one of an Assignment's envelopes is out of date, or returns "".
func (c *Controller) Problem(r *controller.Reader, a *workload.Assignment) string {
	for _, key := range keysOf(a) {
		c.problemTopics.Subscribe(r, key)
		if problem := c.problems.Get(key); problem != "" {
			return problem
		}
	}
	return ""
}

// noteProblem takes nil if there is none.
func (c *Controller) noteProblem(key Key, err error) {
	before, after := c.problems.Delete(key), ""
	if err != nil {
		after = protocol.Shorten(fmt.Sprintf("%s %s cannot travel: %v", key.Kind, key.Name, err))
		c.problems.Set(key, after)
	}
	if before != after {
		c.problemTopics.Changed(key)
	}
}

func (c *Controller) gather(ctx context.Context, key Key) snapshot {
	r := c.readers.Begin(key, c.Queue)
	if !c.users.need(key) {
		return snapshot{}
	}
	s := snapshot{needed: true, listed: c.Tenants.ShardOf(r, key.Workspace, key.resource()) != ""}
	if source := c.Tenants.Metadata(r, tenant.AnyChange, key.resource(), key.Key); source != nil {
		s.sourceVersion = source.ResourceVersion
	}
	s.carriedVersion = c.cached(ctx, key).Annotations[protocol.EnvelopeVersionAnnotation]
	return s
}

func decide(s snapshot) plan {
	switch {
	case !s.needed:
		return remove
	case s.listed && s.sourceVersion != s.carriedVersion:
		return send
	default:
		return leave
	}
}

func (c *Controller) removeIfUnused(ctx context.Context, key Key) error {
	defer c.locks.Lock(key)()
	if c.users.need(key) {
		return nil
	}
	return c.delete(ctx, key)
}

// cached has no UID if the cache has no such envelope.
func (c *Controller) cached(ctx context.Context, key Key) *metav1.PartialObjectMetadata {
	cached := Metadata()
	_ = c.Cache.Get(ctx, key.objectKey(), cached)
	return cached
}

// send makes an envelope match a live read of its source, which may be gone.
func (c *Controller) send(ctx context.Context, key Key) error {
	source, err := c.Tenants.Read(ctx, key.resource(), key.Key)
	if apierrors.IsNotFound(err) {
		c.noteProblem(key, nil)
		return c.delete(ctx, key)
	}
	if err != nil {
		return err
	}
	if c.cached(ctx, key).Annotations[protocol.EnvelopeVersionAnnotation] == source.GetResourceVersion() {
		return nil
	}
	wrapped, err := protocol.WrapEnvelope(key.Workspace, source)
	if err != nil {
		c.noteProblem(key, err)
	} else {
		wrapped.Namespace = key.TargetNamespace
		err = retry.OnError(retry.DefaultRetry, controller.LostRace, func() error { return c.store(ctx, wrapped.DeepCopy()) })
		if err == nil || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
			c.noteProblem(key, err)
		}
	}
	if errors.Is(err, protocol.ErrToken) {
		return c.delete(ctx, key)
	}
	if err != nil {
		return fmt.Errorf("sending %s %s: %w", key.Kind, key.Name, err)
	}
	return nil
}

// store never puts an older version over a newer one: jobs that share a dependency send it side by side.
func (c *Controller) store(ctx context.Context, wrapped *corev1.Secret) error {
	stored := Metadata()
	err := c.Live.Get(ctx, client.ObjectKeyFromObject(wrapped), stored)
	if apierrors.IsNotFound(err) {
		return c.Writer.Create(ctx, wrapped)
	}
	have, want := stored.Annotations[protocol.EnvelopeVersionAnnotation], wrapped.Annotations[protocol.EnvelopeVersionAnnotation]
	if err != nil || have == want || controller.Older(want, have) {
		return err
	}
	wrapped.ResourceVersion = stored.ResourceVersion
	return c.Writer.Update(ctx, wrapped)
}

func (c *Controller) delete(ctx context.Context, key Key) error {
	cached := c.cached(ctx, key)
	if cached.UID == "" {
		return nil
	}
	return controller.IgnoreMissing(c.Writer.Delete(ctx, cached, client.Preconditions{UID: &cached.UID}), cached.Name)
}
