package negotiation

import (
	"context"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	kcpcore "github.com/kcp-dev/kcp/sdk/apis/core"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
)

// claims is what the export asks of every workspace. Each tenant would have to consent to another.
func claims() []apisv1alpha1.PermissionClaim {
	var claims []apisv1alpha1.PermissionClaim
	for _, resource := range []string{"namespaces", "configmaps", "secrets", "serviceaccounts", "events"} {
		claims = append(claims, apisv1alpha1.PermissionClaim{GroupResource: apisv1alpha1.GroupResource{Resource: resource}, All: true})
	}
	return claims
}

// An exportReconciler keeps what does not depend on any cluster: the export with its claims and
// the queue and request kinds, the endpoint slice, and the compute workspace's own binding.
type exportReconciler struct {
	*publisher
	ownKinds []*apiresourcev1alpha1.Resource
}

func (r *exportReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var schemas []string
	for _, resource := range r.ownKinds {
		name, _, err := r.submit(ctx, offer{resource: resource})
		if err != nil {
			return reconcile.Result{}, fmt.Errorf("publishing %s: %w", resource.Plural, err)
		}
		schemas = append(schemas, name)
	}
	name := metav1.ObjectMeta{Name: protocol.Export}

	export := &apisv1alpha1.APIExport{ObjectMeta: name}
	if err := r.ensure(ctx, export, func() { completeExport(&export.Spec, schemas) }); err != nil {
		return reconcile.Result{}, fmt.Errorf("keeping APIExport %s: %w", protocol.Export, err)
	}
	if err := r.ensureSlices(ctx, export); err != nil {
		return reconcile.Result{}, err
	}
	binding := &apisv1alpha1.APIBinding{ObjectMeta: name}
	if err := r.ensure(ctx, binding, func() { completeBinding(&binding.Spec) }); err != nil {
		return reconcile.Result{}, fmt.Errorf("keeping APIBinding %s: %w", protocol.Export, err)
	}

	for _, name := range schemas {
		if boundResource(binding, resourceOfSchema(name)).Schema.Name == name {
			if err := r.collect(ctx, name); err != nil {
				return reconcile.Result{}, err
			}
		}
	}
	return reconcile.Result{}, nil
}

// ensureSlices keeps an endpoint slice that names the export by its path. A shard of a recent kcp adds itself to a
// slice when a workspace there binds the export, and a binding by path finds no other slice. A slice's path cannot
// be changed, and a hub of an earlier release takes a rebuilt slice for deleted shards, so one that lacks it gets a twin.
func (r *exportReconciler) ensureSlices(ctx context.Context, export *apisv1alpha1.APIExport) error {
	if export.Status.IdentityHash == "" {
		// kcp refuses a path to an export that it has not seen yet. The watch brings another pass.
		return nil
	}
	reference := apisv1alpha1.ExportBindingReference{Path: export.Annotations[kcpcore.LogicalClusterPathAnnotationKey], Name: protocol.Export}
	for _, name := range []string{protocol.Export, protocol.SliceWithPath} {
		slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: name}}
		err := r.ensure(ctx, slice, func() {
			if slice.UID == "" {
				slice.Spec.APIExport = reference
			}
		})
		if err != nil {
			return fmt.Errorf("keeping APIExportEndpointSlice %s: %w", name, err)
		}
		if slice.Spec.APIExport == reference {
			break
		}
	}
	return nil
}

// ensure creates or patches an object. Losing a race is no error, as the watch brings another pass.
func (r *exportReconciler) ensure(ctx context.Context, object client.Object, complete func()) error {
	err := r.client.Get(ctx, client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) {
		complete()
		err = r.client.Create(ctx, object)
	} else if err == nil {
		err = r.patch(ctx, object, complete)
	}
	return ignoreRace(err)
}

func ignoreRace(err error) error {
	if controller.LostRace(err) {
		return nil
	}
	return err
}

func completeExport(spec *apisv1alpha1.APIExportSpec, schemas []string) {
	for _, name := range schemas {
		listSchema(spec, resourceOfSchema(name), name)
	}
	for _, claim := range claims() {
		if !slices.ContainsFunc(spec.PermissionClaims, claim.Equal) {
			spec.PermissionClaims = append(spec.PermissionClaims, claim)
		}
	}
}

func completeBinding(spec *apisv1alpha1.APIBindingSpec) {
	if spec.Reference.Export == nil {
		spec.Reference.Export = &apisv1alpha1.ExportBindingReference{Name: protocol.Export}
	}
	for _, claim := range claims() {
		// A claim that the provider has rejected stays rejected.
		if !slices.ContainsFunc(spec.PermissionClaims, func(c apisv1alpha1.AcceptablePermissionClaim) bool { return claim.Equal(c.PermissionClaim) }) {
			spec.PermissionClaims = append(spec.PermissionClaims, apisv1alpha1.AcceptablePermissionClaim{PermissionClaim: claim, State: apisv1alpha1.ClaimAccepted})
		}
	}
}
