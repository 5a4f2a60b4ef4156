package sync

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// byAssignment indexes pods and synced objects by the name of their Assignment.
const byAssignment = "assignment"

// cluster is the physical cluster. It caches every node, pod and claim, cut down to what placement
// needs, and otherwise only what a syncer created.
type cluster struct {
	owner   string
	live    client.Client
	dynamic dynamic.Interface
	core    corev1client.CoreV1Interface
	cache   cache.Cache

	// lifetime and changed are set by follow, for the watches that start on demand.
	lifetime context.Context
	changed  toolscache.ResourceEventHandler

	mu      sync.Mutex
	objects map[schema.GroupVersionResource]toolscache.Indexer
}

func newCluster(mgr ctrl.Manager, owner types.UID) (*cluster, error) {
	c := &cluster{owner: string(owner), objects: map[schema.GroupVersionResource]toolscache.Indexer{}}
	config, httpClient := mgr.GetConfig(), mgr.GetHTTPClient()
	var err error
	if c.live, err = client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: httpClient}); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	if c.core, err = corev1client.NewForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	// A cluster that joins again finds the namespaces, and the claims in them, of its earlier syncer.
	anyOwner, err := labels.NewRequirement(workload.OwnerLabel, selection.Exists, nil)
	if err != nil {
		return nil, err
	}
	// A fixed mapping lets the syncer start while its API server is away.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	c.cache, err = cache.New(config, cache.Options{
		Scheme:                       mgr.GetScheme(),
		Mapper:                       mapper,
		HTTPClient:                   httpClient,
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:                   {Transform: trimPod},
			&corev1.Node{}:                  {Transform: trimNode},
			&corev1.Namespace{}:             {Label: labels.NewSelector().Add(*anyOwner)},
			&corev1.PersistentVolumeClaim{}: {Transform: trimClaim},
		},
	})
	return c, err
}

// owned selects what this syncer created.
func (c *cluster) owned() labels.Selector {
	return labels.SelectorFromSet(labels.Set{workload.OwnerLabel: c.owner})
}

func (c *cluster) owns(object metav1.Object) bool {
	return object.GetLabels()[workload.OwnerLabel] == c.owner
}

// follow sets where changes to synced objects are reported, and for how long.
func (c *cluster) follow(ctx context.Context, changed toolscache.ResourceEventHandler) {
	c.lifetime, c.changed = ctx, changed
}

// watch returns the cache of a resource's synced objects. The first call starts to fill it, so a
// resource that nobody asked for is never watched.
func (c *cluster) watch(resource schema.GroupVersionResource) toolscache.Indexer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects[resource] == nil {
		informer := dynamicinformer.NewFilteredDynamicInformer(c.dynamic, resource, metav1.NamespaceAll, 0,
			toolscache.Indexers{byAssignment: func(object any) ([]string, error) { return assignmentOf(object.(client.Object)), nil }},
			func(options *metav1.ListOptions) { options.LabelSelector = c.owned().String() },
		).Informer()
		// Neither call can fail on an informer that has not started.
		_ = informer.SetTransform(pack)
		_, _ = informer.AddEventHandler(c.changed)
		go informer.RunWithContext(c.lifetime)
		c.objects[resource] = informer.GetIndexer()
	}
	return c.objects[resource]
}

func assignmentOf(object client.Object) []string {
	if name := object.GetLabels()[workload.AssignmentLabel]; name != "" {
		return []string{name}
	}
	return nil
}

// cached returns a synced object, or nil.
func (c *cluster) cached(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	object, found, _ := c.watch(resource).GetByKey(namespace + "/" + name)
	if !found {
		return nil
	}
	return object.(*packed).unpack()
}

// cachedFor returns, by resource, the objects that were created for an Assignment or by its job.
func (c *cluster) cachedFor(assignment string) map[schema.GroupVersionResource][]*packed {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := map[schema.GroupVersionResource][]*packed{}
	for resource, indexer := range c.objects {
		objects, _ := indexer.ByIndex(byAssignment, assignment)
		for _, object := range objects {
			found[resource] = append(found[resource], object.(*packed))
		}
	}
	return found
}

// read gets an object live. It returns nil if there is none.
func (c *cluster) read(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := c.dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// delete deletes this very object, and what it owns: a Job's pods are orphaned unless one asks.
func (c *cluster) delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return client.IgnoreNotFound(c.dynamic.Resource(resource).Namespace(object.GetNamespace()).Delete(ctx, object.GetName(), metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(object.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
}

// refused reports whether the cluster judged a request and said no, so that retrying is pointless.
func refused(err error) bool {
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return false
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || apierrors.IsRequestEntityTooLargeError(err)
}

func (c *cluster) watches(resource schema.GroupVersionResource) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects[resource] != nil
}
