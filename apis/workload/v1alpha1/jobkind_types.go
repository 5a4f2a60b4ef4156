package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// JobKind describes a custom resource whose objects are jobs, so that they are queued, placed and stopped as
// Jobs are. It lives in the compute workspace, and is named PLURAL.GROUP.
//
// A path is field names joined by dots, such as spec.runPolicy.suspend. [*] after a name stands for each item of a
// list or a map. An expression is CEL. Beside a path it sees the job as object, the value at the path as self, and
// the last index or key that [*] stood for as key.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kcp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.kind`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name="Active",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].message`,priority=1
type JobKind struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec JobKindSpec `json:"spec"`
	// +optional
	Status JobKindStatus `json:"status,omitzero"`
}

// Resource returns the resource that it describes.
func (k *JobKind) Resource() schema.GroupVersionResource {
	return schema.ParseGroupResource(k.Name).WithVersion(k.Spec.Version)
}

// JobKindSpec is a kind's description. A job keeps the one that it started under.
type JobKindSpec struct {
	// Version is the version of the resource that the paths are for.
	Version string `json:"version"`
	// Kind is the resource's kind, such as RayJob.
	Kind string `json:"kind"`
	// Disabled makes the kind's jobs wait. Those that run go on.
	// +optional
	Disabled bool `json:"disabled,omitempty"`

	// PodSets find every pod template. A job with a pod template that none of them finds is refused.
	// +listType=atomic
	PodSets []PodSetRule `json:"podSets"`
	Suspend SuspendRule  `json:"suspend"`
	Status  StatusRules  `json:"status"`

	// Refuse is checked first, on the job as it was written.
	// +optional
	// +listType=atomic
	Refuse []RefuseRule `json:"refuse,omitempty"`
	// Strip takes fields off the copy that goes to a cluster.
	// +optional
	// +listType=atomic
	Strip []StripRule `json:"strip,omitempty"`
	// Force then sets fields on that copy. The pod sets are read from the result.
	// +optional
	// +listType=atomic
	Force []ForceRule `json:"force,omitempty"`
	// Mutable holds the paths, outside the pod templates, that may change while the job runs.
	// +optional
	// +listType=atomic
	Mutable []string `json:"mutable,omitempty"`
	// References find the names of ConfigMaps and Secrets outside the pod templates, so that those travel too.
	// +optional
	// +listType=atomic
	References []ReferenceRule `json:"references,omitempty"`
	// TTLPath leads to the seconds after which an ended job is deleted. That is done in the workspace, and
	// the field is stripped, since the cluster's copy holds the result and the logs.
	// +optional
	TTLPath string `json:"ttlPath,omitempty"`
	// +optional
	Autoscaling *AutoscalingRule `json:"autoscaling,omitempty"`
}

// PodSetRule gives one pod set for each object at its path. In its expressions, object has only a name and a spec.
type PodSetRule struct {
	Path string `json:"path"`
	// When is an expression that leaves out the objects for which it is false.
	// +optional
	When string `json:"when,omitempty"`
	// Template is the path from that object to the pod template. Leave it out if the object is the template.
	// +optional
	Template string `json:"template,omitempty"`
	// Name is the pod set's name, and the pods' role. Give it or nameFrom.
	// +optional
	Name string `json:"name,omitempty"`
	// NameFrom is an expression for the name, which is then put in lower case.
	// +optional
	NameFrom string `json:"nameFrom,omitempty"`
	// Count is an expression for the most pods that the set can have at once. The default is 1.
	// +optional
	Count string `json:"count,omitempty"`
	// AddedContainers is an expression for the list of containers that the operator adds to each pod. They are
	// charged and checked with the template's own.
	// +optional
	AddedContainers string `json:"addedContainers,omitempty"`
	// AddedInitContainers is the same for init containers.
	// +optional
	AddedInitContainers string `json:"addedInitContainers,omitempty"`
	// IndexLabel is the label in which the operator numbers the pods.
	// +optional
	IndexLabel string `json:"indexLabel,omitempty"`
}

// SuspendRule says how a job is stopped.
type SuspendRule struct {
	// Path leads to the boolean at which the operator removes the job's pods, and creates none.
	Path string `json:"path"`
	// KeepsProgress is true if a job that resumes goes on from where it was. It then prefers its cluster, and
	// keeps its description while it is stopped.
	// +optional
	KeepsProgress bool `json:"keepsProgress,omitempty"`
}

