package dispatch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/queue"
)

// supervise looks after the job's current Assignment. The request is nil if the job is invalid.
func (p *pass) supervise(ctx context.Context, r *request, preemption *queue.Preempted) (err error) {
	if p.current, err = p.abandonIfDue(ctx, p.current); err != nil {
		return err
	}
	a, t := p.current, p.fleet.of(p.current)
	if attempt.Started(a) && !p.record.admittedAt.IsZero() {
		p.observeStart()
		p.bursts.note(p.key.Workspace)
		p.record.admittedAt = time.Time{}
	}
	if attempt.Retired(a) || !attempt.Holds(a) && (t == nil || t.DeletionTimestamp != nil || a.DeletionTimestamp != nil && !attempt.Ended(a)) {
		p.record.retired = a
		return p.retire(ctx, a)
	}
	if t != nil && !t.ready && attempt.Holds(a) {
		remedy := fmt.Sprintf("To run it elsewhere, although it may still be running there, set the annotation %s.", workload.FailoverAfterAnnotation)
		if p.pins.get(p.key.NamespaceKey()) != "" {
			remedy = "Its namespace is pinned there, so it does not fail over."
		}
		p.standing.notice = waitf("ClusterUnreachable", "Cluster %s is unreachable, so this status may be old. The job keeps its place and its quota. %s", t.Name, remedy)
	} else if a.Status.Message != "" && attempt.Started(a) && attempt.Holds(a) {
		p.standing.notice = waitf("ClusterError", "Cluster %s: %s", a.Spec.Target, a.Status.Message)
	}
	if !attempt.Running(a) || t == nil {
		return nil
	}

	if stop := p.findStop(r, t, preemption); stop != nil {
		return p.stop(ctx, stop)
	}
	if err := p.enforceExecutionLimit(ctx); err != nil || r == nil {
		return err
	}
	return p.carryChanges(ctx, r, t)
}

// superviseUnseen does what can be done while the job's workspace cannot be read, so that other
// tenants do not wait for it: quota comes back as pods stop, and preemptions and drains go ahead.
func (p *pass) superviseUnseen(ctx context.Context) error {
	if p.current == nil || !attempt.Holds(p.current) {
		return nil
	}
	preemption := p.engage(p.current)
	if t := p.fleet.of(p.current); t != nil && attempt.Running(p.current) {
		if stop := p.findProvidersStop(t, preemption); stop != nil {
			return p.stop(ctx, stop)
		}
	}
	return nil
}

// stop ends the current run. The job stays on its cluster, suspended, with its progress.
func (p *pass) stop(ctx context.Context, stop *workload.Stop) error {
	stopped := p.current.DeepCopy()
	stop.Time, stop.Message = metav1.NewTime(p.now), text.Shorten(stop.Message)
	stopped.Spec.State, stopped.Spec.Stop = workload.StateSuspended, stop
	if attempt.Started(stopped) {
		stopped.Spec.History.ExecutionSeconds += int32(p.now.Sub(stopped.Spec.RunSince.Time).Seconds())
	}
	switch {
	case stop.Cause == causeExecutionLimit:
		// As in Kueue, a job that is activated again gets its whole time again.
		stopped.Spec.History.ExecutionSeconds = 0
	case isSetback(stop):
		stopped.Spec.History.Setbacks++
	}
	written, err := p.ledger.write(ctx, stopped)
	if err != nil {
		return err
	}
	if stop.Reason == kueue.WorkloadEvictedByPreemption {
		preemptions.WithLabelValues(queueOf(written), stop.Cause).Inc()
	}
	p.current = written
	p.charge(p.key, written)
	return nil
}

// carryChanges brings the allowed changes to a running job.
func (p *pass) carryChanges(ctx context.Context, r *request, t *target) error {
	updated := p.current.DeepCopy()
	if q := p.standing.queueing; q != nil && q.obstacle == nil {
		updated.Spec.Admission.Priority = q.priority
	}
	if err := p.fill(ctx, updated, r, t); err != nil {
		if objection, ok := errors.AsType[objection](err); ok {
			// With no fault in the job, the cluster's schema is only being negotiated again.
			if !bytes.Equal(updated.Spec.SourceSpec.Raw, p.current.Spec.SourceSpec.Raw) {
				p.standing.notice = waitf(reasonChangeRefused, "A change was not applied, and the job goes on as it was: %s %s.", t.Name, objection)
			}
			return nil
		}
		return err
	}
	if equality.Semantic.DeepEqual(updated.Spec, p.current.Spec) {
		return nil
	}
	written, err := p.ledger.write(ctx, updated)
	p.current = cmp.Or(written, p.current)
	return err
}

