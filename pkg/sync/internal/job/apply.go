package job

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	kschema "github.com/jobferry/jobferry/pkg/schema"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// apply takes a plan's step, and leaves in the snapshot what came of it. An obstacle is such a result, and no error.
func (c *Controller) apply(ctx context.Context, s *snapshot, p plan) error {
	s.status = p.status
	s.memory = p.memory
	s.jobIsNews = false
	s.done |= steps(p.step)
	err := c.take(ctx, s, p)
	s.now = c.Clock.Now()
	if err == nil {
		// The step may have read a newer job.
		return c.checkFresh(ctx, s)
	}

	const mayBeRefused = steps(provide | create | tryChildren | handOver | reset | resume)
	if obstacle := cluster.ObstacleOf(err); obstacle != nil && mayBeRefused.has(p.step) {
		s.obstacle = obstacle
		return nil
	}
	return err
}

func (c *Controller) take(ctx context.Context, s *snapshot, p plan) (err error) {
	switch p.step {
	case awaitTerm:
		s.term, err = s.waitTerm()
		return err
	case provide:
		return c.Provide(ctx, s.assignment, s.namespace)
	case create:
		return c.create(ctx, s, p.job)
	case tryChildren:
		return c.tryChildren(ctx, s)
	case handOver:
		return c.handOver(ctx, s, p.handover)
	case recordStart:
		return c.recordStart(ctx, s, p.status)
	case readChildren:
		return c.readChildren(ctx, s)
	case reset:
		return c.reset(ctx, s, p.resets)
	case resume:
		return c.update(ctx, s, p.job)
	case suspend:
		return c.suspend(ctx, s, p.job)
	case deleteJob:
		return c.deleteJob(ctx, s)
	case readRemains:
		return c.readRemains(ctx, s)
	case tryDue:
		return c.tryDue(ctx, s, p.due)
	case deleteRemains:
		return c.deleteRemains(ctx, s)
	case deleteStrays:
		return c.deleteStrays(ctx, s)
	default:
		return p.err
	}
}

// finish reports a status that answers the Assignment's generation.
func (c *Controller) finish(ctx context.Context, s *snapshot, p plan, r *record) error {
	r.memory = p.memory
	if p.wakeIn > 0 {
		c.Queue.AddAfter(s.assignment.Name, p.wakeIn)
	}
	p.status.ObservedGeneration = s.assignment.Generation
	status := s.notes.addedTo(p.status)
	if delay := s.delayOf(status); delay > 0 {
		r.memory.podsReadyRun = status.PodsReadyRun
		c.Queue.AddAfter(s.assignment.Name, delay)
	} else if !protocol.SameStatus(status, s.assignment.Status) {
		if err := c.report(ctx, s, status); err != nil {
			return err
		}
		r.memory.lastReport = s.newReport()
	}
	r.note(func(n *notes) { n.dropStrays(s.notes.strays) })
	return nil
}

// reportError tells the job's owner of an error. The phase stays as it was, and answers no newer generation.
func (c *Controller) reportError(ctx context.Context, s *snapshot, r *record, err error) error {
	r.memory = s.memory
	if apierrors.IsConflict(err) {
		return err
	}
	status := s.assignment.Status
	status.Message = protocol.Shorten(err.Error())
	status.Refusal = s.status.Refusal
	return errors.Join(err, c.report(ctx, s, s.notes.addedTo(status)))
}

func (c *Controller) report(ctx context.Context, s *snapshot, status workload.AssignmentStatus) error {
	written, err := c.Assignments.Report(ctx, s.assignment, protocol.Timed(s.assignment.Status, status, c.Clock.Now()))
	if err != nil {
		return err
	}
	controller.LogMove(ctx, s.assignment, written)
	s.assignment = written
	return nil
}

