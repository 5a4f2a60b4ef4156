package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkspacePolicy is what the provider allows one tenant workspace. It lives in the compute
// workspace, out of the tenant's reach. Of several for one workspace, the oldest applies.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:printcolumn:name="Pod Security",type=string,JSONPath=`.spec.podSecurity`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Workspace",type=string,JSONPath=`.spec.workspace`
// +kubebuilder:printcolumn:name="Problem",type=string,JSONPath=`.metadata.annotations.workload\.kcp\.io/problem`
type WorkspacePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec WorkspacePolicySpec `json:"spec,omitempty"`
}

// WorkspacePolicySpec holds the provider's settings for a workspace.
type WorkspacePolicySpec struct {
	// Workspace is a path, such as root:team-a, or a logical cluster name. Without it, the policy's
	// name must be that of the logical cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Workspace string `json:"workspace,omitempty"`

	// PodSecurity is the most that the workspace's pods may do. If the SyncTarget sets a level too,
	// the stricter one applies. If neither does, baseline applies.
	// +optional
	PodSecurity PodSecurityLevel `json:"podSecurity,omitempty"`

	// AllowedCapabilities may be added to containers although the Pod Security level forbids them. If
	// the SyncTarget lists some too, only those in both lists may. With any, the hub alone checks the
	// level, and the namespace on the cluster enforces none.
	// +optional
	// +listType=set
	// +kubebuilder:validation:items:Type=string
	// +kubebuilder:validation:items:Pattern=`^[A-Z][A-Z_]*$`
	AllowedCapabilities []corev1.Capability `json:"allowedCapabilities,omitempty"`

	// OutsideQuota lists the resources, such as deployments.apps, whose objects may create pods
	// although queueing is on. No quota counts those pods.
	// +optional
	// +listType=set
	OutsideQuota []string `json:"outsideQuota,omitempty"`
}

// PodSecurityLevel is a level of the Pod Security Standards.
// +kubebuilder:validation:Enum=privileged;baseline;restricted
type PodSecurityLevel string

// The levels, from the most permissive.
const (
	PodSecurityPrivileged PodSecurityLevel = "privileged"
	PodSecurityBaseline   PodSecurityLevel = "baseline"
	PodSecurityRestricted PodSecurityLevel = "restricted"
)

// WorkspacePolicyList is a list of WorkspacePolicies.
//
// +kubebuilder:object:root=true
type WorkspacePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []WorkspacePolicy `json:"items"`
}