// retire has an Assignment's job removed from the cluster, and then erases the Assignment.
func (p *pass) retire(ctx context.Context, a *workload.Assignment) (err error) {
	if a, err = p.abandonIfDue(ctx, a); err != nil {
		return err
	}
	if !attempt.Retired(a) {
		return p.ledger.setState(ctx, a, workload.StateRemoved)
	}
	if attempt.Holds(a) || !p.due(p.record.fencedUntil) {
		return nil
	}
	// Until the tenant's job shows that it has ended, the Assignment is the only proof.
	if attempt.Ended(a) && p.job != nil && p.job.GetUID() == a.Spec.Source.UID && !terminal(p.key.kind, p.job) {
		p.wakeIn(time.Second)
		return nil
	}
	return p.eraseIfDone(ctx, a)
}

// eraseIfDone erases a retired Assignment once its object has left the cluster. Until then it is how
// a cluster that returns learns what to remove, but none returns to a silent target that is being deleted.
func (d *dispatcher) eraseIfDone(ctx context.Context, a *workload.Assignment) error {
	t := d.fleet.of(a)
	if a.Status.Phase == workload.PhaseRemoved || t == nil || t.DeletionTimestamp != nil && (!t.ready || t.Spec.Dead) {
		return d.ledger.erase(ctx, a)
	}
	return nil
}

// abandonIfDue gives up an attempt whose cluster is dead, gone, or silent for longer than the job's
// owner or queue will wait. It returns the Assignment as it then is.
func (p *pass) abandonIfDue(ctx context.Context, a *workload.Assignment) (*workload.Assignment, error) {
	if !attempt.Holds(a) {
		return a, nil
	}
	var why string
	switch t := p.fleet.of(a); {
	case t == nil:
		if gone, err := p.targetGone(ctx, a); !gone {
			return a, err
		}
		why = "was removed by force"
	case t.Spec.Dead:
		why = "was declared dead"
	case !t.ready:
		patience, set := p.failoverAfter(a)
		if !set || p.pins.get(p.key.NamespaceKey()) != "" {
			return a, nil
		}
		if t.silence < patience {
			p.wakeIn(max(patience-t.silence, time.Second))
			return a, nil
		}
		why = fmt.Sprintf("has been silent for longer than %s %s", workload.FailoverAfterAnnotation, patience)
	default:
		return a, nil
	}

	abandoned := a.DeepCopy()
	abandoned.Spec.State = workload.StateAbandoned
	abandoned.Spec.Stop = &workload.Stop{Reason: reasonAbandoned, Time: metav1.NewTime(p.now),
		Message: fmt.Sprintf("Cluster %s %s. The attempt there was abandoned, and may still be running.", a.Spec.Target, why)}
	written, err := p.ledger.write(ctx, abandoned)
	return cmp.Or(written, a), err
}

func (d *dispatcher) targetGone(ctx context.Context, a *workload.Assignment) (bool, error) {
	var object workload.SyncTarget
	err := d.live.Get(ctx, client.ObjectKey{Name: a.Spec.Target}, &object)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return true, nil
	}
	return err == nil && names.TargetNamespace(object.Name, object.UID) != a.Namespace, err
}

// failoverAfter returns the job's own setting or, failing that, its ClusterQueue's.
func (p *pass) failoverAfter(a *workload.Assignment) (time.Duration, bool) {
	var settings []string
	if p.job != nil && p.job.GetUID() == a.Spec.Source.UID {
		settings = append(settings, p.job.GetAnnotations()[workload.FailoverAfterAnnotation])
	}
	if admission := a.Spec.Admission; admission != nil && p.settings.clusterQueues[admission.ClusterQueue] != nil {
		settings = append(settings, p.settings.clusterQueues[admission.ClusterQueue].Annotations[workload.FailoverAfterAnnotation])
	}
	for _, setting := range settings {
		if patience, err := time.ParseDuration(setting); err == nil && patience >= 0 {
			return patience, true
		}
	}
	return 0, false
}
