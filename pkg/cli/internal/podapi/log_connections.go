package podapi

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/jobferry/jobferry/internal/relay"
)

// logsIdleTime lets a tool read a job's pods one after another over one connection. It is short, since that counts against the
// workspace's limit on streams.
const logsIdleTime = 2 * time.Second

// logConnections keeps one connection for each Assignment whose logs are being read. Its zero value is ready to use.
type logConnections struct {
	mu           sync.Mutex
	byAssignment map[string]*logConnection
}

type logConnection struct {
	// users is guarded by the mutex of the logConnections.
	users int
	// dialing is held while the connection is looked at or made, so that many readers who come at once make one.
	dialing sync.Mutex
	client  *http.ClientConn
}

// use keeps an Assignment's connection at least until the context ends.
func (l *logConnections) use(ctx context.Context, assignment string) *logConnection {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byAssignment == nil {
		l.byAssignment = map[string]*logConnection{}
	}
	if l.byAssignment[assignment] == nil {
		l.byAssignment[assignment] = &logConnection{}
	}
	c := l.byAssignment[assignment]
	c.users++
	context.AfterFunc(ctx, func() { time.AfterFunc(logsIdleTime, func() { l.release(assignment, c) }) })
	return c
}

func (l *logConnections) release(assignment string, c *logConnection) {
	l.mu.Lock()
	c.users--
	isLast := c.users == 0
	if isLast {
		delete(l.byAssignment, assignment)
	}
	l.mu.Unlock()
	if !isLast {
		return
	}
	c.dialing.Lock()
	defer c.dialing.Unlock()
	if c.client != nil {
		_ = c.client.Close()
	}
}

// get returns the connection, or makes one in place of one that has broken.
func (c *logConnection) get(ctx context.Context, dial func(context.Context) (net.Conn, error)) (_ *http.ClientConn, err error) {
	c.dialing.Lock()
	defer c.dialing.Unlock()
	if c.client != nil && c.client.Err() == nil {
		return c.client, nil
	}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		Protocols:   &http.Protocols{},
		HTTP2:       &http.HTTP2Config{SendPingTimeout: relay.HeartbeatInterval, PingTimeout: relay.SilenceLimit},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	c.client, err = transport.NewClientConn(ctx, "http", syncerHost)
	return c.client, err
}

// syncerHost stands in a URL for the other end of a connection. Nothing looks it up.
const syncerHost = "syncer.invalid:80"

// open reaches the syncer of a pod's job, for a subject that goes on in another protocol.
func open[Message any](ctx context.Context, s *Server, subject relay.Subject, pod *entry, first Message) (net.Conn, *relay.Opened, error) {
	connection, err := s.options.Connect(ctx, subject, pod.object.GetNamespace(), &pod.job)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = connection.Close() })()
	opened, err := relay.Greet(connection, first)
	if err != nil {
		return nil, nil, errors.Join(err, connection.Close())
	}
	return connection, opened, nil
}
