package e2e

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func waitForNoAssignments(t *testing.T, tenant *harness.Tenant, job client.Object) {
	t.Helper()
	harness.Eventually(t, "the Assignments of "+job.GetName()+" to go", func() error {
		if left := tenant.Assignments(t, job); len(left) > 0 {
			return fmt.Errorf("%d are left, the first %s and %s", len(left), left[0].Spec.State, left[0].Status.Phase)
		}
		return nil
	})
}

func TestRunningJobsOutliveTheHubAndTheSyncer(t *testing.T) {
	t.Parallel()
	const quickLease = "--leader-elect-lease-duration=6s"
	compute := harness.NewCompute(t, quickLease)
	syncer := compute.Join(t, harness.East(t))
	tenant := compute.NewTenant(t, "cpu=500m")
	doomed := tenant.NewNamespace(t)

	done, set := harness.Job("done"), harness.JobSet("set", harness.UntilFinished)
	changed, deleted := harness.Job("changed", harness.UntilFinished), harness.Job("deleted", harness.UntilFinished)
	tenant.Create(t, done)
	tenant.WaitForCondition(t, done, "Complete")
	tenant.Create(t, set, changed)
	doomed.Create(t, deleted)
	setPods, changedPods := tenant.WaitForRunningPods(t, set, 3), tenant.WaitForRunningPods(t, changed, 1)
	doomed.WaitForRunningPods(t, deleted, 1)

	harness.Must(t, compute.Hub.Kill())
	harness.Must(t, syncer.Stop())
	t.Run("a syncer that is stopped before it has reached kcp gives up its Lease", func(t *testing.T) {
		harness.Must(t, syncer.Link.Cut())
		harness.Must(t, syncer.Start(t.Context()))
		cluster := harness.As(syncer.Cluster.Admin).In(syncer.Namespace)
		lease := &coordinationv1.Lease{ObjectMeta: named(syncer.Namespace)}
		// By then it has seen the running pods.
		cluster.WaitFor(t, lease, "be renewed", func() bool {
			return *lease.Spec.HolderIdentity != "" && lease.Spec.RenewTime.Sub(lease.Spec.AcquireTime.Time) > time.Second
		})
		harness.Must(t, syncer.Stop())
		if cluster.Get(t, lease); *lease.Spec.HolderIdentity != "" {
			t.Errorf("%s still holds it", *lease.Spec.HolderIdentity)
		}
		harness.Must(t, syncer.Link.Heal(t.Context()))
	})
	// With the webhook down, a forbidden change gets in, and so does a wiped status.
	tenant.Edit(t, changed, func() { changed.Spec.Template.Spec.Containers[0].Image = "other" })
	tenant.Kubectl(t, "patch", "job/done", "--subresource=status", "--type=json", "--patch", `[{"op":"add","path":"/status","value":{}}]`)
	doomed.Delete(t, &corev1.Namespace{ObjectMeta: named(doomed.Namespace)})
	tenant.On("east").Delete(t, harness.Job("done"))
	waiting := harness.Job("waiting", harness.Requests("cpu=200m"))
	tenant.Create(t, waiting)
	harness.Must(t, compute.Hub.Start(t.Context()))
	harness.Must(t, syncer.Start(t.Context()))

	doomed.WaitForNoPods(t, deleted)
	waitForNoAssignments(t, doomed, deleted)
	waitUntilSays(t, tenant.Session, changed, "InSync=False", "spec.template", "immutable")
	tenant.WaitUntilPending(t, waiting, "needs 100m more cpu")
	tenant.WaitForCondition(t, done, "Complete")
	requireSamePods(t, tenant, set, setPods)
	requireSamePods(t, tenant, changed, changedPods)
	requireAbsent(t, tenant.On("east"), harness.Job("done"))

	tenant.Finish(t, set)
	tenant.WaitForCondition(t, set, "Completed")
	tenant.WaitForCondition(t, waiting, "Complete")

	t.Run("a new leader gives the free quota to the job that is first in line", func(t *testing.T) {
		harness.Must(t, compute.Hub.Stop())
		tenant := tenant.NewNamespace(t)
		var behind []client.Object
		for i := range 8 {
			job := harness.Job(fmt.Sprint("behind-", i), harness.Requests("cpu=400m"), harness.UntilFinished)
			behind = append(behind, job)
			// The Secrets make the hub's list of them the last to arrive.
			tenant.Create(t, job, &corev1.Secret{ObjectMeta: named(job.Name), Data: map[string][]byte{"ballast": make([]byte, 700<<10)}})
		}
		urgent := harness.Job("urgent", harness.Priority(newPriorityClass(t, compute, 100)), harness.Requests("cpu=400m"), harness.UntilFinished)
		tenant.Create(t, urgent)
		harness.Must(t, compute.Hub.Start(t.Context()))

		tenant.WaitUntilPending(t, behind[len(behind)-1], "ClusterQueue")
		for _, job := range behind {
			requireNotPlaced(t, tenant, job)
		}
		tenant.WaitForRunningPods(t, urgent, 1)
	})
}

