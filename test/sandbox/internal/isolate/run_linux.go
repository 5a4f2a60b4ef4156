package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/jobferry/jobferry/test/sandbox/internal/proxy"
)

const (
	// firstExtraFile is the descriptor after standard error.
	firstExtraFile = 3
	// socketName leads from the inner process to the Import. It is relative to Dir, as a socket's path must be short.
	socketName = "import.sock"
)

// Run runs the program until the context ends, or the program does. The caller must be a command whose last argument
// is the Config as JSON, since it is run again inside the new namespaces.
func Run(ctx context.Context, config Config) error {
	// Linux sends the parent-death signal when the starting thread ends, so the thread is kept.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	run := runOutside
	if config.IsInside {
		run = runInside
	}
	group, groupCtx := errgroup.WithContext(ctx)
	child, err := run(groupCtx, group, config)
	if err != nil {
		return err
	}
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	child.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := child.Start(); err != nil {
		return fmt.Errorf("starting %s in a network of its own, which needs user namespaces: %w", config.Path, err)
	}
	group.Go(func() error { return errors.Join(errors.New("the program has stopped"), child.Wait()) })
	err = group.Wait()
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

// runOutside hands its listeners to the inner process: a socket stays in the network that it was made in.
func runOutside(ctx context.Context, group *errgroup.Group, config Config) (*exec.Cmd, error) {
	// An earlier run may have left its socket.
	if err := errors.Join(os.MkdirAll(config.Dir, 0o700), os.Chdir(config.Dir), os.RemoveAll(socketName)); err != nil {
		return nil, err
	}
	imports, err := net.Listen("unix", socketName)
	if err != nil {
		return nil, err
	}
	group.Go(func() error { return proxy.Serve(ctx, imports, config.Import) })
	config.IsInside = true
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	inner := exec.CommandContext(ctx, "/proc/self/exe", append(os.Args[1:len(os.Args)-1], string(encoded))...)
	for _, forward := range config.Exports {
		listener, err := net.Listen("tcp", forward.From)
		if err != nil {
			return nil, err
		}
		file, err := listener.(*net.TCPListener).File()
		if err != nil {
			return nil, err
		}
		inner.ExtraFiles = append(inner.ExtraFiles, file)
	}
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return inner, nil
}

func runInside(ctx context.Context, group *errgroup.Group, config Config) (*exec.Cmd, error) {
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("raising the loopback interface: %w", err)
	}
	// Mounts in a new user namespace never reach the host.
	for target, source := range config.Mounts {
		if err := errors.Join(os.MkdirAll(target, 0o777), unix.Mount(source, target, "", unix.MS_BIND, "")); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", target, err)
		}
	}
	imports, err := net.Listen("tcp", config.Import)
	if err != nil {
		return nil, err
	}
	toHost := func(ctx context.Context, _, socket string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", socket)
	}
	group.Go(func() error { return proxy.ServeVia(ctx, imports, toHost, socketName) })
	for i, forward := range config.Exports {
		listener, err := net.FileListener(os.NewFile(uintptr(firstExtraFile+i), forward.From))
		if err != nil {
			return nil, err
		}
		group.Go(func() error { return proxy.Serve(ctx, listener, forward.To) })
	}
	program := exec.CommandContext(ctx, config.Path, config.Args...)
	program.SysProcAttr = &syscall.SysProcAttr{}
	return program, nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket) //nolint:errcheck // It only served for the request.
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
