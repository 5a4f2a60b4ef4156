// Package kcp shows every workspace that binds the export as one collection of objects, whichever shard
// they are on. It follows the endpoint slices, and reads and writes through the export's virtual workspace.
package kcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/protocol"
)

// Key locates an object. The same namespace and name occur in many workspaces.
type Key struct {
	// Workspace is the name of a logical cluster.
	Workspace string
	Namespace string
	Name      string
}

// KeyOf returns the key of an object that came from kcp.
func KeyOf(object metav1.Object) Key {
	return Key{Workspace: logicalcluster.From(object).String(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Sibling returns the key of another object in the same namespace.
func (k Key) Sibling(name string) Key {
	k.Name = name
	return k
}

// NamespaceKey returns the key of the object's namespace.
func (k Key) NamespaceKey() Key {
	return Key{Workspace: k.Workspace, Name: k.Namespace}
}

func (k Key) String() string {
	return k.Workspace + "|" + k.Namespace + "/" + k.Name
}

// WorkspaceName returns the logical cluster name of the workspace that a client talks to.
func WorkspaceName(ctx context.Context, reader client.Reader) (string, error) {
	var cluster corev1alpha1.LogicalCluster
	if err := reader.Get(ctx, client.ObjectKey{Name: corev1alpha1.LogicalClusterName}, &cluster); err != nil {
		return "", fmt.Errorf("reading the workspace's LogicalCluster; the kubeconfig's server must be a kcp workspace: %w", err)
	}
	return KeyOf(&cluster).Workspace, nil
}

// ListBindings reads the export's APIBindings live, in every workspace of every shard in the slice.
func ListBindings(ctx context.Context, config *rest.Config, slice *apisv1alpha1.APIExportEndpointSlice) ([]apisv1alpha1.APIBinding, error) {
	var bindings []apisv1alpha1.APIBinding
	for _, endpoint := range slice.Status.APIExportEndpoints {
		onShard, err := ListBindingsAt(ctx, config, endpoint.URL)
		if err != nil {
			return nil, fmt.Errorf("listing APIBindings through the export: %w", err)
		}
		bindings = append(bindings, onShard...)
	}
	return bindings, nil
}

// EndpointOn returns the URL at which a shard serves the export of a compute workspace, once there is one.
func EndpointOn(shard *corev1alpha1.Shard, compute string) string {
	base := strings.TrimSuffix(cmp.Or(shard.Spec.VirtualWorkspaceURL, shard.Spec.BaseURL), "/")
	return base + "/services/apiexport/" + compute + "/" + protocol.Export
}

// ListBindingsAt reads the export's APIBindings live, in every workspace of the shard with this endpoint.
func ListBindingsAt(ctx context.Context, config *rest.Config, endpoint string) ([]apisv1alpha1.APIBinding, error) {
	config = rest.CopyConfig(config)
	config.Host = endpoint + logicalcluster.Wildcard.RequestPath()
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(bindingResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var typed apisv1alpha1.APIBindingList
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &typed)
	return typed.Items, err
}
