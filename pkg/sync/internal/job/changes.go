package job

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// A cluster's webhooks may rewrite a job, and that is not drift. So the syncer does not make the
// job equal to its manifest: it carries over only the fields that changed since the manifest that it
// last applied, which it knows by their fingerprints.

// appliedAnnotation holds those fingerprints.
const appliedAnnotation = workload.KeyPrefix + "applied"

// section is an object within a job that has fields which can change.
type section struct {
	fields map[string]any
	// mutable lists those fields, unless open says that any may come and go.
	mutable []string
	open    bool
	// scheduling is true if they can change only while the job has no pods.
	scheduling bool
}

// sectionPrints holds a fingerprint for each field of each section.
type sectionPrints map[string]map[string]string

func sections(kind kinds.Kind, job *unstructured.Unstructured) map[string]section {
	found := map[string]section{
		"labels":      {fields: tree.Ensure(job.Object, "metadata", "labels"), open: true},
		"annotations": {fields: tree.Ensure(job.Object, "metadata", "annotations"), open: true},
	}
	for name, mutable := range kind.Mutable(job) {
		found[name] = section{fields: mutable.Object, mutable: mutable.Names}
	}
	for _, part := range kind.Parts(job) {
		found[part.Name+"/job"] = section{fields: part.Spec(), mutable: []string{
			"parallelism", "completions", "activeDeadlineSeconds", "backoffLimit", "maxFailedIndexes", "podReplacementPolicy",
		}}
		found[part.Name+"/pod"] = section{fields: part.PodSpec(), scheduling: true, mutable: []string{
			"nodeSelector", "tolerations", "affinity", "schedulingGates",
		}}
		found[part.Name+"/labels"] = section{fields: tree.Ensure(part.PodMetadata(), "labels"), open: true, scheduling: true}
		found[part.Name+"/annotations"] = section{fields: tree.Ensure(part.PodMetadata(), "annotations"), open: true, scheduling: true}
	}
	return found
}

func fingerprints(kind kinds.Kind, manifest *unstructured.Unstructured) sectionPrints {
	prints := sectionPrints{}
	for name, section := range sections(kind, manifest) {
		prints[name] = map[string]string{}
		for field, value := range section.fields {
			if section.open || slices.Contains(section.mutable, field) {
				// What was decoded from JSON encodes.
				encoded, _ := json.Marshal(value)
				prints[name][field] = protocol.Hash(string(encoded))[:8]
			}
		}
	}
	return prints
}

// lastApplied returns no fingerprints if the annotation is damaged, so that every field is applied again.
func lastApplied(job *unstructured.Unstructured) sectionPrints {
	var prints sectionPrints
	_ = json.Unmarshal([]byte(job.GetAnnotations()[appliedAnnotation]), &prints)
	return prints
}

func recordApplied(job *unstructured.Unstructured, prints sectionPrints) {
	// Maps of strings always encode.
	encoded, _ := json.Marshal(prints)
	tree.Ensure(job.Object, "metadata", "annotations")[appliedAnnotation] = string(encoded)
}

// applyChanges changes the job as its manifest has changed, and reports whether scheduling fields did.
func applyChanges(kind kinds.Kind, job, manifest *unstructured.Unstructured) (rescheduled bool) {
	before, after := lastApplied(job), fingerprints(kind, manifest)
	wanted := sections(kind, manifest)
	for name, section := range sections(kind, job) {
		affinity := tree.Object(section.fields, "affinity")
		for field := range before[name] {
			if _, kept := after[name][field]; !kept {
				delete(section.fields, field)
			}
		}
		for field, print := range after[name] {
			if before[name][field] != print {
				section.fields[field] = wanted[name].fields[field]
			}
		}
		keepPodAffinity(section.fields, affinity)
		if section.scheduling && !maps.Equal(before[name], after[name]) {
			rescheduled = true
		}
	}
	recordApplied(job, after)
	return rescheduled
}

// keepPodAffinity undoes all of a change to a pod's affinity but that to its node affinity. The rest can never change,
// and a cluster's webhook may have added to it.
func keepPodAffinity(pod, earlier map[string]any) {
	for name, terms := range earlier {
		if name != "nodeAffinity" {
			tree.Ensure(pod, "affinity")[name] = terms
		}
	}
}
