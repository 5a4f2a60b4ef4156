package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/schema"
)

// recheckInterval is how soon the syncer looks again at something that no watch reports.
const recheckInterval = time.Second

// createdForAnnotation holds the generation of the Assignment for which a job was created. Only that
// generation may start it and only a later one may discard it, so a deletion that is late, or comes
// from a deposed syncer, never hits a job that has started.
const createdForAnnotation = workload.KeyPrefix + "created-for"

func createdFor(job *unstructured.Unstructured) int64 {
	return generationIn(job, createdForAnnotation)
}

// discardUnstarted deletes the job of an Assignment with no recorded UID, if nobody can start it any more.
func (p *pass) discardUnstarted(ctx context.Context) error {
	if p.job == nil || createdFor(p.job) >= p.assignment.Generation {
		return nil
	}
	return p.cluster.delete(ctx, p.resource, p.job)
}

// waiting is an obstacle that will pass by itself.
type waiting string

func (w waiting) Error() string { return string(w) }

// refusal is an obstacle that will not.
type refusal struct {
	message   string
	discarded []string
}

func (r *refusal) Error() string { return r.message }

func refusalf(format string, args ...any) error {
	return &refusal{message: fmt.Sprintf(format, args...)}
}

// start begins a run. The order is what keeps a job from running twice: the job exists, suspended,
// before the start is recorded, and the record succeeds only if the hub has not withdrawn the run.
func (p *pass) start(ctx context.Context) error {
	p.status.Phase = workload.PhasePending
	if err := p.prepare(ctx); err != nil {
		return p.obstructed(ctx, err)
	}

	// What an earlier run needed says nothing about a job that may have grown since. A new job's needs
	// are known, and reporting them now saves a write.
	if p.status.NeededPods = nil; p.status.UID == "" {
		progress, err := p.kind.Progress(p.job)
		if err != nil {
			return err
		}
		p.status.NeededPods = progress.NeededPods
	}
	p.status.UID, p.status.Namespace = p.job.GetUID(), p.namespace
	p.status.StartedRun, p.status.Phase = p.assignment.Spec.Run, workload.PhaseRunning
	p.status.ObservedGeneration = p.assignment.Generation
	if err := p.commit(ctx); err != nil {
		return err
	}
	p.memory.noteBlocked("")
	return p.keepRunning(ctx)
}

// obstructed puts an obstacle in the status, and returns any other error as it is.
func (p *pass) obstructed(ctx context.Context, err error) error {
	if wait, ok := errors.AsType[waiting](err); ok {
		p.status.Message = wait.Error()
		p.assignments.AddAfter(p.assignment.Name, recheckInterval)
		return nil
	}
	no, ok := errors.AsType[*refusal](err)
	if !ok {
		if !refused(err) {
			return err
		}
		no = &refusal{}
	}
	p.status.Refusal = &workload.Refusal{Run: p.assignment.Spec.Run, Message: text.Shorten(err.Error()), DiscardedFields: no.discarded}
	return p.stop(ctx)
}

// prepare stages the job, and confirms that the hub which ordered the run still leads. A staged job
// runs nothing, so the two go side by side unless the last read of the Lease gives cause for doubt.
func (p *pass) prepare(ctx context.Context) error {
	term := p.assignment.Spec.Term
	if !p.compute.terms.lastWas(term) {
		if err := p.confirmTerm(ctx, term); err != nil {
			return err
		}
		return p.stage(ctx)
	}
	confirmed := make(chan error, 1)
	go func() { confirmed <- p.confirmTerm(ctx, term) }()
	err := p.stage(ctx)
	return cmp.Or(<-confirmed, err)
}

func (p *pass) confirmTerm(ctx context.Context, term string) error {
	current, err := p.compute.currentTerm(ctx)
	if err != nil {
		// Not wrapped: what kcp refuses is not the cluster's verdict on the job.
		return errors.New(err.Error())
	}
	if current != term {
		return waiting("the hub that ordered this run no longer leads; its successor will decide again")
	}
	return nil
}

// stage leaves the job on the cluster, suspended, with all that it needs.
func (p *pass) stage(ctx context.Context) error {
	defer p.namespaceLocks.Share(p.namespace)()
	if err := p.furnish(ctx); err != nil || p.status.UID != "" {
		return err
	}

	manifest, err := p.manifest()
	if err != nil {
		return err
	}
	kinds.SetSuspended(manifest, true)
	if p.job == nil {
		if err := p.create(ctx, manifest); err != nil {
			return err
		}
	}
	return p.checkStored(ctx, manifest)
}

