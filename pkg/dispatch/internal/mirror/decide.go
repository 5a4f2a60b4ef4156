package mirror

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Conditions that the hub puts on a job. Every kind spells the first two alike.
const (
	conditionSuspended = string(batchv1.JobSuspended)
	conditionFailed    = string(batchv1.JobFailed)
	// conditionInSync is present, and false, while the job's view may differ from what runs.
	conditionInSync = "InSync"
	// conditionStarting is present, and true, while the job is held up by pods that have not started.
	conditionStarting = workload.StartingCondition
)

const (
	// startGrace spares a job that starts promptly the write that says it is starting.
	startGrace = 2 * time.Second
	// progressInterval is how often a job's counts of pods are shown at most, while kcp is too busy to give it a turn.
	progressInterval = 5 * time.Second
)

type plan struct {
	workload workloadPlan
	patch    tenant.Patch
	// events are all that the standing implies, sent before or not.
	events []tenant.Event
	// status is nil if the job's is to stay.
	status map[string]any
	// isNews means that the job itself is to show something that its cluster has reported, which cannot wait for a turn.
	isNews bool
	// newsWaits is how much longer news of mere progress may wait for more, if the job has no turn.
	newsWaits time.Duration
	expired   bool
	wakeIn    time.Duration
}

func decide(s *snapshot) (p plan, err error) {
	p.expired, p.wakeIn = s.expiry()
	if s.AsksEngine() && (s.why == nil || s.Assignment == nil && s.showsEnd()) {
		// Either the engine has yet to speak, or the job has ended and its own status is all that is left of that.
		if s.Kind.Declared() != nil && s.Assignment == nil {
			p.patch.Annotations = tenant.AnnotationChanges(s.job.GetAnnotations(), s.lateEnding())
		}
		return p, nil
	}
	if p.workload, err = s.planWorkload(); err != nil {
		return p, err
	}
	status, err := s.status()
	if err != nil {
		return p, err
	}
	p.patch = s.metadataPatch(status)
	p.events = s.events()

	if left := s.graceLeft(); left > 0 {
		p.wakeIn = left
	} else if !tenant.SameStatus(status, s.shownStatus()) {
		p.status = status
	}
	p.isNews = s.HasReport() && (p.status != nil || p.changesState())
	if p.isNews && !p.changesState() && s.isMereProgress(status) {
		p.newsWaits = max(0, progressInterval-s.now.Sub(s.announced.newsAt))
	}
	return p, nil
}

// isMereProgress reports whether a job that shows pods goes on running, with no other conditions than it shows.
func (s *snapshot) isMereProgress(status map[string]any) bool {
	// A status that is malformed shows none.
	shown, _ := s.Kind.Progress(s.job)
	conditionsOf := func(status map[string]any) map[string]any { return map[string]any{"conditions": status["conditions"]} }
	return shown.Begun && protocol.Running(s.Assignment) && tenant.SameStatus(conditionsOf(status), conditionsOf(s.shownStatus()))
}

// wait is why the job has no run, or nil.
func (s *snapshot) wait() *queue.Wait { return s.Wait(s.why) }

func (s *snapshot) showsEnd() bool { return tenant.ShowsEnd(s.Kind, s.job) }

func (s *snapshot) shownStatus() map[string]any { return tree.Object(s.job.Object, "status") }

func (s *snapshot) isStarting() bool {
	return s.Assignment != nil && protocol.StateOf(s.Assignment) == protocol.Starting
}

func (s *snapshot) graceLeft() time.Duration {
	if !s.isStarting() || s.Assignment.Status.Message != "" || s.Invalid != "" {
		return 0
	}
	return startGrace - s.now.Sub(s.Assignment.Spec.RunSince.Time)
}

// metadataPatch suspends and resumes the job, if that is the queue's to do, and writes the hub's annotations.
func (s *snapshot) metadataPatch(status map[string]any) tenant.Patch {
	wanted := map[string]string{workload.TargetAnnotation: "", workload.QueuedAnnotation: ""}
	if a := s.Assignment; a != nil {
		wanted[workload.AttemptAnnotation] = strconv.Itoa(int(a.Spec.Attempt))
		wanted[workload.LastFailureAnnotation] = describeFailure(standing.LastFailure(a))
		wanted[workload.LastStopAnnotation] = describeLastStop(a.Spec.Stop)
		if protocol.Holds(a) || protocol.Ended(a) {
			wanted[workload.TargetAnnotation] = a.Spec.Target
		}
	}
	if declared := s.Kind.Declared(); declared != nil {
		maps.Copy(wanted, s.stateAnnotations(s.state(status)))
		if declared.Unusable() != nil {
			// The job cannot be resumed, so it must go on saying whose suspension it has.
			delete(wanted, workload.QueuedAnnotation)
		}
	}
	suspend := tenant.SuspendedByUser(s.Kind, s.job)
	if s.Queueing != nil {
		wanted[workload.QueuedAnnotation] = "true"
		suspend = s.wait() != nil
	}
	patch := tenant.Patch{Annotations: tenant.AnnotationChanges(s.job.GetAnnotations(), wanted)}
	if suspend != s.Kind.Suspended(s.job) {
		change := &unstructured.Unstructured{Object: map[string]any{}}
		s.Kind.SetSuspended(change, suspend)
		patch.Spec = tree.Object(change.Object, "spec")
	}
	return patch
}

