package job

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
)

func TestWhatStopsARun(t *testing.T) {
	const limited = `metadata: {labels: {kueue.x-k8s.io/max-exec-time-seconds: "%d"}}`
	drainIn := func(delay time.Duration) edit {
		return func(s *snapshot) { s.current.target.EvictAfter = now.Add(delay) }
	}
	play(t, []scenario{
		{name: "nothing", given: []edit{active}, want: "hold east"},
		{name: "nothing yet", given: []edit{starting}, want: "hold east, wake in 2m0s"},
		{name: "a preemption", given: []edit{active, preemptedNow}, want: "hold east, write Suspended Preempted", says: "ExecutionSeconds:(int32)60"},
		{
			name:  "a refusal",
			given: []edit{active, func(s *snapshot) { s.current.Status.Refusal = &workload.Refusal{Run: 1, Message: "no"} }},
			want:  "hold east, write Suspended RefusedByCluster", says: "Setbacks:(int32)1",
		},
		{
			name: "someone suspends it on its cluster",
			given: []edit{active, func(s *snapshot) {
				s.current.Status.Refusal = &workload.Refusal{Run: 1, Reason: workload.RefusalSuspended}
			}},
			want: "hold east, write Suspended SuspendedOnCluster",
		},
		{
			name: "someone changes it there",
			given: []edit{active, func(s *snapshot) {
				s.current.Status.Refusal = &workload.Refusal{Run: 1, Reason: workload.RefusalChanged, Message: "it has grown"}
			}},
			want: "hold east, write Suspended " + workload.RefusalChanged, says: "no longer what was admitted: it has grown",
		},
		{name: "a refusal of an earlier run", given: []edit{active, func(s *snapshot) { s.current.Status.Refusal = &workload.Refusal{} }}, want: "hold east"},
		{name: "a drain", given: []edit{active, drainIn(0)}, want: "hold east, write Suspended ClusterDrained"},
		{name: "a drain to come", given: []edit{active, drainIn(time.Hour)}, want: "hold east, wake in 1h0m0s"},
		{name: "a deleted Assignment", given: []edit{active, func(s *snapshot) { s.current.DeletionTimestamp = &metav1.Time{} }}, want: "hold east, write Suspended AssignmentDeleted"},
		{name: "a new leader, before the start", given: []edit{starting, func(s *snapshot) { s.options.Term = "3/next" }}, want: "hold east, write Suspended Withdrawn"},
		{name: "a new leader, after the start", given: []edit{active, func(s *snapshot) { s.options.Term = "3/next" }}, want: "hold east"},
		{name: "silence before the start", given: []edit{starting, silentFor(time.Minute)}, want: "hold east, write Suspended Withdrawn, notice ClusterUnreachable"},
		{
			name:  "a dependency that goes before the start",
			given: []edit{starting, needing(workload.Dependency{Kind: "Secret"}, dependencyFacts{})},
			want:  "hold east, write Suspended Withdrawn, wait for MissingDependency",
		},
		{name: "a start that takes too long", given: []edit{starting, func(s *snapshot) { s.now = now.Add(startTimeout) }}, want: "hold east, write Suspended RefusedByCluster"},
		{name: "its owner suspends an unqueued job", given: []edit{unqueued, active, written(`spec: {suspend: true}`)}, want: "hold east, write Suspended JobSuspended"},
		{name: "its owner suspends a queued job", given: []edit{active, written(`spec: {suspend: true}`)}, want: "hold east"},
		{name: "a deactivated Workload", given: []edit{active, withWorkload(false)}, want: "hold east, write Suspended Deactivated"},
		{name: "time is left", given: []edit{written(fmt.Sprintf(limited, 90)), active}, want: "hold east, wake in 30s"},
		{name: "time is up", given: []edit{written(fmt.Sprintf(limited, 60)), active, withWorkload(true)}, want: "hold east, deactivate"},
		{
			name:  "time is up, and the Workload is deactivated",
			given: []edit{active, written(fmt.Sprintf(limited, 60)), withWorkload(false)},
			want:  "hold east, write Suspended Deactivated", says: "ExecutionSeconds:(int32)0",
		},
		{name: "a drained LocalQueue", given: []edit{active, func(s *snapshot) { s.queues.route.StopPolicy = kueue.HoldAndDrain }}, want: "hold east, write Suspended LocalQueueStopped"},
		{name: "a held LocalQueue", given: []edit{active, func(s *snapshot) { s.queues.route.StopPolicy = kueue.Hold }}, want: "hold east"},
		{
			name:  "a drained ClusterQueue",
			given: []edit{active, func(s *snapshot) { s.current.clusterQueue = &settings.Queue{Draining: true} }},
			want:  "hold east, write Suspended ClusterQueueStopped",
		},
		{name: "it now names a queue", given: []edit{unqueued, active, written(`metadata: {labels: {kueue.x-k8s.io/queue-name: mine}}`)}, want: "hold east, write Suspended JobChanged"},
		{name: "it has grown", given: []edit{active, written(`spec: {parallelism: 3}`)}, want: "hold east, write Suspended JobChanged"},
		{name: "a preemption while its workspace does not answer", given: []edit{active, preemptedNow, func(s *snapshot) { s.sight = unreadable }}, want: "hold east, write Suspended Preempted, unseen"},
		{name: "a drain while its caches fill", given: []edit{active, drainIn(0), func(s *snapshot) { s.sight = loading }}, want: "hold east, write Suspended ClusterDrained, unseen"},
		{name: "its workspace does not answer", given: []edit{active, func(s *snapshot) { s.sight, s.request, s.current = unreadable, nil, nil }}, want: "hold east, unseen"},
	})
}

