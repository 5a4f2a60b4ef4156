package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// makeDue gives a CronJob a yearly schedule whose latest time it has missed, so that no test waits for a minute to pass.
func makeDue(t *testing.T, tenant *harness.Tenant, cronJob *batchv1.CronJob, due time.Time) *batchv1.Job {
	t.Helper()
	// Until both writes are made it stays suspended.
	patch := func(body string, flags ...string) {
		tenant.Kubectl(t, append([]string{"patch", "cronjob", cronJob.Name, "--type=merge", "--patch", body}, flags...)...)
	}
	patch(`{"spec": {"suspend": true}}`)
	patch(fmt.Sprintf(`{"status": {"lastScheduleTime": %q}}`, due.Add(-time.Minute).UTC().Format(time.RFC3339)), "--subresource=status")
	patch(fmt.Sprintf(`{"spec": {"suspend": false, "schedule": %q, "timeZone": %q}}`, due.Format("4 15 2 1 *"), due.Location()))
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: fmt.Sprintf("%s-%d", cronJob.Name, due.Unix()/60)}}
}

func minutesAgo(t *testing.T, minutes time.Duration) time.Time {
	zone, err := time.LoadLocation("Asia/Kolkata")
	harness.Must(t, err)
	return time.Now().Truncate(time.Minute).Add(-minutes * time.Minute).In(zone)
}

func waitUntilActive(t *testing.T, tenant *harness.Tenant, cronJob *batchv1.CronJob, job *batchv1.Job) {
	t.Helper()
	tenant.WaitFor(t, cronJob, "have only "+job.Name+" active", func() bool {
		return len(cronJob.Status.Active) == 1 && cronJob.Status.Active[0].Name == job.Name
	})
	tenant.Get(t, job)
	tenant.WaitForRunningPods(t, job, 1)
}

func TestCronJobCreatesJobsThatQueue(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	cronJob := harness.CronJob("report", "@yearly", harness.Requests("cpu=1"), harness.UntilFinished)
	cronJob.Spec.Suspend = new(true)
	cronJob.Spec.ConcurrencyPolicy = batchv1.ForbidConcurrent
	cronJob.Spec.SuccessfulJobsHistoryLimit = new(int32(0))
	tenant.Create(t, cronJob)
	if limit := cronJob.Spec.FailedJobsHistoryLimit; limit == nil || *limit != 1 {
		t.Errorf("it has no defaults: %+v", cronJob.Spec)
	}

	due := minutesAgo(t, 30)
	first := makeDue(t, tenant, cronJob, due)
	waitUntilActive(t, tenant, cronJob, first)
	tenant.WaitForEvent(t, cronJob, "SuccessfulCreate", first.Name)
	if scheduled := first.Annotations[batchv1.CronJobScheduledTimestampAnnotation]; scheduled != due.Format(time.RFC3339) || !cronJob.Status.LastScheduleTime.Time.Equal(due) {
		t.Errorf("want the time %s, got %s and %s", due, scheduled, cronJob.Status.LastScheduleTime)
	}
	if assignments := tenant.Assignments(t, cronJob); len(assignments) > 0 {
		t.Errorf("the CronJob itself was sent to %s", assignments[0].Spec.Target)
	}

	t.Log("A Job made by hand waits for the same quota")
	tenant.Kubectl(t, "create", "job", "by-hand", "--from=cronjob/report")
	byHand := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "by-hand"}}
	tenant.Get(t, byHand)
	tenant.WaitUntilPending(t, byHand, "needs 1 more cpu")
	tenant.Delete(t, byHand)

	t.Log("Forbid waits, and then catches up")
	second := makeDue(t, tenant, cronJob, minutesAgo(t, 20))
	tenant.WaitForEvent(t, cronJob, "JobAlreadyActive", "")
	tenant.Finish(t, first)
	waitUntilActive(t, tenant, cronJob, second)
	tenant.WaitUntilGone(t, first)
	if cronJob.Status.LastSuccessfulTime == nil {
		t.Error("it shows no success")
	}

	t.Log("Replace does not wait")
	tenant.Kubectl(t, "patch", "cronjob", "report", "--type=merge", `--patch={"spec": {"concurrencyPolicy": "Replace"}}`)
	third := makeDue(t, tenant, cronJob, minutesAgo(t, 10))
	waitUntilActive(t, tenant, cronJob, third)
	tenant.WaitForNoPods(t, second)

	t.Log("A Job that arrives after its time has fired never runs")
	late := harness.Job(first.Name, harness.Annotation(workload.UnrecordedAnnotation, "true"))
	late.OwnerReferences = first.OwnerReferences
	tenant.Create(t, late)
	tenant.WaitUntilGone(t, late)
	if events := tenant.Events(t, late); len(events) > 0 {
		t.Errorf("the hub took it up: %+v", events)
	}

	tenant.Delete(t, cronJob)
	tenant.WaitUntilGone(t, third)
	tenant.WaitForNoPods(t, third)
}

