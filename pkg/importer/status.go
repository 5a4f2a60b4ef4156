package importer

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workloadv1alpha1 "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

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
