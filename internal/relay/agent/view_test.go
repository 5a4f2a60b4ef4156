package agent

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

func assignmentOfJob() *workload.Assignment {
	const spec = `{"template": {"metadata": {"labels": {"team": "vision"}}, "spec": {"containers": [{"name": "main", "image": "trainer", "args": ["--fast"]}]}}}`
	return &workload.Assignment{Spec: workload.AssignmentSpec{
		Source: workload.Source{Group: "batch", Version: "v1", Resource: "jobs", Kind: "Job", Namespace: "research", Name: "train", UID: "own-uid"},
		Target: "east", SourceSpec: &runtime.RawExtension{Raw: []byte(spec)},
	}}
}

func viewIn(a *workload.Assignment, pod *corev1.Pod) *corev1.Pod {
	return viewOf(digest(pod), a, writtenIn(a).templateOf(pod))
}

// Every field of the cluster's spec and metadata is filled, so one that a later Kubernetes adds is covered too.
func TestNothingThatAClusterAddsIsShown(t *testing.T) {
	const secret = "providers-secret"
	filler := randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
		func(text *string, _ randfill.Continue) { *text = secret },
		func(*metav1.FieldsV1, randfill.Continue) {},
	)
	pod := &corev1.Pod{}
	filler.Fill(&pod.ObjectMeta)
	filler.Fill(&pod.Spec)
	pod.Name, pod.UID, pod.Spec.NodeName, pod.Labels[workload.PodSetLabel] = "train-x", "uid", "node", "main"
	pod.Spec.InitContainers[0].Name, pod.Spec.InitContainers[0].Image = "injected", "agent"
	pod.Spec.Containers[0].Name, pod.Spec.Containers[0].Image = "main", "mirror/trainer"

	view := viewIn(assignmentOfJob(), pod)
	if encoded, err := json.Marshal(view); err != nil || strings.Contains(string(encoded), secret) {
		t.Errorf("the view is %s, with %v", encoded, err)
	}
	want := corev1.Container{Name: "main", Image: "mirror/trainer", Args: []string{"--fast"}}
	if diff := cmp.Diff([]corev1.Container{want}, view.Spec.Containers); diff != "" || view.Namespace != "research" || view.Labels["team"] != "vision" {
		t.Errorf("the view has %v, and the containers (-want +got):\n%s", view.ObjectMeta, diff)
	}
}

func TestThePodsOfEachKindKeepTheLabelsThatToolsSelectBy(t *testing.T) {
	onCluster := map[string]string{
		"job-name": "child", "controller-uid": "clusters-uid", "jobset.sigs.k8s.io/jobset-name": "set", "training.kubeflow.org/replica-type": "worker",
		"notkubeflow.org/a": "b", "cost.example.com/centre": "c",
	}
	for group, want := range map[string]string{
		"batch":           "map[batch.kubernetes.io/controller-uid:uid batch.kubernetes.io/job-name:train controller-uid:uid job-name:train]",
		"jobset.x-k8s.io": "map[job-name:child jobset.sigs.k8s.io/jobset-name:set]",
		"kubeflow.org":    "map[job-name:child training.kubeflow.org/replica-type:worker]",
	} {
		if got := fmt.Sprint(operatorLabels(onCluster, workload.Source{Group: group, Name: "train", UID: "uid"})); got != want {
			t.Errorf("%s: got %s, want %s", group, got, want)
		}
	}
}

func TestOnlyAWrittenContainerCanBeEntered(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "train-x", Labels: map[string]string{workload.PodSetLabel: "main"}},
		Spec: corev1.PodSpec{
			Containers:          []corev1.Container{{Name: "injected"}, {Name: "main"}},
			EphemeralContainers: []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debugger"}}},
		},
	}
	a := assignmentOfJob()
	for asked, want := range map[string]string{"": "main", "main": "main", "injected": "", "debugger": "", "missing": ""} {
		if got, err := enterable(pod, writtenIn(a).templateOf(pod).Spec, asked); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", asked, got, err, want)
		}
	}
	if got := protocol.DefaultContainer(viewIn(a, pod)); got != "main" {
		t.Errorf("kubectl would choose %s", got)
	}
	pod.Labels[workload.PodSetLabel] = "submitter"
	if got, err := enterable(pod, writtenIn(a).templateOf(pod).Spec, "main"); err == nil {
		t.Errorf("%s can be entered in a pod that the job has no template for", got)
	}
}
