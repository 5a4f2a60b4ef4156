package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sync/errgroup"
)

// The hub's Helm release on a RealCluster, named as in docs/install.md.
const (
	HubRelease   = "jobferry-hub"
	HubNamespace = "jobferry"
)

const rolloutTimeout = "--timeout=3m"

// UpReal is Up with one cluster, east, whose node is real. The hub and the syncer are pods on it,
// from the chart and from the manifest of workload sync. The Fleet has no West, Hub or syncers.
func (s *Sandbox) UpReal(ctx context.Context, report func(step string)) (*Fleet, error) {
	if err := s.CheckRealNode(); err != nil {
		return nil, err
	}
	f := &Fleet{}
	var east *RealCluster
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if f.KCP, err = s.StartKCP(groupCtx); err != nil {
			return err
		}
		report("kcp is serving")
		f.Compute, err = f.KCP.Root.CreateWorkspace(groupCtx, "compute")
		return err
	})
	group.Go(func() (err error) {
		if east, err = s.StartRealCluster(groupCtx); err == nil {
			report("east is running: 1 real node")
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	f.East = east.Cluster
	if err := east.install(ctx, f.Compute, report); err != nil {
		return nil, fmt.Errorf("%w\nTo see the pods: kubectl --kubeconfig %s get pods,events -A", err, ShellQuote(east.Admin.Kubeconfig))
	}
	if err := s.createQueues(ctx, f.Compute); err != nil {
		return nil, err
	}
	if err := f.onboardTeams(ctx); err != nil {
		return nil, err
	}
	report("team-a and team-b are bound, each with a queue")
	return f, s.writeInterface(f)
}

// install names the image by its digest, so that a new build replaces the pods.
func (c *RealCluster) install(ctx context.Context, compute *Workspace, report func(step string)) error {
	digest, err := c.PushImage(ctx, imageVersion)
	if err != nil {
		return err
	}
	if err := c.installHub(ctx, compute, digest.String()); err != nil {
		return err
	}
	report("the hub's pod serves " + compute.Path)
	if err := c.installSyncer(ctx, compute, imageRepository+"@"+digest.String()); err != nil {
		return err
	}
	report("east has joined, and Jobs and JobSets are published")
	return nil
}

// ChartFlags returns the flags for Helm that make the hub's two endpoints reachable from loopback.
func (c *RealCluster) ChartFlags() []string {
	const endpoint = "--set=%[1]s.url=%[2]s,%[1]s.service.type=NodePort,%[1]s.service.nodePort=%[3]d"
	return []string{
		fmt.Sprintf(endpoint, "webhook", c.ports.webhook.HTTPS(), webhookNodePort),
		fmt.Sprintf(endpoint, "logs", c.ports.logs.HTTPS(), logsNodePort),
	}
}

// installHub gives the hub an address of kcp that a pod can reach, and the same for its shard.
func (c *RealCluster) installHub(ctx context.Context, compute *Workspace, digest string) error {
	kubeconfig, kcp := compute.file("hub.kubeconfig"), "https://"+onNode(c.ports.kcp.Port)
	shard := c.ports.kcp.HTTPS() + "=" + kcp
	err := c.pluginOnNode(ctx, compute.Admin, "init", "--token-lifetime=24h", "--kcp-url="+kcp, "--shard-url="+shard, "--output-file", kubeconfig)
	if err != nil {
		return err
	}
	// Through standard input, as Helm would split a path at its commas.
	contents, err := os.Open(kubeconfig)
	if err != nil {
		return err
	}
	defer contents.Close() //nolint:errcheck // It was only read.
	helm := c.Helm(ctx, slices.Concat([]string{
		"upgrade", "--install", HubRelease, "charts/jobferry-hub", "--namespace=" + HubNamespace, "--create-namespace", "--wait", rolloutTimeout,
		"--set=image.repository=" + imageRepository + ",image.digest=" + digest,
		"--set=shards.urls={" + shard + "}",
		"--set-file=kubeconfig.contents=-",
	}, c.ChartFlags())...)
	helm.Stdin = contents
	_, err = Output(helm)
	return err
}

// installSyncer sends the syncer through the node's proxy, which is its only way to the hub's logs
// endpoint, and then through a Link, so that it can be cut off.
func (c *RealCluster) installSyncer(ctx context.Context, compute *Workspace, image string) error {
	s, manifest := c.sandbox, compute.file(realSyncerName+".yaml")
	link, err := s.Link(realSyncerName).start(ctx, c.ports.kcp)
	if err != nil {
		return err
	}
	err = c.pluginOnNode(ctx, compute.Admin, "sync", c.Name, "--syncer-image="+image, "--labels=region="+c.Name, "--allow-exec",
		"--kcp-url="+link.HTTPS(), "--kcp-proxy-url="+NodeProxyURL, "--output-file", manifest)
	if err != nil {
		return err
	}
	const deploymentOnly = `--output=jsonpath={.items[?(@.kind=="Deployment")].metadata.namespace}`
	namespace, err := Output(s.Kubectl(ctx, c.Admin, "apply", "--filename", manifest, deploymentOnly))
	if err != nil {
		return err
	}
	if _, err := Output(s.Kubectl(ctx, c.Admin, "rollout", "status", "deployment", "--namespace="+namespace, rolloutTimeout)); err != nil {
		return err
	}
	syncer := &Syncer{Process: c.Node, Target: c.Name, Cluster: c.Cluster, compute: compute}
	return syncer.WaitUsable(ctx)
}

// pluginOnNode runs kubectl kcp workload where it can try the addresses that are meant for pods.
func (c *RealCluster) pluginOnNode(ctx context.Context, as Access, args ...string) error {
	cmd := c.sandbox.Kubectl(ctx, as, append([]string{"kcp", "workload"}, args...)...)
	if err := c.OnNode(cmd); err != nil {
		return err
	}
	_, err := Output(cmd)
	return err
}

// Helm prepares a run of Helm in the checkout, as the cluster's admin, with none of the user's settings.
func (c *RealCluster) Helm(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.sandbox.Bin("helm"), args...)
	home := c.sandbox.state("helm")
	cmd.Dir = c.sandbox.Checkout
	cmd.Env = append(c.sandbox.Kubectl(ctx, c.Admin).Env, "HELM_CACHE_HOME="+home, "HELM_CONFIG_HOME="+home, "HELM_DATA_HOME="+home)
	return cmd
}
