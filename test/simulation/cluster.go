package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Cluster is a physical cluster's API server.
type Cluster struct {
	Name string
	// UID is that of its SyncTarget, and Namespace holds its Assignments.
	UID       types.UID
	Namespace string
	// Reads counts the syncers' live reads.
	Reads int
	// StopTime, if not zero, is how long every pod takes to terminate.
	StopTime time.Duration

	world *World
	versions
	objects store[clusterKey, unstructured.Unstructured]
	pods    store[string, corev1.Pod]
	// unsynced holds the objects whose controller has been woken.
	unsynced map[clusterKey]bool

	objectWatchers []func(clusterKey, *unstructured.Unstructured)
	podWatchers    []func(string, *corev1.Pod)

	// syncer holds the syncers' Lease, which it last renewed at renewed.
	syncer  *syncerProcess
	renewed time.Time
}

type clusterKey struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func keyOf(resource schema.GroupVersionResource, object metav1.Object) clusterKey {
	return clusterKey{resource, object.GetNamespace(), object.GetName()}
}

// room is enough for all the quota, so that the quota is what a job waits for.
var room = sync.OnceValue(func() *workload.Capacity { return qt.Target("", qt.Nodes(1, "cpu=16 pods=110", "")).Capacity })

func newCluster(w *World, name string) *Cluster {
	uid := types.UID("target-" + name)
	c := &Cluster{Name: name, UID: uid, Namespace: protocol.TargetNamespace(name, uid), world: w, unsynced: map[clusterKey]bool{}}
	w.KCP.EditTarget(name, func(target *workload.SyncTarget) {
		target.ObjectMeta = metav1.ObjectMeta{Name: name, UID: uid, Finalizers: []string{workload.KeyPrefix + "hub"}}
		target.Spec.PodSecurity = workload.PodSecurityPrivileged
		target.Status.Capacity = room()
		target.Status.TakesResults = true
		target.Status.JobKinds = []workload.JobKindSupport{{Name: declaredName}}
		target.Status.Conditions = []metav1.Condition{{Type: workload.SyncTargetReady, Reason: "HeartbeatReceived"}}
	})
	return c
}

// Pods returns them all.
func (c *Cluster) Pods() (all []*corev1.Pod) {
	for _, pod := range c.pods.all() {
		all = append(all, pod)
	}
	return all
}

// shallowCopy copies as much of an object as the server itself changes.
func shallowCopy(object *unstructured.Unstructured) *unstructured.Unstructured {
	fields := maps.Clone(object.Object)
	fields["metadata"] = maps.Clone(tree.Object(fields, "metadata"))
	return &unstructured.Unstructured{Object: fields}
}

// set takes nil for an object that is gone, and wakes the controllers that the change concerns.
func (c *Cluster) set(key clusterKey, object *unstructured.Unstructured) {
	if object != nil {
		object.SetResourceVersion(c.next())
	}
	old := c.objects.set(key, object)
	c.world.note(func() string {
		if object == nil {
			return fmt.Sprintf("%s: %s %s is gone", c.Name, key.resource.Resource, key.name)
		}
		return fmt.Sprintf("%s: %s %s has suspend %t and the status %v", c.Name, key.resource.Resource, key.name, kindAt(key).Suspended(object), object.Object["status"])
	})
	for _, notify := range c.objectWatchers {
		notify(key, object)
	}
	c.wake(key)
	if parent, isChild := parentOf(key, cmp.Or(object, old)); isChild {
		c.wake(parent)
	}
}

func (c *Cluster) create(key clusterKey, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if c.objects.get(key) != nil {
		return nil, alreadyExists(key.name)
	}
	created := shallowCopy(object)
	created.SetUID(types.UID(c.Name + "-" + c.next()))
	c.set(key, created)
	return created, nil
}

func (c *Cluster) update(key clusterKey, object *unstructured.Unstructured, onlyStatus bool) (*unstructured.Unstructured, error) {
	stored := c.objects.get(key)
	if stored == nil {
		return nil, notFound(key.name)
	}
	if stored.GetResourceVersion() != object.GetResourceVersion() {
		return nil, conflict(key.name)
	}
	updated, status := shallowCopy(object), stored.Object["status"]
	if onlyStatus {
		updated, status = shallowCopy(stored), object.Object["status"]
	}
	updated.Object["status"] = status
	if kindAt(key).Suspended(updated) {
		c.world.checker.syncerStops(c, key, stored)
	}
	c.set(key, updated)
	return updated, nil
}

func (c *Cluster) delete(key clusterKey, uid types.UID) error {
	stored := c.objects.get(key)
	if stored == nil {
		return nil
	}
	if stored.GetUID() != uid {
		return conflict(key.name)
	}
	c.world.checker.syncerStops(c, key, stored)
	c.remove(key)
	return nil
}

// remove deletes an object. The garbage collector gets to its children and pods a little later.
func (c *Cluster) remove(key clusterKey) {
	uid := c.objects.get(key).GetUID()
	c.set(key, nil)
	c.world.after(c.world.upTo(2*time.Second), func() {
		for childKey, child := range c.objects.all() {
			if ownerOf(child) == uid {
				c.remove(childKey)
			}
		}
		for _, pod := range c.podsOfJob(uid) {
			c.terminate(pod)
		}
	})
}

// setPod takes nil for a pod that is gone.
func (c *Cluster) setPod(name string, pod *corev1.Pod) {
	known := cmp.Or(pod, c.pods.set(name, pod))
	c.world.note(func() string {
		if pod == nil {
			return fmt.Sprintf("%s: pod %s is gone", c.Name, name)
		}
		return fmt.Sprintf("%s: pod %s is %s, terminating %t", c.Name, name, pod.Status.Phase, pod.DeletionTimestamp != nil)
	})
	for _, notify := range c.podWatchers {
		notify(name, pod)
	}
	for _, kind := range []kinds.Kind{kinds.Job(), Declared()} {
		c.wake(clusterKey{kind.Resource(), known.Namespace, known.OwnerReferences[0].Name})
	}
}
