package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NegotiatedAPIResource is one version of a resource as workspaces get it: the union of the
// compatible imports, or a schema that the provider has pinned.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Publish",type=boolean,JSONPath=`.spec.publish`,priority=1
// +kubebuilder:printcolumn:name="API Version",type=string,JSONPath=`.spec.groupVersion`,priority=1
// +kubebuilder:printcolumn:name="API Resource",type=string,JSONPath=`.spec.plural`,priority=1
// +kubebuilder:printcolumn:name="Published",type=string,JSONPath=`.status.conditions[?(@.type=="Published")].status`
// +kubebuilder:printcolumn:name="Enforced",type=string,JSONPath=`.status.conditions[?(@.type=="Enforced")].status`
// +kubebuilder:validation:XValidation:rule="self.metadata.name == self.spec.plural + '.' + (self.spec.groupVersion.contains('/') ? self.spec.groupVersion.substring(self.spec.groupVersion.indexOf('/') + 1) + '.' + self.spec.groupVersion.substring(0, self.spec.groupVersion.indexOf('/')) : self.spec.groupVersion + '.core')",message="the name must be <plural>.<version>.<group or core>"
type NegotiatedAPIResource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NegotiatedAPIResourceSpec `json:"spec"`
	// +optional
	Status NegotiatedAPIResourceStatus `json:"status,omitzero"`
}

// NegotiatedName names the NegotiatedAPIResource of a resource.
func NegotiatedName(resource schema.GroupVersionResource) string {
	return resource.Resource + "." + resource.Version + "." + groupName(resource.Group)
}

// NegotiatedAPIResourceSpec is written by the hub, except for Publish and Pinned.
type NegotiatedAPIResourceSpec struct {
	Resource `json:",inline"`

	// Publish offers the resource to workspaces. Of several versions, one is published.
	// +optional
	// +kubebuilder:default=true
	Publish *bool `json:"publish,omitempty"`

	// Pinned makes the whole spec the provider's. Imports are compared with it and never change it.
	// +optional
	Pinned bool `json:"pinned,omitempty"`
}

// NegotiatedAPIResourceStatus is written by the hub.
type NegotiatedAPIResourceStatus struct {
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// SchemaName names the APIResourceSchema that the APIExport lists for this version.
	// +optional
	SchemaName string `json:"schemaName,omitempty"`

	// DroppedRules lists the CEL rules in the spec that the APIResourceSchema lacks.
	// +optional
	// +listType=atomic
	DroppedRules []DroppedRule `json:"droppedRules,omitempty"`
}

// Conditions of a NegotiatedAPIResource.
const (
	// NegotiatedPublished is true when the APIExport offers the resource as the spec describes it.
	NegotiatedPublished = "Published"
	// NegotiatedEnforced is true when the provider has pinned the spec.
	NegotiatedEnforced = "Enforced"
)

// NegotiatedAPIResourceList is a list of NegotiatedAPIResources.
//
// +kubebuilder:object:root=true
type NegotiatedAPIResourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NegotiatedAPIResource `json:"items"`
}