func TestChangesToARunningJob(t *testing.T) {
	misfit := func(s *snapshot) { s.schema.Objection = "does not know it" }
	play(t, []scenario{
		{name: "a dependency cannot travel", given: []edit{active, func(s *snapshot) { s.undelivered = "it is a token" }}, want: "hold east, notice ChangeRefused", says: "it is a token"},
		{name: "it shrinks", given: []edit{active, written(`spec: {parallelism: 1}`)}, want: "hold east, write Running"},
		{name: "an unqueued job grows", given: []edit{unqueued, active, written(`spec: {parallelism: 3}`)}, want: "hold east, write Running"},
		{name: "its priority", given: []edit{active, written(`metadata: {labels: {kueue.x-k8s.io/priority-class: high}}`)}, want: "hold east, write Running", says: "Priority:(int32)7"},
		{name: "a field that cannot change", given: []edit{active, written(`spec: {completionMode: Indexed, completions: 2}`)}, want: "hold east, notice ChangeRefused"},
		{name: "its spread", given: []edit{active, written(`metadata: {annotations: {workload.kcp.io/one-pod-per: zone}}`)}, want: "hold east, notice ChangeRefused", says: "affinity"},
		{name: "its queue", given: []edit{active, written(`metadata: {labels: {kueue.x-k8s.io/queue-name: other}}`)}, want: "hold east, notice ChangeRefused", says: "stays in LocalQueue default"},
		{name: "its cluster cannot take the change", given: []edit{active, written(`spec: {parallelism: 1}`), misfit}, want: "hold east, notice ChangeRefused", says: "east does not know it"},
		{name: "its cluster's schema is being negotiated", given: []edit{active, misfit}, want: "hold east"},
		{
			name:  "it keeps a pull secret that its account no longer names",
			given: []edit{needing(workload.Dependency{Kind: "Secret", Name: "pull"}, dependencyFacts{exists: true}), active, func(s *snapshot) { s.needs = assign.Needs{} }},
			want:  "hold east",
		},
		{name: "its Assignment has lost the spec", given: []edit{active, func(s *snapshot) { s.current.Spec.SourceSpec = nil }, written()}, want: "hold east, invalid"},
		{name: "its cluster reports an error", given: []edit{active, func(s *snapshot) { s.current.Status.Message = "it is stuck" }}, want: "hold east, notice ClusterError"},
	})
}

func TestWhenAnAttemptIsAbandoned(t *testing.T) {
	failsOver := written(`metadata: {annotations: {workload.kcp.io/failover-after: 5m}}`)
	const abandoned = "hold east, write Abandoned ClusterLost"
	play(t, []scenario{
		{name: "not by default", given: []edit{active, silentFor(24 * time.Hour)}, want: "hold east, notice ClusterUnreachable"},
		{name: "not yet", given: []edit{active, failsOver, silentFor(time.Minute)}, want: "hold east, notice ClusterUnreachable, wake in 4m0s"},
		{name: "after the job's patience", given: []edit{active, failsOver, silentFor(5 * time.Minute)}, want: abandoned},
		{
			name:  "after the queue's",
			given: []edit{active, silentFor(time.Minute), func(s *snapshot) { s.current.clusterQueue = &settings.Queue{FailoverAfter: "1m"} }},
			want:  abandoned,
		},
		{
			name:  "never from a pinned namespace",
			given: []edit{active, failsOver, silentFor(time.Hour), func(s *snapshot) { s.current.pin.By = "services/store" }},
			want:  "hold east, notice ClusterUnreachable", says: "pinned there by services/store",
		},
		{name: "when its cluster is declared dead", given: []edit{active, func(s *snapshot) { s.current.target.Dead = true }}, want: abandoned},
		{name: "when kcp says that its target is gone", given: []edit{active, func(s *snapshot) { s.current.target, s.current.targetIsGone = nil, true }}, want: abandoned},
		{name: "not when only the cache lacks its target", given: []edit{active, func(s *snapshot) { s.current.target, s.current.leaving = nil, true }}, want: "hold east"},
		{name: "even if its job is gone", given: []edit{active, func(s *snapshot) { s.current.target.Dead = true }, deleted}, want: abandoned + ", gone"},
	})
}

