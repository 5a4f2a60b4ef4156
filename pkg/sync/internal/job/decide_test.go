package job

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const complete = `{conditions: [{type: Complete, status: "True"}]}`

var (
	jobSet     = of(kinds.JobSet())
	runningPod = pod(corev1.PodRunning)
)

func TestStarting(t *testing.T) {
	confirmed := after(awaitTerm)
	newLeader := func(s *snapshot) { s.term = "3/next" }
	reordered := func(s *snapshot) { s.assignment.Generation += 2 }
	dropsParallelism := func(s *snapshot) { delete(tree.Object(s.job.Object, "spec"), "parallelism") }
	play(t, []scenario{
		{name: "the namespace comes first", want: "provide"},
		{name: "the job is created suspended", given: []edit{after(provide)}, want: "create", says: "suspend:(bool)true"},
		{name: "a staged job needs the term", given: []edit{staged}, want: "await the term"},
		{name: "then its start is recorded", given: []edit{staged, confirmed}, want: "record the start", says: "NeededPods:(map[string]int32)map[main:2]"},
		{name: "only then does it run", given: []edit{recorded}, want: "resume", says: "suspend:(bool)false"},
		{name: "a JobSet's children are tried", given: []edit{jobSet, staged}, want: "try the children"},

		{name: "a doubtful term is read before anything is created", given: []edit{newLeader}, want: "await the term"},
		{name: "a deposed leader's order is not followed", given: []edit{staged, newLeader, confirmed}, want: "Pending, wake in 1s", says: "no longer leads"},
		{name: "an obstacle that will pass", given: []edit{meets(cluster.Waitf("not yet")), confirmed}, want: "Pending, wake in 1s", says: "not yet"},
		{
			name:  "one that has lasted is looked at less often",
			given: []edit{meets(cluster.Waitf("not yet")), confirmed, func(s *snapshot) { s.memory.waitingSince = now.Add(-time.Hour) }},
			want:  "Pending, wake in 30s",
		},
		{name: "a refusal", given: []edit{meets(cluster.Refusef("never")), confirmed}, want: "Stopped, refuse run 1", says: "never"},
		{name: "a refused run is not tried again", given: []edit{func(s *snapshot) { s.status.Refusal = &workload.Refusal{Run: 1} }}, want: "Stopped, refuse run 1"},
		{name: "the cluster drops a field", given: []edit{staged, dropsParallelism, confirmed}, want: "Stopped, refuse run 1", says: "spec.parallelism"},
		{
			name:  "it would drop one from a child",
			given: []edit{jobSet, staged, after(tryChildren), confirmed, func(s *snapshot) { s.discarded = []string{"spec.successPolicy"} }},
			want:  "Stopped, refuse run 1", says: "spec.successPolicy",
		},

		{name: "a job staged for an earlier order is discarded", given: []edit{staged, reordered}, want: "delete"},
		{name: "and the start waits until it has gone", given: []edit{staged, reordered, after(deleteJob), confirmed}, want: "Pending, wake in 1s", says: "still being removed"},
		{name: "a staged job that is being deleted is not started", given: []edit{staged, deleting, confirmed}, want: "Pending, wake in 1s"},
		{name: "a later run creates nothing", given: []edit{halted(time.Hour), told(workload.StateRunning), after(provide), confirmed}, want: "record the start", says: "StartedRun:(int32)2"},
		{name: "a recorded job that is gone is never created again", given: []edit{halted(time.Hour), told(workload.StateRunning), inPhase(workload.PhaseStopped), withoutJob}, want: "Stopped, Lost"},
	})
}

func TestRunning(t *testing.T) {
	const started = `{startTime: "2030-01-01T11:00:00Z"}`
	play(t, []scenario{
		{name: "nothing happens", given: []edit{running, cached(runningPod, runningPod)}, want: "Running"},
		{name: "its status travels", given: []edit{running, cached(runningPod, runningPod), withStatus(`{active: 2, ready: 2}`)}, want: "Running", says: "PodsReadyRun:(int32)1"},
		{name: "it needs room for all the pods that it has", given: []edit{running, cached(runningPod, runningPod, runningPod, pod(corev1.PodFailed))}, want: "Running", says: "map[main:3]"},
		{name: "a malformed status", given: []edit{running, withStatus(`{active: many}`)}, want: "fail"},
		{name: "a change travels", given: []edit{running, edited}, want: "resume"},
		{name: "a change is refused", given: []edit{running, edited, meets(cluster.Refusef("no"))}, want: "Running", says: "runs on without its latest change: no"},
		{name: "its unsuspend is refused", given: []edit{recorded, meets(cluster.Refusef("no"))}, want: "suspend", says: "Refusal"},

		{name: "other nodes need a reset", given: []edit{recorded, withStatus(started), onOtherNodes}, want: "read the children"},
		{name: "which follows the read", given: []edit{recorded, withStatus(started), onOtherNodes, after(readChildren)}, want: "reset", says: "WriteStatus:(bool)true"},
		{name: "and comes before the resume", given: []edit{recorded, onOtherNodes, after(readChildren | reset)}, want: "resume", says: "pool:(string)spot"},
		{name: "so does any later run, for its deadline's sake", given: []edit{halted(time.Hour), told(workload.StateRunning), func(s *snapshot) { s.status.StartedRun = 2 }}, want: "read the children"},
		{name: "someone suspends it", given: []edit{running, func(s *snapshot) { kinds.SetSuspended(s.job, true) }}, want: "Stopping, refuse run 1, wake in 1s", says: "SuspendedOnCluster"},
	})
}

