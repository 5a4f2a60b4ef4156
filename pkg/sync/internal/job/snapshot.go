package job

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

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

	// job is nil while the cluster has none for this Assignment. jobIsNews is true until the status has taken it in.
	job       *unstructured.Unstructured
	jobIsNews bool
	// cachedPods may lag. They can show that a run goes on, but never that it has stopped.
	cachedPods []corev1.Pod

	memory memory
	notes  notes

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
	job, obstacle := assignment.Manifest(a, namespace, owner)
	if obstacle != nil {
		return nil, obstacle
	}
	for _, part := range kind.Parts(job) {
		assignment.Label(part.Job, a, owner)
		part.SetPodLabel(workload.AssignmentLabel, a.Name)
		part.SetPodLabel(workload.PodSetLabel, part.Name)
	}
	kinds.SetSuspended(job, true)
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
	// jobVersion is the latest resourceVersion of the job that the syncer has read or written.
	jobVersion string
	// haltedAt is when the job was first known to be suspended or gone.
	haltedAt time.Time
	// waitingSince is when the start first met an obstacle that will pass.
	waitingSince time.Time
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
