package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const (
	// refusalGrace lets a change made just now, such as a share, reach kcp's caches and controllers.
	refusalGrace = 5 * time.Second
	// retriedAnnotation, on an APIBinding, says when bind last asked kcp to try it again.
	retriedAnnotation = workload.KeyPrefix + "retried"
)

func newBinding(compute logicalcluster.Path) *apisv1alpha1.APIBinding {
	return &apisv1alpha1.APIBinding{
		ObjectMeta: metav1.ObjectMeta{Name: protocol.Export},
		Spec: apisv1alpha1.APIBindingSpec{Reference: apisv1alpha1.BindingReference{
			Export: &apisv1alpha1.ExportBindingReference{Path: compute.String(), Name: protocol.Export},
		}},
	}
}

// ensureBinding returns the workspace's binding of the export, whatever its name.
func (t terminal) ensureBinding(ctx context.Context, ws *workspace, compute logicalcluster.Path) (*apisv1alpha1.APIBinding, error) {
	var existing apisv1alpha1.APIBindingList
	if err := ws.List(ctx, &existing); err != nil {
		return nil, fmt.Errorf("binding needs an admin of %s: %w", ws.path, err)
	}
	binding := newBinding(compute)
	for _, other := range existing.Items {
		if equality.Semantic.DeepEqual(other.Spec.Reference, binding.Spec.Reference) {
			return &other, nil
		}
	}

	exportID, err := t.identifyExport(ctx, ws, compute)
	if err != nil {
		return nil, err
	}
	isOurs := func(b apisv1alpha1.APIBinding) bool {
		return b.Labels[apisv1alpha1.InternalAPIBindingExportLabelKey] == exportID
	}
	if i := slices.IndexFunc(existing.Items, isOurs); i >= 0 {
		return &existing.Items[i], nil
	}
	if err = ws.Create(ctx, binding); apierrors.IsAlreadyExists(err) {
		err = ws.Get(ctx, client.ObjectKeyFromObject(binding), binding)
		if err == nil && !isOurs(*binding) {
			err = fmt.Errorf("the APIBinding %s binds another export, and a workspace can use only one compute workspace. "+
				"Deleting it deletes this workspace's jobs: see 'kubectl get apibinding %[1]s -o yaml' first", binding.Name)
		}
	}
	return binding, err
}

// identifyExport returns the label that kcp puts on every binding of the export, however its path
// is spelled. A dry run is the only way for a tenant, who cannot read the export, to learn it.
func (t terminal) identifyExport(ctx context.Context, ws *workspace, compute logicalcluster.Path) (string, error) {
	probe := newBinding(compute)
	probe.Name, probe.GenerateName = "", protocol.Export+"-"
	started := time.Now()
	err := t.waitFor(ctx, func() (string, error) {
		err := ws.Create(ctx, probe, client.DryRunAll)
		switch {
		case !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "no permission to bind"):
			return "", err
		case time.Since(started) < refusalGrace:
			return "permission to bind " + compute.String(), nil
		}
		return "", explainRefusal(ctx, ws, compute)
	})
	return probe.Labels[apisv1alpha1.InternalAPIBindingExportLabelKey], err
}

// explainRefusal names the cause as closely as the user's rights allow. kcp gives the same answer
// for an export that is missing as for one that is not shared.
func explainRefusal(ctx context.Context, ws *workspace, compute logicalcluster.Path) error {
	share := plugin + " share --user NAME"
	if self := (&authenticationv1.SelfSubjectReview{}); ws.Create(ctx, self) == nil {
		share = shareCommandFor(self.Status.UserInfo, ws.isRecent(ctx))
	}
	provider, err := ws.other(compute)
	if err == nil {
		err = provider.Get(ctx, client.ObjectKey{Name: protocol.Export}, &apisv1alpha1.APIExport{})
	}
	switch {
	case err == nil:
		return fmt.Errorf("%s is not shared with you. Its admin runs, there:\n\n  %s", compute, share)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%s has no APIExport %s. The hub creates it: check the path, and that a hub is running there", compute, protocol.Export)
	}
	return fmt.Errorf("cannot bind %s. Either it has no APIExport %s, because the path is wrong or its hub has never run, "+
		"or it is not shared with you. To share it, its admin runs, there:\n\n  %s", compute, protocol.Export, share)
}

