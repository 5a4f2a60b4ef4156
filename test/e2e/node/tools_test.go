package node

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// tools is team-a with its own kubeconfig, and through its proxy.
type tools struct {
	*installation
	team, proxy harness.Session
	// web is the pod of the Job web, as the cluster has it.
	web corev1.Pod
}

func (in *installation) reachPods(t *testing.T) {
	x := &tools{installation: in, team: teamA(t)}
	x.team.Kubectl(t, "apply", "--filename=testdata/tools.yaml")
	x.proxy = x.team.Proxy(t)
	// It waits for the pod.
	x.team.Plugin(t, "exec", "job/web", "--", "sh", "-c", "until [ -e /tmp/index.html ]; do sleep 0.1; done")
	x.web = x.podsOf(t, "web")[0]

	t.Run("a shell", x.openShell)
	t.Run("input and exit codes", x.passInput)
	t.Run("100 MB both ways", x.copyFiles)
	t.Run("a web server", x.forwardPorts)
	t.Run("stern", x.followWithStern)
	t.Run("a traceback", x.readTraceback)
	t.Run("refusals", x.refuseOthers)
	// The next step replaces the hub's pod, and with it the history.
	t.Run("the record of sessions", x.readSessions)
	t.Run("limits", x.limitSessions)
	t.Run("last words", x.keepLastWords)
}

func (in *installation) podsOf(t *testing.T, job string) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	harness.Must(t, in.east.Admin.Client.List(t.Context(), &pods, client.MatchingLabels{batchv1.JobNameLabel: job}))
	return pods.Items
}

func exitCodeOf(err error) int {
	if exit, hasExited := errors.AsType[*exec.ExitError](err); hasExited {
		return exit.ExitCode()
	}
	return 0
}

func (x *tools) openShell(t *testing.T) {
	for name, shell := range map[string]*exec.Cmd{
		"kubectl":    x.proxy.Command(t, "exec", "-it", "job/web", "--", "sh"),
		"the plugin": x.team.Command(t, "kcp", "workload", "exec", "-it", x.web.Name, "--", "sh"),
	} {
		terminal, err := pty.StartWithSize(shell, &pty.Winsize{Rows: 24, Cols: 80})
		harness.Must(t, err)
		screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
		harness.Must(t, err)
		go func() { _, _ = io.Copy(screen, terminal) }()
		typeUntil := func(line, want string) {
			harness.Eventually(t, fmt.Sprintf("the shell of %s to show %q", name, want), func() error {
				fmt.Fprintln(terminal, line)
				if shown, err := os.ReadFile(screen.Name()); err != nil || !strings.Contains(string(shown), want) {
					return fmt.Errorf("it shows %q", shown)
				}
				return nil
			})
		}
		typeUntil("stty size", "24 80")
		harness.Must(t, pty.Setsize(terminal, &pty.Winsize{Rows: 50, Cols: 132}))
		typeUntil("stty size", "50 132")
		fmt.Fprintln(terminal, "exit 5")
		if err := shell.Wait(); exitCodeOf(err) != 5 {
			t.Errorf("%s ended with %v, want the shell's exit code", name, err)
		}
		harness.Must(t, errors.Join(terminal.Close(), screen.Close()))
	}
}

func (x *tools) passInput(t *testing.T) {
	for _, websockets := range []string{"true", "false"} {
		t.Setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
		result := x.team.TryKubectl(t, "shout\n", "kcp", "workload", "exec", "-i", "job/web", "--", "sh", "-c", "tr a-z A-Z; echo aside >&2; exit 42")
		if result.Stdout != "SHOUT\n" || !strings.HasPrefix(result.Stderr, "aside\n") || exitCodeOf(result.Err) != 42 {
			t.Errorf("with WebSockets %s: %+v", websockets, result)
		}
	}

	attach := x.proxy.Command(t, "attach", "-i", x.web.Name)
	input, err := attach.StdinPipe()
	harness.Must(t, err)
	attached := harness.BeginCommand(t, attach)
	fmt.Fprintln(input, "you")
	attached.WaitFor(t, "heard you")
}

