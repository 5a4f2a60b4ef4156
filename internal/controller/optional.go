package controller

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// OptionalWatch caches a cluster-scoped kind that an earlier release did not have. A manager's cache would never
// fill, and so stop its whole program, while that has the earlier release's rights. This one then holds nothing, and goes on trying.
type OptionalWatch struct {
	cache.SharedInformer
	kind     string
	handler  cache.ResourceEventHandlerRegistration
	isDenied atomic.Bool
}

// NewOptionalWatch makes no request. It takes an empty object and an empty list of the kind.
func NewOptionalWatch(config *rest.Config, scheme *runtime.Scheme, object client.Object, list client.ObjectList, handler cache.ResourceEventHandler) (*OptionalWatch, error) {
	kind, err := apiutil.GVKForObject(object, scheme)
	if err != nil {
		return nil, err
	}
	source, err := NewListWatch(config, scheme, object, list, meta.RESTScopeRoot)
	if err != nil {
		return nil, err
	}
	w := &OptionalWatch{kind: kind.Kind, SharedInformer: cache.NewSharedInformer(source, object, 0)}
	if err := w.SetWatchErrorHandlerWithContext(w.failed); err != nil {
		return nil, err
	}
	w.handler, err = w.AddEventHandler(handler)
	return w, err
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*OptionalWatch) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (w *OptionalWatch) Start(ctx context.Context) error {
	w.RunWithContext(ctx)
	return nil
}

func (w *OptionalWatch) failed(ctx context.Context, reflector *cache.Reflector, err error) {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
		return
	}
	if wasDenied := w.isDenied.Swap(true); !wasDenied {
		const message = "Cannot read a kind. After an upgrade, `kubectl kcp workload init` gives the hub that right, and `sync` a syncer"
		ctrl.LoggerFrom(ctx).Info(message, "kind", w.kind, "error", err)
	}
}

// AwaitListing returns once the handler has seen the first list, or kcp has denied that.
func (w *OptionalWatch) AwaitListing(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		return w.handler.HasSynced() || w.isDenied.Load(), nil
	})
}

// Items returns what a watch of T holds, in no order. The copies are shallow.
func Items[T any](w *OptionalWatch) (items []T) {
	for _, object := range w.GetStore().List() {
		items = append(items, *object.(*T))
	}
	return items
}
