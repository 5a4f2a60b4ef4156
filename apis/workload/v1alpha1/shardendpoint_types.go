package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ShardEndpoint says whether the hub can use one shard of kcp. The hub keeps one in the compute
// workspace for each shard that serves the export, or that an Assignment's workspace was last seen on.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Workspaces",type=integer,JSONPath=`.status.workspaces`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`,priority=1
type ShardEndpoint struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec ShardEndpointSpec `json:"spec,omitempty"`
	// +optional
	Status ShardEndpointStatus `json:"status,omitzero"`
}

// ShardEndpointSpec identifies a shard, and holds the provider's verdict on it.
type ShardEndpointSpec struct {
	// URL is the export's endpoint on the shard, as kcp publishes it. It is empty in the
	// ShardEndpoint "unknown", which stands for the Assignments that record no shard.
	// +optional
	URL string `json:"url,omitempty"`
	// Retired declares the shard gone for good. Its workspaces then count as deleted, and their jobs
	// are removed from the clusters.
	// +optional
	Retired bool `json:"retired,omitempty"`
}

// ShardEndpointStatus is what the leading hub sees of a shard.
type ShardEndpointStatus struct {
	// Conditions holds Ready, which is true while the shard answers the hub.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Workspaces counts the workspaces that are bound on the shard, or have Assignments that record it.
	// +optional
	Workspaces int32 `json:"workspaces"`
	// Unwatched lists the published resources that the shard does not let the hub list. Their objects there are not synced.
	// +optional
	// +listType=atomic
	Unwatched []string `json:"unwatched,omitempty"`
}

// ShardEndpointReady is the type of a ShardEndpoint's condition.
const ShardEndpointReady = "Ready"

// ShardEndpointList is a list of ShardEndpoints.
//
// +kubebuilder:object:root=true
type ShardEndpointList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ShardEndpoint `json:"items"`
}
