package object

import (
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

// Resource is a published resource other than those of Jobs and JobSets.
type Resource struct {
	schema.GroupVersionResource
	Kind                               string
	Namespaced, HasStatus, CreatesPods bool
}

// Resources holds them all. Its zero value is ready to use.
type Resources struct {
	topics controller.Topics[schema.GroupResource]

	// byVersion can hold two versions of one resource, while one takes over from the other. Each map is replaced, never changed.
	byVersion controller.Map[schema.GroupResource, map[string]Resource]
}

// Get reports false for a resource that is not published.
func (rs *Resources) Get(r *controller.Reader, name schema.GroupResource) (Resource, bool) {
	rs.topics.Subscribe(r, name)
	versions := rs.byVersion.Get(name)
	if len(versions) == 0 {
		return Resource{}, false
	}
	return versions[slices.Max(slices.Collect(maps.Keys(versions)))], true
}

// Update takes in a NegotiatedAPIResource, and whether it still exists. It reports whether that changes what Get returns.
func (rs *Resources) Update(negotiated *apiresource.NegotiatedAPIResource, exists bool) (changed bool) {
	resource := Resource{
		GroupVersionResource: negotiated.Spec.GroupVersionResource(),
		Kind:                 negotiated.Spec.Kind,
		Namespaced:           negotiated.Spec.Scope == apiextensionsv1.NamespaceScoped,
		HasStatus:            negotiated.Spec.Subresources.Status != nil,
		CreatesPods:          negotiated.Annotations[workload.CreatesPodsAnnotation] == "true",
	}
	name := resource.GroupResource()
	before, _ := rs.Get(nil, name)
	versions := map[string]Resource{}
	maps.Copy(versions, rs.byVersion.Get(name))
	delete(versions, resource.Version)
	if exists && negotiated.Status.SchemaName != "" {
		versions[resource.Version] = resource
	}
	rs.byVersion.Set(name, versions)
	if after, _ := rs.Get(nil, name); after == before {
		return false
	}
	rs.topics.Changed(name)
	return true
}

// All returns the published resources.
func (rs *Resources) All() []Resource {
	var all []Resource
	for name := range rs.byVersion.Clone() {
		if resource, published := rs.Get(nil, name); published {
			all = append(all, resource)
		}
	}
	return all
}
