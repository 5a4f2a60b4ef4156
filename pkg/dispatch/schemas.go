package dispatch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/schema"
)

const (
	// discardMemory is how long a target is taken to discard a field. Nothing announces that a
	// feature gate was turned on, so after that one job tries again.
	discardMemory = time.Hour
	maxMisfits    = 3
)

// schemas knows which fields each target understands.
type schemas struct {
	cache client.Reader

	mu sync.Mutex
	// fitters is keyed by the name of the import.
	fitters   map[string]compiled
	discarded map[discardKey]map[string]time.Time
}

type compiled struct {
	from [2]revision
	// content is a hash of both schemas. Targets of one version share their fitter.
	content string
	fitter  *schema.Fitter
}

type revision struct {
	uid        types.UID
	generation int64
}

// discardKey includes the version, so that an upgrade wipes the slate, and the workspace, so that one
// tenant's job cannot rule a cluster out for another's.
type discardKey struct {
	workspace string
	target    string
	version   string
	resource  runtimeschema.GroupResource
}

func newSchemas(cache client.Reader) *schemas {
	return &schemas{cache: cache, fitters: map[string]compiled{}, discarded: map[discardKey]map[string]time.Time{}}
}

// fit returns a copy of the object as the target is to get it, or an objection.
func (s *schemas) fit(ctx context.Context, t *target, source sourceKey, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	fitter, err := s.fitterFor(ctx, t, source.resource.WithVersion(object.GroupVersionKind().Version))
	if err != nil {
		return nil, err
	}
	var options schema.FitOptions
	options.Discarded, _ = s.discardedBy(t, source)
	if kind, isJob := kinds.For(source.resource); isJob {
		options.Defaults = kinds.ImpliedDefaults(kind)
	}
	fitted, misfits := fitter.Fit(object.Object, options)
	if len(misfits) == 0 {
		return &unstructured.Unstructured{Object: fitted}, nil
	}

	var reasons []string
	for _, misfit := range misfits[:min(len(misfits), maxMisfits)] {
		reasons = append(reasons, misfit.String())
	}
	phrase := text.Shorten(strings.Join(reasons, " and "))
	if release, err := version.ParseGeneric(t.Status.KubernetesVersion); err == nil {
		phrase += fmt.Sprintf(" (Kubernetes %d.%d)", release.Major(), release.Minor())
	}
	return nil, objection(phrase)
}

func (s *schemas) fitterFor(ctx context.Context, t *target, resource runtimeschema.GroupVersionResource) (*schema.Fitter, error) {
	var imported apiresource.APIResourceImport
	var published apiresource.NegotiatedAPIResource
	if s.cache.Get(ctx, client.ObjectKey{Name: apiresource.ImportName(resource, t.Name)}, &imported, client.UnsafeDisableDeepCopy) != nil ||
		s.cache.Get(ctx, client.ObjectKey{Name: apiresource.NegotiatedName(resource)}, &published, client.UnsafeDisableDeepCopy) != nil {
		return nil, objectionf("does not offer %s", resource.GroupResource())
	}
	if !imported.Usable() {
		if meta.IsStatusConditionFalse(imported.Status.Conditions, "Compatible") {
			return nil, objectionf("has a %s schema that conflicts with the published one", imported.Spec.Kind)
		}
		return nil, objectionf("has a %s schema that is not published yet", imported.Spec.Kind)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	from := [2]revision{revisionOf(&imported), revisionOf(&published)}
	if known := s.fitters[imported.Name]; known.from == from {
		return known.fitter, nil
	}
	content := names.Hash(string(imported.Spec.OpenAPIV3Schema.Raw), string(published.Spec.OpenAPIV3Schema.Raw))
	for _, other := range s.fitters {
		if other.content == content {
			s.fitters[imported.Name] = compiled{from, content, other.fitter}
			return other.fitter, nil
		}
	}
	fitter, err := compile(&imported.Spec.Resource, &published.Spec.Resource)
	if err != nil {
		return nil, objectionf("has a %s schema that cannot be used: %v", imported.Spec.Kind, err)
	}
	s.fitters[imported.Name] = compiled{from, content, fitter}
	return fitter, nil
}

func revisionOf(object metav1.Object) revision {
	return revision{object.GetUID(), object.GetGeneration()}
}

func compile(imported, published *apiresource.Resource) (*schema.Fitter, error) {
	narrow, err := imported.Schema()
	if err != nil {
		return nil, err
	}
	wide, err := published.Schema()
	if err != nil {
		return nil, err
	}
	return schema.NewFitter(narrow, wide)
}

func (s *schemas) forget(importName string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.fitters, importName)
}

// noteDiscarded remembers the fields that a target dropped, and reports whether any is news.
func (s *schemas) noteDiscarded(t *target, source sourceKey, fields []string, found time.Time) (news bool) {
	if len(fields) == 0 || time.Since(found) >= discardMemory {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := discardKey{source.Workspace, t.namespace, t.Status.KubernetesVersion, source.resource}
	if s.discarded[key] == nil {
		s.discarded[key] = map[string]time.Time{}
	}
	for _, field := range fields {
		if _, known := s.discarded[key][field]; !known {
			s.discarded[key][field], news = found.Add(discardMemory), true
		}
	}
	return news
}

// discardedBy returns the fields that a target is known to drop, and when the first is forgotten.
func (s *schemas) discardedBy(t *target, source sourceKey) ([]string, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.discarded[discardKey{source.Workspace, t.namespace, t.Status.KubernetesVersion, source.resource}]
	maps.DeleteFunc(known, func(_ string, until time.Time) bool { return time.Now().After(until) })
	if len(known) == 0 {
		return nil, time.Time{}
	}
	return slices.Sorted(maps.Keys(known)), slices.MinFunc(slices.Collect(maps.Values(known)), time.Time.Compare)
}
