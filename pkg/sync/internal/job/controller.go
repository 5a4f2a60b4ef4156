// Package job runs the jobs of a target's Assignments on its cluster, and reports on them.
//
// Starting or stopping a job takes several requests, and the promises depend on their order. So decide
// returns one step at a time: apply carries it out and adds the answer to the snapshot, and decide looks again.
package job

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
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
	LastVersion(types.UID) *unstructured.Unstructured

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
	// Undelivered says why the copy of one of an Assignment's dependencies is out of date, or returns "".
	Undelivered func(a *workload.Assignment, namespace string) string
	// HoldStop says how much longer an Assignment's stop should wait for its logs to be opened. It may be nil.
	HoldStop func(*workload.Assignment) time.Duration
	Clock    clock.PassiveClock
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
	if c.HoldStop != nil {
		if wait := c.HoldStop(a); wait > 0 {
			c.Queue.AddAfter(name, wait)
			return nil
		}
	}
	record := c.recordOf(name)
	s, err := c.gather(ctx, kind, a, record)
	for err == nil {
		p := decide(s)
		if p.step == nothing {
			return c.finish(ctx, s, p, record)
		}
		err = c.apply(ctx, s, p)
	}
	return c.reportError(ctx, s, record, err)
}

// KindOf returns the kind of an Assignment's job. It reports false for nil, and for any other object.
func (c *Controller) KindOf(a *workload.Assignment) (kinds.Kind, bool) {
	if a == nil {
		return nil, false
	}
	return c.Kinds.Of(a)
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

// PodStrayed notes a pod that belongs to an Assignment's job, and does not say so in its labels. No quota counts it,
// and no stop would wait for it.
func (c *Controller) PodStrayed(name string, pod *corev1.Pod) {
	if a := c.Assignments.Get(name); a != nil && a.Spec.JobKind != nil && isLeftRunning(*pod) {
		c.recordOf(name).note(func(n *notes) { n.addStray(pod) })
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

// snapshot is all that decide looks at.
type snapshot struct {
	now   time.Time
	kind  kinds.Kind
	owner cluster.Owner
	// assignment is as kcp has it, and status as the steps so far have left it.
	assignment *workload.Assignment
	status     workload.AssignmentStatus
	namespace  string
	// manifest is the job as it is to be created, which is suspended. It is nil unless the job has yet to follow it.
	manifest *unstructured.Unstructured
	// admitted is the same for a job of a declared kind, for as long as that is meant to run.
	admitted *unstructured.Unstructured

	// job is nil while the cluster has none for this Assignment. jobIsNews is true until the status has taken it in.
	job       *unstructured.Unstructured
	jobIsNews bool
	// lastVersion is that of a declared kind's job which has just been deleted, or nil. An operator may delete a job as it ends.
	lastVersion *unstructured.Unstructured
	// child is what an autoscaler edits in the job's place, or nil.
	child *unstructured.Unstructured
	// cachedPods may lag. They can show that a run goes on, but never that it has stopped.
	cachedPods []corev1.Pod

	memory      memory
	notes       notes
	undelivered string

	// done is the steps that this reconcile has taken. The fields below hold their results.
	done     steps
	obstacle *cluster.Obstacle
	// term is the hub's. Until awaitTerm is done, it is only what an earlier read gave.
	term     string
	waitTerm func() (string, error)
	// discarded is what the cluster would drop from the job's children.
	discarded []string
	livePods  []corev1.Pod
	children  []unstructured.Unstructured
	denial    denial
}

// isOurs knows a job by its recorded UID, or by its labels until there is one.
func (s *snapshot) isOurs(job *unstructured.Unstructured) bool {
	if s.status.UID != "" {
		return job != nil && job.GetUID() == s.status.UID
	}
	return s.owner.Created(job, s.assignment.Name)
}

// isBehind reports whether the job has yet to follow the Assignment's latest spec.
func (s *snapshot) isBehind() bool {
	return s.job == nil || assignment.FollowedGeneration(s.job) < s.assignment.Generation
}

// remember takes in a version of the job that the cache may not have yet.
func (s *snapshot) remember(job *unstructured.Unstructured) {
	s.job = job
	s.memory.jobVersion = job.GetResourceVersion()
}

// gather returns a snapshot even after an error, so that the error can be reported.
func (c *Controller) gather(ctx context.Context, kind kinds.Kind, a *workload.Assignment, r *record) (*snapshot, error) {
	s := &snapshot{
		now:        c.Clock.Now(),
		kind:       kind,
		owner:      c.Owner,
		assignment: a,
		status:     a.Status,
		namespace:  c.Assignments.NamespaceOf(a),
		jobIsNews:  true,
		memory:     r.memory,
	}
	s.status.Message = ""
	// The record may be that of an earlier Assignment of this name.
	s.status.PodsReadyRun = max(s.status.PodsReadyRun, min(r.memory.podsReadyRun, a.Status.StartedRun))
	s.undelivered = c.Undelivered(a, s.namespace)
	if err := c.findJob(ctx, s); err != nil {
		return s, err
	}
	if err := c.checkFresh(ctx, s); err != nil {
		return s, err
	}
	var err error
	if s.cachedPods, err = c.Cluster.CachedPods(ctx, s.namespace, a.Name); err != nil {
		return s, err
	}
	s.notes = r.note(func(n *notes) {
		for i := range s.cachedPods {
			n.addFailure(&s.cachedPods[i])
		}
	})
	if protocol.Running(a) && (s.isBehind() || !protocol.Started(a)) {
		s.manifest, s.obstacle = manifestOf(kind, a, s.namespace, c.Owner)
	}
	if protocol.Running(a) && kind.Declared() != nil {
		s.admitted, _ = manifestOf(kind, a, s.namespace, c.Owner)
		if err := c.findChild(ctx, s); err != nil {
			return s, err
		}
	}
	if protocol.StateOf(a) == protocol.Starting {
		// The read begins after the Assignment was seen. So if it shows the Assignment's term, any later
		// leader will find the Assignment when it takes stock.
		s.term = c.Terms.Last()
		s.waitTerm = c.Terms.Begin(ctx)
	}
	return s, nil
}

// findJob trusts the cache only when that has caught up with the syncer's own writes.
func (c *Controller) findJob(ctx context.Context, s *snapshot) error {
	cached := c.Cluster.Cached(assignment.ResourceOf(s.assignment), s.namespace, s.assignment.Spec.Source.Name)
	if !s.isOurs(cached) {
		cached = nil
	}
	recorded := s.status.UID != ""
	switch {
	case s.status.Phase == workload.PhaseRemoved:
		s.job = cached
	case recorded && cached != nil && !controller.Older(cached.GetResourceVersion(), s.memory.jobVersion):
		s.job = cached
	case !recorded && s.assignment.Spec.State == workload.StateRunning:
		// The cached job may be one that the syncer has just deleted. If it exists, creating it will say so.
	default:
		return c.readJob(ctx, s)
	}
	return nil
}

func (c *Controller) readJob(ctx context.Context, s *snapshot) error {
	job, err := c.Cluster.Read(ctx, assignment.ResourceOf(s.assignment), s.namespace, s.assignment.Spec.Source.Name)
	if err != nil {
		return fmt.Errorf("reading the job on the cluster: %w", err)
	}
	s.job = nil
	s.jobIsNews = true
	if s.isOurs(job) {
		s.remember(job)
	} else if s.kind.Declared() != nil {
		s.lastVersion = c.Cluster.LastVersion(s.status.UID)
	}
	return nil
}

func (c *Controller) findChild(ctx context.Context, s *snapshot) (err error) {
	if s.job == nil {
		return nil
	}
	resource, name := s.kind.Declared().EditedChild(s.job)
	if name == "" {
		return nil
	}
	// Taking its labels off would hide it from the cache.
	if s.child = c.Cluster.Cached(resource, s.namespace, name); s.child == nil {
		if s.child, err = c.Cluster.Read(ctx, resource, s.namespace, name); err != nil {
			return fmt.Errorf("reading the job's %s: %w", resource.Resource, err)
		}
	}
	return nil
}

// checkFresh keeps a syncer with an old view, such as a deposed one, from stopping a later run.
func (c *Controller) checkFresh(ctx context.Context, s *snapshot) error {
	a := s.assignment
	if s.job == nil || protocol.Retired(a) || assignment.FollowedGeneration(s.job) <= a.Generation {
		return nil
	}
	live, err := c.Assignments.Read(ctx, a.Name)
	if err != nil {
		return err
	}
	if live != nil && live.Generation == a.Generation {
		// The view is right after all: kcp was restored from a backup.
		return nil
	}
	assignments := workload.GroupVersion.WithResource("assignments").GroupResource()
	return apierrors.NewConflict(assignments, a.Name, errors.New("the job follows a later generation"))
}

// manifestOf adds the labels by which the syncer finds the job's children and pods.
func manifestOf(kind kinds.Kind, a *workload.Assignment, namespace string, owner cluster.Owner) (*unstructured.Unstructured, *cluster.Obstacle) {
	if declared := kind.Declared(); declared != nil && declared.Unusable() != nil {
		return nil, cluster.Refusef("%v", declared.Unusable())
	}
	job, obstacle := assignment.Manifest(a, namespace, owner)
	if obstacle != nil {
		return nil, obstacle
	}
	for _, part := range kind.Parts(job) {
		assignment.Label(part.Job, a, owner)
		part.SetPodLabel(workload.AssignmentLabel, a.Name)
		part.SetPodLabel(workload.PodSetLabel, part.Name)
	}
	kind.SetSuspended(job, true)
	return job, nil
}

// record is what the syncer knows about an Assignment between reconciles. No promise depends on it.
type record struct {
	// memory is the reconcile's own.
	memory memory

	mu    sync.Mutex
	notes notes
}

type memory struct {
	// standInsFor is the job whose stand-ins have all been created.
	standInsFor types.UID
	// jobVersion is the latest resourceVersion of the job that the syncer has read or written.
	jobVersion string
	// haltedAt is when the job was first known to be suspended or gone.
	haltedAt time.Time
	// waitingSince is when the start first met an obstacle that will pass.
	waitingSince time.Time
	shortage     shortage
	// excessSince is when the run was first seen with too many pods, and endingSince when its stop first waited for a result.
	excessSince, endingSince time.Time
	lastReport               report
	// podsReadyRun is that of a report which was delayed. The pods may no longer be ready when it is made.
	podsReadyRun int32
}

// note changes the notes, and returns them as they then are.
func (r *record) note(change func(*notes)) notes {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.notes)
	return r.notes
}

func (c *Controller) recordOf(name string) *record {
	return controller.Ensure(&c.records, name, func() *record { return &record{} })
}
