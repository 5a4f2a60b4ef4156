package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// APIResourceImport is one version of a resource as one cluster serves it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Location",type=string,JSONPath=`.spec.location`,priority=1
// +kubebuilder:printcolumn:name="Schema update strategy",type=string,JSONPath=`.spec.schemaUpdateStrategy`,priority=1
// +kubebuilder:printcolumn:name="API Version",type=string,JSONPath=`.spec.groupVersion`,priority=1
// +kubebuilder:printcolumn:name="API Resource",type=string,JSONPath=`.spec.plural`,priority=1
// +kubebuilder:printcolumn:name="Compatible",type=string,JSONPath=`.status.conditions[?(@.type=="Compatible")].status`
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=`.status.conditions[?(@.type=="Available")].status`
// +kubebuilder:validation:XValidation:rule="self.metadata.name == self.spec.plural + '.' + self.spec.location + '.' + (self.spec.groupVersion.contains('/') ? self.spec.groupVersion.substring(self.spec.groupVersion.indexOf('/') + 1) + '.' + self.spec.groupVersion.substring(0, self.spec.groupVersion.indexOf('/')) : self.spec.groupVersion + '.core')",message="the name must be <plural>.<location>.<version>.<group or core>"
type APIResourceImport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec APIResourceImportSpec `json:"spec"`
	// +optional
	Status APIResourceImportStatus `json:"status,omitzero"`
}

// LocationLabel repeats an import's spec.location, so that an importer can watch only its own.
const LocationLabel = "workload.kcp.io/location"

// ImportName names the APIResourceImport of a resource from a SyncTarget.
func ImportName(resource schema.GroupVersionResource, location string) string {
	return resource.Resource + "." + location + "." + resource.Version + "." + groupName(resource.Group)
}

// Usable reports whether the cluster, as it is now, can be given objects of the resource.
func (i *APIResourceImport) Usable() bool {
	holds := func(conditionType string) bool {
		c := meta.FindStatusCondition(i.Status.Conditions, conditionType)
		return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == i.Generation
	}
	return holds(ImportCompatible) && holds(ImportAvailable)
}

// APIResourceImportSpec is written by the importer, except for SchemaUpdateStrategy.
type APIResourceImportSpec struct {
	Resource `json:",inline"`

	// Location is the name of the cluster's SyncTarget.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9-]+$`
	Location string `json:"location"`

	// SchemaUpdateStrategy is the provider's choice of when this import may change the negotiated
	// schema.
	// +optional
	// +kubebuilder:default=UpdatePublished
	SchemaUpdateStrategy SchemaUpdateStrategy `json:"schemaUpdateStrategy,omitempty"`

	// Repairs lists every difference between the cluster's OpenAPI and openAPIV3Schema.
	// +optional
	// +listType=atomic
	Repairs []Repair `json:"repairs,omitempty"`
}

// SchemaUpdateStrategy says when an import may change the negotiated schema.
// +kubebuilder:validation:Enum=UpdateNever;UpdateUnpublished;UpdatePublished
type SchemaUpdateStrategy string

const (
	// UpdateNever means that the import is only compared with the negotiated schema.
	UpdateNever SchemaUpdateStrategy = "UpdateNever"
	// UpdateUnpublished means that the import widens the negotiated schema until that is published.
	UpdateUnpublished SchemaUpdateStrategy = "UpdateUnpublished"
	// UpdatePublished means that the import widens the negotiated schema at any time.
	UpdatePublished SchemaUpdateStrategy = "UpdatePublished"
)

// APIResourceImportStatus is written by the hub.
type APIResourceImportStatus struct {
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// DroppedRules lists the CEL rules of this import that kcp refuses.
	// +optional
	// +listType=atomic
	DroppedRules []DroppedRule `json:"droppedRules,omitempty"`
}

// Conditions of an APIResourceImport.
const (
	// ImportCompatible is true when nothing in the import conflicts with the negotiated resource.
	ImportCompatible = "Compatible"
	// ImportAvailable is true when the import is compatible and its version is published.
	ImportAvailable = "Available"
)

// APIResourceImportList is a list of APIResourceImports.
//
// +kubebuilder:object:root=true
type APIResourceImportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []APIResourceImport `json:"items"`
}
