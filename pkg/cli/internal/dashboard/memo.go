package dashboard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

const (
	// freshFor is how long an answer serves every request for it. Most cost kcp a few writes.
	freshFor = 2 * time.Second
	// slowlyFreshFor is the same for what is dear to work out, and changes slowly.
	slowlyFreshFor = 30 * time.Second
	// restPerRead lets reading take at most a fifth of the time, however long a list is.
	restPerRead = 4
	// shortestPatience is the least that a source waits for the hub before it does without.
	shortestPatience = 3 * time.Second
	// keptAnswers bounds the memory of each memo.
	keptAnswers = 8
)

// memos has one for each kind of question. They let a page answer quickly however slow its source is, and let paging and
// sorting cost no further read.
type memos struct {
	jobs   *memo[string, []fleetlist.Job]
	past   *memo[pastQuestion, accounts.Jobs]
	job    *memo[JobRef, Job]
	story  *memo[JobRef, accounts.Jobs]
	pods   *memo[JobRef, [][]string]
	queues *memo[string, Queues]
	fleet  *memo[struct{}, Fleet]
	doctor *memo[struct{}, []Check]
	usage  *memo[usageQuestion, accounts.Usage]
	waits  *memo[usageQuestion, accounts.Waits]
}

func newMemos(ctx context.Context, options Options) memos {
	source, viewer := options.Source, options.Viewer
	quickly, slowly := pace{ctx, options.Timeout, freshFor}, pace{ctx, options.Timeout, slowlyFreshFor}
	return memos{
		jobs:   newMemo(quickly, source.Jobs),
		job:    newMemo(quickly, source.Job),
		pods:   newMemo(quickly, source.Pods),
		queues: newMemo(quickly, source.Queues),
		past: newMemo(quickly, func(ctx context.Context, warn Warn, q pastQuestion) (accounts.Jobs, error) {
			return source.History(ctx, warn, q.query(time.Now()))
		}),
		story: newMemo(quickly, func(ctx context.Context, warn Warn, job JobRef) (accounts.Jobs, error) {
			return source.History(ctx, warn, job.storyQuery())
		}),
		fleet: newMemo(quickly, func(ctx context.Context, warn Warn, _ struct{}) (Fleet, error) {
			return source.Fleet(ctx, warn)
		}),
		doctor: newMemo(slowly, func(ctx context.Context, warn Warn, _ struct{}) ([]Check, error) {
			return source.Doctor(ctx, warn)
		}),
		usage: newMemo(slowly, func(ctx context.Context, warn Warn, q usageQuestion) (accounts.Usage, error) {
			return source.Usage(ctx, warn, q.query(viewer, time.Now()))
		}),
		waits: newMemo(slowly, func(ctx context.Context, warn Warn, q usageQuestion) (accounts.Waits, error) {
			return source.Waits(ctx, warn, q.query(viewer, time.Now()))
		}),
	}
}

// pace is what the reads of a memo share. They outlast the request that begins them, and end with the server.
type pace struct {
	server            context.Context
	timeout, freshFor time.Duration
}

// memo remembers the latest answer to each question, and has at most one read of it under way.
type memo[Question comparable, Value any] struct {
	pace
	read func(context.Context, Warn, Question) (Value, error)

	mu      sync.Mutex
	entries map[Question]*entry[Value]
}

func newMemo[Question comparable, Value any](p pace, read func(context.Context, Warn, Question) (Value, error)) *memo[Question, Value] {
	return &memo[Question, Value]{pace: p, read: read, entries: map[Question]*entry[Value]{}}
}

// answer is the outcome of one read.
type answer[Value any] struct {
	value    Value
	err      error
	warnings []string
	// at is when the read began. It is zero while none has ended.
	at time.Time
	// isTroubled is true if the read has failed, or has waited in vain for a part of the answer.
	isTroubled bool
}

type entry[Value any] struct {
	// lastAsked belongs to the memo's lock, and the rest to this one.
	lastAsked time.Time

	mu         sync.Mutex
	latest     answer[Value]
	freshUntil time.Time
	// reading is closed when the read that is under way ends. It is nil if there is none.
	reading chan struct{}
}

// begin starts a read, unless the last answer is fresh or one is under way.
func (m *memo[Question, Value]) begin(question Question) *entry[Value] {
	e := m.entryFor(question)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reading == nil && !time.Now().Before(e.freshUntil) {
		e.reading = make(chan struct{})
		go m.refresh(e, question)
	}
	return e
}

func (m *memo[Question, Value]) entryFor(question Question) *entry[Value] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries[question] == nil {
		if len(m.entries) >= keptAnswers {
			byLastAsked := func(a, b Question) int { return m.entries[a].lastAsked.Compare(m.entries[b].lastAsked) }
			delete(m.entries, slices.MinFunc(slices.Collect(maps.Keys(m.entries)), byLastAsked))
		}
		m.entries[question] = &entry[Value]{}
	}
	m.entries[question].lastAsked = time.Now()
	return m.entries[question]
}

func (m *memo[Question, Value]) refresh(e *entry[Value], question Question) {
	ctx, cancel := context.WithTimeout(m.server, m.timeout)
	defer cancel()
	found := answer[Value]{at: time.Now()}
	warn := func(text string) {
		e.mu.Lock()
		defer e.mu.Unlock()
		found.warnings = append(found.warnings, text)
	}
	found.value, found.err = m.read(ctx, warn, question)
	took := time.Since(found.at)
	hasFailed := found.err != nil && !errors.Is(found.err, ErrGone)
	found.isTroubled = hasFailed || len(found.warnings) > 0 && took >= shortestPatience
	rest := max(m.freshFor, restPerRead*took)
	if found.isTroubled {
		// A reload should show at once that the trouble is over. The page's own refreshing slows down.
		rest = freshFor
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	close(e.reading)
	e.latest, e.freshUntil, e.reading = found, time.Now().Add(rest), nil
}

// forget follows a change, after which an old answer would mislead.
func (m *memo[Question, Value]) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.entries)
}

// await gives a read that is under way until the context ends. It returns the latest answer, and whether a later one is due.
func (e *entry[Value]) await(ctx context.Context) (latest answer[Value], isReading bool) {
	e.mu.Lock()
	reading := e.reading
	e.mu.Unlock()
	if reading != nil {
		select {
		case <-reading:
		case <-ctx.Done():
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.latest, e.reading != nil
}
