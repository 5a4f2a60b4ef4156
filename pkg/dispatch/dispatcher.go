// Package dispatch holds the hub's controllers.
//
// The job controller decides, and alone writes jobs' Assignments. It asks the scheduler, which wraps the
// queue engine, for quota and room. What it decided becomes the job's standing, which the mirror
// then shows to the tenant, off the path to dispatch. The object controller syncs what is not a job
// to the target that its namespace is pinned to. Smaller controllers keep SyncTargets, queues and
// the envelopes of dependencies current.
package dispatch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/keyedlock"
	"github.com/jobferry/jobferry/internal/worker"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/shards"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Resources of tenant workspaces, besides the jobs.
var (
	workloadResource       = kueue.SchemeGroupVersion.WithResource("workloads")
	localQueueResource     = kueue.SchemeGroupVersion.WithResource("localqueues")
	namespaceResource      = corev1.SchemeGroupVersion.WithResource("namespaces")
	configMapResource      = corev1.SchemeGroupVersion.WithResource("configmaps")
	secretResource         = corev1.SchemeGroupVersion.WithResource("secrets")
	serviceAccountResource = corev1.SchemeGroupVersion.WithResource("serviceaccounts")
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
	// HeartbeatTimeout is how long a target may be silent and still be Ready.
	HeartbeatTimeout time.Duration
}

// Setup adds the controllers to the manager of the compute workspace. They run while it leads.
func Setup(mgr ctrl.Manager, options Options) (*Inspector, error) {
	d := &dispatcher{
		options: options,
		tenants: options.Tenants,
		cache:   mgr.GetCache(),
		client:  mgr.GetClient(),
		live:    mgr.GetAPIReader(),
		records: newRecords(),
		fleet:   newFleet(options.HeartbeatTimeout),
		schemas: newSchemas(mgr.GetCache()),
		pins:    &pins{targets: map[kcp.Key]string{}},
	}
	d.others.Store(&otherResources{})
	d.ledger = newLedger(d.client, d.live)
	d.scheduler = newScheduler(queue.Options{FairSharing: options.FairSharing})

	d.shards = &shards.Controller{
		Tenants: d.tenants, Cache: d.cache, Live: d.live, Writer: d.client,
		Assignments: func() []*workload.Assignment { return d.ledger.on("") },
	}

	byWorkspace := func(key jobKey) string { return key.Workspace }
	d.jobs = worker.New(worker.Options[jobKey]{Name: "job", Workers: 16, Reconcile: d.reconcileJob, Group: byWorkspace})
	d.mirrors = worker.New(worker.Options[jobKey]{Name: "mirror", Workers: 4, Reconcile: d.reconcileMirror, Group: byWorkspace})
	d.bursts = newBursts(d.mirrors.Add)
	d.orphans = worker.New(worker.Options[jobKey]{Name: "orphan", Workers: 2, Reconcile: d.reconcileOrphans, Group: byWorkspace})
	d.objects = worker.New(worker.Options[sourceKey]{Name: "object", Workers: 4, Reconcile: d.reconcileObject, Group: func(key sourceKey) string { return key.Workspace }})
	d.namespaces = worker.New(worker.Options[kcp.Key]{Name: "namespace", Workers: 1, Reconcile: d.reconcileNamespace})
	d.envelopes = worker.New(worker.Options[envelopeKey]{Name: "envelope", Workers: 2, Reconcile: d.reconcileEnvelope})
	d.targets = worker.New(worker.Options[string]{Name: "synctarget", Workers: 1, Reconcile: d.reconcileTarget})
	d.configuration = worker.New(worker.Options[struct{}]{Name: "configuration", Workers: 1, Reconcile: d.reconcileConfiguration})
	d.clusterQueues = worker.New(worker.Options[string]{Name: "clusterqueue", Workers: 1, Reconcile: d.reconcileClusterQueue})
	d.localQueues = worker.New(worker.Options[kcp.Key]{Name: "localqueue", Workers: 1, Reconcile: d.reconcileLocalQueue})

	// Asked for now, so that a hub that stands by takes over with full caches.
	for _, resource := range publishedResources() {
		d.tenants.Watch(kcp.Watch{Resource: resource})
	}
	for _, resource := range claimedResources() {
		d.tenants.Watch(kcp.Watch{Resource: resource, Claimed: true, MetadataOnly: resource != serviceAccountResource})
	}
	return &Inspector{d}, mgr.Add(d)
}

