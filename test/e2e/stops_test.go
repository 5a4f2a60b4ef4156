package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

var hasAnHour = harness.Spec(func(spec *batchv1.JobSpec) { spec.ActiveDeadlineSeconds = new(int64(3600)) })

// checkStoppedTimeDoesNotCount takes a job of three pods that has an hour, and stops it for what its cluster takes to be years.
func checkStoppedTimeDoesNotCount(t *testing.T, tenant *harness.Tenant, job client.Object, setStopped func(bool)) {
	t.Helper()
	tenant.Create(t, job)
	tenant.WaitForRunningPods(t, job, 3)
	cluster := tenant.On(tenant.WaitForTarget(t, job))
	setStopped(true)
	harness.Eventually(t, "the run to stop", func() error {
		return trueOr(tenant.Assignments(t, job)[0].Status.Phase == workload.PhaseStopped, "it has not")
	})
	var jobs batchv1.JobList
	cluster.List(t, &jobs)
	for _, stopped := range jobs.Items {
		cluster.Kubectl(t, "patch", "job", stopped.Name, "--subresource=status", "--type=merge", `--patch={"status":{"startTime":"2020-01-01T00:00:00Z"}}`)
	}
	setStopped(false)
	tenant.WaitForRunningPods(t, job, 3)
	tenant.Finish(t, job)
	harness.Eventually(t, "the job to end", func() error { return trueOr(tenant.Assignments(t, job)[0].Status.Outcome != "", "it has not") })
	if a := tenant.Assignments(t, job)[0]; a.Status.Outcome != workload.OutcomeSucceeded {
		t.Errorf("the job has ended with %s", a.Status.ObjectStatus.Raw)
	}
}

func TestTimeSpentStoppedDoesNotCountTowardsADeadline(t *testing.T) {
	t.Parallel()
	forBothKinds(t, func(t *testing.T, kind threePods) {
		tenant, job := harness.Team(t, "cpu=1"), kind.build("job", hasAnHour, harness.UntilFinished)
		checkStoppedTimeDoesNotCount(t, tenant, job, func(stopped bool) {
			w := tenant.Workload(t, job)
			tenant.Edit(t, w, func() { w.Spec.Active = new(!stopped) })
		})
	})
}

func TestJobSuspendedOnItsClusterQueuesAgain(t *testing.T) {
	t.Parallel()
	forBothKinds(t, func(t *testing.T, kind threePods) {
		tenant, job := harness.Team(t, "cpu=300m"), kind.build("job", harness.UntilFinished)
		tenant.Create(t, job)
		tenant.WaitForRunningPods(t, job, 3)
		next := harness.Job("next", harness.Requests("cpu=300m"))
		tenant.Create(t, next)
		target := tenant.WaitForTarget(t, job)
		tenant.On(target).Kubectl(t, "patch", kind.kind, "job", "--type=merge", `--patch={"spec":{"suspend":true}}`)

		tenant.WaitForEvent(t, job, "Stopped", "Someone suspended the job on cluster "+target)
		tenant.WaitForCondition(t, next, "Complete")
		tenant.WaitForRunningPods(t, job, 3)
	})
}

func TestFailedIndexesReturnTheirQuota(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=300m")
	job := harness.Job("job", harness.Pods(3), harness.Indexed, harness.RunFor("0s,0s,1h"), harness.PodAnnotation(sandbox.ExitCodeAnnotation, "1,1,0"),
		harness.Spec(func(spec *batchv1.JobSpec) { spec.BackoffLimit, spec.BackoffLimitPerIndex = nil, new(int32(0)) }))
	tenant.Create(t, job)
	tenant.WaitFor(t, job, "lose two indexes", func() bool { return ptr.Deref(job.Status.FailedIndexes, "") == "0,1" })
	waitForUsage(t, tenant, "cpu=100m")
}

// waitForRow waits until a command prints a line that has all the cells.
func waitForRow(t *testing.T, as harness.Session, command string, cells ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s to print a line with %q", command, cells), func() error {
		output := as.TryPlugin(t, strings.Fields(command)...).Stdout
		for line := range strings.Lines(output) {
			if !slices.ContainsFunc(cells, func(cell string) bool { return !strings.Contains(line, cell) }) {
				return nil
			}
		}
		return fmt.Errorf("it prints:\n%s", output)
	})
}

func TestAStuckPodHoldsOnlyItsOwnQuotaAndIsNamed(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=300m", preemptsLowerPriority)
	low := harness.Job("low", harness.Pods(3), harness.UntilFinished, harness.PodSpec(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(1)) }))
	tenant.Create(t, low)
	stuck := tenant.WaitForRunningPods(t, low, 3)[0]
	tenant.On(stuck.Cluster.Name).Kubectl(t, "annotate", "pod", stuck.Name, sandbox.TerminateForAnnotation+"=1h")

	high := harness.Job("high", harness.Pods(2), harness.Priority(newPriorityClass(t, tenant.Compute, 100)), harness.UntilFinished)
	tenant.Create(t, high)
	tenant.WaitForRunningPods(t, high, 2)
	remedy := fmt.Sprintf("kubectl delete pod %s --namespace %s --force", stuck.Name, stuck.Namespace)
	waitUntilSays(t, tenant.Session, low, "Suspended", "on node "+stuck.Spec.NodeName, remedy)

	tenant.Delete(t, low)
	waitForRow(t, tenant.Session, "list --output=wide", "job/low", "Stopping", "Deleted", remedy)
	waitForRow(t, tenant.Compute.Session, "doctor --output=json", tenant.Namespace+"/low", remedy)
	waitForUsage(t, tenant, "cpu=300m")
	stuck.Finish(t)
	harness.Eventually(t, "list to drop the job", func() error { return trueOr(!strings.Contains(tenant.Plugin(t, "list"), "job/low"), "it has not") })
	waitForUsage(t, tenant, "cpu=200m")
}