// waitUntilUsable accepts the export's claims, and leaves binding as it last saw it.
func (t terminal) waitUntilUsable(ctx context.Context, ws *workspace, binding *apisv1alpha1.APIBinding) error {
	var retried time.Time
	// kcp does not look at a conflict again until the binding changes.
	if namingConflict(binding) != "" {
		retried = time.Now()
		patch := client.MergeFrom(binding.DeepCopy())
		metav1.SetMetaDataAnnotation(&binding.ObjectMeta, retriedAnnotation, retried.UTC().Format(time.RFC3339Nano))
		if err := ws.Patch(ctx, binding, patch); err != nil {
			return err
		}
	}
	return t.waitFor(ctx, func() (string, error) {
		if err := ws.Get(ctx, client.ObjectKeyFromObject(binding), binding); err != nil {
			return "", err
		}
		if binding.DeletionTimestamp != nil {
			return "", fmt.Errorf("the APIBinding %s is being deleted: try again when it is gone", binding.Name)
		}
		if err := acceptClaims(ctx, ws, binding); apierrors.IsConflict(err) {
			return "kcp to take the accepted claims", nil
		} else if err != nil {
			return "", fmt.Errorf("accepting the export's claims: %w", err)
		}
		if conflict := namingConflict(binding); conflict != "" && time.Since(retried) > refusalGrace {
			return "", fmt.Errorf("this workspace already has an API that the export offers, which is %s\n"+
				"Remove the CRD or APIBinding that provides it, and run this command again.%s", conflict, protocol.ReservedNameAdvice(conflict))
		}
		if waitingFor := bindingProgress(binding); waitingFor != "" {
			return waitingFor, nil
		}
		for _, bound := range binding.Status.BoundResources {
			resource := schema.GroupVersionResource{Group: bound.Group, Resource: bound.Resource}
			if _, err := ws.RESTMapper().KindsFor(resource); meta.IsNoMatchError(err) {
				return "kcp to serve " + resource.GroupResource().String(), nil
			} else if err != nil {
				return "", err
			}
		}
		return "", nil
	})
}

// namingConflict says what kcp does if the workspace already has one of the export's APIs.
func namingConflict(binding *apisv1alpha1.APIBinding) string {
	for _, condition := range binding.Status.Conditions {
		if condition.Status == corev1.ConditionFalse && condition.Reason == apisv1alpha1.NamingConflictsReason {
			// Only some versions of kcp use these words themselves.
			return "a naming conflict. " + condition.Message
		}
	}
	return ""
}

// bindingProgress says what kcp has still to do.
func bindingProgress(binding *apisv1alpha1.APIBinding) (waitingFor string) {
	for _, condition := range slices.Backward(binding.Status.Conditions) {
		if condition.Status == corev1.ConditionFalse {
			return fmt.Sprintf("APIBinding %s (%s: %s)", binding.Name, condition.Reason, condition.Message)
		}
	}
	if binding.Status.Phase != apisv1alpha1.APIBindingPhaseBound || len(binding.Status.BoundResources) == 0 {
		return "kcp to bind the export"
	}
	for _, claim := range binding.Status.ExportPermissionClaims {
		if !slices.ContainsFunc(binding.Status.AppliedPermissionClaims, claim.Equal) {
			return "kcp to apply the accepted claims"
		}
	}
	return ""
}

func (t terminal) reportBinding(binding *apisv1alpha1.APIBinding, compute logicalcluster.Path) {
	var resources, claims []string
	for _, bound := range binding.Status.BoundResources {
		resources = append(resources, schema.GroupResource{Group: bound.Group, Resource: bound.Resource}.String())
	}
	for _, claim := range binding.Status.ExportPermissionClaims {
		claims = append(claims, schema.GroupResource{Group: claim.Group, Resource: claim.Resource}.String())
	}
	t.result("Bound %s, which serves %s.", compute, strings.Join(resources, ", "))
	t.result("Its hub may read and write this workspace's %s.", strings.Join(claims, ", "))
	for _, finding := range narrowedClaims(binding) {
		t.warn("APIBinding %s %s", binding.Name, finding.Problem)
	}
	if !slices.Contains(resources, "jobs.batch") {
		t.note("No cluster has joined %s yet. Jobs appear here by themselves when one does.", compute)
	}
}

