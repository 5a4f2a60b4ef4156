package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/clock"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	kschema "github.com/jobferry/jobferry/pkg/schema"
)

// discardMemory is how long a target is taken to discard a field. Nothing announces that a
// feature gate was turned on, so after that one job tries again.
const discardMemory = time.Hour

// Schemas knows which fields each target understands.
type Schemas struct {
	clock clock.PassiveClock

	// imports and resources are keyed by the names of an APIResourceImport and of a NegotiatedAPIResource.
	imports, resources controller.Topics[string]
	discards           controller.Topics[discardScope]

	mu        sync.Mutex
	imported  map[string]*imported
	published map[string]*apiresource.NegotiatedAPIResource
	// discarded holds the time until which each field is taken to be discarded.
	discarded map[discardKey]map[string]time.Time
}

type imported struct {
	*apiresource.APIResourceImport
	// compiled is nil until it is needed. content is then a hash of both schemas, by which targets of one version share it.
	compiled *Schema
	content  string
}

// discardScope includes the workspace, so that one tenant's job cannot rule a cluster out for another's.
type discardScope struct {
	workspace string
	resource  schema.GroupResource
}

// discardKey includes the version, so that an upgrade wipes the slate.
type discardKey struct {
	discardScope
	target, version string
}

// NewSchemas returns Schemas that must be told of every import and negotiated resource.
func NewSchemas(clock clock.PassiveClock) *Schemas {
	return &Schemas{
		clock:     clock,
		imported:  map[string]*imported{},
		published: map[string]*apiresource.NegotiatedAPIResource{},
		discarded: map[discardKey]map[string]time.Time{},
	}
}

// ImportChanged wakes nobody unless the import's schema or its use has changed.
func (s *Schemas) ImportChanged(old, current *apiresource.APIResourceImport) {
	if old != nil && current != nil && sameRevision(old, current) && objectionTo(old) == objectionTo(current) {
		return
	}
	changed := cmp.Or(current, old)
	s.mu.Lock()
	delete(s.imported, changed.Name)
	if current != nil {
		s.imported[current.Name] = &imported{APIResourceImport: current}
	}
	s.mu.Unlock()
	s.imports.Changed(changed.Name)
	s.resources.Changed(apiresource.NegotiatedName(changed.Spec.GroupVersionResource()))
}

// PublishedChanged wakes nobody unless the published schema has changed.
func (s *Schemas) PublishedChanged(old, current *apiresource.NegotiatedAPIResource) {
	if old != nil && current != nil && sameRevision(old, current) {
		return
	}
	changed := cmp.Or(current, old)
	resource := changed.Spec.GroupVersionResource()
	s.mu.Lock()
	delete(s.published, changed.Name)
	if current != nil {
		s.published[current.Name] = current
	}
	affected := sets.New[string]()
	for name, known := range s.imported {
		if known.Spec.GroupVersionResource() == resource {
			s.imported[name] = &imported{APIResourceImport: known.APIResourceImport}
			affected.Insert(name)
		}
	}
	s.mu.Unlock()
	s.imports.ChangedWhere(affected.Has)
	s.resources.Changed(changed.Name)
}

func sameRevision(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration()
}

// objectionTo says why an import cannot be used, or returns "".
func objectionTo(imported *apiresource.APIResourceImport) string {
	switch {
	case imported.Usable():
		return ""
	case meta.IsStatusConditionFalse(imported.Status.Conditions, apiresource.ImportCompatible):
		return fmt.Sprintf("has a %s schema that conflicts with the published one", imported.Spec.Kind)
	default:
		return fmt.Sprintf("has a %s schema that is not published yet", imported.Spec.Kind)
	}
}

// On returns what one target understands of a workspace's resource.
func (s *Schemas) On(r *controller.Reader, target *Offer, workspace string, resource schema.GroupVersionResource) Schema {
	s.imports.Subscribe(r, apiresource.ImportName(resource, target.Name))
	return s.lookUp(r, []*Offer{target}, workspace, resource)[0]
}

// OnEach is On for each of the targets. It takes one subscription, however many there are.
func (s *Schemas) OnEach(r *controller.Reader, targets []*Offer, workspace string, resource schema.GroupVersionResource) []Schema {
	s.resources.Subscribe(r, apiresource.NegotiatedName(resource))
	return s.lookUp(r, targets, workspace, resource)
}

func (s *Schemas) lookUp(r *controller.Reader, targets []*Offer, workspace string, resource schema.GroupVersionResource) []Schema {
	scope := discardScope{workspace, resource.GroupResource()}
	s.discards.Subscribe(r, scope)
	s.mu.Lock()
	defer s.mu.Unlock()
	schemas := make([]Schema, len(targets))
	for i, t := range targets {
		schemas[i] = s.compiled(resource, t.Name)
		schemas[i].kubernetesVersion = t.KubernetesVersion
		schemas[i].discarded, schemas[i].Expires = s.stillDiscarded(discardKey{scope, t.Namespace, t.KubernetesVersion})
	}
	return schemas
}

