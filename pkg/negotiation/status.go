package negotiation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/pkg/schema"
)

// maxMessage keeps a condition well within the API's limit of 32768.
const maxMessage = 8000

func (r *resourceReconciler) report(ctx context.Context, p *pass) error {
	var errs []error
	for _, v := range p.versions {
		// The negotiated resource goes first: whoever sees an import available looks there next.
		if v.negotiated != nil {
			errs = append(errs, r.writeStatus(ctx, v.negotiated, v.negotiated.Status, v.negotiatedStatus(p.listed)))
		}
		for _, imported := range v.imports {
			errs = append(errs, r.writeStatus(ctx, imported, imported.Status, v.importStatus(imported)))
		}
	}
	return errors.Join(errs...)
}

func (v *version) negotiatedStatus(listed string) apiresourcev1alpha1.NegotiatedAPIResourceStatus {
	status := apiresourcev1alpha1.NegotiatedAPIResourceStatus{Conditions: slices.Clone(v.negotiated.Status.Conditions), DroppedRules: v.dropped}
	if versionOfSchema(listed) == v.name {
		status.SchemaName = listed
	}
	published := v.published
	if published.reason != apiresourcev1alpha1.ReasonRefused {
		var notes []string
		for _, imported := range v.imports {
			if compatible := v.compatible[imported.Name]; compatible.reason == apiresourcev1alpha1.ReasonRefused {
				notes = append(notes, fmt.Sprintf(" Import %s is left out. %s", imported.Name, compatible.message))
			}
		}
		slices.Sort(notes)
		published.message += enumerate(notes, "")
	}
	enforced := no(apiresourcev1alpha1.ReasonMerged, "The schema is the union of the compatible imports. Set spec.pinned to keep it as it is.")
	if v.negotiated.Spec.Pinned {
		enforced = yes(apiresourcev1alpha1.ReasonPinned, "The provider has pinned the schema. Imports are only compared with it.")
	}
	setCondition(&status.Conditions, apiresourcev1alpha1.NegotiatedPublished, published, v.negotiated)
	setCondition(&status.Conditions, apiresourcev1alpha1.NegotiatedEnforced, enforced, v.negotiated)
	return status
}

func (v *version) importStatus(imported *apiresourcev1alpha1.APIResourceImport) apiresourcev1alpha1.APIResourceImportStatus {
	status := apiresourcev1alpha1.APIResourceImportStatus{Conditions: slices.Clone(imported.Status.Conditions)}
	compatible, available := v.compatible[imported.Name], v.published
	if !compatible.ok {
		available = compatible
	} else if available.ok || available.reason == apiresourcev1alpha1.ReasonNotBound && imported.Usable() {
		// While a wider schema is being bound for another cluster's sake, this one's is still served.
		// The message leaves out the schema's name, so that a change does not rewrite every import.
		available = yes(apiresourcev1alpha1.ReasonPublished, "Workspaces get %s in version %s.", imported.Spec.Plural, v.name)
	}
	setCondition(&status.Conditions, apiresourcev1alpha1.ImportCompatible, compatible, imported)
	setCondition(&status.Conditions, apiresourcev1alpha1.ImportAvailable, available, imported)
	if compatible.ok {
		status.DroppedRules = v.droppedFrom(imported)
	}
	return status
}

// droppedFrom returns the dropped rules that an import has.
func (v *version) droppedFrom(imported *apiresourcev1alpha1.APIResourceImport) []apiresourcev1alpha1.DroppedRule {
	if len(v.dropped) == 0 || imported.Usable() && slices.Equal(imported.Status.DroppedRules, v.dropped) {
		return v.dropped
	}
	props, err := imported.Spec.Schema()
	if err != nil {
		return nil
	}
	_, dropped := schema.DropRules(props, v.dropped)
	return dropped
}

func setCondition(conditions *[]metav1.Condition, conditionType string, v verdict, on client.Object) {
	status := metav1.ConditionFalse
	if v.ok {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: v.reason,
		Message: fmt.Sprintf("%.*s", maxMessage, v.message), ObservedGeneration: on.GetGeneration(),
	})
}

// writeStatus sends the status alone, as the spec is large, and only over the object that was read.
func (r *resourceReconciler) writeStatus(ctx context.Context, object client.Object, have, want any) error {
	if equality.Semantic.DeepEqual(have, want) {
		return nil
	}
	patch, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": object.GetResourceVersion()},
		{"op": "add", "path": "/status", "value": want},
	})
	if err == nil {
		err = r.client.Status().Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
	}
	if err = client.IgnoreNotFound(ignoreRace(err)); err != nil {
		return fmt.Errorf("writing the status of %s: %w", object.GetName(), err)
	}
	return nil
}
