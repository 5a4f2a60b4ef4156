package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/sandbox/internal/pki"
)

// ClusterOptions describe a Kubernetes control plane. With only a Name, it is a bare API server.
type ClusterOptions struct {
	Name string
	// BinDir holds kube-apiserver, kube-controller-manager and kube-scheduler. The default is bin/.
	BinDir string
	// APIServerFlags come after the sandbox's own, and so override them.
	APIServerFlags []string
	// Nodes, if it has any, also brings the controller manager, the scheduler and kwok, so pods run.
	Nodes Nodes
	// JobSet installs JobSet's CRD, controller and webhooks.
	JobSet bool

	// realNode prepares the control plane for the node of a RealCluster.
	realNode bool
}

func (o ClusterOptions) runsPods() bool { return o.Nodes.Count > 0 || o.realNode }

// Cluster is a running Kubernetes control plane.
type Cluster struct {
	Name      string
	Admin     Access
	APIServer *Process

	sandbox  *Sandbox
	binDir   string
	endpoint endpoint
}

// The names are the ones that both old and new versions know. The node lifecycle controller is left
// out: simulated nodes never fail, and so need no heartbeats.
var controllers = []string{
	"clusterrole-aggregation", "deployment", "garbagecollector", "job", "namespace", "persistentvolume-binder",
	"podgc", "pv-protection", "pvc-protection", "replicaset", "resourcequota", "root-ca-cert-publisher",
	"serviceaccount", "serviceaccount-token", "ttl-after-finished",
}

// StartCluster starts a control plane and waits until all of it is ready.
func (s *Sandbox) StartCluster(ctx context.Context, options ClusterOptions) (*Cluster, error) {
	c := &Cluster{Name: options.Name, sandbox: s, binDir: cmp.Or(options.BinDir, s.Bin(""))}
	if err := c.startAPIServer(ctx, options); err != nil {
		return nil, err
	}
	if options.JobSet {
		// The garbage collector looks for new kinds only every 30 seconds, so the CRD goes first.
		if err := c.InstallJobSetCRD(ctx); err != nil {
			return nil, err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	if options.JobSet {
		group.Go(func() error { return c.startJobSetController(ctx) })
	}
	if options.runsPods() {
		group.Go(func() error { return c.startControllerManager(ctx, options) })
		group.Go(func() error { return c.startScheduler(ctx) })
	}
	if options.Nodes.Count > 0 {
		group.Go(func() error { return c.startNodes(ctx, options.Nodes) })
	}
	return c, group.Wait()
}

func (c *Cluster) startAPIServer(ctx context.Context, options ClusterOptions) error {
	s := c.sandbox
	path, err := findProgram(filepath.Join(c.binDir, "kube-apiserver"))
	if err != nil {
		return err
	}
	authority, err := pki.Open(s.state(c.Name, "pki"))
	if err != nil {
		return err
	}
	address, err := s.Address(c.Name + "-apiserver")
	if err != nil {
		return err
	}
	etcd, err := s.startEtcd(ctx, c.Name)
	if err != nil {
		return err
	}
	c.endpoint = endpoint{name: c.Name, url: address.HTTPS(), authority: authority}

	// These plugins wait for a controller that does not run.
	disabled := "TaintNodesByCondition"
	if !options.runsPods() {
		disabled += ",ServiceAccount"
	}
	args := append(c.servingFlags(address),
		"--etcd-servers="+etcd,
		"--advertise-address="+loopback,
		"--endpoint-reconciler-type=none",
		"--client-ca-file="+authority.CAFile(),
		"--kubelet-certificate-authority="+authority.CAFile(),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+authority.ServiceAccountKeyFile(),
		"--service-account-signing-key-file="+authority.ServiceAccountKeyFile(),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		"--disable-admission-plugins="+disabled,
		"--shutdown-send-retry-after",
	)
	if options.realNode {
		flags, err := c.kubeletClientFlags()
		if err != nil {
			return err
		}
		args = append(args, flags...)
	}
	c.APIServer, err = s.startServer(ctx, Command{
		Name:     c.Name + "-apiserver",
		Path:     path,
		Args:     append(args, options.APIServerFlags...),
		ReadyURL: address.HTTPS() + "/readyz",
		CAFile:   authority.CAFile(),
	})
	if err != nil {
		return err
	}
	if c.Admin, err = c.User("admin", "system:masters"); err != nil {
		return err
	}
	return c.APIServer.WaitFor(ctx, "create the default namespace", func(ctx context.Context) error {
		return c.Admin.Client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &corev1.Namespace{})
	})
}

func (c *Cluster) startControllerManager(ctx context.Context, options ClusterOptions) error {
	enabled := strings.Join(controllers, ",")
	if options.realNode {
		enabled += ",endpoint,endpointslice"
	}
	// An older release does not know this controller's name.
	if c.Admin.Client.List(ctx, &resourcev1.ResourceClaimList{}) == nil {
		enabled += ",resourceclaim-controller"
	}
	manager, err := c.startComponent(ctx, "controller-manager",
		"--controllers="+enabled,
		"--root-ca-file="+c.endpoint.authority.CAFile(),
		"--service-account-private-key-file="+c.endpoint.authority.ServiceAccountKeyFile(),
	)
	if err != nil {
		return err
	}
	return manager.WaitFor(ctx, "create the default ServiceAccount", func(ctx context.Context) error {
		return c.Admin.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}, &corev1.ServiceAccount{})
	})
}

