// Package cluster reads and writes the physical cluster. It caches every node, pod and claim, cut down to
// what placement needs, and otherwise only what a syncer created.
package cluster

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

// Resources that the syncer treats specially.
var (
	Claims     = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	Namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	Pods       = corev1.SchemeGroupVersion.WithResource("pods")
)

// Cluster is the physical cluster.
type Cluster struct {
	Owner Owner
	// Live reads and writes directly.
	Live client.Client
	// Cache holds trimmed objects, which must not be changed.
	Cache cache.Cache

	dynamic dynamic.Interface
	core    corev1client.CoreV1Interface
	synced  syncedObjects
}

// Owner is the UID of the SyncTarget, with which a syncer labels all that it creates.
type Owner string

// Owns reports whether this syncer created an object.
func (o Owner) Owns(object metav1.Object) bool {
	return object.GetLabels()[workload.OwnerLabel] == string(o)
}

// Created reports whether this syncer created an object, which may be nil, for an Assignment.
func (o Owner) Created(object *unstructured.Unstructured, assignment string) bool {
	return object != nil && o.Owns(object) && AssignmentOf(object) == assignment
}

// AssignmentOf returns the name of the Assignment that an object or a pod belongs to, or "".
func AssignmentOf(object metav1.Object) string {
	return object.GetLabels()[workload.AssignmentLabel]
}

// New makes no request, so a syncer can start while its API server is away.
func New(config *rest.Config, httpClient *http.Client, live client.Client, owner Owner) (*Cluster, error) {
	c := &Cluster{Owner: owner, Live: live}
	var err error
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	if c.core, err = corev1client.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	// A cluster that joins again finds the namespaces, and the claims in them, of its earlier syncer.
	anyOwner, err := labels.Parse(workload.OwnerLabel)
	if err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	c.Cache, err = cache.New(config, cache.Options{
		Scheme:                       live.Scheme(),
		Mapper:                       mapper,
		HTTPClient:                   httpClient,
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:                   {Transform: trimPod},
			&corev1.Node{}:                  {Transform: trimNode},
			&corev1.Namespace{}:             {Label: anyOwner},
			&corev1.PersistentVolumeClaim{}: {Transform: trimClaim},
		},
	})
	return c, err
}

// CachedNamespaces returns the names of all that some syncer created.
func (c *Cluster) CachedNamespaces(ctx context.Context) (names []string) {
	var namespaces corev1.NamespaceList
	// A cache that has been filled does not fail.
	_ = c.Cache.List(ctx, &namespaces)
	for _, namespace := range namespaces.Items {
		names = append(names, namespace.Name)
	}
	return names
}

// CachedNamespace returns a namespace that some syncer created, or nil.
func (c *Cluster) CachedNamespace(ctx context.Context, name string) *corev1.Namespace {
	var namespace corev1.Namespace
	if c.Cache.Get(ctx, client.ObjectKey{Name: name}, &namespace) != nil {
		return nil
	}
	return &namespace
}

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
