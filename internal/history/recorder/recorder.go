// Package recorder stands between the hub and its history's store. Whoever records something only appends to a bounded
// buffer, so a store that is slow, full, corrupt or absent delays nobody.
package recorder

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/history/store"
)

const (
	// maxBuffered holds a new leader's first look at 50,000 jobs. An entry takes about 500 bytes.
	maxBuffered = 100_000
	// maxSessions is how many wait for the store. One takes up to 2 KiB.
	maxSessions = 10_000
	// maxRemembered is how many submitters are known without the store.
	maxRemembered = 20_000
	// maxUserName is in bytes.
	maxUserName = 512
	// queriesAtOnce keeps questions from taking the hub's cores.
	queriesAtOnce = 2
)

// Options configure a Recorder.
type Options struct {
	// Address is nil if there is to be no store. Why then says so.
	Address *store.Address
	Why     string
	// IsTemporary says that the store goes with the hub's pod.
	IsTemporary bool
	Limits      store.Limits
	// KeepsLogs has the syncers send the ends of containers' logs.
	KeepsLogs bool
	// ComputeWorkspace is a logical cluster name.
	ComputeWorkspace string
}

// Recorder runs on every replica, since each serves the webhook. Only the leader's gets entries.
type Recorder struct {
	options Options
	// Tests shorten these three.
	capacity                     int
	flushInterval, retryInterval time.Duration

	submitters *lru.Cache
	queries    chan struct{}
	deliveries chan delivery

	mu          sync.Mutex
	submissions []history.Submission
	entries     []history.Entry
	sessions    []history.Session
	// droppedSince is when the buffer overflowed. Entries are dropped from then until the next census.
	droppedSince time.Time
	term         string
	// census is nil until the leader knows all its jobs.
	census func() []history.Entry
	// store is nil while there is a problem.
	store   *store.Store
	problem string
}

// New opens nothing.
func New(options Options) *Recorder {
	r := &Recorder{
		options: options, capacity: maxBuffered, flushInterval: flushInterval, retryInterval: retryInterval,
		submitters: lru.New(maxRemembered), queries: make(chan struct{}, queriesAtOnce), deliveries: make(chan delivery),
	}
	r.problem = options.Why
	if options.Address != nil {
		r.problem = "the store is being opened"
	}
	return r
}

// IsOn is false if entries would only be thrown away.
func (r *Recorder) IsOn() bool { return r.options.Address != nil }

// Submitted records who has created a job.
func (r *Recorder) Submitted(id, user string) {
	// A workspace's admin can choose the name. The copy lets go of the rest of a long one.
	user = strings.Clone(user[:min(len(user), maxUserName)])
	r.submitters.Add(id, user)
	if !r.IsOn() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.submissions) >= r.capacity {
		dropped.Inc()
		return
	}
	r.submissions = append(r.submissions, history.Submission{ID: id, User: user, At: time.Now()})
}

// Record takes an entry, which must not be changed afterwards.
func (r *Recorder) Record(entry history.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.droppedSince.IsZero() && len(r.entries) >= r.capacity {
		r.droppedSince = entry.At
	}
	if !r.droppedSince.IsZero() {
		dropped.Inc()
		return
	}
	r.entries = append(r.entries, entry)
}

// RecordSession takes a session when it opens, and again when it closes.
func (r *Recorder) RecordSession(session history.Session) {
	if !r.IsOn() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.sessions) >= maxSessions {
		dropped.Inc()
		return
	}
	r.sessions = append(r.sessions, session)
}

// Lead comes before a term's first entry.
func (r *Recorder) Lead(term string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.term = term
}

// Recover gives the recorder a way to ask for the present state of every job, by which it mends what was missed.
func (r *Recorder) Recover(census func() []history.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.census = census
}

var (
	recording = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "jobferry_history_up",
		Help: "1 while the history's store takes writes, and 0 otherwise. It is absent if the history is turned off.",
	}, nil)
	dropped = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "jobferry_history_dropped_total",
		Help: "Records that were dropped because the store had not taken the earlier ones.",
	})
)
