package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/sandbox/internal/node"
)

const (
	realClusterName = "east"
	realNodeName    = realClusterName + "-0"
	realSyncerName  = "syncer-" + realClusterName

	// The hub's node ports are above the sandbox's own, some of which the node listens on too.
	webhookNodePort = lastPort + 1
	logsNodePort    = lastPort + 2
)

// NodeProxyURL is an HTTP proxy that only a RealCluster's node and pods can reach. It leads to kcp
// and to the hub's logs endpoint, at their addresses on loopback.
const NodeProxyURL = node.ProxyURL

// RealCluster is a cluster with one real node, which runs containers. Its control plane is on
// loopback like any other's. Its node has a network of its own, with no way out.
type RealCluster struct {
	*Cluster
	// Node is the process that holds the node's namespaces. The daemons' logs are in logs/east-node/.
	Node *Process

	ports realPorts
}

// realPorts are the ports on the host that are carried to or from the node.
type realPorts struct {
	apiServer, kubelet, health, registry Address
	kcp, link, webhook, logs             Address
}

// CheckRealNode returns why this machine cannot run a RealCluster as it is, or nil.
func (s *Sandbox) CheckRealNode() error {
	if err := node.Supported(); err != nil {
		return err
	}
	for _, path := range []string{s.Bin("node-tools"), s.Bin("helm"), s.imageFile()} {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w. make node-tools installs and builds what a real node needs", err)
		}
	}
	return nil
}

// StartRealCluster starts the cluster east, with JobSet and a real node, whose registry has busybox.
func (s *Sandbox) StartRealCluster(ctx context.Context) (*RealCluster, error) {
	if err := s.CheckRealNode(); err != nil {
		return nil, err
	}
	if s.hasStarted(realClusterName + "-kwok") {
		return nil, errors.New("this sandbox has simulated nodes. To swap in a real one, run make down first")
	}
	c := &RealCluster{}
	if err := c.ports.reserve(s); err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.startRegistry(groupCtx, c.ports.registry) })
	group.Go(func() (err error) {
		c.Cluster, err = s.StartCluster(groupCtx, ClusterOptions{
			Name:     realClusterName,
			BinDir:   s.fromEnvironment("EAST_KUBE", ""),
			JobSet:   true,
			realNode: true,
		})
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := c.registerAddresses(ctx); err != nil {
		return nil, err
	}
	return c, c.startNode(ctx)
}

func (s *Sandbox) hasStarted(process string) bool {
	_, err := s.Process(process).Command()
	return err == nil
}

// reserve uses the names under which the sandbox's other parts look up the same ports.
func (p *realPorts) reserve(s *Sandbox) (err error) {
	for name, address := range map[string]*Address{
		realClusterName + "-apiserver": &p.apiServer,
		realClusterName + "-kubelet":   &p.kubelet,
		realClusterName + "-node":      &p.health,
		realClusterName + "-registry":  &p.registry,
		s.Link(realSyncerName).name:    &p.link,
		"kcp":                          &p.kcp,
		"hub-webhook":                  &p.webhook,
		"hub-logs":                     &p.logs,
	} {
		if *address, err = s.Address(name); err != nil {
			return err
		}
	}
	return nil
}

// imports are what the node and its pods can reach of the host.
func (p realPorts) imports() []node.Forward {
	forwards := []node.Forward{{From: fmt.Sprint(":", node.RegistryPort), To: p.registry.String()}}
	for _, address := range []Address{p.apiServer, p.kcp, p.link, p.logs} {
		forwards = append(forwards, node.Forward{From: fmt.Sprint(":", address.Port), To: address.String()})
	}
	return forwards
}

// exports are what the host can reach of the node.
func (p realPorts) exports() []node.Forward {
	return []node.Forward{
		{From: p.health.String(), To: node.HealthAddress},
		{From: p.kubelet.String(), To: onNode(p.kubelet.Port)},
		{From: p.webhook.String(), To: onNode(webhookNodePort)},
		{From: p.logs.String(), To: onNode(logsNodePort)},
	}
}

func onNode(port int) string { return net.JoinHostPort(node.IP, strconv.Itoa(port)) }

// kubeletClientFlags returns the flags with which the API server reaches a real kubelet.
func (c *Cluster) kubeletClientFlags() ([]string, error) {
	cert, key, err := c.endpoint.authority.Client("kube-apiserver", "system:masters")
	if err != nil {
		return nil, err
	}
	file := c.sandbox.state(c.Name, "kubelet-client.pem")
	flags := []string{
		"--kubelet-client-certificate=" + file,
		"--kubelet-client-key=" + file,
		// The node's external address is loopback, from where the kubelet's port is forwarded.
		"--kubelet-preferred-address-types=ExternalIP",
	}
	// An API server that finds another certificate there closes its connections to the kubelet, a session's among them.
	if _, err := os.Stat(file); err == nil {
		return flags, nil
	}
	return flags, writeFile(file, append(cert, key...))
}

// registerAddresses tells the API server and the pods where each finds the other, across the forwards.
func (c *RealCluster) registerAddresses(ctx context.Context) error {
	objects := []client.Object{
		&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: realNodeName, Labels: map[string]string{"region": c.Name}},
			Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: node.IP},
				{Type: corev1.NodeExternalIP, Address: loopback},
			}},
		},
		&discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceDefault,
				Name:      "kubernetes-on-node",
				Labels:    map[string]string{discoveryv1.LabelServiceName: "kubernetes"},
			},
			AddressType: discoveryv1.AddressTypeIPv4,
			Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{node.IP}}},
			Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Port: new(int32(c.ports.apiServer.Port))}},
		},
	}
	for _, object := range objects {
		if err := c.Admin.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating %s on %s: %w", object.GetName(), c.Name, err)
		}
	}
	return nil
}

