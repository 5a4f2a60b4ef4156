package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Assignment is one attempt of one object on one SyncTarget, and the only record of its admission.
// It lives in the target's namespace of the compute workspace. The hub writes the spec, and the
// target's syncer the status.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.target`
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.source.kind`
// +kubebuilder:printcolumn:name="Queue",type=string,JSONPath=`.spec.admission.clusterQueue`
// +kubebuilder:printcolumn:name="Desired",type=string,JSONPath=`.spec.state`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Workspace",type=string,JSONPath=`.spec.source.workspace`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type Assignment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec and status each have one writer. Atomic, they spare kcp a list of all their fields in managedFields.

	// +structType=atomic
	Spec AssignmentSpec `json:"spec"`
	// +optional
	// +structType=atomic
	Status AssignmentStatus `json:"status,omitzero"`
}

// AssignmentSpec is what the hub wants of the syncer.
type AssignmentSpec struct {
	Source Source `json:"source"`
	// Target is the name of the SyncTarget.
	Target string `json:"target"`
	// Attempt counts the source's Assignments from 1.
	Attempt int32 `json:"attempt"`
	// Run counts, from 1, how often this attempt was told to run. A job that is suspended and
	// resumed in place starts a new run of the same attempt.
	Run int32 `json:"run"`
	// RunSince is when the hub ordered the current run.
	RunSince metav1.Time `json:"runSince"`
	// Term identifies the leadership under which the hub ordered the current run. A syncer starts
	// a run only while the hub's Lease shows the same term.
	Term  string       `json:"term"`
	State DesiredState `json:"state"`
	// Stop says why the latest stop was ordered.
	// +optional
	Stop *Stop `json:"stop,omitempty"`
	// History carries what earlier runs and attempts leave behind.
	// +optional
	History History `json:"history,omitzero"`
	// Admission is the quota of the current run. An unqueued object has none.
	// +optional
	Admission *Admission `json:"admission,omitempty"`
	// PodSets are those of a job's current run, as its cluster makes them.
	// +optional
	// +listType=atomic
	PodSets []PlacedPodSet `json:"podSets,omitempty"`

	// JobKind is the spec of the JobKind under which this attempt runs. It is set for a job of a declared
	// kind, and never changes.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	JobKind *runtime.RawExtension `json:"jobKind,omitempty"`
	// Manifest is the object to create, complete but for its namespace.
	// +kubebuilder:pruning:PreserveUnknownFields
	Manifest runtime.RawExtension `json:"manifest"`
	// SourceSpec is the source's spec as of the last change that was allowed to travel. A change
	// that got past the webhook is judged against it.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	SourceSpec *runtime.RawExtension `json:"sourceSpec,omitempty"`
	// SourceAnnotations holds those of the source's annotations that shape its pods, and so are as
	// fixed as its spec: one-pod-per and colocate-on.
	// +optional
	SourceAnnotations map[string]string `json:"sourceAnnotations,omitempty"`
	// Dependencies are the objects that the manifest names. Each travels in a Secret beside the
	// Assignment.
	// +optional
	// +listType=atomic
	Dependencies []Dependency `json:"dependencies,omitempty"`
	// Claims are the PersistentVolumeClaims that the manifest names.
	// +optional
	// +listType=atomic
	Claims []string `json:"claims,omitempty"`
	// WorkspacePaths is set beside Claims. It lists the paths by which a storage offer can name the source's workspace.
	// +optional
	// +listType=atomic
	WorkspacePaths []string `json:"workspacePaths,omitempty"`
	// SourceGeneration is the source's generation that the manifest was made from. It is not set
	// for a job, whose status has no observedGeneration.
	// +optional
	SourceGeneration int64 `json:"sourceGeneration,omitempty"`
	// PodSecurity is the level to enforce on the object's namespace.
	PodSecurity PodSecurityLevel `json:"podSecurity"`
}

// Source identifies an object in a tenant workspace.
type Source struct {
	// Workspace is the name of the logical cluster.
	Workspace string `json:"workspace"`
	// +optional
	Group     string    `json:"group,omitempty"`
	Version   string    `json:"version"`
	Resource  string    `json:"resource"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// DesiredState is what the hub wants an Assignment's object to do.
// +kubebuilder:validation:Enum=Running;Suspended;Removed;Abandoned
type DesiredState string

const (
	// StateRunning runs the object.
	StateRunning DesiredState = "Running"
	// StateSuspended stops the pods and keeps the job, with its progress, on the cluster.
	StateSuspended DesiredState = "Suspended"
	// StateRemoved deletes the object from the cluster. It is final.
	StateRemoved DesiredState = "Removed"
	// StateAbandoned is StateRemoved for a cluster that does not answer: the hub stops counting the
	// attempt at once, and ignores its status. It is final.
	StateAbandoned DesiredState = "Abandoned"
)