// status is the one that the job has on its cluster, and says why it waits, if it does.
func (s *snapshot) status() (map[string]any, error) {
	a := s.Assignment
	status := map[string]any{}
	if carrier := s.Kind.Carrier(); carrier != nil && a != nil && a.Spec.History.Results != nil {
		carrier.Show(a.Spec.History.Results, status)
	}
	// What a retired attempt completed may not carry over to the next.
	if a != nil && a.Status.ObjectStatus != nil && (!protocol.Retired(a) || protocol.Ended(a)) {
		if err := json.Unmarshal(a.Status.ObjectStatus.Raw, &status); err != nil {
			return nil, fmt.Errorf("reading the status in Assignment %s: %w", a.Name, err)
		}
	}
	if s.Kind.Declared() != nil {
		s.renumber(status)
	}
	switch wait := s.wait(); {
	case s.Stopped != nil:
		removeConditions(status, conditionSuspended)
		s.fail(status, s.Stopped)
	case s.Invalid != "" || a != nil && a.Status.Outcome == workload.OutcomeLost:
		_, why := s.State(nil)
		s.fail(status, why)
	case wait != nil:
		s.setCondition(status, conditionSuspended, metav1.ConditionTrue, wait.Reason, wait.Message)
	case s.isStarting():
		starting := standing.AwaitingStart(a)
		s.setCondition(status, conditionSuspended, metav1.ConditionTrue, starting.Reason, starting.Message)
	case protocol.Running(a) && a.Status.PendingPod != nil:
		s.setCondition(status, conditionStarting, metav1.ConditionTrue, a.Status.PendingPod.Reason, a.Status.PendingPod.Message)
	}
	if notice := s.Notice; notice != nil {
		s.setCondition(status, conditionInSync, metav1.ConditionFalse, notice.Reason, notice.Message)
	}
	return status, nil
}

func (s *snapshot) fail(status map[string]any, why *queue.Wait) {
	s.Kind.MarkFailed(status)
	s.setCondition(status, conditionFailed, metav1.ConditionTrue, why.Reason, why.Message)
}

// setCondition keeps the transition time that the tenant's job shows, unless the condition flips.
func (s *snapshot) setCondition(status map[string]any, conditionType string, state metav1.ConditionStatus, reason, message string) {
	if s.Kind.Declared() != nil {
		if takesConditions := s.addInOperatorsWords(status, conditionType, message); !takesConditions {
			return
		}
	}
	condition := map[string]any{
		"type":               conditionType,
		"status":             string(state),
		"reason":             reason,
		"message":            message,
		"lastTransitionTime": s.now.UTC().Format(time.RFC3339),
	}
	if shown := s.shownCondition(conditionType); shown["status"] == string(state) && shown["lastTransitionTime"] != nil {
		condition["lastTransitionTime"] = shown["lastTransitionTime"]
	}
	status["conditions"] = append(removeConditions(status, conditionType), condition)
}

// removeConditions returns those that remain.
func removeConditions(status map[string]any, types ...string) []any {
	conditions, _ := status["conditions"].([]any)
	if conditions == nil {
		return nil
	}
	conditions = slices.DeleteFunc(conditions, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		conditionType, _ := fields["type"].(string)
		return slices.Contains(types, conditionType)
	})
	status["conditions"] = conditions
	return conditions
}

func (s *snapshot) shownCondition(conditionType string) map[string]any {
	for _, condition := range tree.Objects(s.shownStatus(), "conditions") {
		if condition["type"] == conditionType {
			return condition
		}
	}
	return nil
}

// expiry enforces ttlSecondsAfterFinished, which nothing in kcp does. It goes by the status that
// the tenant sees, so a job is never deleted before it has shown its result.
func (s *snapshot) expiry() (expired bool, left time.Duration) {
	seconds, hasTTL := s.Kind.TTL(s.job)
	mayRun := s.Stopped == nil && s.Assignment != nil && !protocol.Ended(s.Assignment)
	_, isRecorded := protocol.EndedAt(s.job)
	// A declared kind's status may not say when it ended.
	awaitsRecord := s.Kind.Declared() != nil && !isRecorded
	if !hasTTL || mayRun || !s.showsEnd() || awaitsRecord {
		return false, 0
	}
	ttl := time.Duration(min(seconds, math.MaxInt32)) * time.Second
	left = s.endedAt().Add(ttl).Sub(s.now)
	return left <= 0, left
}

// endedAt returns the time of a finished job's last transition.
func (s *snapshot) endedAt() time.Time {
	if at, isRecorded := protocol.EndedAt(s.job); isRecorded {
		return at
	}
	latest := s.job.GetCreationTimestamp().Time
	for _, condition := range tree.Objects(s.shownStatus(), "conditions") {
		shown, _ := condition["lastTransitionTime"].(string)
		if at, err := time.Parse(time.RFC3339, shown); err == nil && at.After(latest) {
			latest = at
		}
	}
	return latest
}
