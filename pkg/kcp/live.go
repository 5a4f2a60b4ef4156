package kcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/jobferry/jobferry/internal/controller"

	"github.com/jobferry/jobferry/internal/protocol"
)

var errNoShard = errors.New("no shard shows a binding in the workspace; `kubectl get shardendpoints` lists the shards")

// Read gets an object from its own workspace. It returns a NotFound error only with proof: the workspace's
// shard said so of this very object, or lists no binding in the workspace.
func (t *Tenants) Read(ctx context.Context, resource schema.GroupVersionResource, key Key) (*unstructured.Unstructured, error) {
	shard := t.shardOf(key.Workspace)
	if shard == nil {
		return nil, fmt.Errorf("reading %s %s: %w", resource.GroupResource(), key, errNoShard)
	}
	return shard.read(ctx, resource, key)
}

// ReadRecorded is Read for a workspace that was last seen on the shard with this URL, and may be gone. If no
// shard shows the workspace now, only that one can prove it deleted: by its answer, or by being retired.
func (t *Tenants) ReadRecorded(ctx context.Context, url string, resource schema.GroupVersionResource, key Key) (*unstructured.Unstructured, error) {
	// A shard that was retired under one address may be about to show the workspace under another.
	retired := t.isRetired(url) && t.Listed()
	switch shard := cmp.Or(t.shardOf(key.Workspace), t.shardAt(url)); {
	case shard != nil:
		return shard.read(ctx, resource, key)
	case retired:
		return nil, apierrors.NewNotFound(resource.GroupResource(), key.Name)
	}
	return nil, fmt.Errorf("reading %s %s: %w", resource.GroupResource(), key, errNoShard)
}

func (s *shard) read(ctx context.Context, resource schema.GroupVersionResource, key Key) (*unstructured.Unstructured, error) {
	client, err := s.client(logicalcluster.NewPath(key.Workspace), s.guarded)
	if err != nil {
		return nil, err
	}
	object, err := dynamic.New(client).Resource(resource).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err == nil || namesMissingObject(err, resource, key) {
		return object, err
	}
	// These are the two ways in which kcp answers for a workspace that has no binding. After any other
	// failure, listing the bindings would only add to the shard's load.
	mayBeUnbound := apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
	if mayBeUnbound && s.unbound(ctx, key.Workspace) {
		return nil, apierrors.NewNotFound(resource.GroupResource(), key.Name)
	}
	// Not wrapped, because an unproven 404 must not pass for NotFound.
	return nil, fmt.Errorf("reading %s %s: %s", resource.GroupResource(), key, err.Error())
}

// namesMissingObject tells a missing object from a missing API or route, which answer 404 too.
func namesMissingObject(err error, resource schema.GroupVersionResource, key Key) bool {
	var status apierrors.APIStatus
	return controller.IsMissing(err, key.Name) && errors.As(err, &status) && status.Status().Details.Kind == resource.Resource
}

// unbound reports whether the shard answers, and lists no binding in the workspace. The list is as long as the
// shard has tenants, so it is not asked for while the cache still shows the binding, and callers share it.
func (s *shard) unbound(ctx context.Context, workspace string) bool {
	if s.feed(bindingResource).hasWorkspace(workspace) {
		return false
	}
	bound, err := s.boundWorkspaces.Get(ctx)
	return err == nil && !bound.Has(workspace)
}

func (s *shard) listBoundWorkspaces(ctx context.Context) (sets.Set[string], error) {
	everywhere, err := s.client(logicalcluster.Wildcard, s.guarded)
	if err != nil {
		return nil, err
	}
	bindings, err := dynamic.New(everywhere).Resource(bindingResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	bound := sets.New[string]()
	for _, binding := range bindings.Items {
		bound.Insert(KeyOf(&binding).Workspace)
	}
	return bound, nil
}

// Create creates an object in a workspace and returns it as stored.
func (t *Tenants) Create(ctx context.Context, resource schema.GroupVersionResource, workspace string, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	client, err := t.client(resource, Key{Workspace: workspace, Namespace: object.GetNamespace()})
	if err != nil {
		return nil, err
	}
	return client.Create(ctx, object, metav1.CreateOptions{FieldManager: protocol.HubFieldManager})
}

// Patch patches an object. The cache shows the result at once.
// There is no apply, because applying recreates an object that its owner has deleted.
func (t *Tenants) Patch(ctx context.Context, resource schema.GroupVersionResource, key Key, patchType types.PatchType, patch []byte, subresources ...string) error {
	client, err := t.clientOf(key.Workspace)
	if err != nil {
		return err
	}
	result := about(client.Patch(patchType), resource).NamespaceIfScoped(key.Namespace, key.Namespace != "").Name(key.Name).
		SubResource(subresources...).Param("fieldManager", protocol.HubFieldManager).Body(patch).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	var object fields
	body, _ := result.Raw()
	if err := json.Unmarshal(body, &object); err != nil {
		return err
	}
	patched, err := newEntry(object, t.watchOf(resource).MetadataOnly)
	if shard := t.shardOf(key.Workspace); err == nil && shard != nil {
		shard.feed(resource).refresh(patched)
	}
	return err
}

// Delete deletes the object if it meets the preconditions, and lets kcp collect what it owns. One that is gone
// already is no error.
func (t *Tenants) Delete(ctx context.Context, resource schema.GroupVersionResource, key Key, preconditions metav1.Preconditions) error {
	client, err := t.client(resource, key)
	if err != nil {
		return err
	}
	err = client.Delete(ctx, key.Name, metav1.DeleteOptions{Preconditions: &preconditions, PropagationPolicy: new(metav1.DeletePropagationBackground)})
	return controller.IgnoreMissing(err, key.Name)
}

func (t *Tenants) client(resource schema.GroupVersionResource, key Key) (dynamic.ResourceInterface, error) {
	client, err := t.clientOf(key.Workspace)
	if err != nil {
		return nil, err
	}
	return dynamic.New(client).Resource(resource).Namespace(key.Namespace), nil
}

func (t *Tenants) clientOf(workspace string) (rest.Interface, error) {
	shard := t.shardOf(workspace)
	if shard == nil {
		return nil, fmt.Errorf("reaching workspace %s: %w", workspace, errNoShard)
	}
	return shard.client(logicalcluster.NewPath(workspace), shard.guarded)
}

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
