package recorder

import (
	"context"
	"errors"
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/history/store"
)

// delivery is logs on their way to the store. They need no buffer here, since a syncer holds them until they are stored.
type delivery struct {
	logs   []history.KeptLog
	stored chan error
}

var errNotCaughtUp = errors.New("the history has yet to take in the present jobs")

// KeepsLogs is false if syncers should send none.
func (r *Recorder) KeepsLogs() bool { return r.IsOn() && r.options.KeepsLogs }

// KeepLogs returns once the logs are stored, or the context ends.
func (r *Recorder) KeepLogs(ctx context.Context, logs []history.KeptLog) error {
	d := delivery{logs, make(chan error, 1)}
	select {
	case r.deliveries <- d:
		return <-d.stored
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) keepLogs(ctx context.Context, logs []history.KeptLog) error {
	// The store takes logs only for the runs that it knows of.
	if err := w.step(ctx); err != nil {
		return err
	}
	if !w.lastSeen.IsZero() || !w.leads {
		return errNotCaughtUp
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return w.store.KeepLogs(ctx, logs, w.options.Limits, time.Now())
}

// Logs answers a valid query about a job, whose UID it does not go by.
func (r *Recorder) Logs(ctx context.Context, job history.Job, query history.LogsQuery) (answer history.Logs, err error) {
	if !r.IsOn() {
		return answer, nil
	}
	err = r.ask(ctx, history.Scope{Workspace: job.Workspace, Namespace: job.Namespace}, func(ctx context.Context, s *store.Store) (err error) {
		answer, err = s.Logs(ctx, job, query)
		return err
	})
	answer.AreKept = r.KeepsLogs()
	return answer, err
}
