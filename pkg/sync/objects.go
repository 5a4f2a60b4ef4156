package sync

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/schema"
)

const (
	fieldManager = "jobferry-syncer"
	// refusedInterval is how often an object that the cluster refused is tried again.
	refusedInterval = 30 * time.Second
)

// reconcileObject keeps an object that is not a job on the cluster. Unlike a job, it is created
// again if someone deletes it there.
func (p *pass) reconcileObject(ctx context.Context) error {
	name := p.assignment.Spec.Source.Name
	object := p.cluster.cached(p.resource, p.namespace, name)
	running := p.assignment.Spec.State == workload.StateRunning
	if !running || !p.isSynced(object) || followedGeneration(object) < p.assignment.Generation {
		var err error
		if object, err = p.cluster.read(ctx, p.resource, p.namespace, name); err != nil {
			return err
		}
	}
	if !running {
		return p.removeObject(ctx, object)
	}

	if !p.isSynced(object) || followedGeneration(object) < p.assignment.Generation {
		applied, err := p.applyObject(ctx, object)
		_, isWait := errors.AsType[waiting](err)
		_, isRefusal := errors.AsType[*refusal](err)
		switch {
		case err == nil:
			object = applied
		case isWait:
			p.assignments.AddAfter(p.assignment.Name, recheckInterval)
		case isRefusal || refused(err):
			p.assignments.AddAfter(p.assignment.Name, refusedInterval)
		default:
			return err
		}
		if err != nil {
			p.status.Message = text.Shorten(err.Error())
		}
	}
	if !p.isSynced(object) {
		p.status.Phase = workload.PhasePending
		return nil
	}
	p.status.UID, p.status.Namespace = object.GetUID(), p.namespace
	p.status.StartedRun, p.status.Phase = p.assignment.Spec.Run, workload.PhaseRunning
	return p.observeObject(object)
}

func (p *pass) isSynced(object *unstructured.Unstructured) bool {
	return object != nil && p.cluster.owns(object) && object.GetLabels()[workload.AssignmentLabel] == p.assignment.Name
}

// applyObject uses server-side apply, which keeps what the cluster assigns, such as a Service's address.
func (p *pass) applyObject(ctx context.Context, existing *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// An object with this Assignment's name and another owner was left by the cluster's earlier syncer.
	if existing != nil && (existing.GetLabels()[workload.AssignmentLabel] != p.assignment.Name || existing.GetDeletionTimestamp() != nil) {
		return nil, p.nameTaken(existing)
	}
	defer p.namespaceLocks.Share(p.namespace)()
	if err := p.furnish(ctx); err != nil {
		return nil, err
	}
	manifest, err := p.manifest()
	if err != nil {
		return nil, err
	}
	tree.Ensure(manifest.Object, "metadata", "annotations")[generationAnnotation] = strconv.FormatInt(p.assignment.Generation, 10)
	if existing != nil {
		manifest.SetUID(existing.GetUID())
	}

	apply := func(dryRun ...string) (*unstructured.Unstructured, error) {
		return p.cluster.dynamic.Resource(p.resource).Namespace(p.namespace).Apply(ctx, manifest.GetName(), manifest,
			metav1.ApplyOptions{FieldManager: fieldManager, Force: true, DryRun: dryRun})
	}
	trial, err := apply(metav1.DryRunAll)
	if err != nil {
		return nil, err
	}
	if existing == nil && trial.GetResourceVersion() != "" {
		return nil, p.nameTaken(nil)
	}
	if discarded := schema.Discarded(manifest.Object, trial.Object, nil); len(discarded) > 0 {
		return nil, discards(discarded)
	}
	return apply()
}

// observeObject reports the object's status, with observedGeneration in the workspace's numbering,
// which is what `kubectl rollout status` and `kubectl wait` compare.
func (p *pass) observeObject(object *unstructured.Unstructured) error {
	status := tree.Object(object.DeepCopy().Object, "status")
	if len(status) == 0 {
		return nil
	}
	for _, fields := range append(tree.Objects(status, "conditions"), status) {
		if observed, ok := fields["observedGeneration"].(int64); ok {
			fields["observedGeneration"] = p.assignment.Spec.SourceGeneration
			if observed < object.GetGeneration() || followedGeneration(object) < p.assignment.Generation {
				fields["observedGeneration"] = p.assignment.Spec.SourceGeneration - 1
			}
		}
	}
	encoded, err := json.Marshal(status)
	p.status.ObjectStatus = &runtime.RawExtension{Raw: encoded}
	return err
}

func (p *pass) removeObject(ctx context.Context, object *unstructured.Unstructured) error {
	// An abandoned claim is one that the tenant still has. Its data stays where it is.
	if !p.isSynced(object) || p.resource == claimResource && p.assignment.Spec.State == workload.StateAbandoned {
		p.status.Phase = workload.PhaseRemoved
		return nil
	}
	p.status.Phase = workload.PhaseStopping
	if object.GetDeletionTimestamp() != nil {
		p.status.Message = fmt.Sprintf("its finalizers %v hold it on the cluster", object.GetFinalizers())
	}
	p.assignments.AddAfter(p.assignment.Name, recheckInterval)
	return p.cluster.delete(ctx, p.resource, object)
}
