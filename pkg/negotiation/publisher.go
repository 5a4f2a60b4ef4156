package negotiation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workloadv1alpha1 "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/schema"
)

// publishedLabel marks the APIResourceSchemas that the hub created, and so may delete.
const publishedLabel = workloadv1alpha1.KeyPrefix + "published"

// A publisher makes the writes to kcp's own kinds that both controllers need.
type publisher struct {
	client client.Client
	live   client.Reader
	// refusals has kcp's answer by schema name, so that a bad schema is not sent on every pass.
	refusals *lru.Cache
}

// A refusal is kcp's reason for not taking a schema.
type refusal string

func (r refusal) Error() string { return string(r) }

// An offer is a resource to be put to kcp.
type offer struct {
	resource *apiresourcev1alpha1.Resource
	// dropped has the rules that kcp is already known to refuse.
	dropped        []apiresourcev1alpha1.DroppedRule
	storedVersions []string
	dryRun         bool
}

// submit creates the offer's APIResourceSchema, without the CEL rules that kcp refuses, and returns
// its name and those rules. If kcp refuses it for another cause, the error is a refusal.
func (p *publisher) submit(ctx context.Context, o offer) (string, []apiresourcev1alpha1.DroppedRule, error) {
	whole, err := schema.Parse(o.resource.OpenAPIV3Schema.Raw)
	if err != nil {
		return "", nil, refusal(err.Error())
	}
	resource := o.resource.DeepCopy()
	for {
		props, dropped := schema.DropRules(whole, o.dropped)
		if err := resource.SetSchema(props); err != nil {
			return "", nil, err
		}
		object := schema.ToAPIResourceSchema(resource, o.storedVersions...)
		err := p.create(ctx, object, o.dryRun)
		refused, ok := errors.AsType[refusal](err)
		if !ok {
			return object.Name, dropped, err
		}
		more := schema.RefusedRules(props, string(refused))
		if len(more) == 0 {
			return "", nil, refused
		}
		o.dropped = append(dropped, more...)
	}
}

func (p *publisher) create(ctx context.Context, object *apisv1alpha1.APIResourceSchema, dryRun bool) error {
	if refused, ok := p.refusals.Get(object.Name); ok {
		return refused.(refusal)
	}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(object), schemaMetadata()); !apierrors.IsNotFound(err) {
		return err
	}
	object.Labels = map[string]string{publishedLabel: "true"}
	var options []client.CreateOption
	if dryRun {
		options = append(options, client.DryRunAll)
	}
	err := p.client.Create(ctx, object, options...)
	if isRefusal(err) {
		refused := refusal(err.Error())
		p.refusals.Add(object.Name, refused)
		return refused
	}
	return client.IgnoreAlreadyExists(err)
}

// isRefusal tells a verdict on a schema from a failure that may pass. kcp's admission answers
// Forbidden for an invalid schema, as its authorizer does for a missing right.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "spec.") || strings.Contains(err.Error(), "metadata.")) ||
		err != nil && strings.Contains(err.Error(), "request is too large")
}

func schemaMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apisv1alpha1.SchemeGroupVersion.String(), Kind: "APIResourceSchema"}}
}

// editExport reads the export live, so that an edit never undoes a later one.
func (p *publisher) editExport(ctx context.Context, edit func(*apisv1alpha1.APIExportSpec)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		export := &apisv1alpha1.APIExport{}
		if err := p.live.Get(ctx, client.ObjectKey{Name: protocol.Export}, export); err != nil {
			return err
		}
		return p.patch(ctx, export, func() { edit(&export.Spec) })
	})
}

// patch writes what edit changes, if anything. A patch keeps the fields of a newer kcp.
func (p *publisher) patch(ctx context.Context, object client.Object, edit func()) error {
	before := object.DeepCopyObject().(client.Object)
	edit()
	if data, err := client.MergeFrom(before).Data(object); err != nil || string(data) == "{}" {
		return err
	}
	return p.client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// listSchema makes name the export's one schema for a resource. An empty name leaves it none.
func listSchema(export *apisv1alpha1.APIExportSpec, resource, name string) {
	listed := slices.DeleteFunc(slices.Clone(export.LatestResourceSchemas), func(other string) bool { return resourceOfSchema(other) == resource })
	if name != "" {
		listed = append(listed, name)
	}
	slices.SortFunc(listed, func(a, b string) int {
		a, b = resourceOfSchema(a), resourceOfSchema(b)
		return cmp.Or(bindingRank(a)-bindingRank(b), strings.Compare(a, b))
	})
	export.LatestResourceSchemas = listed
}

// listedSchema returns the name of the export's schema for a resource, or "".
func listedSchema(export *apisv1alpha1.APIExport, resource string) string {
	for _, name := range export.Spec.LatestResourceSchemas {
		if resourceOfSchema(name) == resource {
			return name
		}
	}
	return ""
}

// boundResource returns what the workspace's own binding has for a resource. It may be nothing.
func boundResource(binding *apisv1alpha1.APIBinding, resource string) apisv1alpha1.BoundAPIResource {
	for _, bound := range binding.Status.BoundResources {
		if resourceOfSchema(bound.Schema.Name) == resource {
			return bound
		}
	}
	return apisv1alpha1.BoundAPIResource{}
}

// collect deletes the hub's schemas that current has replaced. It is called once current is bound.
func (p *publisher) collect(ctx context.Context, current string) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(apisv1alpha1.SchemeGroupVersion.WithKind("APIResourceSchemaList"))
	if err := p.client.List(ctx, list, client.HasLabels{publishedLabel}); err != nil {
		return err
	}
	for _, old := range list.Items {
		if old.Name == current || resourceOfSchema(old.Name) != resourceOfSchema(current) {
			continue
		}
		export := &apisv1alpha1.APIExport{}
		if err := p.live.Get(ctx, client.ObjectKey{Name: protocol.Export}, export); err != nil || listedSchema(export, resourceOfSchema(current)) != current {
			return err
		}
		old.TypeMeta = schemaMetadata().TypeMeta
		if err := p.client.Delete(ctx, &old, client.Preconditions{UID: &old.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting APIResourceSchema %s: %w", old.Name, err)
		}
		log.FromContext(ctx).V(1).Info("Deleted a replaced schema", "schema", old.Name)
	}
	return nil
}

const jobSets = "jobsets.jobset.x-k8s.io"

// bindingRank orders the export's schemas. kcp v0.26 stops binding at the first name that a workspace
// already uses, so the resources that jobs need come before any that could get in their way.
func bindingRank(resource string) int {
	first := []string{
		"jobs.batch", jobSets, "localqueues.kueue.x-k8s.io", "workloads.kueue.x-k8s.io",
		"logrequests.workload.kcp.io", "statusrequests.workload.kcp.io", "execrequests.workload.kcp.io",
	}
	if i := slices.Index(first, resource); i >= 0 {
		return i
	}
	return len(first)
}

// printerColumns returns what kubectl get shows for a resource. Neither discovery nor OpenAPI has a
// CRD's columns, and kcp knows only those of built-in kinds.
func printerColumns(resource string) []apiextensionsv1.CustomResourceColumnDefinition {
	if resource != jobSets {
		return nil
	}
	return []apiextensionsv1.CustomResourceColumnDefinition{
		{Name: "TerminalState", Type: "string", JSONPath: ".status.terminalState"},
		{Name: "Restarts", Type: "string", JSONPath: ".status.restarts"},
		{Name: "Completed", Type: "string", JSONPath: `.status.conditions[?(@.type=="Completed")].status`},
		{Name: "Suspended", Type: "string", JSONPath: ".spec.suspend"},
		{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
	}
}
