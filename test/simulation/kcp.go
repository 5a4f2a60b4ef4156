package simulation

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// KCP is the compute workspace and the tenants'.
type KCP struct {
	world *World
	versions
	// down lasts until the time that it holds.
	down time.Time

	assignments store[client.ObjectKey, workload.Assignment]
	targets     store[string, workload.SyncTarget]
	objects     store[objectKey, tenantObject]
	// Queues is the provider's configuration. After a change, call Reconfigure.
	Queues  queue.Config
	jobKind *jobkinds.Described
	// term is what the hub's Lease shows.
	term string

	// Each subscriber gets every later change.
	assignmentWatchers []func(old, current *workload.Assignment)
	targetWatchers     []func(old, current *workload.SyncTarget)
	objectWatchers     []func(objectKey, *tenantObject)
	jobKindWatchers    []func(*jobkinds.Described)
}

// The tenants' workspaces. Each has a ClusterQueue of that name, and they borrow from each other.
var teams = []string{"team-a", "team-b"}

// quota is each ClusterQueue's, in CPUs. Every pod requests one.
const quota = 2

func newKCP(w *World) *KCP {
	k := &KCP{world: w, Queues: queues(), jobKind: revisions()[0]}
	for _, team := range teams {
		k.Put(corev1.SchemeGroupVersion.WithResource("namespaces"), kcp.Key{Workspace: team, Name: metav1.NamespaceDefault}, map[string]any{})
		k.Put(kueue.SchemeGroupVersion.WithResource("localqueues"), InDefault(team, protocol.DefaultLocalQueue), map[string]any{
			"spec": map[string]any{"clusterQueue": team},
		})
	}
	return k
}

var queues = sync.OnceValue(func() queue.Config {
	objects := []any{qt.Flavor("default", "")}
	for _, team := range teams {
		objects = append(objects, qt.Queue(team, qt.In("all"), qt.Quota("default", fmt.Sprint("cpu=", quota)),
			qt.Reclaim(kueue.PreemptionPolicyAny), qt.Within(kueue.PreemptionPolicyLowerPriority)))
	}
	config := qt.Config(objects...)
	for i, clusterQueue := range config.ClusterQueues {
		policy.SetGranted(&config.ClusterQueues[i], []string{clusterQueue.Name})
	}
	return config
})

// Term returns that of the hub which leads.
func (k *KCP) Term() string { return k.term }

// Assignments returns them all, which must not be changed.
func (k *KCP) Assignments() (all []*workload.Assignment) {
	for _, a := range k.assignments.all() {
		all = append(all, a)
	}
	return all
}

// setAssignment takes nil for one that is gone.
func (k *KCP) setAssignment(key client.ObjectKey, a *workload.Assignment, by protocol.Writer) {
	if a != nil {
		a.ResourceVersion = k.next()
		// A server keeps whole seconds.
		a.Spec.RunSince = metav1.NewTime(a.Spec.RunSince.Truncate(time.Second))
	}
	old := k.assignments.set(key, a)
	k.world.note(func() string { return describeAssignment(key, a, by) })
	k.world.checker.assignmentChanged(old, a, by)
	for _, notify := range k.assignmentWatchers {
		notify(old, a)
	}
}

func describeAssignment(key client.ObjectKey, a *workload.Assignment, by protocol.Writer) string {
	if a == nil {
		return fmt.Sprintf("kcp: Assignment %s is gone", key)
	}
	stop := ptr.Deref(a.Spec.Stop, workload.Stop{})
	return fmt.Sprintf("kcp: by the %s, Assignment %s on %s is %s (generation %d, run %d of term %s, started %d, %s %s, last stop %q) %s", by,
		a.Name, a.Spec.Target, protocol.StateOf(a), a.Generation, a.Spec.Run, a.Spec.Term, a.Status.StartedRun, a.Status.Phase, a.Status.Outcome, stop.Reason, a.Status.Message)
}

// CreateAssignment is a hub's write.
func (k *KCP) CreateAssignment(a *workload.Assignment) (*workload.Assignment, error) {
	key := client.ObjectKeyFromObject(a)
	if k.assignments.get(key) != nil {
		return nil, alreadyExists(a.Name)
	}
	created := new(*a)
	created.UID = types.UID("assignment-" + k.next())
	created.Generation = 1
	k.setAssignment(key, created, protocol.Hub)
	return created, nil
}

