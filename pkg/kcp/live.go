package kcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// fieldManager is the name under which writes show in a tenant's managedFields.
const fieldManager = "jobferry"

// Read gets an object from its own workspace. It returns a NotFound error only with proof: kcp said
// so of this very object, or no shard has a binding in the workspace.
func (t *Tenants) Read(ctx context.Context, resource schema.GroupVersionResource, key Key) (*unstructured.Unstructured, error) {
	client, err := t.client(resource, key)
	if err == nil {
		var object *unstructured.Unstructured
		if object, err = client.Get(ctx, key.Name, metav1.GetOptions{}); err == nil || namesMissingObject(err, resource, key) {
			return object, err
		}
	}
	if t.unbound(ctx, key.Workspace) {
		return nil, apierrors.NewNotFound(resource.GroupResource(), key.Name)
	}
	// Not wrapped, because an unproven 404 must not pass for NotFound.
	return nil, fmt.Errorf("reading %s %s: %s", resource.GroupResource(), key, err.Error())
}

// namesMissingObject tells a missing object from a missing API or route, which answer 404 too.
func namesMissingObject(err error, resource schema.GroupVersionResource, key Key) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == key.Name && details.Kind == resource.Resource
}

// unbound reports whether every shard answers, and none lists a binding in the workspace.
func (t *Tenants) unbound(ctx context.Context, workspace string) bool {
	shards := t.allShards()
	for _, shard := range shards {
		everywhere, err := shard.client(logicalcluster.Wildcard, shard.guarded)
		if err != nil {
			return false
		}
		bindings, err := dynamic.New(everywhere).Resource(bindingResource).List(ctx, metav1.ListOptions{})
		if err != nil || slices.ContainsFunc(bindings.Items, func(binding unstructured.Unstructured) bool {
			return KeyOf(&binding).Workspace == workspace
		}) {
			return false
		}
	}
	return len(shards) > 0
}

// Create creates an object in a workspace and returns it as stored.
func (t *Tenants) Create(ctx context.Context, resource schema.GroupVersionResource, workspace string, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	client, err := t.client(resource, Key{Workspace: workspace, Namespace: object.GetNamespace()})
	if err != nil {
		return nil, err
	}
	return client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
}

// Patch patches an object. The cache shows the result at once.
// There is no apply, because applying recreates an object that its owner has deleted.
func (t *Tenants) Patch(ctx context.Context, resource schema.GroupVersionResource, key Key, patchType types.PatchType, patch []byte, subresources ...string) error {
	client, err := t.clientOf(key.Workspace)
	if err != nil {
		return err
	}
	result := about(client.Patch(patchType), resource).NamespaceIfScoped(key.Namespace, key.Namespace != "").Name(key.Name).
		SubResource(subresources...).Param("fieldManager", fieldManager).Body(patch).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	var object fields
	body, _ := result.Raw()
	if err := json.Unmarshal(body, &object); err != nil {
		return err
	}
	t.mu.RLock()
	watch := t.watches[resource.GroupResource()]
	t.mu.RUnlock()
	patched, err := newEntry(object, watch.MetadataOnly)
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
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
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
		return nil, fmt.Errorf("no shard has shown a binding in workspace %s", workspace)
	}
	return shard.client(logicalcluster.NewPath(workspace), shard.guarded)
}
