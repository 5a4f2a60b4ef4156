package job

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/kcp"
)

func TestWhatKeepsAJobOutOfItsQueue(t *testing.T) {
	settings, token := workload.Dependency{Kind: "ConfigMap", Name: "settings"}, workload.Dependency{Kind: "Secret", Name: "token"}
	play(t, []scenario{
		{name: "nothing", want: `queue in "all"`},
		{name: "an unqueued job needs only room", given: []edit{unqueued}, want: `queue in ""`},
		{name: "no default LocalQueue", given: []edit{func(s *snapshot) { s.queues.route = nil }}, want: "wait for LocalQueueNotFound", says: "names no queue"},
		{
			name:  "the named LocalQueue is missing",
			given: []edit{written(`metadata: {labels: {kueue.x-k8s.io/queue-name: mine}}`), func(s *snapshot) { s.queues.route = nil }},
			want:  "wait for LocalQueueNotFound", says: "LocalQueue mine does not exist",
		},
		{name: "no grant", given: []edit{func(s *snapshot) { s.queues.route.Granted = false }}, want: "wait for NotGranted"},
		{name: "an inactive Workload", given: []edit{withWorkload(false)}, want: "wait for Deactivated"},
		{name: "a Workload that was inactive is being replaced", given: []edit{func(s *snapshot) { s.memory.inactive = true }}, want: "wait for Deactivated"},
		{name: "an earlier job's Workload was inactive", given: []edit{func(s *snapshot) { s.memory = memory{uid: "earlier", inactive: true} }}, want: `queue in "all"`},
		{name: "an unknown priority class", given: []edit{written(`metadata: {labels: {kueue.x-k8s.io/priority-class: low}}`)}, want: "wait for PriorityClassNotFound"},
		{name: "its owner has suspended it", given: []edit{unqueued, written(`spec: {suspend: true}`)}, want: "wait for JobSuspended"},
		{name: "the queue had suspended it", given: []edit{unqueued, written(`{metadata: {annotations: {workload.kcp.io/queued: "true"}}, spec: {suspend: true}}`)}, want: `queue in ""`},
		{
			name:  "its CronJob has only just created it",
			given: []edit{written(`metadata: {creationTimestamp: "2030-01-01T11:59:55Z", annotations: {workload.kcp.io/unrecorded: "true"}}`)},
			want:  "unseen, wake in 10s",
		},
		{name: "its CronJob does not record it", given: []edit{written(`metadata: {annotations: {workload.kcp.io/unrecorded: "true"}}`)}, want: "wait for NotRecorded"},
		{name: "its namespace is not cached", given: []edit{func(s *snapshot) { s.namespace = nil }}, want: "wait for NamespaceNotVisible"},
		{name: "a missing ConfigMap", given: []edit{needing(settings, dependencyFacts{})}, want: "wait for MissingDependency"},
		{
			name:  "a ConfigMap that a narrowed claim may hide",
			given: []edit{needing(settings, dependencyFacts{narrowing: kcp.Narrowing{Selector: "shared=yes"}})},
			want:  "wait for MissingDependency", says: "lacks the labels shared=yes",
		},
		{name: "an optional one is missing", given: []edit{needing(workload.Dependency{Kind: "Secret", Optional: true}, dependencyFacts{})}, want: `queue in "all"`},
		{name: "a token", given: []edit{needing(token, dependencyFacts{exists: true, isToken: true})}, want: "wait for ForbiddenDependency"},
		{name: "it is invalid", given: []edit{written(`spec: {parallelism: -1}`)}, want: "invalid"},
		{
			name:  "it is in jobferry's own namespace",
			given: []edit{func(s *snapshot) { s.key.Workspace, s.key.Namespace = "compute", protocol.HubNamespace }},
			want:  "invalid",
		},
		{name: "its own status is all that is left of its run", given: []edit{func(s *snapshot) { s.trace.ended = true }}, want: ""},
		{name: "its shard's caches are filling", given: []edit{func(s *snapshot) { s.sight = loading }}, want: "unseen"},
		{name: "its workspace does not answer", given: []edit{func(s *snapshot) { s.sight = unreadable }}, want: "unseen"},
		{name: "it is gone", given: []edit{deleted}, want: "forget"},
		{name: "it had run", given: []edit{deleted, hadAnAssignment}, want: "gone, wake in 2m0s"},
		{name: "long ago", given: []edit{deleted, hadAnAssignment, func(s *snapshot) { s.memory.forgetAt = now }}, want: "forget"},
	})
}

