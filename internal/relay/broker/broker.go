// Package broker is the hub's part of the relay. It answers LogRequests, StatusRequests and ExecRequests, tells
// their creators what the dispatcher knows, and joins them with syncers. It also collects the logs that the history keeps.
//
// Tickets and streams live in the leader's memory only, so no token outlasts a term. The other
// replicas turn clients away, who then try another connection.
package broker

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/endpoint"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Inspector is what the broker asks of the hub's controllers.
type Inspector struct {
	// Positions returns the place in its queue of each of a namespace's jobs that is in line.
	Positions func(workspace, namespace string) map[types.UID]int32
	// Prospects adds each waiting job's expected start.
	Prospects func(workspace, namespace string) map[types.UID]workload.Explanation
	// Deleted returns the jobs that are gone from a namespace, and may still have pods.
	Deleted func(workspace, namespace string) []relay.DeletedJob
	// Job returns nil for a job that the hub does not know.
	Job func(schema.GroupKind, kcp.Key) Job
	// FleetJobs is for the provider alone.
	FleetJobs func(context.Context, relay.FleetQuery) (relay.FleetPage, error)
	Quota     func(workspace, namespace string) relay.Quota

	// Clusters returns them all, and ClustersOf those that have jobs of a namespace. That means something once KnowsAssignments.
	Clusters         func() []relay.Cluster
	ClustersOf       func(workspace, namespace string) []relay.Cluster
	KnowsAssignments func() bool
}

// Job is where one job stands.
type Job interface {
	// Placement returns the Assignment whose cluster may have pods of the job, or nil, and whether that cluster answers.
	Placement() (assignment *workload.Assignment, reachable bool)
	Explain() workload.Explanation
	PauseSwitch() relay.PauseSwitch
}

// Options configure the logs endpoint.
type Options struct {
	// BindAddress is the HOST:PORT to listen on. It defaults to a free port on loopback.
	BindAddress string
	// URL is the https://HOST:PORT at which users and syncers reach it. It defaults to the address that was bound.
	URL string
	// MaxStreams is how many streams of logs, and how many of pods, one workspace may have at once.
	MaxStreams int
	// MaxSessions is the same for exec, attach and port-forward. One is closed when it has been idle for IdleTimeout.
	MaxSessions int
	IdleTimeout time.Duration

	Tenants   *kcp.Tenants
	Inspector Inspector
	History   History
	// ComputeWorkspace is a logical cluster name.
	ComputeWorkspace string
}

// A proxy has a watch for each namespace that it is asked about, so there may be more of those than streams. One costs the hub
// little, and a syncer only if its cluster has jobs of the namespace.
const (
	watchesPerStream        = 32
	clusterWatchesPerStream = 4
)

// Setup adds the endpoint to the manager of the compute workspace. The Notary is for the webhook.
func Setup(mgr ctrl.Manager, options Options) (Notary, error) {
	// The manager's client would cache every Secret in the workspace.
	live, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return Notary{}, fmt.Errorf("creating the logs endpoint's client: %w", err)
	}
	b := &broker{
		tenants:          options.Tenants,
		inspector:        options.Inspector,
		history:          options.History,
		computeWorkspace: options.ComputeWorkspace,
		live:             live,
		tickets:          newTickets(),
		streams:          newAllowance[streamKey](options.MaxStreams),
		watches:          newAllowance[string](watchesPerStream * options.MaxStreams),
		clusterWatches:   newAllowance[[2]string](clusterWatchesPerStream * options.MaxStreams),
		sessions:         newAllowance[string](options.MaxSessions),
		idleTimeout:      options.IdleTimeout,
		stopped:          make(chan struct{}),
	}
	b.server, err = endpoint.New(mgr, live, endpoint.Options{
		Name:        "logs",
		BindAddress: options.BindAddress,
		URL:         options.URL,
		Secret:      protocol.LogsSecret,
		Amend:       ensureSealKey,
		Publish:     publish,
		Published:   checkPublished,
	})
	if err != nil {
		return Notary{}, err
	}
	b.notary = Notary{b.server.Identity}
	b.requests = controller.New(controller.Options[requestKey]{Name: "request", Workers: 4, Reconcile: b.reconcileRequest, Group: func(key requestKey) string { return key.Workspace }})
	b.spent = controller.New(controller.Options[client.ObjectKey]{Name: "invitation", Workers: 1, Reconcile: b.deleteInvitation})
	for _, resource := range requestResources {
		b.tenants.Watch(kcp.Watch{Resource: resource})
	}
	return b.notary, errors.Join(b.server.Serve(b.routes()), mgr.Add(b))
}

type broker struct {
	tenants          *kcp.Tenants
	inspector        Inspector
	history          History
	computeWorkspace string
	live             client.Client
	server           *endpoint.Server
	notary           Notary
	idleTimeout      time.Duration

	leading atomic.Bool
	// stopped is closed when the term ends.
	stopped chan struct{}

	tickets *tickets
	streams *allowance[streamKey]
	// watches and sessions are keyed by workspace.
	watches, sessions *allowance[string]
	// clusterWatches is keyed by workspace and cluster.
	clusterWatches *allowance[[2]string]
	// meetings holds a *meeting, by ID, for each tenant who waits for a syncer.
	meetings sync.Map

	requests *controller.Queue[requestKey]
	// spent is the invitations to delete.
	spent *controller.Queue[client.ObjectKey]
}

// Start implements manager.Runnable. It runs for one term.
func (b *broker) Start(ctx context.Context) error {
	defer close(b.stopped)
	ctx = ctrl.LoggerInto(ctx, ctrl.Log.WithName("logs"))
	if err := b.collectInvitations(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	b.leading.Store(true)
	defer b.leading.Store(false)
	b.watchRequests()

	var running sync.WaitGroup
	running.Go(func() { b.requests.Run(ctx) })
	running.Go(func() { b.spent.Run(ctx) })
	if b.history.KeepsLogs() {
		running.Go(func() { b.collectLogs(ctx) })
	}
	running.Wait()
	return nil
}

func addressConfigMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: protocol.LogsConfigMap}}
}

// publish tells the provider's tools where the endpoint is. Users and syncers are told with each pass.
func publish(ctx context.Context, c client.Client, address *url.URL, identity *endpoint.Identity) error {
	configMap := addressConfigMap()
	if _, err := controllerutil.CreateOrUpdate(ctx, c, configMap, func() error {
		configMap.Data = map[string]string{protocol.LogsURLKey: address.String(), protocol.LogsCAKey: string(identity.CABundle)}
		return nil
	}); err != nil {
		return fmt.Errorf("writing ConfigMap %s: %w", client.ObjectKeyFromObject(configMap), err)
	}
	return nil
}

func checkPublished(ctx context.Context, reader client.Reader) error {
	configMap := addressConfigMap()
	return reader.Get(ctx, client.ObjectKeyFromObject(configMap), configMap)
}
