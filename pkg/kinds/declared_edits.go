package kinds

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// An autoscaler that runs in a tenant's pod has the right to edit the job on its cluster, and so has the tenant.
// This file tells an edit that only scales, within the maximum that was admitted, from any other.

// MayBeEdited reports whether the kind's jobs may be autoscaled.
func (d *Declared) MayBeEdited() bool {
	return d.spec.Autoscaling != nil && d.spec.Autoscaling.Allowed
}

// EditedChild returns what an autoscaler edits in the job's place. The name is empty while there is no such object.
func (d *Declared) EditedChild(job *unstructured.Unstructured) (resource schema.GroupVersionResource, name string) {
	if !d.MayBeEdited() || d.spec.Autoscaling.Child == nil {
		return resource, ""
	}
	name, _ = d.childName.Get(job.Object).(string)
	return d.resource.GroupVersion().WithResource(d.spec.Autoscaling.Child.Resource), name
}

// WithChild returns the job that such a child would have been made from, as the child is now.
func (d *Declared) WithChild(job, child *unstructured.Unstructured) *unstructured.Unstructured {
	job = job.DeepCopy()
	d.childSpec.Places(job.Object, nil)[0].Set(child.Object["spec"])
	return job
}

// TemplateDigests hashes the job's pod templates.
func (d *Declared) TemplateDigests(job *unstructured.Unstructured) workload.TemplateDigests {
	digests := workload.TemplateDigests{}
	for _, part := range d.Parts(job) {
		digests[part.Name] = digestOf(part)
	}
	return digests
}

// digestOf leaves out what jobferry itself changes between runs. Assignments store the result, so it must stay the
// same in every release.
func digestOf(part Part) string {
	pod := runtime.DeepCopyJSON(tree.Object(part.wholeTemplate(), "spec"))
	delete(pod, "nodeSelector")
	delete(pod, "tolerations")
	// An operator that writes the job back through its Go types respells quantities, and adds and drops empty values.
	walk(pod, reflect.TypeFor[corev1.PodSpec](), nil, func(value any, t reflect.Type, _ *field.Path) any {
		if t == quantityType {
			return canonicalQuantity(value, false)
		}
		return nil
	})
	// What was decoded from JSON encodes.
	encoded, _ := json.Marshal(withoutEmpty(pod))
	return fmt.Sprintf("%.12x", sha256.Sum256(encoded))
}

// withoutEmpty returns nil for a value that holds nothing but zeros.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for name, content := range value {
			if content = withoutEmpty(content); content != nil {
				kept[name] = content
			}
		}
		if len(kept) > 0 {
			return kept
		}
	case []any:
		var items []any
		for _, item := range value {
			items = append(items, withoutEmpty(item))
		}
		if len(items) > 0 {
			return items
		}
	default:
		if value != nil && !reflect.ValueOf(value).IsZero() {
			return value
		}
	}
	return nil
}

// Departure says how a job on its cluster differs from the manifest that was admitted, or returns "". The
// digests are those of the job as the cluster first stored it, since a cluster's webhooks may rewrite a template.
// Unless the kind MayBeEdited, only the numbers of pods count: an operator may well write its defaults into the job.
func (d *Declared) Departure(job, manifest *unstructured.Unstructured, digests workload.TemplateDigests) string {
	parts, errs := d.parts(job)
	errs = append(errs, refuseNames(parts)...)
	// The rules are for a job as it was written, so they may refuse what was forced into the manifest.
	if d.MayBeEdited() && len(d.refusals(manifest)) == 0 {
		errs = append(errs, d.refusals(job)...)
	}
	if len(errs) > 0 {
		return digest(errs)[0].Error()
	}
	admitted := d.Parts(manifest)
	for _, part := range parts {
		i := slices.IndexFunc(admitted, func(other Part) bool { return other.Name == part.Name })
		switch {
		case i < 0:
			return fmt.Sprintf("the role %s was added", part.Name)
		case part.Pods() > admitted[i].Pods():
			return fmt.Sprintf("the role %s can now have %d pods, and was admitted with %d", part.Name, part.Pods(), admitted[i].Pods())
		case d.MayBeEdited() && (digestOf(part) != digests[part.Name] || !keepsSteering(part, admitted[i])):
			return fmt.Sprintf("the pod template of the role %s was changed", part.Name)
		}
	}
	return ""
}

// keepsSteering reports whether a part's pods still go to their flavor's nodes, with the labels by which they are found.
func keepsSteering(part, admitted Part) bool {
	hasAll := func(path ...string) bool {
		have := tree.Object(tree.Object(part.Job, "spec", "template"), path...)
		missing := maps.Clone(tree.Object(tree.Object(admitted.Job, "spec", "template"), path...))
		maps.DeleteFunc(missing, func(key string, value any) bool { return have[key] == value })
		return len(missing) == 0
	}
	return hasAll("spec", "nodeSelector") && hasAll("metadata", "labels")
}
