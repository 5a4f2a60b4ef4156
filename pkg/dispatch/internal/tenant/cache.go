package tenant

import (
	"context"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Source is the part of kcp.Tenants that reads.
type Source interface {
	Get(resource schema.GroupVersionResource, key kcp.Key) (*unstructured.Unstructured, bool)
	GetInto(resource schema.GroupVersionResource, key kcp.Key, object runtime.Object) bool
	Metadata(resource schema.GroupVersionResource, key kcp.Key) *metav1.ObjectMeta
	SeemsEnded(resource schema.GroupVersionResource, key kcp.Key) bool
	Keys(resource schema.GroupVersionResource, within kcp.Key) []kcp.Key
	Controlled(resource schema.GroupVersionResource, controller kcp.Key) []kcp.Key
	Synced(workspace string, resources ...schema.GroupVersionResource) bool
	Whole(ctx context.Context, workspace string, resource schema.GroupVersionResource) bool
	ShardOf(workspace string) string
	Narrowing(workspace, resource string) kcp.Narrowing

	Read(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key) (*unstructured.Unstructured, error)
	ReadRecorded(ctx context.Context, url string, resource schema.GroupVersionResource, key kcp.Key) (*unstructured.Unstructured, error)
}

// Interest says which changes to an object matter to a reader.
type Interest bool

const (
	// Edits are the changes that Edited reports.
	Edits Interest = false
	// AnyChange includes those of the status.
	AnyChange Interest = true
)

// Cache reads tenants' objects, and wakes each reader when what it read changes.
type Cache struct {
	source Source
	// resourceOf finds the resource of a kind of job.
	resourceOf func(schema.GroupKind) (schema.GroupResource, bool)

	objects controller.Topics[reference]
	// workloads is keyed by the job that controls them.
	workloads controller.Topics[reference]
	// scheduled is keyed by the CronJob that controls the Jobs.
	scheduled controller.Topics[kcp.Key]
	// bindings is keyed by workspace.
	bindings controller.Topics[string]
	listings controller.Topic
}

type reference struct {
	resource schema.GroupResource
	key      kcp.Key
	interest Interest
}

// NewCache returns a Cache that must be told of every change and listing of its source.
func NewCache(source Source, resourceOf func(schema.GroupKind) (schema.GroupResource, bool)) *Cache {
	return &Cache{source: source, resourceOf: resourceOf}
}

// Changed wakes the readers of an object.
func (c *Cache) Changed(change kcp.Change) {
	interests := []Interest{AnyChange}
	edited := Edited(change.Old, change.New)
	if edited {
		interests = append(interests, Edits)
	}
	for _, interest := range interests {
		c.objects.Changed(reference{change.Resource.GroupResource(), change.Key, interest})
		if change.Resource != Workloads {
			continue
		}
		for _, version := range []*metav1.ObjectMeta{change.Old, change.New} {
			if job, owned := c.OwnerOf(change.Key, version); owned {
				c.workloads.Changed(reference{job.Resource, job.Key, interest})
			}
		}
	}
	for _, version := range []*metav1.ObjectMeta{change.Old, change.New} {
		if version == nil || change.Resource != kinds.Job().Resource() {
			continue
		}
		if owner := metav1.GetControllerOfNoCopy(version); owner != nil {
			c.scheduled.Changed(change.Key.Sibling(owner.Name))
		}
	}
	if edited && change.Resource == apisv1alpha1.SchemeGroupVersion.WithResource("apibindings") {
		c.bindings.Changed(change.Key.Workspace)
	}
}

// Listed wakes the readers that found a cache not filled yet.
func (c *Cache) Listed() { c.listings.Changed() }

// Metadata returns a cached object's, which must not be changed, or nil.
func (c *Cache) Metadata(r *controller.Reader, interest Interest, resource schema.GroupVersionResource, key kcp.Key) *metav1.ObjectMeta {
	c.objects.Subscribe(r, reference{resource.GroupResource(), key, interest})
	return c.source.Metadata(resource, key)
}

// Get returns a copy of a cached object, or nil.
func (c *Cache) Get(r *controller.Reader, resource schema.GroupVersionResource, key kcp.Key) *unstructured.Unstructured {
	c.objects.Subscribe(r, reference{resource.GroupResource(), key, AnyChange})
	object, _ := c.source.Get(resource, key)
	return object
}

// GetInto decodes a cached object into a Go type. It reports false if there is none, or it is malformed.
func (c *Cache) GetInto(r *controller.Reader, interest Interest, resource schema.GroupVersionResource, key kcp.Key, object runtime.Object) bool {
	c.objects.Subscribe(r, reference{resource.GroupResource(), key, interest})
	return c.source.GetInto(resource, key, object)
}

// Keys lists the cached objects within a workspace and namespace, either of which may be empty. No decision may use it.
func (c *Cache) Keys(resource schema.GroupVersionResource, within kcp.Key) []kcp.Key {
	return c.source.Keys(resource, within)
}

// ShardOf returns the URL of a workspace's shard, or "" until its binding is cached and the resources are listed there.
func (c *Cache) ShardOf(r *controller.Reader, workspace string, resources ...schema.GroupVersionResource) string {
	if shard := c.shardOf(workspace, resources); shard != "" {
		return shard
	}
	// Only those who wait subscribe. Once a cache is filled, it is emptied only by changes to its objects.
	c.bindings.Subscribe(r, workspace)
	c.listings.Subscribe(r)
	return c.shardOf(workspace, resources)
}

func (c *Cache) shardOf(workspace string, resources []schema.GroupVersionResource) string {
	if !c.source.Synced(workspace, resources...) {
		return ""
	}
	return c.source.ShardOf(workspace)
}

// Narrowing returns how a workspace narrows the claim on a resource of the core group.
func (c *Cache) Narrowing(r *controller.Reader, workspace, resource string) kcp.Narrowing {
	c.bindings.Subscribe(r, workspace)
	return c.source.Narrowing(workspace, resource)
}

// Accounts returns, by name, those of the pods' ServiceAccounts that an object's namespace has.
func (c *Cache) Accounts(r *controller.Reader, object kcp.Key, templates []*corev1.PodTemplateSpec) map[string]*corev1.ServiceAccount {
	accounts := map[string]*corev1.ServiceAccount{}
	for _, template := range templates {
		name, account := kinds.ServiceAccount(&template.Spec), &corev1.ServiceAccount{}
		if c.GetInto(r, AnyChange, ServiceAccounts, object.Sibling(name), account) {
			accounts[name] = account
		}
	}
	return accounts
}

// Read gets an object live. It returns a NotFound error only with proof.
func (c *Cache) Read(ctx context.Context, resource schema.GroupVersionResource, key kcp.Key) (*unstructured.Unstructured, error) {
	return c.source.Read(ctx, resource, key)
}

// Find returns an object with all its fields, or nil if it is gone or going. Absence from the cache stops
// nothing: while an Assignment lives, only a live read can show that its source is gone.
func (c *Cache) Find(ctx context.Context, r *controller.Reader, interest Interest, resource schema.GroupVersionResource, key kcp.Key, assignments []*workload.Assignment) (*unstructured.Unstructured, error) {
	cached := c.Metadata(r, interest, resource, key)
	// The cache can begin or cease to prune fields at any moment, so it is asked on both sides of the read.
	whole := cached != nil && c.source.Whole(ctx, key.Workspace, resource)
	object, _ := c.source.Get(resource, key)
	whole = whole && c.source.Whole(ctx, key.Workspace, resource)

	var uid types.UID
	if object != nil {
		uid = object.GetUID()
	}
	if Contradicts(uid, assignments) || object != nil && !whole {
		var err error
		object, err = c.source.ReadRecorded(ctx, recordedShard(assignments), resource, key)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if object != nil && object.GetUID() != uid {
			r.Poll()
		}
	}
	if object == nil || object.GetDeletionTimestamp() != nil {
		return nil, nil
	}
	return object, nil
}

// Contradicts reports whether an Assignment that may still run is of another object than the one with this UID.
func Contradicts(uid types.UID, assignments []*workload.Assignment) bool {
	return slices.ContainsFunc(assignments, func(a *workload.Assignment) bool {
		return !protocol.Retired(a) && a.Spec.Source.UID != uid
	})
}

// recordedShard returns the shard that the Assignments of one source record, or "".
func recordedShard(assignments []*workload.Assignment) string {
	for _, a := range assignments {
		if url := a.Annotations[workload.ShardAnnotation]; url != "" {
			return url
		}
	}
	return ""
}

// OwnerOf returns the job that controls a Workload, whose metadata may be nil.
func (c *Cache) OwnerOf(key kcp.Key, metadata *metav1.ObjectMeta) (JobKey, bool) {
	if metadata == nil {
		return JobKey{}, false
	}
	owner := metav1.GetControllerOfNoCopy(metadata)
	if owner == nil {
		return JobKey{}, false
	}
	resource, isJob := c.resourceOf(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	return JobKey{resource, key.Sibling(owner.Name)}, isJob
}

// Workloads returns the cached Workloads of the jobs that have had a key.
func (c *Cache) Workloads(r *controller.Reader, interest Interest, job JobKey) []*kueue.Workload {
	c.workloads.Subscribe(r, reference{job.Resource, job.Key, interest})
	var workloads []*kueue.Workload
	for _, key := range c.source.Controlled(Workloads, job.Key) {
		metadata := c.source.Metadata(Workloads, key)
		if owner, owned := c.OwnerOf(key, metadata); !owned || owner != job {
			continue
		}
		w := &kueue.Workload{}
		if !c.source.GetInto(Workloads, key, w) {
			// One that the tenant has made unreadable is outdated like any other, and is replaced.
			w = &kueue.Workload{ObjectMeta: *metadata}
		}
		workloads = append(workloads, w)
	}
	return workloads
}

// JobsOf returns the cached Jobs whose controller has the name of a CronJob. Any change to one of them wakes the reader.
func (c *Cache) JobsOf(r *controller.Reader, cronJob kcp.Key) []kcp.Key {
	c.scheduled.Subscribe(r, cronJob)
	return c.source.Controlled(kinds.Job().Resource(), cronJob)
}
