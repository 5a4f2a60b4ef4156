package kcp

import (
	"context"
	"slices"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/protocol"
)

// Absence from the cache proves nothing: confirm it with Read before deleting anything.

// Get returns a copy of a cached object.
func (t *Tenants) Get(resource schema.GroupVersionResource, key Key) (*unstructured.Unstructured, bool) {
	object := &unstructured.Unstructured{}
	if !t.lookup(resource, key).decodeInto(&object.Object) {
		return nil, false
	}
	return object, true
}

// GetInto decodes a cached object into a Go type. It reports false if there is none, or it is malformed.
func (t *Tenants) GetInto(resource schema.GroupVersionResource, key Key, object runtime.Object) bool {
	return t.lookup(resource, key).decodeInto(object)
}

// Metadata returns a cached object's metadata, which the caller must not change, or nil.
func (t *Tenants) Metadata(resource schema.GroupVersionResource, key Key) *metav1.ObjectMeta {
	return t.lookup(resource, key).metadata()
}

// SeemsEnded reports, without decoding it, whether a cached object says that it has ended. A tenant can make any
// object say so, so the answer may decide only when the object is read.
func (t *Tenants) SeemsEnded(resource schema.GroupVersionResource, key Key) bool {
	return slices.ContainsFunc(t.allShards(), func(shard *shard) bool { return shard.feed(resource).isPacked(key) })
}

func (t *Tenants) lookup(resource schema.GroupVersionResource, key Key) *entry {
	for _, shard := range t.allShards() {
		if e := shard.feed(resource).get(key); e != nil {
			return e
		}
	}
	return nil
}

// Keys lists the cached objects within a workspace and namespace, either of which may be empty.
func (t *Tenants) Keys(resource schema.GroupVersionResource, within Key) []Key {
	var keys []Key
	for _, shard := range t.allShards() {
		keys = append(keys, shard.feed(resource).keys(within)...)
	}
	return keys
}

// Controlled lists the cached objects whose controller has the key's name, whatever its kind and UID.
func (t *Tenants) Controlled(resource schema.GroupVersionResource, controller Key) []Key {
	var keys []Key
	for _, shard := range t.allShards() {
		for _, name := range shard.feed(resource).childrenOf(controller) {
			keys = append(keys, controller.Sibling(name))
		}
	}
	return keys
}

// Synced reports whether a workspace is bound and the resources have been listed on its shard.
func (t *Tenants) Synced(workspace string, resources ...schema.GroupVersionResource) bool {
	shard := t.shardOf(workspace)
	return shard != nil && !slices.ContainsFunc(resources, func(resource schema.GroupVersionResource) bool {
		return !shard.feed(resource).lastListing().done
	})
}

// Listed reports whether every shard has listed the resources that its workspaces have bound, and
// the claimed ones if it has any such workspace.
func (t *Tenants) Listed(resources ...schema.GroupVersionResource) bool {
	shards := t.allShards()
	return len(shards) > 0 && !slices.ContainsFunc(shards, func(shard *shard) bool {
		bound := shard.boundSchemas()
		return !shard.feed(bindingResource).lastListing().done || slices.ContainsFunc(resources, func(resource schema.GroupVersionResource) bool {
			expected := bound[resource.GroupResource()].Len() > 0 || len(bound) > 0 && t.watchOf(resource).Claimed
			return expected && !shard.feed(resource).lastListing().done
		})
	})
}

// IsListing reports whether a shard that answers is in the midst of a long list of one of the resources.
func (t *Tenants) IsListing(resources ...schema.GroupVersionResource) bool {
	return slices.ContainsFunc(t.allShards(), func(shard *shard) bool {
		probed := shard.lastProbe.Load()
		isListing := func(resource schema.GroupVersionResource) bool { return shard.feed(resource).isListing(time.Now()) }
		return probed != nil && probed.err == nil && slices.ContainsFunc(resources, isListing)
	})
}

func (t *Tenants) watchOf(resource schema.GroupVersionResource) Watch {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.watches[resource.GroupResource()]
}

// Whole reports whether a workspace's cached objects have all their fields. They may not while any
// workspace on the shard is bound to an older schema than the export's; Read is whole even then.
func (t *Tenants) Whole(ctx context.Context, workspace string, resource schema.GroupVersionResource) bool {
	shard := t.shardOf(workspace)
	var export apisv1alpha1.APIExport
	return shard != nil && t.compute.Get(ctx, client.ObjectKey{Name: protocol.Export}, &export, client.UnsafeDisableDeepCopy) == nil &&
		slices.Contains(export.Spec.LatestResourceSchemas, shard.feed(resource).lastListing().schemas)
}
