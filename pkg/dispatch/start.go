package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

const (
	// lateWriteLimit is twice the time after which kcp gives up a request.
	lateWriteLimit = 2 * time.Minute
	// newFor is how long a job's arrival vouches for the watch that brought it.
	newFor = 10 * time.Second
)

// await queues a job that holds nothing, and starts it if the engine has admitted it.
func (p *pass) await(ctx context.Context, r *request, predecessorRuns bool) error {
	job := queue.Job{ID: p.key.id(p.job.GetUID()), QueuedAt: p.queuedAt(), PodSets: r.podSets, Spread: queue.Spread(kinds.JobSpread(r.job))}
	if predecessorRuns {
		p.standing.obstacle = waitf("EarlierPodsRemain", "The pods of an earlier %s of this name are still stopping.", p.key.kind.Name())
	}
	if a := p.current; a != nil && !attempt.Retired(a) {
		p.weighLastRun(a, &job)
	}
	if p.standing.obstacle == nil {
		job.Candidates, p.standing.obstacle = p.candidates(ctx, r)
	}
	if p.standing.obstacle != nil {
		return nil
	}
	if q := p.standing.queueing; q != nil {
		job.ClusterQueue, job.Priority, job.NamespaceLabels = q.clusterQueue.Name, q.priority, r.namespace.Labels
	}

	p.engaged = append(p.engaged, job.ID)
	grant := p.scheduler.submit(p.key, job)
	if grant == nil {
		return nil
	}
	err := p.start(ctx, r, grant)
	if err != nil && p.record.unresolved == nil && !apierrors.IsConflict(err) {
		// The grant goes back, so that a job which cannot be written holds up no other.
		p.record.setbacks[grant.Target] = setback{objection: "could not be sent the job: " + text.Shorten(err.Error()), until: p.now.Add(firstBackoff)}
	}
	return err
}

// weighLastRun lets the job's last run steer the next.
func (p *pass) weighLastRun(a *workload.Assignment, job *queue.Job) {
	stop := a.Spec.Stop
	switch {
	case stop == nil:
	case stop.Reason == kueue.WorkloadEvictedByPodsReadyTimeout:
		job.Avoid = a.Spec.Target
		if !p.due(retryAt(a)) && p.standing.obstacle == nil {
			p.standing.obstacle = waitf("BackingOff", "%s It queues again at %s.", stop.Message, retryAt(a).UTC().Format(time.RFC3339))
		}
	case stop.Reason == reasonRefused:
		job.Avoid = a.Spec.Target
		objection := "did not start it in time"
		if refusal := refusalOf(a); refusal != nil {
			objection = "refused it: " + refusal.Message
			if t := p.fleet.of(a); t != nil && p.schemas.noteDiscarded(t, p.key.source(), refusal.DiscardedFields, stop.Time.Time) {
				p.reconsiderAll()
			}
		}
		p.record.setbacks[a.Spec.Target] = setback{objection: objection, until: retryAt(a)}
	case a.Status.StartedRun > 0:
		job.Prefer = a.Spec.Target
	}
}

// start writes the Assignment for a grant: a new run of the current one if that is on the same
// target, or else the next attempt.
func (p *pass) start(ctx context.Context, r *request, grant *queue.Admitted) error {
	t := p.fleet.get(grant.Target)
	if t == nil {
		return errors.New("the target is gone")
	}
	previous := p.current
	if previous == nil && !p.isNew(ctx) {
		if err := p.confirmUnrun(ctx); err != nil {
			return err
		}
	}
	resumes := previous != nil && !attempt.Retired(previous) && previous.Namespace == t.namespace

	next := previous.DeepCopy()
	if !resumes {
		var err error
		if next, err = p.nextAttempt(t); err != nil {
			return err
		}
	}
	next.Spec.Run++
	next.Spec.RunSince, next.Spec.Term, next.Spec.State = metav1.NewTime(p.now), p.term, workload.StateRunning
	next.Spec.PodSecurity = p.settings.podSecurity(p.key.Workspace, t)
	if next.Spec.Admission = grant.Admission.DeepCopy(); next.Spec.Admission != nil {
		next.Spec.Admission.LocalQueue, next.Spec.Admission.QueuedAt = p.standing.queueing.localQueue, metav1.NewTime(p.queuedAt())
	}
	if err := p.fill(ctx, next, r, t); err != nil {
		return err
	}

	defer p.envelopeLocks.Share(p.key.NamespaceKey())()
	if err := p.sendEnvelopes(ctx, next); err != nil {
		return err
	}
	// The earlier attempt is closed first, on its resourceVersion. If its job has ended after all, or
	// a deposed leader has resumed it, this fails and no second attempt is made.
	if previous != nil && !resumes && !attempt.Retired(previous) {
		if err := p.retire(ctx, previous); err != nil {
			return err
		}
	}

	p.record.unresolved, p.record.assigned = next, true
	written, err := p.writeStart(ctx)
	if err == nil || rejected(err) {
		p.record.unresolved = nil
	}
	if err != nil {
		return fmt.Errorf("writing Assignment %s: %w", next.Name, err)
	}
	p.current, p.record.retired, p.record.admittedAt = written, nil, p.now
	p.observeAdmission()
	p.bursts.note(p.key.Workspace)
	p.charge(p.key, written)
	return nil
}

