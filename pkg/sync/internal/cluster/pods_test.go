package cluster

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func trimmed(t *testing.T, document string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.Unmarshal([]byte(document), pod); err != nil {
		t.Fatal(err)
	}
	kept, err := trimPod(pod)
	if err != nil {
		t.Fatal(err)
	}
	return kept.(*corev1.Pod)
}

func TestATrimmedPodKeepsItsWholeRequest(t *testing.T) {
	pod := trimmed(t, `spec: {overhead: {cpu: 1}, initContainers: [{resources: {requests: {cpu: 5}}}], containers: [{resources: {requests: {cpu: 2}}}]}`)
	if reserved := Reserved(pod); reserved.Cpu().Value() != 6 || len(pod.Spec.Containers) > 0 {
		t.Errorf("got %v", pod.Spec)
	}
}

func TestFailureOf(t *testing.T) {
	const ours = `labels: {workload.kcp.io/assignment: job}`
	const crash = `{name: main, state: {terminated: {exitCode: 137, reason: OOMKilled}}}`
	const killed = `{name: sidecar, state: {terminated: {exitCode: 143}}}`
	const deleted = `, deletionTimestamp: "2030-01-01T00:00:00Z"`
	for name, c := range map[string]struct{ metadata, status, want string }{
		"a container fails":     {ours, `phase: Failed, containerStatuses: [` + crash + `]`, "main 137 OOMKilled"},
		"an init container":     {ours, `phase: Failed, initContainerStatuses: [` + crash + `]`, "main 137 OOMKilled"},
		"it has restarted":      {ours, `phase: Running, containerStatuses: [{name: main, lastState: {terminated: {exitCode: 1, reason: Error}}}]`, "main 1 Error"},
		"the pod is evicted":    {ours, `phase: Failed, reason: Evicted`, " 0 Evicted"},
		"it succeeds":           {ours, `phase: Succeeded, containerStatuses: [{name: main, state: {terminated: {exitCode: 0}}}]`, ""},
		"it is being stopped":   {ours + deleted, `phase: Failed, containerStatuses: [` + crash + `]`, ""},
		"its sidecar is killed": {ours, `phase: Running, initContainerStatuses: [` + killed + `]`, ""},
		"after a failure":       {ours, `phase: Failed, initContainerStatuses: [` + killed + `], containerStatuses: [` + crash + `]`, "main 137 OOMKilled"},
		"a node is drained": {
			ours + deleted, `phase: Running, conditions: [{type: DisruptionTarget, status: "True", reason: EvictionByEvictionAPI}], containerStatuses: [` + crash + `]`,
			" 0 EvictionByEvictionAPI",
		},
	} {
		var got string
		if failure := FailureOf(trimmed(t, fmt.Sprintf("metadata: {%s}\nspec: {initContainers: [{name: sidecar, restartPolicy: Always}]}\nstatus: {%s}", c.metadata, c.status))); failure != nil {
			got = fmt.Sprintf("%s %d %s", failure.Container, failure.ExitCode, failure.Reason)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAContainerThatHasEndedLeavesItsPodReady(t *testing.T) {
	const ready, unready = `{ready: true}`, `{ready: false}`
	const done, crashed = `{state: {terminated: {exitCode: 0}}}`, `{state: {terminated: {exitCode: 1}}}`
	for name, c := range map[string]struct {
		restartPolicy, first, second string
		want                         bool
	}{
		"one has succeeded":          {"OnFailure", done, ready, true},
		"the other is not ready":     {"Never", done, unready, false},
		"one has failed for good":    {"Never", crashed, ready, true},
		"one will be restarted":      {"OnFailure", crashed, ready, false},
		"a readiness gate is closed": {"Never", ready, ready, false},
	} {
		pod := trimmed(t, fmt.Sprintf("metadata: {labels: {workload.kcp.io/assignment: job}}\nspec: {restartPolicy: %s}\n"+
			"status: {phase: Running, containerStatuses: [%s, %s]}", c.restartPolicy, c.first, c.second))
		if got := Ready(pod); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhyPending(t *testing.T) {
	const creating = `phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]`
	for want, statuses := range map[string][]string{
		"":              {`phase: Running`},
		"PodsPending":   {`phase: Running`, creating},
		"Unschedulable": {creating, `phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`},
		"ErrImagePull":  {creating, `phase: Pending, initContainerStatuses: [{name: fetch, state: {waiting: {reason: ErrImagePull}}}]`},
	} {
		var pods []corev1.Pod
		for _, status := range statuses {
			pods = append(pods, *trimmed(t, "metadata: {labels: {workload.kcp.io/assignment: job}}\nstatus: {"+status+"}"))
		}
		if got := ptr.Deref(WhyPending(pods), workload.PendingPod{}); got.Reason != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}
