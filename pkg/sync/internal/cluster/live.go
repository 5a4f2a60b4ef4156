package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

func (c *Cluster) in(resource schema.GroupVersionResource, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(resource).Namespace(namespace)
}

// Read gets an object live. It returns nil only if the cluster says that this very object does not exist.
func (c *Cluster) Read(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := c.in(resource, namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, controller.IgnoreMissing(err, name)
	}
	return object, nil
}

// List returns the objects that have some labels, in one namespace or with "" in all.
func (c *Cluster) List(ctx context.Context, resource schema.GroupVersionResource, namespace string, having labels.Set) ([]unstructured.Unstructured, error) {
	list, err := c.in(resource, namespace).List(ctx, metav1.ListOptions{LabelSelector: having.String()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// ListPods returns an Assignment's pods, live.
func (c *Cluster) ListPods(ctx context.Context, namespace, assignment string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.Live.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{workload.AssignmentLabel: assignment})
	return pods.Items, err
}

// Create returns the object as it was stored or, in a dry run, as it would be.
func (c *Cluster) Create(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	return c.in(resource, object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{DryRun: dryRun})
}

// Update fails if the object has changed since it was read.
func (c *Cluster) Update(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, subresources ...string) (*unstructured.Unstructured, error) {
	return c.in(resource, object.GetNamespace()).Update(ctx, object, metav1.UpdateOptions{}, subresources...)
}

// Apply is server-side apply, which keeps what the cluster assigns, such as a Service's address.
func (c *Cluster) Apply(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	options := metav1.ApplyOptions{FieldManager: "jobferry-syncer", Force: true, DryRun: dryRun}
	return c.in(resource, object.GetNamespace()).Apply(ctx, object.GetName(), object, options)
}

// Delete deletes this very object, and what it owns: a Job's pods are orphaned unless one asks.
func (c *Cluster) Delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	err := c.in(resource, object.GetNamespace()).Delete(ctx, object.GetName(), metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(object.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return controller.IgnoreMissing(err, object.GetName())
}

// FollowEvents reports the cluster's events from now on, without caching them. It returns when it loses its place.
func (c *Cluster) FollowEvents(ctx context.Context, happened func(*corev1.Event)) error {
	events := c.core.Events(metav1.NamespaceAll)
	now, err := events.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &toolscache.ListWatch{WatchFuncWithContext: events.Watch})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		if event, ok := change.Object.(*corev1.Event); ok && change.Type != watch.Deleted {
			happened(event)
		}
	}
	return nil
}
