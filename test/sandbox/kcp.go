package sandbox

import (
	"context"
	"fmt"
	"strings"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/sandbox/internal/pki"
)

// KCP is a running shard of kcp.
type KCP struct {
	*Process
	Address Address
	// Root is the root workspace, or nil on any other shard than the first.
	Root *Workspace

	sandbox   *Sandbox
	authority *pki.Authority
}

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

// StartKCP starts the pinned kcp, or the binary that the variable KCP names.
func (s *Sandbox) StartKCP(ctx context.Context) (*KCP, error) {
	path, err := program(s.fromEnvironment("KCP", s.Bin("kcp")))
	if err != nil {
		return nil, err
	}
	k := &KCP{sandbox: s}
	if k.authority, err = pki.Open(s.state("kcp", "pki")); err != nil {
		return nil, err
	}
	if err := k.start(ctx, "kcp", path); err != nil {
		return nil, err
	}
	k.Root, err = k.workspace("root", "root")
	return k, err
}

func (k *KCP) start(ctx context.Context, name, path string, flags ...string) (err error) {
	s := k.sandbox
	if k.Address, err = s.Address(name); err != nil {
		return err
	}
	// An etcd of its own, not the embedded one, so that killing kcp is like losing a real shard's pod.
	etcd, err := s.startEtcd(ctx, name)
	if err != nil {
		return err
	}
	k.Process, err = s.startServer(ctx, Command{
		Name: name,
		Path: path,
		Args: append([]string{
			"start",
			"--root-directory=" + s.state(name),
			"--etcd-servers=" + etcd,
			"--bind-address=" + loopback,
			fmt.Sprint("--secure-port=", k.Address.Port),
			"--external-hostname=" + loopback,
			"--shard-base-url=" + k.Address.HTTPS(),
			"--shard-external-url=" + k.Address.HTTPS(),
			"--tls-cert-file=" + k.authority.CertFile(),
			"--tls-private-key-file=" + k.authority.KeyFile(),
			"--client-ca-file=" + k.authority.CAFile(),
			"--service-account-private-key-file=" + k.authority.ServiceAccountKeyFile(),
			"--shutdown-send-retry-after",
			// Its default logs every reconciliation.
			"--v=1",
		}, flags...),
		ReadyURL: k.Address.HTTPS() + "/readyz",
		CAFile:   k.authority.CAFile(),
	})
	return err
}

func (k *KCP) workspace(path, cluster string) (w *Workspace, err error) {
	w = &Workspace{Name: path[strings.LastIndex(path, ":")+1:], Path: path, Cluster: cluster, kcp: k}
	w.Admin, err = w.User("kcp-admin", "system:kcp:admin")
	return w, err
}

// CreateWorkspace creates a child workspace, unless it exists, and waits until it can be used.
func (w *Workspace) CreateWorkspace(ctx context.Context, name string) (*Workspace, error) {
	path := w.Path + ":" + name
	workspace := &tenancyv1alpha1.Workspace{}
	err := w.kcp.WaitFor(ctx, "prepare the workspace "+path, func(ctx context.Context) error {
		err := w.Admin.Client.Get(ctx, client.ObjectKey{Name: name}, workspace)
		if err != nil {
			// The Go type would send an empty spec.type, which newer kcp versions refuse.
			request := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
				"type": map[string]any{"name": "universal", "path": "root"},
			}}}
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
	child, err := w.kcp.workspace(path, workspace.Spec.Cluster)
	if err != nil {
		return nil, err
	}
	return child, w.kcp.WaitFor(ctx, "create the default namespace of "+path, func(ctx context.Context) error {
		return child.Admin.Client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &corev1.Namespace{})
	})
}

// User returns a credential pointed at this workspace. It grants the user nothing.
func (w *Workspace) User(name string, groups ...string) (Access, error) {
	e := endpoint{name: w.Path, url: w.kcp.Address.HTTPS() + "/clusters/" + w.Path, authority: w.kcp.authority}
	return e.certificateAccess(w.file(name+".kubeconfig"), name, groups...)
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
	return w.kcp.sandbox.state("workspaces", w.Cluster, strings.ReplaceAll(name, ":", "_"))
}
