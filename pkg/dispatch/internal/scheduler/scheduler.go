// Package scheduler owns the queue engine.
//
// One goroutine uses the engine, and nothing else ever does. The controllers leave their wishes in an inbox and
// read what the last round published, under a lock that is never held during a round. So however long a round
// takes, only admissions and preemptions wait for it.
package scheduler

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// roundBudget is how long a round may go on before its results are published and new wishes are taken in.
const roundBudget = 50 * time.Millisecond

// Scheduler shares the engine among the controllers.
type Scheduler struct {
	clock clock.PassiveClock
	// reconfigured is told when a round has taken in a new version of a ClusterQueue. Neither function blocks.
	reconfigured func(name string)
	requestRound func()
	// requestRoundIn replaces an earlier such request.
	requestRoundIn func(time.Duration)
	due            chan struct{}
	questions      chan func(*queue.Engine)
	stopped        chan struct{}
	// open is false on a standby, and while a new leader reads the jobs. Nothing is decided until then.
	open atomic.Bool

	// Only the goroutine of Run uses these.
	engine *queue.Engine
	// taken holds the ticket of each job as the engine knows it.
	taken map[string]int64
	// resubmitted is the waiting jobs that the engine has heard of in this round.
	resubmitted []string
	// clusterQueues is what the engine was last configured with.
	clusterQueues map[string]*kueue.ClusterQueue

	orders, waits                   controller.Topics[tenant.JobKey]
	statuses, activity, cohortNames controller.Topics[string]

	mu    sync.Mutex
	inbox inbox
	jobs  jobs
	// queues and cohorts are as the last round left them.
	queues  map[string]QueueState
	cohorts map[string]queue.Findings
}

// inbox holds what the engine has yet to hear. Of several changes to one thing, only the last is kept.
type inbox struct {
	config *queue.Config
	// targets holds nil for one that is gone.
	targets map[string]*queue.Target
	jobs    sets.Set[string]
}

func newInbox() inbox {
	return inbox{targets: map[string]*queue.Target{}, jobs: sets.New[string]()}
}

// New returns a Scheduler that takes wishes at once. A driver, if there is one, runs the rounds in place of Run.
func New(options queue.Options, clock clock.PassiveClock, driver controller.Driver, reconfigured func(clusterQueue string)) *Scheduler {
	s := &Scheduler{
		clock:        clock,
		reconfigured: reconfigured,
		due:          make(chan struct{}, 1),
		questions:    make(chan func(*queue.Engine)),
		stopped:      make(chan struct{}),
		engine:       queue.New(options),
		taken:        map[string]int64{},
		inbox:        newInbox(),
		jobs:         jobs{byID: map[string]*entry{}, ids: map[tenant.JobKey][]string{}},
		queues:       map[string]QueueState{},
	}
	s.requestRound = func() {
		select {
		case s.due <- struct{}{}:
		default:
		}
	}
	alarm := time.AfterFunc(math.MaxInt64, s.requestRound)
	s.requestRoundIn = func(delay time.Duration) { alarm.Reset(delay) }
	if driver != nil {
		alarm.Stop()
		s.requestRoundIn = func(delay time.Duration) {
			driver.Enqueue("scheduler", nil, delay, func(context.Context) error { s.round(); return nil })
		}
		s.requestRound = func() { s.requestRoundIn(0) }
	}
	return s
}

// Configure replaces the provider's queue configuration.
func (s *Scheduler) Configure(config queue.Config) {
	s.post(func() { s.inbox.config = &config })
}

// SetTarget adds a target, or replaces what is known of it.
func (s *Scheduler) SetTarget(target queue.Target) {
	s.post(func() { s.inbox.targets[target.Name] = &target })
}

// RemoveTarget forgets a target.
func (s *Scheduler) RemoveTarget(name string) {
	s.post(func() { s.inbox.targets[name] = nil })
}

func (s *Scheduler) post(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.requestRound()
}

// Open lets the rounds begin.
func (s *Scheduler) Open() {
	s.open.Store(true)
	s.requestRound()
}

// Run runs rounds and answers questions until the context ends. It does not recover from a panic: that may
// leave the engine's books half changed, so the process must end, and a new leader build them again.
func (s *Scheduler) Run(ctx context.Context) {
	defer close(s.stopped)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
			s.round()
		case question := <-s.questions:
			question(s.engine)
		}
	}
}

// ask has the engine's goroutine call a function that only reads. In a round, that happens between two of its steps.
func (s *Scheduler) ask(question func(*queue.Engine)) {
	answered := make(chan struct{})
	select {
	case s.questions <- func(engine *queue.Engine) { question(engine); close(answered) }:
		<-answered
	case <-s.stopped:
	}
}

func (s *Scheduler) answerQuestions() {
	for {
		select {
		case question := <-s.questions:
			question(s.engine)
		default:
			return
		}
	}
}

// Explain returns a waiting job's position and expected start, the quota that it needs and each target's verdict.
func (s *Scheduler) Explain(id string) (explanation workload.Explanation) {
	s.ask(func(engine *queue.Engine) {
		explanation = engine.Explain(id)
		explanation.ExpectedStart = engine.ExpectedStarts([]string{id}, s.clock.Now())[0]
	})
	return explanation
}

// Headroom returns what each of some ClusterQueues has, and could still take.
func (s *Scheduler) Headroom(names []string) map[string][]queue.Headroom {
	headroom := map[string][]queue.Headroom{}
	s.ask(func(engine *queue.Engine) {
		for _, name := range names {
			headroom[name] = engine.Headroom(name)
		}
	})
	return headroom
}

// Positions returns each job's place in its queue, from 1, or 0 if it is not in line.
func (s *Scheduler) Positions(ids []string) []int32 {
	// A scheduler that has stopped leaves it so.
	positions := make([]int32, len(ids))
	if len(ids) > 0 {
		s.ask(func(engine *queue.Engine) { positions = engine.Positions(ids) })
	}
	return positions
}

// ExpectedStarts returns when each job is expected to be admitted, or nil for one that does not wait.
func (s *Scheduler) ExpectedStarts(ids []string) []*workload.ExpectedStart {
	starts := make([]*workload.ExpectedStart, len(ids))
	if len(ids) > 0 {
		s.ask(func(engine *queue.Engine) { starts = engine.ExpectedStarts(ids, s.clock.Now()) })
	}
	return starts
}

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
	if due := s.engine.NextDue(); !due.IsZero() {
		s.requestRoundIn(due.Sub(s.clock.Now()))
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
