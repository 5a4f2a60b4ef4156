package sync

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// settleTime covers a pod creation that was under way when its job was suspended or deleted. A Job
// has no field that says which spec its controller last saw.
const settleTime = time.Second

// stop suspends the job unless it has ended, and reports Stopped once it has no unfinished pod.
func (p *pass) stop(ctx context.Context) error {
	if p.status.UID == "" {
		p.status.Phase = workload.PhaseStopped
		return p.discardUnstarted(ctx)
	}

	// The write happens even if the job is suspended: it fails an unsuspend that is still in flight.
	if p.status.Outcome == "" && (!kinds.Suspended(p.job) || followedGeneration(p.job) < p.assignment.Generation) {
		if !kinds.Suspended(p.job) {
			p.status.Phase, p.memory.haltedAt = workload.PhaseStopping, time.Time{}
		}
		// A cluster that refuses to update a suspended job refuses that unsuspend too.
		if err := p.write(ctx, p.job.DeepCopy(), true); err != nil && (!refused(err) || !kinds.Suspended(p.job)) {
			return err
		}
	}
	return p.awaitQuiet(ctx, workload.PhaseStopped)
}

// remove deletes the job, and reports Removed once it and its unfinished pods are gone.
func (p *pass) remove(ctx context.Context) error {
	if p.job != nil {
		if err := p.cluster.delete(ctx, p.resource, p.job); err != nil {
			return fmt.Errorf("deleting the %s: %w", p.kind.Name(), err)
		}
		if err := p.readJob(ctx); err != nil {
			return err
		}
	}
	if p.job != nil {
		p.status.Message = fmt.Sprintf("the %s's finalizers %v hold it on the cluster", p.kind.Name(), p.job.GetFinalizers())
		if p.status.Phase != workload.PhaseStopped {
			p.status.Phase = workload.PhaseStopping
		}
		return nil
	}
	if p.status.UID == "" {
		p.status.Phase = workload.PhaseRemoved
		return nil
	}
	return p.awaitQuiet(ctx, workload.PhaseRemoved)
}

// removeLateJob deletes a job whose creation was still in flight when the Assignment was removed.
func (p *pass) removeLateJob(ctx context.Context) error {
	if job := p.cluster.cached(p.resource, p.namespace, p.assignment.Spec.Source.Name); p.isOurs(job) {
		return p.cluster.delete(ctx, p.resource, job)
	}
	return nil
}

// awaitQuiet moves to the phase once live reads show that no pod runs, and that none will.
func (p *pass) awaitQuiet(ctx context.Context, phase workload.Phase) error {
	pods, err := p.cachedPods(ctx)
	if err != nil {
		return err
	}
	busy := len(countUnfinished(pods)) > 0
	if p.status.Phase == workload.PhaseStopped && !busy {
		p.status.Phase = phase
		return nil
	}

	p.status.Phase = workload.PhaseStopping
	if p.memory.haltedAt.IsZero() {
		p.memory.haltedAt = time.Now()
	}
	ended := p.status.Outcome == workload.OutcomeSucceeded || p.status.Outcome == workload.OutcomeFailed
	if left := settleTime - time.Since(p.memory.haltedAt); left > 0 && !ended {
		p.assignments.AddAfter(p.assignment.Name, left)
		return nil
	}
	if busy && p.job != nil {
		return nil
	}

	quiet, err := p.quiet(ctx)
	if quiet {
		p.status.Phase = phase
	} else {
		p.assignments.AddAfter(p.assignment.Name, recheckInterval)
	}
	return err
}

