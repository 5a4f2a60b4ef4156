package sync

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// manifest returns the Assignment's manifest as it is to stand on this cluster: in the mapped
// namespace, and with the labels by which the syncer finds the job, its children and its pods.
func (p *pass) manifest() (*unstructured.Unstructured, error) {
	job := &unstructured.Unstructured{}
	if err := job.UnmarshalJSON(p.assignment.Spec.Manifest.Raw); err != nil {
		return nil, refusalf("the Assignment's manifest is malformed: %v", err)
	}
	job.SetName(p.assignment.Spec.Source.Name)
	job.SetNamespace(p.namespace)

	p.label(job)
	for _, pod := range tree.PodSpecs(job.Object) {
		for _, term := range affinityTerms(pod) {
			p.mapNamespaces(term)
		}
	}
	if p.kind == nil {
		return job, nil
	}
	for _, part := range p.kind.Parts(job) {
		p.label(&unstructured.Unstructured{Object: part.Job})
		part.SetPodLabel(workload.AssignmentLabel, p.assignment.Name)
		part.SetPodLabel(workload.PodSetLabel, part.Name)
	}
	return job, nil
}

func (p *pass) label(job *unstructured.Unstructured) {
	labels := tree.Ensure(job.Object, "metadata", "labels")
	labels[workload.OwnerLabel] = p.cluster.owner
	labels[workload.AssignmentLabel] = p.assignment.Name
}

// mapNamespaces makes an affinity term mean on the cluster what it meant in the workspace, and keeps
// it from selecting the pods of other workspaces.
func (p *pass) mapNamespaces(term map[string]any) {
	source := p.assignment.Spec.Source
	listed, _ := term["namespaces"].([]any)
	for i, name := range listed {
		if name, ok := name.(string); ok {
			listed[i] = clusterNamespace(source.Workspace, name, p.namespace == source.Namespace)
		}
	}

	selector, ok := term["namespaceSelector"].(map[string]any)
	if !ok {
		return
	}
	matchLabels := tree.Ensure(selector, "matchLabels")
	matchLabels[workload.WorkspaceLabel] = source.Workspace
	if name, ok := matchLabels[corev1.LabelMetadataName]; ok {
		matchLabels[workload.NamespaceLabel] = name
		delete(matchLabels, corev1.LabelMetadataName)
	}
	for _, expression := range tree.Objects(selector, "matchExpressions") {
		if expression["key"] == corev1.LabelMetadataName {
			expression["key"] = workload.NamespaceLabel
		}
	}
}

func affinityTerms(pod map[string]any) []map[string]any {
	var terms []map[string]any
	for _, name := range []string{"podAffinity", "podAntiAffinity"} {
		rules := tree.Object(pod, "affinity", name)
		for _, term := range slices.Concat(
			tree.Objects(rules, "requiredDuringSchedulingIgnoredDuringExecution"),
			tree.Objects(rules, "preferredDuringSchedulingIgnoredDuringExecution"),
		) {
			if weighted, ok := term["podAffinityTerm"].(map[string]any); ok {
				term = weighted
			}
			terms = append(terms, term)
		}
	}
	return terms
}
