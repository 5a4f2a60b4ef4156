// Package admission serves the webhooks that make a job or a CronJob in a workspace behave like one in
// a cluster, and keeps their certificate and registration.
//
// The webhooks are a courtesy: they give early, clear answers, and they fail open. The hub repeats
// their checks before it assigns a job.
package admission

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/endpoint"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Options configures the webhooks.
type Options struct {
	// BindAddress is the HOST:PORT to listen on. It defaults to a free port on loopback.
	BindAddress string
	// URL is the https://HOST:PORT at which kcp reaches the webhooks. It defaults to the address that
	// was bound, which suits a hub on the same machine as kcp.
	URL string
	// Tenants reads the workspaces.
	Tenants *kcp.Tenants
	// ManageJobsWithoutQueueName queues the jobs that name no queue, while queueing is on.
	ManageJobsWithoutQueueName bool
	// Submissions may be nil.
	Submissions Submissions
	// Notary may be nil. ExecRequests are then left as they are, and the hub refuses them.
	Notary Notary
	// ComputeWorkspace is a logical cluster name. If it is empty, it is read when it is first needed.
	ComputeWorkspace string
}

// Submissions hears who creates each job. The ID is a hash of its workspace and its UID. It must not block.
type Submissions interface {
	Submitted(id, user string)
}

// Notary vouches for the user that the webhook writes into an ExecRequest.
type Notary interface {
	Seal(workspace, namespace string, spec workload.ExecRequestSpec) string
}

// Setup adds the webhooks to the manager of the compute workspace. Every replica serves them, and
// the leader registers them. The manager is ready once they are served and registered. Its cache must
// be able to list the ConfigMaps of the hub's namespace.
func Setup(mgr ctrl.Manager, options Options) error {
	if options.Tenants == nil {
		return errors.New("admission needs Tenants")
	}
	// The manager's client would cache every Secret, ConfigMap and webhook in the workspace.
	live, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return fmt.Errorf("creating the webhooks' client: %w", err)
	}
	// With these the manager fills its cache before it serves, and not during the first review.
	for _, object := range []client.Object{&workload.SyncTarget{}, &workload.WorkspacePolicy{}, &kueue.WorkloadPriorityClass{}, &corev1.ConfigMap{}} {
		if _, err := mgr.GetCache().GetInformer(context.Background(), object); err != nil {
			return fmt.Errorf("caching %T for the webhooks: %w", object, err)
		}
	}

	described, err := jobkinds.NewWatch(mgr.GetConfig(), mgr.GetScheme())
	if err != nil {
		return err
	}
	if err := mgr.Add(described); err != nil {
		return err
	}

	paths, err := controller.NewOptionalWatch(mgr.GetConfig(), mgr.GetScheme(), &workload.WorkspacePath{}, &workload.WorkspacePathList{}, cache.ResourceEventHandlerFuncs{})
	if err != nil {
		return err
	}
	if err := mgr.Add(paths); err != nil {
		return err
	}

	server, err := endpoint.New(mgr, live, endpoint.Options{
		Name:        "webhook",
		BindAddress: options.BindAddress,
		URL:         options.URL,
		Secret:      protocol.WebhookSecret,
		Amend:       ensureToken,
		Publish:     registrar{described}.register,
		Published:   checkRegistered,
	})
	if err != nil {
		return err
	}
	r := &reviewer{
		tenants:                    options.Tenants,
		described:                  described.Get,
		cachedPaths:                func() []workload.WorkspacePath { return controller.Items[workload.WorkspacePath](paths) },
		notary:                     options.Notary,
		submissions:                options.Submissions,
		cached:                     mgr.GetCache(),
		live:                       live,
		manageJobsWithoutQueueName: options.ManageJobsWithoutQueueName,
	}
	if options.ComputeWorkspace != "" {
		r.computeWorkspace.Store(&options.ComputeWorkspace)
	}
	return server.Serve(routes(server, r))
}
