package schema

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/lru"
)

// A Defaulter fills in, in place, the defaults of an object that its schema does not declare. It is
// only ever given a copy, to learn what a field would be if it were left out.
type Defaulter func(object map[string]any)

// Misfit is one reason why a target cannot take an object.
type Misfit struct {
	// Path locates the field, such as spec.template.spec.containers[0].resizePolicy.
	Path   string
	Reason MisfitReason
	// Detail says what is wrong with a refused value.
	Detail string
}

// MisfitReason says what a target does with a field. It reads as the verb of a sentence.
type MisfitReason string

const (
	// MisfitUnknown is for a field that the target's schema lacks.
	MisfitUnknown MisfitReason = "does not know"
	// MisfitDiscarded is for a field in FitOptions.Discarded.
	MisfitDiscarded MisfitReason = "discards"
	// MisfitRefused is for a value that the target's schema does not take.
	MisfitRefused MisfitReason = "refuses"
)

// String completes a sentence that starts with the target's name.
func (m Misfit) String() string {
	text := string(m.Reason) + " " + m.Path
	if m.Detail != "" {
		text += " (" + m.Detail + ")"
	}
	return text
}

// FitOptions is what the schemas do not say.
type FitOptions struct {
	// Defaults supplies the kind's undeclared defaults. It may be nil.
	Defaults Defaulter
	// Discarded has earlier results of Discarded for this target. They count as fields that it lacks.
	Discarded []string
}

// Fitter decides which objects one target can take. It is safe for concurrent use.
type Fitter struct {
	target, published *schema.Structural
	values            validation.SchemaValidator
	rules             *cel.Validator
	// verdicts holds the latest refusals, by verdictKey. A job is judged several times on its way out.
	verdicts *lru.Cache
}

const rememberedVerdicts = 1024

type verdictKey struct {
	object [sha256.Size]byte
	whole  bool
}

// NewFitter compiles a target's schema for objects that were stored under the published one.
func NewFitter(target, published *apiextensionsv1.JSONSchemaProps) (*Fitter, error) {
	// A hub keeps a Fitter for each target, and descriptions are most of a schema.
	target, published = target.DeepCopy(), published.DeepCopy()
	dropDescriptions(target, 0)
	dropDescriptions(published, 0)

	f := &Fitter{verdicts: lru.New(rememberedVerdicts)}
	var err error
	if f.target, f.values, err = compile(target); err != nil {
		return nil, fmt.Errorf("the target's schema is not structural: %w", err)
	}
	if f.published, _, err = compile(published); err != nil {
		return nil, fmt.Errorf("the published schema is not structural: %w", err)
	}
	f.rules = cel.NewValidator(f.target, true, celconfig.PerCallLimit)
	return f, nil
}

// Fit returns a copy of an unstructured object for the target, or the reasons why there is none. A
// field that the target lacks is left out if it equals its default, and is a misfit otherwise. The
// object's own metadata and status are not judged.
func (f *Fitter) Fit(object map[string]any, options FitOptions) (map[string]any, []Misfit) {
	lacking := unknownFields(nil, object, f.target, nil)
	unknown := len(lacking)
	for _, pattern := range options.Discarded {
		for _, path := range find(nil, object, nil, pattern) {
			if !slices.ContainsFunc(lacking, func(other objectPath) bool { return slices.Equal(other, path[:min(len(other), len(path))]) }) {
				lacking = append(lacking, path)
			}
		}
	}
	fitted := without(object, lacking)

	var misfits []Misfit
	if len(lacking) > 0 {
		defaults := runtime.DeepCopyJSON(fitted)
		defaulting.Default(defaults, f.published)
		if options.Defaults != nil {
			options.Defaults(defaults)
		}
		for i, path := range lacking {
			switch value := path.in(object); {
			case isUnset(value) || isPartOf(value, path.in(defaults)):
			case i < unknown:
				misfits = append(misfits, Misfit{Path: path.String(), Reason: MisfitUnknown})
			default:
				misfits = append(misfits, Misfit{Path: path.String(), Reason: MisfitDiscarded})
			}
		}
	}
	if misfits = append(misfits, f.refusals(fitted, len(misfits) == 0)...); len(misfits) > 0 {
		slices.SortFunc(misfits, func(a, b Misfit) int { return strings.Compare(a.Path+a.Detail, b.Path+b.Detail) })
		return nil, misfits
	}
	return fitted, nil
}

// unknownFields appends the fields that a server with the schema s would prune.
func unknownFields(found []objectPath, value any, s *schema.Structural, at objectPath) []objectPath {
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && s.Items != nil; i++ {
			found = unknownFields(found, value[i], s.Items, at.with(i))
		}
	case map[string]any:
		for name, content := range value {
			if (len(at) == 0 || s.XEmbeddedResource) && (name == "apiVersion" || name == "kind" || name == "metadata") || len(at) == 0 && name == "status" {
				continue
			}
			if declared, ok := s.Properties[name]; ok {
				found = unknownFields(found, content, &declared, at.with(name))
			} else if s.AdditionalProperties != nil && s.AdditionalProperties.Structural != nil {
				found = unknownFields(found, content, s.AdditionalProperties.Structural, at.with(name))
			} else if !s.XPreserveUnknownFields {
				found = append(found, at.with(name))
			}
		}
	}
	return found
}

// refusals is validate with a memory. The caller must not change the result.
func (f *Fitter) refusals(object map[string]any, whole bool) []Misfit {
	encoded, err := json.Marshal(object)
	if err != nil {
		return f.validate(object, whole)
	}
	key := verdictKey{sha256.Sum256(encoded), whole}
	if known, found := f.verdicts.Get(key); found {
		return known.([]Misfit)
	}
	misfits := f.validate(object, whole)
	f.verdicts.Add(key, misfits)
	return misfits
}

// validate judges an object as the target would. Rules are run only on one that is whole, since
// they would otherwise complain about what was taken out.
func (f *Fitter) validate(object map[string]any, whole bool) []Misfit {
	object = runtime.DeepCopyJSON(object)
	delete(object, "status")
	defaulting.PruneNonNullableNullsWithoutDefaults(object, f.target)
	defaulting.Default(object, f.target)

	errs := validation.ValidateCustomResource(nil, object, f.values)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, f.target, object)...)
	if len(errs) == 0 && whole && f.rules != nil {
		errs, _ = f.rules.Validate(context.Background(), nil, f.target, object, nil, celconfig.RuntimeCELCostBudget)
		// A rule that is newer than this binary is for the target to judge.
		errs = slices.DeleteFunc(errs, func(err *field.Error) bool { return strings.HasPrefix(err.Detail, "rule compile") })
	}
	var misfits []Misfit
	for _, err := range errs {
		path := err.Field
		if path == "" || path == "<nil>" {
			path = "the object"
		}
		misfits = append(misfits, Misfit{Path: path, Reason: MisfitRefused, Detail: fmt.Sprintf("%.300s", err.ErrorBody())})
	}
	return misfits
}