// claimUses says what the hub does with each claimed resource, and what a tenant loses by denying that.
// The hub also lists and watches them, but kcp does not check those requests against a binding's verbs.
var claimUses = map[string]struct {
	verb, loss string
	weight     health
}{
	"configmaps":      {"get", "a job that names a ConfigMap cannot start", healthBroken},
	"secrets":         {"get", "a job that names a Secret cannot start", healthBroken},
	"serviceaccounts": {"get", "a job that names a ServiceAccount cannot start", healthBroken},
	"namespaces":      {"patch", "a namespace cannot be pinned, as resources other than jobs need", healthWarning},
	"events":          {"create", "jobs get no events", healthWarning},
}

func isAccepted(binding *apisv1alpha1.APIBinding, claim apisv1alpha1.PermissionClaim) bool {
	return slices.ContainsFunc(binding.Spec.PermissionClaims, func(c apisv1alpha1.AcceptablePermissionClaim) bool {
		return c.State == apisv1alpha1.ClaimAccepted && claim.Equal(c.PermissionClaim)
	})
}

// acceptClaims accepts what the export claims. It does not widen a claim that the tenant has narrowed: kcp keeps
// such a claim's verbs and selector aside, and puts them back after a write through v1alpha1.
func acceptClaims(ctx context.Context, ws *workspace, binding *apisv1alpha1.APIBinding) error {
	claims := binding.Status.ExportPermissionClaims
	if !slices.ContainsFunc(claims, func(claim apisv1alpha1.PermissionClaim) bool { return !isAccepted(binding, claim) }) {
		return nil
	}
	patch := client.MergeFromWithOptions(binding.DeepCopy(), client.MergeFromWithOptimisticLock{})
	binding.Spec.PermissionClaims = acceptedClaims(claims)
	return ws.Patch(ctx, binding, patch)
}

func acceptedClaims(claims []apisv1alpha1.PermissionClaim) []apisv1alpha1.AcceptablePermissionClaim {
	var accepted []apisv1alpha1.AcceptablePermissionClaim
	for _, claim := range claims {
		// From v0.28, kcp leaves this out of the status and requires it in the spec.
		claim.All = len(claim.ResourceSelector) == 0
		accepted = append(accepted, apisv1alpha1.AcceptablePermissionClaim{PermissionClaim: claim, State: apisv1alpha1.ClaimAccepted})
	}
	return accepted
}

// narrowedClaims says what follows from the claims that a binding has narrowed. Each problem continues a
// sentence that starts with the binding's name.
func narrowedClaims(binding *apisv1alpha1.APIBinding) []linkFinding {
	var findings []linkFinding
	for _, claim := range binding.Status.ExportPermissionClaims {
		use, known := claimUses[claim.Resource]
		if !known || claim.Group != "" || !isAccepted(binding, claim) {
			continue
		}
		narrowing := kcp.NarrowingOf(binding, claim.Resource)
		if !narrowing.Allows(use.verb) {
			findings = append(findings, linkFinding{
				State:   use.weight,
				Problem: fmt.Sprintf("narrows the claim on %s to the verbs %s, so %s.", claim.Resource, strings.Join(narrowing.Verbs, ", "), use.loss),
				Fix:     fmt.Sprintf("An admin of that workspace adds the verb %s to the claim, with: kubectl edit apibinding %s", use.verb, binding.Name),
			})
		}
		if narrowing.Selector != "" {
			findings = append(findings, linkFinding{
				State:   healthWarning,
				Problem: fmt.Sprintf("shows the hub only the %s with the labels %s. Jobs wait for any other as if it did not exist.", claim.Resource, narrowing.Selector),
				Fix:     fmt.Sprintf("Label the %s that jobs use. To lift the limit, remove the claim from the APIBinding, and run bind again.", claim.Resource),
			})
		}
	}
	return findings
}
