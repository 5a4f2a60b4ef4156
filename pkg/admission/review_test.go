package admission

import (
	"encoding/json"
	"errors"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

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

const manifest = `pod:
  initContainers: [{name: fetch, image: curl, resources: {limits: {memory: 0.5Gi}}}]
  containers:
  - {name: main, image: busybox, args: [a], env: [{name: A, value: a}], resources: {requests: {cpu: 0.5, memory: 1Gi}}}
  - {name: side, image: busybox, resources: {requests: {cpu: 1000m}}}
  volumes: [{name: scratch, emptyDir: {sizeLimit: 1.5Gi}}, {name: settings, configMap: {name: settings}}]`

func storedJob(t testing.TB) *unstructured.Unstructured {
	t.Helper()
	job := jobcases.Build(t, "Job", manifest)
	kinds.Job().Default(job)
	return job
}

// withLists returns what kcp makes of a patch of a Job's pod, if it replaces the lists in it.
func withLists(old *unstructured.Unstructured, patch string) (*unstructured.Unstructured, error) {
	var lists map[string]any
	text, err := yaml.YAMLToJSON([]byte(patch))
	if err := errors.Join(err, utiljson.Unmarshal(text, &lists)); err != nil {
		return nil, err
	}
	job := old.DeepCopy()
	for name, list := range lists {
		podSpecOf(job)[name] = list
	}
	return job, nil
}

// mutated returns a Job as the webhook leaves it.
func mutated(t *testing.T, job, old *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	request := admissionv1.AdmissionRequest{Operation: admissionv1.Update, Resource: metav1.GroupVersionResource(kinds.Job().Resource())}
	request.Object.Raw, _ = job.MarshalJSON()
	request.OldObject.Raw, _ = old.MarshalJSON()
	operations, _ := json.Marshal(new(reviewer).mutate(t.Context(), admission.Request{AdmissionRequest: request}).Patches)
	patch, decodeErr := jsonpatch.DecodePatch(operations)
	patched, applyErr := patch.Apply(request.Object.Raw)
	result := &unstructured.Unstructured{}
	if err := errors.Join(decodeErr, applyErr, result.UnmarshalJSON(patched)); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestAnUnchangedManifestLeavesTheJobAsStored(t *testing.T) {
	for _, patch := range []string{
		`containers: [{name: main, resources: {requests: {cpu: 0.5}}}]`,
		`containers: [{name: main, resources: {requests: {cpu: "0.5"}}}, {name: side, resources: {requests: {cpu: 1000m}}}]`,
		`containers: [{name: side, resources: {requests: {cpu: 1}}}]`,
		`initContainers: [{name: fetch, resources: {limits: {memory: 0.5Gi}}}]`,
		`{volumes: [{name: scratch, emptyDir: {sizeLimit: 1.5Gi}}], containers: [{name: main, resources: {requests: {cpu: 0.5}}}]}`,
	} {
		old := storedJob(t)
		job, err := withLists(old, patch)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(old, mutated(t, job, old)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", patch, diff)
		}
	}
}

func TestARealChangeIsLeftForValidation(t *testing.T) {
	for name, patch := range map[string]string{
		"another quantity":          `containers: [{name: main, resources: {requests: {cpu: 0.6}}}]`,
		"another resource":          `containers: [{name: main, resources: {requests: {cpu: 0.5}, limits: {cpu: 0.5}}}]`,
		"another image":             `containers: [{name: main, image: alpine, resources: {requests: {cpu: 0.5}}}]`,
		"other arguments":           `containers: [{name: main, args: [b], resources: {requests: {cpu: 0.5}}}]`,
		"a change to a second":      `containers: [{name: main, resources: {requests: {cpu: 0.5}}}, {name: side, args: [b]}]`,
		"a new container":           `containers: [{name: new, resources: {requests: {cpu: 0.5}}}]`,
		"one whole container alone": `containers: [{name: side, image: busybox, resources: {requests: {cpu: 1000m}}}]`,
		"a container to delete":     `containers: [{name: main, resources: {requests: {cpu: 0.5}}}, {name: side, $patch: delete}]`,
		"the same, pruned":          `containers: [{name: main, resources: {requests: {cpu: 0.5}}}, {name: side}]`,
		"no containers":             `containers: []`,
		"no name":                   `containers: [{resources: {requests: {cpu: 0.5}}}]`,
		"no objects":                `containers: [main, null]`,
		"one volume fewer":          `volumes: [{name: scratch, emptyDir: {sizeLimit: 1536Mi}}]`,
		"a larger volume":           `volumes: [{name: scratch, emptyDir: {sizeLimit: 2.5Gi}}]`,
	} {
		old := storedJob(t)
		job, err := withLists(old, patch)
		if err != nil {
			t.Fatal(err)
		}
		want := job.DeepCopy()
		submission{kind: kinds.Job(), job: job, old: old}.restoreReplacedLists()
		if diff := cmp.Diff(want, job); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func FuzzRestoreReplacedLists(f *testing.F) {
	f.Add(`{"containers": [{"name": "main", "resources": {"requests": {"cpu": 0.5}}}]}`)
	f.Add(`{"volumes": [{"name": "scratch", "$retainKeys": ["name", "emptyDir"], "emptyDir": {"sizeLimit": "1.5Gi"}}]}`)
	f.Add(`{"containers": [{"name": "main", "env": [null], "$setElementOrder/env": [{"name": "A"}]}], "volumes": [[]]}`)
	stored := storedJob(f)
	f.Fuzz(func(t *testing.T, patch string) {
		old := stored.DeepCopy()
		job, err := withLists(old, patch)
		if err != nil {
			return
		}
		submitted := job.DeepCopy()
		submission{kind: kinds.Job(), job: job, old: old}.restoreReplacedLists()
		if diff := cmp.Diff(stored, old); diff != "" {
			t.Fatalf("the stored job changed:\n%s", diff)
		}
		for name, got := range podSpecOf(job) {
			if !cmp.Equal(got, podSpecOf(submitted)[name]) && !cmp.Equal(got, podSpecOf(stored)[name]) {
				t.Errorf("%s is neither as submitted nor as stored: %v", name, got)
			}
		}
	})
}
