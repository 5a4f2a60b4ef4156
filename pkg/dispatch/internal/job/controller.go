// Package job decides where each job stands, and alone writes jobs' Assignments. It asks the scheduler for quota
// and room, and publishes a standing, from which the mirror later shows the job's owner what was decided.
//
// A reconcile makes at most one change to each Assignment. That change wakes the job again for the next.
package job

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Options are the settings that last as long as the hub.
type Options struct {
	// Workspace is the compute workspace's logical cluster, and Term that of the hub's leadership.
	Workspace, Term            string
	ManageJobsWithoutQueueName bool
	// PodsReadyTimeout is zero if pods may take any time to get ready.
	PodsReadyTimeout time.Duration
}

// Epoch knows whether a version of an object was written after some moment.
type Epoch = interface {
	Wrote(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) bool
}

// Controller lists what the controller reads and writes.
type Controller struct {
	Options Options
	Clock   clock.PassiveClock
	Queue   *controller.Queue[tenant.JobKey]

	Tenants  *tenant.Cache
	Settings interface {
		QueueingOn(*controller.Reader) bool
		Queue(r *controller.Reader, name string) *settings.Queue
		Route(r *controller.Reader, workspace string, localQueue *kueue.LocalQueue) settings.Route
		Priority(r *controller.Reader, class string) *int32
		Policy(r *controller.Reader, workspace string) workload.WorkspacePolicySpec
	}
	Fleet interface {
		Of(*controller.Reader, *workload.Assignment) *fleet.Target
		IsLeaving(*controller.Reader, *workload.Assignment) bool
		Offers(*controller.Reader) []*fleet.Offer
		Claims(r *controller.Reader, namespace kcp.Key) map[string][]string
	}
	Pins interface {
		Of(r *controller.Reader, namespace kcp.Key) pins.Pin
	}
	// Epoch began when the ledger held all that earlier leaders had left.
	Epoch Epoch

	Ledger    *ledger.Ledger
	Schemas   *fleet.Schemas
	Scheduler interface {
		Orders(*controller.Reader, tenant.JobKey) scheduler.Orders
		Update(tenant.JobKey, scheduler.Wishes)
	}
	Envelopes interface {
		Ship(context.Context, *workload.Assignment) (progressed bool, err error)
		Release(tenant.SourceKey)
	}
	Standings interface {
		Publish(tenant.JobKey, *standing.Standing)
	}
	Workloads interface {
		Deactivate(ctx context.Context, key kcp.Key, uid types.UID) error
	}
	// Dispatched hears that a job of a workspace was assigned, or has started.
	Dispatched func(workspace string)

	records  records
	requests requests
}

// Reconcile moves one job a step on.
func (c *Controller) Reconcile(ctx context.Context, key tenant.JobKey) error {
	r := c.records.of(key, c.Queue)
	if err := c.settleStart(ctx, r); err != nil {
		return err
	}
	s := c.gather(ctx, key, r)
	p := decide(s)
	return errors.Join(s.readErr, c.apply(ctx, s, p, r))
}

// Arrived says that a job has entered the cache.
func (c *Controller) Arrived(key tenant.JobKey) {
	c.records.noteArrival(key, c.Queue, c.Clock.Now())
	c.Queue.Add(key)
}

// Charge tells the engine what a job's Assignments hold, without reading the job. A new leader does so for all
// before it lets the engine decide.
func (c *Controller) Charge(key tenant.JobKey) {
	c.Scheduler.Update(key, scheduler.Wishes{Hold: holdings(key, c.Ledger.Of(nil, key.Source()), c.Options.Term, nil)})
}
