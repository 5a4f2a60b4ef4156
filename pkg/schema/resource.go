package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// MergeResources is Merge for whole resources: their names, scope and subresources too. An error
// means that a schema cannot be read, or that the union is too large.
func MergeResources(left, right *apiresourcev1alpha1.Resource) (*apiresourcev1alpha1.Resource, []Difference, error) {
	a, b, err := schemasOf(left, right)
	if err != nil {
		return nil, nil, err
	}
	var conflicts []Difference
	for _, d := range diffHeads(left, right) {
		// A subresource that one side lacks is added like a field.
		if d.Left != "" && d.Right != "" {
			conflicts = append(conflicts, d)
		}
	}
	union, inSchema := Merge(a, b)
	if conflicts = append(conflicts, inSchema...); len(conflicts) > 0 {
		return nil, conflicts, nil
	}

	merged := left.DeepCopy()
	merged.Singular, merged.ListKind = max(left.Singular, right.Singular), max(left.ListKind, right.ListKind)
	merged.ShortNames = sortedUnion(left.ShortNames, right.ShortNames)
	merged.Categories = sortedUnion(left.Categories, right.Categories)
	merged.Subresources.Status = cmp.Or(left.Subresources.Status, right.Subresources.Status)
	if scale := right.Subresources.Scale; scale != nil && (merged.Subresources.Scale == nil || scale.LabelSelectorPath != nil) {
		merged.Subresources.Scale = scale.DeepCopy()
	}
	if len(left.AdditionalPrinterColumns) == 0 {
		merged.AdditionalPrinterColumns = slices.Clone(right.AdditionalPrinterColumns)
	}
	if err := merged.SetSchema(union); err != nil {
		return nil, nil, err
	}
	if size := len(merged.OpenAPIV3Schema.Raw); size > MaxUnionSize {
		return nil, nil, fmt.Errorf("%w: the union takes %d KiB, and the limit is %d KiB", ErrLimit, size>>10, MaxUnionSize>>10)
	}
	return merged, nil, nil
}

// DiffResources is Diff for whole resources: their kind, scope and subresources too.
func DiffResources(left, right *apiresourcev1alpha1.Resource) ([]Difference, error) {
	a, b, err := schemasOf(left, right)
	if err != nil {
		return nil, err
	}
	return append(diffHeads(left, right), Diff(a, b)...), nil
}

func schemasOf(left, right *apiresourcev1alpha1.Resource) (a, b *props, err error) {
	if a, err = Parse(left.OpenAPIV3Schema.Raw); err == nil {
		b, err = Parse(right.OpenAPIV3Schema.Raw)
	}
	return a, b, err
}

func diffHeads(left, right *apiresourcev1alpha1.Resource) []Difference {
	var found []Difference
	add := func(aspect, left, right string) {
		if left != right {
			found = append(found, Difference{Path: rootPath.String(), Aspect: aspect, Left: left, Right: right})
		}
	}
	var none apiextensionsv1.CustomResourceSubresourceScale
	a, b := ptr.Deref(left.Subresources.Scale, none), ptr.Deref(right.Subresources.Scale, none)
	add("kind", left.Kind, right.Kind)
	add("scope", string(left.Scope), string(right.Scope))
	add("status subresource", flag(left.Subresources.Status != nil), flag(right.Subresources.Status != nil))
	add("scale specReplicasPath", a.SpecReplicasPath, b.SpecReplicasPath)
	add("scale statusReplicasPath", a.StatusReplicasPath, b.StatusReplicasPath)
	add("scale labelSelectorPath", ptr.Deref(a.LabelSelectorPath, ""), ptr.Deref(b.LabelSelectorPath, ""))
	return found
}

func sortedUnion(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// InferScale works out the paths of a scale subresource, which discovery does not give. It returns
// nil if no field is clearly the number of replicas. Either way the Repair says what was decided.
func InferScale(s *apiextensionsv1.JSONSchemaProps) (*apiextensionsv1.CustomResourceSubresourceScale, apiresourcev1alpha1.Repair) {
	spec, status := s.Properties["spec"], s.Properties["status"]
	repair := apiresourcev1alpha1.Repair{Path: ".spec", Reason: "ScalePaths"}
	wanted := replicasField(&spec)
	if wanted == "" && (isOpen(&spec) || isOpen(s) && spec.Type == "") {
		wanted = "replicas"
	}
	if wanted == "" {
		repair.Message = "left out the scale subresource, as no field is clearly the number of replicas; pin a schema that has it"
		return nil, repair
	}
	scale := &apiextensionsv1.CustomResourceSubresourceScale{
		SpecReplicasPath:   ".spec." + wanted,
		StatusReplicasPath: ".status." + cmp.Or(replicasField(&status), "replicas"),
	}
	for _, name := range []string{"labelSelector", "selector"} {
		if status.Properties[name].Type == typeString {
			scale.LabelSelectorPath = new(".status." + name)
		}
	}
	repair.Path = scale.SpecReplicasPath
	repair.Message = "the scale subresource sets this field and reads " + scale.StatusReplicasPath
	return scale, repair
}

func replicasField(s *props) string {
	var integers, named []string
	for name, field := range s.Properties {
		if field.Type != typeInteger || name == "observedGeneration" {
			continue
		}
		integers = append(integers, name)
		if strings.Contains(strings.ToLower(name), "replica") {
			named = append(named, name)
		}
	}
	switch {
	case slices.Contains(named, "replicas"):
		return "replicas"
	case len(named) == 1:
		return named[0]
	case len(integers) == 1:
		return integers[0]
	}
	return ""
}