func TestWhenAnAssignmentIsRemovedAndErased(t *testing.T) {
	removed := in(workload.StateRemoved, workload.PhaseRemoved)
	leaving := func(s *snapshot) { s.current.leaving = true }
	duplicate := func(s *snapshot) {
		late := s.current.DeepCopy()
		late.Namespace, late.Spec.Target, late.Spec.Term, late.Status = "kcp-syncer-west", "west", "1/deposed", workload.AssignmentStatus{}
		s.attempts = append(s.attempts, &attempt{Assignment: late, target: target("west")})
	}
	play(t, []scenario{
		{name: "a finished one lasts, and needs no record", given: []edit{finished}, want: "forget"},
		{name: "unless a copy of its creation may be on its way", given: []edit{finished, func(s *snapshot) { s.memory.fencedUntil = now.Add(time.Minute) }}, want: ""},
		{name: "a finished one that the provider has deleted lasts", given: []edit{finished, func(s *snapshot) { s.current.DeletionTimestamp = &metav1.Time{} }}, want: "forget"},
		{name: "its job is deleted", given: []edit{active, deleted}, want: "hold east, write Removed, gone"},
		{name: "its pods remain", given: []edit{active, in(workload.StateRemoved, workload.PhaseStopping), deleted}, want: "hold east, gone"},
		{name: "its object remains", given: []edit{active, in(workload.StateRemoved, workload.PhaseStopped), deleted}, want: "gone"},
		{name: "nothing remains", given: []edit{active, removed, deleted}, want: "erase, gone"},
		{name: "a copy of its creation may be on its way", given: []edit{active, removed, deleted, func(s *snapshot) { s.memory.fencedUntil = now.Add(time.Minute) }}, want: "gone, wake in 1m0s"},
		{name: "or of a later leader's", given: []edit{active, removed, deleted, func(s *snapshot) { s.options.Term = "1/deposed" }}, want: "gone, wake in 2m0s"},
		{name: "its target is leaving", given: []edit{finished, leaving}, want: "write Removed"},
		{name: "it is the only proof of a result", given: []edit{finished, removed}, want: ""},
		{name: "the job shows that result", given: []edit{finished, removed, func(s *snapshot) { s.trace.ended = true }}, want: "erase"},
		{name: "a stopped one whose target is leaving", given: []edit{stoppedFor(standing.ReasonDrained), leaving}, want: "write Removed"},
		{name: "its job queues again", given: []edit{active, removed}, want: `queue in "all", erase`},
		{name: "a deposed leader's is charged until it is removed", given: []edit{active, duplicate}, want: "hold east, hold west, write Removed"},
	})
}

func TestTheStartOfARunIsTimedOnce(t *testing.T) {
	s := newSnapshot(active, func(s *snapshot) { s.memory.admittedAt = now.Add(-time.Second) })
	first := decide(s)
	s.memory = first.memory
	if second := decide(s); ptr.Deref(first.startedAfter, 0) != time.Second || second.startedAfter != nil {
		t.Errorf("got %v and then %v", first.startedAfter, second.startedAfter)
	}
}

func TestARunHoldsOnlyThePodsThatItStillNeeds(t *testing.T) {
	s := newSnapshot(active, func(s *snapshot) { s.current.Status.NeededPods = map[string]int32{"main": 1} })
	held := decide(s).wishes.Hold[0]
	if pods, charged := held.Job.PodSets[0].Count, held.Reservation.Admission.PodSets[0].Count; pods != 1 || charged != 1 {
		t.Errorf("it has room for %d pods, and quota for %d", pods, charged)
	}
}
