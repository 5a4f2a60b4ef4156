package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func open(t *testing.T, dir string) *Sandbox {
	t.Helper()
	s, err := Open(dir, Options{})
	must(t, err)
	t.Cleanup(func() { must(t, s.Down()) })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sleeper(name string) Command { return Command{Name: name, Path: "sleep", Args: []string{"600"}} }

func TestDownLeavesOnlyLogsAndTheUsersFiles(t *testing.T) {
	s := open(t, t.TempDir())
	var pids []int
	for _, name := range []string{"paused", "running"} {
		p, err := s.Start(t.Context(), sleeper(name))
		must(t, err)
		pids = append(pids, p.PID())
	}
	must(t, s.Process("paused").Pause())
	for _, file := range []string{s.Kubeconfig("east"), s.Kubeconfig("mine"), s.EnvFile()} {
		must(t, writeFile(file, nil))
	}

	must(t, open(t, s.Dir).Down())

	for _, pid := range pids {
		// The pid lasts a moment longer, until it is reaped.
		for deadline := time.Now().Add(time.Minute); !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("pid %d still exists", pid)
			}
		}
	}
	entries, err := os.ReadDir(s.Dir)
	must(t, err)
	var left []string
	for _, entry := range entries {
		left = append(left, entry.Name())
	}
	if diff := cmp.Diff([]string{"logs", "mine.kubeconfig"}, left); diff != "" {
		t.Errorf("files left (-want +got):\n%s", diff)
	}
}

func TestDownGoesOnPastADamagedRecord(t *testing.T) {
	s := open(t, t.TempDir())
	p, err := s.Start(t.Context(), sleeper("server"))
	must(t, err)
	damaged := s.state("processes", "damaged.json")
	must(t, writeFile(damaged, []byte("{")))

	if err := s.Down(); err == nil || !strings.Contains(err.Error(), damaged) {
		t.Errorf("got %v, want an error that names %s", err, damaged)
	}
	if state := p.State(); state != Stopped {
		t.Errorf("the other process is %s", state)
	}
	must(t, os.Remove(damaged))
}

func TestAddressIsStablePerName(t *testing.T) {
	dir := t.TempDir()
	address := func(name string) Address {
		address, err := open(t, dir).Address(name)
		must(t, err)
		return address
	}
	if first, other, again := address("kcp"), address("hub"), address("kcp"); first != again || first == other {
		t.Errorf("kcp got %s and then %s, and hub got %s", first, again, other)
	}
}

func TestSwappingAServerUnderItsDataIsRefused(t *testing.T) {
	s := open(t, t.TempDir())
	p, err := s.startServer(t.Context(), sleeper("kcp"))
	must(t, err)
	_, err = s.startServer(t.Context(), Command{Name: "kcp", Path: "true"})
	if err == nil || !strings.Contains(err.Error(), "make down") || p.State() != Running {
		t.Errorf("got %v, and the old server is %s", err, p.State())
	}
}

func TestMissingServerIsNamed(t *testing.T) {
	s := open(t, t.TempDir())
	t.Setenv("KCP", "no/such/kcp")
	t.Setenv("WEST_KUBE", "/no/such/dir")
	_, kcpErr := s.StartKCP(t.Context())
	_, westErr := s.StartWest(t.Context())
	for path, err := range map[string]error{filepath.Join(s.Checkout, "no/such/kcp"): kcpErr, "/no/such/dir/kube-apiserver": westErr} {
		if err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want an error that names %s", err, path)
		}
	}
}

func TestShellQuote(t *testing.T) {
	for _, text := range []string{"", "plain/path-1.2", "a b", "it's", `"$HOME"`, "`id`", "a\nb", `back\slash`, "*", "~", "a;b", "größe"} {
		got, err := Output(exec.Command("sh", "-c", "printf '[%s]' "+ShellQuote(text)))
		if must(t, err); got != "["+text+"]" {
			t.Errorf("the shell read %q as %s", text, got)
		}
	}
}
