package recorder

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/history/store"
	"github.com/jobferry/jobferry/test/postgres"
)

// hub is a leader whose jobs each hold one GPU.
type hub struct {
	*Recorder
	stop func()

	mu sync.Mutex
	// present holds the last entry of each job that has an Assignment.
	present map[string]history.Entry
}

func startHub(t *testing.T, url, term string) *hub {
	t.Helper()
	address, err := store.ParseAddress(url)
	if err != nil {
		t.Fatal(err)
	}
	h := &hub{Recorder: New(Options{Address: &address, ComputeWorkspace: "compute", Limits: store.Limits{Retention: time.Hour, Bytes: 1 << 30}}), present: map[string]history.Entry{}}
	h.capacity, h.flushInterval, h.retryInterval = 10, 10*time.Millisecond, 20*time.Millisecond
	h.Lead(term)
	h.Recover(h.takeCensus)
	h.stop = h.Start()
	t.Cleanup(h.stop)
	return h
}

func (h *hub) takeCensus() (entries []history.Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, entry := range h.present {
		entries = append(entries, entry)
	}
	return entries
}

// ran records a job that has just run for a minute.
func (h *hub) ran(name string) {
	job, now := history.Job{Workspace: "a", Namespace: "default", Name: name, UID: types.UID(name)}, time.Now()
	start := now.Add(-time.Minute)
	entry := history.Entry{ID: job.ID(), At: now, Job: &job, Run: &history.RunState{
		Admitted: start, Started: start, Ended: now, IsOver: true, Holding: []history.Amount{{Held: 1}},
	}}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.present[name] = entry
	h.Submitted(job.ID(), "maria")
	h.Record(entry)
}

func (h *hub) waitFor(t *testing.T, want string) {
	t.Helper()
	var got string
	err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		usage, err := h.Usage(ctx, history.Scope{}, history.UsageQuery{})
		var seconds float64
		for _, row := range usage.Items {
			seconds += row.Held
		}
		if got = fmt.Sprintf("%.0f runs, %d gaps", seconds/60, len(usage.Gaps)); err != nil {
			got = err.Error()
		}
		return strings.HasPrefix(got, want), nil
	})
	if err != nil {
		t.Fatalf("got %q, want %q", got, want)
	}
}

const unavailable = "the hub's history is not available: "

func TestAStoreThatGoesAwayLosesNothingThatFitsInTheBuffer(t *testing.T) {
	server := postgres.Start(t)
	h := startHub(t, server.NewDatabase(t), "1/a")
	h.ran("before")
	h.waitFor(t, "1 runs, 0 gaps")

	server.Stop(t)
	h.ran("during")
	h.waitFor(t, unavailable+"opening the PostgreSQL store")
	if _, err := h.Jobs(t.Context(), history.Scope{Workspace: "a", Namespace: "default"}, history.JobsQuery{Limit: 1}); !errors.Is(err, ErrUnavailable) {
		t.Errorf("a tenant is told: %v", err)
	}
	server.Restart(t)
	h.waitFor(t, "2 runs, 0 gaps")
}

func TestWhatOverflowsIsRecoveredAndReported(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.db")
	if err := os.WriteFile(path, []byte(strings.Repeat("not a database\n", 1000)), 0o600); err != nil {
		t.Fatal(err)
	}
	h := startHub(t, "sqlite:"+path, "1/a")
	h.waitFor(t, unavailable+"opening the SQLite store")
	for i := range 30 {
		h.ran(fmt.Sprint("job-", i))
	}
	h.mu.Lock()
	// The first is in the buffer, and the other has left no trace.
	delete(h.present, "job-0")
	delete(h.present, "job-29")
	h.mu.Unlock()
	last := history.Job{Workspace: "a", UID: "job-29"}.ID()
	if known := h.Submitters(t.Context(), []string{last}); known[last] != "maria" {
		t.Errorf("without the store, the submitters are %v", known)
	}

	if err := os.Rename(path, path+".corrupt"); err != nil {
		t.Fatal(err)
	}
	h.waitFor(t, "29 runs, 1 gaps")
	h.ran("after")
	h.waitFor(t, "30 runs, 1 gaps")
}

func TestAStoreThatHangsHoldsNobodyUp(t *testing.T) {
	// It takes connections, and never answers.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	h := startHub(t, "postgres://hub@"+listener.Addr().String()+"/history", "1/a")

	began := time.Now()
	for i := range 1000 {
		h.ran(fmt.Sprint("job-", i))
	}
	status := h.Status(t.Context())
	h.stop()
	if took := time.Since(began); took > queryTimeout || status.Problem == "" || len(h.entries) != h.capacity {
		t.Errorf("that took %s, left %d entries in the buffer, and the status is %+v", took, len(h.entries), status)
	}
}

func TestALeaderThatLeavesSavesAll(t *testing.T) {
	url := "sqlite:" + filepath.Join(t.TempDir(), "history.db")
	first := startHub(t, url, "1/a")
	first.ran("early")
	first.waitFor(t, "1 runs, 0 gaps")
	first.ran("last")
	first.stop()
	second := startHub(t, url, "2/b")
	second.ran("next")
	second.waitFor(t, "3 runs, 0 gaps")
}
