package upgrade

import (
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/e2e/internal/toy"
)

// The released syncer has the resource, and the rights to it, so only its age keeps the kind's jobs from it.
func TestReleasedSyncerGetsNoJobOfADeclaredKind(t *testing.T) {
	_, current := prepare(t)
	toy.Install(t, harness.East(t))
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t), "--resources="+toy.Name)
	team := compute.NewTenantOf(t, "")
	team.WaitForKind(t, toy.Name)
	synced := toy.Rehearsal("synced", harness.UntilFinished)
	team.Create(t, synced)
	pod := team.WaitForRunningPods(t, synced, 1)[0]

	current.install(t, plugin, hub)
	compute.Plugin(t, "init", "--output-file", filepath.Join(t.TempDir(), "hub.kubeconfig"))
	harness.Must(t, compute.Hub.Stop())
	harness.Must(t, compute.Hub.Start(t.Context()))
	compute.Apply(t, toy.JobKind)
	compute.WaitForCondition(t, &workload.JobKind{ObjectMeta: metav1.ObjectMeta{Name: toy.Name}}, workload.JobKindActive)

	job := toy.Rehearsal("queued")
	team.Create(t, job)
	team.WaitForState(t, job, protocol.JobWaiting, "east has a syncer that has not read the JobKind")
	if assignments := team.Assignments(t, job); len(assignments) > 0 {
		t.Fatalf("it was sent to %s", assignments[0].Spec.Target)
	}

	current.install(t, syncer)
	compute.Join(t, harness.East(t), "--resources="+toy.Name)
	team.WaitForState(t, job, protocol.JobComplete, "")
	if now := team.RunningPods(t, synced); len(now) != 1 || now[0].UID != pod.UID {
		t.Errorf("what was synced before the kind was declared now has the pods %v", now)
	}
	team.Finish(t, synced)
	team.WaitFor(t, synced, "show its end", func() bool { return toy.Phase(synced) == toy.Done })
}
