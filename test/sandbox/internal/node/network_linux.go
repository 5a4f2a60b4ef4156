package node

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// network is a network namespace. A socket stays in the one that it was made in, whoever uses it later.
type network struct{ namespace *os.File }

func networkOf(pid int) (network, error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	return network{namespace}, err
}

// enter calls a function on a thread that is in the network.
func (n network) enter(call func() error) error {
	done := make(chan error)
	go func() {
		// Never unlocked, so that the thread ends here, and no other goroutine runs in the namespace.
		runtime.LockOSThread()
		if err := unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- fmt.Errorf("entering the node's network: %w", err)
			return
		}
		done <- call()
	}()
	return <-done
}

func (n network) listen(protocol, address string) (listener net.Listener, err error) {
	err = n.enter(func() (err error) {
		listener, err = net.Listen(protocol, address)
		return err
	})
	return listener, err
}

// dial takes no host name: Go would resolve and dial that on other threads, in the host's network.
func (n network) dial(ctx context.Context, protocol, address string) (connection net.Conn, err error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("%q is not IP:PORT, and the node's proxy resolves no names", address)
	}
	err = n.enter(func() (err error) {
		connection, err = (&net.Dialer{}).DialContext(ctx, protocol, address)
		return err
	})
	return connection, err
}
