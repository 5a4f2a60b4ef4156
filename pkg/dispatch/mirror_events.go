package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/tree"
)

const (
	// eventShelfLife keeps a new leader from announcing old news again.
	eventShelfLife = 10 * time.Minute
	// failureEventInterval limits the events of a job whose pods keep failing.
	failureEventInterval = 30 * time.Second
)

// event is something to tell the tenant, once.
type event struct {
	workload.Event
	// occasion tells apart the events with one reason. It gives the event its name, so that sending
	// it twice, even by two hubs, shows it once.
	occasion string
}

func newEvent(eventType, reason, occasion string, at time.Time, format string, args ...any) event {
	return event{workload.Event{Type: eventType, Reason: reason, Message: fmt.Sprintf(format, args...), Time: metav1.NewTime(at)}, occasion}
}

// announce sends the events that the job's standing implies. They derive from the Assignment and
// not from transitions, so none is lost when the mirror skips a state.
func (m *mirror) announce(ctx context.Context) error {
	var errs []error
	announced := sets.New[string]()
	for _, e := range m.events() {
		name := eventName(m.job, e)
		if !m.record.announced.Has(name) && time.Since(e.Time.Time) < eventShelfLife {
			if err := m.send(ctx, m.job, e); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		announced.Insert(name)
	}
	m.record.announced, m.record.announcementFailed = announced, len(errs) > 0
	return errors.Join(errs...)
}

func (m *mirror) events() []event {
	var events []event
	a := m.assignment
	if a != nil {
		events = assignmentEvents(a)
	}
	// Events go before the status, so a new leader need not announce the waits that jobs show already.
	shown := findCondition(tree.Object(m.job.Object, "status"), conditionSuspended)
	if m.wait != nil && (a == nil || !attempt.Holds(a)) && (shown["reason"] != m.wait.Reason || m.record.announcementFailed) {
		events = append(events, newEvent(corev1.EventTypeNormal, "Waiting", m.wait.Reason, time.Now(), "%s", m.wait.Message))
	}
	if m.notice != nil {
		events = append(events, newEvent(corev1.EventTypeWarning, m.notice.Reason, m.notice.Message, time.Now(), "%s", m.notice.Message))
	}
	return events
}

func assignmentEvents(a *workload.Assignment) []event {
	var events []event
	if stop := a.Spec.Stop; stop != nil {
		eventType := corev1.EventTypeNormal
		if isSetback(stop) || stop.Reason == reasonAbandoned {
			eventType = corev1.EventTypeWarning
		}
		events = append(events, newEvent(eventType, "Stopped", stop.Reason+stop.Time.UTC().Format(time.RFC3339), stop.Time.Time, "%s", stop.Message))
	}
	if attempt.Started(a) {
		run, since := fmt.Sprintf("%s/%d", a.Name, a.Spec.Run), a.Spec.RunSince.Time
		message := "Started on " + a.Spec.Target
		if a.Spec.Admission != nil {
			message = fmt.Sprintf("Admitted by clusterQueue %s, and started on %s", a.Spec.Admission.ClusterQueue, a.Spec.Target)
		}
		events = append(events, newEvent(corev1.EventTypeNormal, "Started", run, since, "%s", message))
		if previous := a.Spec.History.PreviousTarget; previous != "" {
			events = append(events, newEvent(corev1.EventTypeWarning, "StartedAfresh", a.Name, since,
				"Attempt %d starts afresh on %s: what the job completed on %s is not carried over.", a.Spec.Attempt, a.Spec.Target, previous))
		}
	}
	if failure := a.Status.LastFailure; failure != nil {
		period := failure.Time.UTC().Truncate(failureEventInterval).Format(time.RFC3339)
		events = append(events, newEvent(corev1.EventTypeWarning, "PodFailed", period, failure.Time.Time, "%s", describeFailure(failure)))
	}
	for _, reported := range a.Status.Events {
		events = append(events, event{reported, a.Name + reported.Time.UTC().Format(time.RFC3339)})
	}
	return events
}
