package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// lateWriteLimit is twice the time after which kcp gives up a request.
const lateWriteLimit = 2 * time.Minute

// apply carries out a plan. One write that fails holds back no other.
func (c *Controller) apply(ctx context.Context, s *snapshot, p plan, r *record) error {
	r.memory = p.memory
	c.Scheduler.Update(s.key, p.wishes)
	if p.discard != nil {
		c.Schemas.NoteDiscard(*p.discard)
	}
	if p.startedAfter != nil {
		dispatchTime.WithLabelValues(s.current.Spec.Target).Observe(p.startedAfter.Seconds())
		c.Dispatched(s.key.Workspace)
	}
	if !p.wakeAt.IsZero() {
		c.Queue.AddAfter(s.key, p.wakeAt.Sub(c.Clock.Now()))
	}

	var errs []error
	for _, a := range p.writes {
		errs = append(errs, c.write(ctx, a))
	}
	for _, a := range p.erase {
		errs = append(errs, c.Ledger.Erase(ctx, a))
	}
	for _, w := range p.deactivate {
		errs = append(errs, c.Workloads.Deactivate(ctx, s.key.Sibling(w.Name), w.UID))
	}
	// A job that may not start yet keeps its grant.
	if p.start != nil && c.Pacer.MayStart(s.key) {
		errs = append(errs, c.start(ctx, s, p.start, r))
	}
	if p.start == nil && !s.current.isStarting() {
		c.Pacer.NotStarting(s.key)
	}
	if p.wishes.Wait == nil {
		c.Envelopes.Release(s.key.Source())
	}

	if p.standing != nil || p.isGone {
		c.Standings.Publish(s.key, p.standing)
	}
	if p.forget {
		c.records.Delete(s.key).reader.Reset()
	}
	return errors.Join(errs...)
}

func (c *Controller) write(ctx context.Context, a *workload.Assignment) error {
	if err := c.Ledger.Write(ctx, a); err != nil {
		return fmt.Errorf("writing Assignment %s: %w", a.Name, err)
	}
	if stop := a.Spec.Stop; a.Spec.State == workload.StateSuspended && stop.Reason == kueue.WorkloadEvictedByPreemption {
		preemptions.WithLabelValues(queueOf(a), stop.Cause).Inc()
	}
	return nil
}

// start keeps the job's grant for as long as trying again is likely to help. Otherwise it gives the grant back, so
// that a job which cannot be written holds up no other.
func (c *Controller) start(ctx context.Context, s *snapshot, plan *start, r *record) error {
	progressed, err := c.prepareStart(ctx, s, plan)
	if err == nil {
		err = c.writeStart(ctx, s, plan.next, r)
	}
	keepsGrant := progressed || r.unsettled != nil || apierrors.IsConflict(err)
	if err != nil && !keepsGrant {
		objection := "could not be sent the job: " + protocol.Shorten(err.Error())
		r.memory = r.memory.withSetback(plan.next.Spec.Target, objection, c.Clock.Now().Add(standing.FirstBackoff))
	}
	return err
}

// prepareStart reports whether it has sent envelopes, which the next try need not send again.
func (c *Controller) prepareStart(ctx context.Context, s *snapshot, plan *start) (progressed bool, err error) {
	if plan.mayHaveRun {
		knownUnrun := plan.justArrived && c.Epoch.Wrote(ctx, s.entry.Kind.Resource(), s.trace.job)
		if !knownUnrun {
			if err := c.confirmUnrun(ctx, s); err != nil {
				return false, err
			}
		}
	}
	if progressed, err = c.Envelopes.Ship(ctx, plan.next); err != nil {
		return progressed, err
	}
	if plan.closeFirst != nil {
		return false, c.write(ctx, plan.closeFirst)
	}
	return false, nil
}

func (c *Controller) confirmUnrun(ctx context.Context, s *snapshot) error {
	resource := s.entry.Kind.Resource()
	live, err := c.Tenants.Read(ctx, resource, s.key.Key)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	isGone := live == nil || live.GetUID() != s.request.metadata.UID || live.GetDeletionTimestamp() != nil
	// The job's own status counts only when no Assignment is left to speak for it.
	if isGone || s.current == nil && tenant.ShowsEnd(s.kind, live) {
		return apierrors.NewConflict(resource.GroupResource(), s.key.Name, errors.New("the cached job is out of date"))
	}
	return nil
}

func (c *Controller) writeStart(ctx context.Context, s *snapshot, next *workload.Assignment, r *record) error {
	r.unsettled = next
	r.memory.assigned = true
	err := c.sendStart(ctx, r)
	if err == nil || controller.IsRejection(err) {
		r.unsettled = nil
	}
	if err != nil {
		return fmt.Errorf("writing Assignment %s: %w", next.Name, err)
	}
	c.Envelopes.Release(s.key.Source())
	r.memory.lastAttempt = nil
	r.memory.admittedAt = s.now
	observeAdmission(s, next)
	c.Dispatched(s.key.Workspace)
	return nil
}

// sendStart writes the unsettled start. A creation that goes unanswered may still be on its way, and only the
// Assignment of that name keeps it from starting the job again, so that is not erased for a while.
func (c *Controller) sendStart(ctx context.Context, r *record) error {
	err := c.Ledger.Write(ctx, r.unsettled)
	unanswered := err != nil && !controller.IsRejection(err)
	if unanswered && r.unsettled.ResourceVersion == "" {
		r.memory.fencedUntil = c.Clock.Now().Add(lateWriteLimit)
	}
	return err
}

// settleStart repeats the very write of a start whose outcome is unknown. Either this one or the first takes
// effect, never both. Until that is known, nothing else is decided and the job keeps its grant.
func (c *Controller) settleStart(ctx context.Context, r *record) error {
	if r.unsettled == nil {
		return nil
	}
	err := c.sendStart(ctx, r)
	// A passing refusal of the repeat says nothing about the first write.
	isSettled := err == nil || apierrors.IsConflict(err) || apierrors.IsInvalid(err)
	if !isSettled && c.Fleet.Of(nil, r.unsettled) != nil {
		return fmt.Errorf("settling the write of Assignment %s: %w", r.unsettled.Name, err)
	}
	r.unsettled = nil
	return nil
}

// No label names a workspace or a job: tenants would then decide how many series there are.
var (
	admissionWait = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "jobferry_admission_wait_seconds",
		Help:    "How long a job waited for a run, from its creation or its last stop. The queue is empty for an unqueued job.",
		Buckets: prometheus.ExponentialBuckets(1, 3, 12),
	}, []string{"cluster_queue"})
	dispatchTime = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "jobferry_dispatch_seconds",
		Help:    "How long it took from a job's admission until its cluster reported the start.",
		Buckets: prometheus.ExponentialBuckets(0.025, 2, 13),
	}, []string{"target"})
	preemptions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "jobferry_preemptions_total",
		Help: "Runs that were stopped to make way for another job, by the queue of the one stopped.",
	}, []string{"cluster_queue", "reason"})
)

func queueOf(a *workload.Assignment) string {
	return ptr.Deref(a.Spec.Admission, workload.Admission{}).ClusterQueue
}

// observeAdmission follows the write of a new run.
func observeAdmission(s *snapshot, a *workload.Assignment) {
	since := s.request.metadata.CreationTimestamp
	if stop := a.Spec.Stop; stop != nil {
		since = stop.Time
	}
	admissionWait.WithLabelValues(queueOf(a)).Observe(max(0, s.now.Sub(since.Time).Seconds()))
}