// quiet reads from the pods upwards, the way a result travels, so that a job which finishes as it
// is stopped is seen to have finished.
func (p *pass) quiet(ctx context.Context) (bool, error) {
	pods, err := p.livePods(ctx)
	if err != nil {
		return false, fmt.Errorf("listing the job's pods: %w", err)
	}
	children, err := p.liveChildren(ctx)
	if err != nil {
		return false, fmt.Errorf("listing the job's children: %w", err)
	}
	if p.job == nil {
		return len(countUnfinished(pods)) == 0 && len(children) == 0, p.deleteDisowned(ctx, pods, children)
	}
	if len(countUnfinished(pods)) > 0 || slices.ContainsFunc(children, mayCreatePods) {
		return false, nil
	}
	if p.status.Outcome != "" {
		return true, nil
	}

	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) }) {
		return false, nil
	}
	if err := p.readJob(ctx); err != nil {
		return false, err
	}
	if err := p.observe(ctx); err != nil || p.status.Outcome != "" {
		return err == nil, err
	}
	if p.kind == kinds.Job() {
		return !mayCreatePods(*p.job), nil
	}
	return kinds.Suspended(p.job) && countedAll(p.job, children), nil
}

// mayCreatePods reports whether a batch Job's controller may still act on it.
func mayCreatePods(job unstructured.Unstructured) bool {
	progress, err := kinds.Job().Progress(&job)
	if job.GetDeletionTimestamp() != nil || progress.Outcome != "" {
		return false
	}
	status := tree.Object(job.Object, "status")
	unacknowledged := slices.ContainsFunc(tree.Objects(status, "conditions"), func(condition map[string]any) bool {
		return condition["type"] == string(batchv1.JobSuspended) && condition["status"] != string(corev1.ConditionTrue)
	})
	return err != nil || !kinds.Suspended(&job) || unacknowledged || status["active"] != nil || progress.Deciding
}

// countedAll reports whether a JobSet's status takes in every child that has ended.
func countedAll(set *unstructured.Unstructured, children []unstructured.Unstructured) bool {
	var uncounted int64
	for _, child := range children {
		if progress, _ := kinds.Job().Progress(&child); progress.Outcome != "" && child.GetDeletionTimestamp() == nil {
			uncounted++
		}
	}
	for _, counts := range tree.Objects(tree.Object(set.Object, "status"), "replicatedJobsStatus") {
		succeeded, _ := counts["succeeded"].(int64)
		failed, _ := counts["failed"].(int64)
		uncounted -= succeeded + failed
	}
	return uncounted <= 0
}

// liveChildren returns the Jobs of a JobSet.
func (p *pass) liveChildren(ctx context.Context) ([]unstructured.Unstructured, error) {
	if p.kind == kinds.Job() {
		return nil, nil
	}
	children, err := p.cluster.dynamic.Resource(kinds.Job().Resource()).Namespace(p.namespace).List(ctx, metav1.ListOptions{
		LabelSelector: labels.Set{workload.AssignmentLabel: p.assignment.Name}.String(),
	})
	if err != nil {
		return nil, err
	}
	return children.Items, nil
}

// deleteDisowned deletes what is left of a job that is gone. The garbage collector passes over what
// was orphaned on purpose, and is slow to learn of a kind that was just installed.
func (p *pass) deleteDisowned(ctx context.Context, pods []corev1.Pod, children []unstructured.Unstructured) error {
	for i := range children {
		if err := p.cluster.delete(ctx, kinds.Job().Resource(), &children[i]); err != nil {
			return err
		}
	}
	for i := range pods {
		if metav1.GetControllerOf(&pods[i]) != nil {
			continue
		}
		if err := p.cluster.delete(ctx, corev1.SchemeGroupVersion.WithResource("pods"), &pods[i]); err != nil {
			return err
		}
	}
	return nil
}

// removeOrphans deletes the objects of an Assignment that was removed without the syncer's part.
func (s *syncer) removeOrphans(ctx context.Context, name string) error {
	orphans := s.cluster.cachedFor(name)
	if len(orphans) == 0 {
		return nil
	}
	if err := s.compute.live.Get(ctx, s.compute.key(name), &workload.Assignment{}); !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return err
	}
	// Only its owner's deletion in the workspace may delete data.
	delete(orphans, claimResource)
	for resource, objects := range orphans {
		for _, object := range objects {
			if err := s.cluster.delete(ctx, resource, object); err != nil {
				return err
			}
		}
	}
	return nil
}
