package dispatch

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Every write to a tenant's object names its UID, so that none lands on a successor of the same name.

// annotate gives an object the wanted annotations, of which an empty one is to be absent, and merges
// in spec, if there is one. It writes nothing if nothing would change.
func (d *dispatcher) annotate(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object, wanted map[string]string, spec map[string]any) error {
	shown, changes := object.GetAnnotations(), map[string]any{}
	for key, value := range wanted {
		if have, present := shown[key]; value == "" && present {
			changes[key] = nil
		} else if have != value {
			changes[key] = value
		}
	}
	patch := map[string]any{"metadata": map[string]any{"uid": object.GetUID(), "annotations": changes}}
	if spec != nil {
		patch["spec"] = spec
	} else if len(changes) == 0 {
		return nil
	}
	encoded, err := json.Marshal(patch)
	if err == nil {
		err = d.tenants.Patch(ctx, resource, kcp.KeyOf(object), types.MergePatchType, encoded)
	}
	if err != nil {
		return fmt.Errorf("updating %s %s: %w", resource.GroupResource(), object.GetName(), err)
	}
	return nil
}

// replaceStatus overwrites an object's status, whatever was written there.
func (d *dispatcher) replaceStatus(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key, uid types.UID, status any) error {
	subresources := []string{"status"}
	if other, isOther := (*d.others.Load())[resource.GroupResource()]; isOther && !other.hasStatus {
		subresources = nil
	}
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": uid},
		{"op": "add", "path": "/status", "value": status},
	})
	if err == nil {
		err = d.tenants.Patch(ctx, resource, key, types.JSONPatchType, patch, subresources...)
	}
	if err != nil {
		return fmt.Errorf("writing the status of %s %s: %w", resource.GroupResource(), key.Name, err)
	}
	return nil
}

func eventName(about metav1.Object, e event) string {
	const room = 200
	name := about.GetName()
	return strings.TrimRight(name[:min(len(name), room)], ".-") + "." + names.Hash(string(about.GetUID()), e.Reason, e.occasion)
}

func (d *dispatcher) send(ctx context.Context, about *unstructured.Unstructured, e event) error {
	key := kcp.KeyOf(about)
	err := d.tenants.CreateEvent(ctx, key.Workspace, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: eventName(about, e)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: about.GetAPIVersion(), Kind: about.GetKind(), Namespace: key.Namespace, Name: key.Name, UID: about.GetUID(),
		},
		Type:           e.Type,
		Reason:         e.Reason,
		Message:        text.Shorten(e.Message),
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
