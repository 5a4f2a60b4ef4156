package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
)

// ServeTunnels is an HTTP proxy for TLS connections, until the context ends.
func ServeTunnels(ctx context.Context, listener net.Listener, dial Dial) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	return ignoreShutdown(ctx, http.Serve(listener, tunneler(dial)))
}

type tunneler Dial

func (dial tunneler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodConnect {
		http.Error(w, "This proxy takes only CONNECT: use an https URL.", http.StatusMethodNotAllowed)
		return
	}
	server, err := dial(request.Context(), "tcp", request.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close() //nolint:errcheck // The peers see any failure themselves.
	// A client sends nothing before the answer, so nothing is left in the buffer.
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer client.Close() //nolint:errcheck // As above.
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	join(client, server)
}
