// Package kinds holds all that differs between kinds of job, behind one interface.
//
// Jobs stay unstructured, because a round trip through Go types drops fields that are newer than
// the binary. Go types serve only to read them. The package imports no client and reads no clock.
package kinds

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Kind is a kind of job. Only this package implements it, so that it can gain methods. No method has a
// default: a kind that lacks one does not compile.
type Kind interface {
	// Resource is the version of the resource that this package understands.
	Resource() schema.GroupVersionResource
	// Name is the kind's name, such as Job.
	Name() string

	// Declared is nil for a kind that is built in.
	Declared() *Declared

	// Suspended reads the field that stops the job, SetSuspended writes it, and SuspendField names it.
	Suspended(job *unstructured.Unstructured) bool
	SetSuspended(job *unstructured.Unstructured, suspended bool)
	SuspendField() string
	// WrittenSpec returns a view of the spec without that field, which the queue writes too.
	WrittenSpec(job *unstructured.Unstructured) map[string]any
	// TTL returns the seconds for which the job stays once it has ended.
	TTL(job *unstructured.Unstructured) (seconds int64, isSet bool)

	// Prepare turns a defaulted job into the one that is to go to a cluster.
	Prepare(job *unstructured.Unstructured) field.ErrorList
	// Parts returns views into a prepared job, one for each pod set. It skips what is malformed.
	Parts(job *unstructured.Unstructured) []Part
	// References returns the objects that a prepared job names outside its Parts.
	References(job *unstructured.Unstructured) []workload.Dependency
	// Exclusion says how a part's pods keep others off their nodes, and are kept off.
	Exclusion(job *unstructured.Unstructured, part Part) Exclusion
	// Progress reads the job's status.
	Progress(job *unstructured.Unstructured) (Progress, error)
	// Completions returns how many pods or children have succeeded, and how many must.
	Completions(job *unstructured.Unstructured) (succeeded, wanted int64)
	// MarkFailed makes a status terminal, for a job that no cluster will finish. The caller adds the
	// Failed condition.
	MarkFailed(status map[string]any)

	// Default fills in what a cluster would, and turns numbers that stand for quantities into
	// strings. It is idempotent, and leaves alone what is malformed.
	Default(job *unstructured.Unstructured)
	// Validate returns what a cluster, or jobferry, would refuse in a defaulted job.
	Validate(job *unstructured.Unstructured) field.ErrorList
	// ValidateUpdate returns the changes between two defaulted jobs that a cluster, or jobferry, would
	// refuse, including what Validate finds in job and not in old.
	ValidateUpdate(job, old *unstructured.Unstructured) field.ErrorList

	// Child is the kind of the jobs through which this kind's controller runs pods, or nil if it creates
	// the pods itself.
	Child() Kind
	// ChildTemplates returns the children as far as the job spells them out, to try them on a cluster.
	ChildTemplates(job *unstructured.Unstructured) []ChildTemplate
	// Mutable returns the fields, outside the job's Parts, that may change on a cluster. The job on a cluster records the keys.
	Mutable(job *unstructured.Unstructured) map[string]MutableFields
	// Halted reports whether the job's controller will create no more pods or children, and has taken in every
	// result. It is the proof that a run has stopped, given that no pod is unfinished and each child has halted.
	// The pods must have been read first, then the children, and then the job, which is the way a result travels.
	Halted(job *unstructured.Unstructured, children []unstructured.Unstructured, pods []corev1.Pod) bool
	// Due returns what the job's controller should be creating now, or nil if the job has all that it can use.
	Due(job *unstructured.Unstructured, children []unstructured.Unstructured, pods []corev1.Pod) []Creation
	// Resets returns the writes after which a suspended job can resume with other scheduling fields, and without
	// the time for which it was stopped counting towards a deadline.
	Resets(job *unstructured.Unstructured, children []unstructured.Unstructured) []Reset
	// AffinityIsFixed is true if even a suspended job's node affinity cannot change on its cluster.
	AffinityIsFixed() bool
	// Carrier is nil if a job's results cannot follow it to another cluster.
	Carrier() Carrier
	// SuspensionEvents are the reasons of the events which say that the job, or a child, was suspended or resumed.
	SuspensionEvents() []string
	// PodColumns are the labels, besides the completion index, that tell the job's pods apart.
	PodColumns() []PodColumn

	// imply adds to a defaulted job the defaults that no cluster writes down in it.
	imply(job *unstructured.Unstructured)
	// warnings returns the kind's own warnings about a job as it was submitted.
	warnings(submitted *unstructured.Unstructured) []string
	sealed()
}

// Progress is what a job's status says.
type Progress struct {
	// Outcome is empty until the job has ended.
	Outcome workload.Outcome
	// Message is the message of the terminal condition.
	Message string
	// Deciding is true while the job's controller holds results that may yet end the job.
	Deciding bool
	// Begun is true once the status counts a pod or a child that has one, finished or not.
	Begun bool
	// PodsReady is true when every pod that should run is ready, or has ended for good.
	PodsReady bool
	// NeededPods is, for each pod set, the most pods that the job can have at once from now on.
	NeededPods map[string]int32
	// Problem says why a part of the status cannot be read.
	Problem string
}

// MutableFields are some fields of an object within a job.
type MutableFields struct {
	Object map[string]any
	Names  []string
}

// ChildTemplate is a child without a name.
type ChildTemplate struct {
	// Description names it in a message, and Path leads to it from the job, with [*] for list indexes.
	Description, Path string
	Object            *unstructured.Unstructured
}

// Reset is a changed copy of a job or of one of its children. Its status is to be written first.
type Reset struct {
	Kind                   Kind
	Object                 *unstructured.Unstructured
	WriteStatus, WriteSpec bool
}

// PodColumn is a column in a table of pods, which shows a label.
type PodColumn struct {
	Header, Label string
}

// Registry is the kinds that a program treats as jobs.
type Registry []Kind

// For returns the kind that a resource holds, if it holds jobs.
func (r Registry) For(resource schema.GroupResource) (Kind, bool) {
	for _, kind := range r {
		if kind.Resource().GroupResource() == resource {
			return kind, true
		}
	}
	return nil, false
}

// All returns every kind of job that is built in.
func All() []Kind {
	return []Kind{Job(), JobSet()}
}

// For is Registry.For, among All.
func For(resource schema.GroupResource) (Kind, bool) {
	return Registry(All()).For(resource)
}
