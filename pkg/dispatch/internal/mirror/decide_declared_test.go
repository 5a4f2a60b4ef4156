package mirror

import (
	"fmt"
	"strings"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/jobcases"
)

func ofShipped(name string) edit {
	return func(s *snapshot) {
		kind, errs := kinds.Declare(jobcases.Description(name))
		utilruntime.Must(errs.ToAggregate())
		s.Kind, s.job = kind, jobcases.Shipped(name)
		s.job.SetGeneration(7)
	}
}

func TestWhatADeclaredJobShows(t *testing.T) {
	rayJob := ofShipped("RayJob")
	runningWith := func(phase workload.Phase, outcome workload.Outcome, status string) edit {
		return assigned(workload.StateRunning, reporting(phase, outcome, status))
	}
	running := runningWith(workload.PhaseRunning, "", `{"jobDeploymentStatus": "Running", "observedGeneration": 2}`)
	ready := func(s *snapshot) { s.Assignment.Status.PodsReadyRun = 1 }
	for name, c := range map[string]struct {
		given         []edit
		state, status string
	}{
		"it waits":                  {[]edit{rayJob}, "Waiting Quota: It needs more.", "map[jobDeploymentStatus:Suspended message:It needs more.]"},
		"it waits, with conditions": {[]edit{ofShipped("TFJob")}, "Waiting Quota", "reason:Quota status:True type:Suspended"},
		"its pods are not ready":    {[]edit{rayJob, running}, "Starting", "jobDeploymentStatus:Running"},
		"it runs":                   {[]edit{rayJob, running, ready}, "Running", "map[jobDeploymentStatus:Running observedGeneration:7]"},
		"its pods are being stopped": {
			[]edit{rayJob, assigned(workload.StateSuspended, reporting(workload.PhaseStopping, "", `{"jobDeploymentStatus": "Suspending"}`))},
			"Stopping", "jobDeploymentStatus:Suspending",
		},
		"it has failed": {
			[]edit{rayJob, runningWith(workload.PhaseStopped, workload.OutcomeFailed, `{"jobDeploymentStatus": "Failed", "message": "It raised."}`)},
			"Failed Failed: It raised.", "map[jobDeploymentStatus:Failed message:It raised.]",
		},
		"it was deleted on its cluster": {
			[]edit{rayJob, runningWith(workload.PhaseStopped, workload.OutcomeLost, `{"jobDeploymentStatus": "Running"}`)},
			"Failed DeletedOnCluster", "jobDeploymentStatus:Failed",
		},
	} {
		p, err := decide(newSnapshot(c.given...))
		state := fmt.Sprint(p.patch.Annotations[workload.StateAnnotation], " ", p.patch.Annotations[workload.ReasonAnnotation])
		if err != nil || !strings.HasPrefix(state, c.state) || !strings.Contains(fmt.Sprint(p.status), c.status) {
			t.Errorf("%s: got %q with %v, %v", name, state, p.status, err)
		}
	}
}

func TestADeclaredJobsStatusGoesBeforeItsState(t *testing.T) {
	for name, want := range map[string]bool{workload.StateAnnotation: true, workload.ReasonAnnotation: true, workload.EndedAnnotation: true, workload.TargetAnnotation: false} {
		var p plan
		p.patch.Annotations = tenant.AnnotationChanges(nil, map[string]string{name: "changed"})
		if got := p.changesState(); got != want {
			t.Errorf("with a change of %s: got %t", name, got)
		}
	}
}