// recordStart then looks for a newer version of the job. Its controller has usually marked it as suspended by now,
// and an unsuspend of the version that was created would only meet a conflict.
func (c *Controller) recordStart(ctx context.Context, s *snapshot, status workload.AssignmentStatus) error {
	if err := c.report(ctx, s, status); err != nil {
		return err
	}
	s.memory.lastReport = report{at: s.now}
	cached := c.Cluster.Cached(assignment.ResourceOf(s.assignment), s.namespace, s.job.GetName())
	isNewer := s.isOurs(cached) && controller.Older(s.job.GetResourceVersion(), cached.GetResourceVersion())
	// Any other change calls for the conflict, and for the new look that follows it.
	if isNewer && differOnlyInStatus(s.job, cached) {
		s.remember(cached)
	}
	return nil
}

func (c *Controller) create(ctx context.Context, s *snapshot, job *unstructured.Unstructured) error {
	resource := assignment.ResourceOf(s.assignment)
	stored, err := c.Cluster.Create(ctx, resource, job)
	if apierrors.IsAlreadyExists(err) {
		stored, err = c.Cluster.Read(ctx, resource, s.namespace, job.GetName())
		if err == nil && !s.isOurs(stored) {
			return s.owner.NameTaken(s.kind.Name(), stored)
		}
	}
	if err != nil {
		return fmt.Errorf("creating the %s: %w", s.kind.Name(), err)
	}
	s.remember(stored)
	return nil
}

// tryChildren creates each child in a dry run, because a job stores fields that its children would lose.
func (c *Controller) tryChildren(ctx context.Context, s *snapshot) error {
	kind := s.kind.Child()
	for _, template := range s.kind.ChildTemplates(s.job) {
		trial := template.Object.DeepCopy()
		trial.SetNamespace(s.namespace)
		trial.SetGenerateName("trial-")
		stored, err := c.Cluster.Create(ctx, kind.Resource(), trial, metav1.DryRunAll)
		if cluster.Refused(err) {
			// The job's controller adds to its children, so only their real creation can be judged.
			continue
		}
		if err != nil {
			return fmt.Errorf("trying %s: %w", template.Description, err)
		}
		for _, path := range kschema.Discarded(template.Object.Object, stored.Object, kinds.ImpliedDefaults(kind)) {
			s.discarded = append(s.discarded, template.Path+"."+path)
		}
	}
	return nil
}

// tryDue stops at the first creation that the cluster denies.
func (c *Controller) tryDue(ctx context.Context, s *snapshot, due []kinds.Creation) error {
	for _, creation := range due {
		err := c.try(ctx, creation)
		switch {
		case err == nil || cluster.LacksRight(err):
			// That the syncer may not create it says nothing about the job's controller.
		case creation.IsPartial && apierrors.IsInvalid(err):
		case cluster.Refused(err) || apierrors.IsInternalError(err):
			message := withoutRandomName(err.Error(), creation.Object)
			s.denial = denial{fmt.Sprintf("the cluster does not create its %s: %s", creation.Resource.Resource, message), !cluster.Refused(err)}
			return nil
		default:
			return fmt.Errorf("trying whether the cluster creates the job's %s: %w", creation.Resource.Resource, err)
		}
	}
	return nil
}

// withoutRandomName keeps each answer to a dry run from looking new.
func withoutRandomName(message string, object *unstructured.Unstructured) string {
	if object.GetName() != "" {
		return message
	}
	prefix := object.GetGenerateName()
	prefix = prefix[:min(len(prefix), names.MaxGeneratedNameLength)]
	generated := regexp.MustCompile(`"` + regexp.QuoteMeta(prefix) + `\w{5}"`)
	return generated.ReplaceAllLiteralString(message, `"`+prefix+`*"`)
}

func (c *Controller) try(ctx context.Context, creation kinds.Creation) error {
	if object := creation.Object; object.GetName() != "" {
		// A quota would refuse a second one before the name is found taken.
		if existing, err := c.Cluster.Read(ctx, creation.Resource, object.GetNamespace(), object.GetName()); existing != nil || err != nil {
			return err
		}
	}
	_, err := c.Cluster.Create(ctx, creation.Resource, creation.Object, metav1.DryRunAll)
	return client.IgnoreAlreadyExists(err)
}

