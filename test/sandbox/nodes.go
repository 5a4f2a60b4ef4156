package sandbox

import (
	"context"
	_ "embed"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Annotations that script a simulated pod. Each can be changed while the pod runs, which restarts
// the clock. RunFor and ExitCode take a comma-separated list: an Indexed Job's pod uses the entry
// at its completion index, or the last.
const (
	// RunForAnnotation is how long the pod runs. The default is 2s.
	RunForAnnotation = "sandbox.workload.kcp.io/run-for"
	// ExitCodeAnnotation is what its containers exit with. The default is 0.
	ExitCodeAnnotation = "sandbox.workload.kcp.io/exit-code"
	// ExitReasonAnnotation is the reason of a failure, such as OOMKilled. The default is Error.
	ExitReasonAnnotation = "sandbox.workload.kcp.io/exit-reason"
	// ExitMessageAnnotation is the containers' termination message.
	ExitMessageAnnotation = "sandbox.workload.kcp.io/exit-message"
	// TerminateForAnnotation is how long a deleted pod takes to stop. The default is 0s.
	TerminateForAnnotation = "sandbox.workload.kcp.io/terminate-for"
	// StuckAnnotation keeps the pod Pending. Its value is the reason, such as ImagePullBackOff.
	StuckAnnotation = "sandbox.workload.kcp.io/stuck"
)

// GPU is the resource that simulated accelerators have.
const GPU corev1.ResourceName = "nvidia.com/gpu"

//go:embed stages.yaml
var stages []byte

// Nodes describes a group of simulated nodes, each with 16 CPU, 64Gi and room for 110 pods.
type Nodes struct {
	Count int
	// Resources add to, or replace, what each node has.
	Resources corev1.ResourceList
	// Labels add to each node's host name, OS, architecture and zone. There are two zones.
	Labels map[string]string
	Taints []corev1.Taint
}

func (c *Cluster) startNodes(ctx context.Context, nodes Nodes) error {
	path, err := findProgram(c.sandbox.Bin("kwok"))
	if err != nil {
		return err
	}
	config := c.sandbox.state(c.Name, "kwok", "stages.yaml")
	if err := writeFile(config, stages); err != nil {
		return err
	}
	logFlags, err := c.prepareLogs(ctx)
	if err != nil {
		return err
	}
	_, err = c.sandbox.Start(ctx, Command{
		Name: c.Name + "-kwok",
		Path: path,
		Args: append([]string{"--kubeconfig=" + c.Admin.Kubeconfig, "--config=" + config, "--manage-all-nodes", "--cidr=10.244.0.0/16"}, logFlags...),
		// Keeps the user's own kwok configuration out.
		Env: []string{"KWOK_WORKDIR=" + c.sandbox.state(c.Name, "kwok")},
	})
	if err != nil {
		return err
	}
	return c.AddNodes(ctx, c.Name, nodes)
}

// AddNodes creates the nodes PREFIX-0, PREFIX-1 and so on, and waits until they are ready. The
// cluster must have been started with nodes.
func (c *Cluster) AddNodes(ctx context.Context, prefix string, nodes Nodes) error {
	kubelet, err := c.kubeletAddress()
	if err != nil {
		return err
	}
	for i := range nodes.Count {
		node := nodes.build(fmt.Sprintf("%s-%d", prefix, i), fmt.Sprintf("%s-%c", c.Name, 'a'+i%2))
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(kubelet.Port)
		if err := c.Admin.Client.Create(ctx, node); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating node %s: %w", node.Name, err)
		}
	}
	return c.sandbox.Process(c.Name+"-kwok").WaitFor(ctx, "make the nodes ready", func(ctx context.Context) error {
		for i := range nodes.Count {
			var node corev1.Node
			if err := c.Admin.Client.Get(ctx, client.ObjectKey{Name: fmt.Sprintf("%s-%d", prefix, i)}, &node); err != nil {
				return err
			}
			if node.Status.Phase != corev1.NodeRunning {
				return fmt.Errorf("%s is not running", node.Name)
			}
		}
		return nil
	})
}

func (n Nodes) build(name, zone string) *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:     name,
		corev1.LabelOSStable:     "linux",
		corev1.LabelArchStable:   "amd64",
		corev1.LabelTopologyZone: zone,
	}
	maps.Copy(labels, n.Labels)
	resources := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("16"),
		corev1.ResourceMemory:           resource.MustParse("64Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("500Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	maps.Copy(resources, n.Resources)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: n.Taints},
		Status:     corev1.NodeStatus{Capacity: resources, Allocatable: resources},
	}
}
