// Package process runs servers whose state is on disk, so that one program can start a server and
// another can pause, stop or restart it.
package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	stopGrace    = 15 * time.Second
	killGrace    = time.Minute
	pollInterval = 50 * time.Millisecond
)

// Command says how to run a server and how to tell that it is ready.
type Command struct {
	// Name identifies the process and its log.
	Name string
	Path string
	Args []string
	// Env adds NAME=value pairs to the caller's environment.
	Env []string
	// ReadyURL, if set, answers 200 once the server is ready.
	ReadyURL string
	// CAFile verifies a ReadyURL that uses TLS.
	CAFile string
	// Restart has Supervise run the server again when it exits by itself, as a kubelet would.
	Restart bool
}

// Table is the set of processes recorded in a directory.
type Table struct {
	Dir    string
	LogDir string
	// Detach lets processes outlive the caller. Without it, Linux kills them when the caller dies.
	Detach bool
}

// Process is a handle on a recorded process, which may or may not be running.
type Process struct {
	table Table
	name  string
}

// State is what a process is doing.
type State string

// The states of a process.
const (
	Running State = "running"
	Paused  State = "paused"
	Stopped State = "stopped"
)

// Get returns the handle for a name.
func (t Table) Get(name string) *Process { return &Process{table: t, name: name} }

// List returns every recorded process, by name.
func (t Table) List() ([]*Process, error) {
	entries, err := os.ReadDir(t.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []*Process
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			all = append(all, t.Get(name))
		}
	}
	return all, nil
}

// Ensure runs the command and waits until it is ready. A process of that name is kept if it runs the
// same command from the same build, and is replaced otherwise.
func (t Table) Ensure(ctx context.Context, command Command) (*Process, error) {
	p := t.Get(command.Name)
	old, err := p.load()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// A log without a record is from an earlier sandbox.
		err = os.RemoveAll(p.LogFile())
	case err != nil:
		return nil, err
	case reflect.DeepEqual(old.Command, command) && old.Build == buildOf(command.Path):
		return p, p.Start(ctx)
	default:
		err = p.Stop()
	}
	if err != nil {
		return nil, err
	}
	if err := p.save(record{Command: command}); err != nil {
		return nil, err
	}
	return p, p.Start(ctx)
}

// Name returns the name that the process was recorded under.
func (p *Process) Name() string { return p.name }

// Command returns the recorded command.
func (p *Process) Command() (Command, error) {
	r, err := p.load()
	return r.Command, err
}

// PID returns the process's id, or 0 if it is not running.
func (p *Process) PID() int {
	if r, err := p.load(); err == nil && r.state() != Stopped {
		return r.PID
	}
	return 0
}

// State reports what the process is doing.
func (p *Process) State() State {
	r, err := p.load()
	if err != nil {
		return Stopped
	}
	return r.state()
}

// Start runs the recorded command again, or resumes it, and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return err
	}
	return p.WaitReady(ctx)
}

// Launch is Start without the wait, for a server that cannot become ready yet.
func (p *Process) Launch() error {
	return p.locked(func(r record) error {
		if r.state() != Stopped {
			return p.Resume()
		}
		return p.spawn(r)
	})
}

func (p *Process) spawn(r record) error {
	if err := os.MkdirAll(p.table.LogDir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(p.LogFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close() //nolint:errcheck // The child writes through its own descriptor.
	fmt.Fprintf(log, "--- %s starting %s %q\n", time.Now().Format(time.RFC3339), r.Command.Path, r.Command.Args)

	cmd := exec.Command(r.Command.Path, r.Command.Args...)
	cmd.Env = append(os.Environ(), r.Command.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = attributes(p.table.Detach)

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, so the thread is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- fmt.Errorf("could not start %s: %w", p.name, err)
			return
		}
		r.PID, r.Build, r.Wanted = cmd.Process.Pid, buildOf(r.Command.Path), true
		r.Birth, _ = inspect(r.PID)
		err := p.save(r)
		if err != nil {
			// Nothing could stop it later.
			err = errors.Join(err, cmd.Process.Kill())
		}
		started <- err
		_ = cmd.Wait() // Only reaps it: the log says why it ended.
	}()
	return <-started
}

// Stop asks the process to end, kills it if it lingers, and waits until it is gone.
func (p *Process) Stop() error {
	if err := p.dismiss(); err != nil {
		return err
	}
	r, err := p.load()
	if err != nil {
		return err
	}
	if err := errors.Join(r.signal(syscall.SIGTERM), r.signal(syscall.SIGCONT)); err != nil {
		return err
	}
	if r.reaches(Stopped, stopGrace) {
		return nil
	}
	return p.Kill()
}

// Kill ends the process as a crash would, and waits until it is gone.
func (p *Process) Kill() error {
	if err := p.dismiss(); err != nil {
		return err
	}
	return p.move(syscall.SIGKILL, Stopped)
}

// dismiss keeps Supervise from bringing the process back.
func (p *Process) dismiss() error {
	return p.locked(func(r record) error {
		r.Wanted = false
		return p.save(r)
	})
}

// Pause freezes the process. Its connections stay open and unanswered.
func (p *Process) Pause() error { return p.move(syscall.SIGSTOP, Paused) }

// Resume lets a paused process go on.
func (p *Process) Resume() error { return p.move(syscall.SIGCONT, Running) }

func (p *Process) move(signal syscall.Signal, want State) error {
	r, err := p.load()
	if err != nil {
		return err
	}
	if want != Stopped && r.state() == Stopped {
		return fmt.Errorf("%s is not running: start it first. Its log is %s", p.name, p.LogFile())
	}
	if err := r.signal(signal); err != nil {
		return err
	}
	if !r.reaches(want, killGrace) {
		return fmt.Errorf("%s (pid %d) is %s, not %s", p.name, r.PID, r.state(), want)
	}
	return nil
}
