package simulation

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

type objectKey struct {
	resource schema.GroupVersionResource
	kcp.Key
}

// tenantObject is one version of an object in a tenant's workspace. The controllers get it without a copy.
type tenantObject struct {
	metadata metav1.ObjectMeta
	content  *unstructured.Unstructured
}

// InDefault returns the key of an object in a workspace's namespace default.
func InDefault(workspace, name string) kcp.Key {
	return kcp.Key{Workspace: workspace, Namespace: metav1.NamespaceDefault, Name: name}
}

// Put creates an object in a tenant's workspace, in place of any other of that name, and returns its UID.
func (k *KCP) Put(resource schema.GroupVersionResource, key kcp.Key, content map[string]any) types.UID {
	given := unstructured.Unstructured{Object: content}
	metadata := metav1.ObjectMeta{
		Namespace:         key.Namespace,
		Name:              key.Name,
		UID:               types.UID("uid-" + k.next()),
		Generation:        1,
		CreationTimestamp: metav1.NewTime(k.world.now.Truncate(time.Second)),
		Labels:            given.GetLabels(),
		OwnerReferences:   given.GetOwnerReferences(),
		Annotations:       labels.Merge(given.GetAnnotations(), labels.Set{logicalcluster.AnnotationKey: key.Workspace}),
	}
	k.setObject(objectKey{resource, key}, metadata, content)
	return metadata.UID
}

// Get returns an object of a tenant's, which must not be changed, or nil.
func (k *KCP) Get(resource schema.GroupVersionResource, key kcp.Key) *unstructured.Unstructured {
	return ptr.Deref(k.objects.get(objectKey{resource, key}), tenantObject{}).content
}

// Delete deletes an object of a tenant's.
func (k *KCP) Delete(resource schema.GroupVersionResource, key kcp.Key) {
	k.world.note(func() string { return fmt.Sprintf("kcp: %s %s is deleted", resource.Resource, key) })
	k.publish(objectKey{resource, key}, nil)
}

func (k *KCP) setObject(key objectKey, metadata metav1.ObjectMeta, fields map[string]any) {
	metadata.ResourceVersion = k.next()
	content := &unstructured.Unstructured{Object: maps.Clone(fields)}
	content.Object["metadata"] = map[string]any{
		"namespace":         metadata.Namespace,
		"name":              metadata.Name,
		"uid":               string(metadata.UID),
		"generation":        metadata.Generation,
		"resourceVersion":   metadata.ResourceVersion,
		"creationTimestamp": metadata.CreationTimestamp.Format(time.RFC3339),
	}
	content.SetLabels(metadata.Labels)
	content.SetOwnerReferences(metadata.OwnerReferences)
	content.SetAnnotations(metadata.Annotations)
	k.publish(key, &tenantObject{metadata, content})
}

func (k *KCP) publish(key objectKey, object *tenantObject) {
	k.objects.set(key, object)
	for _, notify := range k.objectWatchers {
		notify(key, object)
	}
}

// patch understands the two patches that the hub sends: one that merges annotations and spec, and one that replaces the
// status, of any version or of one.
func (k *KCP) patch(key objectKey, patchType types.PatchType, patch []byte) (*tenantObject, error) {
	stored := k.objects.get(key)
	if stored == nil {
		return nil, notFound(key.Name)
	}
	metadata, fields := stored.metadata, maps.Clone(stored.content.Object)
	var uid any
	if patchType == types.JSONPatchType {
		var operations []any
		utilruntime.Must(kubejson.Unmarshal(patch, &operations))
		uid = operations[0].(map[string]any)["value"]
		fields["status"] = operations[1].(map[string]any)["value"]
		if len(operations) > 2 && operations[2].(map[string]any)["value"] != metadata.ResourceVersion {
			return nil, conflict(key.Name)
		}
	} else {
		var changes map[string]any
		utilruntime.Must(kubejson.Unmarshal(patch, &changes))
		uid = tree.Object(changes, "metadata")["uid"]
		metadata.Annotations = mergeAnnotations(metadata.Annotations, tree.Object(changes, "metadata", "annotations"))
		if spec := tree.Object(changes, "spec"); spec != nil {
			merged := maps.Clone(tree.Object(fields, "spec"))
			maps.Copy(merged, spec)
			fields["spec"] = merged
			metadata.Generation++
		}
	}
	if uid != string(metadata.UID) {
		return nil, conflict(key.Name)
	}
	k.world.note(func() string {
		return fmt.Sprintf("kcp: %s %s is patched with %s", key.resource.Resource, key.Key, patch)
	})
	k.setObject(key, metadata, fields)
	return k.objects.get(key), nil
}

