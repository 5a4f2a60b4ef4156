package job

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

const sweep = `spec: {completions: 20, completionMode: Indexed}`

// preemptedSweep has finished 18 of its 20 indexes on east.
func preemptedSweep(s *snapshot) {
	written(sweep)(s)
	stoppedFor("Preempted")(s)
	s.current.Status.ObjectStatus = &runtime.RawExtension{Raw: []byte(`{"succeeded": 18, "failed": 1, "completedIndexes": "0-16,18"}`)}
	s.placement.offers[1].TakesResults = true
}

// neverStarted makes it the attempt that was to go on from those results.
func neverStarted(s *snapshot) {
	s.current.Spec.History.Results = s.resultsOf(s.current.Assignment)
	s.current.Status = workload.AssignmentStatus{Phase: workload.PhaseStopped}
}

func movingBy(onMove string) edit {
	return written(sweep, `metadata: {annotations: {workload.kcp.io/on-move: `+onMove+`}}`)
}

func mountingAClaim(s *snapshot) {
	s.needs.Claims = []string{"data"}
	s.placement.claims = map[string][]string{"east": {"data"}, "west": {"data"}}
}

func TestAJobWithProgressWaitsForItsCluster(t *testing.T) {
	const free, stays = `queue in "all"`, `queue in "all", not west`
	drainedIn := func(delay time.Duration) edit {
		return func(s *snapshot) { s.current.target.EvictAfter = now.Add(delay) }
	}
	toAnOldSyncer := func(s *snapshot) { s.placement.offers[1].TakesResults = false }
	later := func(s *snapshot) { s.now = now.Add(time.Minute) }
	const stay = `metadata: {annotations: {workload.kcp.io/on-move: Stay}}`
	limitedTo10m := written(sweep, stay, `metadata: {labels: {kueue.x-k8s.io/max-exec-time-seconds: "600"}}`)
	failingOverAfter5m := written(sweep, stay, `metadata: {annotations: {workload.kcp.io/failover-after: 5m}}`)
	play(t, []scenario{
		{name: "a Job can take it along", given: []edit{preemptedSweep}, want: free},
		{name: "not to an old syncer", given: []edit{preemptedSweep, toAnOldSyncer}, want: stays, says: "too old"},
		{name: "it mounts a claim", given: []edit{preemptedSweep, mountingAClaim}, want: stays, says: "lacks the progress that the job has on east"},
		{name: "and says Resume", given: []edit{preemptedSweep, mountingAClaim, movingBy("Resume")}, want: free},
		{name: "and says Restart", given: []edit{preemptedSweep, mountingAClaim, movingBy("Restart")}, want: free},
		{name: "it says Stay", given: []edit{preemptedSweep, movingBy("Stay")}, want: stays},
		{name: "its queue says Stay", given: []edit{preemptedSweep, func(s *snapshot) { s.queues.route.ClusterQueue.OnMove = "Stay" }}, want: stays},
		{name: "it has nothing to lose", given: []edit{stoppedFor("Preempted")}, want: free},
		{name: "its syncer has seen results", given: []edit{stoppedFor("Preempted"), func(s *snapshot) { s.current.Status.HasResults = true }}, want: stays},
		{name: "its pods never got ready", given: []edit{stoppedFor(kueue.WorkloadEvictedByPodsReadyTimeout), mountingAClaim, later}, want: free},
		{name: "it was given results, and has not started", given: []edit{preemptedSweep, neverStarted, toAnOldSyncer}, want: stays},
		{
			name:  "its cluster's schema is being negotiated",
			given: []edit{preemptedSweep, movingBy("Stay"), func(s *snapshot) { s.placement.schemas[0].Objection = "is pending" }},
			want:  `queue in "all", not east, not west`,
		},
		{name: "its cluster is cordoned", given: []edit{preemptedSweep, movingBy("Stay"), func(s *snapshot) { s.current.target.Cordoned = true }}, want: stays},
		{name: "its cluster is drained", given: []edit{preemptedSweep, movingBy("Stay"), drainedIn(0)}, want: free},
		{name: "it could not end before the drain", given: []edit{preemptedSweep, movingBy("Stay"), drainedIn(time.Hour)}, want: free},
		{name: "it still could, with the 9m1s that it has left", given: []edit{preemptedSweep, limitedTo10m, drainedIn(time.Hour)}, want: stays + ", wake in 50m59s"},
		{name: "its cluster is dead", given: []edit{preemptedSweep, movingBy("Stay"), func(s *snapshot) { s.current.target.Dead = true }}, want: free},
		{name: "its cluster is silent", given: []edit{preemptedSweep, movingBy("Stay"), silentFor(time.Hour)}, want: stays},
		{name: "for less than its failover-after", given: []edit{preemptedSweep, failingOverAfter5m, silentFor(time.Minute)}, want: stays + ", wake in 4m0s"},
		{name: "for longer", given: []edit{preemptedSweep, failingOverAfter5m, silentFor(time.Hour)}, want: free + ", wake in 1s"},
		{
			name:  "it may no longer use its cluster",
			given: []edit{preemptedSweep, written(sweep, `metadata: {annotations: {workload.kcp.io/on-move: Stay, workload.kcp.io/target-selector: region=west}}`)},
			want:  `queue in "all", not east`,
		},
	})
}

