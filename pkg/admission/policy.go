package admission

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// This file has what depends on the provider's settings. If they are not even in the cache, the job passes.

// pod is a pod template and its place in the job.
type pod struct {
	*corev1.PodTemplateSpec
	path *field.Path
}

// podsOf prepares the job.
func podsOf(kind kinds.Kind, job *unstructured.Unstructured) ([]pod, error) {
	if errs := kind.Prepare(job); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	var pods []pod
	for _, part := range kind.Parts(job) {
		template, err := part.PodTemplate()
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod{template, part.TemplatePath()})
	}
	return pods, nil
}

// queueOf returns the LocalQueue that a job will wait in, or "" if it will run unqueued.
func (r *reviewer) queueOf(ctx context.Context, job *unstructured.Unstructured) string {
	if queue := kinds.QueueName(job); queue != "" || !r.manageJobsWithoutQueueName {
		return queue
	}
	var queueing corev1.ConfigMap
	if err := r.cached.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap}, &queueing); client.IgnoreNotFound(err) != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot tell whether queueing is on")
	}
	if queueing.Data[protocol.QueueingKey] != "true" {
		return ""
	}
	return protocol.DefaultLocalQueue
}

func (r *reviewer) refuseOwnNamespace(ctx context.Context, job *unstructured.Unstructured) field.ErrorList {
	key := kcp.KeyOf(job)
	if !protocol.IsOwnNamespace(key.Namespace) {
		return nil
	}
	if r.computeWorkspace.Load() == nil {
		name, err := kcp.WorkspaceName(ctx, r.live)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot read the compute workspace's name")
			return nil
		}
		r.computeWorkspace.Store(&name)
	}
	if key.Workspace != *r.computeWorkspace.Load() {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath("metadata", "namespace"), key.Namespace,
		"this namespace holds jobferry's credentials, so no job runs from it; use another namespace")}
}

// refuseInsecure refuses a job that no cluster would let the workspace run.
func (r *reviewer) refuseInsecure(ctx context.Context, job *unstructured.Unstructured, pods []pod) (errs field.ErrorList) {
	judge := func(ctx context.Context, isLive bool) (field.ErrorList, error) {
		allowances, err := r.allowancesOf(ctx, isLive, kcp.KeyOf(job).Workspace)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot read what the workspace's pods may do", "live", isLive)
		}
		return fewestViolations(allowances, job, pods), err
	}
	if errs, _ := judge(ctx, false); len(errs) == 0 {
		return nil
	}
	// The rules may just have changed, so a refusal is checked with a live read.
	if errs, err := judge(ctx, true); err == nil {
		return errs
	}
	// kcp is slow. The cache has had that time to catch up, and is all that is known.
	errs, _ = judge(context.WithoutCancel(ctx), false)
	return errs
}

// allowance is what some target allows one workspace.
type allowance struct {
	pods    policy.PodRules
	volumes *workload.VolumePolicy
}

// allowancesOf returns each only once, and the most permissive level first.
func (r *reviewer) allowancesOf(ctx context.Context, isLive bool, workspace string) ([]allowance, error) {
	reader, paths := r.cached, workload.WorkspacePathList{Items: r.cachedPaths()}
	if isLive {
		reader, paths = r.live, workload.WorkspacePathList{}
		// A hub with the rights of an earlier release knows no path.
		if err := reader.List(ctx, &paths); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	var policies workload.WorkspacePolicyList
	if err := reader.List(ctx, &policies, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	workspacePolicy := ptr.Deref(policy.NewPaths(paths.Items).InForce(policies.Items)[workspace], workload.WorkspacePolicy{})
	// A SyncTarget's status can be large, and is not touched here.
	var targets workload.SyncTargetList
	if err := reader.List(ctx, &targets, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	if len(targets.Items) == 0 {
		return []allowance{{pods: policy.PodRules{}.For(workspacePolicy.Spec)}}, nil
	}
	var allowances []allowance
	for i := range targets.Items {
		spec := &targets.Items[i].Spec
		next := allowance{policy.RulesOfTarget(spec).For(workspacePolicy.Spec), spec.Volumes}
		if !slices.ContainsFunc(allowances, func(known allowance) bool { return reflect.DeepEqual(known, next) }) {
			allowances = append(allowances, next)
		}
	}
	slices.SortFunc(allowances, func(a, b allowance) int { return policy.CompareLevels(a.pods.Level, b.pods.Level) })
	return allowances, nil
}

// fewestViolations returns those of the allowance that comes closest to taking the job.
func fewestViolations(allowances []allowance, job *unstructured.Unstructured, pods []pod) (fewest field.ErrorList) {
	for _, allowed := range allowances {
		errs := allowed.violations(job, pods)
		if len(errs) == 0 {
			return nil
		}
		if fewest == nil || len(errs) < len(fewest) {
			fewest = errs
		}
	}
	return fewest
}

func (a allowance) violations(job *unstructured.Unstructured, pods []pod) (errs field.ErrorList) {
	for _, pod := range pods {
		if err := a.pods.Check(pod.PodTemplateSpec); err != nil {
			errs = append(errs, field.Forbidden(pod.path, fmt.Sprintf(
				"%v; no cluster allows this workspace more, so change the pod, or ask the provider to raise spec.podSecurity of the WorkspacePolicy for %s or of a SyncTarget, or to add to spec.allowedCapabilities",
				err, kcp.KeyOf(job).Workspace)))
		}
	}
	if err := policy.CheckVolumes(a.volumes, job.Object); err != nil {
		errs = append(errs, field.Forbidden(field.NewPath("spec"), fmt.Sprintf("%v of a SyncTarget; use a claim that the provider offers, or ask the provider to allow this", err)))
	}
	return errs
}
