package importer

import (
	"context"
	"errors"
	"slices"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/pkg/schema"
)

// A survey is what one poll found for the requested names.
type survey struct {
	requests []request
	// failed has the group versions about which the cluster said nothing, whose imports stay.
	failed map[runtimeschema.GroupVersion]error
}

// A request is one requested resource.
type request struct {
	name string
	// versions is empty if err says why the name matched nothing.
	versions []version
	err      error
}

// A version has a resource to import, or an error.
type version struct {
	entry
	resource *Resource
	err      error
}

// errReserved is for a resource that is never imported. Its text is the note that says why.
type errReserved string

func (e errReserved) Error() string { return string(e) }

func (c *cluster) survey(ctx context.Context, names []string, imports []*apiresourcev1alpha1.APIResourceImport) (*survey, error) {
	p, err := c.poll(ctx)
	if err != nil {
		return nil, err
	}
	var known []runtimeschema.GroupResource
	for _, imported := range imports {
		resource := imported.Spec.GroupVersionResource()
		known = append(known, resource.GroupResource())
		if p.failed[resource.GroupVersion()] != nil {
			// The import stands in for discovery, so that its name keeps its meaning.
			p.entries = append(p.entries, entry{Resource: imported.Spec.Resource})
		}
	}

	s := &survey{failed: p.failed}
	for _, name := range names {
		entries, err := p.resolve(name, known...)
		if err != nil {
			s.requests = append(s.requests, request{name: name, err: err})
		}
		for _, e := range entries {
			v := version{entry: e}
			if note := schema.Reserved(e.GroupVersionResource().GroupResource()); note != "" {
				v.err = errReserved(note)
			} else {
				v.resource, v.err = p.convert(ctx, e)
			}
			s.add(name, v)
		}
	}
	return s, ctx.Err()
}

// add keeps one request for a resource, however many names it was given.
func (s *survey) add(name string, v version) {
	resource := v.GroupVersionResource()
	i := slices.IndexFunc(s.requests, func(r request) bool {
		return len(r.versions) > 0 && r.versions[0].GroupVersionResource().GroupResource() == resource.GroupResource()
	})
	if i < 0 {
		s.requests = append(s.requests, request{name: name, versions: []version{v}})
	} else if !s.lists(resource) {
		s.requests[i].versions = append(s.requests[i].versions, v)
	}
}

func (s *survey) versions() []version {
	var all []version
	for _, r := range s.requests {
		all = append(all, r.versions...)
	}
	return all
}

func (s *survey) lists(resource runtimeschema.GroupVersionResource) bool {
	return slices.ContainsFunc(s.versions(), func(v version) bool { return v.GroupVersionResource() == resource })
}

// rulesOut reports whether the survey shows that a resource is gone or no longer wanted.
func (s *survey) rulesOut(resource runtimeschema.GroupVersionResource) bool {
	return s.failed[resource.GroupVersion()] == nil && !s.lists(resource)
}

// awaitsOpenAPI reports whether discovery is ahead of OpenAPI, as it is just after a CRD is created.
func (s *survey) awaitsOpenAPI() bool {
	return slices.ContainsFunc(s.versions(), func(v version) bool { return errors.Is(v.err, schema.ErrNoSchema) })
}
