package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func TestLogsOfAJob(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	first := harness.Job("first", harness.Requests("cpu=1"), harness.UntilFinished)
	tenant.Create(t, first)
	pod := tenant.WaitForRunningPods(t, first, 1)[0]
	requireOutput(t, sandbox.DefaultLog, tenant.Plugin(t, "logs", "job/first"))

	// This one is followed from before it starts, through a failure and its retry.
	second := harness.Job("second", harness.Requests("cpu=1"), harness.ExitCode(1), harness.Spec(func(spec *batchv1.JobSpec) {
		spec.BackoffLimit = new(int32(1))
	}))
	tenant.Create(t, second)
	waiting := followLogs(t, tenant.Session, "job/second")
	waiting.WaitFor(t, "Waiting for job/second to start. ClusterQueue "+tenant.ClusterQueue+" needs 1 more cpu")
	requireFailure(t, tenant.Session, "logs job/second", "job/second has no pods on any cluster", "needs 1 more cpu")

	log := scriptLog(t, pod, "one\ntwo\n")
	live := followLogs(t, tenant.Session, "job/first", "--tail=1")
	live.WaitFor(t, "two\n")
	between := time.Now()
	long := strings.Repeat("\xff\x1b[2J", 20_000) + "\n"
	harness.Must(t, log.Append("three\n"))
	live.WaitFor(t, "three\n")
	harness.Must(t, log.Append(long+"last\n"))
	pod.Finish(t)
	requireOutput(t, "two\nthree\n"+long+"last\n", live.WaitForEnd(t))

	tenant.WaitForCondition(t, first, "Complete")
	whole := "one\ntwo\nthree\n" + long + "last\n"
	for flags, want := range map[string]string{
		"":                  whole,
		"-f --since=1h":     whole,
		"--since=1ms":       "",
		"--tail=1 --prefix": prefixed(pod.Name, "main", "last\n"),
		"--since-time=" + between.Format(time.RFC3339Nano): "three\n" + long + "last\n",
	} {
		requireOutput(t, want, tenant.Plugin(t, strings.Fields("logs job/first "+flags)...))
	}
	stamp, line, _ := strings.Cut(tenant.Plugin(t, "logs", "job/first", "--tail=1", "--timestamps"), " ")
	if at, err := time.Parse(time.RFC3339Nano, stamp); err != nil || at.Before(between) || line != "last\n" {
		t.Errorf("--timestamps gave %q and %q", stamp, line)
	}
	requireFailure(t, tenant.Session, "logs job/first --previous", "has not restarted")
	requireFailure(t, tenant.Session, "logs job/first -c other", "no pod has a container other; choose one of: main")
	requireFailure(t, tenant.Session, "logs job/first --index=0", "not Indexed")
	requireFailure(t, tenant.Session, "logs job/third", "there is no job/third")

	requireOutput(t, sandbox.DefaultLog+sandbox.DefaultLog, waiting.WaitForEnd(t))
	harness.RequireMentions(t, waiting.Describe(), "Continuing with pod second-")
}

func TestLogsOfAJobSet(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	set := harness.JobSet("set", harness.UntilFinished, harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.InitContainers = []corev1.Container{{Name: "setup", Image: "busybox"}}
		pod.Containers[0].Env = []corev1.EnvVar{{Name: "IN_THE_SPEC", Value: "only"}}
	}))
	tenant.Create(t, set)
	pods := tenant.WaitForRunningPods(t, set, 3)
	slices.SortFunc(pods, func(a, b harness.Pod) int { return strings.Compare(a.Name, b.Name) })

	requireOutput(t, fmt.Sprintf(`NAME REPLICATED-JOB JOB-INDEX INDEX READY STATUS RESTARTS
%s leader 0 0 1/1 Running 0
%s workers 0 0 1/1 Running 0
%s workers 1 0 1/1 Running 0
`, pods[0].Name, pods[1].Name, pods[2].Name), cellsOf(tenant.Plugin(t, "pods", "jobset/set")))

	var logs []sandbox.Log
	var want string
	for i, pod := range pods {
		logs = append(logs, scriptLog(t, pod, fmt.Sprintf("rank %d starts\n", i)))
		want += prefixed(pod.Name, "main", fmt.Sprintf("rank %d starts\nrank %[1]d ends\n", i))
	}
	all := followLogs(t, tenant.Session, "jobset/set")
	one := followLogs(t, tenant.Session, "jobset/set", "--pod", pods[1].Name)
	one.WaitFor(t, "rank 1 starts")
	for i, log := range logs {
		all.WaitFor(t, fmt.Sprintf("rank %d starts", i))
		harness.Must(t, log.Append(fmt.Sprintf("rank %d ends\n", i)))
		all.WaitFor(t, fmt.Sprintf("rank %d ends", i))
	}
	pods[1].Finish(t)
	requireOutput(t, "rank 1 starts\nrank 1 ends\n", one.WaitForEnd(t))
	tenant.Finish(t, set)
	requireInterleaved(t, want, all.WaitForEnd(t))

	tenant.WaitForCondition(t, set, "Completed")
	requireOutput(t, want, tenant.Plugin(t, "logs", "jobset/set"))
	requireOutput(t, "rank 2 ends\n", tenant.Plugin(t, "logs", "jobset/set", "--replicated-job=workers", "--job-index=1", "--index=0", "--tail=1"))
	requireOutput(t, prefixed(pods[0].Name, "setup", "rank 0 ends\n")+prefixed(pods[0].Name, "main", "rank 0 ends\n"),
		tenant.Plugin(t, "logs", "jobset/set", "--replicated-job=leader", "--all-containers", "--tail=1"))
	requireFailure(t, tenant.Session, "logs jobset/set --replicated-job=driver", "choose one of: leader, workers")

	var list corev1.PodList
	text := tenant.Plugin(t, "pods", "jobset/set", "--replicated-job=leader", "-o", "json")
	harness.Must(t, json.Unmarshal([]byte(text), &list))
	if len(list.Items) != 1 || list.Items[0].Namespace != tenant.Namespace || list.Items[0].Spec.NodeName != pods[0].Spec.NodeName ||
		list.Items[0].Status.Phase != corev1.PodSucceeded || strings.Contains(text, "IN_THE_SPEC") {
		t.Errorf("pods -o json printed:\n%s", text)
	}
}

