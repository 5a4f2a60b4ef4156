package dispatch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// mirror is one update of the tenant's view of one job: its Workload, metadata, status and events.
type mirror struct {
	*dispatcher
	*standing
	key    jobKey
	record *record
	job    *unstructured.Unstructured
	// wait is why the job has no run, or nil if it has one or has ended.
	wait *queue.Wait
}

func (d *dispatcher) reconcileMirror(ctx context.Context, key jobKey) error {
	if d.bursts.putOff(key) {
		return nil
	}
	record, standing := d.records.find(key)
	job, cached := d.tenants.Get(key.kind.Resource(), key.Key)
	if standing == nil || !cached || job.GetUID() != standing.uid || job.GetDeletionTimestamp() != nil {
		return nil
	}
	m := &mirror{dispatcher: d, standing: standing, key: key, record: record, job: job}
	if !m.findWait() {
		// The engine has yet to speak. Whatever it says brings the job back here.
		return nil
	}

	// A Workload that cannot be written must not keep the job's own status from the tenant.
	err := errors.Join(m.showWorkload(ctx), m.showMetadata(ctx), m.announce(ctx), m.showStatus(ctx), m.expire(ctx))
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		// The job may have been deleted under the mirror's hands.
		if live, readErr := d.tenants.Read(ctx, key.kind.Resource(), key.Key); apierrors.IsNotFound(readErr) || readErr == nil && live.GetUID() != standing.uid {
			return nil
		}
	}
	return err
}

// findWait sets m.wait, and reports false if the job waits for a reason that is not known yet.
func (m *mirror) findWait() bool {
	a := m.assignment
	switch {
	case m.invalid != "" || attempt.Running(a) || m.finished():
	case a != nil && attempt.Holds(a):
		m.wait = waitf("Stopping", "Waiting for the job's pods to stop on %s.", a.Spec.Target)
		if stop := a.Spec.Stop; stop != nil {
			m.wait = waitf(stop.Reason, "%s %s", stop.Message, m.wait.Message)
		}
	case m.obstacle != nil:
		m.wait = m.obstacle
	default:
		wait, known := m.scheduler.why(m.key.id(m.uid))
		m.wait = &wait
		return known
	}
	return true
}

// finished reports whether the job has ended, with or without an Assignment to show for it.
func (m *mirror) finished() bool {
	if m.assignment == nil {
		return terminal(m.key.kind, m.job)
	}
	return attempt.Ended(m.assignment)
}

// showMetadata writes spec.suspend, if it is the queue's, and the hub's annotations.
func (m *mirror) showMetadata(ctx context.Context) error {
	if m.assignment == nil && m.finished() {
		return nil
	}
	wanted := map[string]string{workload.TargetAnnotation: "", workload.QueuedAnnotation: ""}
	if a := m.assignment; a != nil {
		wanted[workload.AttemptAnnotation] = strconv.Itoa(int(a.Spec.Attempt))
		wanted[workload.LastFailureAnnotation] = describeFailure(lastFailure(a))
		if attempt.Holds(a) || attempt.Ended(a) {
			wanted[workload.TargetAnnotation] = a.Spec.Target
		}
	}
	suspend := suspendedByUser(m.job)
	if m.queueing != nil {
		wanted[workload.QueuedAnnotation], suspend = "true", m.wait != nil
	}

	var spec map[string]any
	if suspend != kinds.Suspended(m.job) {
		spec = map[string]any{"suspend": suspend}
	}
	return m.annotate(ctx, m.key.kind.Resource(), m.job, wanted, spec)
}

func describeFailure(failure *workload.PodFailure) string {
	if failure == nil {
		return ""
	}
	text := "Pod " + failure.Pod
	if failure.Node != "" {
		text += " on node " + failure.Node
	}
	text += " failed at " + failure.Time.UTC().Format(time.RFC3339)
	if failure.Container != "" {
		text += fmt.Sprintf(": container %s ended with exit code %d", failure.Container, failure.ExitCode)
	}
	if failure.Reason != "" {
		text += " (" + failure.Reason + ")"
	}
	if failure.Message != "" {
		text += ": " + failure.Message
	}
	return text
}
