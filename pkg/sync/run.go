package sync

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// generationAnnotation holds the generation of the Assignment that a job last followed. It keeps a
// syncer with a stale view from undoing a stop.
const generationAnnotation = workload.KeyPrefix + "generation"

// How long the cluster may fail to create a job's children before that counts as a refusal. A new
// namespace fails briefly for want of its ServiceAccount, and a job that has been running is worth
// more patience.
const (
	blockedAtStart = 10 * time.Second
	blockedLater   = 5 * time.Minute
)

// keepRunning brings a started job up to the Assignment's generation.
func (p *pass) keepRunning(ctx context.Context) error {
	p.status.Phase = workload.PhaseRunning
	p.memory.haltedAt = time.Time{}
	if followedGeneration(p.job) < p.assignment.Generation {
		err := p.update(ctx)
		switch {
		case refused(err) && !kinds.Suspended(p.job):
			p.status.Message = text.Shorten("the job runs on without its latest change: " + err.Error())
		case err != nil:
			return p.obstructed(ctx, err)
		}
	}
	return p.obstructed(ctx, p.checkChildren(ctx))
}

func followedGeneration(job *unstructured.Unstructured) int64 {
	return generationIn(job, generationAnnotation)
}

// generationIn returns 0 if the annotation is missing or damaged.
func generationIn(job *unstructured.Unstructured, annotation string) int64 {
	generation, _ := strconv.ParseInt(job.GetAnnotations()[annotation], 10, 64)
	return generation
}

// update applies the manifest's changes and unsuspends the job.
func (p *pass) update(ctx context.Context) error {
	manifest, err := p.manifest()
	if err != nil {
		return err
	}
	job := p.job.DeepCopy()
	rescheduled, err := applyChanges(p.kind, job, manifest)
	if err != nil {
		return err
	}
	if rescheduled && kinds.Suspended(p.job) {
		if err := p.clearScheduling(ctx); err != nil {
			return fmt.Errorf("preparing the job for other nodes: %w", err)
		}
		job.SetResourceVersion(p.job.GetResourceVersion())
	}
	return p.write(ctx, job, false)
}

// write updates the job, provided that it has not changed since it was read.
func (p *pass) write(ctx context.Context, job *unstructured.Unstructured, suspend bool) error {
	kinds.SetSuspended(job, suspend)
	generation := max(p.assignment.Generation, followedGeneration(job))
	tree.Ensure(job.Object, "metadata", "annotations")[generationAnnotation] = strconv.FormatInt(generation, 10)
	updated, err := p.cluster.dynamic.Resource(p.resource).Namespace(p.namespace).Update(ctx, job, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("updating the %s: %w", p.kind.Name(), err)
	}
	p.remember(updated)
	return nil
}

// clearScheduling lets a suspended job resume with other scheduling fields.
func (p *pass) clearScheduling(ctx context.Context) error {
	if p.kind == kinds.Job() {
		job, err := p.clearStartTime(ctx, p.job.DeepCopy())
		if err == nil {
			p.remember(job)
		}
		return err
	}

	// On resuming, JobSet adds the new selector and tolerations to its children, and removes nothing.
	children, err := p.liveChildren(ctx)
	if err != nil {
		return err
	}
	for _, part := range p.kind.Parts(p.job.DeepCopy()) {
		for _, child := range children {
			if child.GetLabels()[jobset.ReplicatedJobNameKey] != part.Name || !kinds.Suspended(&child) {
				continue
			}
			if err := p.clearChild(ctx, &child, part.PodSpec()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) clearChild(ctx context.Context, child *unstructured.Unstructured, inherited map[string]any) error {
	if progress, err := kinds.Job().Progress(child); err != nil || progress.Outcome != "" {
		return err
	}
	child, err := p.clearStartTime(ctx, child)
	if err != nil {
		return err
	}
	pod := kinds.Job().Parts(child)[0].PodSpec()
	for key := range tree.Object(inherited, "nodeSelector") {
		delete(tree.Object(pod, "nodeSelector"), key)
	}
	if tolerations, ok := pod["tolerations"].([]any); ok {
		old, _ := inherited["tolerations"].([]any)
		pod["tolerations"] = slices.DeleteFunc(tolerations, func(toleration any) bool {
			return slices.ContainsFunc(old, func(other any) bool { return reflect.DeepEqual(toleration, other) })
		})
	}
	_, err = p.cluster.dynamic.Resource(kinds.Job().Resource()).Namespace(p.namespace).Update(ctx, child, metav1.UpdateOptions{})
	return err
}

// clearStartTime is needed because Kubernetes, through 1.35, lets scheduling fields change only on
// a Job that has no startTime.
func (p *pass) clearStartTime(ctx context.Context, job *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	status := tree.Object(job.Object, "status")
	if status["startTime"] == nil {
		return job, nil
	}
	delete(status, "startTime")
	return p.cluster.dynamic.Resource(kinds.Job().Resource()).Namespace(p.namespace).UpdateStatus(ctx, job, metav1.UpdateOptions{})
}

// checkChildren returns a refusal if the cluster keeps failing to create pods or Jobs that the job lacks.
func (p *pass) checkChildren(ctx context.Context) error {
	blocked := p.memory.blockage()
	if blocked.message == "" {
		return nil
	}
	patience := blockedAtStart
	if p.status.PodsReadyRun == p.status.StartedRun {
		patience = blockedLater
	}
	if left := patience - time.Since(blocked.since); left > 0 {
		p.assignments.AddAfter(p.assignment.Name, left)
		return nil
	}

	pods, err := p.cachedPods(ctx)
	if err != nil {
		return err
	}
	unfinished := countUnfinished(pods)
	for podSet, needed := range p.status.NeededPods {
		if unfinished[podSet] < needed {
			return &refusal{message: blocked.message}
		}
	}
	p.memory.noteBlocked("")
	return nil
}
