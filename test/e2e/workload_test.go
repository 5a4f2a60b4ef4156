package e2e

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestJobHasExactlyOneWorkload(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("job", harness.Pods(2), harness.UntilFinished)
	tenant.Create(t, job)
	pods := tenant.WaitForRunningPods(t, job, 2)
	original := tenant.Workload(t, job)
	tenant.WaitForCondition(t, original, kueue.WorkloadQuotaReserved)
	tenant.WaitForCondition(t, original, kueue.WorkloadAdmitted)
	if usage := original.Status.Admission.PodSetAssignments[0].ResourceUsage; !usage.Cpu().Equal(resource.MustParse("200m")) {
		t.Errorf("the Workload shows the usage %v, want 200m CPU", usage)
	}
	tenant.WaitForEvent(t, job, "CreatedWorkload", original.Name)
	tenant.WaitForEvent(t, job, "Started", tenant.ClusterQueue)
	local := harness.LocalQueue("default", "")
	tenant.WaitFor(t, local, "count the job and its usage", func() bool {
		usage := local.Status.FlavorsUsage
		return local.Status.AdmittedWorkloads == 1 && len(usage) == 1 && usage[0].Resources[0].Total.Equal(resource.MustParse("200m"))
	})

	tenant.Delete(t, original)
	recreated := &kueue.Workload{ObjectMeta: named(original.Name)}
	tenant.WaitFor(t, recreated, "be recreated and admitted", func() bool { return recreated.UID != original.UID && recreated.Status.Admission != nil })

	duplicate := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "duplicate", OwnerReferences: original.OwnerReferences}, Spec: original.Spec}
	tenant.Create(t, duplicate)
	tenant.WaitUntilGone(t, duplicate)
	tenant.WaitForEvent(t, job, "DeletedWorkload", "duplicate")

	// Applying a manifest again sets suspend, which on a queued job is the queue's.
	tenant.Edit(t, job, func() { job.Spec.Suspend = new(true) })
	tenant.WaitFor(t, job, "be unsuspended again", func() bool { return !*job.Spec.Suspend })
	requireSamePods(t, tenant, job, pods)

	tenant.Finish(t, job)
	if reason := tenant.WaitForCondition(t, recreated, kueue.WorkloadFinished).Reason; reason != kueue.WorkloadFinishedReasonSucceeded {
		t.Errorf("the Workload finished with the reason %s", reason)
	}
	tenant.WaitFor(t, local, "count nothing", func() bool { return local.Status.AdmittedWorkloads+local.Status.PendingWorkloads == 0 })

	// The hub keeps a finished job packed, and subscribes it to nothing.
	tenant.Delete(t, recreated)
	last := &kueue.Workload{ObjectMeta: named(original.Name)}
	tenant.WaitFor(t, last, "be recreated as finished", func() bool {
		return last.UID != recreated.UID && harness.Condition(last, kueue.WorkloadFinished).Status == metav1.ConditionTrue
	})
	disowned := last.UID
	tenant.Edit(t, last, func() { last.OwnerReferences = nil })
	tenant.WaitFor(t, last, "be replaced once it has lost its owner", func() bool {
		return last.UID != disowned && harness.Condition(last, kueue.WorkloadFinished).Status == metav1.ConditionTrue
	})
	tenant.Kubectl(t, "patch", "job", job.Name, "--subresource=status", "--type=merge", `--patch={"status": {"succeeded": 7}}`)
	tenant.WaitFor(t, job, "show its true result again", func() bool { return job.Status.Succeeded == 2 })
	tenant.Delete(t, job)
	tenant.WaitUntilGone(t, last)
}

func TestQueueNameCanChangeWhileAJobWaits(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("job", harness.Annotation(kinds.QueueNameLabel, "absent"))
	tenant.Create(t, job)
	tenant.WaitUntilPending(t, job, "LocalQueue absent does not exist")

	held := harness.LocalQueue("held", tenant.ClusterQueue)
	held.Spec.StopPolicy = new(kueue.Hold)
	tenant.Create(t, held)
	tenant.Edit(t, job, func() { job.Labels = map[string]string{kinds.QueueNameLabel: "held"} })
	tenant.WaitUntilPending(t, job, "LocalQueue held is stopped")
	tenant.WaitFor(t, held, "count the job", func() bool { return held.Status.PendingWorkloads == 1 })
	waitUntilSays(t, tenant.Session, held, "Active=False", "stopped")
	if name := tenant.Workload(t, job).Spec.QueueName; name != "held" {
		t.Errorf("the Workload is in the queue %s", name)
	}

	tenant.Edit(t, job, func() { job.Labels[kinds.QueueNameLabel] = "default" })
	tenant.WaitForCondition(t, job, "Complete")
}

func TestTenantCanStopAndResumeItsJob(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.JobSet("set", harness.UntilFinished)
	tenant.Create(t, job)
	tenant.WaitForRunningPods(t, job, 3)
	w, local := tenant.Workload(t, job), harness.LocalQueue("default", "")

	for _, way := range []struct {
		reason string
		set    func(stop bool)
	}{
		{kueue.WorkloadDeactivated, func(stop bool) { tenant.Edit(t, w, func() { w.Spec.Active = new(!stop) }) }},
		{kueue.WorkloadEvictedByLocalQueueStopped, func(stop bool) {
			tenant.Edit(t, local, func() {
				local.Spec.StopPolicy = new(map[bool]kueue.StopPolicy{true: kueue.HoldAndDrain, false: kueue.None}[stop])
			})
		}},
	} {
		way.set(true)
		tenant.WaitForNoPods(t, job)
		tenant.WaitForCondition(t, w, "QuotaReserved=False")
		if evicted := harness.Condition(w, kueue.WorkloadEvicted); evicted.Status != metav1.ConditionTrue || evicted.Reason != way.reason {
			t.Errorf("the Workload has the condition %+v, want Evicted with the reason %s", evicted, way.reason)
		}
		// A Workload that is replaced does not let the job go.
		replaced := w.UID
		tenant.Delete(t, w)
		tenant.WaitFor(t, w, "be replaced, with no quota", func() bool {
			return w.UID != replaced && harness.Condition(w, kueue.WorkloadQuotaReserved).Status == metav1.ConditionFalse
		})
		way.set(false)
		tenant.WaitForRunningPods(t, job, 3)
		tenant.WaitForCondition(t, w, "Evicted=False")
	}
}

