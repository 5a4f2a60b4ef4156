package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

func TestWhichPodIsEntered(t *testing.T) {
	pod := func(job types.UID, index string, phase corev1.PodPhase) corev1.Pod {
		return corev1.Pod{Status: corev1.PodStatus{Phase: phase}, ObjectMeta: metav1.ObjectMeta{
			Name: string(job) + index, Annotations: map[string]string{batchv1.JobCompletionIndexAnnotation: index},
			OwnerReferences: []metav1.OwnerReference{{UID: job, Controller: new(true)}},
		}}
	}
	pods := []corev1.Pod{
		pod("other", "0", corev1.PodRunning), pod("own", "10", corev1.PodRunning), pod("own", "0", corev1.PodSucceeded),
		pod("own", "2", corev1.PodRunning), pod("own", "3", corev1.PodPending),
	}
	running := jobSummary{UID: "own", State: protocol.JobRunning, Target: "east"}
	for _, test := range []struct {
		job         jobSummary
		index, want string
	}{
		{running, "", "own2"},
		{running, "10", "own10"},
		{running, "3", "pod own3 to start"},
		{running, "0", "no such pod of job/train runs"},
		{jobSummary{UID: "new", State: protocol.JobStarting, Target: "east"}, "", "job/train to have a pod"},
		{jobSummary{UID: "new", State: protocol.JobWaiting}, "", "job/train has no pods on any cluster"},
		{jobSummary{UID: "own", State: protocol.JobComplete}, "0", "job/train has ended"},
	} {
		chosen, got, err := runningPods(jobName{kind: builtInTypes()[0], name: "train"}, test.job, pods, relay.Query{Index: test.index})
		if len(chosen) > 0 {
			got = chosen[0].Name
		} else if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestWhichKeptLinesArePrinted(t *testing.T) {
	log := func(pod, container, index, name string) history.KeptLog {
		return history.KeptLog{
			Pod: pod, PodUID: types.UID(pod), Container: container, IsDefault: container == "main", PodPlace: protocol.PodPlace{Index: index},
			Text: fmt.Appendf(nil, "2030-01-01T00:00:01Z %s1\n2030-01-01T00:00:09Z %[1]s2\n", name),
		}
	}
	logs := []history.KeptLog{log("x", "main", "0", "a"), log("x", "main", "0", "b"), log("x", "side", "0", "c"), log("y", "main", "1", "d")}
	now := time.Date(2030, 1, 1, 0, 0, 10, 0, time.UTC)
	for want, query := range map[string]relay.Query{
		"a1 a2 b1 b2 d1 d2": {},
		"a2 b2 c2 d2":       {AllContainers: true, Tail: new(int64(1))},
		"c2":                {Container: "side", Since: 5 * time.Second},
		"a1 a2":             {Previous: true},
		"d1 d2":             {Index: "1"},
		"":                  {Pod: "z"},
	} {
		var got []string
		for _, chosen := range chooseKept(logs, &query) {
			for _, line := range keptLines(chosen, &query, now) {
				got = append(got, strings.TrimSpace(string(line.Text)))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v: got %v, want %s", query, got, want)
		}
	}
}

func TestAWatchPrintsOnlyTheJobsThatHaveChanged(t *testing.T) {
	job := func(name, state string) jobSummary { return jobSummary{Name: name, UID: types.UID(name), State: state} }
	before := []jobSummary{job("same", "Running"), job("ends", "Running"), job("goes", "Waiting")}
	var got []string
	for _, changed := range changedJobs(before, []jobSummary{job("same", "Running"), job("ends", "Complete"), job("comes", "Pending")}) {
		got = append(got, changed.Name+" "+changed.State)
	}
	if want := "ends Complete, comes Pending, goes Deleted"; strings.Join(got, ", ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
