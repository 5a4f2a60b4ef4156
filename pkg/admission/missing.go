package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

const concurrentLookups = 4

// warnIfUnseen speaks up for a workspace that the hub cannot watch. Nothing else can tell its tenant.
func (r *reviewer) warnIfUnseen(job *unstructured.Unstructured) []string {
	if r.tenants.Sees(kcp.KeyOf(job).Workspace) {
		return nil
	}
	return []string{protocol.UnseenWarning + "; jobs here wait until it does. If this lasts, ask the provider to run `kubectl kcp workload doctor`"}
}

// need is an object in the job's namespace without which the job waits.
type need struct {
	resource   schema.GroupVersionResource
	kind, name string
}

// warnOfMissing names the job's queue, and what its pods require, if they do not exist or cannot travel.
func (r *reviewer) warnOfMissing(ctx context.Context, job *unstructured.Unstructured, pods []pod, references ...workload.Dependency) []string {
	var needs []need
	if queue := r.queueOf(ctx, job); queue != "" {
		needs = append(needs, need{kueue.SchemeGroupVersion.WithResource("localqueues"), "LocalQueue", queue})
	}
	var specs []*corev1.PodSpec
	for _, pod := range pods {
		specs = append(specs, &pod.Spec)
	}
	for _, dependency := range kinds.MergeDependencies(kinds.Dependencies(specs...), references) {
		if !dependency.Optional {
			needs = append(needs, need{protocol.DependencyResources()[dependency.Kind], dependency.Kind, dependency.Name})
		}
	}

	warnings := make([]string, len(needs))
	var lookups errgroup.Group
	lookups.SetLimit(concurrentLookups)
	for i, need := range needs {
		lookups.Go(func() (err error) {
			warnings[i], err = r.lookUp(ctx, need, kcp.KeyOf(job).Sibling(need.name))
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		ctrl.LoggerFrom(ctx).V(1).Info("Cannot tell whether all that a job needs exists", "err", err)
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

// lookUp returns a warning, or "" if the object will do.
func (r *reviewer) lookUp(ctx context.Context, need need, key kcp.Key) (string, error) {
	// Only a Secret with this annotation can be a token.
	if cached := r.tenants.Metadata(need.resource, key); cached != nil && cached.Annotations[corev1.ServiceAccountNameKey] == "" {
		return "", nil
	}
	// The cache may not have what the same kubectl apply has just created.
	object, err := r.tenants.Read(ctx, need.resource, key)
	isTooSlow := err != nil && ctx.Err() != nil
	switch {
	case err == nil && object.Object["type"] == string(corev1.SecretTypeServiceAccountToken):
		return fmt.Sprintf("Secret %q cannot travel, so the job waits: %v", key.Name, protocol.ErrToken), nil
	case isTooSlow && r.tenants.Sees(key.Workspace) && r.tenants.Metadata(need.resource, key) == nil:
		// The cache has had that time to catch up, and is all that is known.
	case !apierrors.IsNotFound(err):
		return "", err
	}
	warning := fmt.Sprintf("%s %q does not exist in namespace %q; the job waits, holding no quota, until you create it", need.kind, key.Name, key.Namespace)
	if selector := r.tenants.Narrowing(key.Workspace, need.resource.Resource).Selector; selector != "" {
		warning += fmt.Sprintf(" with the labels %s, without which this workspace's APIBinding hides it", selector)
	}
	return warning, nil
}

// warnOfAccounts cannot tell whether an account has Roles, since the hub may not read them. A pod that names an
// account and mounts its token probably expects some.
func (r *reviewer) warnOfAccounts(job *unstructured.Unstructured, pods []pod) []string {
	warnings := sets.New[string]()
	for _, pod := range pods {
		var account corev1.ServiceAccount
		name := kinds.ServiceAccount(&pod.Spec)
		r.tenants.GetInto(protocol.DependencyResources()["ServiceAccount"], kcp.KeyOf(job).Sibling(name), &account)
		mountsToken := ptr.Deref(cmp.Or(pod.Spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken), true)
		if name != kinds.ServiceAccount(&corev1.PodSpec{}) && mountsToken {
			warnings.Insert(fmt.Sprintf("ServiceAccount %q travels without its Roles: the pods get a token for the cluster, not for this workspace, "+
				"with only the rights that the provider gives it there. If they need no token, set automountServiceAccountToken: false", name))
		}
	}
	return sets.List(warnings)
}
