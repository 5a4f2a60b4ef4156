package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/test/sandbox"
)

// spareQuota, in jobs, is more than any run submits.
const spareQuota = 100_000

// system is a way to run jobs.
type system struct {
	// key names it in the results.
	key   string
	start func(context.Context, *sandbox.Sandbox, setting) (*fleet, error)
}

var (
	jobferry   = system{"jobferry", startJobferry}
	multiKueue = system{"multikueue", startMultiKueue}
	// direct is no system at all. It shows what a job costs its cluster, which neither of the others can save.
	direct = system{"direct", startDirect}
)

// setting is what both systems are given for one measurement.
type setting struct {
	// quota is in jobs.
	quota int64
	// nodes is how many simulated ones each cluster has. With none, no controller manager or scheduler runs either.
	nodes int
}

// fleet is a running system.
type fleet struct {
	meter
	// user submits jobs.
	user    sandbox.Access
	workers []*sandbox.Cluster
	// profiled holds the URLs of CPU profiles by name, and who may read them. It is nil if none is wanted.
	profiled map[string]*rest.Config
}

// startClusters gives a cluster that is to have no simulated nodes some that only exist in its API.
func startClusters(ctx context.Context, s *sandbox.Sandbox, nodes int, names ...string) ([]*sandbox.Cluster, meter, error) {
	clusters, m := make([]*sandbox.Cluster, len(names)), meter{sandbox: s, servers: map[string]sandbox.Access{}}
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() (err error) {
			clusters[i], err = s.StartCluster(ctx, sandbox.ClusterOptions{Name: name, Nodes: sandbox.Nodes{Count: nodes}})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, m, err
	}
	for _, cluster := range clusters {
		m.servers[cluster.Name] = cluster.Admin
		if nodes > 0 {
			continue
		}
		if err := addIdleNodes(ctx, cluster); err != nil {
			return nil, m, err
		}
	}
	return clusters, m, nil
}

func addIdleNodes(ctx context.Context, cluster *sandbox.Cluster) error {
	return inParallel(ctx, 0, 20, func(ctx context.Context, i int) error {
		room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourcePods: resource.MustParse("110")}
		return create(ctx, cluster.Admin, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}, Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}})
	})
}

// deployment is jobferry as a provider sets it up, with the default flags and one ClusterQueue.
type deployment struct {
	kcp     *sandbox.KCP
	compute *sandbox.Workspace
	hub     *sandbox.Hub
	syncers []*sandbox.Syncer
	// kcpMetrics reaches kcp outside any workspace.
	kcpMetrics sandbox.Access
}

func deploy(ctx context.Context, s *sandbox.Sandbox, quota int64, clusters ...*sandbox.Cluster) (d deployment, err error) {
	if d.kcp, err = s.StartKCP(ctx); err != nil {
		return d, err
	}
	if d.kcpMetrics, err = d.kcp.Root.User("metrics", "system:masters"); err != nil {
		return d, err
	}
	d.kcpMetrics.Config.Host = d.kcp.Address.HTTPS()
	if d.compute, err = d.kcp.Root.CreateWorkspace(ctx, "compute"); err != nil {
		return d, err
	}
	err = d.install(ctx, s, quota, clusters...)
	return d, err
}

// install starts the hub and the syncers of the compute workspace.
func (d *deployment) install(ctx context.Context, s *sandbox.Sandbox, quota int64, clusters ...*sandbox.Cluster) (err error) {
	if d.hub, err = d.compute.StartHub(ctx, hubOptions(s, "hub")); err != nil {
		return err
	}
	for _, cluster := range clusters {
		process := "syncer-" + cluster.Name
		syncer, err := d.compute.StartSyncer(ctx, cluster, sandbox.SyncerOptions{ProcessName: process, Flags: profileFlags(s, process), NoLink: true})
		if err != nil {
			return err
		}
		if err := syncer.WaitUsable(ctx); err != nil {
			return err
		}
		d.syncers = append(d.syncers, syncer)
	}
	flavor, queue := newQueue(quota)
	return create(ctx, d.compute.Admin, flavor, queue)
}

func hubOptions(s *sandbox.Sandbox, process string) sandbox.HubOptions {
	// On a cluster without nodes no pod gets ready. In a long run the timeout would start other jobs, unasked.
	flags := append(profileFlags(s, process), "--pods-ready-timeout=0")
	if *noHistory {
		flags = append(flags, "--history-url=off")
	}
	return sandbox.HubOptions{ProcessName: process, Flags: flags}
}

// addTenant returns the owner of a new workspace that may use the queue.
func (d deployment) addTenant(ctx context.Context, workspaceName string) (sandbox.Access, error) {
	return d.addTenantOn(ctx, workspaceName, "")
}

