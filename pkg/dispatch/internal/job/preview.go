package job

import (
	"context"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// Preview is Reconcile for a hub that stands by, and it writes nothing. It queues a job that seems to wait, and
// subscribes it to all that it has read. So a takeover need only read the jobs that have Assignments, and those
// for which something differs from what a standby can know.
func (c *Controller) Preview(ctx context.Context, key tenant.JobKey) error {
	r := c.recordOf(key)
	s := c.gather(ctx, key, r)
	p := preview(s)
	r.memory = p.memory
	c.Scheduler.Update(key, p.wishes)
	c.Standings.Publish(key, p.standing)
	if !p.wakeAt.IsZero() {
		c.Queue.AddAfter(key, p.wakeAt.Sub(c.Clock.Now()))
	}
	if p.forget {
		c.records.Delete(key).reader.Reset()
	}
	return s.readErr
}

// preview returns a plan with no writes. It forgets a job that is gone or seems to be placed, as the takeover reads
// every job that has no standing.
func preview(s *snapshot) plan {
	seemsPlaced := s.request != nil && (s.trace.ended || s.request.metadata.Annotations[workload.TargetAnnotation] != "")
	if s.sight == gone || len(s.attempts) > 0 || seemsPlaced {
		return plan{forget: true}
	}
	p := decide(s)
	return plan{wishes: scheduler.Wishes{Wait: p.wishes.Wait}, standing: p.standing, memory: p.memory, wakeAt: p.wakeAt}
}
