package dispatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/text"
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
		name := m.eventName(e)
		if !m.record.announced.Has(name) && time.Since(e.Time.Time) < eventShelfLife {
			if err := m.send(ctx, e); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		announced.Insert(name)
	}
	m.record.announced = announced
	return errors.Join(errs...)
}

func (m *mirror) events() []event {
	var events []event
	a := m.assignment
	if a != nil {
		events = assignmentEvents(a)
	}
	if m.wait != nil && (a == nil || !holds(a)) {
		since := time.Now()
		if shown := findCondition(tree.Object(m.job.Object, "status"), conditionSuspended); shown["reason"] == m.wait.Reason {
			since = m.job.GetCreationTimestamp().Time
		}
		events = append(events, newEvent(corev1.EventTypeNormal, "Waiting", m.wait.Reason, since, "%s", m.wait.Message))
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
	if started(a) {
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

func (m *mirror) eventName(e event) string {
	return strings.TrimRight(m.key.Name[:min(len(m.key.Name), 200)], ".-") + "." + names.Hash(string(m.uid), e.Reason, e.occasion)
}

func (m *mirror) send(ctx context.Context, e event) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: m.key.Namespace, Name: m.eventName(e)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: m.job.GetAPIVersion(), Kind: m.job.GetKind(), Namespace: m.key.Namespace, Name: m.key.Name, UID: m.uid,
		},
		Type:           e.Type,
		Reason:         e.Reason,
		Message:        text.Shorten(e.Message),
		Source:         corev1.EventSource{Component: "jobferry"},
		FirstTimestamp: e.Time,
		LastTimestamp:  e.Time,
		Count:          1,
	})
	if err != nil {
		return err
	}
	_, err = m.tenants.Create(ctx, eventResource, m.key.Workspace, &unstructured.Unstructured{Object: content})
	// A namespace that is being deleted, or a tenant who refuses the claim, takes no events.
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("sending event %s: %w", e.Reason, err)
	}
	return nil
}
