package broker

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

// History answers within a scope, which the broker has from where kcp let the request be created.
type History interface {
	Jobs(context.Context, history.Scope, history.JobsQuery) (history.Jobs, error)
	Usage(context.Context, history.Scope, history.UsageQuery) (history.Usage, error)
	Waits(context.Context, history.Scope, history.WaitsQuery) (history.Waits, error)
	Status(context.Context) history.Status
	Logs(context.Context, history.Job, history.LogsQuery) (history.Logs, error)

	RecordSession(history.Session)
	KeepsLogs() bool
	KeepLogs(context.Context, []history.KeptLog) error
}

// maxQuestion is far more than any question needs.
const maxQuestion = 64 << 10

// isProviders reports whether a request is in the hub's own namespace. Whoever may write there is the provider.
func (b *broker) isProviders(t *ticket) bool {
	return t.key.Workspace == b.computeWorkspace && t.key.Namespace == protocol.HubNamespace
}

func (b *broker) scopeOf(t *ticket) history.Scope {
	if b.isProviders(t) {
		return history.Scope{}
	}
	return history.Scope{Workspace: t.key.Workspace, Namespace: t.key.Namespace}
}

// answerQuestion serves the subjects that are about no one job, or about one that need not exist.
func (b *broker) answerQuestion(w http.ResponseWriter, r *http.Request, t *ticket, subject relay.Subject) error {
	ctx, scope := r.Context(), b.scopeOf(t)
	switch subject {
	case relay.Positions:
		return reply(w, b.inspector.Positions(t.key.Workspace, t.key.Namespace))
	case relay.Prospects:
		return reply(w, b.inspector.Prospects(t.key.Workspace, t.key.Namespace))
	case relay.Deleted:
		return reply(w, b.inspector.Deleted(t.key.Workspace, t.key.Namespace))
	case relay.History:
		return answer(w, r, func(query history.JobsQuery) (history.Jobs, error) { return b.history.Jobs(ctx, scope, query) })
	case relay.Usage:
		return answer(w, r, func(query history.UsageQuery) (history.Usage, error) { return b.history.Usage(ctx, scope, query) })
	case relay.Waits:
		return answer(w, r, func(query history.WaitsQuery) (history.Waits, error) { return b.history.Waits(ctx, scope, query) })
	case relay.FleetJobs:
		return answer(w, r, func(query relay.FleetQuery) (relay.FleetPage, error) { return b.inspector.FleetJobs(ctx, query) })
	case relay.Quotas:
		return reply(w, b.inspector.Quota(t.key.Workspace, t.key.Namespace))
	case relay.KeptLogs:
		// The provider's scope does not extend to logs.
		job := history.Job{Workspace: t.key.Workspace, Namespace: t.key.Namespace, Kind: t.spec.Job.Kind, Name: t.spec.Job.Name}
		return answer(w, r, func(query history.LogsQuery) (history.Logs, error) { return b.history.Logs(ctx, job, query) })
	case relay.HistoryStatus:
		return reply(w, b.history.Status(ctx))
	}
	return relay.Refusef(http.StatusNotFound, "the hub has no answer on %s", subject)
}

// answer reads a question from the request's body.
func answer[Question interface{ Validate() error }, Answer any](w http.ResponseWriter, r *http.Request, find func(Question) (Answer, error)) error {
	var question Question
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestion)).Decode(&question); err != nil {
		return relay.Refusef(http.StatusBadRequest, "the question is not JSON of at most %d bytes: %v", maxQuestion, err)
	}
	if err := question.Validate(); err != nil {
		return relay.Refusef(http.StatusBadRequest, "%v", err)
	}
	found, err := find(question)
	if err != nil {
		return relay.Refusef(http.StatusServiceUnavailable, "%v", err)
	}
	return reply(w, found)
}
