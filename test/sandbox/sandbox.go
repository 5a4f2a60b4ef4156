// Package sandbox runs kcp, Kubernetes control planes and jobferry itself as local processes on
// loopback. Only the kubelet is simulated, except in a RealCluster.
//
// A sandbox's state is all in its directory. Starting a part that already runs returns a handle on
// it, so a second program can open the same directory and go on where the first left off.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/jobferry/jobferry/test/sandbox/internal/process"
)

type (
	// Command says how to run a server and how to tell that it is ready.
	Command = process.Command
	// Process is a handle on a server: Stop, Kill, Pause, Resume, Start, LogFile, LogTail.
	Process = process.Process
	// State is what a Process is doing.
	State = process.State
)

// The states of a Process.
const (
	Running = process.Running
	Paused  = process.Paused
	Stopped = process.Stopped
)

// Options configure a Sandbox.
type Options struct {
	// Detach lets the servers outlive the calling program.
	Detach bool
}

// Sandbox is a directory and the processes recorded in it.
type Sandbox struct {
	// Dir holds the kubeconfigs, logs/ and state/.
	Dir string
	// Checkout is the root of the repository, whose bin/ holds the programs.
	Checkout string

	processes       process.Table
	portMutex       sync.Mutex
	supervisorMutex sync.Mutex
}

// Open returns the sandbox in dir. It starts nothing.
func Open(dir string, options Options) (*Sandbox, error) {
	checkout, err := FindCheckout()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir, Checkout: checkout}
	s.processes = process.Table{Dir: s.state("processes"), LogDir: filepath.Join(dir, "logs"), Detach: options.Detach}
	return s, nil
}

// Start runs a server, with its output in logs/NAME.log, and waits until it is ready. A running
// process of that name is replaced if its command or its program has changed.
func (s *Sandbox) Start(ctx context.Context, command Command) (*Process, error) {
	if command.Restart {
		if err := s.startSupervisor(ctx); err != nil {
			return nil, err
		}
	}
	p, err := s.processes.Ensure(ctx, command)
	if err != nil && p != nil && p.State() == Stopped {
		// It has never worked, so restarting it would only fill its log.
		err = errors.Join(err, p.Kill())
	}
	return p, err
}

func (s *Sandbox) startSupervisor(ctx context.Context) error {
	s.supervisorMutex.Lock()
	defer s.supervisorMutex.Unlock()
	path, err := findProgram(s.Bin("sandbox"))
	if err != nil {
		return err
	}
	_, err = s.processes.Ensure(ctx, Command{Name: "supervisor", Path: path, Args: []string{"supervise", "--dir=" + s.Dir}})
	return err
}

// Supervise restarts the processes that ask for it, until the context ends. Start runs it in a
// process of its own.
func (s *Sandbox) Supervise(ctx context.Context) { s.processes.Supervise(ctx) }

// Process returns the handle for a process that was started before, by any program.
func (s *Sandbox) Process(name string) *Process { return s.processes.Get(name) }

// Processes returns every process that was started, by name.
func (s *Sandbox) Processes() ([]*Process, error) { return s.processes.List() }

// Down ends every process and deletes the servers' data and credentials. The logs stay.
func (s *Sandbox) Down() error {
	all, err := s.Processes()
	if err != nil || len(all) == 0 {
		return err
	}
	// The data is about to go, so there is nothing that a graceful stop would save.
	if err := kill(all); err != nil {
		return err
	}
	for _, name := range fleetKubeconfigs {
		err = errors.Join(err, os.RemoveAll(s.Kubeconfig(name)))
	}
	return errors.Join(err, os.RemoveAll(s.EnvFile()), os.RemoveAll(s.state()))
}

func kill(processes []*Process) error {
	errs := make([]error, len(processes))
	var group sync.WaitGroup
	for i, p := range processes {
		group.Go(func() {
			if err := p.Kill(); !errors.Is(err, fs.ErrNotExist) {
				errs[i] = err
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// startServer is Start for a program that owns stored data, which another version may not read.
func (s *Sandbox) startServer(ctx context.Context, command Command) (*Process, error) {
	if old, err := s.Process(command.Name).Command(); err == nil && old.Path != command.Path {
		return nil, fmt.Errorf("%s has its data from %s. To swap in %s, run make down first", command.Name, old.Path, command.Path)
	}
	// A sandbox is shorter of cores than of memory, up to a point: with the e2e tests' workspaces, kcp would take 14 GiB.
	command.Env = append(command.Env, "GOGC=200", "GOMEMLIMIT=10GiB")
	return s.Start(ctx, command)
}

// state returns a path among the files that Down deletes.
func (s *Sandbox) state(elements ...string) string {
	return filepath.Join(append([]string{s.Dir, "state"}, elements...)...)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Another program may be reading the old file.
	partial, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return err
	}
	_, err = partial.Write(data)
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}