func (x *tools) copyFiles(t *testing.T) {
	dir, content := t.TempDir(), make([]byte, 100_000_000)
	_, _ = rand.Read(content)
	sent, fetched, small := filepath.Join(dir, "sent"), filepath.Join(dir, "fetched"), filepath.Join(dir, "small")
	harness.Must(t, os.WriteFile(sent, content, 0o600))
	x.proxy.Kubectl(t, "cp", sent, x.web.Name+":/tmp/big")
	requireAll(t, x.proxy.Kubectl(t, "exec", x.web.Name, "--", "sha256sum", "/tmp/big"), fmt.Sprintf("%x", sha256.Sum256(content)))
	x.proxy.Kubectl(t, "cp", x.web.Name+":/tmp/big", fetched)
	back, err := os.ReadFile(fetched)
	harness.Must(t, err)
	if sha256.Sum256(back) != sha256.Sum256(content) {
		t.Errorf("%d bytes have come back with another checksum", len(back))
	}

	x.team.Plugin(t, "cp", "job/web:/tmp/index.html", small)
	x.team.Plugin(t, "cp", small, "job/web:/tmp/copy.html")
	requireAll(t, x.proxy.Kubectl(t, "exec", "job/web", "--", "sh", "-c", "rm /tmp/big; cat /tmp/copy.html"), "served by "+x.web.Name)
}

var forwarded = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (x *tools) forwardPorts(t *testing.T) {
	for _, forwarding := range []*harness.Running{
		x.proxy.Begin(t, "port-forward", "job/web", ":8080"),
		x.team.BeginPlugin(t, "port-forward", "job/web", ":http"),
	} {
		forwarding.WaitFor(t, "-> 8080")
		response, err := http.Get("http://" + forwarded.FindString(forwarding.Describe()))
		harness.Must(t, err)
		page, err := io.ReadAll(response.Body)
		harness.Must(t, errors.Join(err, response.Body.Close()))
		requireAll(t, string(page), "served by "+x.web.Name)
	}
}

// followWithStern has the lines written only once stern is following.
func (x *tools) followWithStern(t *testing.T) {
	stern := harness.BeginCommand(t, exec.CommandContext(t.Context(), harness.Sandbox().Bin("stern"),
		"--kubeconfig", x.proxy.Kubeconfig, "--selector", jobset.JobSetNameKey+"=ranks", "--color=never"))
	for rank := range 2 {
		stern.WaitFor(t, fmt.Sprintf("+ ranks-workers-%d-0-", rank))
		// The container may end before the command has.
		x.team.TryPlugin(t, "exec", "jobset/ranks", fmt.Sprint("--job-index=", rank), "--", "touch", "/tmp/go")
		stern.WaitFor(t, fmt.Sprintf("main rank %d is done", rank))
	}
}

func waitForLogs(t *testing.T, session harness.Session, job string, wanted ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the logs of %s to have %q", job, wanted), func() error {
		result := session.TryPlugin(t, "logs", job)
		for _, want := range wanted {
			if !strings.Contains(result.Stdout+result.Stderr, want) {
				return errors.New(result.Stdout + result.Stderr)
			}
		}
		return result.Err
	})
}

func (x *tools) readTraceback(t *testing.T) {
	job := &batchv1.Job{ObjectMeta: named("crash")}
	x.team.WaitForCondition(t, job, "Failed")
	harness.Eventually(t, "the pod that crashed to be gone", func() error {
		if pods := x.podsOf(t, "crash"); len(pods) != 1 {
			return fmt.Errorf("the job has %d", len(pods))
		}
		return nil
	})
	wanted := []string{"fine\n", "kept in the history", "Traceback: out of memory\n", "failed with exit code 3"}
	waitForLogs(t, x.team, "job/crash", wanted...)
	x.team.Delete(t, job)
	waitForLogs(t, x.team, "job/crash", wanted...)
}

func (x *tools) keepLastWords(t *testing.T) {
	x.team.Plugin(t, "pause", "job/web")
	waitForLogs(t, x.team, "job/web", "kept in the history", "ready\nheard you\nsaving a checkpoint\n")
	x.team.Kubectl(t, "delete", "job/web", "jobset/ranks")
}

// waitForTimeline returns that of the Job web, once it has a text.
func (x *tools) waitForTimeline(t *testing.T, want string) (timeline string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the history to have %q", want), func() error {
		if timeline = x.team.TryPlugin(t, "history", "job/web").Stdout; !strings.Contains(timeline, want) {
			return errors.New(timeline)
		}
		return nil
	})
	return timeline
}

func (x *tools) readSessions(t *testing.T) {
	timeline := x.waitForTimeline(t, "of pod web-injected: env")
	requireAll(t, timeline, "By team-a, in container main of pod "+x.web.Name+": sha256sum /tmp/big", "portforward", "attach")
	if strings.Contains(timeline, "By reader") || strings.Contains(timeline, "container agent") {
		t.Errorf("a session that was refused is in the history:\n%s", timeline)
	}
}
