package mirror

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

const (
	// eventShelfLife keeps a new leader from announcing old news again.
	eventShelfLife = 10 * time.Minute
	// failureEventInterval limits the events of a job whose pods keep failing.
	failureEventInterval = 30 * time.Second

	eventWaiting = "Waiting"
)

// events returns those that the job's standing implies. They derive from the Assignment and not from
// transitions, so none is lost when the mirror skips a state.
func (s *snapshot) events() []tenant.Event {
	var events []tenant.Event
	a := s.Assignment
	if a != nil {
		events = slices.DeleteFunc(assignmentEvents(a), func(e tenant.Event) bool { return s.now.Sub(e.Time.Time) >= eventShelfLife })
	}
	if wait := s.wait(); wait != nil && (a == nil || !protocol.Holds(a)) {
		isShown := s.shownReason() == wait.Reason
		if !isShown || s.announced.isOwed {
			events = append(events, tenant.NewEvent(corev1.EventTypeNormal, eventWaiting, wait.Reason, s.now, wait.Message))
		}
	}
	if stopped := s.Stopped; stopped != nil && (!s.showsEnd() || s.announced.isOwed) {
		events = append(events, tenant.NewEvent(corev1.EventTypeWarning, stopped.Reason, stopped.Message, s.now, stopped.Message))
	}
	if notice := s.Notice; notice != nil {
		events = append(events, tenant.NewEvent(corev1.EventTypeWarning, notice.Reason, notice.Message, s.now, notice.Message))
	}
	return events
}

func assignmentEvents(a *workload.Assignment) []tenant.Event {
	var events []tenant.Event
	if stop := a.Spec.Stop; stop != nil {
		eventType := corev1.EventTypeNormal
		if standing.IsSetback(stop) || stop.Reason == standing.ReasonAbandoned {
			eventType = corev1.EventTypeWarning
		}
		events = append(events, tenant.NewEvent(eventType, "Stopped", stop.Reason+stop.Time.UTC().Format(time.RFC3339), stop.Time.Time, stop.Message))
	}
	if protocol.Started(a) {
		events = append(events, startEvents(a)...)
	}
	if failure := a.Status.LastFailure; failure != nil {
		period := failure.Time.UTC().Truncate(failureEventInterval).Format(time.RFC3339)
		events = append(events, tenant.NewEvent(corev1.EventTypeWarning, "PodFailed", period, failure.Time.Time, describeFailure(failure)))
	}
	for _, reported := range a.Status.Events {
		events = append(events, tenant.Event{Event: reported, Occasion: a.Name + reported.Time.UTC().Format(time.RFC3339)})
	}
	return events
}

func startEvents(a *workload.Assignment) []tenant.Event {
	run, since := fmt.Sprintf("%s/%d", a.Name, a.Spec.Run), a.Spec.RunSince.Time
	message := "Started on " + a.Spec.Target
	if a.Spec.Admission != nil {
		message = fmt.Sprintf("Admitted by clusterQueue %s, and started on %s", a.Spec.Admission.ClusterQueue, a.Spec.Target)
	}
	events := []tenant.Event{tenant.NewEvent(corev1.EventTypeNormal, "Started", run, since, message)}
	switch previous, results := a.Spec.History.PreviousTarget, a.Spec.History.Results; {
	case results != nil:
		message := fmt.Sprintf("Attempt %d goes on from where the job was on %s, with %d succeeded and %d failed.", a.Spec.Attempt, previous, results.Succeeded, results.Failed)
		events = append(events, tenant.NewEvent(corev1.EventTypeNormal, "ProgressCarried", a.Name, since, message))
	case previous != "":
		message := fmt.Sprintf("Attempt %d starts afresh on %s: what the job completed on %s is not carried over.", a.Spec.Attempt, a.Spec.Target, previous)
		events = append(events, tenant.NewEvent(corev1.EventTypeWarning, "StartedAfresh", a.Name, since, message))
	}
	return events
}

func describeLastStop(stop *workload.Stop) string {
	switch {
	case stop == nil:
		return ""
	case stop.Cause == kueue.WorkloadMaximumExecutionTimeExceeded:
		return stop.Cause + ": " + stop.Message
	default:
		return stop.Reason + ": " + stop.Message
	}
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
