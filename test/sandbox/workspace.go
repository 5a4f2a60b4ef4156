package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Workspace is a kcp workspace.
type Workspace struct {
	// Name is the last part of Path.
	Name string
	// Path is such as root:team-a.
	Path string
	// Cluster is the logical cluster's name.
	Cluster string
	// Admin is kcp's administrator, pointed at this workspace.
	Admin Access

	kcp *KCP
}

func (k *KCP) workspace(path, cluster string) (w *Workspace, err error) {
	w = &Workspace{Name: path[strings.LastIndex(path, ":")+1:], Path: path, Cluster: cluster, kcp: k}
	w.Admin, err = w.User("kcp-admin", "system:kcp:admin")
	return w, err
}

// CreateWorkspace creates a child workspace, unless it exists, and waits until it can be used.
func (w *Workspace) CreateWorkspace(ctx context.Context, name string) (*Workspace, error) {
	return w.CreateWorkspaceOn(ctx, name, "")
}

// CreateWorkspaceOn is CreateWorkspace on the shard with this name. With "", kcp chooses.
func (w *Workspace) CreateWorkspaceOn(ctx context.Context, name, shard string) (*Workspace, error) {
	// The Go type would send an empty spec.type, which newer kcp versions refuse.
	spec := map[string]any{"type": map[string]any{"name": "universal", "path": "root"}}
	if shard != "" {
		spec["location"] = map[string]any{"selector": map[string]any{"matchLabels": map[string]any{"name": shard}}}
	}
	path := w.Path + ":" + name
	workspace := &tenancyv1alpha1.Workspace{}
	err := w.kcp.WaitFor(ctx, "prepare the workspace "+path, func(ctx context.Context) error {
		err := w.Admin.Client.Get(ctx, client.ObjectKey{Name: name}, workspace)
		if err != nil {
			request := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
			request.SetGroupVersionKind(tenancyv1alpha1.SchemeGroupVersion.WithKind("Workspace"))
			request.SetName(name)
			if err := w.Admin.Client.Create(ctx, request); err != nil {
				return err
			}
		}
		if workspace.Status.Phase != corev1alpha1.LogicalClusterPhaseReady {
			return fmt.Errorf("its phase is %q", workspace.Status.Phase)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w.kcp.usableWorkspace(ctx, path, workspace.Spec.Cluster)
}

// HomeWorkspace returns a user's home workspace, which kcp creates when the user first asks for it.
func (k *KCP) HomeWorkspace(ctx context.Context, user string) (*Workspace, error) {
	root, err := k.Root.User(user)
	if err != nil {
		return nil, err
	}
	// The user may not read the root workspace's discovery, which an ordinary client would begin with.
	server, err := discovery.NewDiscoveryClientForConfig(root.Config)
	if err != nil {
		return nil, err
	}
	var home tenancyv1alpha1.Workspace
	err = k.WaitFor(ctx, "prepare the home workspace of "+user, func(ctx context.Context) error {
		body, err := server.RESTClient().Get().AbsPath("apis", tenancyv1alpha1.SchemeGroupVersion.String(), "workspaces", "~").DoRaw(ctx)
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &home)
	})
	if err != nil {
		return nil, err
	}
	return k.usableWorkspace(ctx, "user:"+user, home.Spec.Cluster)
}

func (k *KCP) usableWorkspace(ctx context.Context, path, cluster string) (*Workspace, error) {
	w, err := k.workspace(path, cluster)
	if err != nil {
		return nil, err
	}
	return w, k.WaitFor(ctx, "create the default namespace of "+path, func(ctx context.Context) error {
		return w.Admin.Client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &corev1.Namespace{})
	})
}

// User returns a credential pointed at this workspace. It grants the user nothing.
func (w *Workspace) User(name string, groups ...string) (Access, error) {
	return w.endpoint().certificateAccess(w.file(name+".kubeconfig"), name, groups...)
}

// TokenUser returns a credential with this bearer token, pointed at this workspace.
func (w *Workspace) TokenUser(name, token string) (Access, error) {
	return w.endpoint().access(w.file(name+".kubeconfig"), name, &clientcmdapi.AuthInfo{Token: token})
}

func (w *Workspace) endpoint() endpoint {
	return endpoint{name: w.Path, url: w.kcp.Address.HTTPS() + "/clusters/" + w.Path, authority: w.kcp.authority}
}

// AddAdmin makes a user the administrator of this workspace, and of nothing else.
func (w *Workspace) AddAdmin(ctx context.Context, user string) (Access, error) {
	err := w.Admin.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "admin-" + user},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return Access{}, fmt.Errorf("making %s an admin of %s: %w", user, w.Path, err)
	}
	access, err := w.User(user)
	if err != nil {
		return Access{}, err
	}
	return access, w.kcp.WaitFor(ctx, "let "+user+" into "+w.Path, func(ctx context.Context) error {
		return access.Client.List(ctx, &corev1.NamespaceList{})
	})
}

// file returns a path among the workspace's files. KUBECONFIG splits at colons, so it has none.
func (w *Workspace) file(name string) string {
	return w.kcp.sandbox.state("workspaces", w.kcp.Name(), w.Cluster, strings.ReplaceAll(name, ":", "_"))
}
