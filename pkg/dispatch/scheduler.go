package dispatch

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/jobferry/jobferry/pkg/queue"
)

// scheduler shares the engine among the controllers, and keeps its decisions until the job
// controller has carried them out.
type scheduler struct {
	// due wakes run.
	due chan struct{}

	mu      sync.Mutex
	engine  *queue.Engine
	entries map[string]*entry
	ids     map[jobKey][]string
	// tell is nil until run is called. Nothing is decided before that.
	tell *listeners
}

// entry is a job that the engine knows.
type entry struct {
	key jobKey
	// submitted is the job as it waits. A grant is good only for that.
	submitted  *queue.Job
	grant      *queue.Admitted
	preemption *queue.Preempted
}

// listeners hear what a round of scheduling has changed.
type listeners struct {
	decided, explained func(...jobKey)
	queueChanged       func(name string)
}

func newScheduler(options queue.Options) *scheduler {
	return &scheduler{due: make(chan struct{}, 1), engine: queue.New(options), entries: map[string]*entry{}, ids: map[jobKey][]string{}}
}

func (s *scheduler) run(ctx context.Context, tell listeners) {
	s.mu.Lock()
	s.tell = &tell
	s.mu.Unlock()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
			s.mu.Lock()
			s.schedule(nil)
			s.mu.Unlock()
		}
	}
}

// schedule runs one round, under the lock. The job that asked for it, if any, need not be told of its grant.
func (s *scheduler) schedule(asking *entry) {
	result, tell := s.engine.Schedule(time.Now()), s.tell
	for _, admitted := range result.Admitted {
		entry := s.entries[admitted.ID]
		if entry.grant = &admitted; entry != asking {
			tell.decided(entry.key)
		}
	}
	for _, preempted := range result.Preempted {
		entry := s.entries[preempted.ID]
		entry.preemption = &preempted
		tell.decided(entry.key)
	}
	for _, id := range result.Explained {
		if entry := s.entries[id]; entry != nil {
			tell.explained(entry.key)
		}
	}
	for _, name := range result.Queues {
		tell.queueChanged(name)
	}
}

// change runs a function that changes the engine, and asks for a round of scheduling.
func (s *scheduler) change(do func(*queue.Engine)) {
	s.inspect(do)
	select {
	case s.due <- struct{}{}:
	default:
	}
}

// inspect runs a function that only reads the engine.
func (s *scheduler) inspect(do func(*queue.Engine)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do(s.engine)
}

func (s *scheduler) entry(key jobKey, id string) *entry {
	if s.entries[id] == nil {
		s.entries[id] = &entry{key: key}
		s.ids[key] = append(s.ids[key], id)
	}
	return s.entries[id]
}

// submit makes a job wait, and returns its grant if the engine has admitted it as it now is.
func (s *scheduler) submit(key jobKey, job queue.Job) (grant *queue.Admitted) {
	s.change(func(engine *queue.Engine) {
		isNew := s.entries[job.ID] == nil
		entry := s.entry(key, job.ID)
		if entry.grant == nil || entry.preemption != nil || !reflect.DeepEqual(entry.submitted, &job) {
			entry.submitted, entry.grant, entry.preemption = &job, nil, nil
			engine.Submit(job)
		}
		// Deciding at once spares a job that fits a second pass.
		if isNew && s.tell != nil {
			s.schedule(entry)
		}
		if entry.preemption == nil {
			grant = entry.grant
		}
	})
	return grant
}

// hold charges a job with what its Assignment holds, and returns the order to stop it, if any.
func (s *scheduler) hold(key jobKey, job queue.Job, reservation queue.Reservation) (preemption *queue.Preempted) {
	s.change(func(engine *queue.Engine) {
		entry := s.entry(key, job.ID)
		entry.submitted, entry.grant, preemption = nil, nil, entry.preemption
		reservation.Stopping = reservation.Stopping || preemption != nil
		engine.Hold(job, reservation)
	})
	return preemption
}

// keepOnly removes from the engine every job with this key but the ones listed.
func (s *scheduler) keepOnly(key jobKey, ids ...string) {
	s.change(func(engine *queue.Engine) {
		s.ids[key] = slices.DeleteFunc(s.ids[key], func(id string) bool {
			if slices.Contains(ids, id) {
				return false
			}
			engine.Remove(id)
			delete(s.entries, id)
			return true
		})
		if len(s.ids[key]) == 0 {
			delete(s.ids, key)
		}
	})
}

// why returns the engine's reason for making a job wait, once it has one.
func (s *scheduler) why(id string) (wait queue.Wait, known bool) {
	s.inspect(func(engine *queue.Engine) { wait, known = engine.Why(id) })
	return wait, known && wait.Reason != ""
}
