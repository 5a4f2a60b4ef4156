package negotiation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/kcp/sdk/apis/third_party/conditions/util/conditions"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/schema"
)

// A resourceReconciler negotiates every version of one resource, and publishes one of them. It owns
// all conditions of imports and negotiated resources, and the resource's entry in the export.
type resourceReconciler struct {
	*publisher
	// settled has the verdicts of negotiations that changed nothing, by their inputs. Most passes come
	// from a change of status, and merging large schemas again would be most of their cost.
	settled *lru.Cache
}

// A pass is what one reconciliation knows about a resource.
type pass struct {
	// resource is <plural>.<group or core>.
	resource string
	versions []*version
	binding  *apisv1alpha1.APIBinding
	// listed names the resource's schema in the export, or is "".
	listed string
}

type version struct {
	name    string
	imports []*apiresourcev1alpha1.APIResourceImport
	// negotiated is nil if there is none, and no import may create it.
	negotiated *apiresourcev1alpha1.NegotiatedAPIResource

	compatible map[string]verdict
	dropped    []apiresourcev1alpha1.DroppedRule
	published  verdict
}

func (r *resourceReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	p, err := r.gather(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	plural, group, _ := strings.Cut(p.resource, ".")
	if group == "core" {
		group = ""
	}
	if note := schema.Reserved(runtimeschema.GroupResource{Group: group, Resource: plural}); note != "" {
		for _, v := range p.versions {
			v.refuseAll(no(apiresourcev1alpha1.ReasonReserved, "%s", note))
		}
		p.listed = ""
		return reconcile.Result{}, r.report(ctx, p)
	}
	for _, v := range p.versions {
		if err := r.settle(ctx, p, v); err != nil {
			return reconcile.Result{}, ignoreRace(err)
		}
	}
	if err := r.publish(ctx, p); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, r.report(ctx, p)
}

func (v *version) refuseAll(cause verdict) {
	v.published, v.compatible = cause, map[string]verdict{}
	for _, imported := range v.imports {
		v.compatible[imported.Name] = cause
	}
}

func (r *resourceReconciler) gather(ctx context.Context, resource string) (*pass, error) {
	imports, negotiated := &apiresourcev1alpha1.APIResourceImportList{}, &apiresourcev1alpha1.NegotiatedAPIResourceList{}
	export, binding := &apisv1alpha1.APIExport{}, &apisv1alpha1.APIBinding{}
	err := errors.Join(
		r.client.List(ctx, imports, client.MatchingFields{byResource: resource}),
		r.client.List(ctx, negotiated, client.MatchingFields{byResource: resource}),
		// What is published decides who may change it, so this is read live.
		controller.IgnoreMissing(r.live.Get(ctx, client.ObjectKey{Name: protocol.Export}, export), protocol.Export),
		client.IgnoreNotFound(r.client.Get(ctx, client.ObjectKey{Name: protocol.Export}, binding)),
	)
	p := &pass{resource: resource, binding: binding, listed: listedSchema(export, resource)}
	for i := range imports.Items {
		v := p.version(imports.Items[i].Spec.GroupVersionResource().Version)
		v.imports = append(v.imports, &imports.Items[i])
	}
	for i := range negotiated.Items {
		v := p.version(negotiated.Items[i].Spec.GroupVersionResource().Version)
		v.negotiated, v.dropped = &negotiated.Items[i], negotiated.Items[i].Status.DroppedRules
	}
	return p, err
}

func (p *pass) version(name string) *version {
	if i := slices.IndexFunc(p.versions, func(v *version) bool { return v.name == name }); i >= 0 {
		return p.versions[i]
	}
	p.versions = append(p.versions, &version{name: name})
	return p.version(name)
}

// settle negotiates one version and writes its NegotiatedAPIResource's spec.
func (r *resourceReconciler) settle(ctx context.Context, p *pass, v *version) error {
	// A negotiated resource that was deleted starts afresh, whatever the export still lists.
	t := terms{published: v.negotiated != nil && versionOfSchema(p.listed) == v.name}
	inputs := v.inputs(t.published)
	if verdicts, ok := r.settled.Get(inputs); ok {
		v.compatible = verdicts.(map[string]verdict)
		return nil
	}
	var have *apiresourcev1alpha1.Resource
	if v.negotiated != nil {
		var err error
		if have, _, err = schema.MergeResources(&v.negotiated.Spec.Resource, &v.negotiated.Spec.Resource); err != nil {
			v.refuseAll(no(apiresourcev1alpha1.ReasonInvalid, "NegotiatedAPIResource %s cannot be read: %v. Correct it or delete it.", v.negotiated.Name, err))
			return nil
		}
		t.base, t.pinned = have, v.negotiated.Spec.Pinned
		if !t.pinned && !t.published && wasRefused(v.negotiated) {
			// No object was ever stored under it, and keeping it would keep the fault.
			t.base = nil
		}
	}

	check := func(resource *apiresourcev1alpha1.Resource) error {
		_, dropped, err := r.submit(ctx, offer{resource: resource, dropped: v.dropped, dryRun: true})
		if err == nil {
			v.dropped = dropped
		}
		return err
	}
	a, err := negotiate(t, v.imports, nil)
	if err == nil && a.resource != t.base {
		// One request clears the whole union. Only a refusal has to be traced to its import.
		err = check(a.resource)
		if _, refused := errors.AsType[refusal](err); refused {
			a, err = negotiate(t, v.imports, check)
		}
	}
	if err != nil {
		return err
	}
	v.compatible = a.verdicts
	if a.resource == nil || a.resource == t.base {
		r.settled.Add(inputs, a.verdicts)
		return nil
	}
	if len(a.resource.AdditionalPrinterColumns) == 0 {
		a.resource.AdditionalPrinterColumns = printerColumns(p.resource)
	}
	if have != nil && sameResource(have, a.resource) {
		return nil
	}
	return r.writeSpec(ctx, v, a.resource)
}

// inputs identifies all that the version's negotiation depends on.
func (v *version) inputs(published bool) string {
	parts := []string{fmt.Sprint(published)}
	if v.negotiated != nil {
		parts = append(parts, fmt.Sprint(v.negotiated.UID, v.negotiated.Generation, wasRefused(v.negotiated)))
	}
	for _, imported := range v.imports {
		parts = append(parts, fmt.Sprint(imported.UID, imported.Generation))
	}
	slices.Sort(parts)
	return protocol.Hash(parts...)
}

func wasRefused(negotiated *apiresourcev1alpha1.NegotiatedAPIResource) bool {
	published := meta.FindStatusCondition(negotiated.Status.Conditions, apiresourcev1alpha1.NegotiatedPublished)
	return published != nil && published.Reason == apiresourcev1alpha1.ReasonRefused
}

func (r *resourceReconciler) writeSpec(ctx context.Context, v *version, resource *apiresourcev1alpha1.Resource) (err error) {
	name := apiresourcev1alpha1.NegotiatedName(resource.GroupVersionResource())
	if v.negotiated == nil {
		v.negotiated = &apiresourcev1alpha1.NegotiatedAPIResource{ObjectMeta: metav1.ObjectMeta{Name: name}}
		v.negotiated.Spec.Resource = *resource
		err = r.client.Create(ctx, v.negotiated)
	} else {
		v.negotiated.Spec.Resource = *resource
		err = r.client.Update(ctx, v.negotiated)
	}
	if err != nil {
		return fmt.Errorf("writing NegotiatedAPIResource %s: %w", name, err)
	}
	log.FromContext(ctx).Info("Negotiated a schema", "negotiated", name, "imports", len(v.imports))
	return nil
}

// publish puts one version in the export, or none, and gives each its Published verdict.
func (r *resourceReconciler) publish(ctx context.Context, p *pass) error {
	var chosen *version
	for _, v := range p.byPreference() {
		switch {
		case v.published.reason != "":
			if versionOfSchema(p.listed) == v.name {
				chosen = v
			}
		case v.negotiated == nil:
		case !ptr.Deref(v.negotiated.Spec.Publish, true):
			v.published = no(apiresourcev1alpha1.ReasonPublishDisabled, "spec.publish is false on NegotiatedAPIResource %s.", v.negotiated.Name)
		case chosen != nil:
			v.published = no(apiresourcev1alpha1.ReasonOtherVersion,
				"Version %s is the published one, served by %d of the clusters. To publish %s instead, set spec.publish to false on NegotiatedAPIResource %s.",
				chosen.name, chosen.supporters(), v.name, chosen.negotiated.Name)
		default:
			if err := r.publishVersion(ctx, p, v); err != nil {
				return err
			}
			// If kcp refuses a change to the published version, the export keeps its last schema.
			if versionOfSchema(p.listed) == v.name {
				chosen = v
			}
		}
	}
	if chosen == nil && p.listed != "" {
		return r.withdraw(ctx, p)
	}
	return nil
}

func (r *resourceReconciler) publishVersion(ctx context.Context, p *pass, v *version) error {
	bound := boundResource(p.binding, p.resource)
	name := p.listed
	if !r.isListed(ctx, v.negotiated, name) {
		created, dropped, err := r.submit(ctx, offer{resource: &v.negotiated.Spec.Resource, dropped: v.dropped, storedVersions: bound.StorageVersions})
		if refused, ok := errors.AsType[refusal](err); ok {
			v.published = refusedVerdict(refused)
			return nil
		} else if err != nil {
			return fmt.Errorf("creating the APIResourceSchema of %s: %w", v.negotiated.Name, err)
		}
		name, v.dropped = created, dropped
	}
	if name != p.listed {
		err := r.editExport(ctx, func(spec *apisv1alpha1.APIExportSpec) { listSchema(spec, p.resource, name) })
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("adding %s to APIExport %s: %w", name, protocol.Export, err)
		}
		p.listed = name
	}
	if bound.Schema.Name != name {
		// The binding's message changes with each step of an ordinary wait, and each change here is a
		// write of a large object.
		cause, advice := "kcp is still setting it up", ""
		if c := conditions.Get(p.binding, apisv1alpha1.BindingUpToDate); c != nil && c.Message != "" && c.Reason != apisv1alpha1.WaitingForEstablishedReason {
			cause = c.Message
			if c.Reason == apisv1alpha1.NamingConflictsReason {
				// Only some versions of kcp say so in the message.
				cause = "there is a naming conflict with a CRD or another APIBinding in this workspace: " + cause
				advice = protocol.ReservedNameAdvice(c.Message)
			}
		}
		v.published = no(apiresourcev1alpha1.ReasonNotBound, "APIBinding %s does not serve APIResourceSchema %s: %s.%s", protocol.Export, name, cause, advice)
		return nil
	}
	v.published = yes(apiresourcev1alpha1.ReasonPublished, "APIExport %s offers version %s as APIResourceSchema %s.", protocol.Export, v.name, name)
	return r.collect(ctx, name)
}

