package kinds

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// topologyAnnotations are those of Kueue's that count on a pod template.
var topologyAnnotations = []string{
	kueue.PodSetRequiredTopologyAnnotation, kueue.PodSetPreferredTopologyAnnotation, kueue.PodSetUnconstrainedTopologyAnnotation, kueue.PodSetGroupName,
}

// Topology is what those annotations ask for.
type Topology struct {
	Level           string
	IsRequired      bool
	IsUnconstrained bool
	Group           string
}

// TopologyOf takes a template that is valid.
func TopologyOf(template *corev1.PodTemplateSpec) Topology {
	annotations := template.Annotations
	t := Topology{Level: annotations[kueue.PodSetPreferredTopologyAnnotation], Group: annotations[kueue.PodSetGroupName]}
	if level := annotations[kueue.PodSetRequiredTopologyAnnotation]; level != "" {
		t.Level, t.IsRequired = level, true
	}
	t.IsUnconstrained, _ = strconv.ParseBool(annotations[kueue.PodSetUnconstrainedTopologyAnnotation])
	return t
}

// topologyChecker refuses what Kueue's webhook would, as it is shown a job's templates one by one.
type topologyChecker map[string]Topology

func (groups topologyChecker) check(template *corev1.PodTemplateSpec, templatePath *field.Path) (errs field.ErrorList) {
	path := templatePath.Child("metadata", "annotations")
	var modes int
	for _, key := range topologyAnnotations {
		value, isSet := template.Annotations[key]
		if isSet && key != kueue.PodSetGroupName {
			modes++
		}
		if problem := problemWithTopology(key, value); isSet && problem != "" {
			errs = append(errs, field.Invalid(path.Key(key), value, problem))
		}
	}
	if modes > 1 {
		errs = append(errs, field.Forbidden(path, "a topology is either required, preferred or unconstrained; keep one of these annotations"))
	}

	asked := TopologyOf(template)
	switch first, isKnown := groups[asked.Group]; {
	case asked.Group == "":
	case asked.Level == "":
		errs = append(errs, field.Forbidden(path.Key(kueue.PodSetGroupName), "a group shares a domain; also require or prefer a topology"))
	case isKnown && first != asked:
		errs = append(errs, field.Invalid(path.Key(kueue.PodSetGroupName), asked.Group, "the group's pod sets must all require, or all prefer, the same level"))
	default:
		groups[asked.Group] = asked
	}
	return errs.WithOrigin(topologyOrigin)
}

const topologyOrigin = "topology"

// FatalErrors leaves out those about the topology annotations. An earlier release stored jobs with any of these, and the
// strictest annotation then counts.
func FatalErrors(errs field.ErrorList) field.ErrorList {
	return slices.DeleteFunc(errs, func(err *field.Error) bool { return err.Origin == topologyOrigin })
}

func problemWithTopology(key, value string) string {
	switch _, notBoolean := strconv.ParseBool(value); {
	case key == kueue.PodSetUnconstrainedTopologyAnnotation && notBoolean != nil:
		return `must be "true" or "false"`
	case key == kueue.PodSetUnconstrainedTopologyAnnotation || len(validation.IsQualifiedName(value)) == 0:
		return ""
	case key == kueue.PodSetGroupName:
		return "must be a name of letters, digits, '-', '_' and '.'"
	default:
		return "must be the node label of one of the Topology's levels, such as " + corev1.LabelHostname
	}
}

// Steer adds to the user's own what leads the pods to the nodes that the hub has chosen. The steering may be nil.
func (p Part) Steer(steering *workload.Steering) {
	if steering == nil {
		return
	}
	for key, value := range steering.Domain {
		tree.Ensure(p.PodSpec(), "nodeSelector")[key] = value
	}
	if steering.Prefer != nil {
		const preferred = "preferredDuringSchedulingIgnoredDuringExecution"
		affinity := tree.Ensure(p.PodSpec(), "affinity", "nodeAffinity")
		terms, _ := affinity[preferred].([]any)
		preference := map[string]any{"matchExpressions": []any{unstructuredOf(steering.Prefer)}}
		affinity[preferred] = append(terms, map[string]any{"weight": int64(100), "preference": preference})
	}
	if len(steering.Avoid) > 0 {
		p.require(&corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: steering.Avoid})
	}
}

// require adds to each of the node affinity's terms, since a node need match only one.
func (p Part) require(requirement *corev1.NodeSelectorRequirement) {
	selector := tree.Ensure(p.PodSpec(), "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
	terms := tree.Objects(selector, "nodeSelectorTerms")
	if len(terms) == 0 {
		selector["nodeSelectorTerms"] = []any{map[string]any{"matchExpressions": []any{unstructuredOf(requirement)}}}
	}
	matchesNothing := func(term map[string]any) bool {
		return len(tree.Objects(term, "matchExpressions"))+len(tree.Objects(term, "matchFields")) == 0
	}
	for _, term := range slices.DeleteFunc(terms, matchesNothing) {
		expressions, _ := term["matchExpressions"].([]any)
		term["matchExpressions"] = append(expressions, unstructuredOf(requirement))
	}
}

func unstructuredOf(requirement *corev1.NodeSelectorRequirement) map[string]any {
	// The type always converts.
	converted, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(requirement)
	return converted
}

func (jobKind) AffinityIsFixed() bool    { return false }
func (jobSetKind) AffinityIsFixed() bool { return true }

// AffinityIsFixed implements Kind.
func (*Declared) AffinityIsFixed() bool { return true }