func mergeAnnotations(annotations map[string]string, changes map[string]any) map[string]string {
	annotations = maps.Clone(annotations)
	for name, value := range changes {
		delete(annotations, name)
		if text, isSet := value.(string); isSet {
			annotations[name] = text
		}
	}
	return annotations
}

// Tenants is one hub's cache of the tenants' workspaces, and its way to them. It stands in for kcp.Tenants.
// It stores no Workloads or events, as no promise depends on them.
type Tenants struct {
	watch *watch
	cache store[objectKey, tenantObject]
	// forgotten holds the objects that a fault has taken out of the cache.
	forgotten store[objectKey, tenantObject]
	// changed is nil while the hub stands by.
	changed func(kcp.Change)
}

func newTenants(p *process) *Tenants {
	t := &Tenants{watch: &watch{link: link{p, true}}}
	k := p.world.KCP
	for key, object := range k.objects.all() {
		t.cache.set(key, object)
	}
	k.objectWatchers = append(k.objectWatchers, func(key objectKey, object *tenantObject) {
		t.watch.send(func() { t.put(key, object) })
	})
	return t
}

// put takes nil for an object that is gone.
func (t *Tenants) put(key objectKey, object *tenantObject) {
	t.forgotten.set(key, nil)
	old := t.cache.get(key)
	if old != nil && object != nil && !controller.Older(old.metadata.ResourceVersion, object.metadata.ResourceVersion) {
		return
	}
	t.cache.set(key, object)
	if t.changed != nil && old != object {
		t.changed(kcp.Change{Resource: key.resource, Key: key.Key, Old: old.meta(), New: object.meta()})
	}
}

func (o *tenantObject) meta() *metav1.ObjectMeta {
	if o == nil {
		return nil
	}
	return &o.metadata
}

// forget drops the jobs from the cache for a while, as when their shard leaves an endpoint slice.
func (t *Tenants) forget(duration time.Duration) {
	for key, object := range t.cache.all() {
		if _, isJob := allKinds().For(key.resource.GroupResource()); isJob {
			t.put(key, nil)
			t.forgotten.set(key, object)
		}
	}
	t.watch.do(duration, func() {
		for key, object := range t.forgotten.all() {
			t.put(key, object)
		}
	})
}

// The methods below are those of kcp.Tenants.

func (t *Tenants) Get(resource schema.GroupVersionResource, key kcp.Key) (*unstructured.Unstructured, bool) {
	object := ptr.Deref(t.cache.get(objectKey{resource, key}), tenantObject{}).content
	return object, object != nil
}

func (t *Tenants) GetInto(resource schema.GroupVersionResource, key kcp.Key, into runtime.Object) bool {
	object := t.cache.get(objectKey{resource, key})
	localQueue, isLocalQueue := into.(*kueue.LocalQueue)
	if object == nil || !isLocalQueue {
		return false
	}
	localQueue.ObjectMeta = object.metadata
	localQueue.Spec.ClusterQueue = kueue.ClusterQueueReference(tree.Object(object.content.Object, "spec")["clusterQueue"].(string))
	return true
}

func (t *Tenants) Metadata(resource schema.GroupVersionResource, key kcp.Key) *metav1.ObjectMeta {
	return t.cache.get(objectKey{resource, key}).meta()
}