func TestPriority(t *testing.T) {
	clusters := func(s *snapshot) { s.queues.podPriorities = map[string]int32{"high": 100, "clusters": 50} }
	for name, c := range map[string]struct {
		given []edit
		want  int32
	}{
		"no class":                               {nil, 0},
		"the label":                              {[]edit{written(`metadata: {labels: {kueue.x-k8s.io/priority-class: high}}`)}, 7},
		"the provider's class of the pods' name": {[]edit{clusters, withPod(`priorityClassName: high`)}, 7},
		"the clusters' class":                    {[]edit{clusters, withPod(`priorityClassName: clusters`)}, 50},
		"a job from before the upgrade":          {[]edit{clusters, withPod(`priorityClassName: clusters`), func(s *snapshot) { s.queues.upgradedAt = now }}, 0},
		"a running job whose class has gone":     {[]edit{withPod(`priorityClassName: gone`), active, func(s *snapshot) { s.current.Spec.Admission.Priority = 9 }}, 9},
	} {
		if got := decide(newSnapshot(c.given...)).standing.Queueing.Priority; got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestWhichTargetsAJobMayGoTo(t *testing.T) {
	selecting := func(selector string) edit {
		return written(fmt.Sprintf(`metadata: {annotations: {workload.kcp.io/target-selector: %q}}`, selector))
	}
	play(t, []scenario{
		{name: "none has joined", given: []edit{func(s *snapshot) { s.placement = placementFacts{} }}, want: "wait for NoClusterFits"},
		{name: "the job's selector", given: []edit{selecting("region=west")}, want: `queue in "all", not east`, says: "target-selector of the job"},
		{name: "the job's malformed selector", given: []edit{selecting("region in")}, want: "invalid"},
		{
			name: "the namespace's malformed selector",
			given: []edit{func(s *snapshot) {
				s.namespace.Annotations = map[string]string{workload.TargetSelectorAnnotation: "region in"}
			}},
			want: "wait for InvalidTargetSelector",
		},
		{
			name: "the namespace's selector",
			given: []edit{func(s *snapshot) {
				s.namespace.Annotations = map[string]string{workload.TargetSelectorAnnotation: "region=east"}
			}},
			want: `queue in "all", not west`,
		},
		{name: "the ClusterQueue's selector", given: []edit{func(s *snapshot) { s.queues.route.ClusterQueue.TargetSelector = "region=east" }}, want: `queue in "all", not west`},
		{
			name: "a pin",
			given: []edit{func(s *snapshot) {
				s.placement.pin = pins.Pin{Target: pins.Target{Name: "west", Namespace: "kcp-syncer-west"}, By: "services/store"}
			}},
			want: `queue in "all", not east`, says: "holds services/store and is pinned to west",
		},
		{
			name:  "an object beside it has no cluster yet",
			given: []edit{func(s *snapshot) { s.placement.pin.Wait.Reason = pins.ReasonNotPinned }},
			want:  "wait for NamespaceNotPinned",
		},
		{
			name:  "Pod Security",
			given: []edit{func(s *snapshot) { s.placement.offers[0].PodRules.Level = workload.PodSecurityRestricted }},
			want:  `queue in "all", not east`, says: "violates PodSecurity",
		},
		{
			name: "a claim",
			given: []edit{func(s *snapshot) {
				s.needs.Claims = []string{"data"}
				s.placement.claims = map[string][]string{"west": {"data"}}
			}},
			want: `queue in "all", not east`, says: "has no claim data",
		},
		{
			name: "a schema that may change",
			given: []edit{func(s *snapshot) {
				s.placement.schemas[1] = fleet.Schema{Objection: "discards it", Expires: now.Add(time.Hour)}
			}},
			want: `queue in "all", not west, wake in 1h0m0s`,
		},
		{
			name:  "a setback",
			given: []edit{func(s *snapshot) { s.memory = s.memory.withSetback("east", "was busy", now.Add(time.Second)) }},
			want:  `queue in "all", not east, wake in 1s`, says: "was busy (it is tried again after a pause)",
		},
		{name: "a setback that has passed", given: []edit{func(s *snapshot) { s.memory = s.memory.withSetback("east", "was busy", now) }}, want: `queue in "all"`},
	})
}

func TestStarts(t *testing.T) {
	refusedFields := func(s *snapshot) {
		s.current.Status.Refusal = &workload.Refusal{Run: 1, Message: "no such field", DiscardedFields: []string{"spec.new"}}
	}
	later := func(s *snapshot) { s.now = now.Add(time.Minute) }
	play(t, []scenario{
		{name: "a first attempt", given: []edit{granted("east")}, want: `queue in "all", start attempt 1 run 1 on east`},
		{name: "an unqueued job", given: []edit{unqueued, granted("west")}, want: `queue in "", start attempt 1 run 1 on west`},
		{name: "its cluster has closed since its grant", given: []edit{granted("east"), func(s *snapshot) { s.placement.granted.Cordoned = true }}, want: "wake in 1ms"},
		{name: "or its queue has", given: []edit{granted("east"), func(s *snapshot) { s.placement.isQueueStopped = true }}, want: "wake in 1ms"},
		{name: "the job has changed since its grant", given: []edit{granted("east"), written(`spec: {parallelism: 3}`)}, want: `queue in "all"`},
		{name: "its trace shows erased attempts", given: []edit{func(s *snapshot) { s.trace.attempt = 4 }, granted("east")}, want: `queue in "all", start attempt 5 run 1 on east`},
		{name: "it resumes in place", given: []edit{stoppedFor("Preempted"), granted("east")}, want: `queue in "all", start attempt 1 run 2 on east`},
		{name: "it moves", given: []edit{stoppedFor("Preempted"), granted("west")}, want: `queue in "all", close east, start attempt 2 run 1 on west`, says: "PreviousTarget:(string)east"},
		{
			name:  "it follows an abandoned attempt",
			given: []edit{active, in(workload.StateAbandoned, workload.PhaseRunning), granted("east")},
			want:  `queue in "all", start attempt 2 run 1 on east`,
		},
		{name: "its pods were late", given: []edit{stoppedFor(kueue.WorkloadEvictedByPodsReadyTimeout)}, want: "wait for BackingOff, wake in 9s"},
		{name: "its pods were late a while ago", given: []edit{stoppedFor(kueue.WorkloadEvictedByPodsReadyTimeout), later}, want: `queue in "all"`, says: "Avoid:(string)east"},
		{name: "someone suspended it there", given: []edit{stoppedFor(workload.RefusalSuspended)}, want: "wait for BackingOff, wake in 9s"},
		{name: "a while ago", given: []edit{stoppedFor(workload.RefusalSuspended), later}, want: `queue in "all"`, says: "Prefer:(string)east"},
		{name: "someone changed it there", given: []edit{stoppedFor(workload.RefusalChanged)}, want: "wait for BackingOff, wake in 9s"},
		{
			name:  "it ran out of time",
			given: []edit{stoppedFor(kueue.WorkloadDeactivated), withWorkload(false), func(s *snapshot) { s.current.Spec.Stop.Cause = kueue.WorkloadMaximumExecutionTimeExceeded }},
			want:  "wait for Deactivated", says: "It was stopped. `kubectl kcp workload resume` sets its Workload's",
		},
		{name: "its cluster did not start it", given: []edit{stoppedFor(standing.ReasonRefused)}, want: `queue in "all", not east, wake in 9s`, says: "did not start it in time"},
		{name: "its cluster dropped a field", given: []edit{stoppedFor(standing.ReasonRefused), refusedFields}, want: `queue in "all", not east, wake in 9s`, says: "spec.new"},
		{
			name:  "a job that its owner has suspended stays unqueued when queueing is turned on",
			given: []edit{unqueued, stoppedFor(standing.ReasonSuspended), written(`spec: {suspend: true}`), func(s *snapshot) { s.queues.on = true }},
			want:  "wait for JobSuspended",
		},
		{
			name: "an earlier job of the name has pods",
			given: []edit{active, func(s *snapshot) {
				s.current.Spec.Source.UID = "earlier"
				s.current = nil
			}},
			want: "hold east, write Removed, wait for EarlierPodsRemain",
		},
	})
}

func TestOnlyAJobThatHasJustArrivedCanStartWithoutALiveRead(t *testing.T) {
	arrived := func(ago time.Duration) edit { return func(s *snapshot) { s.arrival.at = now.Add(-ago) } }
	for name, c := range map[string]struct {
		given                   []edit
		mayHaveRun, justArrived bool
	}{
		"it has just arrived":        {[]edit{arrived(time.Second)}, true, true},
		"it arrived a while ago":     {[]edit{arrived(time.Minute)}, true, false},
		"it was cached before":       {nil, true, false},
		"it has had an Assignment":   {[]edit{arrived(time.Second), hadAnAssignment}, true, false},
		"another hub has removed it": {[]edit{arrived(time.Second), active, in(workload.StateRemoved, workload.PhaseRemoved)}, true, false},
		"it has an Assignment":       {[]edit{stoppedFor("Preempted")}, false, false},
	} {
		start := decide(newSnapshot(append(c.given, granted("east"))...)).start
		if start.mayHaveRun != c.mayHaveRun || start.justArrived != c.justArrived {
			t.Errorf("%s: mayHaveRun is %t, and justArrived %t", name, start.mayHaveRun, start.justArrived)
		}
	}
}

func TestTheManifest(t *testing.T) {
	s := newSnapshot(
		written(`{metadata: {labels: {own: x, kueue.x-k8s.io/queue-name: default}}, spec: {ttlSecondsAfterFinished: 5}}`),
		needing(workload.Dependency{Kind: "Secret", Name: "pull"}, dependencyFacts{exists: true}),
		granted("east"),
	)
	s.needs.Accounts = map[string]*corev1.ServiceAccount{"default": {ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}}}
	s.orders.Grant.Admission.PodSets = []workload.PodSetAdmission{
		{Name: "other", NodeSelector: map[string]string{"pool": "wrong"}},
		{Name: "main", NodeSelector: map[string]string{"pool": "spot"}, Tolerations: []corev1.Toleration{{Key: "spot"}}},
	}
	a := decide(s).start.next
	manifest := string(a.Spec.Manifest.Raw)
	for _, want := range []string{`"own":"x"`, `"pool":"spot"`, `"tolerations":[{"key":"spot"}]`, `"imagePullSecrets":[{"name":"pull"}]`, `"workload.kcp.io/attempt":"1"`} {
		if !strings.Contains(manifest, want) {
			t.Errorf("no %s in %s", want, manifest)
		}
	}
	for _, unwanted := range []string{"kueue", "suspend", "ttl", "wrong", uid} {
		if strings.Contains(manifest, unwanted) {
			t.Errorf("%s travels: %s", unwanted, manifest)
		}
	}
	if a.Spec.Term != term || a.Spec.Admission.LocalQueue != "default" || len(a.Spec.Dependencies) != 1 || a.Annotations[workload.ShardAnnotation] != s.shard {
		t.Errorf("got %+v", a)
	}
}
