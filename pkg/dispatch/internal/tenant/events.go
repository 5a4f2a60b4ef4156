package tenant

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Event is something to tell the tenant, once.
type Event struct {
	workload.Event
	// Occasion tells apart the events with one reason. It gives the event its name, so that sending
	// it twice, even by two hubs, shows it once.
	Occasion string
}

// NewEvent returns an Event.
func NewEvent(eventType, reason, occasion string, at time.Time, message string) Event {
	return Event{workload.Event{Type: eventType, Reason: reason, Message: message, Time: metav1.NewTime(at)}, occasion}
}

// Name is the name under which the event is stored.
func (e Event) Name(about metav1.Object) string {
	const room = 200
	name := about.GetName()
	return strings.TrimRight(name[:min(len(name), room)], ".-") + "." + protocol.Hash(string(about.GetUID()), e.Reason, e.Occasion)
}

// Send creates an event about an object.
func (w Writer) Send(ctx context.Context, about *unstructured.Unstructured, e Event) error {
	key := kcp.KeyOf(about)
	err := w.CreateEvent(ctx, key.Workspace, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: e.Name(about)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: about.GetAPIVersion(), Kind: about.GetKind(), Namespace: key.Namespace, Name: key.Name, UID: about.GetUID(),
		},
		Type:           e.Type,
		Reason:         e.Reason,
		Message:        protocol.Shorten(e.Message),
		Source:         corev1.EventSource{Component: "jobferry"},
		FirstTimestamp: e.Time,
		LastTimestamp:  e.Time,
		Count:          1,
	})
	// A namespace that is being deleted, or a tenant who refuses the claim, takes no events.
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("sending event %s: %w", e.Reason, err)
	}
	return nil
}