// furnish provides the namespace, and the dependencies and claims in it. The caller shares its lock.
func (p *pass) furnish(ctx context.Context) error {
	p.idleFor(p.namespace, false)
	if err := p.ensureNamespace(ctx); err != nil {
		return err
	}
	for _, dependency := range p.assignment.Spec.Dependencies {
		found, err := p.deliver(ctx, p.assignment.Spec.Source, p.namespace, dependency)
		if err != nil {
			return err
		}
		if !found && !dependency.Optional {
			return waiting(fmt.Sprintf("%s %s has not arrived from the workspace", dependency.Kind, dependency.Name))
		}
	}
	for _, claim := range p.assignment.Spec.Claims {
		if err := p.ensureClaim(ctx, claim); err != nil {
			return fmt.Errorf("providing claim %s: %w", claim, err)
		}
	}
	return nil
}

func (p *pass) create(ctx context.Context, manifest *unstructured.Unstructured) error {
	job := manifest.DeepCopy()
	if err := recordApplied(job, fingerprints(p.kind, job)); err != nil {
		return err
	}
	tree.Ensure(job.Object, "metadata", "annotations")[createdForAnnotation] = strconv.FormatInt(p.assignment.Generation, 10)
	created, err := p.cluster.dynamic.Resource(p.resource).Namespace(p.namespace).Create(ctx, job, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if created, err = p.cluster.read(ctx, p.resource, p.namespace, job.GetName()); err == nil && !p.isOurs(created) {
			return p.nameTaken(created)
		}
	}
	if err != nil {
		return fmt.Errorf("creating the %s: %w", p.kind.Name(), err)
	}
	p.remember(created)
	return nil
}

func (p *pass) nameTaken(by *unstructured.Unstructured) error {
	kind := p.assignment.Spec.Source.Kind
	if by == nil || p.cluster.owns(by) {
		return waiting(fmt.Sprintf("an earlier %s of the same name is still being removed from the cluster", kind))
	}
	return refusalf("%s %s/%s exists and was not created by this syncer; remove it from the cluster or use another name", kind, p.namespace, by.GetName())
}

// checkStored refuses a job of which the cluster dropped a field, as it does without a word when
// the field's feature gate is off.
func (p *pass) checkStored(ctx context.Context, manifest *unstructured.Unstructured) error {
	if p.job.GetDeletionTimestamp() != nil {
		return p.nameTaken(p.job)
	}
	if createdFor(p.job) != p.assignment.Generation {
		return cmp.Or(p.discardUnstarted(ctx), p.nameTaken(p.job))
	}

	discarded := schema.Discarded(manifest.Object, p.job.Object, kinds.ImpliedDefaults(p.kind))
	for _, part := range p.kind.Parts(p.job.DeepCopy()) {
		if part.Path == nil {
			continue
		}
		paths, err := p.discardedInChild(ctx, part)
		if err != nil {
			return err
		}
		discarded = append(discarded, paths...)
	}
	if len(discarded) == 0 {
		return nil
	}
	return discards(discarded)
}

func discards(fields []string) error {
	return &refusal{
		message:   fmt.Sprintf("the cluster does not store %s; its feature gate is probably off", strings.Join(fields, ", ")),
		discarded: fields,
	}
}

// discardedInChild tries a replicated job's template as a Job, because a JobSet stores fields that
// its children would lose.
func (p *pass) discardedInChild(ctx context.Context, part kinds.Part) ([]string, error) {
	child := &unstructured.Unstructured{Object: map[string]any{"spec": part.Spec()}}
	child.SetGroupVersionKind(kinds.Job().Resource().GroupVersion().WithKind(kinds.Job().Name()))
	child.SetGenerateName("trial-")
	stored, err := p.cluster.dynamic.Resource(kinds.Job().Resource()).Namespace(p.namespace).Create(ctx, child, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if refused(err) {
		// JobSet adds to its children, so only their real creation can be judged.
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("trying replicated job %s: %w", part.Name, err)
	}
	paths := schema.Discarded(child.Object, stored.Object, kinds.ImpliedDefaults(kinds.Job()))
	for i, path := range paths {
		paths[i] = "spec.replicatedJobs[*].template." + path
	}
	return paths, nil
}
