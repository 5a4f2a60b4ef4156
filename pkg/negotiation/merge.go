package negotiation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	kubeversion "k8s.io/apimachinery/pkg/version"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/pkg/schema"
)

// This file decides what one version of a resource becomes. It reads and writes nothing itself.

// maxListed is how many conflicts or fields a message names.
const maxListed = 5

// A verdict is the content of a condition.
type verdict struct {
	ok              bool
	reason, message string
}

func yes(reason, format string, args ...any) verdict {
	return verdict{true, reason, fmt.Sprintf(format, args...)}
}

func no(reason, format string, args ...any) verdict {
	return verdict{false, reason, fmt.Sprintf(format, args...)}
}

// terms say where a negotiation starts, and who may move it.
type terms struct {
	// base is the canonical resource negotiated so far, or nil.
	base              *apiresourcev1alpha1.Resource
	pinned, published bool
}

// restraint says why an import may not change the negotiated resource, or is "" if it may.
func (t terms) restraint(imported *apiresourcev1alpha1.APIResourceImport) string {
	switch strategy := imported.Spec.SchemaUpdateStrategy; {
	case t.pinned:
		return "the provider has pinned the schema"
	case strategy == apiresourcev1alpha1.UpdateNever:
		return "schemaUpdateStrategy is UpdateNever"
	case strategy == apiresourcev1alpha1.UpdateUnpublished && t.published:
		return "schemaUpdateStrategy is UpdateUnpublished and the schema is published"
	}
	return ""
}

// An agreement is the result of a negotiation.
type agreement struct {
	// resource is nil if no import may create it, and is the terms' base if none changed it.
	resource *apiresourcev1alpha1.Resource
	// verdicts has the Compatible condition of each import, by name.
	verdicts map[string]verdict
}

// negotiate merges the imports, oldest first, so that in a conflict the published side wins and then
// the one that came first. If check is not nil it is shown every change, and an import whose change
// it refuses is left out.
func negotiate(t terms, imports []*apiresourcev1alpha1.APIResourceImport, check func(*apiresourcev1alpha1.Resource) error) (agreement, error) {
	a := agreement{resource: t.base, verdicts: map[string]verdict{}}
	// Those that are only compared go last, to meet the finished union.
	turn := func(imported *apiresourcev1alpha1.APIResourceImport) int {
		if t.restraint(imported) != "" {
			return 1
		}
		return 0
	}
	imports = slices.SortedFunc(slices.Values(imports), func(x, y *apiresourcev1alpha1.APIResourceImport) int {
		return cmp.Or(turn(x)-turn(y), x.CreationTimestamp.Compare(y.CreationTimestamp.Time), strings.Compare(x.Name, y.Name))
	})

	var firstRefused *apiresourcev1alpha1.Resource
	for i, imported := range imports {
		// A large fleet has few distinct schemas.
		twin := slices.IndexFunc(imports[:i], func(other *apiresourcev1alpha1.APIResourceImport) bool {
			return t.restraint(other) == t.restraint(imported) && sameResource(&other.Spec.Resource, &imported.Spec.Resource)
		})
		if twin >= 0 {
			a.verdicts[imported.Name] = a.verdicts[imports[twin].Name]
			continue
		}
		merged, v := weigh(a.resource, &imported.Spec.Resource, t.restraint(imported))
		if merged != nil && check != nil {
			err := check(merged)
			if refused, ok := errors.AsType[refusal](err); ok {
				firstRefused = cmp.Or(firstRefused, merged)
				merged, v = nil, refusedVerdict(refused)
			} else if err != nil {
				return agreement{}, err
			}
		}
		a.resource = cmp.Or(merged, a.resource)
		a.verdicts[imported.Name] = v
	}
	// The refusal needs a NegotiatedAPIResource to show on.
	a.resource = cmp.Or(a.resource, firstRefused)
	return a, nil
}

