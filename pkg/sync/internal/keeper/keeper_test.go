package keeper

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
)

var (
	running = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	waiting = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
)

func exited(code int32) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
}

func TestWhatIsDue(t *testing.T) {
	for name, test := range map[string]struct {
		phase       corev1.PodPhase
		state, last corev1.ContainerState
		restarts    int32
		isEnding    bool
		want        string
	}{
		"it runs":                  {state: running},
		"it is being stopped":      {state: running, isEnding: true, want: "0 follow"},
		"it has succeeded":         {phase: corev1.PodSucceeded, state: exited(0), want: "0"},
		"it has failed":            {phase: corev1.PodFailed, state: exited(3), want: "0 exit=3"},
		"it was stopped":           {phase: corev1.PodFailed, state: exited(143), isEnding: true, want: "0"},
		"it was evicted":           {phase: corev1.PodFailed, state: running, want: "0"},
		"it will be restarted":     {state: exited(3), want: "0 exit=3 again"},
		"it has been restarted":    {state: running, last: exited(3), restarts: 1, want: "0 exit=3 previous"},
		"it waits to be":           {state: waiting, last: exited(3), restarts: 1, want: "1 exit=3 previous"},
		"it has crashed too often": {state: running, last: exited(3), restarts: 2, isEnding: true, want: "1 exit=3 previous, 2 follow"},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{
			Phase:                 test.phase,
			InitContainerStatuses: []corev1.ContainerStatus{{Name: "setup", State: exited(0)}},
			ContainerStatuses:     []corev1.ContainerStatus{{Name: "main", State: test.state, LastTerminationState: test.last, RestartCount: test.restarts}},
		}}
		if test.isEnding {
			pod.DeletionTimestamp = &metav1.Time{}
		}
		var got []string
		for _, r := range due(pod, test.isEnding) {
			words := fmt.Sprintf("%s/%d exit=%d previous=%t follow=%t again=%t", r.container, r.restarts, r.exitCode, r.previous, r.follow, r.mayHaveRestarted)
			got = append(got, strings.NewReplacer("main/", "", " exit=0", "", " previous=false", "", " follow=false", "", " again=false", "", "=true", "").Replace(words))
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestATailIsTheLastWholeLinesThatFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		last, whole := &tail{limit: 20}, []byte{}
		for range random.IntN(12) {
			piece := append(bytes.Repeat([]byte{'a' + byte(random.IntN(26))}, random.IntN(30)), "\n"[:random.IntN(2)]...)
			_, _ = last.Write(piece)
			whole = append(whole, piece...)
		}
		want := whole[max(0, len(whole)-last.limit):]
		for start := len(whole) - len(want); start > 0 && start < len(whole); start++ {
			if whole[start-1] == '\n' {
				want = whole[start:]
				break
			}
		}
		if got, isCut := last.end(); !bytes.Equal(got, want) || isCut != (len(whole) > last.limit) {
			t.Fatalf("of %q it keeps %q, cut: %t; want %q", whole, got, isCut, want)
		}
	}
}

func TestEachWaveOfStopsHasItsOwnLimit(t *testing.T) {
	job, now := &jobLogs{}, time.Now()
	admitted := func(phase corev1.PodPhase, s sign, at time.Time) (count int) {
		for range 2 * maxPods {
			if job.admits(&corev1.Pod{Status: corev1.PodStatus{Phase: phase}}, s, at) {
				count++
			}
		}
		return count
	}
	got := fmt.Sprint(
		admitted(corev1.PodSucceeded, sign{isFinished: true}, now), admitted(corev1.PodFailed, sign{isFinished: true}, now),
		admitted(corev1.PodRunning, sign{isEnding: true}, now), admitted(corev1.PodRunning, sign{isEnding: true}, now.Add(2*waveGap)))
	if want := fmt.Sprint(maxPods, 2*maxPods, maxPods, maxPods); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFullOutboxDropsTheOldest(t *testing.T) {
	var o outbox
	const fit = maxHeld / (history.MaxContainerLog + logOverhead)
	text := make([]byte, history.MaxContainerLog)
	for i := range fit + 3 {
		o.add(history.KeptLog{Restarts: int32(i), Text: text})
	}
	batch, _ := o.take()
	if batch[0].Restarts != 3 || len(batch)+len(o.logs) != fit || len(batch)*len(text) > maxBatch+len(text) {
		t.Errorf("a batch has %d logs from %d on, and %d are left", len(batch), batch[0].Restarts, len(o.logs))
	}
}

func TestAClusterThatHangsDelaysAStopOnlyForTheBound(t *testing.T) {
	cluster := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(cluster.Close)
	k := &Keeper{
		Assignments: assignment.NewStore(nil, ""), Pods: corev1client.NewForConfigOrDie(&rest.Config{Host: cluster.URL}), Wake: func(string) {},
		CachedPods: func(context.Context, string, string) ([]corev1.Pod, error) {
			return []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "mapped", Name: "pod"}, Spec: corev1.PodSpec{NodeName: "node"}}}, nil
		},
	}
	k.Start(t.Context())
	a := &workload.Assignment{
		Spec:   workload.AssignmentSpec{Source: workload.Source{Group: "batch", Resource: "jobs"}, State: workload.StateSuspended},
		Status: workload.AssignmentStatus{Namespace: "mapped"},
	}
	if wait := k.HoldStop(a); wait != 0 {
		t.Errorf("a stop waits %s although no hub has asked for logs", wait)
	}
	k.noteAsked()
	if wait := k.HoldStop(a); wait <= 0 || wait > MaxStopDelay {
		t.Errorf("at first a stop waits %s", wait)
	}
	k.mu.Lock()
	k.jobs[a.Name].stopSince = time.Now().Add(-MaxStopDelay)
	k.mu.Unlock()
	if wait := k.HoldStop(a); wait != 0 {
		t.Errorf("after the bound a stop waits %s more", wait)
	}
}
