package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jobferry/jobferry/test/sandbox"
)

// Running is a command that runs beside the test, and is killed when that ends.
type Running struct {
	name           string
	stdout, stderr string
	done           chan struct{}
	err            error
}

// Begin starts kubectl.
func (s Session) Begin(t testing.TB, args ...string) *Running {
	t.Helper()
	return BeginCommand(t, s.Command(t, args...))
}

// BeginPlugin starts kubectl kcp workload.
func (s Session) BeginPlugin(t testing.TB, args ...string) *Running {
	t.Helper()
	return s.Begin(t, append([]string{"kcp", "workload"}, args...)...)
}

// BeginCommand takes one with the test's context.
func BeginCommand(t testing.TB, command *exec.Cmd) *Running {
	t.Helper()
	dir := t.TempDir()
	r := &Running{name: strings.Join(command.Args[1:], " "), stdout: filepath.Join(dir, "stdout"), stderr: filepath.Join(dir, "stderr"), done: make(chan struct{})}
	stdout, err := os.Create(r.stdout)
	Must(t, err)
	stderr, err := os.Create(r.stderr)
	Must(t, err)
	command.Stdout, command.Stderr = stdout, stderr
	Must(t, errors.Join(command.Start(), stdout.Close(), stderr.Close()))
	go func() {
		r.err = command.Wait()
		close(r.done)
	}()
	t.Cleanup(func() { <-r.done })
	return r
}

// Output returns what it has printed so far.
func (r *Running) Output() (stdout, stderr string) {
	out, _ := os.ReadFile(r.stdout)
	notes, _ := os.ReadFile(r.stderr)
	return string(out), string(notes)
}

// Describe returns both outputs.
func (r *Running) Describe() string {
	stdout, stderr := r.Output()
	return "stdout:\n" + stdout + "stderr:\n" + stderr
}

func (r *Running) hasEnded() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// WaitFor waits until either output has the text, with any number of spaces between its words.
func (r *Running) WaitFor(t testing.TB, text string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to print %q", r.name, text), func() error {
		hasEnded := r.hasEnded()
		if strings.Contains(spaces.ReplaceAllString(r.Describe(), " "), spaces.ReplaceAllString(text, " ")) {
			return nil
		}
		if hasEnded {
			t.Fatalf("%s ended with %v while %q was due\n%s", r.name, r.err, text, r.Describe())
		}
		return errors.New("it has not")
	}, r.Describe)
}

var spaces = regexp.MustCompile(" +")

// Wait returns how it has ended.
func (r *Running) Wait(t testing.TB) error {
	t.Helper()
	Eventually(t, r.name+" to end", func() error {
		if !r.hasEnded() {
			return errors.New("it runs")
		}
		return nil
	}, r.Describe)
	return r.err
}

// WaitForEnd returns the standard output of a command that succeeds.
func (r *Running) WaitForEnd(t testing.TB) string {
	t.Helper()
	if err := r.Wait(t); err != nil {
		t.Fatalf("%s: %v\n%s", r.name, err, r.Describe())
	}
	stdout, _ := r.Output()
	return stdout
}

// Proxy runs kubectl kcp workload proxy, and returns the session's user as a client of that.
func (s Session) Proxy(t testing.TB) Session {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "proxy.kubeconfig")
	s.BeginPlugin(t, "proxy", "--kubeconfig-out", kubeconfig).WaitFor(t, "Serving on")
	access, err := sandbox.LoadAccess(kubeconfig)
	Must(t, err)
	return As(access).In(s.Namespace)
}

// User returns one of the workspace's who has no right yet, in the tenant's namespace.
func (n *Tenant) User(t testing.TB, name string, groups ...string) Session {
	t.Helper()
	access, err := n.Workspace.User(name, groups...)
	Must(t, err)
	return As(access).In(n.Namespace)
}
