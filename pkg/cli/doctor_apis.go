package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	kcpconditions "github.com/kcp-dev/kcp/sdk/apis/third_party/conditions/util/conditions"
	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/kcp"
)

const hubShouldRepair = "The hub keeps this right by itself. If it is still so in a minute, read the hub's log."

func (x *examination) checkNegotiation(ctx context.Context, r *linkReport) error {
	var negotiated apiresource.NegotiatedAPIResourceList
	if err := x.ws.List(ctx, &negotiated); err != nil {
		return err
	}
	x.negotiated = negotiated.Items
	for i := range x.unaccepted {
		checkUnaccepted(r, &x.unaccepted[i])
	}
	var published []string
	for _, resource := range x.negotiated {
		if resource.Status.SchemaName != "" {
			published = append(published, resource.Spec.GroupVersionResource().GroupResource().String())
		}
	}
	r.Summary = "Published " + cmp.Or(strings.Join(published, ", "), "nothing") + "."
	return nil
}

// checkUnaccepted says why a cluster gets no objects of a resource that it has imported.
func checkUnaccepted(r *linkReport, imported *apiresource.APIResourceImport) {
	available := meta.FindStatusCondition(imported.Status.Conditions, apiresource.ImportAvailable)
	if available == nil || available.ObservedGeneration != imported.Generation {
		r.broken("APIResourceImport "+imported.Name+" has not been negotiated yet.", hubShouldRepair)
		return
	}
	resource := imported.Spec.GroupVersionResource()
	negotiated := apiresource.NegotiatedName(resource)
	problem := fmt.Sprintf("%s gets no %s: %s", imported.Spec.Location, resource.GroupResource(), asSentence(available.Message))
	switch {
	case available.Status == metav1.ConditionTrue || available.Reason == apiresource.ReasonNotBound:
		// The rest is up to the export and the binding.
	case available.Reason == apiresource.ReasonPublishDisabled:
		// That is the provider's choice, but without Jobs nothing runs.
		state := healthWarning
		if resource.GroupResource().String() == jobsResource {
			state = healthBroken
		}
		r.add(state, problem, fmt.Sprintf(`Run: kubectl patch negotiatedapiresource %s --type=merge -p '{"spec":{"publish":true}}'`, negotiated))
	default:
		r.broken(problem, fmt.Sprintf("Change the cluster's API, or NegotiatedAPIResource %s, so that the conditions of APIResourceImport %s hold.", negotiated, imported.Name))
	}
}

func (x *examination) checkExport(ctx context.Context, r *linkReport) error {
	export := &apisv1alpha1.APIExport{}
	if err := x.ws.Get(ctx, client.ObjectKey{Name: protocol.Export}, export); apierrors.IsNotFound(err) {
		r.broken("There is no APIExport "+protocol.Export+".", hubShouldRepair)
		return nil
	} else if err != nil {
		return err
	}
	endpoints, err := kcp.Endpoints(ctx, x.ws)
	if err != nil {
		return err
	}
	x.export, x.endpoints = export, endpoints

	if err := x.checkIdentity(ctx, r); err != nil {
		return err
	}
	for _, resource := range x.negotiated {
		if name := resource.Status.SchemaName; name != "" && !slices.Contains(export.Spec.LatestResourceSchemas, name) {
			r.broken(fmt.Sprintf("APIExport %s does not list APIResourceSchema %s.", protocol.Export, name), hubShouldRepair)
		}
	}
	// A newer kcp lists a shard only once a workspace there has bound the export, and the hub binds its own.
	if endpoints.Len() == 0 {
		r.broken("APIExportEndpointSlice "+protocol.Export+" has no endpoint, so the hub sees no workspace.",
			"Read its conditions, and check that kcp's Shard objects have a spec.virtualWorkspaceURL.")
	}
	r.Summary = fmt.Sprintf("APIExport %s offers %s on %s.", protocol.Export,
		counted(len(export.Spec.LatestResourceSchemas), "resource"), counted(endpoints.Len(), "shard"))
	return nil
}