// StatusRules read the operator's status, and say how jobferry may add to it. In their expressions self is the
// status, and one that reads a field which is not there is false.
type StatusRules struct {
	// Succeeded is an expression. The first outcome is final. A kind that never ends has none.
	// +optional
	Succeeded string `json:"succeeded,omitempty"`
	// Failed is an expression.
	// +optional
	Failed string `json:"failed,omitempty"`
	// Ready is an expression that is true once the job has the pods that it needs. Without it, all that are counted must be ready.
	// +optional
	Ready string `json:"ready,omitempty"`
	// Stopped is an expression that is true once the operator has seen the suspension, and creates no more pods.
	Stopped string `json:"stopped"`
	// Ending is an expression that is true while there is a result that the operator has yet to record, and would
	// lose in a suspension. A stop waits for it. It also sees succeededPods and failedPods, which count by pod set.
	// +optional
	Ending string `json:"ending,omitempty"`

	// HasConditions lets jobferry say in status.conditions why a job waits.
	// +optional
	HasConditions bool `json:"hasConditions,omitempty"`
	// MessageField is the field of the status that holds a message. jobferry says there why a job waits.
	// +optional
	MessageField string `json:"messageField,omitempty"`
	// WhileWaiting holds fields to show in the status while the job waits.
	// +optional
	WhileWaiting map[string]string `json:"whileWaiting,omitempty"`
	// WhenFailed holds fields to show in the status when jobferry fails the job, as after its deletion on the cluster.
	// +optional
	WhenFailed map[string]string `json:"whenFailed,omitempty"`
}

// RefuseRule refuses a job that has a value at a path.
type RefuseRule struct {
	// Path may also lead into the metadata.
	Path string `json:"path"`
	// When is an expression that narrows the rule to some values.
	// +optional
	When string `json:"when,omitempty"`
	// Message gives the cause and the remedy.
	Message string `json:"message"`
}

// StripRule removes a field.
type StripRule struct {
	Path string `json:"path"`
	// When is an expression that narrows the rule to some values.
	// +optional
	When string `json:"when,omitempty"`
	// Reason, if given, is in a warning to whoever sets the field.
	// +optional
	Reason string `json:"reason,omitempty"`
}

// ForceRule sets a field. In its expressions self is null if the job lacks it.
type ForceRule struct {
	Path string `json:"path"`
	// When is an expression that narrows the rule to some values.
	// +optional
	When string `json:"when,omitempty"`
	// Value is an expression.
	Value string `json:"value"`
	// Reason, if given, is in a warning to whoever sets the field to something else.
	// +optional
	Reason string `json:"reason,omitempty"`
}

// ReferenceRule finds names of objects in the job's namespace.
type ReferenceRule struct {
	Path string `json:"path"`
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind string `json:"kind"`
}

// AutoscalingRule finds the jobs that are resized on their cluster. Their pod sets must count the maximum.
type AutoscalingRule struct {
	// Path leads to the field that turns autoscaling on.
	Path string `json:"path"`
	// When is an expression that narrows the rule to some values.
	// +optional
	When string `json:"when,omitempty"`
	// Allowed is the provider's consent, without which such jobs are refused. With it, the syncer stops any run
	// of the kind whose pod sets are edited on the cluster.
	// +optional
	Allowed bool `json:"allowed,omitempty"`
	// Child is what the autoscaler edits, if that is not the job itself.
	// +optional
	Child *ChildRule `json:"child,omitempty"`
}

// ChildRule describes an object that the operator makes from a part of the job, and gives the job's labels. It has
// the job's group and version.
type ChildRule struct {
	// Resource is its plural name.
	Resource string `json:"resource"`
	// NamePath leads to its name, in the job's status.
	NamePath string `json:"namePath"`
	// SpecPath leads to the part of the job that becomes its spec.
	SpecPath string `json:"specPath"`
}

// JobKindStatus is the hub's verdict.
type JobKindStatus struct {
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// JobKindActive is the condition that is true while the kind's jobs are queued and run. Its message names each
// field that is wrong.
const JobKindActive = "Active"

// The reasons of that condition.
const (
	JobKindEnabled      = "Enabled"
	JobKindDisabled     = "Disabled"
	JobKindInvalid      = "Invalid"
	JobKindNotPublished = "NotPublished"
)

// JobKindList is a list of JobKinds.
//
// +kubebuilder:object:root=true
type JobKindList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []JobKind `json:"items"`
}
