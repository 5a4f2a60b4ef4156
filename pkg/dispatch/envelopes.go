package dispatch

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/envelope"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/notify"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// envelopeKey is a tenant's object on its way to one target.
type envelopeKey struct {
	targetNamespace string
	kind            string
	kcp.Key
}

func (k envelopeKey) objectKey() client.ObjectKey {
	return client.ObjectKey{Namespace: k.targetNamespace, Name: names.Envelope(k.Workspace, k.Namespace, k.kind, k.Name)}
}

// envelopeKeys returns the envelopes that an Assignment, which may be nil, needs.
func envelopeKeys(a *workload.Assignment) []envelopeKey {
	if a == nil {
		return nil
	}
	var keys []envelopeKey
	for _, dependency := range a.Spec.Dependencies {
		source := kcp.Key{Workspace: a.Spec.Source.Workspace, Namespace: a.Spec.Source.Namespace, Name: dependency.Name}
		keys = append(keys, envelopeKey{a.Namespace, dependency.Kind, source})
	}
	return keys
}

func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// reconcileEnvelope keeps an envelope current for as long as an Assignment needs it.
func (d *dispatcher) reconcileEnvelope(ctx context.Context, key envelopeKey) error {
	if !d.ledger.needs(key) {
		defer d.envelopeLocks.Lock(key.NamespaceKey())()
		if !d.ledger.needs(key) {
			return d.deleteEnvelope(ctx, key)
		}
	}
	resource := envelope.Resources()[key.kind]
	if !d.tenants.Synced(key.Workspace, resource) {
		d.envelopes.AddAfter(key, queueStatusDelay)
		return nil
	}
	var version string
	if source := d.tenants.Metadata(resource, key.Key); source != nil {
		version = source.ResourceVersion
	}
	if version == d.cachedEnvelope(ctx, key).Annotations[envelope.VersionAnnotation] {
		return nil
	}
	return d.sendEnvelope(ctx, key)
}

// cachedEnvelope has no UID if the cache has no such envelope.
func (d *dispatcher) cachedEnvelope(ctx context.Context, key envelopeKey) *metav1.PartialObjectMetadata {
	cached := secretMetadata()
	_ = d.cache.Get(ctx, key.objectKey(), cached)
	return cached
}

// sendEnvelopes goes before an Assignment is written, so that its pods get nothing stale.
func (d *dispatcher) sendEnvelopes(ctx context.Context, a *workload.Assignment) error {
	for _, key := range envelopeKeys(a) {
		if err := d.sendEnvelope(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// sendEnvelope makes an envelope match a live read of its source, which may be gone.
func (d *dispatcher) sendEnvelope(ctx context.Context, key envelopeKey) error {
	source, err := d.tenants.Read(ctx, envelope.Resources()[key.kind], key.Key)
	if apierrors.IsNotFound(err) {
		return d.deleteEnvelope(ctx, key)
	}
	if err != nil {
		return err
	}
	if d.cachedEnvelope(ctx, key).Annotations[envelope.VersionAnnotation] == source.GetResourceVersion() {
		return nil
	}
	wrapped, err := envelope.Wrap(key.Workspace, source)
	if errors.Is(err, envelope.ErrToken) {
		return d.deleteEnvelope(ctx, key)
	}
	if err == nil {
		wrapped.Namespace = key.targetNamespace
		lostRace := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
		err = retry.OnError(retry.DefaultRetry, lostRace, func() error { return d.storeEnvelope(ctx, wrapped.DeepCopy()) })
	}
	if err != nil {
		return fmt.Errorf("sending %s %s: %w", key.kind, key.Name, err)
	}
	return nil
}

// storeEnvelope never puts an older version over a newer one: jobs that share a dependency send it
// side by side.
func (d *dispatcher) storeEnvelope(ctx context.Context, wrapped *corev1.Secret) error {
	stored := secretMetadata()
	err := d.live.Get(ctx, client.ObjectKeyFromObject(wrapped), stored)
	if apierrors.IsNotFound(err) {
		return d.client.Create(ctx, wrapped)
	}
	have, want := stored.Annotations[envelope.VersionAnnotation], wrapped.Annotations[envelope.VersionAnnotation]
	if err != nil || have == want || notify.Older(want, have) {
		return err
	}
	wrapped.ResourceVersion = stored.ResourceVersion
	return d.client.Update(ctx, wrapped)
}

func (d *dispatcher) deleteEnvelope(ctx context.Context, key envelopeKey) error {
	cached := d.cachedEnvelope(ctx, key)
	if cached.UID == "" {
		return nil
	}
	return client.IgnoreNotFound(d.client.Delete(ctx, cached, client.Preconditions{UID: &cached.UID}))
}
