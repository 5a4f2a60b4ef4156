package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SyncTarget is a physical cluster that runs jobs.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Unschedulable",type=boolean,JSONPath=`.spec.unschedulable`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.kubernetesVersion`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 43 && !self.metadata.name.contains('.')",message="the name becomes part of a namespace's: use at most 43 characters and no dots"
type SyncTarget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec SyncTargetSpec `json:"spec,omitempty"`
	// +optional
	Status SyncTargetStatus `json:"status,omitempty"`
}

// SyncTargetSpec is what the provider decides about a cluster.
type SyncTargetSpec struct {
	// Unschedulable keeps new jobs away. Running jobs stay.
	// +optional
	Unschedulable bool `json:"unschedulable,omitempty"`

	// EvictAfter is the time from which the cluster's jobs are stopped and queued again, and it
	// takes no new ones. Until then it takes only the jobs whose time limit ends by then.
	// +optional
	EvictAfter *metav1.Time `json:"evictAfter,omitempty"`

	// Preference ranks the cluster. Of those that have room for a job, the highest gets it.
	// +optional
	Preference int32 `json:"preference,omitempty"`

	// Dead declares that the cluster is not coming back. Its attempts are abandoned and their jobs
	// run elsewhere at once, so a job runs twice if the cluster is alive after all.
	// +optional
	Dead bool `json:"dead,omitempty"`

	// DeclaredCapacity describes nodes that the cluster adds on demand.
	// +optional
	// +listType=atomic
	DeclaredCapacity []DeclaredNodes `json:"declaredCapacity,omitempty"`

	// PodSecurity is the most that pods may do on this cluster. If the workspace's WorkspacePolicy
	// sets a level too, the stricter one applies. If neither does, baseline applies.
	// +optional
	PodSecurity PodSecurityLevel `json:"podSecurity,omitempty"`

	// AllowedCapabilities may be added to containers although the Pod Security level forbids them. If
	// the workspace's WorkspacePolicy lists some too, only those in both lists may. With any, the hub alone checks the
	// level, and the namespace on the cluster enforces none.
	// +optional
	// +listType=set
	// +kubebuilder:validation:items:Type=string
	// +kubebuilder:validation:items:Pattern=`^[A-Z][A-Z_]*$`
	AllowedCapabilities []corev1.Capability `json:"allowedCapabilities,omitempty"`

	// Volumes limits the storage that pods can reach without an offer. If it is absent, nothing is limited.
	// +optional
	Volumes *VolumePolicy `json:"volumes,omitempty"`

	// NetworkIsolation gives each tenant's namespace a NetworkPolicy that keeps other workspaces' pods out.
	// +optional
	NetworkIsolation bool `json:"networkIsolation,omitempty"`

	// KeepNamespaceNames runs jobs in a namespace with the same name as in their workspace, for jobs
	// that use fully qualified host names. The cluster then refuses a job whose namespace exists and
	// serves another workspace or was not created by the syncer. Jobs already there stay put. Such a
	// namespace is never removed, so its name stays with its workspace.
	// +optional
	KeepNamespaceNames bool `json:"keepNamespaceNames,omitempty"`

	// Storage offers the cluster's existing volumes to workspaces.
	// +optional
	// +listType=atomic
	Storage []StorageOffer `json:"storage,omitempty"`
}

// VolumePolicy lists what is allowed besides claims, and the volumes that reach only the pod's own
// namespace. Pod Security decides about hostPath.
type VolumePolicy struct {
	// Types are fields of a pod's volume, such as nfs or iscsi.
	// +optional
	// +listType=set
	Types []string `json:"types,omitempty"`
	// CSIDrivers may be used in inline volumes.
	// +optional
	// +listType=set
	CSIDrivers []string `json:"csiDrivers,omitempty"`
	// ChooseVolume lets a claim's template pick any PersistentVolume, by volumeName or selector.
	// +optional
	ChooseVolume bool `json:"chooseVolume,omitempty"`
}

// StorageOffer lets the jobs of some workspaces name a claim that leads to an existing volume. A
// claim serves one namespace, so the syncer gives each its own copy of the PersistentVolume object,
// which points to the same storage and is never reclaimed.
type StorageOffer struct {
	// ClaimName is what a pod's volume names.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ClaimName string `json:"claimName"`
	// PersistentVolume names the volume on the cluster.
	// +kubebuilder:validation:MinLength=1
	PersistentVolume string `json:"persistentVolume"`
	// Workspaces lists paths or logical cluster names, or "*" for all.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	Workspaces []string `json:"workspaces"`
}