func TestStopping(t *testing.T) {
	suspendIt, settled := told(workload.StateSuspended), halted(settleTime)
	const suspendedChild, runningChild = `{spec: {suspend: true}}`, `{spec: {suspend: false}}`
	play(t, []scenario{
		{name: "a run that never began", given: []edit{suspendIt}, want: "Stopped"},
		{name: "its staged job is discarded", given: []edit{staged, suspendIt}, want: "delete"},
		{name: "a running job is suspended", given: []edit{running, suspendIt}, want: "suspend", says: "suspend:(bool)true"},
		{name: "so is one whose unsuspend may be in flight", given: []edit{recorded, suspendIt}, want: "suspend"},
		{name: "a pod's creation may be in flight", given: []edit{recorded, suspendIt, after(suspend)}, want: "Stopping, wake in 1s"},
		{name: "pods that end are watched, not polled", given: []edit{halted(time.Hour), cached(runningPod)}, want: "Stopping"},
		{name: "the cache proves nothing", given: []edit{settled}, want: "read the remains"},
		{name: "live reads do", given: []edit{settled, remains(nil)}, want: "Stopped"},
		{name: "they find a result", given: []edit{settled, remains([]corev1.Pod{pod(corev1.PodSucceeded)})}, want: "Stopped", says: "HasResults:(bool)true"},
		{name: "they find a pod", given: []edit{settled, remains([]corev1.Pod{runningPod})}, want: "Stopping, wake in 1s"},
		{name: "the controller has not seen the stop", given: []edit{halted(10 * time.Second), withStatus(`{active: 1}`), remains(nil)}, want: "Stopping, wake in 5s"},
		{name: "a child still runs", given: []edit{jobSet, settled, remains(nil, suspendedChild, runningChild)}, want: "Stopping, wake in 1s"},
		{name: "all children have halted", given: []edit{jobSet, settled, remains(nil, suspendedChild)}, want: "Stopped"},
		{name: "a stop is proved once", given: []edit{settled, inPhase(workload.PhaseStopped)}, want: "Stopped"},
		{name: "unless a pod appears", given: []edit{settled, inPhase(workload.PhaseStopped), cached(runningPod)}, want: "Stopping"},

		{name: "a job that has ended need not settle", given: []edit{running, withStatus(complete)}, want: "read the remains"},
		{name: "and is not suspended", given: []edit{running, withStatus(complete), remains(nil)}, want: "Stopped, Succeeded"},
		{name: "a result beats the order to stop", given: []edit{settled, withStatus(complete), remains(nil)}, want: "Stopped, Succeeded"},
		{
			name:  "an older status never replaces the result",
			given: []edit{running, withStatus(`{active: 2}`), remains(nil), func(s *snapshot) { s.status.Outcome = workload.OutcomeSucceeded }},
			want:  "Stopped, Succeeded", says: "ObjectStatus:(*runtime.RawExtension)<nil>",
		},
		{name: "a job that is deleted on the cluster is lost", given: []edit{running, deleting}, want: "Stopping, Lost, wake in 1s"},
		{name: "unless it had ended", given: []edit{running, withStatus(complete), deleting, remains(nil)}, want: "Stopped, Succeeded"},
	})
}

func TestRemoving(t *testing.T) {
	removeIt := told(workload.StateRemoved)
	gone := []edit{halted(settleTime), removeIt, withoutJob}
	terminating := runningPod
	terminating.DeletionTimestamp = &metav1.Time{Time: now.Add(-time.Hour)}
	play(t, []scenario{
		{name: "nothing was created", given: []edit{removeIt}, want: "Removed"},
		{name: "the job is deleted", given: []edit{running, removeIt}, want: "delete"},
		{name: "so is an abandoned one", given: []edit{running, told(workload.StateAbandoned)}, want: "delete"},
		{name: "a finalizer holds it", given: []edit{running, removeIt, deleting, after(deleteJob)}, want: "Stopping", says: "example.com/audit"},
		{name: "a stopped one holds no quota meanwhile", given: []edit{recorded, inPhase(workload.PhaseStopped), removeIt, deleting, after(deleteJob)}, want: "Stopped"},
		{name: "a stuck pod is watched, not polled", given: append(gone, cached(terminating)), want: "Stopping"},
		{name: "a pod that nobody deletes is looked for", given: append(gone, cached(runningPod)), want: "read the remains"},
		{name: "and deleted", given: append(gone, remains([]corev1.Pod{runningPod})), want: "delete the remains"},
		{name: "a child is left", given: append(gone, remains(nil, `{}`), after(deleteRemains)), want: "Stopping, wake in 1s"},
		{name: "nothing is left", given: append(gone, remains(nil), after(deleteRemains)), want: "Removed"},
		{name: "a creation arrives late", given: []edit{staged, removeIt, inPhase(workload.PhaseRemoved)}, want: "delete"},
		{name: "and has been dealt with", given: []edit{removeIt, inPhase(workload.PhaseRemoved)}, want: "Removed"},
	})
}