// checkIdentity looks for the Secret too, because kcp may not notice its loss until it next
// handles the export.
func (x *examination) checkIdentity(ctx context.Context, r *linkReport) error {
	identity := x.export.Spec.Identity
	if identity == nil || identity.SecretRef == nil {
		r.broken("kcp has not given APIExport "+protocol.Export+" an identity.", "Try again in a moment. If this lasts, read kcp's log.")
		return nil
	}
	key := client.ObjectKey{Namespace: identity.SecretRef.Namespace, Name: identity.SecretRef.Name}
	fix := fmt.Sprintf("Restore Secret %s from your backup. Every workspace's jobs are stored under that identity.", key)
	secret := &metav1.PartialObjectMetadata{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	switch err := x.ws.Get(ctx, key, secret); {
	case apierrors.IsNotFound(err):
		r.broken("The identity Secret of APIExport "+protocol.Export+" is missing.", fix)
	case err != nil && !apierrors.IsForbidden(err):
		return err
	case kcpconditions.IsFalse(x.export, apisv1alpha1.APIExportIdentityValid):
		r.broken("kcp refuses the identity of APIExport "+protocol.Export+": "+asSentence(kcpconditions.GetMessage(x.export, apisv1alpha1.APIExportIdentityValid)), fix)
	}
	return nil
}

func (x *examination) checkBindings(ctx context.Context, r *linkReport) error {
	var own apisv1alpha1.APIBindingList
	if err := x.ws.List(ctx, &own); err != nil {
		return err
	}
	i := slices.IndexFunc(own.Items, func(binding apisv1alpha1.APIBinding) bool {
		return binding.Spec.Reference.Export != nil && binding.Spec.Reference.Export.Name == protocol.Export
	})
	switch {
	case i >= 0:
		x.bindings = append(x.bindings, own.Items[i])
	case x.export != nil:
		r.broken("The compute workspace does not bind its own export.", hubShouldRepair)
		return nil
	default:
		r.broken("This workspace binds no compute workspace.",
			fmt.Sprintf("Run '%s bind COMPUTE'. To make this one a compute workspace, run '%[1]s init'.", plugin))
		return nil
	}
	for _, endpoint := range sets.List(x.endpoints) {
		x.addTenantBindings(ctx, r, endpoint)
	}
	for i := range x.bindings {
		x.checkBinding(ctx, r, &x.bindings[i])
	}
	r.Summary = "Bound and up to date in " + counted(len(x.bindings), "workspace") + "."
	return nil
}

func (x *examination) addTenantBindings(ctx context.Context, r *linkReport, endpoint string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	all, err := kcp.ListBindingsAt(ctx, x.shards, endpoint)
	if err != nil {
		r.warn(fmt.Sprintf("The tenants' bindings on the shard at %s cannot be checked from here: %s", shardroute.Address(endpoint), asSentence(shardroute.Diagnose(endpoint, err).Cause)),
			"Run doctor in a tenant's workspace, or as an admin with a --shard-url that leads to that shard from here.")
	}
	own := x.bindings[0].UID
	x.bindings = append(x.bindings, slices.DeleteFunc(all, func(binding apisv1alpha1.APIBinding) bool {
		return binding.UID == own || binding.DeletionTimestamp != nil
	})...)
}

func (x *examination) checkBinding(ctx context.Context, r *linkReport, binding *apisv1alpha1.APIBinding) {
	if conflict := namingConflict(binding); conflict != "" {
		r.broken(x.nameBinding(ctx, binding)+" is stuck on "+asSentence(conflict),
			"An admin of that workspace removes the CRD or the APIBinding that has the name, and runs, there: "+x.bindCommand(binding)+protocol.ReservedNameAdvice(conflict))
		return
	}
	// The first condition only sums up the others.
	for _, condition := range slices.Backward(binding.Status.Conditions) {
		aboutClaims := condition.Type == apisv1alpha1.PermissionClaimsValid || condition.Type == apisv1alpha1.PermissionClaimsApplied
		if condition.Status == corev1.ConditionFalse && !aboutClaims {
			r.broken(fmt.Sprintf("%s has %s: %s", x.nameBinding(ctx, binding), condition.Reason, asSentence(condition.Message)),
				"Try again in a moment. If this lasts, check that the APIExport exists, and read kcp's log.")
			return
		}
	}
	if binding.Status.Phase != apisv1alpha1.APIBindingPhaseBound {
		r.broken(x.nameBinding(ctx, binding)+" is not bound yet.", "Try again in a moment. If this lasts, read kcp's log.")
		return
	}
	if x.export == nil {
		return
	}
	for _, latest := range x.export.Spec.LatestResourceSchemas {
		if !slices.ContainsFunc(binding.Status.BoundResources, func(bound apisv1alpha1.BoundAPIResource) bool { return bound.Schema.Name == latest }) {
			r.broken(fmt.Sprintf("%s does not serve APIResourceSchema %s yet.", x.nameBinding(ctx, binding), latest),
				"Try again in a moment. If this lasts, read kcp's log.")
			return
		}
	}
}

func (x *examination) nameBinding(ctx context.Context, binding *apisv1alpha1.APIBinding) string {
	if binding.UID == x.bindings[0].UID {
		return "This workspace's APIBinding " + binding.Name
	}
	return fmt.Sprintf("APIBinding %s in workspace %s", binding.Name, x.nameOf(ctx, logicalcluster.From(binding).String()))
}

func (x *examination) bindCommand(binding *apisv1alpha1.APIBinding) string {
	compute := x.ws.path.String()
	if x.export == nil {
		compute = cmp.Or(binding.Spec.Reference.Export.Path, compute)
	}
	return plugin + " bind " + shellWord(compute)
}

func (x *examination) checkClaims(ctx context.Context, r *linkReport) error {
	for i := range x.bindings {
		binding := &x.bindings[i]
		var refused, pending []string
		for _, claim := range binding.Status.ExportPermissionClaims {
			name := schema.GroupResource{Group: claim.Group, Resource: claim.Resource}.String()
			if !isAccepted(binding, claim) {
				refused = append(refused, name)
			} else if !slices.ContainsFunc(binding.Status.AppliedPermissionClaims, claim.Equal) {
				pending = append(pending, name)
			}
		}
		if len(refused) > 0 {
			r.broken(fmt.Sprintf("%s does not accept the claims on %s, so the hub cannot see them.", x.nameBinding(ctx, binding), strings.Join(refused, ", ")),
				"An admin of that workspace runs, there: "+x.bindCommand(binding))
		} else if len(pending) > 0 && binding.Status.Phase == apisv1alpha1.APIBindingPhaseBound {
			r.broken(fmt.Sprintf("%s accepts the claims on %s, but kcp has not applied them.", x.nameBinding(ctx, binding), strings.Join(pending, ", ")),
				"Try again in a moment. If this lasts, read the binding's condition PermissionClaimsApplied.")
		}
		for _, finding := range narrowedClaims(binding) {
			r.add(finding.State, x.nameBinding(ctx, binding)+" "+finding.Problem, finding.Fix)
		}
	}
	r.Summary = "Accepted in " + counted(len(x.bindings), "workspace") + "."
	return nil
}
