package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
)

// maxPodLogs is how many logs one connection reads at once. HTTP/2 allows more, so that the rest can be refused in words.
const maxPodLogs = 128

// servePodLogs speaks HTTP/2, in which a reader that stalls holds up no other.
func (a *agent) servePodLogs(ctx context.Context, tenant net.Conn, name string) error {
	if err := relay.Hear(tenant, &relay.Query{}); err != nil {
		return err
	}
	assignment, err := a.readLive(ctx, name)
	if err != nil {
		return relay.Say(tenant, relay.Frame{End: relay.EndWith(err)})
	}
	if err := relay.Say(tenant, relay.Frame{Opened: &relay.Opened{}}); err != nil {
		return err
	}

	listener := &onlyConnection{Conn: tenant, closed: make(chan struct{})}
	server := &http.Server{
		Handler:     &podLogs{agent: a, assignment: assignment, turns: make(chan struct{}, maxPodLogs)},
		BaseContext: func(net.Listener) context.Context { return ctx },
		Protocols:   &http.Protocols{},
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: 2 * maxPodLogs, SendPingTimeout: relay.HeartbeatInterval, PingTimeout: relay.SilenceLimit},
	}
	server.Protocols.SetUnencryptedHTTP2(true)
	// It ends with the connection, and that is its only error.
	_ = server.Serve(listener)
	return nil
}

// onlyConnection is a connection, and a listener that yields nothing else.
type onlyConnection struct {
	net.Conn
	isAccepted bool
	closing    sync.Once
	closed     chan struct{}
}

func (c *onlyConnection) Accept() (net.Conn, error) {
	if !c.isAccepted {
		c.isAccepted = true
		return c, nil
	}
	<-c.closed
	return nil, net.ErrClosed
}

func (c *onlyConnection) Addr() net.Addr { return c.LocalAddr() }

func (c *onlyConnection) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// podLogs serves the logs of one Assignment's pods.
type podLogs struct {
	*agent
	assignment *workload.Assignment
	turns      chan struct{}
}

func (l *podLogs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case l.turns <- struct{}{}:
		defer func() { <-l.turns }()
	default:
		http.Error(w, "too many of this job's logs are being read at once; choose fewer pods", http.StatusTooManyRequests)
		return
	}
	log, err := l.open(r)
	if err != nil {
		http.Error(w, err.Error(), cmp.Or(relay.StatusOf(err), http.StatusBadGateway))
		return
	}
	defer log.Close() //nolint:errcheck // It was only read.
	out := relay.Flushing(w)
	if _, err := io.Copy(out, log); err != nil {
		// That tells the tenant that the log has not ended.
		panic(http.ErrAbortHandler)
	}
}

func (l *podLogs) open(r *http.Request) (io.ReadCloser, error) {
	var options corev1.PodLogOptions
	if err := json.NewDecoder(io.LimitReader(r.Body, 4<<10)).Decode(&options); err != nil {
		return nil, relay.Refusef(http.StatusBadRequest, "the options are malformed: %v", err)
	}
	options.InsecureSkipTLSVerifyBackend = false
	assignment := l.assignment
	if cached := l.Assignments.Get(assignment.Name); assignment.Status.Namespace == "" && cached != nil {
		// The job has started since the connection was made.
		assignment = cached
	}
	pod, err := l.readPod(r.Context(), assignment, strings.TrimPrefix(r.URL.Path, "/"))
	if err != nil {
		return nil, err
	}
	log, err := l.cluster.Pods(pod.Namespace).GetLogs(pod.Name, &options).Stream(r.Context())
	if apierrors.IsForbidden(err) {
		err = lacksRight("read logs", err)
	}
	return log, clustersRefusal(err, assignment)
}