func (s *Schemas) compiled(resource schema.GroupVersionResource, target string) Schema {
	known, published := s.imported[apiresource.ImportName(resource, target)], s.published[apiresource.NegotiatedName(resource)]
	if known == nil || published == nil {
		return Schema{Objection: fmt.Sprintf("does not offer %s", resource.GroupResource())}
	}
	if objection := objectionTo(known.APIResourceImport); objection != "" {
		return Schema{Objection: objection}
	}
	if known.compiled == nil {
		content := protocol.Hash(string(known.Spec.OpenAPIV3Schema.Raw), string(published.Spec.OpenAPIV3Schema.Raw))
		for _, other := range s.imported {
			if other.content == content {
				known.compiled = other.compiled
			}
		}
		if known.compiled == nil {
			known.compiled = new(compile(&known.Spec.Resource, &published.Spec.Resource))
		}
		known.content = content
	}
	return *known.compiled
}

// stillDiscarded returns the fields that a target is known to drop, and when the first is forgotten.
func (s *Schemas) stillDiscarded(key discardKey) ([]string, time.Time) {
	known, now := s.discarded[key], s.clock.Now()
	maps.DeleteFunc(known, func(_ string, until time.Time) bool { return !now.Before(until) })
	if len(known) == 0 {
		delete(s.discarded, key)
		return nil, time.Time{}
	}
	return slices.Sorted(maps.Keys(known)), slices.MinFunc(slices.Collect(maps.Values(known)), time.Time.Compare)
}

// Discard is a cluster's having dropped fields of a workspace's object.
type Discard struct {
	Target *Offer
	Source tenant.SourceKey
	Fields []string
	Found  time.Time
}

// NoteDiscard remembers the fields that a target dropped.
func (s *Schemas) NoteDiscard(d Discard) {
	until := d.Found.Add(discardMemory)
	if !s.clock.Now().Before(until) {
		return
	}
	key := discardKey{discardScope{d.Source.Workspace, d.Source.Resource}, d.Target.Namespace, d.Target.KubernetesVersion}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.discarded[key] == nil {
		s.discarded[key] = map[string]time.Time{}
	}
	for _, field := range d.Fields {
		if _, known := s.discarded[key][field]; !known {
			s.discarded[key][field] = until
			s.discards.Changed(key.discardScope)
		}
	}
}

// maxMisfits keeps an objection readable.
const maxMisfits = 3

// Schema is what one target understands of one resource. The zero Schema understands everything.
type Schema struct {
	// Objection says why the target takes no such object at all, worded to follow its name.
	Objection string
	// Expires is when the target is no longer taken to discard some field, or zero.
	Expires time.Time

	fitter            *kschema.Fitter
	discarded         []string
	kubernetesVersion string
}

func compile(imported, published *apiresource.Resource) Schema {
	narrow, narrowErr := imported.Schema()
	wide, wideErr := published.Schema()
	var fitter *kschema.Fitter
	err := cmp.Or(narrowErr, wideErr)
	if err == nil {
		fitter, err = kschema.NewFitter(narrow, wide)
	}
	if err != nil {
		return Schema{Objection: fmt.Sprintf("has a %s schema that cannot be used: %v", imported.Kind, err)}
	}
	return Schema{fitter: fitter}
}

// Same reports whether two schemas give the same results, as those of clusters of one version do.
func (s Schema) Same(other Schema) bool {
	sameSchema := s.fitter == other.fitter && s.Objection == other.Objection
	return sameSchema && s.kubernetesVersion == other.kubernetesVersion && slices.Equal(s.discarded, other.discarded)
}

// Fit returns a copy of an object as the target is to get it, or else an objection. Defaults, which may be nil,
// fills in what each field means when it is left out.
func (s Schema) Fit(object *unstructured.Unstructured, defaults func(map[string]any)) (*unstructured.Unstructured, string) {
	if s.Objection != "" {
		return nil, s.Objection
	}
	if s.fitter == nil {
		return object.DeepCopy(), ""
	}
	fitted, misfits := s.fitter.Fit(object.Object, kschema.FitOptions{Discarded: s.discarded, Defaults: defaults})
	if len(misfits) == 0 {
		return &unstructured.Unstructured{Object: fitted}, ""
	}
	var reasons []string
	for _, misfit := range misfits[:min(len(misfits), maxMisfits)] {
		reasons = append(reasons, misfit.String())
	}
	objection := protocol.Shorten(strings.Join(reasons, " and "))
	if release, err := version.ParseGeneric(s.kubernetesVersion); err == nil {
		objection += fmt.Sprintf(" (Kubernetes %d.%d)", release.Major(), release.Minor())
	}
	return nil, objection
}
