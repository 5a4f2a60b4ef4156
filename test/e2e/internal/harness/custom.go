package harness

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// jobNameLabel is how the harness finds the pods of a kind whose labels it does not know.
const jobNameLabel = "test.example.com/job"

// Custom builds a job of a declared kind. Its spec is made from the pod template and the number of pods that a Job
// with these options would have.
func Custom(kind schema.GroupVersionKind, name string, options []Option, spec func(template corev1.PodTemplateSpec, pods int32) any) *unstructured.Unstructured {
	job := Job(name, options...)
	metav1.SetMetaDataLabel(&job.Spec.Template.ObjectMeta, jobNameLabel, name)
	encoded, err := json.Marshal(map[string]any{
		"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "metadata": job.ObjectMeta,
		"spec": spec(job.Spec.Template, ptr.Deref(job.Spec.Parallelism, 1)),
	})
	utilruntime.Must(err)
	custom := &unstructured.Unstructured{}
	utilruntime.Must(custom.UnmarshalJSON(encoded))
	return custom
}

// WaitForKind waits until the tenant's workspace serves a resource, such as rayjobs.ray.io.
func (n *Tenant) WaitForKind(t testing.TB, resource string) {
	t.Helper()
	Eventually(t, "the workspace to serve "+resource, func() error { return n.TryKubectl(t, "", "get", resource).Err })
}

// WaitForState waits until a job of a declared kind is in a state, such as Waiting, for a reason that contains the text.
func (n *Tenant) WaitForState(t testing.TB, job client.Object, state, text string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to be %s with %q", job.GetName(), state, text), func() error {
		n.Get(t, job)
		got, reason := job.GetAnnotations()[workload.StateAnnotation], job.GetAnnotations()[workload.ReasonAnnotation]
		if got != state || !strings.Contains(reason, text) {
			return fmt.Errorf("it is %s with %q", got, reason)
		}
		return nil
	}, n.explain(t, job))
}