const cronJobManifest = `
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "@daily"
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: main, image: "app:v1", command: [report], resources: {requests: {cpu: 0.5}}}
          - {name: helper, image: busybox}
`

func TestCronJobIsCheckedAsOnACluster(t *testing.T) {
	t.Parallel()
	tenant, cluster := harness.Team(t, "cpu=1"), harness.As(harness.East(t).Admin).NewNamespace(t)
	for _, c := range []struct{ old, new, field string }{
		{`"@daily"`, `"61 * * * *"`, "spec.schedule"},
		{`"@daily"`, `"TZ=UTC 0 0 * * *"`, "spec.schedule"},
		{"suspend: true", "timeZone: Mars/Olympus", "spec.timeZone"},
		{"suspend: true", "concurrencyPolicy: Never", "spec.concurrencyPolicy"},
		{"suspend: true", "successfulJobsHistoryLimit: -1", "spec.successfulJobsHistoryLimit"},
		{"Never", "Always", "spec.jobTemplate.spec.template.spec.restartPolicy"},
		{"nightly", strings.Repeat("a", 53), "metadata.name"},
	} {
		for where, session := range map[string]harness.Session{"the workspace": tenant.Session, "the cluster": cluster} {
			if result := session.TryApply(t, strings.Replace(cronJobManifest, c.old, c.new, 1)); !strings.Contains(result.Stderr, c.field+":") {
				t.Errorf("with %s, %s does not refuse %s: %s", c.new, where, c.field, result.Stderr)
			}
		}
	}
	if result := tenant.TryApply(t, strings.Replace(cronJobManifest, "image: busybox", "image: busybox, securityContext: {privileged: true}", 1)); !strings.Contains(result.Stderr, "violates PodSecurity") {
		t.Errorf("a pod above its level: %s", result.Stderr)
	}
}

// kcp v0.32 replaces the lists in the patches that these commands send.
func TestChangingACronJobLosesNothing(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	cronJob := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}}
	requireWhole := func(images ...string) {
		t.Helper()
		cronJob.Spec = batchv1.CronJobSpec{}
		tenant.Get(t, cronJob)
		containers := cronJob.Spec.JobTemplate.Spec.Template.Spec.Containers
		if len(containers) != 2 || len(containers[0].Command) != 1 || !slices.Contains(images, containers[0].Image) {
			t.Fatalf("want both containers, the command and one of %v, got %+v", images, containers)
		}
	}
	for _, image := range []string{"app:v1", "app:v1", "app:v2"} {
		tenant.Apply(t, strings.Replace(cronJobManifest, "app:v1", image, 1))
		requireWhole(image)
	}
	if result := tenant.TryKubectl(t, "", "set", "image", "cronjob/nightly", "main=app:v3"); result.Stderr == "" {
		requireWhole("app:v3")
	} else if requireWhole("app:v2"); !strings.Contains(result.Stderr, "Use kubectl apply") {
		t.Errorf("the refusal has no remedy: %s", result.Stderr)
	}
}
