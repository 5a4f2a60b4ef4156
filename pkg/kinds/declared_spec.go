package kinds

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds/internal/expression"
	"github.com/jobferry/jobferry/pkg/kinds/internal/fieldpath"
)

// This file reads and changes the spec of a declared kind's job.

// maxPlaces bounds the evaluations of one rule on one job, as the cost limit bounds each of them.
const maxPlaces = 256

func (*Declared) sealed() {}

// Declared implements Kind.
func (d *Declared) Declared() *Declared { return d }

// Name implements Kind.
func (d *Declared) Name() string { return d.spec.Kind }

// Resource implements Kind.
func (d *Declared) Resource() schema.GroupVersionResource { return d.resource }

// Default changes nothing. A custom resource gets its defaults from its schema, in a workspace as on a cluster.
func (*Declared) Default(*unstructured.Unstructured) {}

func (*Declared) imply(*unstructured.Unstructured) {}

// Exclusion implements Kind.
func (*Declared) Exclusion(*unstructured.Unstructured, Part) Exclusion { return Exclusion{} }

// Suspended implements Kind.
func (d *Declared) Suspended(job *unstructured.Unstructured) bool {
	return d.unusable == nil && d.suspend.Get(job.Object) == true
}

// SetSuspended implements Kind.
func (d *Declared) SetSuspended(job *unstructured.Unstructured, suspended bool) {
	if d.unusable == nil {
		d.suspend.Places(job.Object, nil)[0].Set(suspended)
	}
}

// SuspendField implements Kind.
func (d *Declared) SuspendField() string { return d.suspend.String() }

// WrittenSpec implements Kind.
func (d *Declared) WrittenSpec(job *unstructured.Unstructured) map[string]any {
	return tree.Object(d.suspend.Without(job.Object), "spec")
}

// TTL implements Kind.
func (d *Declared) TTL(job *unstructured.Unstructured) (seconds int64, isSet bool) {
	seconds, isSet = d.ttl.Get(job.Object).(int64)
	return seconds, isSet
}

// Mutable implements Kind.
func (d *Declared) Mutable(job *unstructured.Unstructured) map[string]MutableFields {
	found := map[string]MutableFields{}
	for _, path := range d.mutable {
		for _, place := range path.Places(job.Object, nil) {
			if object, name := place.Field(); object != nil {
				found[place.Path.String()] = MutableFields{Object: object, Names: []string{name}}
			}
		}
	}
	return found
}

// References implements Kind.
func (d *Declared) References(job *unstructured.Unstructured) []workload.Dependency {
	var found []workload.Dependency
	for i, path := range d.references {
		for _, place := range path.Find(job.Object, nil) {
			if name, _ := place.Value.(string); name != "" {
				found = append(found, workload.Dependency{Kind: d.spec.References[i].Kind, Name: name})
			}
		}
	}
	return found
}

// sizing is all of a job that its pods may depend on. Its labels and annotations can change while it runs.
func (d *Declared) sizing(job *unstructured.Unstructured) map[string]any {
	spec := d.WrittenSpec(job)
	if spec == nil {
		spec = map[string]any{}
	}
	return map[string]any{"metadata": map[string]any{"name": nameOf(job)}, "spec": spec}
}

func variablesAt(place fieldpath.Place, object map[string]any) expression.Variables {
	return expression.Variables{"object": object, "self": place.Value, "key": place.Key}
}

// narrow keeps the places to which the rule applies.
func (r fieldRule) narrow(places []fieldpath.Place, object map[string]any) (kept []fieldpath.Place, errs field.ErrorList) {
	if len(places) > maxPlaces {
		return nil, field.ErrorList{field.TooMany(field.NewPath(r.path.String()), len(places), maxPlaces)}
	}
	for _, place := range places {
		applies, err := r.when.eval(variablesAt(place, object), true)
		if err != nil {
			// The other places would each cost as much to fail.
			return kept, unreadable(place, err)
		}
		if applies {
			kept = append(kept, place)
		}
	}
	return kept, nil
}

func unreadable(place fieldpath.Place, err error) field.ErrorList {
	return field.ErrorList{field.Invalid(place.Path, field.OmitValueType{}, fmt.Sprintf("%v. If the job is right, tell the provider", err))}
}

