package sandbox

import (
	"context"
	"errors"
	"fmt"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rootShardContext is the context that a shard takes from its --root-shard-kubeconfig-file.
const rootShardContext = "shard-base"

// StartShard adds a shard to the root one. There is no front proxy, so kcp cannot schedule workspaces
// there: CreateDetachedWorkspace makes them.
func (k *KCP) StartShard(ctx context.Context, name string) (*KCP, error) {
	root, err := k.Command()
	if err != nil {
		return nil, err
	}
	peer, err := endpoint{name: rootShardContext, url: k.Address.HTTPS(), authority: k.authority}.certificateAccess(k.sandbox.state(name, "root.kubeconfig"), "shard", "system:masters")
	if err != nil {
		return nil, err
	}
	// Registered beforehand, so that it is never open to the scheduler.
	err = k.Root.Admin.Client.Create(ctx, &corev1alpha1.Shard{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"experimental.core.kcp.io/unschedulable": "true"}},
		Spec:       corev1alpha1.ShardSpec{BaseURL: k.Address.HTTPS()},
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}

	shard := &KCP{sandbox: k.sandbox, authority: k.authority}
	return shard, shard.start(ctx, name, root.Path,
		"--shard-name="+name,
		"--root-shard-kubeconfig-file="+peer.Kubeconfig,
		"--cache-kubeconfig="+peer.Kubeconfig,
		// A current kcp adds the shard to an endpoint slice through this, which is otherwise the front-proxy.
		"--external-logical-cluster-admin-kubeconfig="+peer.Kubeconfig,
		// The hub's ServiceAccount is stored on another shard.
		"--service-account-lookup=false",
	)
}

// CreateDetachedWorkspace creates a logical cluster on this shard, with no parent and no path but its name.
func (k *KCP) CreateDetachedWorkspace(ctx context.Context, name string) (*Workspace, error) {
	w := &Workspace{Name: name, Path: name, Cluster: name, kcp: k}
	var err error
	if w.Admin, err = w.User("kcp-admin", "system:masters"); err != nil {
		return nil, err
	}
	return w, k.WaitFor(ctx, "prepare the logical cluster "+name, func(ctx context.Context) error {
		cluster := &corev1alpha1.LogicalCluster{ObjectMeta: metav1.ObjectMeta{Name: corev1alpha1.LogicalClusterName}}
		err := errors.Join(
			client.IgnoreAlreadyExists(w.Admin.Client.Create(ctx, cluster.DeepCopy())),
			w.Admin.Client.Get(ctx, client.ObjectKeyFromObject(cluster), cluster),
		)
		if err != nil {
			return err
		}
		if cluster.Status.Phase != corev1alpha1.LogicalClusterPhaseReady {
			cluster.Status.Phase = corev1alpha1.LogicalClusterPhaseReady
			if err := w.Admin.Client.Status().Update(ctx, cluster); err != nil {
				return fmt.Errorf("marking it ready: %w", err)
			}
		}
		return client.IgnoreAlreadyExists(w.Admin.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}}))
	})
}
