package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workloadv1alpha1 "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

// A workspace is what kcp has for the target. Its objects may be a cache's, and are never changed.
type workspace struct {
	// target is nil if there is no SyncTarget, which is allowed when nothing is synced.
	target  *workloadv1alpha1.SyncTarget
	imports []*apiresourcev1alpha1.APIResourceImport
}

// write brings the imports and the SyncTarget's status into line with a survey, and returns that
// status. It removes the imports that every one of the surveys rules out; the last is the newest.
func (im *Importer) write(ctx context.Context, ws workspace, surveys ...*survey) ([]workloadv1alpha1.SyncedResource, error) {
	if uid := im.options.TargetUID; uid != "" && (ws.target == nil || ws.target.UID != uid) {
		return nil, fmt.Errorf("SyncTarget %s with UID %s does not exist; run kubectl kcp workload sync again and apply its manifest", im.options.Target, uid)
	}
	latest := surveys[len(surveys)-1]
	var errs []error
	results := outcomes{}
	for _, imported := range ws.imports {
		resource := imported.Spec.GroupVersionResource()
		if slices.ContainsFunc(surveys, func(s *survey) bool { return s == nil || !s.rulesOut(resource) }) {
			results[resource] = outcome{imported: imported}
		} else {
			errs = append(errs, im.remove(ctx, imported))
		}
	}
	for _, v := range latest.versions() {
		result := outcome{imported: results[v.GroupVersionResource()].imported, err: v.err}
		if v.err == nil {
			if written, err := im.put(ctx, v.resource, result.imported, ws.target); err == nil {
				result.imported = written
			} else {
				result.err, errs = err, append(errs, err)
			}
		}
		results[v.GroupVersionResource()] = result
	}

	var synced []workloadv1alpha1.SyncedResource
	for _, r := range latest.requests {
		synced = append(synced, r.syncedResource(results))
	}
	return synced, errors.Join(append(errs, im.report(ctx, ws.target, synced))...)
}

func (im *Importer) put(ctx context.Context, resource *Resource, have *apiresourcev1alpha1.APIResourceImport, target *workloadv1alpha1.SyncTarget) (*apiresourcev1alpha1.APIResourceImport, error) {
	name := apiresourcev1alpha1.ImportName(resource.GroupVersionResource(), im.options.Target)
	var err error
	if have == nil {
		created := im.desired(&apiresourcev1alpha1.APIResourceImport{ObjectMeta: metav1.ObjectMeta{Name: name}}, resource, target)
		if err = im.kcp.Create(ctx, created); err == nil {
			log.FromContext(ctx).Info("Imported a resource", "import", name, "repairs", len(resource.Repairs))
			return created, nil
		}
		if apierrors.IsAlreadyExists(err) {
			// The cache is behind, or someone has removed the label.
			have = &apiresourcev1alpha1.APIResourceImport{}
			err = im.kcp.Get(ctx, client.ObjectKey{Name: name}, have)
		}
	}
	if err == nil {
		have, err = im.update(ctx, resource, have, target)
	}
	if apierrors.IsConflict(err) {
		have = &apiresourcev1alpha1.APIResourceImport{}
		if err = im.kcp.Get(ctx, client.ObjectKey{Name: name}, have); err == nil {
			have, err = im.update(ctx, resource, have, target)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("writing APIResourceImport %s: %w", name, err)
	}
	return have, nil
}

// A checked records that one version of an import holds a resource, which is slow to work out.
type checked struct {
	uid        types.UID
	generation int64
	resource   *Resource
}

func (im *Importer) update(ctx context.Context, resource *Resource, have *apiresourcev1alpha1.APIResourceImport, target *workloadv1alpha1.SyncTarget) (*apiresourcev1alpha1.APIResourceImport, error) {
	want := im.desired(have, resource, target)
	current := im.checked[have.Name] == checked{have.UID, have.Generation, resource} || sameSpec(have.Spec, want.Spec)
	if !current || !equality.Semantic.DeepEqual(have.ObjectMeta, want.ObjectMeta) {
		if err := im.kcp.Update(ctx, want); err != nil {
			return nil, err
		}
		log.FromContext(ctx).Info("Updated an import", "import", have.Name, "repairs", len(resource.Repairs))
		have = want
	}
	im.checked[have.Name] = checked{have.UID, have.Generation, resource}
	return have, nil
}

// desired returns a copy of an import with the importer's fields set. The rest is the provider's.
func (im *Importer) desired(have *apiresourcev1alpha1.APIResourceImport, resource *Resource, target *workloadv1alpha1.SyncTarget) *apiresourcev1alpha1.APIResourceImport {
	want := have.DeepCopy()
	want.Spec.Resource, want.Spec.Repairs = *resource.Resource.DeepCopy(), slices.Clone(resource.Repairs)
	want.Spec.Location = im.options.Target
	metav1.SetMetaDataLabel(&want.ObjectMeta, apiresourcev1alpha1.LocationLabel, im.options.Target)
	if target != nil {
		want.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: workloadv1alpha1.GroupVersion.String(), Kind: "SyncTarget", Name: target.Name, UID: target.UID,
		}}
	}
	return want
}

