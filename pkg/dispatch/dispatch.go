// Package dispatch wires up the hub's controllers, which are in the packages below it.
//
// Data flows one way. The job controller reads a tenant's job, asks the scheduler for quota and room, and writes an
// Assignment. A syncer runs that and reports in its status. The mirror shows the result to the tenant.
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/workspacepath"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/shards"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const (
	// listingLimit keeps a shard that is down from stalling the others.
	listingLimit = 10 * time.Second
	// intakeLimit keeps a stream of new jobs from doing so.
	intakeLimit = 20 * time.Second
)

// Options configure the hub's controllers.
type Options struct {
	Tenants *kcp.Tenants
	// Term returns the term that the manager's leader election has won.
	Term func() string

	// ManageJobsWithoutQueueName sends a job that names no queue to the LocalQueue "default", while
	// queueing is on.
	ManageJobsWithoutQueueName bool
	FairSharing                bool
	// PodsReadyTimeout requeues an admitted job whose pods are not all ready in time. Zero turns it off.
	PodsReadyTimeout time.Duration
	// PodsRecoveryTimeout is the same for a job whose pods were all ready, and no longer are.
	PodsRecoveryTimeout time.Duration
	// Charging may be nil.
	Charging *Charging
	// HeartbeatTimeout is how long a target may be silent and still be Ready.
	HeartbeatTimeout time.Duration
	// History may be nil. Only jobferry's own hub can provide one.
	History recorder
}

// Charging says what a request costs in quota.
type Charging struct {
	// ExcludedPrefixes begin the names of the resources that cost nothing.
	ExcludedPrefixes []string
	// DeviceClasses gives the resource under which the devices of a DeviceClass are charged.
	DeviceClasses map[string]string
}

// Setup adds the controllers to the manager of the compute workspace. They run while it leads.
func Setup(mgr ctrl.Manager, options Options) (*Inspector, error) {
	lookup := func(ctx context.Context, path logicalcluster.Path) (logicalcluster.Name, error) {
		return workspacepath.Lookup(ctx, mgr.GetConfig(), path)
	}
	h := newHub(ports{Tenants: options.Tenants, Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Clock: clock.RealClock{}, Lookup: lookup}, options)

	// Asked for now, so that a hub that stands by takes over with full caches.
	for _, resource := range tenant.Published(h.catalog.Resources()...) {
		options.Tenants.Watch(kcp.Watch{Resource: resource})
	}
	for _, resource := range tenant.Claimed() {
		options.Tenants.Watch(kcp.Watch{Resource: resource, Claimed: true, MetadataOnly: resource != tenant.ServiceAccounts})
	}
	l := &leader{hub: h, options: options, cache: mgr.GetCache()}
	if err := l.addOptionalWatches(mgr); err != nil {
		return nil, err
	}
	return &Inspector{h}, mgr.Add(l)
}

// addOptionalWatches adds those of the kinds that the hub of an earlier release had no right to read.
func (l *leader) addOptionalWatches(mgr ctrl.Manager) (err error) {
	if l.described, err = jobkinds.NewWatch(mgr.GetConfig(), mgr.GetScheme()); err != nil {
		return err
	}
	errs := []error{mgr.Add(l.described)}
	l.optional = []*controller.OptionalWatch{l.described.OptionalWatch}
	add := func(object client.Object, list client.ObjectList, handler toolscache.ResourceEventHandler) *controller.OptionalWatch {
		watch, err := controller.NewOptionalWatch(mgr.GetConfig(), mgr.GetScheme(), object, list, handler)
		if err == nil {
			err = mgr.Add(watch)
		}
		errs = append(errs, err)
		l.optional = append(l.optional, watch)
		return watch
	}
	l.topologyWatch = add(&kueue.Topology{}, &kueue.TopologyList{}, controller.ChangeHandler(l.topologyChanged))
	l.pathWatch = add(&workload.WorkspacePath{}, &workload.WorkspacePathList{}, controller.ChangeHandler(l.pathChanged))
	add(&workload.JobStop{}, &workload.JobStopList{}, controller.ChangeHandler(l.stopChanged))
	return errors.Join(errs...)
}

