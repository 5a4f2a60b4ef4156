package recorder

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/history/store"
)

const (
	// flushInterval is about how much a crash can lose.
	flushInterval = time.Second
	// idleInterval is how often a leader with nothing to record says that it is still there.
	idleInterval  = 10 * time.Second
	pruneInterval = 5 * time.Minute
	retryInterval = 5 * time.Second

	writeTimeout = time.Minute
	// A migration or a first pruning may have millions of rows to go through.
	upkeepTimeout = 10 * time.Minute
	// leavingTimeout is how long a store that hangs can hold up the hub's exit.
	leavingTimeout = 2 * time.Second

	batchSize = 2000
)

const reasonDropped = "The store did not take the hub's records in time, so some were dropped. " +
	"Each Assignment's latest run was recovered; other runs may be missing or cut short."

// Start begins to write. Call stop after the last entry: it saves what is left, and says that nothing is missing.
func (r *Recorder) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// run is ended by no failure of the store.
func (r *Recorder) run(ctx context.Context) {
	log := ctrl.Log.WithName("history")
	if !r.IsOn() {
		log.Info("Running without history", "reason", r.options.Why)
		return
	}
	for ctx.Err() == nil {
		err := r.keep(ctx)
		if ctx.Err() != nil {
			break
		}
		if isNews := r.setStore(nil, err.Error()); isNews {
			log.Error(err, "Running without history until the store works; mend it, or set --history-url")
		}
		select {
		case <-ctx.Done():
		case <-time.After(r.retryInterval):
		}
	}
}

// setStore takes nil with a problem, and reports whether that is another than before.
func (r *Recorder) setStore(s *store.Store, problem string) (isNews bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNews = r.problem != problem
	r.store, r.problem = s, problem
	if s == nil {
		recording.WithLabelValues().Set(0)
	} else {
		recording.WithLabelValues().Set(1)
	}
	return isNews
}

// keep opens the store, and writes to it until that fails or the context ends.
func (r *Recorder) keep(ctx context.Context) error {
	openCtx, cancel := context.WithTimeout(ctx, upkeepTimeout)
	defer cancel()
	s, err := store.Open(openCtx, *r.options.Address, r.options.ComputeWorkspace, time.Now())
	if err != nil {
		return fmt.Errorf("opening the %s store: %w", r.options.Address.Kind(), err)
	}
	// Whatever closing could report has been reported by a write.
	defer func() { _ = s.Close() }()

	w := &writer{Recorder: r, store: s}
	ticker := time.NewTicker(r.flushInterval)
	defer ticker.Stop()
	for {
		if err := w.step(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("writing to the %s store: %w", r.options.Address.Kind(), err)
		}
		if isNews := r.setStore(s, ""); isNews {
			ctrl.Log.WithName("history").Info("Recording history", "store", r.options.Address.Kind(), "temporary", r.options.IsTemporary)
		}
		select {
		case <-ticker.C:
		case d := <-r.deliveries:
			d.stored <- w.keepLogs(ctx, d.logs)
		case <-ctx.Done():
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavingTimeout)
			defer cancel()
			_, err := w.flush(ctx, true)
			return err
		}
	}
}

// writer lasts as long as one opening of the store, which may be another store than the last time.
type writer struct {
	*Recorder
	store *store.Store

	leads bool
	// lastSeen is how far the history was complete when this writer began to lead. It is zero once a census has mended that.
	lastSeen      time.Time
	wrote, pruned time.Time
}

func (w *writer) step(ctx context.Context) (err error) {
	w.mu.Lock()
	term, census := w.term, w.census
	w.mu.Unlock()

	if term != "" && !w.leads {
		leadCtx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		if w.lastSeen, err = w.store.Lead(leadCtx, term, time.Now()); err != nil {
			return err
		}
		w.leads = true
	}
	// Pruning comes first, since it may be what gives a full store room. A standby's store may be its own, and grows too.
	if time.Since(w.pruned) >= pruneInterval {
		pruneCtx, cancel := context.WithTimeout(ctx, upkeepTimeout)
		defer cancel()
		if err := w.store.Prune(pruneCtx, w.options.Limits, time.Now()); err != nil {
			return err
		}
		w.pruned = time.Now()
	}
	if _, err := w.flush(ctx, false); err != nil || !w.leads || census == nil {
		return err
	}
	return w.mend(ctx, census)
}

