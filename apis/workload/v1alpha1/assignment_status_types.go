package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// AssignmentStatus is what the syncer sees on its cluster.
type AssignmentStatus struct {
	// ObservedGeneration is the generation of the spec that Phase answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// UID is the object's UID on the cluster. Once it is recorded, a job is never created again.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// Namespace is the object's namespace on the cluster, recorded with its UID.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// StartedRun is the latest run that may have pods. It is recorded before the job is unsuspended.
	// +optional
	StartedRun int32 `json:"startedRun,omitempty"`
	// StartedAt is when that start was recorded, and StoppedAt when the run was first seen to have no pods, or when
	// the job ended if that was seen only then. Both are by the cluster's clocks, and serve only the history.
	// +optional
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// +optional
	StoppedAt *metav1.MicroTime `json:"stoppedAt,omitempty"`
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// Message says what the syncer is waiting for, or what it could not do.
	// +optional
	Message string `json:"message,omitempty"`
	// Outcome is set once the job has ended, although its last pods may still be stopping.
	// +optional
	Outcome Outcome `json:"outcome,omitempty"`
	// Refusal is set if the cluster will not run the current run.
	// +optional
	Refusal *Refusal `json:"refusal,omitempty"`
	// NeededPods says, for each pod set, how many pods the started run can still have at once.
	// Quota for the others is returned.
	// +optional
	NeededPods map[string]int32 `json:"neededPods,omitempty"`
	// PodsReadyRun is the latest run whose pods have all been ready or succeeded.
	// +optional
	PodsReadyRun int32 `json:"podsReadyRun,omitempty"`
	// PodsUnreadySince is set while a run whose pods were all ready has lost that.
	// +optional
	PodsUnreadySince *metav1.Time `json:"podsUnreadySince,omitempty"`

	// HasResults is true once a job was stopped after some of its pods had succeeded.
	// +optional
	HasResults bool `json:"hasResults,omitempty"`

	// PendingPod is set while the run is held up by a pod that has not started.
	// +optional
	PendingPod *PendingPod `json:"pendingPod,omitempty"`

	// PodRequests is, for each pod set, the most that one of its pods requests on the cluster.
	// +optional
	PodRequests map[string]corev1.ResourceList `json:"podRequests,omitempty"`

	// Templates is set for a kind that may be autoscaled. It holds, by the UID of the job and of its child, what
	// their pod templates were before any pod could edit them.
	// +optional
	Templates map[types.UID]TemplateDigests `json:"templates,omitempty"`

	// ObjectStatus is the status of the object on the cluster.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	ObjectStatus *runtime.RawExtension `json:"objectStatus,omitempty"`
	// LastFailure outlasts the pod that it describes.
	// +optional
	LastFailure *PodFailure `json:"lastFailure,omitempty"`
	// Events holds the latest events of the job and warnings of its pods, one per reason.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Events []Event `json:"events,omitempty"`
}

// TemplateDigests holds a hash of each pod set's template.
type TemplateDigests map[string]string

// Phase is where an Assignment stands on its cluster.
// +kubebuilder:validation:Enum=Pending;Running;Stopping;Stopped;Removed
type Phase string

const (
	// PhasePending means that the current run has not started.
	PhasePending Phase = "Pending"
	// PhaseRunning means that the current run has started.
	PhaseRunning Phase = "Running"
	// PhaseStopping means that the job has ended or was told to stop, and may still have pods.
	PhaseStopping Phase = "Stopping"
	// PhaseStopped means that the job has no unfinished pod and will get none.
	PhaseStopped Phase = "Stopped"
	// PhaseRemoved means that the object and its pods are gone.
	PhaseRemoved Phase = "Removed"
)

// Outcome is how a job ended.
// +kubebuilder:validation:Enum=Succeeded;Failed;Lost
type Outcome string

const (
	// OutcomeSucceeded is a job that completed.
	OutcomeSucceeded Outcome = "Succeeded"
	// OutcomeFailed is a job that failed.
	OutcomeFailed Outcome = "Failed"
	// OutcomeLost is a job that someone else deleted from the cluster before it ended.
	OutcomeLost Outcome = "Lost"
)

// Refusal is a cluster's reason not to run a job.
type Refusal struct {
	// Run is the run that was refused.
	Run int32 `json:"run"`
	// Reason is empty, SuspendedOnCluster if someone else has suspended the job there, or ChangedOnCluster if
	// the job or its pods are no longer what was admitted.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Message is in the cluster's own words.
	Message string `json:"message"`
	// DiscardedFields lists the fields that the cluster accepted and did not store, with [*] for
	// list indexes.
	// +optional
	// +listType=atomic
	DiscardedFields []string `json:"discardedFields,omitempty"`
}

// RefusalSuspended is the reason of a Refusal for a job that someone has suspended on its cluster.
const RefusalSuspended = "SuspendedOnCluster"

// RefusalChanged is the reason of a Refusal for a run that has outgrown what was admitted, or departed from it.
const RefusalChanged = "ChangedOnCluster"

// PendingPod says why a pod has not started.
type PendingPod struct {
	// Reason is the scheduler's or the kubelet's, such as Unschedulable or ImagePullBackOff.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// PodFailure describes a failed container.
type PodFailure struct {
	Pod string `json:"pod"`
	// +optional
	Node string `json:"node,omitempty"`
	// +optional
	Container string `json:"container,omitempty"`
	// +optional
	ExitCode int32 `json:"exitCode,omitempty"`
	// +optional
	Reason string `json:"reason,omitempty"`
	// +optional
	Message string      `json:"message,omitempty"`
	Time    metav1.Time `json:"time"`
}

// Event is a Kubernetes event on its way to the workspace.
type Event struct {
	// +kubebuilder:validation:Enum=Normal;Warning
	Type    string      `json:"type"`
	Reason  string      `json:"reason"`
	Message string      `json:"message"`
	Time    metav1.Time `json:"time"`
}
