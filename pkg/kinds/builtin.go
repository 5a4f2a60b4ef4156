package kinds

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// builtIn is what Job and JobSet have in common.
type builtIn struct{}

func (builtIn) sealed() {}

func (builtIn) Declared() *Declared { return nil }

func (builtIn) Suspended(job *unstructured.Unstructured) bool { return Suspended(job) }

func (builtIn) SetSuspended(job *unstructured.Unstructured, suspended bool) {
	SetSuspended(job, suspended)
}

func (builtIn) SuspendField() string { return "spec.suspend" }

func (builtIn) WrittenSpec(job *unstructured.Unstructured) map[string]any {
	spec := maps.Clone(tree.Object(job.Object, "spec"))
	delete(spec, "suspend")
	return spec
}

func (builtIn) TTL(job *unstructured.Unstructured) (seconds int64, isSet bool) {
	seconds, isSet = tree.Object(job.Object, "spec")["ttlSecondsAfterFinished"].(int64)
	return seconds, isSet
}

func (builtIn) References(*unstructured.Unstructured) []workload.Dependency { return nil }

func (builtIn) Prepare(job *unstructured.Unstructured) field.ErrorList {
	spec := tree.Object(job.Object, "spec")
	// The syncer suspends and resumes. With managedBy set, the cluster's controller would ignore the job.
	delete(spec, "suspend")
	delete(spec, "managedBy")
	// A TTL is enforced in the workspace. On the cluster it would delete the job's result and logs.
	delete(spec, "ttlSecondsAfterFinished")
	return nil
}

// Suspended reports spec.suspend of a Job or a JobSet.
func Suspended(job *unstructured.Unstructured) bool {
	suspended, _ := tree.Object(job.Object, "spec")["suspend"].(bool)
	return suspended
}

// SetSuspended sets spec.suspend of a Job or a JobSet.
func SetSuspended(job *unstructured.Unstructured, suspended bool) {
	tree.Ensure(job.Object, "spec")["suspend"] = suspended
}
