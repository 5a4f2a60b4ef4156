package sync

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/notify"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// pass is one reconciliation of one Assignment. Its steps change status, and commit writes it.
type pass struct {
	*syncer
	memory *memory

	// assignment is as kcp has it, and is not changed.
	assignment *workload.Assignment
	status     *workload.AssignmentStatus

	// kind is nil for an object that is not a job.
	kind      kinds.Kind
	resource  schema.GroupVersionResource
	namespace string
	// job is nil while the cluster has none for this Assignment.
	job *unstructured.Unstructured
}

func (s *syncer) reconcileAssignment(ctx context.Context, name string) error {
	memory := s.memoryOf(name)
	assignment := memory.latest(s.compute, name)
	if assignment == nil {
		s.forget(name)
		return s.removeOrphans(ctx, name)
	}

	source := assignment.Spec.Source
	p := &pass{
		syncer:     s,
		memory:     memory,
		assignment: assignment,
		status:     assignment.Status.DeepCopy(),
		resource:   schema.GroupVersionResource{Group: source.Group, Version: source.Version, Resource: source.Resource},
		namespace:  s.namespaceOf(assignment),
	}
	p.status.Message = ""

	err := p.reconcile(ctx)
	if apierrors.IsConflict(err) {
		return err
	}
	if err != nil {
		// The phase answers no newer generation than before, but the user learns of the error.
		refusal := p.status.Refusal
		p.status = p.assignment.Status.DeepCopy()
		p.status.Message, p.status.Refusal = text.Shorten(err.Error()), refusal
	} else {
		p.status.ObservedGeneration = assignment.Generation
	}
	memory.report(p.status)
	return errors.Join(err, p.commit(ctx))
}

func (p *pass) reconcile(ctx context.Context) error {
	var isJob bool
	if p.kind, isJob = kinds.For(p.resource.GroupResource()); !isJob {
		return p.reconcileObject(ctx)
	}
	if p.status.Phase == workload.PhaseRemoved {
		return p.removeLateJob(ctx)
	}
	if err := p.findJob(ctx); err != nil {
		return err
	}

	spec := &p.assignment.Spec
	if spec.State == workload.StateRemoved || spec.State == workload.StateAbandoned {
		return p.remove(ctx)
	}
	if err := p.checkFresh(ctx); err != nil {
		return err
	}
	if err := p.observe(ctx); err != nil {
		return err
	}
	switch {
	case p.status.Outcome != "" || spec.State != workload.StateRunning || p.runRefused():
		return p.stop(ctx)
	case p.status.StartedRun < spec.Run:
		return p.start(ctx)
	default:
		return p.keepRunning(ctx)
	}
}

// checkFresh keeps a syncer with an old view, such as a deposed one, from stopping a later run.
func (p *pass) checkFresh(ctx context.Context) error {
	if p.job == nil || followedGeneration(p.job) <= p.assignment.Generation {
		return nil
	}
	// The view is right after all if kcp was restored from a backup.
	var live workload.Assignment
	if err := p.compute.live.Get(ctx, p.compute.key(p.assignment.Name), &live); err != nil || live.Generation == p.assignment.Generation {
		return err
	}
	return apierrors.NewConflict(workload.GroupVersion.WithResource("assignments").GroupResource(), live.Name, errors.New("the job follows a later generation"))
}

// findJob sets p.job. It trusts the cache only when that has caught up with the syncer's own writes.
func (p *pass) findJob(ctx context.Context) error {
	job := p.cluster.cached(p.resource, p.namespace, p.assignment.Spec.Source.Name)
	// A job that is not recorded may be one that the syncer has just deleted.
	if p.status.UID != "" && p.isOurs(job) && !notify.Older(job.GetResourceVersion(), p.memory.objectVersion) {
		p.job = job
		return nil
	}
	if p.status.UID == "" && p.assignment.Spec.State == workload.StateRunning {
		// If it exists after all, creating it will say so.
		return nil
	}
	return p.readJob(ctx)
}

func (p *pass) readJob(ctx context.Context) error {
	job, err := p.cluster.read(ctx, p.resource, p.namespace, p.assignment.Spec.Source.Name)
	if err != nil {
		return fmt.Errorf("reading the job on the cluster: %w", err)
	}
	if p.job = nil; p.isOurs(job) {
		p.remember(job)
	}
	return nil
}

// isOurs knows a job by its recorded UID, or by its labels until there is one.
func (p *pass) isOurs(job *unstructured.Unstructured) bool {
	if job == nil {
		return false
	}
	if p.status.UID != "" {
		return job.GetUID() == p.status.UID
	}
	return p.cluster.owns(job) && job.GetLabels()[workload.AssignmentLabel] == p.assignment.Name
}

func (p *pass) remember(job *unstructured.Unstructured) {
	p.job, p.memory.objectVersion = job, job.GetResourceVersion()
}

// observe copies into the status what the job's own says.
func (p *pass) observe(ctx context.Context) error {
	if p.status.UID == "" {
		return nil
	}
	if p.job != nil {
		if err := p.observeJob(ctx); err != nil {
			return err
		}
	}
	if p.status.Outcome == "" && (p.job == nil || p.job.GetDeletionTimestamp() != nil) {
		p.status.Outcome = workload.OutcomeLost
	}
	return nil
}

func (p *pass) observeJob(ctx context.Context) error {
	progress, err := p.kind.Progress(p.job)
	if err != nil {
		return err
	}
	pods, err := p.cachedPods(ctx)
	if err != nil {
		return err
	}
	for i := range pods {
		p.memory.noteFailure(&pods[i])
	}
	for podSet, count := range countUnfinished(pods) {
		if needed, known := progress.NeededPods[podSet]; known {
			progress.NeededPods[podSet] = max(needed, count)
		}
	}

	// A job that has yet to follow the Assignment may be about to grow.
	if !kinds.Suspended(p.job) && followedGeneration(p.job) >= p.assignment.Generation {
		p.status.NeededPods = progress.NeededPods
	}
	if p.status.Outcome == "" {
		p.status.Outcome = progress.Outcome
	}
	if progress.PodsReady && !kinds.Suspended(p.job) {
		p.status.PodsReadyRun = p.status.StartedRun
	}
	if status, _ := p.job.Object["status"].(map[string]any); len(status) > 0 {
		encoded, err := json.Marshal(status)
		p.status.ObjectStatus = &runtime.RawExtension{Raw: encoded}
		return err
	}
	return nil
}

func (p *pass) runRefused() bool {
	return p.status.Refusal != nil && p.status.Refusal.Run == p.assignment.Spec.Run
}

// commit writes the status if it changed. The write fails if the hub changed the Assignment meanwhile.
func (p *pass) commit(ctx context.Context) error {
	if equality.Semantic.DeepEqual(p.status, &p.assignment.Status) {
		return nil
	}
	updated := p.assignment.DeepCopy()
	p.status.DeepCopyInto(&updated.Status)
	if err := p.compute.live.Status().Update(ctx, updated); err != nil {
		return fmt.Errorf("reporting status: %w", err)
	}
	p.assignment = updated
	p.memory.noteWritten(p.compute, updated)
	return nil
}
