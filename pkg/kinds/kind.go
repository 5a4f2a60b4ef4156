// Package kinds holds what differs between Job and JobSet, behind one interface.
//
// Jobs stay unstructured, because a round trip through Go types drops fields that are newer than
// the binary. Go types serve only to read them. The package imports no client and reads no clock.
package kinds

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// Kind is a kind of job. Only this package implements it, so that it can gain methods.
type Kind interface {
	// Resource is the version of the resource that this package understands.
	Resource() schema.GroupVersionResource
	// Name is the kind's name, such as Job.
	Name() string

	// Parts returns views into the job, one for each pod set. It skips what is malformed.
	Parts(job *unstructured.Unstructured) []Part
	// Progress reads the job's status.
	Progress(job *unstructured.Unstructured) (Progress, error)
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
	// PodsReady is true when every pod that should run is ready or has succeeded.
	PodsReady bool
	// NeededPods is, for each pod set, the most pods that the job can have at once from now on.
	NeededPods map[string]int32
}

// All returns every kind of job.
func All() []Kind {
	return []Kind{Job(), JobSet()}
}

// For returns the kind that a resource holds, if it holds jobs.
func For(resource schema.GroupResource) (Kind, bool) {
	for _, kind := range All() {
		if kind.Resource().GroupResource() == resource {
			return kind, true
		}
	}
	return nil, false
}

// Suspended reports spec.suspend, which every kind has.
func Suspended(job *unstructured.Unstructured) bool {
	suspended, _ := tree.Object(job.Object, "spec")["suspend"].(bool)
	return suspended
}

// SetSuspended sets spec.suspend.
func SetSuspended(job *unstructured.Unstructured, suspended bool) {
	tree.Ensure(job.Object, "spec")["suspend"] = suspended
}
