package job

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func TestARunIsGivenUpOnlyOnLastingDenials(t *testing.T) {
	lacking := func(s *snapshot) {
		running(s)
		withStatus(`{startTime: "2030-01-01T11:00:00Z"}`)(s)
		s.memory.shortage = shortage{since: now.Add(-time.Minute), nextLook: now}
	}
	answered := func(answer denial) edit {
		return func(s *snapshot) {
			s.done |= steps(readRemains | tryDue)
			s.denial = answer
		}
	}
	denied := answered(denial{message: "exceeded quota"})
	deniedFor := func(lasted time.Duration) edit {
		return func(s *snapshot) { s.memory.shortage.deniedSince = now.Add(-lasted) }
	}
	warned := func(s *snapshot) {
		s.notes.addClusterEvent(s.kind, &corev1.Event{Type: corev1.EventTypeWarning, Reason: "FailedCreate"}, now.Add(-time.Hour))
	}
	play(t, []scenario{
		{name: "it has its pods", given: []edit{lacking, cached(runningPod, runningPod), warned}, want: "Running"},
		{name: "it has lacked them for a while", given: []edit{lacking}, want: "read the remains"},
		{name: "so the syncer tries to create one", given: []edit{lacking, remains(nil)}, want: "try what is due", says: "kind:(string)Pod"},
		{name: "a warning alone is no cause", given: []edit{lacking, warned, answered(denial{})}, want: "Running, wake in 1m0s"},
		{name: "its controller has not begun", given: []edit{lacking, withStatus(`{}`)}, want: "Running, wake in 1m0s"},
		{name: "a first denial", given: []edit{lacking, denied}, want: "Running, wake in 5s", says: "lacks pods: exceeded quota"},
		{name: "one that has passed", given: []edit{lacking, deniedFor(time.Hour), answered(denial{})}, want: "Running, wake in 1m0s"},
		{name: "a pod has come since", given: []edit{lacking, deniedFor(time.Hour), cached(runningPod)}, want: "Running, wake in 5s"},
		{name: "one that lasts", given: []edit{lacking, deniedFor(shortPatience), denied}, want: "suspend", says: "exceeded quota"},
		{name: "a webhook is down", given: []edit{lacking, deniedFor(time.Minute), answered(denial{"timeout", true})}, want: "Running, wake in 5s"},
		{name: "for long", given: []edit{lacking, deniedFor(longPatience), answered(denial{"timeout", true})}, want: "suspend"},
		{name: "a run that has been whole", given: []edit{lacking, deniedFor(time.Minute), denied, func(s *snapshot) { s.status.PodsReadyRun = 1 }}, want: "Running, wake in 5s"},
	})
}

