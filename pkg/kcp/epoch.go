package kcp

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/internal/controller"
)

// Epoch is the time since some moment. A version of an object that was written in it shows all that
// had happened to the object by that moment, however far the cache lags.
type Epoch struct {
	tenants *Tenants

	mu sync.Mutex
	// floors holds a resourceVersion that each feed's resource had reached at some time in the epoch.
	floors map[*feed]string
}

// NewEpoch returns the epoch that begins now.
func (t *Tenants) NewEpoch() *Epoch {
	return &Epoch{tenants: t, floors: map[*feed]string{}}
}

// Wrote reports whether this version of an object is known to be from the epoch. It asks each shard once.
func (e *Epoch) Wrote(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) bool {
	key := KeyOf(object)
	shard := e.tenants.shardOf(key.Workspace)
	if shard == nil {
		return false
	}
	feed := shard.feed(resource)
	e.mu.Lock()
	floor, known := e.floors[feed]
	e.mu.Unlock()
	if known {
		return controller.Older(floor, object.GetResourceVersion())
	}

	client, err := e.tenants.client(resource, key)
	if err != nil {
		return false
	}
	// Without an answer, the next call asks again.
	if list, err := client.List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.floors[feed] = list.GetResourceVersion()
	}
	return false
}
