package sync

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/notify"
)

const (
	// maxEvents is the limit of Assignment.status.events.
	maxEvents = 16
	// eventInterval is how often events with one reason are passed on.
	eventInterval = 30 * time.Second
)

// memory is what the syncer knows about an Assignment between passes. No promise depends on it.
type memory struct {
	// Only a pass uses these.
	objectVersion string
	haltedAt      time.Time

	// The watches write these too.
	mu sync.Mutex
	// written is the syncer's last write of the Assignment, until the cache has caught up with it.
	written *workload.Assignment
	events  []workload.Event
	failure *workload.PodFailure
	blocked blockage
}

// blockage is a run of failures to create the job's children, with no success in between.
type blockage struct {
	since   time.Time
	message string
}

func (s *syncer) memoryOf(assignment string) *memory {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memories[assignment] == nil {
		s.memories[assignment] = &memory{}
	}
	return s.memories[assignment]
}

func (s *syncer) forget(assignment string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.memories, assignment)
}

func (m *memory) noteWritten(from *compute, assignment *workload.Assignment) {
	m.mu.Lock()
	m.written = assignment
	m.mu.Unlock()
	// The watch may have been faster than the answer.
	m.latest(from, assignment.Name)
}

// latest returns the cached Assignment or, until the cache has caught up, the syncer's last write of it.
// It then lets go of that copy.
func (m *memory) latest(from *compute, name string) *workload.Assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	cached := from.cachedAssignment(name)
	if cached == nil || m.written == nil || !notify.Older(cached.ResourceVersion, m.written.ResourceVersion) {
		m.written = nil
	}
	return cmp.Or(m.written, cached)
}

func (m *memory) noteFailure(pod *corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = laterFailure(m.failure, failureOf(pod))
}

func (m *memory) noteEvent(event workload.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = addEvent(m.events, event)
}

// noteBlocked records a failure to create a child or, with an empty message, a success.
func (m *memory) noteBlocked(message string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.blocked.message == "" {
		m.blocked.since = time.Now()
	}
	m.blocked.message = message
}

func (m *memory) blockage() blockage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocked
}

// report adds what the watches have seen to a status.
func (m *memory) report(status *workload.AssignmentStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	status.LastFailure = laterFailure(status.LastFailure, m.failure)
	for _, event := range m.events {
		status.Events = addEvent(status.Events, event)
	}
}

func laterFailure(known, seen *workload.PodFailure) *workload.PodFailure {
	if seen != nil && (known == nil || known.Time.Before(&seen.Time)) {
		return seen
	}
	return known
}

// addEvent keeps one event for each reason, and the most recent reasons.
func addEvent(events []workload.Event, event workload.Event) []workload.Event {
	if i := slices.IndexFunc(events, func(e workload.Event) bool { return e.Reason == event.Reason }); i >= 0 {
		if event.Time.Sub(events[i].Time.Time) < eventInterval {
			return events
		}
		events = slices.Delete(events, i, i+1)
	}
	events = append(events, event)
	slices.SortStableFunc(events, func(a, b workload.Event) int { return a.Time.Compare(b.Time.Time) })
	return events[max(0, len(events)-maxEvents):]
}
