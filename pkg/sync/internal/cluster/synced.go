package cluster

import (
	"cmp"
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

// byAssignment indexes pods and synced objects by the name of their Assignment.
const byAssignment = "assignment"

// maxDeleted is more than a cluster deletes between a change and its reconcile.
const maxDeleted = 128

// syncedObjects caches what this syncer created, and the children of those objects.
type syncedObjects struct {
	// lifetime and changed are for the watches that start on demand.
	lifetime context.Context
	changed  toolscache.ResourceEventHandler

	// deleted holds, by UID, the last version of the objects that were deleted most recently.
	deleted *lru.Cache

	mu       sync.Mutex
	indexers map[schema.GroupVersionResource]toolscache.Indexer
}

// Follow says where changes to synced objects are reported, and for how long. It must come before any read of a cache.
func (c *Cluster) Follow(ctx context.Context, changed func(assignment string)) error {
	c.synced.lifetime = ctx
	c.synced.indexers = map[schema.GroupVersionResource]toolscache.Indexer{}
	c.synced.deleted = lru.New(maxDeleted)
	c.synced.changed = controller.ChangeHandler(func(old, current *packed) {
		if current == nil {
			c.synced.deleted.Add(old.UID, old)
		}
		for _, name := range indexValues(cmp.Or(current, old)) {
			changed(name)
		}
	})
	return c.Cache.IndexField(ctx, &corev1.Pod{}, byAssignment, indexValues)
}

func indexValues(object client.Object) []string {
	if name := AssignmentOf(object); name != "" {
		return []string{name}
	}
	return nil
}

// Watch starts to cache a resource's synced objects. A resource that nobody asked for is never watched.
func (c *Cluster) Watch(resource schema.GroupVersionResource) { c.indexer(resource) }

func (c *Cluster) indexer(resource schema.GroupVersionResource) toolscache.Indexer {
	s := &c.synced
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.indexers[resource] == nil {
		informer := dynamicinformer.NewFilteredDynamicInformer(c.dynamic, resource, metav1.NamespaceAll, 0,
			toolscache.Indexers{byAssignment: func(object any) ([]string, error) { return indexValues(object.(client.Object)), nil }},
			func(options *metav1.ListOptions) { options.LabelSelector = workload.OwnerLabel + "=" + string(c.Owner) },
		).Informer()
		// Neither call can fail on an informer that has not started.
		_ = informer.SetTransform(pack)
		_, _ = informer.AddEventHandler(s.changed)
		go informer.RunWithContext(s.lifetime)
		s.indexers[resource] = informer.GetIndexer()
	}
	return s.indexers[resource]
}

// Cached returns a copy of a synced object, or nil.
func (c *Cluster) Cached(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	object, found, _ := c.indexer(resource).GetByKey(namespace + "/" + name)
	if !found {
		return nil
	}
	return object.(*packed).unpack()
}

// LastVersion returns a copy of a synced object that has just been deleted, or nil.
func (c *Cluster) LastVersion(uid types.UID) *unstructured.Unstructured {
	if object, found := c.synced.deleted.Get(uid); found {
		return object.(*packed).unpack()
	}
	return nil
}

// CachedFor returns, by resource, the objects that were created for an Assignment or by its job.
func (c *Cluster) CachedFor(assignment string) map[schema.GroupVersionResource][]metav1.Object {
	c.synced.mu.Lock()
	defer c.synced.mu.Unlock()
	found := map[schema.GroupVersionResource][]metav1.Object{}
	for resource, indexer := range c.synced.indexers {
		objects, _ := indexer.ByIndex(byAssignment, assignment)
		for _, object := range objects {
			found[resource] = append(found[resource], object.(*packed))
		}
	}
	return found
}

// CachedPods returns an Assignment's trimmed pods.
func (c *Cluster) CachedPods(ctx context.Context, namespace, assignment string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.Cache.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{byAssignment: assignment})
	return pods.Items, err
}

// AssignmentAbout returns the Assignment of the cached pod or synced object that an event is about, or "".
func (c *Cluster) AssignmentAbout(ctx context.Context, about corev1.ObjectReference) string {
	var pod corev1.Pod
	key := client.ObjectKey{Namespace: about.Namespace, Name: about.Name}
	if about.Kind == "Pod" && c.Cache.Get(ctx, key, &pod) == nil && pod.UID == about.UID {
		return AssignmentOf(&pod)
	}
	return c.assignmentOfSynced(key, about.UID)
}

// AssignmentOfOwner returns the Assignment of the custom resource that controls a trimmed pod, or "".
func (c *Cluster) AssignmentOfOwner(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	owner := pod.OwnerReferences[0]
	return c.assignmentOfSynced(client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, owner.UID)
}

func (c *Cluster) assignmentOfSynced(key client.ObjectKey, uid types.UID) string {
	c.synced.mu.Lock()
	defer c.synced.mu.Unlock()
	for _, indexer := range c.synced.indexers {
		if object, found, _ := indexer.GetByKey(key.String()); found && object.(*packed).UID == uid {
			return AssignmentOf(object.(*packed))
		}
	}
	return ""
}

// packed is a cached object of the cluster. As JSON it takes a tenth of the memory that maps do.
type packed struct {
	// PartialObjectMetadata has what it takes to find the object and to delete it.
	metav1.PartialObjectMetadata
	json []byte
}

// pack is an informer's transform.
func pack(object any) (any, error) {
	whole, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	whole.SetManagedFields(nil)
	p := &packed{}
	p.ObjectMeta = metav1.ObjectMeta{
		Namespace:         whole.GetNamespace(),
		Name:              whole.GetName(),
		UID:               whole.GetUID(),
		ResourceVersion:   whole.GetResourceVersion(),
		DeletionTimestamp: whole.GetDeletionTimestamp(),
		Labels:            map[string]string{workload.AssignmentLabel: whole.GetLabels()[workload.AssignmentLabel]},
	}
	var err error
	p.json, err = json.Marshal(whole.Object)
	return p, err
}

func (p *packed) unpack() *unstructured.Unstructured {
	whole := &unstructured.Unstructured{}
	// What pack encoded decodes.
	_ = json.Unmarshal(p.json, &whole.Object)
	return whole
}
