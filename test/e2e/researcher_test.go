package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The steps share a namespace, and a member of the team who is not its admin.
func TestAResearchersDay(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=2")
	name := harness.UniqueName(t)
	maria, reader := tenant.User(t, name), tenant.User(t, name+"-guest", name+"-guests")
	harness.RequireMentions(t, maria.TryPlugin(t, "list").Stderr, "does not let you into", "allow --user")
	tenant.Plugin(t, "allow", "--user", name)
	tenant.Plugin(t, "allow", "--group", name+"-guests", "--read-only")
	waitUntilPrints(t, reader, "quota", tenant.ClusterQueue)
	waitUntilPrints(t, maria, "quota", tenant.ClusterQueue)

	t.Run("quota and priority", func(t *testing.T) { checkQuotaAndPriority(t, tenant, maria) })
	t.Run("pause, resume and the logs of each run", func(t *testing.T) { checkPausingKeepsLogs(t, tenant, maria, reader) })
	t.Run("a sweep", func(t *testing.T) { checkSweep(t, tenant, maria) })
	t.Run("rights", func(t *testing.T) { checkAllowedRights(t, tenant, name, maria, reader) })
}

func applyJob(t *testing.T, user harness.Session, job *batchv1.Job, flags ...string) (warnings string) {
	t.Helper()
	job.APIVersion, job.Kind = "batch/v1", "Job"
	manifest, err := yaml.Marshal(job)
	harness.Must(t, err)
	result := user.TryKubectl(t, string(manifest), append([]string{"apply", "--filename=-"}, flags...)...)
	if result.Err != nil {
		t.Fatalf("apply: %v\n%s", result.Err, result.Stderr)
	}
	return result.Stderr
}

// waitForWarning repeats a dry run, since the webhook fails open.
func waitForWarning(t *testing.T, want string, dryRun func() string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the warning %q", want), func() error {
		warnings := dryRun()
		return trueOr(strings.Contains(warnings, want), warnings)
	})
}

func checkQuotaAndPriority(t *testing.T, tenant *harness.Tenant, maria harness.Session) {
	class := &kueue.WorkloadPriorityClass{ObjectMeta: named(harness.UniqueName(t)), Value: 7, Description: "For deadlines"}
	tenant.Compute.Create(t, class)
	job := harness.Job("holder", harness.UntilFinished, harness.Requests("cpu=1500m"), harness.Priority(class.Name))
	requireOutput(t, "", applyJob(t, maria, job))
	defer maria.Delete(t, job)
	printed := waitUntilPrints(t, maria, "quota", "default "+tenant.ClusterQueue+" default cpu 2 1500m 500m 0", class.Name+" 7 For deadlines", "FLAVOR NODE-SELECTOR default")
	if strings.Contains(printed, "team-b") {
		t.Errorf("quota names another team's queue:\n%s", printed)
	}
	waitForWarning(t, `WorkloadPriorityClass "hihg" does not exist`, func() string {
		return applyJob(t, maria, harness.Job("typo", harness.Priority("hihg")), "--dry-run=server")
	})
}

func checkPausingKeepsLogs(t *testing.T, tenant *harness.Tenant, maria, reader harness.Session) {
	watching := maria.BeginPlugin(t, "list", "--watch")
	// A simulated pod would otherwise be gone at once, if a busy machine made the stop wait in vain for its log.
	job := harness.Job("train", harness.UntilFinished, harness.SlowToStop)
	maria.Create(t, job)
	first := tenant.WaitForRunningPods(t, job, 1)[0]
	scriptLog(t, first, "epoch 1\nepoch 2\n")
	watching.WaitFor(t, "job/train Running")
	waitForWarning(t, "kubectl kcp workload pause job/train", func() string {
		return maria.TryKubectl(t, "", "patch", "job/train", "--type=merge", `--patch={"spec":{"suspend":true}}`, "--dry-run=server").Stderr
	})

	harness.RequireMentions(t, reader.TryPlugin(t, "pause", "job/train").Stderr, "forbidden")
	requireOutput(t, "job/train paused\n", maria.Plugin(t, "pause", "job/train"))
	requireOutput(t, "job/train is paused already\n", maria.Plugin(t, "pause", "job/train"))
	tenant.On(first.Cluster.Name).WaitFor(t, &first.Pod, "be stopped", func() bool { return first.DeletionTimestamp != nil })
	requireOutput(t, "epoch 1\nepoch 2\n", reader.Plugin(t, "logs", "job/train"))
	first.Finish(t)
	tenant.WaitForNoPods(t, job)
	watching.WaitFor(t, "Deactivated")

	requireOutput(t, "job/train resumed\n", maria.Plugin(t, "resume", "job/train"))
	second := tenant.WaitForRunningPods(t, job, 1)[0]
	scriptLog(t, second, "epoch 3\nepoch 4\n")
	requireOutput(t, "epoch 3\nepoch 4\n", reader.Plugin(t, "logs", "job/train"))
	second.Finish(t)
	tenant.WaitForCondition(t, job, "Complete")
	waitUntilPrints(t, reader, "logs job/train --run=1", "epoch 1 epoch 2")

	maria.Delete(t, job)
	watching.WaitFor(t, "job/train Deleted")
	waitUntilPrints(t, reader, "logs job/train", "epoch 3 epoch 4")
	kept := reader.TryPlugin(t, "logs", "job/train", "--tail=1")
	requireOutput(t, "epoch 4\n", kept.Stdout)
	harness.RequireMentions(t, kept.Stderr, "kept in the history, from run 2", "--run 1")
	requireOutput(t, "epoch 1\nepoch 2\n", reader.Plugin(t, "logs", "job/train", "--run=1.1"))
	requireFailure(t, reader, "logs job/train --run=3", "no run 3", "has had 2 runs")
	requireFailure(t, tenant.NewNamespace(t).Session, "logs job/train", "there is no job/train")
}

