// Package harness gives e2e tests their servers, identities, jobs and waits.
//
// All tests share one sandbox, whose parts start when a test first asks for them. Whatever a New
// function returns belongs to the calling test and is cleaned up after it. A typical test:
//
//	func TestJobCompletes(t *testing.T) {
//		t.Parallel()
//		tenant := harness.Team(t, "cpu=2")
//		job := harness.Job("hello", harness.Pods(2), harness.Requests("cpu=1"), harness.UntilFinished)
//		tenant.Create(t, job)
//		tenant.WaitForRunningPods(t, job, 2)
//		tenant.Finish(t, job)
//		tenant.WaitForCondition(t, job, "Complete")
//	}
//
// A test that stops or cuts a shared part must not call t.Parallel. NewCompute avoids the need.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/jobferry/jobferry/test/sandbox"
)

// keepVariable names a directory whose sandbox the tests use and leave running.
const keepVariable = "E2E_SANDBOX"

// Tests mostly wait, so many more can run than there are cores.
const defaultParallelism = "8"

// shared is the state of the one test run in this process.
var shared struct {
	sandbox *sandbox.Sandbox
	kept    bool
	parts   sync.Map
}

// Main runs the tests, and returns the exit code.
func Main(m *testing.M) int {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func run(m *testing.M) (code int, err error) {
	if err := flag.Set("test.parallel", defaultParallelism); err != nil {
		return 0, err
	}
	flag.Parse()

	if dir := os.Getenv(keepVariable); dir != "" {
		return runAndKeep(m, dir)
	}
	dir, err := os.MkdirTemp(scratchDir(), "jobferry e2e ")
	if err != nil {
		return 0, err
	}
	if shared.sandbox, err = sandbox.Open(dir, sandbox.Options{}); err != nil {
		return 0, err
	}
	dismiss, err := downOnDeath(shared.sandbox)
	if err != nil {
		return 0, err
	}
	defer dismiss()

	code = m.Run()
	if err := errors.Join(checkForPanics(shared.sandbox), shared.sandbox.Down()); err != nil || code != 0 {
		fmt.Fprintf(os.Stderr, "The servers' logs are in %s\n", sandbox.ShellQuote(filepath.Join(dir, "logs")))
		return code, err
	}
	return code, os.RemoveAll(dir)
}

// scratchDir is in memory if there is plenty, and otherwise empty, for the usual place. Even without fsync, etcd waits for a
// disk that a build keeps busy, and kcp then fails every write for many seconds.
func scratchDir() string {
	const memory, plenty = "/dev/shm", 8 << 30
	var room syscall.Statfs_t
	if os.Getenv("TMPDIR") != "" || syscall.Statfs(memory, &room) != nil || room.Bavail*uint64(room.Bsize) < plenty {
		return ""
	}
	return memory
}

func runAndKeep(m *testing.M, dir string) (int, error) {
	checkout, err := sandbox.FindCheckout()
	if err != nil {
		return 0, err
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(checkout, dir)
	}
	shared.kept = true
	if shared.sandbox, err = sandbox.Open(dir, sandbox.Options{Detach: true}); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// downOnDeath stops the sandbox if this process dies, as it does on a panic or a test timeout.
func downOnDeath(s *sandbox.Sandbox) (dismiss func(), err error) {
	guard := exec.Command("sh", "-c", `read -r _ || exec "$0" down --dir "$1"`, s.Bin("sandbox"), s.Dir)
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		fmt.Fprintln(lifeline)
		_ = guard.Wait()
	}, guard.Start()
}

var panicLine = regexp.MustCompile(`(?m)^(panic: |fatal error: ).*|Observed a panic.{0,200}`)

// checkForPanics finds the crashes that a restart or a recovery hid from the tests.
func checkForPanics(s *sandbox.Sandbox) error {
	processes, err := s.Processes()
	for _, p := range processes {
		if !strings.HasPrefix(p.Name(), "hub") && !strings.HasPrefix(p.Name(), "syncer") {
			continue
		}
		log, readErr := os.ReadFile(p.LogFile())
		if line := panicLine.Find(log); line != nil {
			err = errors.Join(err, fmt.Errorf("FAIL: %s crashed: %s", p.Name(), line))
		}
		err = errors.Join(err, readErr)
	}
	return err
}

// once starts a shared part for the first test that asks, and gives the others the same outcome.
func once[T any](t testing.TB, name string, start func(context.Context) (T, error)) T {
	t.Helper()
	part, err := begin(name, start)()
	Must(t, err)
	return part
}

// begin is once without the wait, so that parts can start side by side.
func begin[T any](name string, start func(context.Context) (T, error)) (wait func() (T, error)) {
	// The part outlives the test that happened to ask first, and so must its context.
	entry, known := shared.parts.LoadOrStore(name, sync.OnceValues(func() (T, error) { return start(context.Background()) }))
	wait = entry.(func() (T, error))
	if !known {
		go wait() //nolint:errcheck // Whoever needs the part gets the error.
	}
	return wait
}

// Sandbox returns the shared sandbox, for what the helpers here do not cover.
func Sandbox() *sandbox.Sandbox { return shared.sandbox }

// Program builds one of jobferry's programs, such as "importer", and returns its path.
func Program(t testing.TB, name string) string {
	t.Helper()
	return once(t, "program "+name, func(ctx context.Context) (string, error) {
		source := "./cmd/" + name
		switch name {
		case "sandbox":
			source = "./test/sandbox/cmd/sandbox"
		case "operator":
			source = "./examples/operator"
		}
		// With the flags of make build, so that neither links again what the other has.
		build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", Sandbox().Bin(name), source)
		build.Dir = Sandbox().Checkout
		_, err := sandbox.Output(build)
		return Sandbox().Bin(name), err
	})
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var notNameCharacters = regexp.MustCompile(`[^a-z0-9]+`)

// UniqueName returns a DNS label of at most 26 characters that recalls the test.
func UniqueName(t testing.TB) string {
	name := notNameCharacters.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return name[:min(len(name), 20)] + "-" + rand.String(5)
}

// cleanup runs after the test, unless that failed in a sandbox that is kept for inspection.
func cleanup(t testing.TB, clean func(context.Context) error) {
	t.Cleanup(func() {
		if t.Failed() && shared.kept {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), Timeout)
		defer cancel()
		if err := clean(ctx); err != nil {
			t.Errorf("cleaning up: %v", err)
		}
	})
}

// ShowLogOnFailure prints the end of a process's log if the test fails.
func ShowLogOnFailure(t testing.TB, p *sandbox.Process) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s is %s. %s ends:\n%s", p.Name(), p.State(), p.LogFile(), p.LogTail(20))
		}
	})
}
