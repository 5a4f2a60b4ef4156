package kinds

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func onCluster(t *testing.T, documents ...string) (objects []unstructured.Unstructured) {
	t.Helper()
	for _, document := range documents {
		var fields map[string]any
		if err := yaml.Unmarshal([]byte(document), &fields); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, unstructured.Unstructured{Object: fields})
	}
	return objects
}

func TestHalted(t *testing.T) {
	const suspended = "spec: {suspend: true}\n"
	const complete = `status: {conditions: [{type: Complete, status: "True"}]}`
	uncounted := []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{batchv1.JobTrackingFinalizer}}}}
	for name, c := range map[string]struct {
		kind     Kind
		job      string
		children []string
		pods     []corev1.Pod
		want     bool
	}{
		"a Job that runs":               {kind: Job(), job: `spec: {}`},
		"a suspended one":               {kind: Job(), job: suspended, want: true},
		"one that has ended":            {kind: Job(), job: complete, pods: uncounted, want: true},
		"one that counts an active pod": {kind: Job(), job: suspended + `status: {active: 1}`},
		"one that still shows a resume": {kind: Job(), job: suspended + `status: {conditions: [{type: Suspended, status: "False"}]}`},
		"one with a result on its way":  {kind: Job(), job: suspended, pods: uncounted},

		"a JobSet that runs":               {kind: JobSet(), job: `spec: {}`},
		"a suspended JobSet":               {kind: JobSet(), job: suspended, children: []string{suspended}, want: true},
		"one that has not counted a child": {kind: JobSet(), job: suspended, children: []string{complete}},
		"one that has":                     {kind: JobSet(), job: suspended + `status: {replicatedJobsStatus: [{succeeded: 1}]}`, children: []string{complete}, want: true},
	} {
		if got := c.kind.Halted(&onCluster(t, c.job)[0], onCluster(t, c.children...), c.pods); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAJobSetsChildrenLoseTheLastRunsNodes(t *testing.T) {
	set := onCluster(t, `spec: {replicatedJobs: [{name: a, template: {spec: {template: {spec: {nodeSelector: {pool: old}, tolerations: [{key: old}]}}}}}]}`)
	const child = "metadata: {labels: {jobset.sigs.k8s.io/replicatedjob-name: a}}\n" +
		"spec: {suspend: true, template: {spec: {nodeSelector: {pool: old, own: kept}, tolerations: [{key: old}, {key: own}]}}}\n"
	resets := JobSet().Resets(&set[0], onCluster(t, child+`status: {startTime: "2030-01-01T00:00:00Z"}`, child+`status: {conditions: [{type: Complete, status: "True"}]}`))
	if len(resets) != 1 || !resets[0].WriteStatus || !resets[0].WriteSpec {
		t.Fatalf("got %+v", resets)
	}
	template, err := Job().Parts(resets[0].Object)[0].PodTemplate()
	if pod := template.Spec; err != nil || len(pod.NodeSelector) != 1 || pod.NodeSelector["own"] == "" || len(pod.Tolerations) != 1 || pod.Tolerations[0].Key != "own" {
		t.Errorf("got %+v and %v", pod, err)
	}
}