func TestLogsOfJobsInTrouble(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	stuck := harness.Job("stuck", harness.Stuck("ImagePullBackOff"))
	crashing := harness.Job("crashing", harness.Pods(2), harness.Indexed, harness.UntilFinished, harness.ExitCode(1), harness.Spec(func(spec *batchv1.JobSpec) {
		spec.BackoffLimit, spec.Template.Spec.RestartPolicy = new(int32(1000)), corev1.RestartPolicyOnFailure
	}))
	tenant.Create(t, stuck, crashing)

	tenant.WaitForEvent(t, stuck, "Failed", "cannot start")
	requireFailure(t, tenant.Session, "logs job/stuck", "has not started: ImagePullBackOff")
	harness.RequireMentions(t, cellsOf(tenant.Plugin(t, "pods", "job/stuck")), "0/1 ImagePullBackOff")
	harness.RequireMentions(t, cellsOf(tenant.Plugin(t, "explain", "job/stuck")), "Warning: Failed:", "cannot start")

	pods := tenant.WaitForRunningPods(t, crashing, 2)
	pod := pods[slices.IndexFunc(pods, func(pod harness.Pod) bool { return pod.Annotations[batchv1.JobCompletionIndexAnnotation] == "1" })]
	cluster := harness.As(pod.Cluster.Admin)
	cluster.Edit(t, &pod.Pod, func() { pod.Annotations[sandbox.RunForAnnotation] = "500ms" })
	cluster.WaitFor(t, &pod.Pod, "restart", func() bool { return pod.Status.ContainerStatuses[0].RestartCount > 0 })
	cluster.Edit(t, &pod.Pod, func() { pod.Annotations[sandbox.RunForAnnotation] = "1h" })
	requireOutput(t, sandbox.DefaultPreviousLog, tenant.Plugin(t, "logs", "job/crashing", "--index=1", "--previous"))

	// A follower goes on with the pods of the next run, and ends with the job.
	live := followLogs(t, tenant.Session, "job/crashing", "--index=1", "--prefix")
	live.WaitFor(t, prefixed(pod.Name, "main", sandbox.DefaultLog))
	w := tenant.Workload(t, crashing)
	tenant.Edit(t, w, func() { w.Spec.Active = new(false) })
	live.WaitFor(t, "Workload is not active")
	tenant.Edit(t, w, func() { w.Spec.Active = new(true) })
	pods = tenant.WaitForRunningPods(t, crashing, 2)
	next := pods[slices.IndexFunc(pods, func(pod harness.Pod) bool { return pod.Annotations[batchv1.JobCompletionIndexAnnotation] == "1" })]
	live.WaitFor(t, prefixed(next.Name, "main", sandbox.DefaultLog))
	tenant.Delete(t, crashing)
	requireOutput(t, prefixed(pod.Name, "main", sandbox.DefaultLog)+prefixed(next.Name, "main", sandbox.DefaultLog), live.WaitForEnd(t))
	harness.RequireMentions(t, live.Describe(), "job/crashing was deleted")
}

