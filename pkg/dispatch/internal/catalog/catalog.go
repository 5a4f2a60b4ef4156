// Package catalog knows which resources hold jobs, and under which description a job of each would start now.
package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/object"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Entry is what holds for the jobs of one resource.
type Entry struct {
	// Kind has the version that is published. It is a stand-in if no description can be used.
	Kind kinds.Kind
	// HoldsJobs is false if the resource has no JobKind. Only its objects that have a job's Assignment are jobs then.
	HoldsJobs bool
	// InlineStatus is true if the resource has no status subresource.
	InlineStatus bool
	// Obstacle keeps its jobs from starting, or is nil.
	Obstacle *queue.Wait
}

// Catalog must be told of every JobKind, and of every Assignment.
type Catalog struct {
	BuiltIn   kinds.Registry
	Published interface {
		Get(*controller.Reader, schema.GroupResource) (object.Resource, bool)
	}

	topics    controller.Topics[string]
	described controller.Map[string, *jobkinds.Described]
	// known only grows, since jobs outlast their JobKind.
	known controller.Map[schema.GroupResource, schema.GroupVersionKind]
}

// Update takes nil for a JobKind that is gone. It reports whether its resource has begun or ceased to hold jobs.
func (c *Catalog) Update(name string, current *jobkinds.Described) (changesHands bool) {
	before, mayHoldJobs := c.described.Get(name), kinds.CheckName(name) == nil
	if current == nil {
		c.described.Delete(name)
	} else {
		c.described.Set(name, current)
	}
	if current != nil && mayHoldJobs {
		c.known.Set(current.Resource().GroupResource(), current.Resource().GroupVersion().WithKind(current.Spec.Kind))
	}
	if before == nil || current == nil || before.UID != current.UID || before.Generation != current.Generation {
		c.topics.Changed(name)
	}
	return mayHoldJobs && (before == nil) != (current == nil)
}

// Learn takes in the kind of an Assignment's job, whose JobKind may be gone.
func (c *Catalog) Learn(a *workload.Assignment) {
	if source := a.Spec.Source; a.Spec.JobKind != nil {
		c.known.Set(tenant.SourceOf(a).Resource, schema.GroupVersionKind{Group: source.Group, Version: source.Version, Kind: source.Kind})
	}
}

// IsBuiltIn reports whether a resource is that of Jobs or of JobSets.
func (c *Catalog) IsBuiltIn(resource schema.GroupResource) bool {
	_, isBuiltIn := c.BuiltIn.For(resource)
	return isBuiltIn
}

// IsDeclared reports whether a resource has a JobKind, usable or not.
func (c *Catalog) IsDeclared(r *controller.Reader, resource schema.GroupResource) bool {
	return c.description(r, resource.String()) != nil && c.WasDeclared(resource)
}

// WasDeclared reports whether some of a resource's objects may be jobs, though it is not built in.
func (c *Catalog) WasDeclared(resource schema.GroupResource) bool {
	return !c.known.Get(resource).Empty()
}

func (c *Catalog) description(r *controller.Reader, name string) *jobkinds.Described {
	c.topics.Subscribe(r, name)
	return c.described.Get(name)
}

// Get takes a resource that is built in or was declared.
func (c *Catalog) Get(r *controller.Reader, resource schema.GroupResource) Entry {
	if kind, isBuiltIn := c.BuiltIn.For(resource); isBuiltIn {
		return Entry{Kind: kind, HoldsJobs: true}
	}
	described := c.description(r, resource.String())
	published, isPublished := c.Published.Get(r, resource)
	if !isPublished {
		known := c.known.Get(resource)
		published = object.Resource{GroupVersionResource: resource.WithVersion(known.Version), Kind: known.Kind, Namespaced: true, HasStatus: true}
	}
	return newEntry(described, published)
}

// newEntry takes nil if there is no JobKind. What is wrong with one is the provider's to read, and not the tenant's.
func newEntry(described *jobkinds.Described, published object.Resource) Entry {
	entry := Entry{HoldsJobs: described != nil, InlineStatus: !published.HasStatus}
	isInvalid := described != nil && problemOf(described, &published) != ""
	if described == nil || described.Spec.Disabled || isInvalid {
		reason, message := protocol.WhyKindWaits(published.GroupResource(), isInvalid)
		entry.Obstacle = &queue.Wait{Reason: reason, Message: message}
	}
	if described == nil || isInvalid {
		entry.Kind = kinds.StandIn(published.GroupVersionResource, published.Kind, errors.New(entry.Obstacle.Message))
	} else {
		entry.Kind = described.Compiled
	}
	return entry
}

// problemOf says why a JobKind cannot be used, or returns "". Published is nil if its resource is not.
func problemOf(described *jobkinds.Described, published *object.Resource) string {
	var problems []string
	for _, err := range described.Errors {
		problems = append(problems, err.Error())
	}
	switch spec := &described.Spec; {
	case len(problems) > 0 || published == nil:
		return strings.Join(problems, "\n")
	case !published.Namespaced:
		return fmt.Sprintf("metadata.name: %s has no namespace, and a job must have one", described.Name)
	case published.Kind != spec.Kind:
		return fmt.Sprintf("spec.kind: the kind of %s is %s, and not %s", described.Name, published.Kind, spec.Kind)
	case published.Version != spec.Version:
		return fmt.Sprintf("spec.version: workspaces are served %s of %s, and not %s", published.Version, described.Name, spec.Version)
	default:
		return ""
	}
}

// Resources returns all that are built in or were declared, in a stable order, and in the version that is published.
func (c *Catalog) Resources() []schema.GroupVersionResource {
	var resources []schema.GroupVersionResource
	for _, kind := range c.BuiltIn {
		resources = append(resources, kind.Resource())
	}
	byName := func(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) }
	for _, resource := range slices.SortedFunc(maps.Keys(c.known.Clone()), byName) {
		resources = append(resources, c.Get(nil, resource).Kind.Resource())
	}
	return resources
}

// ResourceOf finds a kind that is built in or was declared.
func (c *Catalog) ResourceOf(wanted schema.GroupKind) (schema.GroupResource, bool) {
	for _, kind := range c.BuiltIn {
		if kind.Name() == wanted.Kind && kind.Resource().Group == wanted.Group {
			return kind.Resource().GroupResource(), true
		}
	}
	for resource := range c.known.Clone() {
		if resource.Group == wanted.Group && c.Get(nil, resource).Kind.Name() == wanted.Kind {
			return resource, true
		}
	}
	return schema.GroupResource{}, false
}