func (c *Cluster) startScheduler(ctx context.Context) error {
	_, err := c.startComponent(ctx, "scheduler")
	return err
}

func (c *Cluster) startComponent(ctx context.Context, component string, flags ...string) (*Process, error) {
	name := c.Name + "-" + component
	path, err := findProgram(filepath.Join(c.binDir, "kube-"+component))
	if err != nil {
		return nil, err
	}
	address, err := c.sandbox.Address(name)
	if err != nil {
		return nil, err
	}
	args := append(c.servingFlags(address),
		"--kubeconfig="+c.Admin.Kubeconfig, "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000")
	return c.sandbox.Start(ctx, Command{
		Name:     name,
		Path:     path,
		Args:     append(args, flags...),
		ReadyURL: address.HTTPS() + "/healthz",
		CAFile:   c.endpoint.authority.CAFile(),
	})
}

func (c *Cluster) servingFlags(address Address) []string {
	return []string{
		"--bind-address=" + loopback,
		fmt.Sprint("--secure-port=", address.Port),
		"--tls-cert-file=" + c.endpoint.authority.CertFile(),
		"--tls-private-key-file=" + c.endpoint.authority.KeyFile(),
	}
}

// ServingCertificate returns a directory with tls.crt and tls.key for a webhook on loopback, and the
// authority that signed them.
func (c *Cluster) ServingCertificate() (dir string, authority []byte) {
	return c.endpoint.authority.Dir, c.endpoint.authority.PEM
}

// User returns a credential for this cluster. It grants the user nothing.
func (c *Cluster) User(name string, groups ...string) (Access, error) {
	return c.endpoint.certificateAccess(c.kubeconfigFile(name), name, groups...)
}

// ServiceAccount returns the credential that a pod of this ServiceAccount would have.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (Access, error) {
	const year = int64(365 * 24 * 60 * 60) // No kubelet renews it.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(year)}}
	if err := c.Admin.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return Access{}, fmt.Errorf("requesting a token for %s/%s on %s: %w", namespace, name, c.Name, err)
	}
	return c.endpoint.access(c.kubeconfigFile(namespace+":"+name), name, &clientcmdapi.AuthInfo{Token: request.Status.Token})
}

func (c *Cluster) kubeconfigFile(user string) string {
	return c.sandbox.state(c.Name, strings.ReplaceAll(user, ":", "_")+".kubeconfig")
}

// Stop ends the cluster's processes. StartCluster with the same name brings it back with its data.
func (c *Cluster) Stop() error {
	var parts []*Process
	for _, part := range []string{
		"kuberay", "kuberay-dashboard", "training-operator", "mpi-operator", "jobset", "kwok", "scheduler", "controller-manager", "apiserver", "etcd",
	} {
		parts = append(parts, c.sandbox.Process(c.Name+"-"+part))
	}
	return kill(parts)
}