func TestLogsAreGuarded(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	_, stranger := harness.Teams(t)
	stranger.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant.Namespace}})
	namesake := stranger.In(tenant.Namespace)

	job, other := harness.Job("private", harness.UntilFinished, harness.TargetSelector("region=east")), harness.Job("other", harness.TargetSelector("region=east"))
	tenant.Create(t, job, other)
	pod := tenant.WaitForRunningPods(t, job, 1)[0]
	const secret = "the result is 42\n"
	scriptLog(t, pod, secret)

	t.Run("another tenant", func(t *testing.T) {
		requireFailure(t, namesake, "logs job/private", "there is no job/private")
		requireFailure(t, namesake, "logs job/private --server="+tenant.Config.Host)
		intruder, err := tenant.Workspace.User(stranger.Workspace.Name)
		harness.Must(t, err)
		request := &workload.LogRequest{ObjectMeta: metav1.ObjectMeta{Name: "intruder"}, Spec: requestSpec("private", "token")}
		if err := harness.As(intruder).In(tenant.Namespace).TryCreate(t, request); err == nil {
			t.Error("another workspace's admin created a LogRequest")
		}
		// The same names in its own workspace mean its own job.
		namesake.Create(t, harness.Job("private"))
		_, pass := requestLogs(t, namesake, "private")
		requireRefusedPass(t, pass, relay.Logs, http.StatusConflict)
	})

	t.Run("another job's pod", func(t *testing.T) {
		tenant.WaitForCondition(t, other, "Complete")
		requireFailure(t, tenant.Session, "logs job/other --pod="+pod.Name, "the job has no pod "+pod.Name)
	})

	t.Run("RBAC", func(t *testing.T) { checkLogRights(t, tenant, pod.Name, secret) })

	t.Run("tokens", func(t *testing.T) {
		request, pass := requestLogs(t, tenant.Session, "private")
		if err := tenant.TryEdit(t, request, func() { request.Spec.TokenHash = relay.HashToken("mine") }); !apierrors.IsInvalid(err) {
			t.Errorf("changing the hash gave %v", err)
		}
		// All that a reader of the request knows does not open it, nor use it up.
		for _, token := range []string{"", relay.HashToken(pass.Token), relay.NewToken()} {
			requireRefusedPass(t, relay.Pass{URL: pass.URL, CABundle: pass.CABundle, Token: token}, relay.Logs, http.StatusUnauthorized)
		}
		requireOutput(t, secret, readPass(t, pass))
		requireRefusedPass(t, pass, relay.Logs, http.StatusUnauthorized)
		tenant.WaitUntilGone(t, request)

		status := &workload.StatusRequest{ObjectMeta: metav1.ObjectMeta{Name: "status"}, Spec: requestSpec("private", pass.Token)}
		tenant.Create(t, status)
		tenant.WaitFor(t, status, "be answered", func() bool { return status.Status.URL != "" })
		pass.URL = status.Status.URL
		requireRefusedPass(t, pass, relay.Logs, http.StatusForbidden)
	})
}

// checkLogRights gives a user of the tenant's workspace one right after another.
func checkLogRights(t *testing.T, tenant *harness.Tenant, pod, log string) {
	name := harness.UniqueName(t)
	access, err := tenant.Workspace.User(name)
	harness.Must(t, err)
	user := harness.As(access).In(tenant.Namespace)
	meta, subjects := metav1.ObjectMeta{Name: name}, []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}
	role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{Verbs: []string{"get", "list"}, APIGroups: []string{"batch", workload.GroupVersion.Group}, Resources: []string{"jobs", "logrequests"}},
		{Verbs: []string{"create", "get"}, APIGroups: []string{workload.GroupVersion.Group}, Resources: []string{"statusrequests"}},
	}}
	tenant.Create(t, role,
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:kcp:workspace:access"}})
	succeeds := func(command, want string) {
		t.Helper()
		harness.Eventually(t, command+" to be allowed", func() error {
			if result := user.TryPlugin(t, command, "job/private"); result.Err != nil || !strings.Contains(result.Stdout, want) {
				return errors.New(result.Stdout + result.Stderr)
			}
			return nil
		})
	}

	succeeds("pods", pod)
	requireFailure(t, user, "logs job/private", "forbidden", "create and get on LogRequests")
	tenant.Edit(t, role, func() { role.Rules[1].Resources = []string{"logrequests"} })
	succeeds("logs", log)

	// Nothing stays behind in kcp.
	harness.Eventually(t, "the requests to be cleaned up", func() error {
		var requests workload.LogRequestList
		var invitations corev1.SecretList
		tenant.List(t, &requests)
		tenant.Compute.In(metav1.NamespaceAll).List(t, &invitations, client.HasLabels{relay.InvitationLabel})
		if len(requests.Items)+len(invitations.Items) > 0 {
			return fmt.Errorf("%d LogRequests and %d invitations are left", len(requests.Items), len(invitations.Items))
		}
		return nil
	})
}