// UpdateAssignment writes all but the status for a hub, and only the status for a syncer.
func (k *KCP) UpdateAssignment(a *workload.Assignment, by protocol.Writer) (*workload.Assignment, error) {
	key := client.ObjectKeyFromObject(a)
	stored := k.assignments.get(key)
	if stored == nil {
		return nil, notFound(a.Name)
	}
	if stored.ResourceVersion != a.ResourceVersion {
		return nil, conflict(a.Name)
	}
	updated := new(*stored)
	if by == protocol.Syncer {
		updated.Status = a.Status
	} else {
		updated.Spec, updated.Finalizers = a.Spec, a.Finalizers
		if !reflect.DeepEqual(&stored.Spec, &a.Spec) {
			updated.Generation++
		}
	}
	k.setAssignment(key, updated, by)
	if updated.DeletionTimestamp != nil && len(updated.Finalizers) == 0 {
		k.setAssignment(key, nil, by)
	}
	return updated, nil
}

func (k *KCP) deleteAssignment(key client.ObjectKey, uid types.UID) error {
	switch stored := k.assignments.get(key); {
	case stored == nil:
		return notFound(key.Name)
	case stored.UID != uid:
		return conflict(key.Name)
	case len(stored.Finalizers) == 0:
		k.setAssignment(key, nil, protocol.Hub)
	case stored.DeletionTimestamp == nil:
		deleting := new(*stored)
		deleting.DeletionTimestamp = new(metav1.NewTime(k.world.now))
		deleting.Generation++
		k.setAssignment(key, deleting, protocol.Hub)
	}
	return nil
}

// EditTarget changes a SyncTarget.
func (k *KCP) EditTarget(name string, edit func(*workload.SyncTarget)) {
	target := new(ptr.Deref(k.targets.get(name), workload.SyncTarget{}))
	edit(target)
	target.ResourceVersion = k.next()
	old := k.targets.set(name, target)
	for _, notify := range k.targetWatchers {
		notify(old, target)
	}
}

// computeClient is a process's client for the compute workspace. It has the methods that the controllers use.
type computeClient struct {
	client.Client
	link
}

func (c computeClient) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	k := c.world.KCP
	switch into := into.(type) {
	case *workload.Assignment:
		return c.read(func() error { return copyInto(into, k.assignments.get(key), key.Name) })
	case *workload.SyncTarget:
		return c.read(func() error { return copyInto(into, k.targets.get(key.Name), key.Name) })
	case *corev1.ConfigMap:
		into.Data = map[string]string{protocol.QueueingKey: "true"}
		return nil
	}
	return notFound(key.Name)
}

func copyInto[T any](into, stored *T, name string) error {
	if stored == nil {
		return notFound(name)
	}
	*into = *stored
	return nil
}

func (c computeClient) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	k := c.world.KCP
	switch into := into.(type) {
	case *kueue.ClusterQueueList:
		into.Items = k.Queues.ClusterQueues
	case *kueue.ResourceFlavorList:
		into.Items = k.Queues.Flavors
	case *kueue.WorkloadPriorityClassList:
		into.Items = []kueue.WorkloadPriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: highPriority}, Value: 1}}
	}
	return nil
}

// send writes an Assignment, and leaves in it what kcp answered.
func (c computeClient) send(object client.Object, serve func(*workload.Assignment) (*workload.Assignment, error)) error {
	a := object.(*workload.Assignment)
	sent := new(*a)
	stored, err := write(c.link, func() (*workload.Assignment, error) { return serve(sent) })
	if err == nil {
		*a = *stored
	}
	return err
}

func (c computeClient) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	return c.send(object, c.world.KCP.CreateAssignment)
}

func (c computeClient) Update(_ context.Context, object client.Object, _ ...client.UpdateOption) error {
	return c.send(object, func(a *workload.Assignment) (*workload.Assignment, error) {
		return c.world.KCP.UpdateAssignment(a, protocol.Hub)
	})
}

func (c computeClient) Delete(_ context.Context, object client.Object, _ ...client.DeleteOption) error {
	return c.send(object, func(a *workload.Assignment) (*workload.Assignment, error) {
		return a, c.world.KCP.deleteAssignment(client.ObjectKeyFromObject(a), a.UID)
	})
}

func (c computeClient) Status() client.SubResourceWriter { return statusClient{compute: c} }

type statusClient struct {
	client.SubResourceWriter
	compute computeClient
}

func (c statusClient) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	return c.compute.send(object, func(a *workload.Assignment) (*workload.Assignment, error) {
		return c.compute.world.KCP.UpdateAssignment(a, protocol.Syncer)
	})
}