func (c *RealCluster) startNode(ctx context.Context) error {
	s, name := c.sandbox, c.Name+"-node"
	path, err := findProgram(s.Bin("sandbox"))
	if err != nil {
		return err
	}
	config, err := json.Marshal(node.Config{
		Name:        realNodeName,
		Dir:         c.nodeDir(),
		LogDir:      filepath.Join(s.Dir, "logs", name),
		Tools:       s.Bin("node-tools"),
		PKI:         c.endpoint.authority.Dir,
		Kubeconfig:  c.Admin.Kubeconfig,
		KubeletPort: c.ports.kubelet.Port,
		Imports:     c.ports.imports(),
		Exports:     c.ports.exports(),
	})
	if err != nil {
		return err
	}
	c.Node, err = s.Start(ctx, Command{
		Name:     name,
		Path:     path,
		Args:     []string{"node", string(config)},
		ReadyURL: c.ports.health.HTTP() + "/healthz",
	})
	if err != nil {
		return err
	}
	return c.Node.WaitFor(ctx, "make the node ready", c.nodeIsReady)
}

func (c *RealCluster) nodeIsReady(ctx context.Context) error {
	var registered corev1.Node
	if err := c.Admin.Client.Get(ctx, client.ObjectKey{Name: realNodeName}, &registered); err != nil {
		return err
	}
	for _, condition := range registered.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("its conditions are %v", registered.Status.Conditions)
}

func (c *RealCluster) nodeDir() string { return c.sandbox.state(c.Name, "node") }

// OnNode changes a command so that it runs in the node's network. There it reaches what pods do,
// and also kcp, the API server and the hub's logs endpoint at their addresses on loopback.
func (c *RealCluster) OnNode(cmd *exec.Cmd) error {
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		return fmt.Errorf("%w. It is in the package util-linux", err)
	}
	pid, err := os.ReadFile(node.PIDFile(c.nodeDir()))
	if err != nil {
		return err
	}
	cmd.Args = append([]string{nsenter, "--net", "--target=" + string(pid), "--", cmd.Path}, cmd.Args[1:]...)
	cmd.Path = nsenter
	// The user's own proxy is out of reach there.
	cmd.Env = append(cmd.Environ(), "NO_PROXY=*")
	return nil
}

// Stop ends the cluster's processes, and its pods.
func (c *RealCluster) Stop() error {
	return errors.Join(kill([]*Process{c.Node, c.sandbox.Process(c.Name + "-registry")}), c.Cluster.Stop())
}
