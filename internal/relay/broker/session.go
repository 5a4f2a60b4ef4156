package broker

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

const (
	// sessionLifetime bounds how long a right that was taken away still serves. A shell cannot be resumed, so it is a working day and more.
	sessionLifetime = 12 * time.Hour
	// maxRecordedCommand is in bytes.
	maxRecordedCommand = 1024
)

var errIdle = errors.New("the session is idle")

// serveSession joins a tenant with one pod, and records that.
func (b *broker) serveSession(w http.ResponseWriter, r *http.Request, t *ticket, job Job) error {
	assignment, err := placement(r, job)
	if err != nil {
		return err
	}
	if !b.sessions.take(t.key.Workspace) {
		return relay.Refusef(http.StatusTooManyRequests,
			"this workspace has %d sessions open, which is the limit; close one, or ask the provider to raise --exec-max-sessions", b.sessions.limit)
	}
	defer b.sessions.give(t.key.Workspace)
	tenant, err := upgrade(w)
	if err != nil {
		return err
	}
	defer hangUp(tenant)
	ctx, cancel := b.withinTerm(r.Context(), sessionLifetime)
	defer cancel()

	var request relay.SessionRequest
	syncer, opened, err := b.openSession(ctx, tenant, assignment, &request)
	session := newSession(t.spec.User, assignment, &request, opened)
	source := assignment.Spec.Source
	log := ctrl.Log.WithName("sessions").WithValues("session", session.ID, "user", session.User, "workspace", source.Workspace, "kind", source.Kind,
		"job", source.Namespace+"/"+source.Name, "cluster", assignment.Spec.Target)
	if err != nil {
		log.Info("Refused", "reason", protocol.Shorten(err.Error()))
		// A tenant that has left needs no answer.
		_ = relay.Say(tenant, relay.Frame{End: relay.EndWith(err)})
		return nil
	}
	log.Info("Opened", "action", session.Action, "pod", session.Pod, "container", session.Container, "command", session.Command)
	b.history.RecordSession(session)

	session.Why = b.carry(ctx, tenant, syncer, opened)
	session.Closed = time.Now().UTC().Truncate(time.Millisecond)
	log.Info("Closed", "cause", session.Why)
	b.history.RecordSession(session)
	return nil
}

// openSession reads the tenant's request, and passes it to the syncer as an order. So what is recorded is what is done.
func (b *broker) openSession(ctx context.Context, tenant net.Conn, a *workload.Assignment, request *relay.SessionRequest) (net.Conn, *relay.Opened, error) {
	err := relay.Hear(tenant, request)
	if err == nil {
		err = request.Validate()
	}
	if err != nil {
		return nil, nil, relay.Refusef(http.StatusBadRequest, "%v", err)
	}
	syncer, err := b.invite(ctx, clusterOf(a), relay.Session)
	if err != nil {
		return nil, nil, err
	}
	opened, err := relay.Greet(syncer, relay.Order{Session: request})
	if err != nil {
		hangUp(syncer)
	}
	return syncer, opened, err
}

// newSession takes nil for one that was not opened.
func newSession(user string, a *workload.Assignment, request *relay.SessionRequest, opened *relay.Opened) history.Session {
	session := history.Session{
		ID: strings.ToLower(rand.Text()), JobID: protocol.JobID(a.Spec.Source.Workspace, a.Spec.Source.UID),
		Run:  history.RunID{Attempt: a.Spec.Attempt, Number: a.Spec.Run, Cluster: a.Spec.Target},
		User: user, Action: request.Action, Pod: request.Pod, Command: shortened(request.Options.Command),
		Opened: time.Now().UTC().Truncate(time.Millisecond),
	}
	if opened != nil {
		session.Container = protocol.Shorten(opened.Container)
	}
	return session
}

func shortened(command []string) (kept []string) {
	room := maxRecordedCommand
	for _, word := range command {
		if len(word) >= room {
			return append(kept, strings.ToValidUTF8(word[:max(room, 0)], "")+"…")
		}
		kept = append(kept, word)
		room -= len(word) + len(" ")
	}
	return kept
}

// carry returns, as one word, why the session has ended.
func (b *broker) carry(ctx context.Context, tenant, syncer net.Conn, opened *relay.Opened) string {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := time.AfterFunc(b.idleTimeout, func() { cancel(errIdle) })
	defer idle.Stop()

	// If this fails, so does the next read.
	_ = relay.Say(tenant, relay.Frame{Opened: opened})
	relay.Splice(ctx, tenant, syncer, func(frames *bufio.Reader) {
		watchActivity(opened.Header, frames, func() { idle.Reset(b.idleTimeout) })
	})
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errIdle):
		return "Idle"
	case errors.Is(cause, context.DeadlineExceeded):
		return "TooLong"
	case errors.Is(cause, errTermEnded):
		return "HubStopped"
	}
	return "Ended"
}
