package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LogRequest lets its creator read the logs of one job's pods from the hub, once. Whoever may create
// LogRequests in a namespace may read the logs of all its jobs, and those that the history has kept. The
// hub deletes the request when it is used, or a minute after answering it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.job.kind`
// +kubebuilder:printcolumn:name="Job",type=string,JSONPath=`.spec.job.name`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type LogRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="has(self.job)",message="job is required"
	Spec RequestSpec `json:"spec"`
	// +optional
	Status RequestStatus `json:"status,omitzero"`
}

// StatusRequest lets its creator ask the hub one question: which pods a job or the namespace has, why a job waits,
// where the namespace's jobs stand in their queues, what quota they have, or what their history is. One in the compute workspace's
// namespace jobferry-system may ask about the jobs of every workspace. It gives no access to logs. The hub
// deletes the request when it is used, or a minute after answering it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.job.kind`
// +kubebuilder:printcolumn:name="Job",type=string,JSONPath=`.spec.job.name`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type StatusRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RequestSpec `json:"spec"`
	// +optional
	Status RequestStatus `json:"status,omitzero"`
}

// ExecRequest lets its creator open one session in a pod of one job: exec, attach or port-forward. Whoever may
// create ExecRequests in a namespace may do that in all its jobs, on the clusters that allow it. The hub deletes
// the request when it is used, or a minute after answering it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.job.kind`
// +kubebuilder:printcolumn:name="Job",type=string,JSONPath=`.spec.job.name`
// +kubebuilder:printcolumn:name="User",type=string,JSONPath=`.spec.user`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ExecRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="has(self.job)",message="job is required"
	Spec ExecRequestSpec `json:"spec"`
	// +optional
	Status RequestStatus `json:"status,omitzero"`
}

// ExecRequestSpec adds who has asked, so that no session is without its user.
type ExecRequestSpec struct {
	RequestSpec `json:",inline"`

	// User is the request's creator. The hub's webhook writes it.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	User string `json:"user,omitempty"`
	// Seal proves that the webhook has written the user. The hub refuses a request without it.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Seal string `json:"seal,omitempty"`
}

// RequestSpec says what a request is about, and who may use it.
//
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the spec cannot change; create another request"
type RequestSpec struct {
	// Job is in the request's namespace. A StatusRequest without one is about all the namespace's jobs.
	// +optional
	Job *JobReference `json:"job,omitempty"`
	// TokenHash is the SHA-256, in hexadecimal, of a random token that only the creator knows. The hub
	// serves whoever presents the token, so reading the request is not enough to use it.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	// +kubebuilder:validation:MaxLength=64
	TokenHash string `json:"tokenHash"`
}

// JobReference names a job.
type JobReference struct {
	// Kind is Job, JobSet, or that of a JobKind.
	Kind string `json:"kind"`
	// Group tells apart the kinds that share a name. Job and JobSet need none.
	// +optional
	Group string `json:"group,omitempty"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// RequestStatus is the hub's answer. It has either a URL or a refusal.
type RequestStatus struct {
	// URL is where to present the token.
	// +optional
	URL string `json:"url,omitempty"`
	// CABundle holds, as PEM, the authorities to trust there.
	// +optional
	CABundle []byte `json:"caBundle,omitempty"`
	// Refusal says why the hub does not take the request.
	// +optional
	Refusal string `json:"refusal,omitempty"`
}

// LogRequestList is a list of LogRequests.
//
// +kubebuilder:object:root=true
type LogRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LogRequest `json:"items"`
}

// StatusRequestList is a list of StatusRequests.
//
// +kubebuilder:object:root=true
type StatusRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []StatusRequest `json:"items"`
}

// ExecRequestList is a list of ExecRequests.
//
// +kubebuilder:object:root=true
type ExecRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ExecRequest `json:"items"`
}