func TestWhatAMoveCarries(t *testing.T) {
	carried := &workload.Results{Succeeded: 18, Failed: 1, CompletedIndexes: "0-16,18"}
	for name, c := range map[string]struct {
		given edit
		want  *workload.Results
	}{
		"after a preemption":          {func(*snapshot) {}, carried},
		"after a failover":            {in(workload.StateAbandoned, workload.PhaseRunning), carried},
		"from an attempt before last": {neverStarted, carried},
		"with Restart":                {movingBy("Restart"), nil},
	} {
		got := decide(newSnapshot(preemptedSweep, c.given, granted("west"))).start.next.Spec.History.Results
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	if again := decide(newSnapshot(preemptedSweep, neverStarted, movingBy("Restart"), granted("east"))).start.next; again.Spec.History.Results != nil {
		t.Error("a job that has given its results up is still sent with them")
	}
}

func avoiding(node string) edit {
	return func(s *snapshot) {
		s.orders.Grant.Steering = &queue.Steering{PodSets: map[string]*workload.Steering{"main": {Avoid: []string{node}}}}
	}
}

// fixedJob stands for a kind whose affinity cannot change on its cluster.
type fixedJob struct{ kinds.Kind }

func (fixedJob) AffinityIsFixed() bool { return true }

func TestSteering(t *testing.T) {
	play(t, []scenario{
		{name: "a first run", given: []edit{granted("east"), avoiding("n1")}, want: `queue in "all", start attempt 1 run 1 on east`, says: "Avoid:([]string)[n1]"},
		{name: "a Job resumes with other nodes", given: []edit{preemptedSweep, granted("east"), avoiding("n2")}, want: `queue in "all", start attempt 1 run 2 on east`, says: "[n2]"},
	})
	s := newSnapshot(stoppedFor("Preempted"), granted("east"), avoiding("n2"))
	s.kind = fixedJob{s.kind}
	if !(&decision{in: s}).mustStartAnew(s.orders.Grant.Steering) || s.steeringFor(1, "main", s.orders.Grant.Steering) != nil || s.steeringFor(2, "main", s.orders.Grant.Steering) == nil {
		t.Error("a job with a fixed affinity gets new steering only as a new attempt")
	}
}

func TestABackfilledJobCannotRaiseItsLimit(t *testing.T) {
	limited := func(seconds string) edit {
		return written(`metadata: {labels: {kueue.x-k8s.io/max-exec-time-seconds: "` + seconds + `"}}`)
	}
	backfilled := func(s *snapshot) { s.current.Spec.Admission.Backfilled = true }
	play(t, []scenario{
		{name: "any other can", given: []edit{limited("60"), active, limited("600")}, want: "hold east, write Running, wake in 9m0s", says: "RunSeconds:(int32)600"},
		{name: "until its old limit", given: []edit{limited("90"), active, backfilled, limited("600")}, want: "hold east, wake in 30s"},
		{name: "after that", given: []edit{limited("60"), active, backfilled, limited("600")}, want: "hold east, write Suspended " + standing.ReasonChanged + ", wake in 9m0s"},
	})
}

func TestAStoredJobWithContradictoryTopologyAnnotationsStillQueues(t *testing.T) {
	const both = `spec: {template: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rack, kueue.x-k8s.io/podset-preferred-topology: host}}}}`
	play(t, []scenario{{name: "the strictest counts", given: []edit{written(both)}, want: `queue in "all"`, says: "Level:(string)rack"}})
}
