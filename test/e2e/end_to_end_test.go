package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestImportedJobAPIRunsAJob(t *testing.T) {
	t.Parallel()
	compute := harness.Fleet(t)
	requireJobsImportedFromEast(t, compute)
	requireColumns(t, compute.Kubectl(t, "get", "negotiatedapiresources", "-o", "wide"), "jobs.v1.batch", map[string]string{
		"PUBLISH": "true", "API RESOURCE": "jobs", "PUBLISHED": "True",
	}, "API VERSION", "ENFORCED")

	tenant := compute.NewTenant(t, "cpu=1")
	job := runJobWithKubectl(t, tenant)
	tenant.WaitForCondition(t, tenant.Workload(t, job), kueue.WorkloadFinished)
}

func TestOneWorkspaceWithoutQueues(t *testing.T) {
	t.Parallel()
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t))
	requireJobsImportedFromEast(t, compute)
	tenant := compute.Self(t)
	runJobWithKubectl(t, tenant)

	// The job is too new to say whether it is queued, so pause asks the hub.
	job := harness.Job("paused", harness.UntilFinished)
	tenant.Create(t, job)
	requireOutput(t, "job/paused paused\n", tenant.Plugin(t, "pause", "job/paused"))
	waitUntilSays(t, tenant.Session, job, "Suspended", "The job is suspended")
	requireOutput(t, "job/paused resumed\n", tenant.Plugin(t, "resume", "job/paused"))
	tenant.WaitForRunningPods(t, job, 1)
}

func requireJobsImportedFromEast(t *testing.T, compute *harness.Compute) {
	t.Helper()
	requireColumns(t, compute.Kubectl(t, "get", "apiresourceimports", "-o", "wide"), "jobs.east.v1.batch", map[string]string{
		"LOCATION": "east", "SCHEMA UPDATE STRATEGY": "UpdatePublished", "API RESOURCE": "jobs", "COMPATIBLE": "True", "AVAILABLE": "True",
	}, "API VERSION")
}

func runJobWithKubectl(t *testing.T, tenant *harness.Tenant) *batchv1.Job {
	t.Helper()
	tenant.Kubectl(t, "create", "job", "hello", "--image=busybox", "--", "echo", "hello")
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "hello"}}
	tenant.WaitForCondition(t, job, "Complete")
	if pods := tenant.Pods(t, job); len(pods) != 1 || pods[0].Status.Phase != corev1.PodSucceeded || job.Status.Succeeded != 1 {
		t.Errorf("the job reports %d succeeded and has %d pods, want one pod that succeeded", job.Status.Succeeded, len(pods))
	}
	return job
}

// requireColumns checks cells of one row in kubectl's table, and that further columns exist.
func requireColumns(t *testing.T, table, row string, want map[string]string, present ...string) {
	t.Helper()
	header, _, _ := strings.Cut(table, "\n")
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(row) + ` .*`).FindString(table)
	cells := map[string]string{}
	for _, column := range regexp.MustCompile(`\S+( \S+)*`).FindAllStringIndex(header, -1) {
		cells[header[column[0]:column[1]]], _, _ = strings.Cut(line[min(column[0], len(line)):], "  ")
	}
	for column, value := range want {
		if cells[column] != value {
			t.Errorf("%s of %s is %q, want %q:\n%s", column, row, cells[column], value, table)
		}
	}
	for _, column := range present {
		if _, ok := cells[column]; !ok {
			t.Errorf("there is no column %s:\n%s", column, table)
		}
	}
}

func TestJobSetRunsWholeOnOneCluster(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	set := harness.JobSet("train", harness.UntilFinished)
	tenant.Create(t, set)

	target := tenant.WaitForTarget(t, set)
	for _, pod := range tenant.WaitForRunningPods(t, set, 3) {
		if pod.Cluster.Name != target {
			t.Errorf("%s runs on %s, but the JobSet says %s", pod.Name, pod.Cluster.Name, target)
		}
	}
	tenant.Finish(t, set)
	tenant.WaitForCondition(t, set, "Completed")
}

func TestFailingJobEndsFailed(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("broken", harness.ExitCode(3), harness.Requests("cpu=1"))
	tenant.Create(t, job)

	if failed := tenant.WaitForCondition(t, job, "Failed"); failed.Reason != "BackoffLimitExceeded" || job.Status.Failed != 1 {
		t.Errorf("the job failed with %s after %d pods, want BackoffLimitExceeded after one", failed.Reason, job.Status.Failed)
	}

	next := harness.Job("needs-the-same-quota", harness.Requests("cpu=1"))
	tenant.Create(t, next)
	tenant.WaitForCondition(t, next, "Complete")
}