// leader runs a hub for one term.
type leader struct {
	*hub
	options   Options
	cache     cache.Cache
	described *jobkinds.Watch
	optional  []*controller.OptionalWatch
}

// Start implements manager.Runnable.
func (l *leader) Start(ctx context.Context) error {
	log := ctrl.Log.WithName("dispatch")
	ctx = ctrl.LoggerInto(ctx, log)
	if err := l.takeOver(ctx); err != nil {
		if ctx.Err() == nil {
			return fmt.Errorf("taking over as leader: %w", err)
		}
		return nil
	}

	var running sync.WaitGroup
	defer running.Wait()
	start := func(runs ...func(context.Context)) {
		for _, run := range runs {
			running.Go(func() { run(ctx) })
		}
	}
	shards := &shards.Controller{Tenants: l.options.Tenants, Cache: l.cache, Live: l.Live, Writer: l.Client, Assignments: l.ledger.All}
	start(l.scheduler.Run, l.jobs.Queue.Run, l.objects.Queue.Run, l.envelopes.Queue.Run, l.configure.Run, shards.Run)
	start(l.mirror.Queue.Run, l.mirror.Bursts.Queue.Run, l.orphans.Run, l.deletions.Run, l.cronJobs.Queue.Run, l.options.Tenants.SettleEvents)
	start(l.syncTargets.Queue.Run, l.namespaces.Queue.Run, l.problems.Cohorts.Run, l.flavors.Run, l.jobKinds.Queue.Run, l.pathResolver.Queue.Run)

	l.warmUp(ctx)
	l.Open()
	// Until now they would have reported the counts of a half-filled engine.
	start(l.clusterQueues.Queue.Run, l.localQueues.Queue.Run, l.jobStops.Queue.Run)
	if l.chronicle != nil {
		l.history.Recover(l.census)
		start(func(ctx context.Context) { l.chronicle.Run(ctx, l.scheduler.Queues) })
	}
	if ctx.Err() == nil {
		metrics.Registry.MustRegister(gauges{l.hub})
	}
	log.Info("Dispatching", "term", l.options.Term())
	return nil
}

func (l *leader) takeOver(ctx context.Context) error {
	tenants := l.options.Tenants
	workspace, err := kcp.WorkspaceName(ctx, l.Live)
	if err != nil {
		return err
	}
	for _, watch := range l.optional {
		if err := watch.AwaitListing(ctx); err != nil {
			return err
		}
	}
	if l.chronicle != nil {
		l.history.Lead(l.options.Term())
	}
	l.described.Subscribe(l.JobKindChanged)
	if err := l.watchCompute(ctx, l.cache); err != nil {
		return err
	}
	err = l.TakeStock(ctx, workspace, l.options.Term(), func() job.Epoch { return tenants.NewEpoch() })
	if err != nil {
		return err
	}
	tenants.Subscribe(l.TenantChanged)
	tenants.SubscribeToListings(l.tenants.Listed)
	l.StartOnCached()
	return nil
}

// warmUp waits until the scheduler knows every waiting job. Otherwise a new leader would give free quota
// to whichever job it happened to read first.
func (l *leader) warmUp(ctx context.Context) {
	waitFor := func(what string, limit time.Duration, done func() bool) {
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, limit, false, func(context.Context) (bool, error) { return done(), nil })
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Info("Going on without waiting longer", "for", what, "after", limit)
		}
	}
	waitFor("every shard to list its tenants' objects", listingLimit, func() bool {
		return l.options.Tenants.Listed(append(tenant.Published(l.catalog.Resources()...), tenant.Claimed()...)...)
	})
	// The last list may still be waking the jobs that waited for it, and Idle would not count those.
	for _, key := range l.cachedJobs(kcp.Key{}) {
		if l.standings.Of(key) == nil {
			l.jobs.Queue.Add(key)
		}
	}
	waitFor("every job to be read", intakeLimit, l.jobs.Queue.Idle)
}
