package scheduler

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/jobferry/jobferry/pkg/queue"
)

// round tells the engine what has changed, lets it decide within the budget, and publishes the results.
func (s *Scheduler) round() {
	if !s.open.Load() {
		return
	}
	config := s.emptyInbox()
	began := s.clock.Now()
	result := s.engine.ScheduleWithin(began, func() bool {
		s.answerQuestions()
		return s.clock.Since(began) < roundBudget
	})
	s.publishJobs(result)
	s.publishQueues(result.Queues, config)
	if result.Unfinished {
		s.requestRound()
	}
}

// emptyInbox returns the new configuration, if there is one.
func (s *Scheduler) emptyInbox() *queue.Config {
	s.mu.Lock()
	inbox := s.inbox
	s.inbox = newInbox()
	entries := make(map[string]entry, len(inbox.jobs))
	for id := range inbox.jobs {
		if e := s.jobs.byID[id]; e != nil {
			entries[id] = *e
		}
	}
	s.mu.Unlock()

	if inbox.config != nil {
		s.engine.Configure(*inbox.config)
	}
	for _, name := range slices.Sorted(maps.Keys(inbox.targets)) {
		if target := inbox.targets[name]; target != nil {
			s.engine.SetTarget(*target)
		} else {
			s.engine.RemoveTarget(name)
		}
	}
	for _, id := range sets.List(inbox.jobs) {
		s.answerQuestions()
		s.tell(id, entries[id])
	}
	return inbox.config
}

// tell takes the zero entry for a job that is gone.
func (s *Scheduler) tell(id string, e entry) {
	askedAnew := s.taken[id] != e.ticket
	s.taken[id] = e.ticket
	switch {
	case e.waits != nil:
		s.engine.Submit(*e.waits)
	case e.holds != nil:
		if askedAnew {
			// The engine may have preempted an earlier run, and would take this one to be stopping.
			s.engine.Remove(id)
		}
		reservation := e.holds.Reservation
		reservation.Stopping = reservation.Stopping || e.preemption != nil
		s.engine.Hold(e.holds.Job, reservation)
	default:
		s.engine.Remove(id)
		delete(s.taken, id)
	}
	if e.waits != nil {
		s.resubmitted = append(s.resubmitted, id)
	}
}

func (s *Scheduler) publishJobs(result queue.Result) {
	// A reason that a round gave under an older ticket was not published, and the engine does not repeat it.
	explained := slices.Concat(result.Explained, s.resubmitted)
	s.resubmitted = nil

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, admitted := range result.Admitted {
		if e := s.current(admitted.ID); e != nil && e.waits != nil {
			e.grant, e.why = &admitted, nil
			s.orders.Changed(e.key)
		}
	}
	for _, preempted := range result.Preempted {
		if e := s.current(preempted.ID); e != nil {
			e.preemption = &preempted
			s.orders.Changed(e.key)
		}
	}
	for _, id := range explained {
		why, known := s.engine.Why(id)
		if e := s.current(id); e != nil && e.waits != nil && known && !ptr.Equal(e.why, &why) {
			e.why = &why
			s.waits.Changed(e.key)
		}
	}
}

// current returns nil if a job has gone or asked anew since the engine last heard of it.
func (s *Scheduler) current(id string) *entry {
	if e := s.jobs.byID[id]; e != nil && e.ticket == s.taken[id] {
		return e
	}
	return nil
}
