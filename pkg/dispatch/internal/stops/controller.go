package stops

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// keptAfterDeletion outlasts any cache that could show a deleted job again.
const keptAfterDeletion = 10 * time.Minute

// Controller writes each JobStop's status, and deletes it once its job has been gone for a while.
type Controller struct {
	Clock  clock.PassiveClock
	Queue  *controller.Queue[string]
	Stops  *Stops
	Ledger interface {
		Of(*controller.Reader, tenant.SourceKey) []*workload.Assignment
	}
	Tenants *tenant.Cache
	Client  client.Client

	readers   controller.Readers[string]
	goneSince controller.Map[string, time.Time]
}

type snapshot struct {
	now         time.Time
	stop        *workload.JobStop
	assignments []*workload.Assignment
	// isCached is true while the cache has the job, and isGone once kcp has said that it does not exist.
	isCached, isGone bool
	goneSince        time.Time
}

type plan struct {
	status workload.JobStopStatus
	delete bool
	// goneSince is zero unless the job is gone.
	goneSince time.Time
	wakeIn    time.Duration
}

// Reconcile looks after one JobStop.
func (c *Controller) Reconcile(ctx context.Context, name string) error {
	stop := c.Stops.Get(name)
	if stop == nil {
		c.readers.Forget(name)
		c.goneSince.Delete(name)
		return nil
	}
	return c.apply(ctx, stop, decide(c.gather(ctx, stop)))
}

func (c *Controller) gather(ctx context.Context, stop *workload.JobStop) snapshot {
	r, job := c.readers.Begin(stop.Name, c.Queue), stop.Spec.Job
	resource := schema.GroupVersionResource{Group: job.Group, Version: job.Version, Resource: job.Resource}
	key := kcp.Key{Workspace: job.Workspace, Namespace: job.Namespace, Name: job.Name}
	s := snapshot{now: c.Clock.Now(), stop: stop, goneSince: c.goneSince.Get(stop.Name)}
	s.assignments = c.Ledger.Of(r, tenant.SourceKey{Resource: resource.GroupResource(), Key: key})

	cached := c.Tenants.Metadata(r, tenant.Edits, resource, key)
	s.isCached = cached != nil && cached.UID == job.UID
	if !s.isCached {
		// Any other error proves nothing, and the job is read again later.
		live, err := c.Tenants.Read(ctx, resource, key)
		s.isGone = apierrors.IsNotFound(err) || err == nil && live.GetUID() != job.UID
	}
	return s
}

func decide(s snapshot) plan {
	p := plan{status: workload.JobStopStatus{ObservedGeneration: s.stop.Generation, Phase: workload.PhaseStopped}}
	mayHavePods := func(a *workload.Assignment) bool { return protocol.Holds(a) && Covers(&s.stop.Spec, a) }
	if slices.ContainsFunc(s.assignments, mayHavePods) {
		p.status.Phase = workload.PhaseStopping
		return p
	}
	if s.isCached {
		return p
	}
	p.wakeIn = keptAfterDeletion
	if s.isGone {
		p.goneSince = s.goneSince
		if p.goneSince.IsZero() {
			p.goneSince = s.now
		}
		p.wakeIn -= s.now.Sub(p.goneSince)
		p.delete = p.wakeIn <= 0
	}
	return p
}

func (c *Controller) apply(ctx context.Context, stop *workload.JobStop, p plan) error {
	c.goneSince.Set(stop.Name, p.goneSince)
	if p.delete {
		return controller.IgnoreMissing(c.Client.Delete(ctx, stop, client.Preconditions{UID: &stop.UID}), stop.Name)
	}
	if p.wakeIn > 0 {
		c.Queue.AddAfter(stop.Name, p.wakeIn)
	}
	if p.status == stop.Status {
		return nil
	}
	updated := stop.DeepCopy()
	updated.Status = p.status
	return controller.IgnoreMissing(c.Client.Status().Update(ctx, updated), stop.Name)
}
