package sync

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
)

// compute is the part of the compute workspace that a syncer may see.
type compute struct {
	// namespace is the target's.
	namespace string
	// live reads and writes kcp directly.
	live  client.Client
	cache cache.Cache
}

func newCompute(options Options, scheme *runtime.Scheme) (*compute, error) {
	// A fixed mapping lets the syncer start while kcp is away.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(workload.GroupVersion.WithKind("SyncTarget"), meta.RESTScopeRoot)
	mapper.Add(workload.GroupVersion.WithKind("Assignment"), meta.RESTScopeNamespace)
	mapper.Add(workload.GroupVersion.WithKind("AssignmentList"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Secret"), meta.RESTScopeNamespace)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)

	c := &compute{namespace: protocol.TargetNamespace(options.Target, options.TargetUID)}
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
			&corev1.Secret{}:       {Transform: trimEnvelope},
		},
	})
	return c, err
}

// trimEnvelope keeps only what an envelope is of. It is read live when it is needed, and the watch only says when.
func trimEnvelope(object any) (any, error) {
	if secret, ok := object.(*corev1.Secret); ok {
		secret.Data = nil
		secret.ManagedFields = nil
		secret.Annotations = map[string]string{protocol.EnvelopeNameAnnotation: secret.Annotations[protocol.EnvelopeNameAnnotation]}
	}
	return object, nil
}

// beat renews the heartbeat until the context ends.
func (c *compute) beat(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.renewHeartbeat(ctx); err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot renew the heartbeat")
		}
	}, protocol.HeartbeatInterval)
}

func (c *compute) renewHeartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*protocol.HeartbeatInterval)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: protocol.HeartbeatLease}}
	renewal := client.MergeFrom(lease.DeepCopy())
	lease.Spec.RenewTime = new(metav1.NowMicro())
	err := c.live.Patch(ctx, lease, renewal)
	if apierrors.IsNotFound(err) {
		return c.live.Create(ctx, lease)
	}
	return err
}

// termTimeout ends a read that several starts may be waiting for.
const termTimeout = 30 * time.Second

// terms reads the hub's Lease live. Starts that wait together share a read.
type terms struct {
	reads controller.SharedRead[string]
	last  atomic.Pointer[string]
}

func newTerms(kcp client.Reader) *terms {
	t := &terms{}
	t.reads.Read = func(ctx context.Context) (string, error) {
		// The read goes on if the reconcile that began it ends.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), termTimeout)
		defer cancel()
		var lease coordinationv1.Lease
		if err := kcp.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.HubLease}, &lease); err != nil {
			return "", fmt.Errorf("reading the hub's Lease: %w", err)
		}
		term := protocol.TermOf(&lease)
		t.last.Store(&term)
		return term, nil
	}
	return t
}

// Begin implements job.Terms.
func (t *terms) Begin(ctx context.Context) func() (string, error) {
	var term string
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		term, err = t.reads.Get(ctx)
	}()
	return func() (string, error) {
		select {
		case <-done:
			return term, err
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// Last implements job.Terms.
func (t *terms) Last() string {
	return ptr.Deref(t.last.Load(), "")
}

// contactTimeout is shorter than that of the kubelet's probe.
const contactTimeout = 4 * time.Second

// readiness passes once this replica has read its SyncTarget, so that a rollout with a wrong address or token stops
// before it has replaced a syncer that works. It does not wait for leadership, which the old replica still has.
type readiness struct {
	kcp     client.Reader
	target  string
	reached atomic.Bool
}

func (r *readiness) check(request *http.Request) error {
	if r.reached.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(request.Context(), contactTimeout)
	defer cancel()
	if err := r.kcp.Get(ctx, client.ObjectKey{Name: r.target}, &workload.SyncTarget{}); err != nil {
		ctrl.Log.Error(err, "Not ready, since the SyncTarget cannot be read from kcp", "target", r.target)
		return err
	}
	r.reached.Store(true)
	return nil
}
