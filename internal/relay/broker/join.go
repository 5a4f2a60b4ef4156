package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

const (
	syncerPatience = 20 * time.Second
	// streamLifetime bounds how long a right that was taken away still serves, and how long a client
	// that has stopped reading keeps its place. One that follows a log makes a new request and goes on.
	streamLifetime = time.Hour
)

// streamKey counts logs and pods apart, so that followed logs leave `pods` working.
type streamKey struct {
	workspace string
	subject   relay.Subject
}

// meeting is a tenant's wait for a syncer.
type meeting struct {
	tokenHash string
	arrived   chan net.Conn
	over      <-chan struct{}
}

// join invites the job's syncer, and then copies between it and the tenant until either hangs up.
func (b *broker) join(w http.ResponseWriter, r *http.Request, t *ticket, subject relay.Subject, job Job) error {
	assignment, err := placement(r, job)
	if err != nil {
		return err
	}
	key := streamKey{t.key.Workspace, subject}
	if subject == relay.PodLogs {
		key.subject = relay.Logs
	}
	if !b.streams.take(key) {
		return relay.Refusef(http.StatusTooManyRequests, "this workspace has %d streams of %s open, which is the limit; close one, or ask the provider to raise --logs-max-streams",
			b.streams.limit, key.subject)
	}
	defer b.streams.give(key)

	syncer, err := b.invite(r.Context(), clusterOf(assignment), subject)
	if err != nil {
		return err
	}
	defer hangUp(syncer)
	tenant, err := upgrade(w)
	if err != nil {
		return err
	}
	defer hangUp(tenant)

	ended := make(chan struct{}, 2)
	for _, ends := range [][2]net.Conn{{tenant, syncer}, {syncer, tenant}} {
		go func() {
			// The two sides tell a broken stream from a finished one themselves.
			_, _ = io.Copy(ends[0], ends[1])
			ended <- struct{}{}
		}()
	}
	ctx, cancel := b.withinTerm(r.Context(), streamLifetime)
	defer cancel()
	select {
	case <-ended:
	case <-ctx.Done():
	}
	return nil
}

var errTermEnded = errors.New("the hub leads no longer")

// withinTerm returns the context of an upgraded connection, which a server's shutdown does not reach.
func (b *broker) withinTerm(request context.Context, lifetime time.Duration) (context.Context, context.CancelFunc) {
	ofTerm, end := context.WithCancelCause(context.WithoutCancel(request))
	ctx, cancel := context.WithTimeout(ofTerm, lifetime)
	go func() {
		select {
		case <-b.stopped:
		case <-ctx.Done():
		}
		end(errTermEnded)
	}()
	return ctx, cancel
}

// placement returns the Assignment that a request for an upgrade can be joined with.
func placement(r *http.Request, job Job) (*workload.Assignment, error) {
	if err := checkUpgrade(r); err != nil {
		return nil, err
	}
	assignment, reachable := job.Placement()
	switch {
	case assignment == nil:
		return nil, relay.Refusef(http.StatusConflict, "the job is on no cluster")
	case !reachable:
		return nil, errUnreachable(assignment.Spec.Target)
	}
	return assignment, nil
}

func errUnreachable(cluster string) error {
	return relay.Refusef(http.StatusServiceUnavailable, "cluster %s, which has the job's pods, is unreachable; try again when it is back", cluster)
}

func clusterOf(a *workload.Assignment) relay.Cluster {
	return relay.Cluster{Name: a.Spec.Target, Namespace: a.Namespace, Assignment: a.Name, IsReachable: true}
}

// invite returns the connection of a cluster's syncer.
func (b *broker) invite(ctx context.Context, cluster relay.Cluster, subject relay.Subject) (net.Conn, error) {
	if b.server.Identity() == nil {
		return nil, errNoCertificate
	}
	ctx, cancel := context.WithTimeout(ctx, syncerPatience)
	defer cancel()
	id, token := strings.ToLower(rand.Text()), relay.NewToken()
	m := &meeting{tokenHash: relay.HashToken(token), arrived: make(chan net.Conn), over: ctx.Done()}
	b.meetings.Store(id, m)
	defer b.meetings.Delete(id)

	secret := relay.Invitation{
		Pass:       relay.Pass{URL: b.server.URL().JoinPath(invitationsPath, id).String(), CABundle: b.server.Identity().CABundle, Token: token},
		Subject:    subject,
		Assignment: cluster.Assignment,
	}.Secret(cluster.Namespace, "invitation-"+id)
	defer b.spent.Add(client.ObjectKeyFromObject(secret))
	if err := b.live.Create(ctx, secret); err != nil {
		return nil, fmt.Errorf("the hub cannot call cluster %s: %w", cluster.Name, err)
	}
	select {
	case connection := <-m.arrived:
		return connection, nil
	case <-ctx.Done():
		return nil, relay.Refusef(http.StatusGatewayTimeout, "cluster %s did not connect within %s. Ask the provider to check that its syncer is running and can reach %s",
			cluster.Name, syncerPatience, b.server.URL())
	}
}

func (b *broker) serveSyncer(w http.ResponseWriter, r *http.Request) error {
	if err := checkUpgrade(r); err != nil {
		return err
	}
	id := r.PathValue("id")
	found, _ := b.meetings.Load(id)
	m, waiting := found.(*meeting)
	if !waiting || !matches(bearerToken(r), m.tokenHash) || !b.meetings.CompareAndDelete(id, m) {
		return errBadPass
	}
	connection, err := upgrade(w)
	if err != nil {
		return err
	}
	select {
	case m.arrived <- connection:
	case <-m.over:
		hangUp(connection)
	}
	return nil
}

func checkUpgrade(r *http.Request) error {
	if r.Header.Get("Upgrade") != relay.Protocol {
		return relay.Refusef(http.StatusUpgradeRequired, "the hub speaks %s over HTTP/1.1; use a plugin and a syncer of the hub's version", relay.Protocol)
	}
	return nil
}

// upgrade takes the connection from the HTTP server. A client sends nothing until it has this answer,
// so nothing is left in the server's buffer.
func upgrade(w http.ResponseWriter) (net.Conn, error) {
	connection, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	// If this fails, so does the next read.
	fmt.Fprintf(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", relay.Protocol)
	return connection, nil
}

func hangUp(connection net.Conn) { _ = connection.Close() }

// collectInvitations finds those that an earlier leader left behind.
func (b *broker) collectInvitations(ctx context.Context) error {
	var secrets corev1.SecretList
	if err := b.live.List(ctx, &secrets, client.HasLabels{relay.InvitationLabel}); err != nil {
		return fmt.Errorf("listing invitations: %w", err)
	}
	for _, secret := range secrets.Items {
		if protocol.IsOwnNamespace(secret.Namespace) {
			b.spent.Add(client.ObjectKeyFromObject(&secret))
		}
	}
	return nil
}

func (b *broker) deleteInvitation(ctx context.Context, key client.ObjectKey) error {
	return client.IgnoreNotFound(b.live.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}))
}
