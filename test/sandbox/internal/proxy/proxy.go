// Package proxy forwards TCP connections. Run as a process of its own it is a network link that can
// fail: paused, it swallows traffic, and stopped, it refuses it.
package proxy

import (
	"context"
	"io"
	"log"
	"net"
)

// Serve forwards each connection to target, until the context ends.
func Serve(ctx context.Context, listener net.Listener, target string) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		client, err := listener.Accept()
		if err != nil {
			return ignoreShutdown(ctx, err)
		}
		go forward(ctx, client, target)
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

func forward(ctx context.Context, client net.Conn, target string) {
	defer client.Close() //nolint:errcheck // The peers see any failure themselves.
	server, err := (&net.Dialer{}).DialContext(ctx, "tcp", target)
	if err != nil {
		log.Print(err)
		return
	}
	defer server.Close() //nolint:errcheck // As above.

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
