package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkspacePath records the logical cluster that a path led to when it was first resolved. Grants, policies and
// storage offers that name the path mean that logical cluster, so a new workspace at the path inherits nothing.
// The plugin writes it, and so does a hub that may read the path's Workspace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Path",type=string,JSONPath=`.spec.path`
// +kubebuilder:printcolumn:name="Logical Cluster",type=string,JSONPath=`.spec.logicalCluster`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Problem",type=string,JSONPath=`.status.problem`
type WorkspacePath struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec WorkspacePathSpec `json:"spec"`
	// +optional
	Status WorkspacePathStatus `json:"status,omitzero"`
}

// WorkspacePathSpec is one resolution.
type WorkspacePathSpec struct {
	// Path is absolute, such as root:team-a.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the path cannot change"
	Path string `json:"path"`
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-a-z0-9]*$`
	LogicalCluster string `json:"logicalCluster"`
}

// WorkspacePathStatus is what was found when the path was last looked up.
type WorkspacePathStatus struct {
	// Problem is set while the path leads to another workspace, or to none.
	// +optional
	Problem string `json:"problem,omitempty"`
}

// WorkspacePathList is a list of WorkspacePaths.
//
// +kubebuilder:object:root=true
type WorkspacePathList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []WorkspacePath `json:"items"`
}
