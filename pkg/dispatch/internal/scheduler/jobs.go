package scheduler

import (
	"reflect"
	"slices"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Wishes is all that the engine is to know of the jobs that have had one key.
type Wishes struct {
	// Wait is nil unless the job asks to be admitted.
	Wait *queue.Job
	Hold []Holding
}

// Holding is what one Assignment holds.
type Holding struct {
	Job         queue.Job
	Reservation queue.Reservation
}

// Orders is what the engine has decided about the jobs that have had one key, and the job controller has yet to carry out.
type Orders struct {
	// Grant is good only for the job as it was when it asked, which is Asked.
	Grant *queue.Admitted
	Asked *queue.Job
	// Preempted is keyed by ID.
	Preempted map[string]*queue.Preempted
}

type jobs struct {
	byID map[string]*entry
	ids  map[tenant.JobKey][]string
	// tickets is the last ticket that was given out.
	tickets int64
}

// entry is a job that the engine knows, or is about to. Either it waits or it holds.
type entry struct {
	key   tenant.JobKey
	waits *queue.Job
	holds *Holding
	// ticket changes whenever the job asks anew. A round's results count only if it had the same ticket, so a
	// grant for what the job no longer is, or a preemption of a run that is over, is never published.
	ticket int64

	grant      *queue.Admitted
	preemption *queue.Preempted
	why        *queue.Wait
}

// Update replaces the wishes for a key. Whatever they leave out is released.
func (s *Scheduler) Update(key tenant.JobKey, wishes Wishes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending := len(s.inbox.jobs)
	var ids []string
	if job := wishes.Wait; job != nil {
		ids = append(ids, job.ID)
		s.wait(s.entryFor(key, job.ID), job)
	}
	for _, holding := range wishes.Hold {
		ids = append(ids, holding.Job.ID)
		s.hold(s.entryFor(key, holding.Job.ID), &holding)
	}

	for _, id := range s.jobs.ids[key] {
		if !slices.Contains(ids, id) {
			s.release(id)
		}
	}
	s.jobs.ids[key] = ids
	if len(ids) == 0 {
		delete(s.jobs.ids, key)
	}
	if len(s.inbox.jobs) > pending {
		s.requestRound()
	}
}

func (s *Scheduler) release(id string) {
	delete(s.jobs.byID, id)
	if s.open.Load() {
		s.inbox.jobs.Insert(id)
	} else {
		// The engine has heard of no job yet, and a standby's inbox is not emptied for months.
		s.inbox.jobs.Delete(id)
	}
}

func (s *Scheduler) entryFor(key tenant.JobKey, id string) *entry {
	if s.jobs.byID[id] == nil {
		s.jobs.byID[id] = &entry{key: key, ticket: s.jobs.newTicket()}
	}
	return s.jobs.byID[id]
}

func (js *jobs) newTicket() int64 {
	js.tickets++
	return js.tickets
}

// wait keeps a grant only if the job is as it was, and has not been preempted since.
func (s *Scheduler) wait(e *entry, job *queue.Job) {
	if e.preemption == nil && reflect.DeepEqual(e.waits, job) {
		return
	}
	*e = entry{key: e.key, waits: job, ticket: s.jobs.newTicket(), why: e.why}
	s.inbox.jobs.Insert(job.ID)
}

// hold keeps a preemption, which lasts until the job waits again.
func (s *Scheduler) hold(e *entry, holding *Holding) {
	if reflect.DeepEqual(e.holds, holding) {
		return
	}
	*e = entry{key: e.key, holds: holding, ticket: e.ticket, preemption: e.preemption}
	s.inbox.jobs.Insert(holding.Job.ID)
}

// Orders returns what the job controller is to carry out.
func (s *Scheduler) Orders(r *controller.Reader, key tenant.JobKey) Orders {
	s.orders.Subscribe(r, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	var orders Orders
	for _, id := range s.jobs.ids[key] {
		switch e := s.jobs.byID[id]; {
		case e.preemption != nil:
			if orders.Preempted == nil {
				orders.Preempted = map[string]*queue.Preempted{}
			}
			orders.Preempted[id] = e.preemption
		case e.grant != nil:
			orders.Grant, orders.Asked = e.grant, e.waits
		}
	}
	return orders
}

// Why returns the engine's reason for making a job wait, or nil until it has given one.
func (s *Scheduler) Why(r *controller.Reader, key tenant.JobKey, id string) *queue.Wait {
	s.waits.Subscribe(r, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.jobs.byID[id]; e != nil {
		return e.why
	}
	return nil
}