// addTenantOn is addTenant on the shard with this name.
func (d deployment) addTenantOn(ctx context.Context, workspaceName, shard string) (sandbox.Access, error) {
	workspace, err := d.kcp.Root.CreateWorkspaceOn(ctx, workspaceName, shard)
	if err != nil {
		return sandbox.Access{}, err
	}
	tenant, err := d.compute.Onboard(ctx, workspace, name)
	if err != nil {
		return sandbox.Access{}, err
	}
	return tenant.Owner, create(ctx, tenant.Owner, newLocalQueue())
}

func startJobferry(ctx context.Context, s *sandbox.Sandbox, given setting) (*fleet, error) {
	workers, m, err := startClusters(ctx, s, given.nodes, "east", "west")
	if err != nil {
		return nil, err
	}
	d, err := deploy(ctx, s, given.quota, workers...)
	if err != nil {
		return nil, err
	}
	m.servers["kcp"] = d.kcpMetrics
	f := &fleet{meter: m, workers: workers}
	if *profile {
		f.profiled = map[string]*rest.Config{"kcp": d.kcpMetrics.Config, "east": workers[0].Admin.Config}
		for _, process := range []string{"hub", "syncer-east"} {
			f.profiled[process] = &rest.Config{Host: profileAddress(s, process).HTTP()}
		}
	}
	if f.user, err = d.addTenant(ctx, "team"); err != nil {
		return nil, err
	}
	return f, create(ctx, f.user, newConfigMap())
}

func startDirect(ctx context.Context, s *sandbox.Sandbox, given setting) (*fleet, error) {
	workers, m, err := startClusters(ctx, s, given.nodes, "east")
	if err != nil {
		return nil, err
	}
	return &fleet{meter: m, user: workers[0].Admin, workers: workers}, create(ctx, workers[0].Admin, newConfigMap())
}

// releasedKueue is what the configuration of Kueue's release sets, for the one kind that is submitted.
const releasedKueue = `integrations: {frameworks: [batch/job]}
controller:
  groupKindConcurrency:
    Job.batch: 5
    Workload.kueue.x-k8s.io: 10
    LocalQueue.kueue.x-k8s.io: 5
    ClusterQueue.kueue.x-k8s.io: 5
`

func startMultiKueue(ctx context.Context, s *sandbox.Sandbox, given setting) (*fleet, error) {
	clusters, m, err := startClusters(ctx, s, given.nodes, "manager", "east", "west")
	if err != nil {
		return nil, err
	}
	manager, workers := clusters[0], clusters[1:]
	for _, cluster := range slices.Backward(clusters) {
		if err := cluster.StartKueue(ctx, sandbox.KueueOptions{Config: releasedKueue, Webhooks: true}); err != nil {
			return nil, err
		}
		flavor, queue := newQueue(given.quota)
		if cluster == manager {
			queue.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: name}}}
			if err := connectWorkers(ctx, manager, workers); err != nil {
				return nil, err
			}
		}
		// MultiKueue carries no ConfigMap, so its users put theirs on each cluster beforehand.
		if err := create(ctx, cluster.Admin, flavor, queue, newLocalQueue(), newConfigMap()); err != nil {
			return nil, err
		}
	}
	// MultiKueue rejects a job that was created before its webhook knew of the admission check.
	return &fleet{meter: m, user: manager.Admin, workers: workers}, manager.APIServer.WaitFor(ctx, "hand jobs to MultiKueue", func(ctx context.Context) error {
		job := newJob("probe")
		if err := manager.Admin.Client.Create(ctx, job, client.DryRunAll); err != nil || job.Spec.ManagedBy != nil {
			return err
		}
		return errors.New("a new job gets no spec.managedBy")
	})
}

func connectWorkers(ctx context.Context, manager *sandbox.Cluster, workers []*sandbox.Cluster) error {
	config := &kueue.MultiKueueConfig{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, worker := range workers {
		kubeconfig, err := os.ReadFile(worker.Admin.Kubeconfig)
		if err != nil {
			return err
		}
		config.Spec.Clusters = append(config.Spec.Clusters, worker.Name)
		err = create(ctx, manager.Admin,
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.KueueNamespace, Name: worker.Name}, Data: map[string][]byte{kueue.MultiKueueConfigSecretKey: kubeconfig}},
			&kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Name}, Spec: kueue.MultiKueueClusterSpec{
				ClusterSource: kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kueue.SecretLocationType, Location: worker.Name}},
			}},
		)
		if err != nil {
			return err
		}
	}
	return create(ctx, manager.Admin, config, &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.AdmissionCheckSpec{
		ControllerName: kueue.MultiKueueControllerName,
		Parameters:     &kueue.AdmissionCheckParametersReference{APIGroup: kueue.SchemeGroupVersion.Group, Kind: "MultiKueueConfig", Name: name},
	}})
}