// isNew reports whether the job has just arrived, and is known to be unrun without a live read: an
// earlier leader's run would show in this version of it, and the record would know of this leader's.
func (p *pass) isNew(ctx context.Context) bool {
	arrivedAt := p.record.arrivedAt.Load()
	return !p.record.assigned && arrivedAt != nil && time.Since(*arrivedAt) < newFor && p.epoch.Wrote(ctx, p.key.kind.Resource(), p.job)
}

// confirmUnrun reads a job that has no Assignment live. A cache that lags behind an earlier leader's
// could still show a job that has since ended or been deleted.
func (p *pass) confirmUnrun(ctx context.Context) error {
	resource := p.key.kind.Resource()
	live, err := p.tenants.Read(ctx, resource, p.key.Key)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if live == nil || live.GetUID() != p.job.GetUID() || terminal(p.key.kind, live) {
		return apierrors.NewConflict(resource.GroupResource(), p.key.Name, errors.New("the cached job is out of date"))
	}
	return nil
}

// resolve settles a start whose outcome is unknown, by repeating the very same write. Either this
// one or the first takes effect, never both. Until then the job keeps its grant.
func (p *pass) resolve(ctx context.Context) error {
	if p.record.unresolved == nil {
		return nil
	}
	_, err := p.writeStart(ctx)
	// A passing refusal of the repeat says nothing about the first write.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) && p.fleet.of(p.record.unresolved) != nil {
		return fmt.Errorf("resolving the write of Assignment %s: %w", p.record.unresolved.Name, err)
	}
	p.record.unresolved = nil
	return nil
}

// writeStart writes the unresolved start. A creation that goes unanswered may still be on its way, and
// only the Assignment of that name keeps it from starting the job again, so that is not erased for a while.
func (p *pass) writeStart(ctx context.Context) (*workload.Assignment, error) {
	written, err := p.ledger.write(ctx, p.record.unresolved)
	if err != nil && !rejected(err) && p.record.unresolved.ResourceVersion == "" {
		p.record.fencedUntil = time.Now().Add(lateWriteLimit)
	}
	return written, err
}

func (p *pass) nextAttempt(t *target) (*workload.Assignment, error) {
	// The annotation outlasts erased Assignments. A tenant who changes it renumbers only its own job.
	shown, _ := strconv.ParseUint(p.job.GetAnnotations()[workload.AttemptAnnotation], 10, 30)
	number := int32(shown) + 1
	for _, earlier := range append(p.ledger.of(p.key.source()), p.record.retired) {
		if earlier != nil && earlier.Spec.Source.UID == p.job.GetUID() {
			number = max(number, earlier.Spec.Attempt+1)
		}
	}

	next, err := p.newAssignment(p.key.kind.Resource(), p.job, t, number)
	if err != nil {
		return nil, err
	}
	if previous := cmp.Or(p.current, p.record.retired); previous != nil {
		next.Spec.Stop, next.Spec.History = previous.Spec.Stop, previous.Spec.History
		next.Spec.History.LastFailure = lastFailure(previous)
		if previous.Status.StartedRun > 0 {
			next.Spec.History.PreviousTarget = previous.Spec.Target
		}
	}
	return next, nil
}

func lastFailure(a *workload.Assignment) *workload.PodFailure {
	if a.Status.LastFailure != nil {
		return a.Status.LastFailure
	}
	return a.Spec.History.LastFailure
}
