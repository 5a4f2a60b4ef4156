package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/e2e/internal/toy"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The steps share a compute workspace, and each but the last leaves the JobKind as it found it. Only east has the operator.
func TestDeclaredKind(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	cluster := harness.NewCluster(t, sandbox.ClusterOptions{Nodes: sandbox.Nodes{Count: 1}})
	toy.Install(t, cluster)
	east := compute.JoinWith(t, cluster, sandbox.SyncerOptions{Target: "east", SyncFlags: []string{"--api-import-poll-interval=2s"}})
	compute.Apply(t, toy.JobKind)
	compute.Join(t, harness.West(t))

	waitForKinds(t, compute, "west lacks the resource", "east has a syncer that may not", "rayjobs.ray.io RayJob v1 Available")
	harness.Must(t, east.SyncAgain(t.Context()))
	waitForKinds(t, compute, "Rehearsal v1 Enabled east")
	tenant := compute.NewTenant(t, "cpu=2")
	tenant.WaitForKind(t, toy.Name)

	t.Run("runs under quota", func(t *testing.T) { runsUnderQuota(t, tenant.WithQueue(t, "cpu=2", preemptsLowerPriority)) })
	t.Run("is checked", func(t *testing.T) { isCheckedAtApply(t, tenant) })
	t.Run("keeps its description", func(t *testing.T) { keepsItsDescription(t, tenant) })
	t.Run("is stopped when it grows", func(t *testing.T) { isStoppedWhenItGrows(t, tenant) })
	t.Run("outlives its JobKind", func(t *testing.T) { outlivesItsJobKind(t, tenant) })
}

func waitForKinds(t *testing.T, compute *harness.Compute, phrases ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("kinds to say %q", phrases), func() error {
		report := compute.Plugin(t, "kinds")
		words := strings.Join(strings.Fields(report), " ")
		if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(words, phrase) }) {
			return errors.New(report)
		}
		return nil
	})
}

func setField(t *testing.T, job *unstructured.Unstructured, value any, path ...string) {
	harness.Must(t, unstructured.SetNestedField(job.Object, value, path...))
}

func runsUnderQuota(t *testing.T, tenant *harness.Tenant) {
	low := toy.Rehearsal("low", harness.Pods(2), harness.Requests("cpu=1"), harness.UntilFinished, harness.SlowToStop)
	setField(t, low, "hamlet", "spec", "script")
	script := &corev1.ConfigMap{ObjectMeta: named("hamlet")}
	tenant.Create(t, script.DeepCopy(), low)
	pods := tenant.WaitForRunningPods(t, low, 2)
	tenant.WaitForState(t, low, protocol.JobRunning, "")
	tenant.On("east").Get(t, script)
	// The syncer can see the pods before it sees what their operator has written.
	tenant.WaitFor(t, low, "show its operator's phase", func() bool { return toy.Phase(low) == toy.Playing })

	waiting := toy.Rehearsal("waiting", harness.ExitCode(1))
	tenant.Create(t, waiting)
	tenant.WaitForState(t, waiting, protocol.JobWaiting, "needs 100m more cpu")
	harness.RequireMentions(t, tenant.Kubectl(t, "get", "rehearsal/waiting", "--output=jsonpath={.status.phase} {.status.note}"), toy.Paused, "more cpu")
	harness.RequireMentions(t, tenant.Plugin(t, "list"), "rehearsal/low", "Running", "rehearsal/waiting", "Waiting")
	harness.RequireMentions(t, tenant.Plugin(t, "explain", "rehearsal/waiting"), "State: Waiting", "Position: 1")
	harness.RequireMentions(t, tenant.Plugin(t, "pods", "rehearsal/low"), "ROLE", "low-actor-0", "low-actor-1")
	scriptLog(t, pods[1], "to be\n")
	requireOutput(t, "to be\n", tenant.Plugin(t, "logs", "rehearsal/low", "--role=actor", "--index=1"))
	requireOutput(t, "to be\n", tenant.Proxy(t).Kubectl(t, "logs", pods[1].Name))
	requireOutput(t, "rehearsal/waiting paused\n", tenant.Plugin(t, "pause", "rehearsal/waiting"))
	tenant.WaitForState(t, waiting, protocol.JobWaiting, "is paused")
	tenant.Plugin(t, "resume", "rehearsal/waiting")

	t.Log("A Job preempts it, once its pods are gone, and it resumes with its progress")
	pods[0].Finish(t)
	tenant.WaitForRunningPods(t, low, 1)
	high := harness.Job("high", harness.Requests("cpu=2"), harness.Priority(newPriorityClass(t, tenant.Compute, 100)), harness.UntilFinished)
	tenant.Create(t, high)
	tenant.WaitForState(t, low, protocol.JobStopping, "")
	tenant.WaitForRunningPods(t, low, 0)
	requireNotPlaced(t, tenant, high)
	tenant.Finish(t, low)
	tenant.WaitForRunningPods(t, high, 1)
	tenant.Finish(t, high)
	if resumed := tenant.WaitForRunningPods(t, low, 1); resumed[0].Name != pods[1].Name {
		t.Errorf("it resumed with %s", resumed[0].Name)
	}
	tenant.Finish(t, low)
	tenant.WaitForState(t, low, protocol.JobComplete, "")
	tenant.WaitForState(t, waiting, protocol.JobFailed, "forgot its lines")

	tenant.Delete(t, low, waiting)
	tenant.WaitForNoPods(t, low)
	tenant.On("east").WaitUntilGone(t, script)
}

