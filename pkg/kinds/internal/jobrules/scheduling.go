package jobrules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
	maxWeight      = 100
)

func (f *findings) scheduling(pod *corev1.PodSpec, path *field.Path) {
	f.add(metavalidation.ValidateLabels(pod.NodeSelector, path.Child("nodeSelector"))...)
	oneOf(f, path.Child("preemptionPolicy"), pod.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	for i, toleration := range pod.Tolerations {
		f.toleration(toleration, path.Child("tolerations").Index(i))
	}
	gates := sets.New[string]()
	for i, gate := range pod.SchedulingGates {
		f.identifier(path.Child("schedulingGates").Index(i), gate.Name, gates, validation.IsQualifiedName)
	}
	f.spreadConstraints(pod.TopologySpreadConstraints, path.Child("topologySpreadConstraints"))
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil {
		f.nodeAffinity(pod.Affinity.NodeAffinity, path.Child("affinity", "nodeAffinity"))
	}
	for _, term := range PodAffinityTerms(pod, path) {
		f.podAffinityTerm(term)
	}
}

func (f *findings) toleration(toleration corev1.Toleration, path *field.Path) {
	f.optional(path.Child("key"), toleration.Key, validation.IsQualifiedName)

	// Kubernetes reports a bad value on the operator.
	operator := path.Child("operator")
	if toleration.Key == "" && toleration.Operator != corev1.TolerationOpExists {
		f.invalid(operator, toleration.Operator, "must be Exists when `key` is empty")
	}
	switch toleration.Operator {
	case "", corev1.TolerationOpEqual:
		f.optional(operator, toleration.Value, validation.IsValidLabelValue)
	case corev1.TolerationOpExists:
		if toleration.Value != "" {
			f.invalid(operator, toleration.Value, "value must be empty when `operator` is 'Exists'")
		}
	default:
		oneOf(f, operator, &toleration.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpGt, corev1.TolerationOpLt)
	}

	if toleration.Effect != "" {
		oneOf(f, path.Child("effect"), &toleration.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
	}
	if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
		f.invalid(path.Child("effect"), toleration.Effect, "must be 'NoExecute' when `tolerationSeconds` is set")
	}
}

func (f *findings) spreadConstraints(constraints []corev1.TopologySpreadConstraint, list *field.Path) {
	previous := map[string]int{}
	for i, constraint := range constraints {
		path := list.Index(i)
		if constraint.MaxSkew <= 0 {
			f.invalid(path.Child("maxSkew"), constraint.MaxSkew, "must be greater than zero")
		}
		f.required(path.Child("topologyKey"), constraint.TopologyKey)
		oneOf(f, path.Child("whenUnsatisfiable"), &constraint.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		if domains := constraint.MinDomains; domains != nil && (*domains <= 0 || constraint.WhenUnsatisfiable != corev1.DoNotSchedule) {
			f.invalid(path.Child("minDomains"), *domains, "must be greater than zero, and needs `whenUnsatisfiable` DoNotSchedule")
		}
		oneOf(f, path.Child("nodeAffinityPolicy"), constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		oneOf(f, path.Child("nodeTaintsPolicy"), constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		f.labelSelector(path.Child("labelSelector"), constraint.LabelSelector)
		f.labelKeys(constraint.MatchLabelKeys, constraint.LabelSelector, path.Child("matchLabelKeys"))

		pair := fmt.Sprintf("{%s, %s}", constraint.TopologyKey, constraint.WhenUnsatisfiable)
		if j, repeated := previous[pair]; repeated {
			f.add(field.Duplicate(list.Index(j).Child("{topologyKey, whenUnsatisfiable}"), pair))
		}
		previous[pair] = i
	}
}

func (f *findings) labelKeys(keys []string, selector *metav1.LabelSelector, path *field.Path) {
	if len(keys) > 0 && selector == nil {
		f.add(field.Forbidden(path, "needs a labelSelector"))
		return
	}
	for i, key := range keys {
		f.required(path.Index(i), key, validation.IsQualifiedName)
	}
}

func (f *findings) nodeAffinity(affinity *corev1.NodeAffinity, path *field.Path) {
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		terms := path.Child(requiredTerms, "nodeSelectorTerms")
		f.atLeastOne(terms, len(required.NodeSelectorTerms), "at least one term")
		for i, term := range required.NodeSelectorTerms {
			f.nodeTerm(term, terms.Index(i))
			for j, expression := range term.MatchExpressions {
				for k, value := range expression.Values {
					f.optional(terms.Index(i).Child("matchExpressions").Index(j).Child("values").Index(k), value, validation.IsValidLabelValue)
				}
			}
		}
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		path := path.Child(preferredTerms).Index(i)
		f.between(path.Child("weight"), int64(term.Weight), 1, maxWeight)
		f.nodeTerm(term.Preference, path.Child("preference"))
	}
}

func (f *findings) nodeTerm(term corev1.NodeSelectorTerm, termPath *field.Path) {
	for i, expression := range term.MatchExpressions {
		path := termPath.Child("matchExpressions").Index(i)
		f.required(path.Child("key"), expression.Key, validation.IsQualifiedName)
		oneOf(f, path.Child("operator"), &expression.Operator, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn,
			corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt)
		switch values := len(expression.Values); expression.Operator {
		case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
			f.atLeastOne(path.Child("values"), values, "when `operator` is 'In' or 'NotIn'")
		case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
			if values > 0 {
				f.add(field.Forbidden(path.Child("values"), "must be empty when `operator` is 'Exists' or 'DoesNotExist'"))
			}
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
			if values != 1 {
				f.add(field.Required(path.Child("values"), "exactly one value when `operator` is 'Gt' or 'Lt'"))
			}
		}
	}
	for i, expression := range term.MatchFields {
		path := termPath.Child("matchFields").Index(i)
		oneOf(f, path.Child("key"), &expression.Key, metav1.ObjectNameField)
		oneOf(f, path.Child("operator"), &expression.Operator, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
		if len(expression.Values) != 1 {
			f.add(field.Required(path.Child("values"), "exactly one value"))
		}
	}
}

// PodAffinityTerm is a term of a pod's affinity or anti-affinity, with its place.
type PodAffinityTerm struct {
	corev1.PodAffinityTerm
	Path *field.Path

	// weight and weightPath are set on a preferred term.
	weight     int32
	weightPath *field.Path
}

// PodAffinityTerms returns all terms of the pod spec at a path.
func PodAffinityTerms(pod *corev1.PodSpec, path *field.Path) []PodAffinityTerm {
	if pod.Affinity == nil {
		return nil
	}
	var terms []PodAffinityTerm
	collect := func(affinity *corev1.PodAffinity, path *field.Path) {
		if affinity == nil {
			return
		}
		for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, PodAffinityTerm{PodAffinityTerm: term, Path: path.Child(requiredTerms).Index(i)})
		}
		for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
			path := path.Child(preferredTerms).Index(i)
			terms = append(terms, PodAffinityTerm{term.PodAffinityTerm, path.Child("podAffinityTerm"), term.Weight, path.Child("weight")})
		}
	}
	collect(pod.Affinity.PodAffinity, path.Child("affinity", "podAffinity"))
	collect((*corev1.PodAffinity)(pod.Affinity.PodAntiAffinity), path.Child("affinity", "podAntiAffinity"))
	return terms
}

func (f *findings) podAffinityTerm(term PodAffinityTerm) {
	if term.weightPath != nil {
		f.between(term.weightPath, int64(term.weight), 1, maxWeight)
	}
	f.required(term.Path.Child("topologyKey"), term.TopologyKey, validation.IsQualifiedName)
	f.labelSelector(term.Path.Child("labelSelector"), term.LabelSelector)
	f.labelSelector(term.Path.Child("namespaceSelector"), term.NamespaceSelector)
	f.labelKeys(term.MatchLabelKeys, term.LabelSelector, term.Path.Child("matchLabelKeys"))
	f.labelKeys(term.MismatchLabelKeys, term.LabelSelector, term.Path.Child("mismatchLabelKeys"))
	for _, namespace := range term.Namespaces {
		f.required(term.Path.Child("namespace"), namespace, validation.IsDNS1123Label)
	}
}
