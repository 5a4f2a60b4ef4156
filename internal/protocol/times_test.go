package protocol

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestARunThatIsReportedAnHourAfterItsStart(t *testing.T) {
	started := time.Date(2030, time.January, 15, 12, 0, 0, 0, time.UTC)
	condition := func(name, status string, after time.Duration) string {
		return fmt.Sprintf(`{"conditions": [{"type": %q, "status": %q, "lastTransitionTime": %q}]}`, name, status, started.Add(after).Format(time.RFC3339))
	}
	for name, c := range map[string]struct {
		knownOutcome, outcome workload.Outcome
		objectStatus          string
		want                  time.Duration
	}{
		"was stopped":                 {"", "", condition("Suspended", "True", time.Minute), time.Hour},
		"has just ended":              {"", workload.OutcomeSucceeded, condition("Complete", "True", time.Hour), time.Hour},
		"ended during an outage":      {"", workload.OutcomeSucceeded, condition("Complete", "True", time.Minute), time.Minute + time.Second},
		"failed, and its pods stayed": {workload.OutcomeFailed, workload.OutcomeFailed, condition("Failed", "True", time.Minute), time.Hour},
		"says only that it started":   {"", workload.OutcomeSucceeded, condition("Provisioned", "True", time.Minute), time.Hour},
		"says that it has not failed": {"", workload.OutcomeSucceeded, condition("Failed", "False", time.Minute), time.Hour},
		"ended before its start":      {"", workload.OutcomeSucceeded, condition("Complete", "True", -time.Hour), time.Hour},
		"has other conditions":        {"", workload.OutcomeSucceeded, `{"conditions": {"done": true}}`, time.Hour},
	} {
		reported := workload.AssignmentStatus{StartedRun: 1, StartedAt: new(metav1.NewMicroTime(started)), Phase: workload.PhaseRunning, Outcome: c.knownOutcome}
		next := workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseStopped, Outcome: c.outcome, ObjectStatus: &runtime.RawExtension{Raw: []byte(c.objectStatus)}}
		timed := Timed(reported, next, started.Add(time.Hour))
		if got := timed.StoppedAt.Sub(timed.StartedAt.Time); got != c.want {
			t.Errorf("%s: it lasted %s, want %s", name, got, c.want)
		}
		if again := Timed(timed, next, started.Add(2*time.Hour)); !again.StoppedAt.Equal(timed.StoppedAt) {
			t.Errorf("%s: the next report moves its stop to %s", name, again.StoppedAt)
		}
	}
}