func TestDeletedJobWithAFinalizerHasATrueStatus(t *testing.T) {
	t.Parallel()
	forBothKinds(t, func(t *testing.T, kind threePods) {
		tenant, job := harness.Team(t, "cpu=1"), kind.build("job", harness.UntilFinished, harness.SlowToStop)
		job.SetFinalizers([]string{"example.com/audit"})
		tenant.Create(t, job)
		tenant.WaitForRunningPods(t, job, 3)
		waitForRow(t, tenant.Session, "list", "/job", "Running")
		tenant.Delete(t, job)
		waitUntilSays(t, tenant.Session, job, "Suspended", "The job was deleted")
		waitForRow(t, tenant.Session, "list", "/job", "Stopping", "Deleted")

		tenant.WaitForRunningPods(t, job, 0)
		tenant.Finish(t, job)
		waitUntilSays(t, tenant.Session, job, "Failed", "has no pods", "example.com/audit")
		if active := tenant.Kubectl(t, "get", kind.kind, "job", "--output=jsonpath={.status..active}"); strings.Trim(active, "0 ") != "" {
			t.Errorf("the status still counts %s as active", active)
		}
		tenant.Edit(t, job, func() { job.SetFinalizers(nil) })
	})
}

func TestForegroundDeletionLeavesTheJobListedUntilItsPodsAreGone(t *testing.T) {
	t.Parallel()
	tenant, job := harness.Team(t, "cpu=1"), harness.Job("job", harness.UntilFinished, harness.SlowToStop)
	tenant.Create(t, job)
	pod := tenant.WaitForRunningPods(t, job, 1)[0]
	tenant.Kubectl(t, "delete", "job", "job", "--cascade=foreground")
	waitForRow(t, tenant.Session, "list", "job/job", "Stopping", "Deleted")
	pod.Finish(t)
	harness.Eventually(t, "list to drop the job", func() error { return trueOr(!strings.Contains(tenant.Plugin(t, "list"), "job/job"), "it has not") })
}

func TestListSaysWhyAJobIsNotRunning(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=300m", preemptsLowerPriority)
	limited := harness.Job("limited", harness.UntilFinished, harness.Label("kueue.x-k8s.io/max-exec-time-seconds", "1"))
	tenant.Create(t, limited)
	waitForRow(t, tenant.Session, "list", "job/limited", "Waiting", "MaximumExecutionTimeExceeded")
	harness.RequireMentions(t, tenant.Plugin(t, "explain", "job/limited"), "longer than its limit of 1 seconds")

	low := harness.Job("low", harness.UntilFinished)
	tenant.Create(t, low)
	tenant.WaitForRunningPods(t, low, 1)
	tenant.Create(t, harness.JobSet("high", harness.Priority(newPriorityClass(t, tenant.Compute, 100)), harness.Stuck("ImagePullBackOff")))
	waitForRow(t, tenant.Session, "list", "job/low", "Waiting", "Preempted,InsufficientQuota")
	waitForRow(t, tenant.Session, "explain job/low", "Last stop:", "Preempted")
	waitForRow(t, tenant.Session, "list", "jobset/high", "Starting", "ImagePullBackOff")
}

func TestWhatCannotTravelIsTold(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	secret := &corev1.Secret{ObjectMeta: named("login")}
	tenant.Create(t, secret, &corev1.ServiceAccount{ObjectMeta: named("robot")})
	usesLogin := harness.PodSpec(func(pod *corev1.PodSpec) { pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: secret.Name}} })
	mountsLogin := harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Volumes = []corev1.Volume{{Name: "login", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name}}}}
	})
	running := harness.Job("running", usesLogin, harness.UntilFinished)
	tenant.Create(t, running)
	pods := tenant.WaitForRunningPods(t, running, 1)

	tenant.Delete(t, secret)
	token := &corev1.Secret{ObjectMeta: named(secret.Name), Type: corev1.SecretTypeServiceAccountToken}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: "robot"}
	tenant.Create(t, token)
	waitUntilSays(t, tenant.Session, running, "InSync=False", "Secret login cannot travel", "service account token")
	requireSamePods(t, tenant, running, pods)

	submit := func(options ...harness.Option) harness.Result {
		job := harness.Job("job", options...)
		job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
		manifest, err := json.Marshal(job)
		harness.Must(t, err)
		return tenant.TryKubectl(t, string(manifest), "create", "--dry-run=server", "--filename=-")
	}
	harness.RequireMentions(t, submit(mountsLogin).Stderr, `Secret "login" cannot travel`)
	harness.RequireMentions(t, submit(harness.PodSpec(func(pod *corev1.PodSpec) { pod.ServiceAccountName = "robot" })).Stderr, `ServiceAccount "robot" travels without its Roles`)
	requirePluginFails(t, submit(harness.Annotation("notes", strings.Repeat("x", 255<<10))), "the limit is 248 KiB because jobferry adds its own")
}
