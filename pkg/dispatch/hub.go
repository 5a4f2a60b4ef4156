package dispatch

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/catalog"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/chronicle"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/cron"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/envelope"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/job"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/mirror"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/object"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pacing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/paths"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/status"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/stops"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// ports are what the controllers use of the outside.
type ports struct {
	Tenants interface {
		tenant.Source
		tenant.Sink
		Watch(kcp.Watch)
	}
	// Client reads the compute workspace from the cache, and Live reads it directly.
	Client client.Client
	Live   client.Reader
	Clock  clock.PassiveClock
	Driver controller.Driver
	// Lookup resolves a path with the hub's own credential.
	Lookup func(context.Context, logicalcluster.Path) (logicalcluster.Name, error)
}

// hub connects the controllers to the state that they share. It decides nothing.
type hub struct {
	ports
	kinds kinds.Registry
	// moves is nil until the ledger holds what earlier leaders left. Its logger then gets each order for a job.
	moves atomic.Pointer[context.Context]

	// handover keeps previews out while the hub takes stock.
	handover sync.RWMutex
	// previewing ends before that, and with it any preview that waits for a shard.
	previewing    context.Context
	endPreviewing context.CancelFunc

	// turns holds the key of each object that is being reconciled.
	turns sync.Map

	// hasReadJobs is true once the hub has read every job that it could, those that have ended too.
	hasReadJobs atomic.Bool

	// These are nil in a hub that has no server.
	topologyWatch *controller.OptionalWatch
	pathWatch     *controller.OptionalWatch
	// history may be nil, and chronicle is unless that is on.
	history   recorder
	chronicle *chronicle.Chronicle

	catalog   *catalog.Catalog
	tenants   *tenant.Cache
	ledger    *ledger.Ledger
	fleet     *fleet.Fleet
	schemas   *fleet.Schemas
	settings  *settings.Settings
	resources *object.Resources
	pins      *pins.Pins
	scheduler *scheduler.Scheduler
	standings *standing.Board
	stops     *stops.Stops
	pacer     *pacing.Pacer

	jobs          *job.Controller
	mirror        *mirror.Controller
	orphans       *controller.Queue[tenant.JobKey]
	deletions     *controller.Queue[tenant.JobKey]
	objects       *object.Controller
	cronJobs      *cron.Controller
	envelopes     *envelope.Controller
	configuration *settings.Controller
	configure     *controller.Queue[struct{}]

	clusterQueues *status.ClusterQueues
	localQueues   *status.LocalQueues
	syncTargets   *status.SyncTargets
	namespaces    *status.Namespaces
	problems      *status.Problems
	jobKinds      *catalog.Reporter
	flavors       *controller.Queue[string]
	jobStops      *stops.Controller
	pathResolver  *paths.Controller
}