// claimedResources are those of Kubernetes itself that a job's pass reads.
func claimedResources() []schema.GroupVersionResource {
	return []schema.GroupVersionResource{namespaceResource, configMapResource, secretResource, serviceAccountResource}
}

func publishedResources() []schema.GroupVersionResource {
	resources := []schema.GroupVersionResource{workloadResource, localQueueResource}
	for _, kind := range kinds.All() {
		resources = append(resources, kind.Resource())
	}
	return resources
}

type dispatcher struct {
	options Options
	tenants *kcp.Tenants
	cache   cache.Cache
	client  client.Client
	live    client.Reader

	// workspace is the compute workspace's logical cluster. It, term and epoch are fixed by Start.
	workspace string
	term      string
	// epoch began when the ledger held all that earlier leaders had left.
	epoch *kcp.Epoch

	ledger    *ledger
	fleet     *fleet
	schemas   *schemas
	scheduler *scheduler
	records   *records
	bursts    *bursts
	pins      *pins
	shards    *shards.Controller
	settings  atomic.Pointer[settings]
	// others holds the published resources that are not jobs.
	others atomic.Pointer[otherResources]
	// envelopeLocks, by tenant namespace, keeps clean-up from removing the envelopes of an
	// Assignment that is about to be written.
	envelopeLocks keyedlock.Locks[kcp.Key]

	jobs          *worker.Pool[jobKey]
	mirrors       *worker.Pool[jobKey]
	orphans       *worker.Pool[jobKey]
	objects       *worker.Pool[sourceKey]
	namespaces    *worker.Pool[kcp.Key]
	envelopes     *worker.Pool[envelopeKey]
	targets       *worker.Pool[string]
	configuration *worker.Pool[struct{}]
	clusterQueues *worker.Pool[string]
	localQueues   *worker.Pool[kcp.Key]
}

// Start implements manager.Runnable. It runs for one term.
func (d *dispatcher) Start(ctx context.Context) error {
	d.term = d.options.Term()
	log := ctrl.Log.WithName("dispatch")
	ctx = ctrl.LoggerInto(ctx, log)
	if err := d.takeStock(ctx); err != nil && ctx.Err() == nil {
		return fmt.Errorf("taking over as leader: %w", err)
	}

	var running sync.WaitGroup
	defer running.Wait()
	for _, run := range []func(context.Context){
		d.jobs.Run, d.mirrors.Run, d.orphans.Run, d.objects.Run, d.namespaces.Run,
		d.envelopes.Run, d.targets.Run, d.configuration.Run, d.shards.Run, d.tenants.SettleEvents,
	} {
		running.Go(func() { run(ctx) })
	}
	d.warmUp(ctx)
	// Until now they would have reported the counts of a half-filled engine.
	running.Go(func() { d.clusterQueues.Run(ctx) })
	running.Go(func() { d.localQueues.Run(ctx) })

	if ctx.Err() == nil {
		metrics.Registry.MustRegister(gauges{d})
	}
	log.Info("Dispatching", "term", d.term)
	d.scheduler.run(ctx, listeners{
		decided:      d.jobs.Add,
		explained:    d.mirrors.Add,
		queueChanged: func(name string) { d.clusterQueues.AddAfter(name, queueStatusDelay) },
	})
	return nil
}

// takeStock rebuilds the ledger from a live list, and charges the engine with all that is held.
func (d *dispatcher) takeStock(ctx context.Context) (err error) {
	if d.workspace, err = kcp.WorkspaceName(ctx, d.live); err != nil {
		return err
	}
	if err := d.watchCompute(ctx); err != nil {
		return err
	}
	if err := d.reconcileConfiguration(ctx, struct{}{}); err != nil {
		return err
	}
	if err := d.ledger.load(ctx); err != nil {
		return err
	}
	d.epoch = d.tenants.NewEpoch()
	for _, a := range d.ledger.on("") {
		if key, isJob := jobKeyOf(a); isJob {
			d.charge(key, a)
		} else if !attempt.Retired(a) && a.Status.Phase != workload.PhaseRemoved {
			d.pins.restore(sourceOf(a).NamespaceKey(), a)
		}
		d.wakeSource(a)
	}
	d.watchTenants()
	d.findOrphans()
	return nil
}