// isListed reports whether the export's schema exists, and was made from the spec as it is now.
func (r *resourceReconciler) isListed(ctx context.Context, negotiated *apiresourcev1alpha1.NegotiatedAPIResource, listed string) bool {
	published := meta.FindStatusCondition(negotiated.Status.Conditions, apiresourcev1alpha1.NegotiatedPublished)
	return published != nil && published.ObservedGeneration == negotiated.Generation && negotiated.Status.SchemaName == listed &&
		(published.Reason == apiresourcev1alpha1.ReasonPublished || published.Reason == apiresourcev1alpha1.ReasonNotBound) &&
		r.client.Get(ctx, client.ObjectKey{Name: listed}, schemaMetadata()) == nil
}

// withdraw takes the resource out of the export, unless the provider put it there.
func (r *resourceReconciler) withdraw(ctx context.Context, p *pass) error {
	listed := schemaMetadata()
	if err := r.live.Get(ctx, client.ObjectKey{Name: p.listed}, listed); controller.IgnoreMissing(err, p.listed) != nil || err == nil && listed.Labels[publishedLabel] == "" {
		return err
	}
	// The cache may lack a negotiated resource that exists.
	plural, group, _ := strings.Cut(p.resource, ".")
	negotiated := &apiresourcev1alpha1.NegotiatedAPIResource{}
	name := plural + "." + versionOfSchema(p.listed) + "." + group
	err := r.live.Get(ctx, client.ObjectKey{Name: name}, negotiated)
	if controller.IgnoreMissing(err, name) != nil || err == nil && ptr.Deref(negotiated.Spec.Publish, true) {
		return err
	}
	p.listed = ""
	return client.IgnoreNotFound(r.editExport(ctx, func(spec *apisv1alpha1.APIExportSpec) { listSchema(spec, p.resource, "") }))
}