// checkSweep has room for one job at a time, so the second is followed only once it has started.
func checkSweep(t *testing.T, tenant *harness.Tenant, maria harness.Session) {
	member := func(name string) *batchv1.Job {
		return harness.Job(name, harness.UntilFinished, harness.Requests("cpu=2"), harness.Label("sweep", "lr"))
	}
	first, second := member("lr-1"), member("lr-2")
	maria.Create(t, first)
	pod := tenant.WaitForRunningPods(t, first, 1)[0]
	maria.Create(t, second, harness.Job("outsider", harness.Requests("cpu=0")))
	scriptLog(t, pod, "loss 0.3\n")
	following := followLogs(t, maria, "--selector=sweep=lr")
	following.WaitFor(t, "loss 0.3")
	pod.Finish(t)
	next := tenant.WaitForRunningPods(t, second, 1)[0]
	next.Finish(t)

	want := prefixed(pod.Name, "main", "loss 0.3\n") + prefixed(next.Name, "main", sandbox.DefaultLog)
	requireInterleaved(t, want, following.WaitForEnd(t))
	requireOutput(t, want, maria.Plugin(t, "logs", "--selector=sweep=lr"))
}

func checkAllowedRights(t *testing.T, tenant *harness.Tenant, name string, maria, reader harness.Session) {
	waitForRights := func(user harness.Session, rights map[string]bool) {
		t.Helper()
		for right, want := range rights {
			harness.Eventually(t, fmt.Sprintf("the right to %s to be %t", right, want), func() error {
				answer := user.TryKubectl(t, "", append([]string{"auth", "can-i"}, strings.Fields(right)...)...).Stdout
				return trueOr(strings.HasPrefix(answer, "yes") == want, answer)
			})
		}
	}
	maria.Create(t, &corev1.Secret{ObjectMeta: named("token")}, harness.JobSet("set"))
	waitForRights(maria, map[string]bool{"create execrequests": true})
	waitForRights(maria.In("default"), map[string]bool{"list jobs": false})
	waitForRights(reader, map[string]bool{"get secrets": false, "create jobs": false, "create execrequests": false})

	doctor := reader.Plugin(t, "doctor")
	if !strings.Contains(doctor, "cannot check") || strings.Contains(doctor, "broken") {
		t.Errorf("doctor tells a reader:\n%s", doctor)
	}
	waitUntilPrints(t, maria, "doctor", "ok webhook")

	// Kubernetes' own roles keep their rules, and gain jobferry's.
	tenant.Plugin(t, "allow", "--user", name, "--remove")
	waitForRights(maria, map[string]bool{"list jobs": false})
	bind := func(role string) {
		tenant.Create(t, &rbacv1.RoleBinding{
			ObjectMeta: named(role), Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		})
	}
	bind("view")
	waitForRights(maria, map[string]bool{"list jobsets": true, "create logrequests": true, "list resourcequotas": true, "create execrequests": false})
	bind("edit")
	waitForRights(maria, map[string]bool{"create jobsets": true, "patch workloads": true, "create execrequests": true, "create leases": true})
}
