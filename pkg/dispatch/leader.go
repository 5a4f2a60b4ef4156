package dispatch

import (
	"context"
	"fmt"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/shards"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// leader runs a hub for one term.
type leader struct {
	*hub
	options     Options
	cache       cache.Cache
	assignments *toolscache.ListWatch
	described   *jobkinds.Watch
	optional    []*controller.OptionalWatch
	// isFollowing is closed once the standby's handlers have seen all that is cached.
	isFollowing chan struct{}
}

// standby is the part of a leader that runs from the start of the process.
type standby struct{ *leader }

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (standby) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (s standby) Start(ctx context.Context) error {
	ctx = ctrl.LoggerInto(ctx, ctrl.Log.WithName("dispatch"))
	if err := s.follow(ctx); err != nil {
		if ctx.Err() == nil {
			return fmt.Errorf("reading the compute workspace: %w", err)
		}
		return nil
	}
	close(s.isFollowing)
	var running sync.WaitGroup
	running.Go(func() { s.configure.Run(ctx) })
	running.Go(func() { s.jobs.Queue.Run(ctx) })
	running.Wait()
	return nil
}

func (s standby) follow(ctx context.Context) error {
	workspace, err := kcp.WorkspaceName(ctx, s.Live)
	if err != nil {
		return err
	}
	s.StandBy(workspace)
	for _, watch := range s.optional {
		if err := watch.AwaitListing(ctx); err != nil {
			return err
		}
	}
	s.described.Subscribe(s.JobKindChanged)
	if err := s.watchCompute(ctx, s.cache); err != nil {
		return err
	}
	if err := s.configuration.Load(ctx); err != nil {
		return err
	}
	s.options.Tenants.Subscribe(s.TenantChanged)
	s.options.Tenants.SubscribeToListings(s.tenants.Listed)
	s.ReadUnreadJobs()
	return nil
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
	shards := &shards.Controller{Tenants: l.options.Tenants, Cache: l.cache, Live: l.Live, Writer: l.Client, Ledger: l.ledger}
	start(l.scheduler.Run, l.pacer.Queue.Run, l.objects.Queue.Run, l.envelopes.Queue.Run, shards.Run)
	start(l.mirror.Queue.Run, l.mirror.Backlog.Queue.Run, l.orphans.Run, l.deletions.Run, l.cronJobs.Queue.Run, l.options.Tenants.SettleEvents)
	start(l.syncTargets.Queue.Run, l.namespaces.Queue.Run, l.problems.Cohorts.Run, l.flavors.Run, l.jobKinds.Queue.Run, l.pathResolver.Queue.Run)

	l.warmUp(ctx)
	l.Open()
	// Until now they would have reported the counts of a half-filled engine.
	start(l.clusterQueues.Queue.Run, l.localQueues.Queue.Run, l.jobStops.Queue.Run)
	if l.chronicle != nil {
		start(func(ctx context.Context) { l.chronicle.Run(ctx, l.scheduler.Queues) })
	}
	if ctx.Err() == nil {
		metrics.Registry.MustRegister(gauges{l.hub})
	}
	log.Info("Dispatching", "term", l.options.Term())

	l.catchUp(ctx)
	l.hasReadJobs.Store(true)
	if l.chronicle != nil {
		l.history.Recover(l.census)
	}
	return nil
}

func (l *leader) takeOver(ctx context.Context) error {
	select {
	case <-l.isFollowing:
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.chronicle != nil {
		l.history.Lead(l.options.Term())
	}
	if err := l.ledger.Watch(ctx, l.assignments); err != nil {
		return err
	}
	if err := l.TakeStock(ctx, l.options.Term(), func() job.Epoch { return l.options.Tenants.NewEpoch() }); err != nil {
		return err
	}
	if err := l.watchAsLeader(ctx, l.cache); err != nil {
		return err
	}
	l.StartOnCached()
	return nil
}
