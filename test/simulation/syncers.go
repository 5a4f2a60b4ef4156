package simulation

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
)

// SyncerPorts is what a syncer may use.
type SyncerPorts struct {
	Owner types.UID
	// Namespace is the target's, in the compute workspace.
	Namespace string
	KCP       client.Client
	Terms     *Terms
	Cluster   *ClusterClient
	Clock     clock.PassiveClock
	Driver    controller.Driver
}

// Syncer is the syncer's controllers, by the handlers of their watches.
type Syncer interface {
	AssignmentChanged(old, current *workload.Assignment)
	ObjectChanged(assignment string)
	PodChanged(*corev1.Pod)
}

type syncerProcess struct {
	*process
	Syncer
	assignments *watch
	client      *ClusterClient
}

// electSyncer sends the leading syncer's heartbeat, or replaces one that has lost its Lease on the cluster.
func (c *Cluster) electSyncer() {
	w := c.world
	if w.programs.NewSyncer == nil {
		w.renew(c.Namespace, protocol.HeartbeatLease)
		return
	}
	s := c.syncer
	switch {
	case s != nil && !s.dead && !w.now.Before(s.paused):
		c.renewed = w.now
	case s != nil && w.now.Sub(c.renewed) < leaseDuration:
		return
	case w.now.Before(w.KCP.down):
		// A new syncer would wait for kcp.
		return
	default:
		c.startSyncer()
	}
	if c.syncer.reachesKCP() {
		w.renew(c.Namespace, protocol.HeartbeatLease)
	}
}

func (c *Cluster) startSyncer() {
	w := c.world
	if c.syncer != nil {
		w.depose(c.syncer.process)
	}
	p := w.newProcess("syncer-" + c.Name)
	toKCP := link{p, true}
	s := &syncerProcess{process: p, assignments: &watch{link: toKCP}, client: newClusterClient(c, p)}
	s.Syncer = w.programs.NewSyncer(SyncerPorts{
		Owner: c.UID, Namespace: c.Namespace, KCP: computeClient{link: toKCP}, Terms: &Terms{link: toKCP}, Cluster: s.client, Clock: w, Driver: p,
	})
	c.syncer, c.renewed = s, w.now
	w.note(func() string { return p.name + " leads" })

	s.client.watch(s.Syncer)
	for key, a := range w.KCP.assignments.all() {
		if key.Namespace == c.Namespace {
			s.AssignmentChanged(nil, a)
		}
	}
	w.KCP.assignmentWatchers = append(w.KCP.assignmentWatchers, func(old, current *workload.Assignment) {
		if cmp.Or(current, old).Namespace == c.Namespace {
			s.assignments.send(func() { s.AssignmentChanged(old, current) })
		}
	})
}

// Terms is a syncer's way to the hub's Lease.
type Terms struct {
	link link
	last string
}

// Begin reads the Lease either at once or when the answer is needed. A real read falls somewhere between the two.
func (t *Terms) Begin(context.Context) func() (string, error) {
	read := func() (term string, err error) {
		err = t.link.read(func() error {
			term = t.link.world.KCP.term
			return nil
		})
		t.last = cmp.Or(term, t.last)
		return term, err
	}
	if t.link.world.oneIn(2) {
		return read
	}
	term, err := read()
	return func() (string, error) { return term, err }
}

// Last is what the latest read gave.
func (t *Terms) Last() string { return t.last }

// ClusterClient is one syncer's caches of its cluster, and its way to it.
type ClusterClient struct {
	cluster *Cluster
	link    link

	objectWatch, podWatch *watch
	objects               store[clusterKey, unstructured.Unstructured]
	pods                  store[string, corev1.Pod]
}

func newClusterClient(c *Cluster, p *process) *ClusterClient {
	toCluster := link{process: p}
	return &ClusterClient{cluster: c, link: toCluster, objectWatch: &watch{link: toCluster}, podWatch: &watch{link: toCluster}}
}

