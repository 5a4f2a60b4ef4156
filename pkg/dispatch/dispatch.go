// Package dispatch wires up the hub's controllers, which are in the packages below it.
//
// Data flows one way. The job controller reads a tenant's job, asks the scheduler for quota and room, and writes an
// Assignment. A syncer runs that and reports in its status. The mirror shows the result to the tenant.
package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/workspacepath"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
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

// Setup adds the controllers to the manager of the compute workspace. They write only while it leads.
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
	assignments, err := controller.NewListWatch(mgr.GetConfig(), mgr.GetScheme(), &workload.Assignment{}, &workload.AssignmentList{}, meta.RESTScopeNamespace)
	if err != nil {
		return nil, err
	}
	l := &leader{hub: h, options: options, cache: mgr.GetCache(), assignments: assignments, isFollowing: make(chan struct{})}
	if err := l.addOptionalWatches(mgr); err != nil {
		return nil, err
	}
	return &Inspector{h}, errors.Join(mgr.Add(standby{l}), mgr.Add(l))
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