func TestSecondJobWaitsForQuota(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	first := harness.Job("first", harness.Requests("cpu=1"), harness.UntilFinished)
	second := harness.Job("second", harness.Requests("cpu=1"))
	tenant.Create(t, first)
	tenant.WaitForRunningPods(t, first, 1)

	tenant.Create(t, second)
	tenant.WaitUntilPending(t, second, "cpu")
	tenant.WaitForCondition(t, second, "Suspended")
	if second.Spec.Suspend == nil || !*second.Spec.Suspend {
		t.Error("the waiting job does not have spec.suspend set")
	}
	if assignments, pods := tenant.Assignments(t, second), tenant.Pods(t, second); len(assignments)+len(pods) > 0 {
		t.Fatalf("the waiting job has %d Assignments and %d pods", len(assignments), len(pods))
	}

	tenant.Finish(t, first)
	tenant.WaitForCondition(t, first, "Complete")
	tenant.WaitForCondition(t, second, "Complete")
	ended := tenant.Pods(t, first)[0].Status.ContainerStatuses[0].State.Terminated.FinishedAt
	if created := tenant.Pods(t, second)[0].CreationTimestamp; created.Before(&ended) {
		t.Errorf("the second job's pod was created at %v, before the first's ended at %v", created, ended)
	}
}

func TestSameNamesInTwoWorkspaces(t *testing.T) {
	t.Parallel()
	compute := harness.Fleet(t)
	a, b := compute.NewTenant(t, "cpu=1"), compute.NewTenant(t, "cpu=1")

	// Both go to one cluster, each with its own ConfigMap and Secret of the same name.
	submit := func(tenant *harness.Tenant, exitCode int) *batchv1.Job {
		settings := metav1.ObjectMeta{Name: "settings"}
		reference := corev1.LocalObjectReference{Name: settings.Name}
		owner := map[string]string{"owner": tenant.Workspace.Path}
		job := harness.Job("same", harness.TargetSelector("region=east"), harness.UntilFinished, harness.ExitCode(exitCode),
			harness.PodSpec(func(pod *corev1.PodSpec) {
				pod.Containers[0].EnvFrom = []corev1.EnvFromSource{
					{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: reference}},
					{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: reference}},
				}
			}))
		tenant.Create(t, &corev1.ConfigMap{ObjectMeta: settings, Data: owner}, &corev1.Secret{ObjectMeta: settings, StringData: owner}, job)
		return job
	}
	jobA, jobB := submit(a, 1), submit(b, 0)

	for tenant, job := range map[*harness.Tenant]*batchv1.Job{a: jobA, b: jobB} {
		tenant.WaitForRunningPods(t, job, 1)
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}
		tenant.On("east").Get(t, configMap)
		tenant.On("east").Get(t, secret)
		if want := tenant.Workspace.Path; configMap.Data["owner"] != want || string(secret.Data["owner"]) != want {
			t.Errorf("%s runs with the ConfigMap of %q and the Secret of %q", want, configMap.Data["owner"], secret.Data["owner"])
		}
	}

	a.Finish(t, jobA)
	a.WaitForCondition(t, jobA, "Failed")
	a.Delete(t, jobA)
	a.WaitForNoPods(t, jobA)
	if running := b.RunningPods(t, jobB); len(running) != 1 {
		t.Fatalf("after the first workspace's job failed and was deleted, the second's has %d running pods", len(running))
	}
	b.Finish(t, jobB)
	b.WaitForCondition(t, jobB, "Complete")
}

func TestDeletedJobLeavesNoPod(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job, set := harness.Job("job", harness.Pods(3), harness.UntilFinished), harness.JobSet("set", harness.UntilFinished)
	finished := harness.Job("finished")
	tenant.Create(t, job, set, finished)
	tenant.WaitForRunningPods(t, job, 3)
	tenant.WaitForRunningPods(t, set, 3)
	tenant.WaitForCondition(t, finished, "Complete")

	tenant.Kubectl(t, "delete", "job/job", "jobset/set", "job/finished")

	for _, deleted := range []client.Object{job, set, finished} {
		tenant.WaitForNoPods(t, deleted)
		harness.Eventually(t, deleted.GetName()+" to leave nothing behind", func() error {
			if assignments, workloads := tenant.Assignments(t, deleted), tenant.Workloads(t, deleted); len(assignments)+len(workloads) > 0 {
				return fmt.Errorf("it has %d Assignments and %d Workloads", len(assignments), len(workloads))
			}
			return nil
		})
	}
	for target := range tenant.Compute.Syncers {
		if left := tenant.On(target).Kubectl(t, "get", "jobs,jobsets,pods", "-o", "name"); left != "" {
			t.Errorf("%s still has:\n%s", target, left)
		}
	}
}
