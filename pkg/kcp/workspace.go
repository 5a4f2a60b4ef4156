// Package kcp shows every workspace that binds the export as one collection of objects, whichever shard
// they are on. It follows the endpoint slices, and reads and writes through the export's virtual workspace.
package kcp

import (
	"context"
	"fmt"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
