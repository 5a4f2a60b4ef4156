package namespace

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"
	networkingv1apply "k8s.io/client-go/applyconfigurations/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	policyName = "jobferry-isolation"
	// isolatedLabel is put on a namespace once it has the policy, which spares each later job a request.
	isolatedLabel = workload.KeyPrefix + "isolated"
)

func isIsolated(namespace *corev1.Namespace) bool { return namespace.Labels[isolatedLabel] != "" }

// isolationPolicy lets in the workspace's own namespaces, and those of the cluster that serve no workspace, such as
// its monitoring's and its ingress controller's.
func isolationPolicy(namespace *corev1.Namespace, owner cluster.Owner) *networkingv1apply.NetworkPolicyApplyConfiguration {
	own := metav1apply.LabelSelector().WithMatchLabels(map[string]string{workload.WorkspaceLabel: namespace.Labels[workload.WorkspaceLabel]})
	nobodys := metav1apply.LabelSelector().WithMatchExpressions(
		metav1apply.LabelSelectorRequirement().WithKey(workload.WorkspaceLabel).WithOperator(metav1.LabelSelectorOpDoesNotExist))
	return networkingv1apply.NetworkPolicy(policyName, namespace.Name).
		WithLabels(map[string]string{workload.OwnerLabel: string(owner)}).
		WithSpec(networkingv1apply.NetworkPolicySpec().
			WithPodSelector(metav1apply.LabelSelector()).
			WithPolicyTypes(networkingv1.PolicyTypeIngress).
			WithIngress(networkingv1apply.NetworkPolicyIngressRule().WithFrom(
				networkingv1apply.NetworkPolicyPeer().WithNamespaceSelector(own),
				networkingv1apply.NetworkPolicyPeer().WithNamespaceSelector(nobodys))))
}

func (c *Controller) isolate(ctx context.Context, namespace *corev1.Namespace) error {
	if err := c.Live.Apply(ctx, isolationPolicy(namespace, c.Owner), client.FieldOwner("jobferry-syncer"), client.ForceOwnership); err != nil {
		return fmt.Errorf("isolating namespace %s: %w", namespace.Name, err)
	}
	if isIsolated(namespace) {
		return nil
	}
	return c.markIsolated(ctx, namespace, `"true"`)
}

// open takes the label off last, so that a failure is tried again.
func (c *Controller) open(ctx context.Context, namespace *corev1.Namespace) error {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: policyName}}
	if err := controller.IgnoreMissing(c.Live.Delete(ctx, policy), policyName); err != nil {
		return fmt.Errorf("opening namespace %s: %w", namespace.Name, err)
	}
	return c.markIsolated(ctx, namespace, "null")
}

// markIsolated takes the label's value as JSON.
func (c *Controller) markIsolated(ctx context.Context, namespace *corev1.Namespace, value string) error {
	patch := fmt.Sprintf(`{"metadata": {"labels": {%q: %s}}}`, isolatedLabel, value)
	return c.Live.Patch(ctx, namespace.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(patch)))
}
