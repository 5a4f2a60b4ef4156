// Package sync wires up the syncer's controllers. They run one SyncTarget's Assignments on its
// cluster, report the jobs' status, the cluster's capacity and a heartbeat, and serve the jobs' pods to their tenants.
package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay/agent"
	"github.com/jobferry/jobferry/pkg/sync/internal/capacity"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
	"github.com/jobferry/jobferry/pkg/sync/internal/dependency"
	"github.com/jobferry/jobferry/pkg/sync/internal/keeper"
	"github.com/jobferry/jobferry/pkg/sync/internal/namespace"
	"github.com/jobferry/jobferry/pkg/sync/internal/permission"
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
	// KindResources, if set, gets the names of the JobKinds' resources whenever they change. It is for an importer.
	KindResources chan<- []string
	// AllowExec lets tenants exec, attach and forward ports in their jobs' pods.
	AllowExec bool
}

// Setup adds the controllers to the manager of the physical cluster. They run while it leads.
func Setup(mgr ctrl.Manager, options Options) error {
	compute, err := newCompute(options, mgr.GetScheme())
	if err != nil {
		return fmt.Errorf("connecting to kcp: %w", err)
	}
	physical, err := newCluster(mgr, options.TargetUID)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	versions, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	permissions := &permission.Check{
		Target: options.Target, Namespace: options.Namespace, Interval: options.PermissionCheckInterval, KCP: compute.live, Cluster: physical.Live,
		AllowExec: options.AllowExec,
	}
	described, err := jobkinds.NewWatch(options.KCP, mgr.GetScheme())
	if err != nil {
		return err
	}
	declared := &permission.Kinds{Check: permissions, Described: described, Imports: options.KindResources}
	ready := &readiness{kcp: compute.live, target: options.Target}
	logs, err := corev1client.NewForConfig(agent.WithOwnLimit(mgr.GetConfig()))
	if err != nil {
		return err
	}
	s := newSyncer(options, compute, physical, versions, declared)
	s.addKeeper(logs)
	return errors.Join(
		mgr.Add(s),
		agent.Setup(mgr, agent.Options{
			KCP: options.KCP, Namespace: compute.namespace, AllowExec: options.AllowExec, Assignments: s.assignments, IsCached: s.isCached, Collect: s.keeper.Collect,
		}),
		mgr.Add(described),
		mgr.Add(permissions),
		mgr.AddReadyzCheck("kcp", ready.check),
	)
}

func newCluster(mgr ctrl.Manager, owner types.UID) (*cluster.Cluster, error) {
	config, httpClient := mgr.GetConfig(), mgr.GetHTTPClient()
	live, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: httpClient})
	if err != nil {
		return nil, err
	}
	return cluster.New(config, httpClient, live, cluster.Owner(owner))
}

// syncer connects the controllers to each other and to the watches. It decides nothing.
type syncer struct {
	name    string
	compute *compute
	cluster *cluster.Cluster
	// target is as last seen, or nil.
	target atomic.Pointer[workload.SyncTarget]

	*router
	namespaces   *namespace.Controller
	dependencies *dependency.Controller
	capacity     *capacity.Reporter
	declared     *permission.Kinds
	keeper       *keeper.Keeper
	// isCached is closed when the caches are full.
	isCached chan struct{}
}

