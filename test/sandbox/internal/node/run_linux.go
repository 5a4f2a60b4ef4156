package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/jobferry/jobferry/test/sandbox/internal/proxy"
)

// Run runs the node until the context ends, or one of its daemons does. The kernel ends all its
// processes, mounts and interfaces with the script, and the script with the caller.
func Run(ctx context.Context, config Config) error {
	if err := Supported(); err != nil {
		return err
	}
	if err := config.writeFiles(); err != nil {
		return err
	}
	// Linux sends the parent-death signal when the starting thread ends, so the thread is kept.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	group, groupCtx := errgroup.WithContext(ctx)
	script := exec.CommandContext(groupCtx, "bash", filepath.Join(config.Dir, "boot.sh"))
	script.Env, script.Stdout, script.Stderr = config.environment(), os.Stdout, os.Stderr
	script.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
		// Given this way, Go also makes every mount private, so that none reaches the host.
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	if err := script.Start(); err != nil {
		return fmt.Errorf("making the node's namespaces, which a container allows only if it is privileged: %w", err)
	}
	group.Go(func() error { return errors.Join(errors.New("the node has stopped"), script.Wait()) })
	group.Go(func() error { return connect(groupCtx, config, script.Process.Pid) })
	err := group.Wait()
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

// connect serves the forwards and the proxy of the node that has this process.
func connect(ctx context.Context, config Config, pid int) error {
	if err := os.WriteFile(PIDFile(config.Dir), []byte(strconv.Itoa(pid)), 0o600); err != nil {
		return err
	}
	inside, err := networkOf(pid)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	carry := func(forward Forward, listen func(network, address string) (net.Listener, error), dial proxy.Dial) {
		group.Go(func() error {
			listener, err := listen("tcp", forward.From)
			if err != nil {
				return err
			}
			return proxy.ServeVia(ctx, listener, dial, forward.To)
		})
	}
	for _, forward := range config.Imports {
		carry(forward, inside.listen, (&net.Dialer{}).DialContext)
	}
	for _, forward := range config.Exports {
		carry(forward, net.Listen, inside.dial)
	}
	group.Go(func() error {
		listener, err := inside.listen("tcp", proxyPort)
		if err != nil {
			return err
		}
		return proxy.ServeTunnels(ctx, listener, inside.dial)
	})
	return group.Wait()
}
