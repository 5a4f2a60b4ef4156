package tenant

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Sink is the part of kcp.Tenants that writes.
type Sink interface {
	Create(ctx context.Context, resource schema.GroupVersionResource, workspace string, object *unstructured.Unstructured) (*unstructured.Unstructured, error)
	Patch(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, patchType types.PatchType, patch []byte, subresources ...string) error
	Delete(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, preconditions metav1.Preconditions) error
	CreateEvent(ctx context.Context, workspace string, event *corev1.Event) error
}

// Writer writes tenants' objects. Each patch names the object's UID, so that none lands on a successor of the same name.
type Writer struct{ Sink }

// Patch is a change to an object's annotations and spec. The zero Patch changes nothing.
type Patch struct {
	// A nil value removes the field.
	Annotations, Spec map[string]any
}

// AnnotationChanges returns what turns the shown annotations into the wanted ones, of which an empty one is to be absent.
func AnnotationChanges(shown, wanted map[string]string) map[string]any {
	changes := map[string]any{}
	for key, value := range wanted {
		have, present := shown[key]
		if value == "" && present {
			changes[key] = nil
		} else if have != value {
			changes[key] = value
		}
	}
	return changes
}

// Merge applies a Patch.
func (w Writer) Merge(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, uid types.UID, change Patch) error {
	if len(change.Annotations) == 0 && len(change.Spec) == 0 {
		return nil
	}
	metadata := map[string]any{"uid": uid}
	patch := map[string]any{"metadata": metadata}
	if len(change.Annotations) > 0 {
		metadata["annotations"] = change.Annotations
	}
	if len(change.Spec) > 0 {
		patch["spec"] = change.Spec
	}
	encoded, err := json.Marshal(patch)
	if err == nil {
		err = w.Patch(ctx, resource, key, types.MergePatchType, encoded)
	}
	if err != nil {
		return fmt.Errorf("updating %s %s: %w", resource.GroupResource(), key.Name, err)
	}
	return nil
}

// Deactivate sets a Workload's spec.active to false.
func (w Writer) Deactivate(ctx context.Context, key kcp.Key, uid types.UID) error {
	return w.Merge(ctx, Workloads, key, uid, Patch{Spec: map[string]any{"active": false}})
}

// ReplaceStatus overwrites an object's status, whatever was written there.
func (w Writer) ReplaceStatus(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, uid types.UID, status any) error {
	return w.patchStatus(ctx, resource, key, replacing(uid, status), "status")
}

// ReplaceInlineStatus is ReplaceStatus for a resource that has no status subresource.
func (w Writer) ReplaceInlineStatus(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, uid types.UID, status any) error {
	return w.patchStatus(ctx, resource, key, replacing(uid, status))
}

// UpdateStatus is ReplaceStatus, but fails with a conflict if the object has changed since it was read.
func (w Writer) UpdateStatus(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object, status any) error {
	unchanged := operation{"replace", "/metadata/resourceVersion", object.GetResourceVersion()}
	return w.patchStatus(ctx, resource, kcp.KeyOf(object), append(replacing(object.GetUID(), status), unchanged), "status")
}

// operation is a step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func replacing(uid types.UID, status any) []operation {
	return []operation{{"test", "/metadata/uid", uid}, {"add", "/status", status}}
}

func (w Writer) patchStatus(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, operations []operation, subresources ...string) error {
	patch, err := json.Marshal(operations)
	if err == nil {
		err = w.Patch(ctx, resource, key, types.JSONPatchType, patch, subresources...)
	}
	if err != nil {
		return fmt.Errorf("writing the status of %s %s: %w", resource.GroupResource(), key.Name, err)
	}
	return nil
}

// SameStatus passes over the zeros that a schema's defaults add and a server's encoding omits, and over the nulls that kcp prunes.
func SameStatus(wanted, stored map[string]any) bool {
	blank := func(value any) bool { return value == nil || value == int64(0) }
	for _, fields := range []map[string]any{wanted, stored} {
		for name := range fields {
			bothBlank := blank(wanted[name]) && blank(stored[name])
			if !bothBlank && !sameValue(wanted[name], stored[name]) {
				return false
			}
		}
	}
	return true
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, isObject := b.(map[string]any)
		return isObject && hasFields(a, b) && hasFields(b, a)
	case []any:
		b, isList := b.([]any)
		return isList && slices.EqualFunc(a, b, sameValue)
	default:
		return a == b
	}
}

// hasFields takes a field that is null for one that is absent.
func hasFields(object, fields map[string]any) bool {
	for name, value := range fields {
		if !sameValue(value, object[name]) {
			return false
		}
	}
	return true
}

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
