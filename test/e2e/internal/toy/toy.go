// Package toy is the operator of a kind that none of jobferry's programs knows. Its Rehearsal differs from a Job
// where it can: it is paused by a nested field, and its status has a phase and no conditions.
package toy

import (
	_ "embed"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

var (
	//go:embed crd.yaml
	crd string
	// JobKind is the provider's description of the kind.
	//go:embed jobkind.yaml
	JobKind string

	// Resource is that of Rehearsals.
	Resource = schema.GroupVersionResource{Group: "theatre.example.com", Version: "v1", Resource: "rehearsals"}
	// Name is that of the JobKind.
	Name = Resource.GroupResource().String()

	kind = Resource.GroupVersion().WithKind("Rehearsal")
)

// The phases of a Rehearsal.
const (
	Playing = "Playing"
	Paused  = "Paused"
	Done    = "Done"
	Broken  = "Broken"
)

// Rehearsal builds one whose only role, actor, has the pods of a harness.Job.
func Rehearsal(name string, options ...harness.Option) *unstructured.Unstructured {
	return harness.Custom(kind, name, options, func(template corev1.PodTemplateSpec, pods int32) any {
		return spec{Cast: []role{{Role: "actor", Size: int(pods), Template: template}}}
	})
}

// Phase returns a Rehearsal's.
func Phase(job *unstructured.Unstructured) string {
	phase, _, _ := unstructured.NestedString(job.Object, "status", "phase")
	return phase
}

// Install gives a cluster the CRD, and runs the operator until the test ends.
func Install(t testing.TB, cluster *sandbox.Cluster) {
	t.Helper()
	harness.As(cluster.Admin).Apply(t, crd)
	harness.Must(t, cluster.Admin.WaitForCRDs(t.Context()))
	start(t, cluster.Admin)
}

// Declare applies the JobKind after replacing some of its text, old by new, and waits until clusters have reported on it.
func Declare(t testing.TB, compute *harness.Compute, oldAndNew ...string) harness.Result {
	t.Helper()
	compute.Apply(t, strings.NewReplacer(oldAndNew...).Replace(JobKind))
	return compute.TryPlugin(t, "kinds", "enable", Name)
}