func (cc *ClusterClient) watch(s Syncer) {
	c := cc.cluster
	objectChanged := func(key clusterKey, object *unstructured.Unstructured) {
		cc.objectWatch.send(func() { s.ObjectChanged(assignmentOf(cmp.Or(object, cc.objects.set(key, object)))) })
	}
	// A syncer starts work once its pods are listed, but does not wait for the other objects.
	for key, object := range c.objects.all() {
		objectChanged(key, object)
	}
	for name, pod := range c.pods.all() {
		cc.pods.set(name, pod)
	}
	c.objectWatchers = append(c.objectWatchers, objectChanged)
	c.podWatchers = append(c.podWatchers, func(name string, pod *corev1.Pod) {
		cc.podWatch.send(func() { s.PodChanged(cmp.Or(pod, cc.pods.set(name, pod))) })
	})
}

func assignmentOf(object *unstructured.Unstructured) string {
	name, _ := tree.Object(object.Object, "metadata", "labels")[workload.AssignmentLabel].(string)
	return name
}

func podsOf(pods *store[string, corev1.Pod], assignment string) (found []corev1.Pod) {
	for _, pod := range pods.all() {
		if pod.Labels[workload.AssignmentLabel] == assignment {
			found = append(found, *pod)
		}
	}
	return found
}

// The methods below are those of the syncer's own client of its cluster.

func (cc *ClusterClient) Cached(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	return cc.objects.get(clusterKey{resource, namespace, name})
}

func (*ClusterClient) LastVersion(types.UID) *unstructured.Unstructured { return nil }

func (cc *ClusterClient) CachedPods(_ context.Context, _, assignment string) ([]corev1.Pod, error) {
	return podsOf(&cc.pods, assignment), nil
}

func (cc *ClusterClient) CachedFor(assignment string) map[schema.GroupVersionResource][]metav1.Object {
	// One resource at a time, because the order of a map would differ between runs. Each deletion brings another call.
	for key, object := range cc.objects.all() {
		if assignmentOf(object) == assignment {
			return map[schema.GroupVersionResource][]metav1.Object{key.resource: {object}}
		}
	}
	return nil
}

// read counts the request.
func (cc *ClusterClient) read(serve func()) error {
	cc.cluster.Reads++
	return cc.link.read(func() error { serve(); return nil })
}

func (cc *ClusterClient) Read(_ context.Context, resource schema.GroupVersionResource, namespace, name string) (object *unstructured.Unstructured, err error) {
	err = cc.read(func() { object = cc.cluster.objects.get(clusterKey{resource, namespace, name}) })
	return object, err
}

func (cc *ClusterClient) List(_ context.Context, resource schema.GroupVersionResource, _ string, having labels.Set) (found []unstructured.Unstructured, err error) {
	err = cc.read(func() {
		for key, object := range cc.cluster.objects.all() {
			if key.resource == resource && assignmentOf(object) == having[workload.AssignmentLabel] {
				found = append(found, *object)
			}
		}
	})
	return found, err
}

func (cc *ClusterClient) ListPods(_ context.Context, _, assignment string) (found []corev1.Pod, err error) {
	err = cc.read(func() { found = podsOf(&cc.cluster.pods, assignment) })
	return found, err
}

func (cc *ClusterClient) Create(_ context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	if len(dryRun) > 0 {
		return object, nil
	}
	return write(cc.link, func() (*unstructured.Unstructured, error) { return cc.cluster.create(keyOf(resource, object), object) })
}

func (cc *ClusterClient) Update(_ context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, subresources ...string) (*unstructured.Unstructured, error) {
	sent := shallowCopy(object)
	return write(cc.link, func() (*unstructured.Unstructured, error) {
		return cc.cluster.update(keyOf(resource, sent), sent, len(subresources) > 0)
	})
}

func (cc *ClusterClient) Apply(context.Context, schema.GroupVersionResource, *unstructured.Unstructured, ...string) (*unstructured.Unstructured, error) {
	return nil, apierrors.NewBadRequest("the simulated cluster has only jobs")
}

func (cc *ClusterClient) Delete(_ context.Context, resource schema.GroupVersionResource, object metav1.Object) error {
	_, err := write(cc.link, func() (none struct{}, err error) {
		return none, cc.cluster.delete(keyOf(resource, object), object.GetUID())
	})
	return err
}
