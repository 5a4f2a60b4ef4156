package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// JobStop is the provider's order to end one job as Failed, or to send one of its runs back to the queue. It lives in
// the compute workspace, out of the tenant's reach. The hub deletes it some minutes after the job.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.job.kind`
// +kubebuilder:printcolumn:name="Job",type=string,JSONPath=`.spec.job.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
type JobStop struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec JobStopSpec `json:"spec"`
	// +optional
	Status JobStopStatus `json:"status,omitzero"`
}

// JobStopSpec says which job is to stop, and why.
//
// +kubebuilder:validation:XValidation:rule="self.job == oldSelf.job",message="the job cannot change; create another JobStop"
// +kubebuilder:validation:XValidation:rule="has(oldSelf.requeue) || !has(self.requeue)",message="a job that was ended cannot be requeued"
type JobStopSpec struct {
	// Job is matched by its UID, so another job that takes its name is not stopped.
	Job Source `json:"job"`
	// Reason is shown to the job's owner.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Reason string `json:"reason"`
	// Requeue, if set, stops only this run. The job then waits in its queue again.
	// +optional
	Requeue *RunReference `json:"requeue,omitempty"`
}

// RunReference names a run by the numbers in its Assignment.
type RunReference struct {
	Attempt int32 `json:"attempt"`
	Run     int32 `json:"run"`
}

// JobStopStatus is the hub's answer.
type JobStopStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is Stopping while what was stopped may have pods, and then Stopped.
	// +optional
	Phase Phase `json:"phase,omitempty"`
}

// JobStopList is a list of JobStops.
//
// +kubebuilder:object:root=true
type JobStopList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []JobStop `json:"items"`
}
