package kcp

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

// Once a workspace accepts a claim on events, a kcp before v0.31 rewrites each of its Events without end. It
// sees one object under two groups: as a core Event it adds the claim's label, and as one of
// events.k8s.io it takes the label off again. It makes those writes at the version that this
// annotation names, and gives up on a 404, so naming a version that does not exist ends the loop.
const (
	originalVersionAnnotation = "kcp.io/original-api-version"
	unservedVersion           = "v0"
	// settledLabel lets a watch pass over the Events that have the annotation.
	settledLabel = workload.KeyPrefix + "settled"
)

var eventResource = corev1.SchemeGroupVersion.WithResource("events")

// CreateEvent creates an Event in a workspace.
func (t *Tenants) CreateEvent(ctx context.Context, workspace string, event *corev1.Event) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(event)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Event"))
	if shard := t.shardOf(workspace); shard != nil && shard.needsWorkarounds() {
		object.SetLabels(labels.Merge(event.Labels, labels.Set{settledLabel: "true"}))
		object.SetAnnotations(labels.Merge(event.Annotations, labels.Set{originalVersionAnnotation: unservedVersion}))
	}
	_, err = t.Create(ctx, eventResource, workspace, object)
	return err
}

// SettleEvents ends that loop for the Events that others write, until the context ends. The export's
// claim is its cause, so it is the hub's to end. It does nothing on a shard that has no such loop.
func (t *Tenants) SettleEvents(ctx context.Context) {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"},"annotations":{%q:%q}}}`, settledLabel, originalVersionAnnotation, unservedVersion)
	events := controller.New(controller.Options[Key]{
		Name:    "event",
		Workers: 2,
		Group:   func(key Key) string { return key.Workspace },
		Pool:    func(key Key) string { return t.ShardOf(key.Workspace) },
		Reconcile: func(ctx context.Context, key Key) error {
			// While the claim's label is off the Event cannot be reached, and the watch will show it again.
			return client.IgnoreNotFound(t.Patch(ctx, eventResource, key, types.MergePatchType, patch))
		},
	})
	t.Subscribe(func(change Change) {
		if change.Resource == eventResource && change.New != nil && change.New.Labels[settledLabel] == "" {
			events.Add(change.Key)
		}
	})
	t.Watch(Watch{Resource: eventResource, Claimed: true, MetadataOnly: true, selector: "!" + settledLabel, workaround: true})
	events.Run(ctx)
}