// SeemsEnded is often wrong, as any answer must be safe.
func (t *Tenants) SeemsEnded(resource schema.GroupVersionResource, key kcp.Key) bool {
	object, _ := t.Get(resource, key)
	return object != nil && object.Object["status"] != nil
}

func (t *Tenants) Keys(resource schema.GroupVersionResource, within kcp.Key) (keys []kcp.Key) {
	for key := range t.cache.all() {
		inWorkspace := within.Workspace == "" || within.Workspace == key.Workspace
		if key.resource == resource && inWorkspace {
			keys = append(keys, key.Key)
		}
	}
	return keys
}

func (t *Tenants) Controlled(resource schema.GroupVersionResource, controller kcp.Key) (keys []kcp.Key) {
	for key, object := range t.cache.all() {
		owner := metav1.GetControllerOfNoCopy(&object.metadata)
		if key.resource == resource && owner != nil && key.Sibling(owner.Name) == controller {
			keys = append(keys, key.Key)
		}
	}
	return keys
}

func (*Tenants) Synced(string, ...schema.GroupVersionResource) bool              { return true }
func (*Tenants) Whole(context.Context, string, schema.GroupVersionResource) bool { return true }
func (*Tenants) ShardOf(string) string                                           { return "https://shard" }
func (*Tenants) Narrowing(_, _ string) kcp.Narrowing                             { return kcp.Narrowing{} }
func (*Tenants) Watch(kcp.Watch)                                                 {}
func (*Tenants) CreateEvent(context.Context, string, *corev1.Event) error        { return nil }

func (t *Tenants) Create(_ context.Context, resource schema.GroupVersionResource, workspace string, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if resource != kinds.Job().Resource() {
		return nil, alreadyExists(object.GetName())
	}
	return write(t.watch.link, func() (*unstructured.Unstructured, error) {
		return object, t.watch.world.KCP.createJob(InDefault(workspace, object.GetName()), object)
	})
}

func (t *Tenants) Read(_ context.Context, resource schema.GroupVersionResource, key kcp.Key) (object *unstructured.Unstructured, err error) {
	err = t.watch.read(func() error {
		if object = t.watch.world.KCP.Get(resource, key); object == nil {
			return notFound(key.Name)
		}
		return nil
	})
	return object, err
}

func (t *Tenants) ReadRecorded(ctx context.Context, _ string, resource schema.GroupVersionResource, key kcp.Key) (*unstructured.Unstructured, error) {
	return t.Read(ctx, resource, key)
}

func (t *Tenants) Patch(_ context.Context, resource schema.GroupVersionResource, key kcp.Key, patchType types.PatchType, patch []byte, _ ...string) error {
	id := objectKey{resource, key}
	patched, err := write(t.watch.link, func() (*tenantObject, error) { return t.watch.world.KCP.patch(id, patchType, patch) })
	if cached := t.cache.get(id); err == nil && cached != nil && cached.metadata.UID == patched.metadata.UID {
		t.put(id, patched)
	}
	return err
}

func (t *Tenants) Delete(_ context.Context, resource schema.GroupVersionResource, key kcp.Key, preconditions metav1.Preconditions) error {
	k := t.watch.world.KCP
	_, err := write(t.watch.link, func() (none struct{}, err error) {
		stored := k.Get(resource, key)
		if stored == nil {
			return none, nil
		}
		isSame := stored.GetUID() == ptr.Deref(preconditions.UID, stored.GetUID())
		if !isSame || stored.GetResourceVersion() != ptr.Deref(preconditions.ResourceVersion, stored.GetResourceVersion()) {
			return none, conflict(key.Name)
		}
		k.Delete(resource, key)
		return none, nil
	})
	return err
}

// epoch stands in for kcp.Epoch. It holds the resourceVersion that kcp had reached when it began.
type epoch string

func (e epoch) Wrote(_ context.Context, _ schema.GroupVersionResource, object metav1.Object) bool {
	return controller.Older(string(e), object.GetResourceVersion())
}
