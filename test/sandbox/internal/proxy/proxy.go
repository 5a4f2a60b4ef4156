// Package proxy forwards TCP connections. Run as a process of its own it is a network link that can
// fail: paused, it swallows traffic, and stopped, it refuses it.
package proxy

import (
	"context"
	"io"
	"log"
	"net"
)

// Dial opens a connection, as a net.Dialer does.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Serve forwards each connection to target, until the context ends.
func Serve(ctx context.Context, listener net.Listener, target string) error {
	return ServeVia(ctx, listener, (&net.Dialer{}).DialContext, target)
}

// ServeVia is Serve with another way to reach the target.
func ServeVia(ctx context.Context, listener net.Listener, dial Dial, target string) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		client, err := listener.Accept()
		if err != nil {
			return ignoreShutdown(ctx, err)
		}
		go forward(ctx, client, dial, target)
	}
}

func ignoreShutdown(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

func forward(ctx context.Context, client net.Conn, dial Dial, target string) {
	defer client.Close() //nolint:errcheck // The peers see any failure themselves.
	server, err := dial(ctx, "tcp", target)
	if err != nil {
		log.Print(err)
		return
	}
	defer server.Close() //nolint:errcheck // As above.
	join(client, server)
}

// join copies between two connections until one of them ends.
func join(client, server net.Conn) {
	// TLS has its own goodbye, so when either side hangs up the other has nothing left to say.
	hungUp := make(chan struct{}, 2)
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		hungUp <- struct{}{}
	}
	go pipe(server, client)
	go pipe(client, server)
	<-hungUp
}
