package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestQueuesSayWhatIsWrongWithThem(t *testing.T) {
	t.Parallel()
	fleet := harness.Fleet(t)
	for _, c := range []struct {
		edit            func(*kueue.ClusterQueue)
		condition, text string
	}{
		{func(*kueue.ClusterQueue) {}, "Open=False", "kubectl kcp workload grant"},
		{func(q *kueue.ClusterQueue) { q.Spec.NamespaceSelector = nil }, "Open=False", "namespaceSelector"},
		{func(q *kueue.ClusterQueue) { q.Spec.ResourceGroups[0].Flavors[0].Name = "absent" }, "Active=False", "absent"},
		{func(q *kueue.ClusterQueue) {
			q.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: "check"}}}
		}, "Supported=False", "admissionChecksStrategy"},
	} {
		waitUntilSays(t, fleet.Session, &kueue.ClusterQueue{ObjectMeta: named(fleet.NewQueue(t, "cpu=1", c.edit))}, c.condition, c.text)
	}

	flavor := &kueue.ResourceFlavor{ObjectMeta: named(harness.UniqueName(t)), Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{corev1.LabelOSStable: "no spaces"}}}
	fleet.Create(t, flavor)
	fleet.WaitFor(t, flavor, "name its invalid field", func() bool {
		return strings.Contains(flavor.Annotations[workload.ProblemAnnotation], "spec.nodeLabels")
	})
}

func TestFirstClusterQueueTurnsQueueingOn(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	tenant := compute.Self(t)
	compute.Join(t, harness.East(t))

	// On an unqueued job, spec.suspend is the user's.
	early := harness.Job("early", harness.UntilFinished)
	tenant.Create(t, early)
	tenant.WaitForRunningPods(t, early, 1)
	tenant.Edit(t, early, func() { early.Spec.Suspend = new(true) })
	tenant.WaitForNoPods(t, early)
	waitUntilSays(t, tenant.Session, early, "Suspended", "Set spec.suspend to false")
	tenant.Edit(t, early, func() { early.Spec.Suspend = new(false) })
	pods := tenant.WaitForRunningPods(t, early, 1)

	insistent := harness.Job("insistent", harness.Queue("absent"))
	tenant.Create(t, insistent)
	tenant.WaitUntilPending(t, insistent, "LocalQueue absent does not exist")

	queue := &kueue.ClusterQueue{ObjectMeta: named(compute.NewQueue(t, "cpu=1"))}
	compute.WaitForCondition(t, queue, "Active")
	compute.Delete(t, queue)
	late := harness.Job("late")
	tenant.Create(t, late)
	tenant.WaitUntilPending(t, late, "has no LocalQueue default")
	requireSamePods(t, tenant, early, pods)
	if workloads := tenant.Workloads(t, early); len(workloads) > 0 {
		t.Errorf("the job that was running already got %d Workloads", len(workloads))
	}

	compute.Plugin(t, "queueing", "off")
	tenant.WaitForCondition(t, late, "Complete")
	requireNotPlaced(t, tenant, insistent)
}

func TestPodsReadyTimeoutTriesAnotherTarget(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t, "--pods-ready-timeout=5s", "--manage-jobs-without-queue-name=false", "--fair-sharing")
	compute.Join(t, harness.East(t))
	compute.Join(t, harness.West(t))
	tenant := compute.NewTenant(t, "cpu=1")

	job := harness.JobSet("stuck", harness.Queue("default"), harness.Stuck("ImagePullBackOff"))
	tenant.Create(t, job)
	first := tenant.WaitForTarget(t, job)
	w := tenant.Workload(t, job)
	tenant.WaitFor(t, w, "back off", func() bool { return w.Status.RequeueState != nil })
	if reason := harness.Condition(w, kueue.WorkloadEvicted).Reason; reason != kueue.WorkloadEvictedByPodsReadyTimeout {
		t.Errorf("the job was evicted with the reason %s", reason)
	}
	tenant.WaitForEvent(t, job, "StartedAfresh", "what the job completed on "+first)
	assignments := tenant.Assignments(t, job)
	last := assignments[len(assignments)-1].Spec
	// A slow test finds a later attempt. Each avoids the cluster of the one before.
	isDueBack := last.Attempt%2 == 1
	if last.Attempt < 2 || (last.Target == first) != isDueBack || last.RunSince.Before(w.Status.RequeueState.RequeueAt) {
		t.Errorf("attempt %d went to %s at %v; the first was on %s and backed off until %v", last.Attempt, last.Target, last.RunSince, first, w.Status.RequeueState.RequeueAt)
	}

	// More than the quota, but it names no queue and the hub lets such jobs bypass it.
	bypass := harness.Job("bypass", harness.Requests("cpu=2"))
	tenant.Create(t, bypass)
	tenant.WaitForCondition(t, bypass, "Complete")
	queue := &kueue.ClusterQueue{ObjectMeta: named(tenant.ClusterQueue)}
	compute.WaitFor(t, queue, "report its fair share", func() bool { return queue.Status.FairSharing != nil })
}