func TestWhatTheStatusSaysOfPods(t *testing.T) {
	wasReady := func(s *snapshot) { s.status.PodsReadyRun = 1 }
	pending, large, ready := pod(corev1.PodPending), runningPod, runningPod
	large.Spec.Overhead = qt.Resources("cpu=7")
	ready.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}}
	fresh := pending
	fresh.CreationTimestamp = metav1.NewTime(now)
	manyHaveSucceeded := func(s *snapshot) {
		tree.Object(s.job.Object, "spec")["completions"] = int64(100)
		withStatus(`{succeeded: 2, ready: 0}`)(s)
	}
	lookedInto := func(children ...string) edit {
		return func(s *snapshot) {
			s.memory.shortage = shortage{pods: 1, unfinished: 1, since: now.Add(-time.Minute), nextLook: now}
			remains(nil, children...)(s)
			s.done |= steps(tryDue)
		}
	}
	const child = `{metadata: {labels: {jobset.sigs.k8s.io/replicatedjob-name: main}}, spec: {template: {spec: {}}}, status: {startTime: "2030-01-01T11:00:00Z", `
	const atWork, failedForGood = child + `active: 1}}`, child + `failedIndexes: "0"}}`
	play(t, []scenario{
		{name: "one has not started", given: []edit{running, cached(runningPod, pending)}, want: "Running", says: "PodsPending"},
		{name: "a later one holds nothing up", given: []edit{running, wasReady, cached(runningPod, pending)}, want: "Running", says: "PendingPod:(*v1alpha1.PendingPod)<nil>"},
		{name: "they were ready", given: []edit{running, wasReady, cached(ready, pending)}, want: "Running", says: "PodsUnreadySince:(*v1.Time){"},
		{name: "they are again", given: []edit{running, wasReady, cached(ready, ready)}, want: "Running", says: "PodsUnreadySince:(*v1.Time)<nil>"},
		{name: "they are, though the job does not say so", given: []edit{running, cached(ready, ready)}, want: "Running", says: "PodsReadyRun:(int32)1"},
		{name: "one is yet to come", given: []edit{running, cached(ready)}, want: "Running, wake in 5s", says: "PodsReadyRun:(int32)0"},
		{
			name: "so is a child", given: []edit{of(kinds.JobSet()), running, cached(ready), lookedInto(atWork)},
			want: "Running, wake in 1m0s", says: "PodsReadyRun:(int32)0",
		},
		{
			name: "the one that is missing has failed for good", given: []edit{of(kinds.JobSet()), running, cached(ready), lookedInto(atWork, failedForGood)},
			want: "Running, wake in 1m0s", says: "PodsReadyRun:(int32)1",
		},
		{name: "later ones are on their way", given: []edit{running, manyHaveSucceeded, cached(pending, fresh)}, want: "Running, wake in 1m0s", says: "PodsUnreadySince:(*v1.Time)<nil>"},
		{name: "one of those runs", given: []edit{running, manyHaveSucceeded, cached(pending, runningPod)}, want: "Running", says: "PodsUnreadySince:(*v1.Time)<nil>"},
		{name: "none of those starts", given: []edit{running, manyHaveSucceeded, cached(pending, pending)}, want: "Running", says: "PodsUnreadySince:(*v1.Time){"},
		{name: "one is larger than its template", given: []edit{running, cached(runningPod, large)}, want: "Running", says: "value:(int64)7"},
	})
}

func TestAStuckPodHoldsOnlyItsOwnQuota(t *testing.T) {
	stuck := runningPod
	stuck.Name, stuck.Spec.NodeName, stuck.DeletionTimestamp = "job-0", "dead", &metav1.Time{Time: now.Add(-time.Minute)}
	fresh := stuck
	fresh.DeletionTimestamp = &metav1.Time{Time: now}
	another := stuck
	another.Name = "job-1"
	heldTwo := func(s *snapshot) { s.status.NeededPods = map[string]int32{"main": 2} }
	play(t, []scenario{
		{name: "it may yet go", given: []edit{halted(time.Second), heldTwo, cached(fresh)}, want: "Stopping, wake in 4s", says: "map[main:2]"},
		{name: "the cache frees nothing", given: []edit{halted(time.Minute), heldTwo, cached(stuck)}, want: "read the remains"},
		{name: "live reads do", given: []edit{halted(time.Minute), heldTwo, cached(stuck), remains([]corev1.Pod{stuck})}, want: "Stopping", says: "map[main:1]"},
		{
			name:  "unless the controller may create more",
			given: []edit{halted(time.Minute), heldTwo, withStatus(`{active: 1}`), cached(stuck), remains([]corev1.Pod{stuck})},
			want:  "Stopping, wake in 30s", says: "map[main:2]",
		},
		{name: "it is named", given: []edit{halted(time.Minute), cached(stuck)}, want: "Stopping", says: "pod job-0 on node dead should have stopped"},
		{name: "of several, always the same", given: []edit{halted(time.Minute), cached(fresh, another, stuck)}, want: "Stopping", says: "pod job-0 on node dead should have stopped at 2030-01-01T11:59:00Z"},
		{name: "its job is deleted", given: []edit{halted(time.Minute), told(workload.StateRemoved), withoutJob, cached(stuck)}, want: "Stopping", says: "kubectl delete pod job-0"},
	})
}
