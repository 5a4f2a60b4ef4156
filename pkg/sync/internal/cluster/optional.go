package cluster

import (
	"context"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/controller"
)

// Optional caches a resource that the syncer can do without, because the cluster may be too old to serve it, or the
// syncer's rights those of an earlier release.
type Optional[T any] struct {
	informer toolscache.SharedIndexInformer
	// denied is true once the cluster has said that it does not serve the resource to this syncer.
	denied atomic.Bool
}

// WatchOptional fills a cache until the context ends. It calls changed whenever List or Settled may give another answer.
func WatchOptional[T any](ctx context.Context, c *Cluster, resource schema.GroupVersionResource, changed func()) *Optional[T] {
	o := &Optional[T]{informer: dynamicinformer.NewFilteredDynamicInformer(c.dynamic, resource, metav1.NamespaceAll, 0, nil, nil).Informer()}
	// None of these can fail on an informer that has not started.
	_ = o.informer.SetTransform(toType[T])
	_, _ = o.informer.AddEventHandler(controller.ChangeHandler(func(_, _ client.Object) { changed() }))
	_ = o.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *toolscache.Reflector, err error) {
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
		} else if !o.denied.Swap(true) {
			changed()
		}
	})
	go o.informer.RunWithContext(ctx)
	go func() {
		// An empty list brings no event.
		if toolscache.WaitFor(ctx, "", o.informer.HasSyncedChecker()) {
			changed()
		}
	}()
	return o
}

func toType[T any](object any) (any, error) {
	whole, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	whole.SetManagedFields(nil)
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, typed)
}

// Settled is false until the resource has been listed, or denied.
func (o *Optional[T]) Settled() bool { return o.informer.HasSynced() || o.denied.Load() }

// List returns the objects, in no order, which must not be changed. It reports whether they could be read.
func (o *Optional[T]) List() (objects []*T, known bool) {
	for _, object := range o.informer.GetStore().List() {
		objects = append(objects, object.(*T))
	}
	return objects, o.informer.HasSynced()
}