func newHub(p ports, options Options) *hub {
	h := &hub{ports: p, kinds: kinds.All(), settings: &settings.Settings{}, resources: &object.Resources{}, pins: &pins.Pins{}, stops: &stops.Stops{}}
	h.previewing, h.endPreviewing = context.WithCancel(context.Background())
	if h.history = options.History; h.history != nil && h.history.IsOn() {
		h.chronicle = chronicle.New(p.Clock, h.history.Record)
	}
	h.catalog = &catalog.Catalog{BuiltIn: h.kinds, Published: h.resources}
	h.tenants = tenant.NewCache(p.Tenants, h.catalog.ResourceOf)
	h.ledger = ledger.New(p.Client, p.Live, h.ledgerChanged)
	h.scheduler = scheduler.New(queue.Options{FairSharing: options.FairSharing}, p.Clock, p.Driver, func(name string) { h.clusterQueues.Queue.Add(name) })
	h.fleet = fleet.New(options.HeartbeatTimeout, p.Clock, h.scheduler)
	h.schemas = fleet.NewSchemas(p.Clock)
	h.standings = standing.NewBoard(h.standingChanged, h.ledger.Pack)

	h.configuration = &settings.Controller{Cache: p.Client, Writer: p.Client, Settings: h.settings, Engine: h.scheduler, Topologies: h.topologies, Paths: h.paths}
	h.configure = newQueue(h, "configuration", h.reconcileConfiguration)

	h.envelopes = &envelope.Controller{Tenants: h.tenants, Cache: p.Client, Live: p.Live, Writer: p.Client}
	h.envelopes.Queue = newTenantQueue(h, "envelope", 2, h.envelopes.Reconcile, func(key envelope.Key) string { return key.Workspace })

	h.cronJobs = &cron.Controller{Clock: p.Clock, Resources: h.resources, Ledger: h.ledger, Tenants: h.tenants, Writer: h.writer()}
	h.cronJobs.Queue = newTenantQueue(h, "cronjob", 4, h.cronJobs.Reconcile, workspaceOf)

	h.pacer = pacing.New(p.Clock, p.Tenants.ShardOf)
	h.pacer.Queue = newQueue(h, "pace", h.pacer.Reconcile)

	h.addMirror()
	h.addDeciders(options)
	h.addReporters(options)
	return h
}

// newQueue is for a controller that reads and writes no tenant's objects. It has one worker.
func newQueue[K comparable](h *hub, name string, reconcile func(context.Context, K) error) *controller.Queue[K] {
	return controller.New(controller.Options[K]{Name: name, Workers: 1, Reconcile: reconcile, Driver: h.Driver})
}

// newTenantQueue gives each shard that many workers, which its workspaces take in turns.
func newTenantQueue[K comparable](h *hub, name string, workers int, reconcile func(context.Context, K) error, workspaceOf func(K) string) *controller.Queue[K] {
	shardOf := func(key K) string { return h.Tenants.ShardOf(workspaceOf(key)) }
	return controller.New(controller.Options[K]{Name: name, Workers: workers, Reconcile: reconcile, Group: workspaceOf, Pool: shardOf, Driver: h.Driver})
}

func workspaceOf(key kcp.Key) string { return key.Workspace }

func workspaceOfJob(key tenant.JobKey) string { return key.Workspace }

func (h *hub) writer() tenant.Writer { return tenant.Writer{Sink: h.Tenants} }

// addDeciders adds the two controllers that write Assignments.
func (h *hub) addDeciders(options Options) {
	h.jobs = &job.Controller{
		Options: job.Options{
			ManageJobsWithoutQueueName: options.ManageJobsWithoutQueueName,
			PodsReadyTimeout:           options.PodsReadyTimeout,
			PodsRecoveryTimeout:        options.PodsRecoveryTimeout,
			Charging:                   job.Charging(ptr.Deref(options.Charging, Charging{})),
		},
		Clock: h.Clock, Catalog: h.catalog, Tenants: h.tenants, Settings: h.settings, Fleet: h.fleet, Pins: h.pins, Stops: h.stops,
		Ledger: h.ledger, Schemas: h.schemas, Scheduler: h.scheduler, Envelopes: h.envelopes,
		Standings: publisher{h}, Pacer: h.pacer, Workloads: h.writer(), Dispatched: h.mirror.Backlog.NoteDispatch, Requests: job.NewRequests(),
	}
	h.jobs.Queue = newTenantQueue(h, "job", 16, h.reconcileJob, workspaceOfJob)
	h.pacer.Resume = h.jobs.Queue.Add

	h.objects = &object.Controller{
		Clock: h.Clock, Resources: h.resources, Catalog: h.catalog, Tenants: h.tenants, Settings: h.settings, Fleet: h.fleet, Schemas: h.schemas,
		Ledger: h.ledger, Pins: h.pins, Envelopes: h.envelopes, Writer: h.writer(),
	}
	h.objects.Queue = newTenantQueue(h, "object", 4, h.reconcileObject, func(key tenant.SourceKey) string { return key.Workspace })
}

