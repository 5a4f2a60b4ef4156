package admission

import (
	"encoding/json"
	"errors"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/jobcases"
)

func TestUpdateDefaultsOnlyWhatItTouches(t *testing.T) {
	const stored = "set: {network: {subdomain: net}}\n"
	old := jobcases.Build(t, "JobSet", stored)

	job := old.DeepCopy()
	kinds.SetSuspended(job, true)
	if diff := cmp.Diff(job, submission{kind: kinds.JobSet(), job: job, old: old}.defaulted()); diff != "" {
		t.Errorf("suspending (-want +got):\n%s", diff)
	}

	job = jobcases.Build(t, "JobSet", "set: {network: {subdomain: net}, failurePolicy: {}}")
	want := jobcases.Build(t, "JobSet", "set: {network: {subdomain: net}, failurePolicy: {restartStrategy: Recreate}}")
	if diff := cmp.Diff(want, submission{kind: kinds.JobSet(), job: job, old: old}.defaulted()); diff != "" {
		t.Errorf("adding a policy (-want +got):\n%s", diff)
	}
}

func TestUpdateRepeatsNoWarning(t *testing.T) {
	old := jobcases.Build(t, "Job", "metadata: {annotations: {workload.kcp.io/old: x}}")
	job := jobcases.Build(t, "Job", "metadata: {annotations: {workload.kcp.io/old: x, workload.kcp.io/new: x}}")
	want := []string{"metadata.annotations[workload.kcp.io/new]: has no effect: jobferry has no such setting; check its spelling"}
	if diff := cmp.Diff(want, submission{kind: kinds.Job(), job: job, old: old}.newWarnings()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNewJobLosesTheHubsAnnotations(t *testing.T) {
	const copied = "annotations: {own: x, workload.kcp.io/queued: 'true', workload.kcp.io/target: a, workload.kcp.io/attempt: '2', workload.kcp.io/last-failure: b}"
	for labels, queued := range map[string]bool{"{}": false, "{kueue.x-k8s.io/queue-name: q}": true} {
		job := jobcases.Build(t, "Job", "metadata: {labels: "+labels+", "+copied+"}")
		request := admissionv1.AdmissionRequest{Operation: admissionv1.Create, Resource: metav1.GroupVersionResource(kinds.Job().Resource())}
		request.Object.Raw, _ = job.MarshalJSON()

		operations, _ := json.Marshal(new(reviewer).mutate(t.Context(), admission.Request{AdmissionRequest: request}).Patches)
		patch, decodeErr := jsonpatch.DecodePatch(operations)
		patched, applyErr := patch.Apply(request.Object.Raw)
		if err := errors.Join(decodeErr, applyErr, job.UnmarshalJSON(patched)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(map[string]string{"own": "x"}, job.GetAnnotations()); diff != "" || kinds.Suspended(job) != queued {
			t.Errorf("labels %s: suspend is %t (-want +got):\n%s", labels, kinds.Suspended(job), diff)
		}
	}
}