// Claim is a PersistentVolumeClaim on a cluster, by the names that it has in the workspace.
type Claim struct {
	Workspace string `json:"workspace"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// NamespacePods counts the unfinished pods in a tenant's namespace that belong to no job.
type NamespacePods struct {
	Workspace string `json:"workspace"`
	Namespace string `json:"namespace"`
	Count     int32  `json:"count"`
}

// SyncTargetStatus is reported by the syncer, except for the Ready condition, which is the hub's.
type SyncTargetStatus struct {
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// KubernetesVersion is the version of the cluster's API server.
	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`

	// Capacity is the room that the cluster's nodes have left.
	// +optional
	Capacity *Capacity `json:"capacity,omitempty"`

	// ReportBytesPerSecond is this cluster's share of what a fleet may report. The hub sets it in a fleet of more
	// than four clusters. A syncer of an earlier release does not keep to it.
	// +optional
	ReportBytesPerSecond int32 `json:"reportBytesPerSecond,omitempty"`

	// Classes is absent if the syncer is of an earlier release, or may not read them.
	// +optional
	// +structType=atomic
	Classes *Classes `json:"classes,omitempty"`

	// OtherPods counts the pods of the synced objects that are not jobs.
	// +optional
	// +listType=atomic
	OtherPods []NamespacePods `json:"otherPods,omitempty"`

	// Claims lists the claims in the syncer's namespaces, other than those of spec.storage.
	// +optional
	// +listType=atomic
	Claims []Claim `json:"claims,omitempty"`

	// JobKinds has an entry for each JobKind that the syncer has read. A cluster gets no job of any other.
	// +optional
	// +listType=atomic
	JobKinds []JobKindSupport `json:"jobKinds,omitempty"`

	// TakesResults is true if the syncer lets a Job go on from its results on another cluster. One of an
	// earlier release would run it afresh.
	// +optional
	TakesResults bool `json:"takesResults,omitempty"`

	// SyncedResources has an entry for each resource that the syncer was asked to sync.
	// +optional
	// +listType=atomic
	SyncedResources []SyncedResource `json:"syncedResources,omitempty"`
}

// The conditions of a SyncTarget.
const (
	// SyncTargetReady is true while the target's syncer renews its heartbeat.
	SyncTargetReady = "Ready"
	// SyncTargetPermitted is false while the syncer lacks a right on its cluster. The message names
	// each by verb and resource.
	SyncTargetPermitted = "Permitted"
	// SyncTargetReported is false while kcp refuses the report of the cluster's capacity. Its reason is
	// Coarse while the report has less detail, to stay small.
	SyncTargetReported = "CapacityReported"
)

// ReportCoarse is that reason.
const ReportCoarse = "Coarse"

// JobKindSupport says whether a syncer can look after the jobs of a JobKind. Whether its cluster serves the
// resource is in syncedResources.
type JobKindSupport struct {
	Name string `json:"name"`
	// MissingRights is empty, or names the rights that the syncer lacks on its cluster.
	// +optional
	MissingRights string `json:"missingRights,omitempty"`
}

// SyncedResource says how far one requested resource has come.
type SyncedResource struct {
	// +optional
	Group string `json:"group,omitempty"`
	// Resource is the plural name or, while the cluster knows no such resource, the name asked for.
	Resource string `json:"resource"`
	// +optional
	Version string `json:"version,omitempty"`
	// +optional
	Kind  string        `json:"kind,omitempty"`
	State ResourceState `json:"state"`
	// Message gives the cause and the remedy when the state is not Accepted.
	// +optional
	Message string `json:"message,omitempty"`
}

// ResourceState is the state of a SyncedResource.
// +kubebuilder:validation:Enum=Pending;Accepted;Incompatible
type ResourceState string

const (
	// ResourcePending means that the cluster lacks the resource, or that it is not published yet.
	ResourcePending ResourceState = "Pending"
	// ResourceAccepted means that the resource is published and the cluster can take its objects.
	ResourceAccepted ResourceState = "Accepted"
	// ResourceIncompatible means that the cluster's schema conflicts with the published one, or
	// cannot be published.
	ResourceIncompatible ResourceState = "Incompatible"
)

// SyncTargetList is a list of SyncTargets.
//
// +kubebuilder:object:root=true
type SyncTargetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []SyncTarget `json:"items"`
}
