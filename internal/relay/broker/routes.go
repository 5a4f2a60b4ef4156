package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/kinds"
)

const (
	requestsPath    = "requests"
	invitationsPath = "invitations"

	// A request can overtake the job that it is about, and a new leader takes a moment to see all jobs.
	jobPatience = 5 * time.Second
	jobPoll     = 50 * time.Millisecond
)

var errBadPass = relay.Refusef(http.StatusUnauthorized, "the token is wrong, used or expired; make a new request")

func (b *broker) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	mux.HandleFunc("POST /"+requestsPath+"/{id}/{subject}", b.asLeader(b.serveTenant))
	mux.HandleFunc("POST /"+invitationsPath+"/{id}/{subject}", b.asLeader(b.serveSyncer))
	return mux
}

// asLeader runs a handler that has written nothing if it returns an error.
func (b *broker) asLeader(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !b.leading.Load() {
			http.Error(w, "only standby replicas of the hub answered; its load balancer must spread a client's connections over all replicas", relay.StatusStandby)
			return
		}
		err := serve(w, r)
		if refusal, refused := errors.AsType[*relay.Refusal](err); refused {
			http.Error(w, refusal.Message, refusal.Status)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func bearerToken(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (b *broker) serveTenant(w http.ResponseWriter, r *http.Request) error {
	t := b.tickets.redeem(r.PathValue("id"), bearerToken(r), time.Now())
	if t == nil {
		return errBadPass
	}
	b.requests.Add(t.key)

	subject := relay.Subject(r.PathValue("subject"))
	if allowed := t.subjects(b.isProviders(t)); !slices.Contains(allowed, subject) {
		return relay.Refusef(http.StatusForbidden, "this request is good only for %v", allowed)
	}
	switch {
	case subject == relay.NamespacePods:
		return b.serveNamespacePods(w, r, t)
	case t.spec.Job == nil || subject == relay.KeptLogs:
		return b.answerQuestion(w, r, t, subject)
	}
	job, err := b.findJob(r.Context(), t)
	if err != nil {
		return err
	}
	switch subject {
	case relay.Explanation:
		return reply(w, job.Explain())
	case relay.Pausing:
		return reply(w, job.PauseSwitch())
	case relay.Session:
		return b.serveSession(w, r, t, job)
	}
	return b.join(w, r, t, subject, job)
}

// subjects returns what the right to create the ticket's request extends to.
func (t *ticket) subjects(isProviders bool) []relay.Subject {
	ofNamespace := []relay.Subject{relay.Positions, relay.Prospects, relay.Deleted, relay.History, relay.Usage, relay.Waits, relay.Quotas, relay.NamespacePods}
	switch {
	case t.key.resource == execRequests:
		return []relay.Subject{relay.Session}
	case t.spec.Job == nil && isProviders:
		return append(ofNamespace, relay.FleetJobs, relay.HistoryStatus)
	case t.spec.Job == nil:
		return ofNamespace
	case t.key.resource == logRequests:
		return []relay.Subject{relay.Logs, relay.PodLogs, relay.KeptLogs}
	default:
		return []relay.Subject{relay.Pods, relay.Explanation, relay.Pausing}
	}
}

// findJob looks only in the workspace and namespace in which kcp let the request be created.
func (b *broker) findJob(ctx context.Context, t *ticket) (Job, error) {
	kind := schema.GroupKind{Group: t.spec.Job.Group, Kind: t.spec.Job.Kind}
	for _, builtIn := range kinds.All() {
		if kind.Group == "" && kind.Kind == builtIn.Name() {
			kind.Group = builtIn.Resource().Group
		}
	}
	var job Job
	// Running out of time leaves the job nil.
	_ = wait.PollUntilContextTimeout(ctx, jobPoll, jobPatience, true, func(context.Context) (bool, error) {
		job = b.inspector.Job(kind, t.key.Sibling(t.spec.Job.Name))
		return job != nil, nil
	})
	if job == nil {
		return nil, relay.Refusef(http.StatusNotFound, "the hub knows no %s %s in namespace %s", t.spec.Job.Kind, t.spec.Job.Name, t.key.Namespace)
	}
	return job, nil
}

func reply(w http.ResponseWriter, answer any) error {
	body, err := json.Marshal(answer)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		// A client that has left needs no answer.
		_, _ = w.Write(body)
	}
	return err
}
