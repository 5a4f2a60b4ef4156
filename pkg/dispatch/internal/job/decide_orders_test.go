package job

import (
	"testing"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
)

// orderedBy is the provider's order to requeue a run of the first attempt, or with 0 to end the job.
func orderedBy(run int32) edit {
	return func(s *snapshot) {
		s.stop = &workload.JobStopSpec{Job: workload.Source{UID: uid}, Reason: "idle"}
		if run > 0 {
			s.stop.Requeue = &workload.RunReference{Attempt: 1, Run: run}
		}
		if s.current != nil {
			s.current.stop = s.stop
		}
	}
}

func TestTheProvidersOrders(t *testing.T) {
	ended, wasStopped := orderedBy(0), stoppedFor(standing.ReasonStopped)
	play(t, []scenario{
		{name: "a job that runs", given: []edit{active, ended}, want: "hold east, write Suspended StoppedByProvider", says: "for good: “idle”"},
		{name: "one that is being preempted too", given: []edit{active, preemptedNow, ended}, want: "hold east, write Suspended StoppedByProvider"},
		{
			name:  "one whose workspace does not answer",
			given: []edit{active, ended, func(s *snapshot) { s.sight, s.request, s.stop = unreadable, nil, nil }},
			want:  "hold east, write Suspended StoppedByProvider, unseen",
		},
		{name: "its pods are stopping", given: []edit{wasStopped, in(workload.StateSuspended, workload.PhaseStopping), ended}, want: "hold east"},
		{name: "they are gone", given: []edit{wasStopped, ended}, want: "stopped"},
		{name: "a job that waits", given: []edit{ended}, want: "stopped"},
		{name: "one that was just admitted", given: []edit{granted("east"), ended}, want: "stopped"},
		{name: "its owner writes another result", given: []edit{ended, func(s *snapshot) { s.trace.ended = true }}, want: "stopped"},
		{name: "its owner takes it out of its queue", given: []edit{wasStopped, unqueued, written(`spec: {suspend: false}`), ended}, want: "stopped"},
		{name: "it succeeded first", given: []edit{finished, ended}, want: "forget"},

		{name: "a run is requeued", given: []edit{active, orderedBy(1)}, want: "hold east, write Suspended RequeuedByProvider"},
		{name: "it then waits", given: []edit{stoppedFor(standing.ReasonRequeued), orderedBy(1)}, want: `queue in "all"`},
		{name: "another run is left alone", given: []edit{active, orderedBy(2)}, want: "hold east"},
	})
}

func TestAStopNamesItsPreemptorByAHash(t *testing.T) {
	s := newSnapshot(active, preemptedNow)
	s.orders.Preempted[s.key.ID(uid)].By = s.key.ID("other")
	if got, want := decide(s).writes[0].Spec.Stop.PreemptedBy, protocol.JobID("team", "other"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAStandingHasWhatThePodsHoldNow(t *testing.T) {
	onePodLeft := func(s *snapshot) { s.current.Status.NeededPods = map[string]int32{"main": 1} }
	for want, given := range map[string][]edit{"2": nil, "1": {active, onePodLeft}} {
		if got := decide(newSnapshot(given...)).standing.Requests; got.Cpu().String() != want {
			t.Errorf("got %v, want %s cores", got, want)
		}
	}
}
