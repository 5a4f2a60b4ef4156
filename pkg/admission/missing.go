package admission

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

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
	kind schema.GroupVersionKind
	name string
}

// warnOfMissing names the job's queue, and what its pods require, if they do not exist.
func (r *reviewer) warnOfMissing(ctx context.Context, job *unstructured.Unstructured, pods []pod) []string {
	var needs []need
	if queue := r.queueOf(ctx, job); queue != "" {
		needs = append(needs, need{kueue.SchemeGroupVersion.WithKind("LocalQueue"), queue})
	}
	var specs []*corev1.PodSpec
	for _, pod := range pods {
		specs = append(specs, &pod.Spec)
	}
	for _, dependency := range kinds.Dependencies(specs...) {
		if !dependency.Optional {
			needs = append(needs, need{corev1.SchemeGroupVersion.WithKind(dependency.Kind), dependency.Name})
		}
	}

	warnings := make([]string, len(needs))
	var lookups errgroup.Group
	lookups.SetLimit(concurrentLookups)
	for i, need := range needs {
		lookups.Go(func() error {
			key := kcp.KeyOf(job).Sibling(need.name)
			resource, _ := meta.UnsafeGuessKindToResource(need.kind)
			if r.tenants.Metadata(resource, key) != nil {
				return nil
			}
			// The cache may not have what the same kubectl apply has just created.
			_, err := r.tenants.Read(ctx, resource, key)
			if !apierrors.IsNotFound(err) {
				return err
			}
			warnings[i] = fmt.Sprintf("%s %q does not exist in namespace %q; the job waits, holding no quota, until you create it",
				need.kind.Kind, key.Name, key.Namespace)
			if selector := r.tenants.Narrowing(key.Workspace, resource.Resource).Selector; selector != "" {
				warnings[i] += fmt.Sprintf(" with the labels %s, without which this workspace's APIBinding hides it", selector)
			}
			return nil
		})
	}
	if err := lookups.Wait(); err != nil {
		ctrl.LoggerFrom(ctx).V(1).Info("Cannot tell whether all that a job needs exists", "err", err)
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}
