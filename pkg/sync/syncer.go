// Package sync holds the syncer's controllers. They run one SyncTarget's Assignments on its
// cluster, and report the jobs' status, the cluster's capacity and a heartbeat.
package sync

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/jobferry/jobferry/internal/keyedlock"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/worker"
)

// Options configure the syncer's controllers.
type Options struct {
	// KCP reaches the compute workspace.
	KCP       *rest.Config
	Target    string
	TargetUID types.UID
	// Namespace is the syncer's own, on the cluster.
	Namespace string
	// PermissionCheckInterval is how often the syncer checks its rights on the cluster.
	PermissionCheckInterval time.Duration
	// NamespaceCleanDelay is how long a namespace that no Assignment uses is kept.
	NamespaceCleanDelay time.Duration
}

// Setup adds the controllers to the manager of the physical cluster. They run while it leads.
func Setup(mgr ctrl.Manager, options Options) error {
	compute, err := newCompute(options, mgr.GetScheme())
	if err != nil {
		return fmt.Errorf("connecting to kcp: %w", err)
	}
	cluster, err := newCluster(mgr, options.TargetUID)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	versions, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}

	s := &syncer{options: options, compute: compute, cluster: cluster, memories: map[string]*memory{}, idleSince: map[string]time.Time{}}
	s.capacity = &capacityReporter{compute: compute, cluster: cluster, versions: versions, stale: make(chan struct{}, 1)}
	s.assignments = worker.New(worker.Options[string]{Name: "assignment", Workers: 16, Reconcile: s.reconcileAssignment, Group: s.workspaceOf})
	s.namespaces = worker.New(worker.Options[string]{Name: "namespace", Workers: 2, Reconcile: s.reconcileNamespace})
	ready := &readiness{kcp: compute.live, target: options.Target}
	return errors.Join(
		mgr.Add(s),
		mgr.Add(&permissionCheck{options: options, compute: compute, cluster: cluster}),
		mgr.AddReadyzCheck("kcp", ready.check),
	)
}

type syncer struct {
	options  Options
	compute  *compute
	cluster  *cluster
	capacity *capacityReporter

	// assignments is keyed by Assignment name, and namespaces by the name on the cluster.
	assignments *worker.Pool[string]
	namespaces  *worker.Pool[string]
	// namespaceLocks keeps clean-up from removing what a starting job is about to use.
	namespaceLocks keyedlock.Locks[string]

	mu        sync.Mutex
	memories  map[string]*memory
	idleSince map[string]time.Time
}

// Start implements manager.Runnable. It waits for kcp for as long as it takes.
func (s *syncer) Start(ctx context.Context) error {
	log := ctrl.Log.WithName("sync").WithValues("target", s.options.Target)
	ctx, cancel := context.WithCancel(ctrl.LoggerInto(ctx, log))
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	for _, informers := range []interface{ Start(context.Context) error }{s.compute.cache, s.cluster.cache} {
		running.Go(func() {
			if err := informers.Start(ctx); err != nil {
				log.Error(err, "Cannot start a cache")
			}
		})
	}
	log.Info("Waiting for kcp and the cluster", "namespace", names.TargetNamespace(s.options.Target, s.options.TargetUID))
	if err := s.watch(ctx); err != nil {
		return ignoreCancelled(ctx, err)
	}
	log.Info("Syncing")

	for _, run := range []func(context.Context){s.assignments.Run, s.namespaces.Run, s.capacity.run, s.watchEvents, s.compute.beat} {
		running.Go(func() { run(ctx) })
	}
	<-ctx.Done()
	return nil
}

func ignoreCancelled(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = nil
	}
	return err
}

func (s *syncer) workspaceOf(name string) string {
	if assignment := s.compute.cachedAssignment(name); assignment != nil {
		return assignment.Spec.Source.Workspace
	}
	return ""
}