func isCheckedAtApply(t *testing.T, tenant *harness.Tenant) {
	encore := toy.Rehearsal("encore")
	setField(t, encore, true, "spec", "encore")
	privileged := toy.Rehearsal("privileged", harness.PodSpec(func(pod *corev1.PodSpec) { pod.HostPID = true }))
	for job, want := range map[*unstructured.Unstructured]string{encore: "spec.encore: Forbidden: an encore adds pods", privileged: "violates PodSecurity"} {
		if err := tenant.TryCreate(t, job); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", job.GetName(), want, err)
		}
	}
}

func keepsItsDescription(t *testing.T, tenant *harness.Tenant) {
	compute := tenant.Compute
	running := toy.Rehearsal("running", harness.UntilFinished)
	tenant.Create(t, running)
	pods := tenant.WaitForRunningPods(t, running, 1)

	t.Log("An invalid JobKind holds back only its own new jobs")
	harness.RequireMentions(t, toy.Declare(t, compute, "self.phase == 'Done'", "self.phase = 'Done'").Stderr, "spec.status.succeeded", "line 1, column 12")
	later, other := toy.Rehearsal("later"), harness.Job("other")
	tenant.Create(t, later, other)
	tenant.WaitForState(t, later, protocol.JobWaiting, "KindInvalid")
	tenant.WaitForCondition(t, other, "Complete")

	t.Log("A changed one is for the jobs that start from then on")
	harness.Must(t, toy.Declare(t, compute, "'Done'", "'Never'", "'Broken'", "'Done'").Err)
	tenant.WaitForState(t, later, protocol.JobFailed, "")

	compute.Plugin(t, "kinds", "disable", "rehearsal")
	disabled := &workload.JobKind{ObjectMeta: named(toy.Name)}
	compute.WaitForCondition(t, disabled, workload.JobKindActive+"=False")
	last := toy.Rehearsal("last")
	tenant.Create(t, last)
	tenant.WaitForState(t, last, protocol.JobWaiting, "kinds enable "+toy.Name)
	requireSamePods(t, tenant, running, pods)
	tenant.Finish(t, running)
	tenant.WaitForState(t, running, protocol.JobComplete, "")

	harness.Must(t, toy.Declare(t, compute).Err)
	tenant.WaitForState(t, last, protocol.JobComplete, "")
}

func isStoppedWhenItGrows(t *testing.T, tenant *harness.Tenant) {
	job := toy.Rehearsal("growing", harness.UntilFinished)
	tenant.Create(t, job)
	tenant.WaitForRunningPods(t, job, 1)
	tenant.On("east").Kubectl(t, "patch", "rehearsal/growing", "--type=json", `--patch=[{"op": "replace", "path": "/spec/cast/0/size", "value": 3}]`)
	tenant.WaitForEvent(t, job, "Stopped", "the role actor can now have 3 pods, and was admitted with 1")
	tenant.Delete(t, job)
	tenant.WaitForNoPods(t, job)
}

func outlivesItsJobKind(t *testing.T, tenant *harness.Tenant) {
	job := toy.Rehearsal("orphan", harness.UntilFinished)
	tenant.Create(t, job)
	pods := tenant.WaitForRunningPods(t, job, 1)
	tenant.Compute.Delete(t, &workload.JobKind{ObjectMeta: named(toy.Name)})
	target := tenant.Compute.Target(t, "east")
	tenant.Compute.WaitFor(t, target, "forget the kind", func() bool {
		isImported := slices.ContainsFunc(target.Status.SyncedResources, func(synced workload.SyncedResource) bool { return synced.Resource == toy.Resource.Resource })
		return len(target.Status.JobKinds) == 0 && !isImported
	})
	requireSamePods(t, tenant, job, pods)
	tenant.Finish(t, job)
	tenant.WaitForState(t, job, protocol.JobComplete, "")
	tenant.Delete(t, job)
	tenant.WaitForNoPods(t, job)
}