func newSyncer(options Options, compute *compute, physical *cluster.Cluster, versions discovery.ServerVersionInterface, declared *permission.Kinds) *syncer {
	s := &syncer{name: options.Target, compute: compute, cluster: physical, declared: declared, isCached: make(chan struct{})}
	s.router = newRouter(ports{
		Owner: options.TargetUID, Namespace: compute.namespace, KCP: compute.live, Terms: newTerms(compute.live),
		Cluster: physical, Provide: s.provide, Undelivered: func(a *workload.Assignment, namespace string) string { return s.dependencies.Undelivered(a, namespace) },
		Clock: clock.RealClock{},
	})

	s.namespaces = &namespace.Controller{
		Owner: physical.Owner, Assignments: s.assignments, Cluster: physical, Live: physical.Live,
		Target: s.targetSpec, CleanDelay: options.NamespaceCleanDelay, Clock: clock.RealClock{},
	}
	s.namespaces.Queue = controller.New(controller.Options[string]{Name: "namespace", Workers: 2, Reconcile: s.namespaces.Reconcile})

	s.dependencies = &dependency.Controller{
		Owner: physical.Owner, Envelopes: client.NewNamespacedClient(compute.live, compute.namespace), Cluster: physical, Copies: physical.Live,
		Users: s.assignments.Needing, Wake: func(name string) { s.queueOf(name).Add(name) },
	}
	s.dependencies.Queue = controller.New(controller.Options[dependency.Key]{
		Name: "dependency", Workers: 4, Reconcile: s.dependencies.Reconcile, Group: func(key dependency.Key) string { return key.Namespace },
	})

	s.capacity = &capacity.Reporter{
		Cluster: physical, Versions: versions, Assignments: s.assignments, Target: s.target.Load,
		Status: compute.live.Status(), Stale: make(chan struct{}, 1), JobKinds: declared.Support,
	}
	declared.Changed = s.capacity.MarkStale
	return s
}

func (s *syncer) addKeeper(pods corev1client.PodsGetter) {
	s.keeper = &keeper.Keeper{Assignments: s.assignments, CachedPods: s.cluster.CachedPods, Pods: pods, Wake: func(name string) { s.jobs.Queue.Add(name) }}
	s.jobs.HoldStop = s.keeper.HoldStop
}

func (s *syncer) targetSpec() workload.SyncTargetSpec {
	if target := s.target.Load(); target != nil {
		return target.Spec
	}
	return workload.SyncTargetSpec{}
}

// provide makes sure of an Assignment's namespace, and of the dependencies and claims in it.
func (s *syncer) provide(ctx context.Context, a *workload.Assignment, namespace string) error {
	created, err := s.namespaces.Ensure(ctx, a, namespace)
	if created {
		// Whatever an earlier try delivered has gone with the namespace that it was in.
		s.dependencies.Forget(a.Name)
	}
	if err != nil {
		return err
	}
	if err := s.dependencies.Deliver(ctx, a, namespace); err != nil {
		return err
	}
	return s.namespaces.EnsureClaims(ctx, a, namespace)
}