func (c *Controller) reset(ctx context.Context, s *snapshot, resets []kinds.Reset) error {
	for _, reset := range resets {
		object, resource := reset.Object, reset.Kind.Resource()
		stored := object
		var err error
		if reset.WriteStatus {
			stored, err = c.Cluster.Update(ctx, resource, object, "status")
		}
		if err == nil && reset.WriteSpec {
			object.SetResourceVersion(stored.GetResourceVersion())
			stored, err = c.Cluster.Update(ctx, resource, object)
		}
		if err != nil {
			return fmt.Errorf("preparing the job for another run: %w", err)
		}
		if s.isOurs(stored) {
			s.remember(stored)
		}
	}
	return nil
}

// update fails if the job has changed since it was read.
func (c *Controller) update(ctx context.Context, s *snapshot, job *unstructured.Unstructured) error {
	updated, err := c.Cluster.Update(ctx, assignment.ResourceOf(s.assignment), job)
	if err != nil {
		return fmt.Errorf("updating the %s: %w", s.kind.Name(), err)
	}
	s.remember(updated)
	return nil
}

func (c *Controller) suspend(ctx context.Context, s *snapshot, job *unstructured.Unstructured) error {
	// What was read before this write proves nothing about the time after it.
	s.done &^= steps(readRemains)
	err := c.update(ctx, s, job)
	if cluster.Refused(err) && (s.kind.Suspended(s.job) || s.status.Outcome != "") {
		// A cluster that refuses to update a suspended job refuses a late unsuspend too. One that has ended is left to its operator.
		return nil
	}
	return err
}

func (c *Controller) deleteJob(ctx context.Context, s *snapshot) error {
	if err := c.Cluster.Delete(ctx, assignment.ResourceOf(s.assignment), s.job); err != nil {
		return fmt.Errorf("deleting the %s: %w", s.kind.Name(), err)
	}
	return c.readJob(ctx, s)
}

func (c *Controller) readChildren(ctx context.Context, s *snapshot) (err error) {
	child := s.kind.Child()
	if child == nil {
		return nil
	}
	if s.children, err = c.Cluster.List(ctx, child.Resource(), s.namespace, labels.Set{workload.AssignmentLabel: s.assignment.Name}); err != nil {
		return fmt.Errorf("listing the job's children: %w", err)
	}
	return nil
}

// readRemains reads from the pods upwards, the way a result travels, so that a job which finishes as it
// is stopped is seen to have finished.
func (c *Controller) readRemains(ctx context.Context, s *snapshot) (err error) {
	if s.livePods, err = c.Cluster.ListPods(ctx, s.namespace, s.assignment.Name); err != nil {
		return fmt.Errorf("listing the job's pods: %w", err)
	}
	if err := c.readChildren(ctx, s); err != nil {
		return err
	}
	if s.job == nil || s.status.Outcome != "" && s.kind.Declared() == nil {
		return nil
	}
	return c.readJob(ctx, s)
}

// deleteRemains deletes what is left of a job that is gone. The garbage collector passes over what
// was orphaned on purpose, and is slow to learn of a kind that was just installed.
func (c *Controller) deleteRemains(ctx context.Context, s *snapshot) error {
	for i := range s.children {
		if err := c.Cluster.Delete(ctx, s.kind.Child().Resource(), &s.children[i]); err != nil {
			return err
		}
	}
	for i := range s.livePods {
		pod := &s.livePods[i]
		if metav1.GetControllerOf(pod) != nil {
			continue
		}
		if err := c.Cluster.Delete(ctx, cluster.Pods, pod); err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) deleteStrays(ctx context.Context, s *snapshot) error {
	for _, pod := range s.notes.strays {
		// A conflict says that another pod has taken the name.
		if err := c.Cluster.Delete(ctx, cluster.Pods, pod); err != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting pod %s, which lacks the job's labels: %w", pod.Name, err)
		}
	}
	return nil
}
