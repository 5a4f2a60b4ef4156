package sync

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
	"github.com/jobferry/jobferry/pkg/sync/internal/job"
	"github.com/jobferry/jobferry/pkg/sync/internal/object"
)

// router holds the controllers that carry out Assignments, and sends each Assignment to the right one.
type router struct {
	assignments *assignment.Store
	jobs        *job.Controller
	objects     *object.Controller
	orphans     *controller.Queue[string]
}

// ports are what those controllers use of the outside.
type ports struct {
	Owner types.UID
	// Namespace is the target's, in the compute workspace.
	Namespace string
	KCP       client.Client
	Terms     job.Terms
	Cluster   interface {
		job.Cluster
		object.Cluster
		CachedFor(assignment string) map[schema.GroupVersionResource][]metav1.Object
	}
	Provide     func(ctx context.Context, a *workload.Assignment, namespace string) error
	Undelivered func(a *workload.Assignment, namespace string) string
	Clock       clock.PassiveClock
	Driver      controller.Driver
}

func newRouter(p ports) *router {
	r := &router{assignments: assignment.NewStore(p.KCP, p.Namespace)}
	queue := func(name string, workers int, reconcile func(context.Context, string) error) *controller.Queue[string] {
		return controller.New(controller.Options[string]{Name: name, Workers: workers, Reconcile: reconcile, Group: r.groupOf, Driver: p.Driver})
	}
	owner := cluster.Owner(p.Owner)

	r.jobs = &job.Controller{
		Kinds: kinds.All(), Owner: owner, Assignments: r.assignments, Terms: p.Terms, Cluster: p.Cluster, Clock: p.Clock,
		Provide: p.Provide, Undelivered: p.Undelivered,
	}
	r.jobs.Queue = queue("assignment", 16, r.jobs.Reconcile)

	r.objects = &object.Controller{Owner: owner, Assignments: r.assignments, Cluster: p.Cluster, Clock: p.Clock, Provide: p.Provide, Undelivered: p.Undelivered}
	r.objects.Queue = queue("object", 4, r.objects.Reconcile)

	r.orphans = queue("orphan", 2, object.Orphans{Assignments: r.assignments, Cluster: p.Cluster}.Reconcile)
	return r
}

// groupOf lets workspaces take turns. Within one, what happens to a job that runs does not wait for those that are to start.
func (r *router) groupOf(name string) string {
	a := r.assignments.Get(name)
	switch {
	case a == nil:
		return ""
	case protocol.StateOf(a) == protocol.Starting:
		return a.Spec.Source.Workspace + " starting"
	default:
		return a.Spec.Source.Workspace
	}
}

// queueOf returns the queue of the controller that has the Assignment with this name.
func (r *router) queueOf(name string) *controller.Queue[string] {
	a := r.assignments.Get(name)
	if a == nil {
		return r.orphans
	}
	if r.jobs.Kinds.IsJob(a) {
		return r.jobs.Queue
	}
	return r.objects.Queue
}

// AssignmentChanged passes over the syncer's own writes.
func (r *router) AssignmentChanged(old, current *workload.Assignment) {
	name := cmp.Or(current, old).Name
	before, known := r.queueOf(name), r.assignments.Get(name)
	r.assignments.Observe(name, current)
	switch {
	case current == nil:
		// Its controller drops what it remembers.
		before.Add(name)
		r.orphans.Add(name)
	case old == nil || old.UID != current.UID || old.Generation != current.Generation:
		r.queueOf(name).Add(name)
	case known != nil && controller.Older(known.ResourceVersion, current.ResourceVersion):
		// A deposed syncer may have written a status that is out of date.
		r.ObjectChanged(name)
	}
}

// ObjectChanged takes the name of the Assignment of a synced object, or of one of its children.
func (r *router) ObjectChanged(name string) {
	r.queueOf(name).AddAfter(name, job.StatusDelay)
}

// PodChanged takes a pod of any Assignment, or of none.
func (r *router) PodChanged(pod *corev1.Pod) { r.jobs.PodChanged(pod) }