// sameSpec compares the schemas by meaning, because kcp reorders their JSON.
func sameSpec(a, b apiresourcev1alpha1.APIResourceImportSpec) bool {
	schemaA, errA := a.Schema()
	schemaB, errB := b.Schema()
	a.OpenAPIV3Schema = b.OpenAPIV3Schema
	return errA == nil && errB == nil && equality.Semantic.DeepEqual(a, b) && equality.Semantic.DeepEqual(schemaA, schemaB)
}

func (im *Importer) remove(ctx context.Context, imported *apiresourcev1alpha1.APIResourceImport) error {
	delete(im.checked, imported.Name)
	switch err := im.kcp.Delete(ctx, imported, client.Preconditions{UID: &imported.UID}); {
	case err == nil:
		log.FromContext(ctx).Info("Removed the import of a resource that is gone or no longer requested", "import", imported.Name)
	case !controller.IsMissing(err, imported.Name) && !apierrors.IsConflict(err):
		return fmt.Errorf("deleting APIResourceImport %s: %w", imported.Name, err)
	}
	return nil
}

// report patches only its own field: the syncer and the hub write the rest of the status.
func (im *Importer) report(ctx context.Context, target *workloadv1alpha1.SyncTarget, synced []workloadv1alpha1.SyncedResource) error {
	if target == nil || slices.Equal(target.Status.SyncedResources, synced) {
		return nil
	}
	patch, err := json.Marshal(map[string]any{"status": map[string]any{"syncedResources": synced}})
	if err == nil {
		err = im.kcp.Status().Patch(ctx, target.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("reporting on SyncTarget %s: %w", target.Name, err)
	}
	return nil
}

// An outcome is what became of one version: its import if there is one, and what went wrong.
type outcome struct {
	imported *apiresourcev1alpha1.APIResourceImport
	err      error
}

type outcomes map[runtimeschema.GroupVersionResource]outcome

// syncedResource sums up a request by the version of it that has come furthest.
func (r request) syncedResource(outcomes outcomes) workloadv1alpha1.SyncedResource {
	if r.err != nil {
		asked := runtimeschema.ParseGroupResource(r.name)
		return workloadv1alpha1.SyncedResource{
			Group: asked.Group, Resource: asked.Resource,
			State: workloadv1alpha1.ResourcePending, Message: r.err.Error(),
		}
	}
	best := slices.MinFunc(r.versions, func(a, b version) int {
		return outcomes[a.GroupVersionResource()].rank() - outcomes[b.GroupVersionResource()].rank()
	})
	resource := best.GroupVersionResource()
	synced := workloadv1alpha1.SyncedResource{Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Kind: best.Kind}
	synced.State, synced.Message = outcomes[resource].state()
	return synced
}

func (o outcome) rank() int {
	switch {
	case o.imported != nil && o.imported.Usable():
		return 0
	case o.reason() != apiresourcev1alpha1.ReasonOtherVersion:
		return 1
	}
	return 2
}

// reason is the hub's verdict on the import as it is now, or "" if there is none yet.
func (o outcome) reason() string {
	if o.imported == nil {
		return ""
	}
	available := meta.FindStatusCondition(o.imported.Status.Conditions, apiresourcev1alpha1.ImportAvailable)
	if available == nil || available.ObservedGeneration != o.imported.Generation {
		return ""
	}
	return available.Reason
}

func (o outcome) state() (workloadv1alpha1.ResourceState, string) {
	_, reserved := errors.AsType[errReserved](o.err)
	switch {
	case reserved || errors.Is(o.err, errUnconvertible):
		return workloadv1alpha1.ResourceIncompatible, o.err.Error()
	case o.imported != nil && o.imported.Usable() && o.err != nil:
		return workloadv1alpha1.ResourceAccepted, "The last import stands, because " + o.err.Error()
	case o.err != nil:
		return workloadv1alpha1.ResourcePending, o.err.Error()
	case o.imported.Usable():
		return workloadv1alpha1.ResourceAccepted, ""
	}

	state := workloadv1alpha1.ResourceIncompatible
	switch o.reason() {
	case "":
		return workloadv1alpha1.ResourcePending, "Imported, and waiting for the hub to negotiate it. If this lasts, check that the hub is running."
	case apiresourcev1alpha1.ReasonNotBound, apiresourcev1alpha1.ReasonNotNegotiated, apiresourcev1alpha1.ReasonPublishDisabled:
		state = workloadv1alpha1.ResourcePending
	}
	return state, meta.FindStatusCondition(o.imported.Status.Conditions, apiresourcev1alpha1.ImportAvailable).Message
}