func TestMaximumExecutionTime(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("job", harness.UntilFinished, harness.Label(kinds.MaxExecTimeLabel, "5"))
	tenant.Create(t, job)
	w := tenant.Workload(t, job)
	waitUntilSays(t, tenant.Session, w, kueue.WorkloadEvicted, "limit of 5 seconds")
	tenant.WaitUntilPending(t, job, "spec.active")
	tenant.WaitForNoPods(t, job)
	if tenant.Get(t, w); *w.Spec.Active {
		t.Error("the Workload is still active")
	}
}

func TestGrowingJobIsAdmittedAgain(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=300m")
	job := harness.Job("job", harness.Pods(3), harness.Indexed, harness.UntilFinished)
	scale := func(pods int32) {
		tenant.Edit(t, job, func() { job.Spec.Parallelism, job.Spec.Completions = &pods, &pods })
	}
	tenant.Create(t, job)
	tenant.WaitForRunningPods(t, job, 3)

	// Shrinking happens in place, and gives quota back.
	scale(2)
	kept := tenant.WaitForRunningPods(t, job, 2)
	neighbour := harness.Job("neighbour", harness.UntilFinished)
	tenant.Create(t, neighbour)
	tenant.WaitForRunningPods(t, neighbour, 1)
	requireSamePods(t, tenant, job, kept)
	// The tenant's view may lag, and would skip a state that has passed.
	shrunk := tenant.Workload(t, job)
	tenant.WaitFor(t, shrunk, "ask for 2 pods", func() bool { return shrunk.Spec.PodSets[0].Count == 2 })

	scale(3)
	tenant.WaitUntilPending(t, job, "cpu")
	if count := tenant.Workload(t, job).Spec.PodSets[0].Count; count != 3 {
		t.Errorf("the Workload asks for %d pods, want 3", count)
	}
	tenant.WaitForEvent(t, job, "DeletedWorkload", "outdated")
	if running := tenant.RunningPods(t, job); len(running) > 0 {
		t.Errorf("the grown job runs %d pods without quota", len(running))
	}
	tenant.Finish(t, neighbour)
	tenant.WaitForRunningPods(t, job, 3)
}

func TestTenantCannotAdmitItself(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=100m")
	job := harness.Job("too-big", harness.Pods(2))
	tenant.Create(t, job)
	tenant.WaitUntilPending(t, job, "cpu")

	w := tenant.Workload(t, job)
	harness.Must(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		tenant.Get(t, w)
		w.Status.Admission = &kueue.Admission{ClusterQueue: "team-a", PodSetAssignments: []kueue.PodSetAssignment{{Name: "main"}}}
		w.Status.Conditions = nil
		for _, conditionType := range []string{kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted} {
			w.Status.Conditions = append(w.Status.Conditions, metav1.Condition{Type: conditionType, Status: "True", Reason: "Forged", LastTransitionTime: metav1.Now()})
		}
		return tenant.Client.Status().Update(t.Context(), w)
	}))
	tenant.WaitFor(t, w, "lose the forged admission", func() bool { return w.Status.Admission == nil })

	tenant.Edit(t, job, func() {
		job.Spec.Suspend, job.Annotations = new(false), map[string]string{"workload.kcp.io/target": "east"}
	})
	tenant.WaitFor(t, job, "be suspended again", func() bool { return *job.Spec.Suspend && job.Annotations["workload.kcp.io/target"] == "" })
	requireNotPlaced(t, tenant, job)

	tenant.Create(t, harness.LocalQueue("theirs", "team-a"))
	trespasser := harness.Job("trespasser", harness.Queue("theirs"))
	tenant.Create(t, trespasser)
	tenant.WaitUntilPending(t, trespasser, "ClusterQueue team-a is not granted")
	requireNotPlaced(t, tenant, trespasser)
}

func TestPriorityOrdersTheQueue(t *testing.T) {
	t.Parallel()
	fleet := harness.Fleet(t)
	tenant := harness.Team(t, "cpu=100m", func(queue *kueue.ClusterQueue) { queue.Spec.StopPolicy = new(kueue.Hold) })
	class := newPriorityClass(t, fleet, 7)
	jobs := map[*batchv1.Job]int32{
		harness.Job("plain"): 0,
		harness.Job("by-pod", harness.PodSpec(func(pod *corev1.PodSpec) { pod.PriorityClassName = class })): 7,
		harness.Job("by-label", harness.Priority(newPriorityClass(t, fleet, 9)), harness.UntilFinished):     9,
	}
	var first client.Object
	for job, priority := range jobs {
		tenant.Create(t, job)
		w := tenant.Workload(t, job)
		tenant.WaitFor(t, w, "have its priority", func() bool { return *w.Spec.Priority == priority })
		if priority == 9 {
			first = job
		}
	}
	editQueue(t, tenant, func(queue *kueue.ClusterQueue) { queue.Spec.StopPolicy = nil })
	tenant.WaitForRunningPods(t, first, 1)
	for job := range jobs {
		if job != first {
			requireNotPlaced(t, tenant, job)
		}
	}
}