// Start implements manager.Runnable. It waits for kcp for as long as it takes.
func (s *syncer) Start(ctx context.Context) error {
	log := ctrl.Log.WithName("sync").WithValues("target", s.name)
	ctx, cancel := context.WithCancel(ctrl.LoggerInto(ctx, log))
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	for _, informers := range []cache.Cache{s.compute.cache, s.cluster.Cache} {
		running.Go(func() {
			if err := informers.Start(ctx); err != nil {
				log.Error(err, "Cannot start a cache")
			}
		})
	}
	log.Info("Waiting for kcp and the cluster", "namespace", s.compute.namespace)
	if err := s.watch(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	log.Info("Syncing")
	s.keeper.Start(ctx)
	close(s.isCached)
	for _, run := range []func(context.Context){
		s.jobs.Queue.Run, s.objects.Queue.Run, s.orphans.Run, s.namespaces.Queue.Run, s.dependencies.Queue.Run,
		s.capacity.Run, s.compute.beat, s.watchEvents, s.findCopies, s.declared.Run,
	} {
		running.Go(func() { run(ctx) })
	}
	<-ctx.Done()
	return nil
}

// watch routes every change to the controllers that it concerns. It returns when the caches are full.
func (s *syncer) watch(ctx context.Context) error {
	if err := s.cluster.Follow(ctx, s.ObjectChanged); err != nil {
		return err
	}
	return cmp.Or(
		controller.OnChange(ctx, s.cluster.Cache, &corev1.Pod{}, s.podChanged),
		controller.OnChange(ctx, s.cluster.Cache, &corev1.Node{}, s.capacity.NodeChanged),
		controller.OnChange(ctx, s.cluster.Cache, &corev1.Namespace{}, s.namespaceChanged),
		controller.OnChange(ctx, s.cluster.Cache, &corev1.PersistentVolumeClaim{}, s.claimChanged),
		controller.OnChange(ctx, s.compute.cache, &workload.SyncTarget{}, func(old, current *workload.SyncTarget) { s.targetChanged(ctx, old, current) }),
		controller.OnChange(ctx, s.compute.cache, &workload.Assignment{}, func(old, current *workload.Assignment) {
			s.AssignmentChanged(old, current)
			if current == nil {
				s.dependencies.Forget(old.Name)
				s.keeper.Forget(old.Name)
				s.namespaces.Queue.Add(s.assignments.NamespaceOf(old))
			}
		}),
		controller.OnChange(ctx, s.compute.cache, &corev1.Secret{}, func(old, current *corev1.Secret) {
			s.envelopeChanged(ctx, cmp.Or(current, old))
		}),
	)
}

func (s *syncer) podChanged(old, current *corev1.Pod) {
	s.capacity.PodChanged(old, current)
	s.PodChanged(cmp.Or(current, old))
	s.keeper.PodChanged(cmp.Or(current, old), current == nil)
	if current == nil {
		return
	}
	belongsTo := s.cluster.AssignmentOfOwner(current)
	if belongsTo == "" && old != nil {
		belongsTo = cluster.AssignmentOf(old)
	}
	if belongsTo != "" && belongsTo != cluster.AssignmentOf(current) {
		s.jobs.PodStrayed(belongsTo, current)
	}
}

func (s *syncer) namespaceChanged(old, current *corev1.Namespace) {
	if old == nil || current == nil {
		s.namespaces.Queue.Add(cmp.Or(current, old).Name)
	}
}

func (s *syncer) claimChanged(old, current *corev1.PersistentVolumeClaim) {
	s.capacity.MarkStale()
	if current == nil {
		s.namespaces.Queue.Add(old.Namespace)
	}
}

// targetChanged watches each synced resource from the start, to find objects whose Assignment is gone.
func (s *syncer) targetChanged(ctx context.Context, old, current *workload.SyncTarget) {
	s.target.Store(current)
	if current == nil {
		return
	}
	s.assignments.KeepNames(current.Spec.KeepNamespaceNames)
	if old != nil && old.Spec.NetworkIsolation != current.Spec.NetworkIsolation {
		s.namespaces.Queue.Add(s.cluster.CachedNamespaces(ctx)...)
	}
	for _, synced := range current.Status.SyncedResources {
		if synced.State == workload.ResourceAccepted {
			s.cluster.Watch(schema.GroupVersionResource{Group: synced.Group, Version: synced.Version, Resource: synced.Resource})
		}
	}
}

// envelopeChanged looks under both names that a namespace can have, since keepNamespaceNames may have been changed.
func (s *syncer) envelopeChanged(ctx context.Context, envelope *corev1.Secret) {
	kind := envelope.Labels[protocol.EnvelopeKindLabel]
	if _, isEnvelope := protocol.DependencyResources()[kind]; !isEnvelope {
		return
	}
	workspace, source := envelope.Labels[workload.WorkspaceLabel], envelope.Labels[workload.NamespaceLabel]
	for _, name := range []string{protocol.ClusterNamespace(workspace, source), source} {
		// The cache may not have the namespace that new jobs get yet.
		takesNewJobs := name == s.assignments.NamespaceFor(workspace, source)
		if takesNewJobs || namespace.Serves(s.cluster.CachedNamespace(ctx, name), workspace, source) {
			s.dependencies.EnvelopeChanged(dependency.Key{Namespace: name, Kind: kind, Name: envelope.Annotations[protocol.EnvelopeNameAnnotation]})
		}
	}
}

func (s *syncer) watchEvents(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := s.cluster.FollowEvents(ctx, func(event *corev1.Event) {
			s.jobs.EventHappened(s.cluster.AssignmentAbout(ctx, event.InvolvedObject), event)
		})
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot watch events")
		}
	}, time.Second)
}

// findCopies tries until it has succeeded once.
func (s *syncer) findCopies(ctx context.Context) {
	// It fails only when the context ends.
	_ = wait.PollUntilContextCancel(ctx, 15*time.Second, true, func(ctx context.Context) (bool, error) {
		err := s.dependencies.FindCopies(ctx)
		if err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot look for dependencies that are no longer needed")
		}
		return err == nil, nil
	})
}
