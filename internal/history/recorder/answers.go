package recorder

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/history/store"
)

// queryTimeout includes the wait for other queries.
const queryTimeout = 8 * time.Second

// ErrUnavailable is all that a tenant learns of a store's trouble, whose own words may name hosts and files.
var ErrUnavailable = errors.New("the hub's history is not available; the provider's `kubectl kcp workload doctor` says why")

// ask lets a function read the store.
func (r *Recorder) ask(ctx context.Context, scope history.Scope, read func(context.Context, *store.Store) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	r.mu.Lock()
	s, err := r.store, errors.New(r.problem)
	r.mu.Unlock()

	if s != nil {
		select {
		case r.queries <- struct{}{}:
			err = read(ctx, s)
			<-r.queries
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the hub's history did not answer within %s; narrow the question, or try again", queryTimeout)
	case scope != history.Scope{}:
		return ErrUnavailable
	}
	return fmt.Errorf("the hub's history is not available: %w", err)
}

// Jobs answers a valid query.
func (r *Recorder) Jobs(ctx context.Context, scope history.Scope, query history.JobsQuery) (answer history.Jobs, err error) {
	err = r.ask(ctx, scope, func(ctx context.Context, s *store.Store) (err error) {
		answer, err = s.Jobs(ctx, scope, query, time.Now())
		return err
	})
	return answer, err
}

// Usage answers a valid query.
func (r *Recorder) Usage(ctx context.Context, scope history.Scope, query history.UsageQuery) (answer history.Usage, err error) {
	err = r.ask(ctx, scope, func(ctx context.Context, s *store.Store) (err error) {
		answer, err = s.Usage(ctx, scope, query, time.Now())
		return err
	})
	return answer, err
}

// Waits answers a valid query.
func (r *Recorder) Waits(ctx context.Context, scope history.Scope, query history.WaitsQuery) (answer history.Waits, err error) {
	err = r.ask(ctx, scope, func(ctx context.Context, s *store.Store) (err error) {
		answer, err = s.Waits(ctx, scope, query, time.Now())
		return err
	})
	return answer, err
}

// submittersTimeout leaves time to list the jobs without them.
const submittersTimeout = 3 * time.Second

// Submitters returns, by ID, those that are known. A store that does not answer only leaves more unknown.
func (r *Recorder) Submitters(ctx context.Context, ids []string) map[string]string {
	submitters := map[string]string{}
	var forgotten []string
	for _, id := range ids {
		if user, isKnown := r.submitters.Get(id); isKnown {
			submitters[id] = user.(string)
		} else {
			forgotten = append(forgotten, id)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, submittersTimeout)
	defer cancel()
	_ = r.ask(ctx, history.Scope{}, func(ctx context.Context, s *store.Store) error {
		stored, err := s.Submitters(ctx, forgotten)
		maps.Copy(submitters, stored)
		return err
	})
	return submitters
}

// Status is for the provider.
func (r *Recorder) Status(ctx context.Context) history.Status {
	status := history.Status{IsTemporary: r.options.IsTemporary, KeepsLogs: r.KeepsLogs()}
	if r.IsOn() {
		status.Store = r.options.Address.Kind()
	}
	err := r.ask(ctx, history.Scope{}, func(ctx context.Context, s *store.Store) (err error) {
		status.Coverage, err = s.Coverage(ctx, time.Now())
		return err
	})
	if err != nil {
		status.Problem = err.Error()
	}
	return status
}