// Prepare implements Kind. The job comes out suspended, so that a syncer which took it for any other object would run nothing.
func (d *Declared) Prepare(job *unstructured.Unstructured) field.ErrorList {
	if d.unusable != nil {
		return field.ErrorList{field.Forbidden(field.NewPath("kind"), d.unusable.Error())}
	}
	if _, errs := d.edit(job); len(errs) > 0 {
		return errs
	}
	_, errs := d.parts(job)
	return errs
}

// edit strips and forces fields. It returns a warning for each value of the owner's that it overrides.
func (d *Declared) edit(job *unstructured.Unstructured) (warnings []string, errs field.ErrorList) {
	if d.ttl != nil {
		d.ttl.Places(job.Object, nil)[0].Remove()
	}
	for _, rule := range d.strip {
		places, problems := rule.narrow(rule.path.Find(job.Object, nil), d.sizing(job))
		errs = append(errs, problems...)
		for _, place := range places {
			place.Remove()
			if rule.text != "" && !reflect.ValueOf(place.Value).IsZero() {
				warnings = append(warnings, fmt.Sprintf("%s: does not reach the cluster: %s", place.Path, rule.text))
			}
		}
	}
	for _, rule := range d.force {
		object := d.sizing(job)
		places, problems := rule.narrow(rule.path.Places(job.Object, nil), object)
		errs = append(errs, problems...)
		for _, place := range places {
			value, err := rule.value.eval(variablesAt(place, object), nil)
			if err != nil {
				return nil, append(errs, unreadable(place, err)...)
			}
			place.Set(value)
			if rule.text != "" && place.Value != nil && !reflect.DeepEqual(place.Value, value) {
				warnings = append(warnings, fmt.Sprintf("%s: is %v on the cluster: %s", place.Path, value, rule.text))
			}
		}
	}
	d.SetSuspended(job, true)
	return warnings, errs
}

// Parts implements Kind.
func (d *Declared) Parts(job *unstructured.Unstructured) []Part {
	parts, _ := d.parts(job)
	return parts
}

func (d *Declared) parts(job *unstructured.Unstructured) (parts []Part, errs field.ErrorList) {
	object := d.sizing(job)
	for _, rule := range d.podSets {
		places, problems := rule.narrow(rule.path.Find(object, nil), object)
		errs = append(errs, problems...)
		if len(parts)+len(places) > maxPodSets {
			err := field.TooMany(field.NewPath(rule.path.String()), len(parts)+len(places), maxPodSets)
			err.Detail += " in all, as a Workload has; merge those that are alike"
			return parts, append(errs, err)
		}
		for _, place := range places {
			part, problems := rule.part(place, object)
			if errs = append(errs, problems...); part.Job != nil {
				parts = append(parts, part)
			}
		}
	}
	return parts, errs
}

// part has no Job if the place has no template.
func (r podSetRule) part(place fieldpath.Place, object map[string]any) (Part, field.ErrorList) {
	owner, _ := place.Value.(map[string]any)
	at := r.template.Places(owner, place.Path)[0]
	template, _ := at.Value.(map[string]any)
	if template == nil {
		return Part{}, field.ErrorList{field.Required(at.Path, "the pods need a template")}
	}
	variables := variablesAt(place, object)
	name, nameErr := r.nameFrom.eval(variables, r.name)
	count, countErr := r.count.eval(variables, 1)
	containers, containersErr := r.containers.eval(variables, nil)
	initContainers, initErr := r.initContainers.eval(variables, nil)
	part := Part{
		Name:       podSetName(name),
		Path:       place.Path,
		Replicas:   clamp(count),
		Job:        map[string]any{"spec": map[string]any{"template": template}},
		IndexLabel: r.indexLabel,

		templatePath: at.Path,
		added:        map[string][]any{"containers": containers, "initContainers": initContainers},
	}
	if err := cmp.Or(nameErr, countErr, containersErr, initErr); err != nil {
		return part, unreadable(place, err)
	}
	if count < 0 {
		return part, field.ErrorList{field.Invalid(place.Path, count, "the number of pods cannot be negative")}
	}
	return part, nil
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// podSetName makes a role's name fit for a Workload and for a label.
func podSetName(role string) string {
	name := notInLabel.ReplaceAllString(strings.ToLower(role), "-")
	return strings.Trim(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-")
}
