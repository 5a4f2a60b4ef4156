package sync

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/term"
)

const heartbeatInterval = 5 * time.Second

// compute is the part of the compute workspace that a syncer may see.
type compute struct {
	target    string
	namespace string
	// live reads and writes kcp directly.
	live  client.Client
	cache cache.Cache
	terms *sharedRead
	// lifetime is for the watch handlers, which have no context of their own. A read of the cache
	// waits until that is full, so without it a syncer that cannot reach kcp could not stop.
	lifetime context.Context
}

func newCompute(options Options, scheme *runtime.Scheme) (*compute, error) {
	// A fixed mapping lets the syncer start while kcp is away.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(workload.GroupVersion.WithKind("SyncTarget"), meta.RESTScopeRoot)
	mapper.Add(workload.GroupVersion.WithKind("Assignment"), meta.RESTScopeNamespace)
	mapper.Add(workload.GroupVersion.WithKind("AssignmentList"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Secret"), meta.RESTScopeNamespace)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)

	c := &compute{target: options.Target, namespace: names.TargetNamespace(options.Target, options.TargetUID)}
	c.terms = &sharedRead{read: c.readTerm}
	var err error
	if c.live, err = client.New(options.KCP, client.Options{Scheme: scheme, Mapper: mapper}); err != nil {
		return nil, err
	}
	c.cache, err = cache.New(options.KCP, cache.Options{
		Scheme:                       scheme,
		Mapper:                       mapper,
		DefaultNamespaces:            map[string]cache.Config{c.namespace: {}},
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&workload.SyncTarget{}: {Field: fields.OneTermEqualSelector("metadata.name", options.Target)},
			&corev1.Secret{}: {Transform: func(object any) (any, error) {
				// Envelopes are read live when they are needed; the watch only says when.
				if secret, ok := object.(*corev1.Secret); ok {
					secret.Data, secret.Annotations, secret.ManagedFields = nil, nil, nil
				}
				return object, nil
			}},
		},
	})
	return c, err
}

func (c *compute) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.namespace, Name: name}
}

// cachedAssignment returns an Assignment that the caller must not change, or nil.
func (c *compute) cachedAssignment(name string) *workload.Assignment {
	var assignment workload.Assignment
	if c.cache.Get(c.lifetime, c.key(name), &assignment) != nil {
		return nil
	}
	return &assignment
}

func (c *compute) syncTarget(ctx context.Context) (*workload.SyncTarget, error) {
	var target workload.SyncTarget
	return &target, c.cache.Get(ctx, client.ObjectKey{Name: c.target}, &target)
}

// currentTerm reads the hub's Lease live. Read after the Assignment, it proves that any later
// leader will find that Assignment when it takes stock.
func (c *compute) currentTerm(ctx context.Context) (string, error) {
	return c.terms.get(ctx)
}

func (c *compute) readTerm(ctx context.Context) (string, error) {
	var lease coordinationv1.Lease
	if err := c.live.Get(ctx, client.ObjectKey{Namespace: names.HubNamespace, Name: names.HubLease}, &lease); err != nil {
		return "", fmt.Errorf("reading the hub's Lease: %w", err)
	}
	return term.Of(&lease), nil
}

// beat renews the heartbeat until the context ends.
func (c *compute) beat(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := ignoreCancelled(ctx, c.renewHeartbeat(ctx)); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot renew the heartbeat")
		}
	}, heartbeatInterval)
}

func (c *compute) renewHeartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*heartbeatInterval)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: names.HeartbeatLease}}
	renewal := client.MergeFrom(lease.DeepCopy())
	lease.Spec.RenewTime = new(metav1.NowMicro())
	err := c.live.Patch(ctx, lease, renewal)
	if apierrors.IsNotFound(err) {
		return c.live.Create(ctx, lease)
	}
	return err
}
