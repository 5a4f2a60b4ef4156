package assignment

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// generationAnnotation holds the generation of the Assignment that an object last followed. It keeps a
// syncer with a stale view from undoing a stop.
const generationAnnotation = workload.KeyPrefix + "generation"

// FollowedGeneration returns 0 if the annotation is missing or damaged.
func FollowedGeneration(object *unstructured.Unstructured) int64 {
	generation, _ := strconv.ParseInt(object.GetAnnotations()[generationAnnotation], 10, 64)
	return generation
}

// Follow marks an object as having followed a generation of its Assignment.
func Follow(object *unstructured.Unstructured, generation int64) {
	tree.Ensure(object.Object, "metadata", "annotations")[generationAnnotation] = strconv.FormatInt(generation, 10)
}

// Manifest returns an Assignment's manifest as it is to stand in a namespace of this cluster.
func Manifest(a *workload.Assignment, namespace string, owner cluster.Owner) (*unstructured.Unstructured, *cluster.Obstacle) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(a.Spec.Manifest.Raw); err != nil {
		return nil, cluster.Refusef("the Assignment's manifest is malformed: %v", err)
	}
	source := a.Spec.Source
	object.SetName(source.Name)
	object.SetNamespace(namespace)
	Label(object.Object, a, owner)
	for _, pod := range tree.PodSpecs(object.Object) {
		for _, term := range affinityTerms(pod) {
			mapNamespaces(term, source.Workspace, namespace == source.Namespace)
		}
	}
	return object, nil
}

// Label gives an object, or a template of one, the labels by which the syncer finds it.
func Label(object map[string]any, a *workload.Assignment, owner cluster.Owner) {
	labels := tree.Ensure(object, "metadata", "labels")
	labels[workload.OwnerLabel] = string(owner)
	labels[workload.AssignmentLabel] = a.Name
}

func clusterNamespace(workspace, namespace string, keepName bool) string {
	if keepName {
		return namespace
	}
	return protocol.ClusterNamespace(workspace, namespace)
}

// mapNamespaces makes an affinity term mean on the cluster what it meant in the workspace, and keeps
// it from selecting the pods of other workspaces.
func mapNamespaces(term map[string]any, workspace string, keepNames bool) {
	listed, _ := term["namespaces"].([]any)
	for i, name := range listed {
		if name, ok := name.(string); ok {
			listed[i] = clusterNamespace(workspace, name, keepNames)
		}
	}
	selector, ok := term["namespaceSelector"].(map[string]any)
	if !ok {
		return
	}
	matchLabels := tree.Ensure(selector, "matchLabels")
	matchLabels[workload.WorkspaceLabel] = workspace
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
