package kinds

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds/internal/jobrules"
)

// Validate implements Kind.
func (d *Declared) Validate(job *unstructured.Unstructured) field.ErrorList {
	return digest(d.check(job))
}

func (d *Declared) check(job *unstructured.Unstructured) field.ErrorList {
	typed, _, errs := readJob[metav1.PartialObjectMetadata](job)
	if len(errs) > 0 {
		return errs
	}
	// The other rules may rely on these: they need not count what is refused.
	if errs := d.refusals(job); len(errs) > 0 {
		return errs
	}
	prepared := job.DeepCopy()
	if errs := d.Prepare(prepared); len(errs) > 0 {
		return errs
	}

	parts := d.Parts(prepared)
	errs = slices.Concat(refuseJobSettings(&typed.ObjectMeta), refuseNames(parts), refuseUncounted(prepared, parts))
	var pods int64
	var podSpecs []*corev1.PodSpec
	topologies := topologyChecker{}
	for _, part := range parts {
		template, malformed := part.readTemplate()
		if errs = append(errs, malformed...); template != nil {
			errs = append(errs, refuseTemplate(template, part.TemplatePath())...)
			errs = append(errs, topologies.check(template, part.TemplatePath())...)
			errs = append(errs, refuseImpossible(template, part.TemplatePath())...)
			podSpecs = append(podSpecs, &template.Spec)
		}
		pods += int64(part.Pods())
	}
	if pods == 0 {
		errs = append(errs, field.Required(field.NewPath("spec"), "the job has no pods"))
	}
	errs = append(errs, refuseSpread(typed.Annotations, nil, pods, field.NewPath("metadata", "annotations"))...)
	return append(errs, refuseDependencies(MergeDependencies(Dependencies(podSpecs...), d.References(prepared)))...)
}

func (d *Declared) refusals(job *unstructured.Unstructured) (errs field.ErrorList) {
	rules := d.refuse
	if d.autoscaling != nil && !d.spec.Autoscaling.Allowed {
		rules = append(slices.Clip(rules), *d.autoscaling)
	}
	object := d.asWritten(job)
	var failures field.ErrorList
	for _, rule := range rules {
		places, problems := rule.narrow(rule.path.Find(object, nil), object)
		failures = append(failures, problems...)
		for _, place := range places {
			errs = append(errs, field.Forbidden(place.Path, rule.text))
		}
	}
	// A rule often fails on what another refuses, which has the better message.
	if len(errs) > 0 {
		return errs
	}
	return failures
}

// asWritten is the job that the rules of refuse see.
func (d *Declared) asWritten(job *unstructured.Unstructured) map[string]any {
	object := d.sizing(job)
	metadata := tree.Object(writtenByUser(job), "metadata")
	fill(metadata, "labels", map[string]any{})
	object["metadata"] = metadata
	return object
}

// DropRefusedMetadata removes the labels and annotations that the description refuses, and says why. Unlike the
// spec they reach a job that runs, and an operator may take orders from them.
func (d *Declared) DropRefusedMetadata(job *unstructured.Unstructured) (errs field.ErrorList) {
	object := d.asWritten(job)
	for _, rule := range d.refuse {
		if len(rule.path) != 3 || rule.path[0] != "metadata" {
			continue
		}
		places, _ := rule.narrow(rule.path.Find(object, nil), object)
		for _, place := range places {
			key, _ := place.Key.(string)
			delete(tree.Object(job.Object, rule.path[:2]...), cmp.Or(key, rule.path[2]))
			errs = append(errs, field.Forbidden(place.Path, rule.text))
		}
	}
	return errs
}

func refuseNames(parts []Part) (errs field.ErrorList) {
	names := sets.New[string]()
	for _, part := range parts {
		if part.Name == "" || names.Has(part.Name) {
			errs = append(errs, field.Invalid(part.Path, part.Name, "each role needs a name of its own, apart from case and punctuation"))
		}
		names.Insert(part.Name)
	}
	return errs
}

// refuseUncounted keeps a description that misses a field, such as one that an operator has gained since, from
// letting pods run that nobody has charged or checked. It also refuses a template that two pod sets share, since a
// template can carry the label of only one.
func refuseUncounted(job *unstructured.Unstructured, parts []Part) field.ErrorList {
	for _, pod := range tree.PodSpecs(job.Object) {
		var counted int
		for _, part := range parts {
			if reflect.ValueOf(part.PodSpec()).UnsafePointer() == reflect.ValueOf(pod).UnsafePointer() {
				counted++
			}
		}
		if counted != 1 {
			return field.ErrorList{field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
				"the pod template with the container %q is in %d of the JobKind's pod sets, and must be in one; remove it, or tell the provider",
				fmt.Sprint(tree.Objects(pod, "containers")[0]["name"]), counted))}
		}
	}
	return nil
}

// refuseImpossible has the few of Kubernetes' rules that no operator's additions to a template can satisfy.
func refuseImpossible(template *corev1.PodTemplateSpec, path *field.Path) (errs field.ErrorList) {
	if len(template.Spec.Containers) == 0 {
		errs = append(errs, field.Required(path.Child("spec", "containers"), ""))
	}
	for _, err := range jobrules.Job(&batchv1.Job{Spec: batchv1.JobSpec{Template: *template}}, nil) {
		if err.Origin == jobrules.OriginNegativeQuantity {
			err.Field = path.String() + err.Field[len("spec.template"):]
			errs = append(errs, err)
		}
	}
	return errs
}

// ValidateUpdate implements Kind. A job that is suspended may change in any way: it is then created anew on its cluster.
func (d *Declared) ValidateUpdate(job, old *unstructured.Unstructured) field.ErrorList {
	errs, specChanged := newErrors(d, job, old, d.check)
	if specChanged && !d.Suspended(old) {
		if path := d.FixedChange(job, old); path != nil {
			errs = append(errs, field.Invalid(path, field.OmitValueType{},
				apivalidation.FieldImmutableErrorMsg+" once the job is admitted; delete the job and create it again"))
		}
	}
	return digest(errs)
}

// FixedChange returns a field that differs between two jobs and cannot change on a cluster, or nil.
func (d *Declared) FixedChange(job, old *unstructured.Unstructured) *field.Path {
	fixed := func(written *unstructured.Unstructured) any {
		prepared := written.DeepCopy()
		// What cannot be prepared is compared as far as it was.
		_, _ = d.edit(prepared)
		for _, path := range d.mutable {
			for _, place := range path.Find(prepared.Object, nil) {
				place.Remove()
			}
		}
		return prepared.Object["spec"]
	}
	return firstDifference(fixed(job), fixed(old), field.NewPath("spec"))
}

func (d *Declared) warnings(submitted *unstructured.Unstructured) []string {
	warnings, _ := d.edit(submitted.DeepCopy())
	return warnings
}
