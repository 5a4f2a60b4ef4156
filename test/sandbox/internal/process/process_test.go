package process

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func newTable(t *testing.T) Table {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "with a space")
	table := Table{Dir: filepath.Join(dir, "processes"), LogDir: filepath.Join(dir, "logs")}
	t.Cleanup(func() {
		all, err := table.List()
		must(t, err)
		for _, p := range all {
			must(t, p.Kill())
		}
	})
	return table
}

func sleeper(name string) Command { return Command{Name: name, Path: "sleep", Args: []string{"600"}} }

func ensure(t *testing.T, table Table, command Command) *Process {
	t.Helper()
	p, err := table.Ensure(t.Context(), command)
	must(t, err)
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestControls(t *testing.T) {
	table := newTable(t)
	ensure(t, table, sleeper("server"))
	// A new handle knows only what is on disk, as in another program.
	p := table.Get("server")
	start := func() error { return p.Start(t.Context()) }
	for i, step := range []struct {
		act  func() error
		want State
	}{
		{p.Pause, Paused}, {p.Pause, Paused}, {p.Resume, Running}, {p.Resume, Running},
		{p.Stop, Stopped}, {p.Stop, Stopped}, {p.Kill, Stopped}, {start, Running},
		{p.Pause, Paused}, {start, Running},
		{p.Pause, Paused}, {p.Stop, Stopped}, {start, Running},
		{p.Pause, Paused}, {p.Kill, Stopped},
	} {
		must(t, step.act())
		if got := p.State(); got != step.want {
			t.Fatalf("after step %d it is %s, want %s", i, got, step.want)
		}
	}
	if err := p.Pause(); err == nil || !strings.Contains(err.Error(), "not running") {
		t.Errorf("pausing a stopped process gave %v", err)
	}
}

func TestEnsureReplacesOnlyAChangedCommand(t *testing.T) {
	table, command := newTable(t), sleeper("server")
	first := ensure(t, table, command).PID()
	if again := ensure(t, table, command).PID(); again != first {
		t.Errorf("the same command was restarted: pid %d became %d", first, again)
	}
	command.Args = []string{"601"}
	if changed := ensure(t, table, command).PID(); changed == first || changed == 0 {
		t.Errorf("after a change, pid %d became %d", first, changed)
	}
	if _, state := inspect(first); state != Stopped {
		t.Errorf("the replaced process is %s", state)
	}
}

func TestReusedPIDIsLeftAlone(t *testing.T) {
	table := newTable(t)
	stranger := exec.CommandContext(t.Context(), "sleep", "600")
	must(t, stranger.Start())
	t.Cleanup(func() { _ = stranger.Wait() })

	p := table.Get("server")
	must(t, p.save(record{Command: sleeper("server"), PID: stranger.Process.Pid, Birth: "of an earlier process"}))
	if state := p.State(); state != Stopped {
		t.Errorf("the recorded process is %s", state)
	}
	must(t, p.Stop())
	must(t, p.Kill())
	if _, state := inspect(stranger.Process.Pid); state != Running {
		t.Errorf("the process that now has the pid is %s", state)
	}
}

func TestFailureNamesAndQuotesTheLog(t *testing.T) {
	table := newTable(t)
	unready := httptest.NewServer(http.NotFoundHandler())
	defer unready.Close()
	p, err := table.Ensure(t.Context(), Command{
		Name: "server", Path: "sh", Args: []string{"-c", `echo "port $((6000+443)) is taken" >&2`}, ReadyURL: unready.URL,
	})
	for _, want := range []string{"server did not become ready: it exited", p.LogFile(), "port 6443 is taken"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}

func TestSuperviseRestartsOnlyWhatCrashed(t *testing.T) {
	table := newTable(t)
	supervised := func(name string) *Process {
		command := sleeper(name)
		command.Restart = true
		return ensure(t, table, command)
	}
	// Supervise goes by name, so it has passed over the others when it restarts the last.
	killed, stopped, crashed := supervised("killed"), supervised("stopped"), supervised("z-crashed")
	plain := ensure(t, table, sleeper("plain"))
	must(t, killed.Kill())
	must(t, stopped.Stop())
	first := crashed.PID()
	must(t, syscall.Kill(plain.PID(), syscall.SIGKILL))
	must(t, syscall.Kill(first, syscall.SIGKILL))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var supervisor sync.WaitGroup
	supervisor.Go(func() { table.Supervise(ctx) })
	defer supervisor.Wait()
	defer cancel()
	for pid := 0; pid == 0 || pid == first; pid = crashed.PID() {
		must(t, ctx.Err())
		time.Sleep(pollInterval)
	}
	for _, p := range []*Process{killed, stopped, plain} {
		if state := p.State(); state != Stopped {
			t.Errorf("%s is %s", p.Name(), state)
		}
	}
}
