// Command syncer runs one SyncTarget's Assignments on its cluster, and imports the cluster's APIs.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/jobferry/jobferry/internal/credential"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/program"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/importer"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync"
)

type flags struct {
	fromKubeconfig, fromContext, fromCluster string
	toKubeconfig, toContext                  string
	target, targetUID                        string
	resources                                []string
	qps                                      float32
	burst                                    int
	pollInterval, cleanDelay                 time.Duration
	leaseNamespace                           string
	allowExec                                bool
	manager                                  program.Flags
}

func main() {
	var f flags
	command := &cobra.Command{
		Use:   "syncer",
		Short: "Run a SyncTarget's jobs on this cluster",
		Long:  "Run a SyncTarget's jobs on this cluster. `kubectl kcp workload sync` writes the Deployment that starts it.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return run(command.Context(), &f) },
	}

	set := command.Flags()
	set.StringVar(&f.fromKubeconfig, "from-kubeconfig", "", "Kubeconfig whose server is the compute workspace. Required.")
	set.StringVar(&f.fromContext, "from-context", "", "Context to use in --from-kubeconfig.")
	set.StringVar(&f.fromCluster, "from-cluster", "", "Compute workspace, by path or logical cluster name, instead of the one in the server's URL.")
	set.StringVar(&f.toKubeconfig, "to-kubeconfig", "", "Kubeconfig of the cluster. By default the pod's own credential is used.")
	set.StringVar(&f.toContext, "to-context", "", "Context to use in --to-kubeconfig.")
	set.StringVar(&f.target, "sync-target-name", "", "Name of the SyncTarget. Required.")
	set.StringVar(&f.targetUID, "sync-target-uid", "", "UID of the SyncTarget. Required.")
	set.StringArrayVarP(&f.resources, "resources", "r", nil, "Resources to sync besides Jobs and JobSets, separated by commas. May be repeated.")
	set.Float32Var(&f.qps, "qps", 200, "Requests per second to each API server.")
	set.IntVar(&f.burst, "burst", 400, "Requests that may exceed --qps at once.")
	set.DurationVar(&f.pollInterval, "api-import-poll-interval", importer.DefaultPollInterval, "How often to look for changes in the cluster's APIs and in the syncer's rights.")
	set.DurationVar(&f.cleanDelay, "downstream-namespace-clean-delay", 30*time.Second, "How long to keep a namespace that no job uses.")
	set.StringVar(&f.leaseNamespace, "leader-election-namespace", "", "Namespace on the cluster of the replicas' Lease and renewed token. By default, kcp-syncer-<name>-<id>.")
	set.BoolVar(&f.allowExec, "allow-exec", false, "Let tenants exec, attach and forward ports in their jobs' pods. The syncer needs the rights that sync --allow-exec gives it.")
	set.String("feature-gates", "", "")
	_ = set.MarkDeprecated("feature-gates", "and is ignored: the syncer has no feature gates, and every feature is on")
	f.manager.Add(set)
	program.Main(command)
}

func run(ctx context.Context, f *flags) error {
	if f.fromKubeconfig == "" || f.target == "" || f.targetUID == "" {
		return errors.New("--from-kubeconfig, --sync-target-name and --sync-target-uid are required; `kubectl kcp workload sync` writes a manifest that sets them")
	}
	if f.qps <= 0 || f.burst <= 0 {
		return fmt.Errorf("--qps is %g and --burst is %d; both must be positive", f.qps, f.burst)
	}
	if err := f.manager.Validate(); err != nil {
		return err
	}
	kcp, cluster, err := f.configs()
	if err != nil {
		return err
	}

	uid := types.UID(f.targetUID)
	name := protocol.TargetNamespace(f.target, uid)
	home := cmp.Or(f.leaseNamespace, name)
	lock, err := f.manager.NewLock(cluster, home, name)
	if err != nil {
		return err
	}
	mgr, err := f.manager.NewManager(cluster, ctrl.Options{LeaderElectionID: name, LeaderElectionResourceLockInterface: lock})
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	// This comes before any other use of the config for kcp, which it changes.
	if err := credential.Setup(mgr, kcp, credential.Options{
		Namespace: name,
		Store: credential.Secret{
			Cluster: cluster,
			Name:    types.NamespacedName{Namespace: home, Name: manifests.TokenSecret(name)},
			Labels:  manifests.SyncerLabels(name),
		},
		Remedy: "run `kubectl kcp workload sync` again and apply its manifest",
	}); err != nil {
		return err
	}

	resources := f.resources
	for _, kind := range kinds.All() {
		resources = append(resources, kind.Resource().GroupResource().String())
	}
	kindResources := make(chan []string, 1)
	imports, err := importer.New(importer.Options{
		Cluster: cluster, KCP: kcp, Target: f.target, TargetUID: uid, Resources: resources, More: kindResources, PollInterval: f.pollInterval,
	})
	if err != nil {
		return err
	}
	if err := mgr.Add(imports); err != nil {
		return err
	}
	if err := sync.Setup(mgr, sync.Options{
		KCP: kcp, Target: f.target, TargetUID: uid, Namespace: home,
		PermissionCheckInterval: f.pollInterval, NamespaceCleanDelay: f.cleanDelay, KindResources: kindResources, AllowExec: f.allowExec,
	}); err != nil {
		return err
	}
	err = mgr.Start(ctx)
	if ctx.Err() == nil && program.LostLease(err) {
		ctrl.Log.Error(err, "Starting afresh, to stand by until the Lease is free")
		return program.StartAfresh(lock)
	}
	return err
}

func (f *flags) configs() (kcp, cluster *rest.Config, err error) {
	if kcp, err = program.LoadConfig(f.fromKubeconfig, f.fromContext); err != nil {
		return nil, nil, fmt.Errorf("loading --from-kubeconfig: %w", err)
	}
	if f.fromCluster != "" {
		server, err := url.Parse(kcp.Host)
		if err != nil {
			return nil, nil, fmt.Errorf("reading the server of --from-kubeconfig: %w", err)
		}
		server.Path = "/clusters/" + f.fromCluster
		kcp.Host = server.String()
	}
	if cluster, err = program.LoadConfig(f.toKubeconfig, f.toContext); err != nil {
		return nil, nil, fmt.Errorf("loading the cluster's credential; outside a pod, set --to-kubeconfig: %w", err)
	}
	for _, config := range []*rest.Config{kcp, cluster} {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(f.qps, f.burst)
	}
	return f.manager.Guard(kcp), cluster, nil
}
