package kinds

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/lru"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds/internal/expression"
	"github.com/jobferry/jobferry/pkg/kinds/internal/fieldpath"
)

// maxDescriptionBytes bounds what each Assignment of the kind carries.
const maxDescriptionBytes = 32 << 10

// Declared is a kind that a JobKind describes. It is never changed.
type Declared struct {
	resource schema.GroupVersionResource
	spec     workload.JobKindSpec
	encoded  []byte
	// unusable is set for a stand-in, which knows nothing of its jobs.
	unusable error

	podSets              []podSetRule
	refuse, strip, force []fieldRule
	autoscaling          *fieldRule
	mutable              []fieldpath.Path
	references           []fieldpath.Path
	suspend, ttl         fieldpath.Path
	childName, childSpec fieldpath.Path

	succeeded, failed, ready, stopped, ending *formula[bool]
}

// fieldRule applies to the values at a path for which when, which may be nil, is true.
type fieldRule struct {
	path  fieldpath.Path
	when  *formula[bool]
	value *formula[any]
	// text is for the job's owner.
	text string
}

type podSetRule struct {
	fieldRule
	template                   fieldpath.Path
	name, indexLabel           string
	nameFrom                   *formula[string]
	count                      *formula[int64]
	containers, initContainers *formula[[]any]
}

// formula is an expression, and the field of the JobKind that it is from.
type formula[T any] struct {
	program *expression.Program[T]
	from    *field.Path
}

// eval returns the fallback for a nil formula.
func (f *formula[T]) eval(variables expression.Variables, fallback T) (T, error) {
	if f == nil {
		return fallback, nil
	}
	value, err := f.program.Eval(variables)
	if err != nil {
		return value, fmt.Errorf("the JobKind's %s fails: %w", f.from, err)
	}
	return value, nil
}

// Declare compiles a description, or says what is wrong with each of its fields.
func Declare(description *workload.JobKind) (*Declared, field.ErrorList) {
	d := &Declared{resource: description.Resource(), spec: *description.Spec.DeepCopy()}
	d.spec.Disabled = false
	// These types always encode.
	d.encoded, _ = json.Marshal(d.spec)
	if len(d.encoded) > maxDescriptionBytes {
		return nil, field.ErrorList{field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
			"it takes %d KiB as JSON, and the limit is %d KiB, since each job carries it", (len(d.encoded)+1023)>>10, maxDescriptionBytes>>10))}
	}
	c := &compiler{}
	c.compile(d)
	if len(c.errs) > 0 {
		return nil, digest(c.errs)
	}
	return d, nil
}

// StandIn returns a kind for jobs whose description cannot be used. It accepts none of them, and finds nothing in them.
func StandIn(resource schema.GroupVersionResource, name string, why error) *Declared {
	return &Declared{resource: resource, spec: workload.JobKindSpec{Kind: name}, unusable: why}
}

// Spec returns the description, which must not be changed.
func (d *Declared) Spec() *workload.JobKindSpec { return &d.spec }

// Unusable is nil unless the kind is a StandIn.
func (d *Declared) Unusable() error { return d.unusable }

// Encode returns the description as an Assignment carries it.
func (d *Declared) Encode() *runtime.RawExtension { return &runtime.RawExtension{Raw: d.encoded} }

// Same reports whether two kinds treat every job alike.
func Same(a, b Kind) bool {
	if a == b || a.Declared() == nil || b.Declared() == nil {
		return a == b
	}
	return a.Resource() == b.Resource() && bytes.Equal(a.Declared().encoded, b.Declared().encoded)
}

// IsJob reports whether an Assignment carries a job.
func (r Registry) IsJob(a *workload.Assignment) bool {
	_, isBuiltIn := r.For(resourceOf(a).GroupResource())
	return isBuiltIn || a.Spec.JobKind != nil
}

// Of returns the kind under which an Assignment's job runs, if it carries a job.
func (r Registry) Of(a *workload.Assignment) (Kind, bool) {
	if a.Spec.JobKind == nil {
		return r.For(resourceOf(a).GroupResource())
	}
	key := carriedKey{resourceOf(a), string(a.Spec.JobKind.Raw)}
	if known, found := carried.Get(key); found {
		return known.(*Declared), true
	}
	kind, err := declareCarried(a)
	if err != nil {
		kind = StandIn(resourceOf(a), a.Spec.Source.Kind, fmt.Errorf("this release cannot read the job's JobKind, so upgrade it: %w", err))
	}
	carried.Add(key, kind)
	return kind, true
}

// carried holds the descriptions of recent Assignments, so that each is compiled once.
var carried = lru.New(256)

type carriedKey struct {
	resource    schema.GroupVersionResource
	description string
}

func resourceOf(a *workload.Assignment) schema.GroupVersionResource {
	source := a.Spec.Source
	return schema.GroupVersionResource{Group: source.Group, Version: source.Version, Resource: source.Resource}
}

func declareCarried(a *workload.Assignment) (*Declared, error) {
	description := &workload.JobKind{}
	description.Name = resourceOf(a).GroupResource().String()
	decoder := json.NewDecoder(bytes.NewReader(a.Spec.JobKind.Raw))
	// A rule of a later release must not be passed over.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&description.Spec); err != nil {
		return nil, err
	}
	kind, errs := Declare(description)
	return kind, errs.ToAggregate()
}

// ownGroups hold the custom resources that jobferry and kcp themselves give a meaning.
var ownGroups = []string{"kueue.x-k8s.io", "jobset.x-k8s.io"}

// CheckName says why a JobKind cannot have a name, or returns nil.
func CheckName(name string) error {
	group := schema.ParseGroupResource(name).Group
	isReserved := func(domain string) bool { return group == domain || strings.HasSuffix(group, "."+domain) }
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0 || !strings.Contains(group, "."):
		return errors.New("it must be PLURAL.GROUP of a custom resource, such as rayjobs.ray.io")
	case slices.Contains(ownGroups, group) || isReserved("k8s.io") || isReserved("kcp.io"):
		return fmt.Errorf("the group %s is built in, and its kinds cannot be declared", group)
	default:
		return nil
	}
}
