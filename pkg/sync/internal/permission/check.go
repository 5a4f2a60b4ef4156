// Package permission tells the provider which rights the syncer lacks on its cluster.
package permission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/component-helpers/auth/rbac/validation"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
)

// unusedNamespace has no Roles, so a review of it shows the rights that hold in every namespace.
const unusedNamespace = "jobferry-permission-check"

// Check owns the SyncTarget's Permitted condition. It needs neither a cache nor the Lease,
// since a missing right can keep the syncer from both.
type Check struct {
	Target string
	// Namespace is the syncer's own, on the cluster.
	Namespace string
	Interval  time.Duration
	AllowExec bool
	// KCP writes the condition, and Cluster is only asked for reviews.
	KCP, Cluster client.Client
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Check) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (c *Check) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		_ = wait.PollUntilContextTimeout(ctx, time.Second, c.Interval, true, func(attempt context.Context) (bool, error) {
			err := c.report(attempt)
			if err != nil && attempt.Err() == nil {
				ctrl.Log.WithName("sync").V(1).Info("Cannot report the syncer's permissions", "error", err)
			}
			return err == nil, nil
		})
	}, c.Interval)
	return nil
}

func (c *Check) report(ctx context.Context) error {
	var target workload.SyncTarget
	if err := c.KCP.Get(ctx, client.ObjectKey{Name: c.Target}, &target); err != nil {
		return err
	}
	var resources []schema.GroupVersionResource
	for _, synced := range target.Status.SyncedResources {
		if synced.Kind != "" {
			resources = append(resources, schema.GroupVersionResource{Group: synced.Group, Resource: synced.Resource})
		}
	}
	needed := manifests.SyncerClusterRules(resources)
	if c.AllowExec {
		needed = append(needed, manifests.ExecRule())
	}
	everywhere, err := c.lacking(ctx, metav1.NamespaceAll, needed)
	if err != nil {
		return err
	}
	atHome, err := c.lacking(ctx, c.Namespace, manifests.SyncerNamespaceRules())
	if err != nil {
		return err
	}

	condition := metav1.Condition{Type: workload.SyncTargetPermitted, Status: metav1.ConditionTrue, Reason: "RightsGranted", Message: "The syncer has every right that it needs on the cluster."}
	if missing := append(everywhere, atHome...); len(missing) > 0 {
		condition.Status, condition.Reason = metav1.ConditionFalse, "RightsMissing"
		condition.Message = "The syncer may not " + protocol.Shorten(strings.Join(missing, "; ")) + ". Apply the manifest from `kubectl kcp workload sync` to the cluster again."
	}
	before := target.DeepCopy()
	if !meta.SetStatusCondition(&target.Status.Conditions, condition) {
		return nil
	}
	return c.KCP.Status().Patch(ctx, &target, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// lacking words the rights that the syncer lacks, such as "create, delete jobs.batch".
func (c *Check) lacking(ctx context.Context, namespace string, needed []rbacv1.PolicyRule) ([]string, error) {
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	if namespace == metav1.NamespaceAll {
		review.Spec.Namespace = unusedNamespace
	}
	if err := c.Cluster.Create(ctx, review); err != nil {
		return nil, err
	}
	var granted []rbacv1.PolicyRule
	for _, rule := range review.Status.ResourceRules {
		granted = append(granted, rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
	}

	// An authorizer other than RBAC lists no rules, so each right that seems missing is asked about.
	_, doubtful := validation.Covers(granted, needed)
	verbs := map[string]sets.Set[string]{}
	for _, right := range doubtful {
		resource, subresource, _ := strings.Cut(right.Resources[0], "/")
		question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: right.Verbs[0], Group: right.APIGroups[0], Resource: resource, Subresource: subresource,
		}}}
		if err := c.Cluster.Create(ctx, question); err != nil {
			return nil, err
		}
		if !question.Status.Allowed {
			name := schema.GroupResource{Group: right.APIGroups[0], Resource: right.Resources[0]}.String()
			verbs[name] = verbs[name].Union(sets.New(right.Verbs[0]))
		}
	}

	var missing []string
	for _, resource := range slices.Sorted(maps.Keys(verbs)) {
		right := fmt.Sprintf("%s %s", strings.Join(sets.List(verbs[resource]), ", "), resource)
		if namespace != metav1.NamespaceAll {
			right += " in namespace " + namespace
		}
		missing = append(missing, right)
	}
	return missing, nil
}