// flush writes what is in the buffer now, and returns its entries. They leave the buffer only once they are stored.
func (w *writer) flush(ctx context.Context, isLeaving bool) (written []history.Entry, err error) {
	w.mu.Lock()
	term, submissions, entries, sessions, now := w.term, w.submissions, w.entries, w.sessions, time.Now()
	isComplete := w.leads && w.lastSeen.IsZero() && w.droppedSince.IsZero()
	w.mu.Unlock()
	if !w.leads {
		entries = nil
	}
	written = entries

	isDue := isComplete && (isLeaving || now.Sub(w.wrote) >= idleInterval)
	for isDue || len(submissions)+len(entries)+len(sessions) > 0 {
		batch := store.Batch{Submissions: submissions[:min(len(submissions), batchSize)], Sessions: sessions}
		submissions, sessions = submissions[len(batch.Submissions):], nil
		// A run is charged to the submitter that is known by then.
		if len(submissions) == 0 {
			batch.Entries = entries[:min(len(entries), batchSize)]
			entries = entries[len(batch.Entries):]
		}
		if isComplete && len(submissions)+len(entries) == 0 {
			batch.Term, batch.CompleteUntil, batch.IsLast = term, now, isLeaving
		}
		if err := w.write(ctx, batch); err != nil {
			return nil, err
		}
		w.forget(batch)
		isDue = false
	}
	return written, nil
}

func (w *writer) write(ctx context.Context, batch store.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	w.wrote = time.Now()
	return w.store.Write(ctx, batch, w.wrote)
}

// forget takes a batch out of the buffer. The copies let go of a large buffer once it has been written.
func (w *writer) forget(batch store.Batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.submissions = slices.Clone(w.submissions[len(batch.Submissions):])
	w.entries = slices.Clone(w.entries[len(batch.Entries):])
	w.sessions = slices.Clone(w.sessions[len(batch.Sessions):])
}

// mend brings the store up to the present, after a time in which it was told nothing or not all.
func (w *writer) mend(ctx context.Context, takeCensus func() []history.Entry) error {
	w.mu.Lock()
	droppedSince, isFlushed := w.droppedSince, len(w.entries) == 0
	w.mu.Unlock()
	if w.lastSeen.IsZero() && droppedSince.IsZero() || !droppedSince.IsZero() && !isFlushed {
		return nil
	}
	lastSeen := w.lastSeen
	if !droppedSince.IsZero() {
		lastSeen = droppedSince
		gap := history.Gap{Period: history.Period{Since: droppedSince, Until: time.Now()}, Reason: reasonDropped}
		if err := w.write(ctx, store.Batch{Gaps: []history.Gap{gap}, CompleteUntil: droppedSince}); err != nil {
			return err
		}
		w.mu.Lock()
		w.droppedSince = time.Time{}
		w.mu.Unlock()
	}

	census := history.Census{At: time.Now()}
	census.Entries = takeCensus()
	// A run that has left the hub's state before the census has its end in the buffer, which therefore goes first.
	w.lastSeen = lastSeen
	meanwhile, err := w.flush(ctx, false)
	if err != nil {
		return err
	}
	for entries := range slices.Chunk(census.Entries, batchSize) {
		if err := w.write(ctx, store.Batch{Entries: entries}); err != nil {
			return err
		}
	}
	// What has come since the census is in the store by now, and is not missing.
	census.Entries = append(census.Entries, meanwhile...)
	settleCtx, cancel := context.WithTimeout(ctx, upkeepTimeout)
	defer cancel()
	if err := w.store.Settle(settleCtx, census, lastSeen); err != nil {
		return err
	}
	w.lastSeen = time.Time{}
	return nil
}