// Stop explains why a run was stopped.
type Stop struct {
	// Reason is the reason of the Workload's Evicted condition.
	Reason string `json:"reason"`
	// Cause refines the reason. For a preemption it is the reason of the Workload's Preempted condition.
	// +optional
	Cause   string      `json:"cause,omitempty"`
	Message string      `json:"message"`
	Time    metav1.Time `json:"time"`
	// PreemptedBy is the ID, in the history, of the job that this one made way for. It is a hash, and names nobody.
	// +optional
	PreemptedBy string `json:"preemptedBy,omitempty"`
}

// History is what must outlast a run, and a restart of the hub.
type History struct {
	// ExecutionSeconds is how long the stopped runs were admitted, in all.
	// +optional
	ExecutionSeconds int32 `json:"executionSeconds,omitempty"`
	// Setbacks counts the runs that a target refused or whose pods did not get ready in time. The
	// backoff grows with it.
	// +optional
	Setbacks int32 `json:"setbacks,omitempty"`
	// PreviousTarget is where the last attempt that started ran. Without Results, its progress stayed there.
	// +optional
	PreviousTarget string `json:"previousTarget,omitempty"`
	// Results are those of the earlier attempts, from which this one goes on.
	// +optional
	Results *Results `json:"results,omitempty"`
	// LastFailure is the last pod failure of an earlier attempt.
	// +optional
	LastFailure *PodFailure `json:"lastFailure,omitempty"`
}

// Results is the part of a Job's status that says which of its pods need not run again.
type Results struct {
	// +optional
	Succeeded int32 `json:"succeeded,omitempty"`
	// +optional
	Failed int32 `json:"failed,omitempty"`
	// CompletedIndexes is a list such as "1,3-5".
	// +optional
	CompletedIndexes string `json:"completedIndexes,omitempty"`
	// FailedIndexes lists those that have failed for good.
	// +optional
	FailedIndexes string `json:"failedIndexes,omitempty"`
}

// Admission is a grant of quota.
type Admission struct {
	ClusterQueue string `json:"clusterQueue"`
	LocalQueue   string `json:"localQueue"`
	// +optional
	Priority int32 `json:"priority,omitempty"`
	// QueuedAt is the job's place among those of equal priority.
	// +optional
	QueuedAt metav1.Time `json:"queuedAt,omitzero"`
	// RunSeconds is the longest that this run may last, or 0 if it has no limit.
	// +optional
	RunSeconds int32 `json:"runSeconds,omitempty"`
	// Backfilled means that the run was let into another job's reservation for its limit, which therefore cannot be raised.
	// +optional
	Backfilled bool `json:"backfilled,omitempty"`
	// +listType=atomic
	PodSets []PodSetAdmission `json:"podSets"`
}

// PodSetAdmission is the quota granted to one set of identical pods.
type PodSetAdmission struct {
	Name  string `json:"name"`
	Count int32  `json:"count"`
	// Requests is what each pod is charged.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Flavors names the ResourceFlavor that each resource is charged to.
	// +optional
	Flavors map[corev1.ResourceName]string `json:"flavors,omitempty"`
	// NodeSelector holds the flavors' node labels, as they were at admission.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations holds the flavors' tolerations, as they were at admission.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// PlacedPodSet is what the pods of one set have beyond their template.
type PlacedPodSet struct {
	Name string `json:"name"`
	// Requests is the room that each pod takes, with its overhead, its devices and whatever the
	// cluster was seen to add.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Tolerations are those that the hub has added for extended resources.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// +optional
	Steering *Steering `json:"steering,omitempty"`
}

// Steering is how the hub's choice of nodes binds the cluster's scheduler.
type Steering struct {
	// Domain holds the node labels of the topology domain that the pods must stay in.
	// +optional
	Domain map[string]string `json:"domain,omitempty"`
	// Prefer selects the nodes onto which the pods are best packed.
	// +optional
	Prefer *corev1.NodeSelectorRequirement `json:"prefer,omitempty"`
	// Avoid lists, in order, the host names of nodes that are reserved for other jobs.
	// +optional
	// +listType=atomic
	Avoid []string `json:"avoid,omitempty"`
}

// Dependency is a ConfigMap, Secret, ServiceAccount or ResourceClaimTemplate in the source's namespace.
type Dependency struct {
	// +kubebuilder:validation:Enum=ConfigMap;Secret;ServiceAccount;ResourceClaimTemplate
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Optional lets the object start without it.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// AssignmentList is a list of Assignments.
//
// +kubebuilder:object:root=true
type AssignmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Assignment `json:"items"`
}
