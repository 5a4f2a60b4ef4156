package node

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// requireRefused runs kubectl, and wants it to fail with a text.
func requireRefused(t *testing.T, session harness.Session, want string, args ...string) {
	t.Helper()
	if result := session.TryKubectl(t, "", args...); result.Err == nil || result.Stdout != "" || !strings.Contains(result.Stderr, want) {
		t.Errorf("%v: want a failure with %q, got %+v", args, want, result)
	}
}

func (x *tools) refuseOthers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "stolen")
	sessions := [][]string{{"exec", x.web.Name, "--", "id"}, {"cp", x.web.Name + ":/tmp/index.html", file}, {"port-forward", x.web.Name, ":8080"}}

	access, err := sandbox.LoadAccess(harness.Sandbox().Kubeconfig("team-b"))
	harness.Must(t, err)
	stranger := harness.As(access)
	// With a job of its own, it has a namespace on the same cluster.
	stranger.Kubectl(t, "create", "job", "web", "--image=busybox", "--", "echo", "its own")
	strangers := stranger.Proxy(t)
	waitForLogs(t, stranger, "job/web", "its own")
	for _, command := range append(sessions, []string{"logs", x.web.Name}) {
		requireRefused(t, strangers, "not found", command...)
	}
	requireRefused(t, stranger, "there is no job/crash", "kcp", "workload", "logs", "job/crash")
	requireRefused(t, stranger, "does not let you into", "kcp", "workload", "exec", "job/web", "--server="+x.team.Config.Host, "--", "id")
	stranger.Kubectl(t, "delete", "job/web")

	x.team.Plugin(t, "allow", "--user=reader", "--read-only")
	access, err = x.kcp.Root.User("reader")
	harness.Must(t, err)
	x.team.Kubectl(t, "config", "set-cluster", "root", "--server="+x.team.Config.Host, "--kubeconfig="+access.Kubeconfig)
	reader := harness.As(access)
	waitForLogs(t, reader, "job/crash", "Traceback")
	readers := reader.Proxy(t)
	requireAll(t, readers.Kubectl(t, "logs", "job/web"), "ready\n")
	for _, command := range append(sessions, []string{"attach", "--quiet", x.web.Name}) {
		requireRefused(t, readers, "create and get on ExecRequests", command...)
	}

	x.refuseInjectedContainer(t)
}

// refuseInjectedContainer makes a pod of the job as a cluster's webhook would leave it.
func (x *tools) refuseInjectedContainer(t *testing.T) {
	secret := []corev1.EnvVar{{Name: "CLOUD_KEY", Value: "providers-secret"}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web-injected", Labels: map[string]string{
			workload.AssignmentLabel: x.web.Labels[workload.AssignmentLabel], workload.PodSetLabel: x.web.Labels[workload.PodSetLabel],
		}},
		Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{
			{Name: "agent", Image: "busybox", Command: []string{"sleep", "600"}, Env: secret},
			{Name: "main", Image: "busybox", Command: []string{"sleep", "600"}},
		}},
	}
	cluster := harness.As(x.east.Admin).In(x.web.Namespace)
	cluster.Create(t, pod)
	defer cluster.WaitUntilGone(t, pod)
	defer cluster.Delete(t, pod)
	x.proxy.Kubectl(t, "wait", "--for=create", "--timeout=2m", "pod/"+pod.Name)
	x.proxy.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+pod.Name)

	requireRefused(t, x.proxy, "is not written in its job", "exec", pod.Name, "--container=agent", "--", "env")
	for _, shown := range []string{x.proxy.Kubectl(t, "exec", pod.Name, "--", "env"), x.proxy.Kubectl(t, "get", "pod", pod.Name, "--output=yaml")} {
		if strings.Contains(shown, secret[0].Value) {
			t.Errorf("the tenant has got:\n%s", shown)
		}
	}
}

// limitSessions gives the hub limits that a test can reach. The idle time is longer than the five seconds between kubectl's pings.
func (x *tools) limitSessions(t *testing.T) {
	hub := harness.As(x.east.Admin).In(sandbox.HubNamespace)
	const add = `{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": %q}`
	old := x.pods(t, hubComponent)[0]
	hub.Kubectl(t, "patch", "deployment", sandbox.HubRelease, "--type=json", "--patch", fmt.Sprintf("["+add+","+add+"]", "--exec-max-sessions=2", "--exec-idle-timeout=6s"))
	hub.WaitUntilGone(t, &old)
	harness.Eventually(t, "the new hub to open a session", func() error {
		if result := x.proxy.TryKubectl(t, "", "exec", x.web.Name, "--", "true"); result.Err != nil {
			return errors.New(result.Stderr)
		}
		return nil
	})

	// Each keeps its session busy until the file is there.
	var sessions []*harness.Running
	for _, websockets := range []string{"true", "false"} {
		t.Setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
		session := x.proxy.Begin(t, "exec", x.web.Name, "--", "sh", "-c", "until [ -e /tmp/rest ]; do echo busy; sleep 1; done; sleep 600")
		session.WaitFor(t, "busy\nbusy")
		sessions = append(sessions, session)
	}
	requireRefused(t, x.proxy, "--exec-max-sessions", "exec", x.web.Name, "--", "true")
	harness.As(x.east.Admin).In(x.web.Namespace).Kubectl(t, "exec", x.web.Name, "--", "touch", "/tmp/rest")
	for _, session := range sessions {
		// What kubectl makes of a connection that is closed under it depends on the protocol.
		_ = session.Wait(t)
	}
	x.waitForTimeline(t, "Idle")
}