func (h *hub) addMirror() {
	backlog := mirror.NewBacklog(h.Clock)
	backlog.Queue = newQueue(h, "burst", backlog.Reconcile)
	h.mirror = &mirror.Controller{
		Clock: h.Clock, Backlog: backlog, Catalog: h.catalog,
		Standings: h.standings, Scheduler: h.scheduler, Tenants: h.tenants, Writer: h.writer(), Waits: h.chronicle.Waits, Shown: h.pacer.Shown,
	}
	h.mirror.Queue = newTenantQueue(h, "mirror", 24, h.mirror.Reconcile, workspaceOfJob)
	backlog.Resume = h.mirror.Queue.Add
	h.orphans = newTenantQueue(h, "orphan", 2, h.orphanedWorkloads().Reconcile, workspaceOfJob)
	deletions := mirror.Deletions{Clock: h.Clock, Ledger: h.ledger, Catalog: h.catalog, Tenants: h.tenants, Writer: h.writer()}
	h.deletions = newTenantQueue(h, "deletion", 2, deletions.Reconcile, workspaceOfJob)
}

func (h *hub) orphanedWorkloads() mirror.Orphans {
	return mirror.Orphans{Catalog: h.catalog, Tenants: h.tenants, Writer: h.writer()}
}

// addReporters adds the controllers that write the status of what the provider has configured, and of namespaces.
func (h *hub) addReporters(options Options) {
	h.clusterQueues = &status.ClusterQueues{FairSharing: options.FairSharing, Clock: h.Clock, Scheduler: h.scheduler, Settings: h.settings, Cache: h.Client, Status: h.Client.Status()}
	h.clusterQueues.Queue = newQueue(h, "clusterqueue", h.clusterQueues.Reconcile)

	h.localQueues = &status.LocalQueues{
		Clock: h.Clock, Settings: h.settings, Scheduler: h.scheduler, Standings: h.standings, Tenants: h.tenants, Writer: h.writer(),
	}
	h.localQueues.Queue = newTenantQueue(h, "localqueue", 1, h.localQueues.Reconcile, workspaceOf)

	h.syncTargets = &status.SyncTargets{HeartbeatTimeout: options.HeartbeatTimeout, Clock: h.Clock, Fleet: h.fleet, Ledger: h.ledger, Client: h.Client}
	h.syncTargets.Queue = newQueue(h, "synctarget", h.syncTargets.Reconcile)

	h.namespaces = &status.Namespaces{Pins: h.pins, Tenants: h.tenants, Writer: h.writer()}
	h.namespaces.Queue = newTenantQueue(h, "namespace", 1, h.namespaces.Reconcile, workspaceOf)

	h.jobKinds = &catalog.Reporter{Clock: h.Clock, Catalog: h.catalog, Status: h.Client.Status()}
	h.jobKinds.Queue = newQueue(h, "jobkind", h.jobKinds.Reconcile)

	h.problems = &status.Problems{Scheduler: h.scheduler, Cache: h.Client, Writer: h.Client, Topologies: h.topologies}
	h.problems.Cohorts = newQueue(h, "cohort", h.problems.ReconcileCohort)
	h.flavors = newQueue(h, "flavor", h.problems.ReconcileFlavor)

	h.jobStops = &stops.Controller{Clock: h.Clock, Stops: h.stops, Ledger: h.ledger, Tenants: h.tenants, Client: h.Client}
	h.jobStops.Queue = newTenantQueue(h, "jobstop", 1, h.jobStops.Reconcile, h.stops.WorkspaceOf)

	h.pathResolver = &paths.Controller{Clock: h.Clock, Client: h.Client, Paths: h.paths, Lookup: h.Lookup}
	h.pathResolver.Queue = newQueue(h, "workspacepath", h.pathResolver.Reconcile)
}
