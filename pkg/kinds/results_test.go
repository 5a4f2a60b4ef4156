package kinds

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

func jobWith(t *testing.T, spec, status string) *unstructured.Unstructured {
	t.Helper()
	job := &unstructured.Unstructured{}
	const template = `template: {metadata: {labels: {controller-uid: u, workload.kcp.io/assignment: a}}, spec: {containers: [{name: main}]}}`
	if err := yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {name: job}, spec: {%s, %s}, status: {%s}}`, spec, template, status), &job.Object); err != nil {
		t.Fatal(err)
	}
	return job
}

func TestResults(t *testing.T) {
	for _, c := range []struct {
		spec, status string
		want         *workload.Results
	}{
		{"completions: 5", "active: 2", nil},
		{"completions: 5", "succeeded: 2, failed: 1", &workload.Results{Succeeded: 2, Failed: 1}},
		{"parallelism: 5", "succeeded: 2", nil},
		{
			"completions: 5, completionMode: Indexed", `succeeded: 5, failed: 2, completedIndexes: "0,2-4,7", failedIndexes: "1,5-6"`,
			&workload.Results{Succeeded: 4, Failed: 2, CompletedIndexes: "0,2-4", FailedIndexes: "1"},
		},
	} {
		job := jobWith(t, c.spec, c.status)
		if diff := cmp.Diff(c.want, Job().Carrier().Results(job, tree.Object(job.Object, "status"))); diff != "" {
			t.Errorf("%s and %s (-want +got):\n%s", c.spec, c.status, diff)
		}
	}
}

func TestHandover(t *testing.T) {
	const seen = "conditions: [{type: Suspended}]"
	results := &workload.Results{Succeeded: 2, Failed: 1, CompletedIndexes: "0,3"}
	handOver := func(status string, results *workload.Results) (*Handover, error) {
		return Job().Carrier().Handover(jobWith(t, "completions: 5000, completionMode: Indexed", status), results)
	}
	if handover, _ := handOver("", results); !cmp.Equal(handover, &Handover{}) {
		t.Errorf("before the controller has seen the job, the step is %+v", handover)
	}
	handover, _ := handOver(seen+", uncountedTerminatedPods: {}", results)
	if next, err := Job().Carrier().Handover(handover.Job, results); next != nil || err != nil {
		t.Errorf("once the status is written, the step is %+v, %v", next, err)
	}

	handover, _ = handOver(seen, results)
	var got []string
	for _, pod := range handover.StandIns {
		got = append(got, fmt.Sprint(pod.Status.Phase, pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Labels))
	}
	want := []string{"Succeeded0map[controller-uid:u]", "Succeeded3map[controller-uid:u]", "Failedmap[controller-uid:u]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("for a controller that counts pods (-want +got):\n%s", diff)
	}
	if handover, _ := handOver(seen, &workload.Results{Succeeded: 1, CompletedIndexes: "5000"}); handover != nil {
		t.Errorf("for an index that the job no longer has, the step is %+v", handover)
	}
	many := &workload.Results{Succeeded: 2001, CompletedIndexes: "0-2000"}
	if carrier := Job().Carrier(); carrier.Takes("v1.24.3-gke.1", many) || !carrier.Takes("v1.24.3", results) || !carrier.Takes("v1.25.0", many) {
		t.Error("only Kubernetes 1.24 has a limit")
	}
	if _, err := handOver(seen, many); !strings.Contains(fmt.Sprint(err), "at most 2000 pods") {
		t.Errorf("too many results give the error %v", err)
	}
}

func FuzzIndexesBelow(f *testing.F) {
	f.Add("0,2-4,7-,x,9-8", int32(4))
	f.Fuzz(func(t *testing.T, list string, limit int32) {
		kept := indexesBelow(list, limit)
		for _, last := range intervals(kept) {
			if last >= int64(limit) {
				t.Errorf("%q is not below %d", kept, limit)
			}
		}
		if again := indexesBelow(kept, limit); again != kept || countIndexes(kept) > countIndexes(list) {
			t.Errorf("%q became %q, and then %q", list, kept, again)
		}
	})
}
