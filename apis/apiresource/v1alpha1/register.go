// Package v1alpha1 is the apiresource.kcp.io API: the resources that each cluster serves, and the
// schemas that workspaces get for them.
//
// +kubebuilder:object:generate=true
// +groupName=apiresource.kcp.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is this API's group and version.
var GroupVersion = schema.GroupVersion{Group: "apiresource.kcp.io", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&APIResourceImport{}, &APIResourceImportList{},
		&NegotiatedAPIResource{}, &NegotiatedAPIResourceList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
