package sandbox

import (
	"context"
	"net"
)

// Link is the network between one syncer and kcp.
type Link struct {
	sandbox *Sandbox
	name    string
}

// Link returns the link of the syncer with this process name.
func (s *Sandbox) Link(syncer string) Link { return Link{sandbox: s, name: syncer + "-link"} }

func (l Link) start(ctx context.Context, to Address) (Address, error) {
	path, err := findProgram(l.sandbox.Bin("sandbox"))
	if err != nil {
		return Address{}, err
	}
	address, err := l.sandbox.Address(l.name)
	if err != nil {
		return Address{}, err
	}
	command := Command{Name: l.name, Path: path, Args: []string{"proxy", address.String(), to.String()}}
	if _, err := l.sandbox.Start(ctx, command); err != nil {
		return Address{}, err
	}
	return address, l.Heal(ctx)
}

func (l Link) proxy() *Process { return l.sandbox.Process(l.name) }

// Cut makes the link swallow traffic: connections stay open and nothing answers.
func (l Link) Cut() error {
	if l.proxy().State() == Stopped {
		// Already closed, or never started: Close tells the two apart.
		return l.Close()
	}
	return l.proxy().Pause()
}

// Close breaks the link's connections and refuses new ones.
func (l Link) Close() error { return l.proxy().Kill() }

// Heal undoes Cut and Close. What was sent during a Cut arrives now, if its connection has lasted.
func (l Link) Heal(ctx context.Context) error {
	if err := l.proxy().Launch(); err != nil {
		return err
	}
	address, err := l.sandbox.Address(l.name)
	if err != nil {
		return err
	}
	return l.proxy().WaitFor(ctx, "listen", func(ctx context.Context) error {
		connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", address.String())
		if err != nil {
			return err
		}
		return connection.Close()
	})
}
