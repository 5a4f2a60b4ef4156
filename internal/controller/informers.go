package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// Older reports whether one version of an object came before another.
func Older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
