package kinds

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (jobKind) Default(*unstructured.Unstructured)                                {}
func (jobKind) Validate(*unstructured.Unstructured) field.ErrorList               { return nil }
func (jobKind) ValidateUpdate(_, _ *unstructured.Unstructured) field.ErrorList    { return nil }
func (jobSetKind) Default(*unstructured.Unstructured)                             {}
func (jobSetKind) Validate(*unstructured.Unstructured) field.ErrorList            { return nil }
func (jobSetKind) ValidateUpdate(_, _ *unstructured.Unstructured) field.ErrorList { return nil }
