package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// ChangeHandler calls changed with an object's two states. The first is nil for a new object, and the
// second for a deleted one. Both belong to the cache.
func ChangeHandler[T client.Object](changed func(old, current T)) toolscache.ResourceEventHandler {
	var none T
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(none, object.(T)) },
		UpdateFunc: func(old, current any) { changed(old.(T), current.(T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			changed(object.(T), none)
		},
	}
}

// OnChange adds ChangeHandler(changed) to the informer for an object's kind. It
// returns once changed has seen every existing object.
func OnChange[T client.Object](ctx context.Context, informers cache.Informers, kind T, changed func(old, current T)) error {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	registration, err := informer.AddEventHandler(ChangeHandler(changed))
	if err != nil {
		return err
	}
	if !toolscache.WaitFor(ctx, "", registration.HasSyncedChecker()) {
		return ctx.Err()
	}
	return nil
}

// NewListWatch reads a kind in every namespace. It makes no request, and takes an empty object and an empty list.
func NewListWatch(config *rest.Config, scheme *runtime.Scheme, object client.Object, list client.ObjectList, scope meta.RESTScope) (*toolscache.ListWatch, error) {
	kind, err := apiutil.GVKForObject(object, scheme)
	if err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(kind, scope)
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			into := list.DeepCopyObject().(client.ObjectList)
			// The client takes these two from its own options alone.
			return into, c.List(ctx, into, &client.ListOptions{Raw: &options, Limit: options.Limit, Continue: options.Continue})
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, list, &client.ListOptions{Raw: &options})
		},
	}, nil
}

// Older reports whether one version of an object came before another.
func Older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