func TestJobDeletedOnItsClusterFailsAndIsNotRunAgain(t *testing.T) {
	t.Parallel()
	forBothKinds(t, func(t *testing.T, kind threePods) {
		tenant := harness.Team(t, "cpu=300m")
		job := kind.build("job", harness.UntilFinished)
		tenant.Create(t, job)
		tenant.WaitForRunningPods(t, job, 3)
		cluster := tenant.On(tenant.WaitForTarget(t, job))
		cluster.Kubectl(t, "delete", kind.kind, "job", "--cascade=orphan", "--wait=false")
		waitUntilSays(t, tenant.Session, job, "Failed", "Someone deleted the job")

		// The next job needs the whole quota, and finds its name taken by an object that is not ours.
		foreign := harness.Job("next", harness.Spec(func(spec *batchv1.JobSpec) { spec.Suspend = new(true) }))
		cluster.Create(t, foreign)
		next := harness.Job("next", harness.Requests("cpu=300m"), harness.TargetSelector("region="+tenant.WaitForTarget(t, job)))
		tenant.Create(t, next)
		tenant.WaitForEvent(t, next, "Stopped", "was not created by this syncer")
		tenant.WaitForNoPods(t, job)
		tenant.Delete(t, next)
		waitForNoAssignments(t, tenant, next)
		if uid := foreign.UID; cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(foreign), foreign) != nil || foreign.UID != uid || foreign.Generation != 1 {
			t.Errorf("the object that was not ours became %v", foreign.ObjectMeta)
		}
	})
}

func TestSilentClusterKeepsItsJobsUnlessTheyFailOver(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t, "--heartbeat-timeout=20s")
	east := compute.Join(t, harness.East(t))
	tenant := compute.Self(t)
	patient := harness.Job("patient", harness.UntilFinished)
	hasty := harness.JobSet("hasty", harness.UntilFinished, harness.Annotation(workload.FailoverAfterAnnotation, "20s"))
	tenant.Create(t, patient, hasty)
	patientPods := tenant.WaitForRunningPods(t, patient, 1)
	tenant.WaitForRunningPods(t, hasty, 3)
	compute.Join(t, harness.West(t))

	harness.Must(t, east.Link.Cut())
	waitUntilSays(t, tenant.Session, patient, "InSync=False", "east is unreachable", workload.FailoverAfterAnnotation)
	for _, pod := range tenant.WaitForRunningPods(t, hasty, 6) {
		if attempt := pod.Annotations[workload.AttemptAnnotation]; attempt != map[string]string{"east": "1", "west": "2"}[pod.Cluster.Name] {
			t.Errorf("a pod on %s is of attempt %q", pod.Cluster.Name, attempt)
		}
	}
	harness.Must(t, east.Link.Heal(t.Context()))
	for _, pod := range tenant.WaitForRunningPods(t, hasty, 3) {
		if pod.Cluster.Name != "west" {
			t.Errorf("the abandoned attempt still has a pod on %s", pod.Cluster.Name)
		}
	}
	tenant.WaitFor(t, patient, "be in sync again", func() bool { return harness.Condition(patient, "InSync").Status == "" })
	requireSamePods(t, tenant, patient, patientPods)

	// Deleting a target drains it, and it goes once its jobs have.
	compute.Delete(t, compute.Target(t, "east"))
	tenant.WaitForEvent(t, patient, "StartedAfresh", "west")
	compute.WaitUntilGone(t, &workload.SyncTarget{ObjectMeta: named("east")})
	if pods := tenant.WaitForRunningPods(t, patient, 1); pods[0].Cluster.Name != "west" {
		t.Errorf("the job still runs on %s", pods[0].Cluster.Name)
	}
}