// weigh judges one import. It returns the union too, if that differs from current and may be used.
func weigh(current, imported *apiresourcev1alpha1.Resource, restraint string) (*apiresourcev1alpha1.Resource, verdict) {
	base := current
	if base == nil {
		if restraint != "" {
			return nil, no(apiresourcev1alpha1.ReasonNotNegotiated,
				"There is no negotiated schema, and this import may not create one: %s. Change the strategy, or pin a schema.", restraint)
		}
		base = imported
	}
	merged, conflicts, err := schema.MergeResources(base, imported)
	switch {
	case err != nil:
		return nil, no(apiresourcev1alpha1.ReasonInvalid, "The schemas cannot be compared: %v.", err)
	case len(conflicts) > 0:
		var texts []string
		for _, conflict := range conflicts {
			texts = append(texts, conflict.Describe("the negotiated schema", "this cluster"))
		}
		return nil, no(apiresourcev1alpha1.ReasonConflict, "The %s. Bring the cluster into line, or delete NegotiatedAPIResource %s to negotiate afresh.",
			enumerate(texts, "; the "), apiresourcev1alpha1.NegotiatedName(base.GroupVersionResource()))
	case restraint != "":
		return nil, yes(apiresourcev1alpha1.ReasonCompared, "Only compared with the negotiated schema, because %s.%s", restraint, unpublishedFields(base, imported))
	case current != nil && sameResource(current, merged):
		merged = nil
	}
	return merged, yes(apiresourcev1alpha1.ReasonMerged, "The negotiated schema takes everything that this cluster does.")
}

func unpublishedFields(negotiated, imported *apiresourcev1alpha1.Resource) string {
	// Both schemas have just been read without error.
	differences, _ := schema.DiffResources(negotiated, imported)
	var paths []string
	for _, d := range differences {
		if d.Aspect == schema.AspectField && d.Left == "" {
			paths = append(paths, d.Path)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	return " Workspaces do not get " + enumerate(paths, ", ") + "."
}

func refusedVerdict(refused refusal) verdict {
	return no(apiresourcev1alpha1.ReasonRefused, "kcp refuses the schema: %.4000s", string(refused))
}

func sameResource(a, b *apiresourcev1alpha1.Resource) bool {
	if !slices.Equal(a.OpenAPIV3Schema.Raw, b.OpenAPIV3Schema.Raw) {
		return false
	}
	// Semantic equality would go through the schemas a byte at a time.
	headA, headB := *a, *b
	headA.OpenAPIV3Schema.Raw, headB.OpenAPIV3Schema.Raw = nil, nil
	return equality.Semantic.DeepEqual(headA, headB)
}

func enumerate(items []string, separator string) string {
	if len(items) <= maxListed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(items[:maxListed], separator), len(items)-maxListed)
}

// byPreference puts the published version first, because kcp converts stored objects by dropping
// fields. Only a version that supersedes it goes ahead. After it come the pinned, the most widely
// served, and the most mature.
func (p *pass) byPreference() []*version {
	ranks := map[*version]int{}
	for _, v := range p.versions {
		switch {
		case v.negotiated == nil:
		case versionOfSchema(p.listed) == v.name && v.negotiated.Status.SchemaName != "":
			ranks[v] = 2
			for _, other := range p.versions {
				if other.supersedes(v) {
					ranks[other] = 3
				}
			}
		case v.negotiated.Spec.Pinned:
			ranks[v] = max(ranks[v], 1)
		}
	}
	return slices.SortedFunc(slices.Values(p.versions), func(a, b *version) int {
		return cmp.Or(ranks[b]-ranks[a], b.supporters()-a.supporters(), kubeversion.CompareKubeAwareVersionStrings(b.name, a.name))
	})
}

// supersedes reports whether the fleet has moved from old up to v, and v takes all that old does.
func (v *version) supersedes(old *version) bool {
	if len(old.imports) > 0 || old.negotiated.Spec.Pinned || v.negotiated == nil || v.supporters() == 0 ||
		kubeversion.CompareKubeAwareVersionStrings(v.name, old.name) <= 0 {
		return false
	}
	union, conflicts, err := schema.MergeResources(&v.negotiated.Spec.Resource, &old.negotiated.Spec.Resource)
	if err != nil || len(conflicts) > 0 {
		return false
	}
	missing, err := schema.DiffResources(&v.negotiated.Spec.Resource, union)
	return err == nil && len(missing) == 0
}

func (v *version) supporters() int {
	count := 0
	for _, verdict := range v.compatible {
		if verdict.ok {
			count++
		}
	}
	return count
}
