package admission

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/jobcases"
)

func TestUpdateDefaultsOnlyWhatItTouches(t *testing.T) {
	const stored = "set: {network: {subdomain: net}}\n"
	old := jobcases.Build(t, "JobSet", stored)

	job := old.DeepCopy()
	kinds.SetSuspended(job, true)
	if diff := cmp.Diff(job, submission{kind: kinds.JobSet(), job: job, old: old}.defaulted()); diff != "" {
		t.Errorf("suspending (-want +got):\n%s", diff)
	}

	job = jobcases.Build(t, "JobSet", "set: {network: {subdomain: net}, failurePolicy: {}}")
	want := jobcases.Build(t, "JobSet", "set: {network: {subdomain: net}, failurePolicy: {restartStrategy: Recreate}}")
	if diff := cmp.Diff(want, submission{kind: kinds.JobSet(), job: job, old: old}.defaulted()); diff != "" {
		t.Errorf("adding a policy (-want +got):\n%s", diff)
	}
}

func TestUpdateRepeatsNoWarning(t *testing.T) {
	old := jobcases.Build(t, "Job", "metadata: {annotations: {workload.kcp.io/old: x}}")
	job := jobcases.Build(t, "Job", "metadata: {annotations: {workload.kcp.io/old: x, workload.kcp.io/new: x}}")
	want := []string{"metadata.annotations[workload.kcp.io/new]: has no effect: jobferry has no such setting; check its spelling"}
	if diff := cmp.Diff(want, submission{kind: kinds.Job(), job: job, old: old}.newWarnings()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
