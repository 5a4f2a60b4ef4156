// Package job runs the jobs of a target's Assignments on its cluster, and reports on them.
//
// Starting or stopping a job takes several requests, and the promises depend on their order. So decide
// returns one step at a time: apply carries it out and adds the answer to the snapshot, and decide looks again.
package job

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// StatusDelay gathers a job's changes into one write to kcp.
const StatusDelay = 200 * time.Millisecond

// Cluster is what the controller may do on the cluster.
type Cluster interface {
	Cached(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured
	CachedPods(ctx context.Context, namespace, assignment string) ([]corev1.Pod, error)

	Read(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error)
	List(ctx context.Context, resource schema.GroupVersionResource, namespace string, having labels.Set) ([]unstructured.Unstructured, error)
	ListPods(ctx context.Context, namespace, assignment string) ([]corev1.Pod, error)

	Create(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error)
	Update(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, subresources ...string) (*unstructured.Unstructured, error)
	Delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error
}

// Terms reads the hub's Lease.
type Terms interface {
	// Begin starts a live read, and returns a function that waits for the term.
	Begin(ctx context.Context) func() (string, error)
	// Last is what the latest read gave.
	Last() string
}

// Controller lists what the controller reads and writes. It alone writes the status of a job's Assignment.
type Controller struct {
	Kinds       kinds.Registry
	Owner       cluster.Owner
	Assignments *assignment.Store
	Terms       Terms
	Cluster     Cluster
	// Provide makes sure of the namespace, and of the dependencies and claims in it.
	Provide func(ctx context.Context, a *workload.Assignment, namespace string) error
	Clock   clock.PassiveClock
	// Queue is keyed by the name of the Assignment.
	Queue *controller.Queue[string]

	records controller.Map[string, *record]
}

// Reconcile carries out one Assignment.
func (c *Controller) Reconcile(ctx context.Context, name string) error {
	a := c.Assignments.Get(name)
	kind, isJob := c.KindOf(a)
	if !isJob {
		c.records.Delete(name)
		return nil
	}
	record := c.recordOf(name)
	s, err := c.gather(ctx, kind, a, record)
	for err == nil {
		p := decide(s)
		if p.step == nothing {
			return c.finish(ctx, s, p, record)
		}
		err = c.apply(ctx, s, p, record)
	}
	return c.reportError(ctx, s, record, err)
}

// KindOf returns the kind of an Assignment's job. It reports false for nil, and for any other object.
func (c *Controller) KindOf(a *workload.Assignment) (kinds.Kind, bool) {
	if a == nil {
		return nil, false
	}
	return c.Kinds.For(assignment.ResourceOf(a).GroupResource())
}

// Changed says that an Assignment's job, or one of its children or pods, has changed on the cluster.
func (c *Controller) Changed(name string) {
	c.Queue.AddAfter(name, StatusDelay)
}

// PodChanged notes a pod's failure at once, because a restart may delete the pod before the next reconcile.
func (c *Controller) PodChanged(pod *corev1.Pod) {
	name := cluster.AssignmentOf(pod)
	if _, isJob := c.KindOf(c.Assignments.Get(name)); isJob {
		c.recordOf(name).note(func(n *notes) { n.addFailure(pod) })
		c.Changed(name)
	}
}

// EventHappened notes an event of an Assignment's job, or of one of its children or pods.
func (c *Controller) EventHappened(name string, event *corev1.Event) {
	if kind, isJob := c.KindOf(c.Assignments.Get(name)); isJob {
		c.recordOf(name).note(func(n *notes) { n.addClusterEvent(kind, event, c.Clock.Now()) })
		c.Changed(name)
	}
}
