package queue

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Engine is the ledger of waiting and admitted jobs. Its other methods record what happened, and
// [Engine.Schedule] decides what follows. It is not safe for concurrent use.
//
// Waiting jobs that are alike form a class, which is tried once for all of them. A class that does
// not fit sleeps until the quota or room that it lacks is freed, so the work that an event causes
// does not grow with the number of jobs that wait.
type Engine struct {
	options Options
	specs   specs
	cohorts map[string]Findings
	queues  map[string]*clusterQueue
	fleet   fleet

	// Every job is in one of waiting and held.
	waiting  map[string]*job
	held     map[string]*holding
	stopping sets.Set[*holding]
	// claims is in the order in which they were made.
	claims []*claim
	shapes map[digest]*shape
	// now is the time of the latest round.
	now moment

	bidding
	agenda
	hasher  hasher
	search  search
	victims victimBuffers
}

// agenda is what the next call of Schedule has to look at.
type agenda struct {
	// reviewAll means that the configuration or the set of nodes changed.
	reviewAll bool
	// unreviewed is the classes that are new.
	unreviewed []*class
	// reviewClaims means that something happened which a preemptor may be waiting for.
	reviewClaims bool
	// refunded is the trees that got quota back, and busy those with a class to try.
	refunded, busy []*tree

	// changed is the queues whose status changed, and reordered those whose first jobs need a new Wait.
	changed, reordered sets.Set[*clusterQueue]
	// unexplained is the other jobs that need one.
	unexplained []*job
	// interrupted means that the last round ran out of budget, when the fleet's clock showed interruptedAt.
	interrupted   bool
	interruptedAt int64
	// alarms holds, for some trees, when the mere passing of time next lets a job do something.
	alarms map[*tree]moment
}

// job is a job that waits.
type job struct {
	id            string
	priority      int32
	queuedAt      time.Time
	prefer, avoid string
	runTime       time.Duration

	class *class
	// claim is set while the job waits for its victims to stop. It is not in line then.
	claim     *claim
	displaced displaced
	// letdowns counts the claims that came to nothing.
	letdowns int
	wait     Wait
}

// Compare orders jobs as a queue does.
func (j *job) Compare(other *job) int {
	if j.priority != other.priority {
		return cmp.Compare(other.priority, j.priority)
	}
	if order := j.queuedAt.Compare(other.queuedAt); order != 0 {
		return order
	}
	return strings.Compare(j.id, other.id)
}

// New returns an Engine with no queues, targets or jobs.
func New(options Options) *Engine {
	return &Engine{
		options:  options,
		queues:   map[string]*clusterQueue{},
		fleet:    fleet{targets: map[string]*target{}, clock: 1, edition: 1},
		waiting:  map[string]*job{},
		held:     map[string]*holding{},
		stopping: sets.New[*holding](),
		shapes:   map[digest]*shape{},
		agenda:   agenda{changed: sets.New[*clusterQueue](), reordered: sets.New[*clusterQueue](), alarms: map[*tree]moment{}},
	}
}

// Submit makes a job wait, or updates one that does. A job that was held is released first.
// Submitting the same job again changes nothing.
func (e *Engine) Submit(spec Job) {
	q := e.queueNamed(spec.ClusterQueue)
	key := classKey{shape: e.hasher.shape(&spec), namespace: e.hasher.labels(spec.NamespaceLabels), priority: spec.Priority, runTime: spec.RunTime}
	j := &job{id: spec.ID, priority: spec.Priority, queuedAt: spec.QueuedAt, prefer: spec.Prefer, avoid: spec.Avoid, runTime: spec.RunTime}
	if old := e.waiting[spec.ID]; old != nil {
		if old.class.queue == q && old.class.key == key && old.queuedAt.Equal(spec.QueuedAt) {
			old.prefer, old.avoid = spec.Prefer, spec.Avoid
			return
		}
		j.wait = old.wait
	}
	e.Remove(spec.ID)

	j.class = e.classFor(q, key, &spec)
	j.class.members++
	q.pending++
	e.waiting[j.id] = j
	e.enterLine(j)
	e.touch(q)
}

// Remove forgets a job, and frees what it holds.
func (e *Engine) Remove(id string) {
	if j := e.waiting[id]; j != nil {
		e.forget(j)
	}
	if h := e.held[id]; h != nil {
		h.queue.hasReclaimed = h.queue.hasReclaimed && h.stopping
		e.release(h)
	}
}

func (e *Engine) forget(j *job) {
	if j.claim != nil {
		e.withdraw(j.claim)
		e.dropClaim(j.claim)
	} else {
		e.leaveLine(j)
	}
	delete(e.waiting, j.id)
	c := j.class
	c.queue.pending--
	if c.members--; c.members == 0 {
		e.dropClass(c)
	}
	e.touch(c.queue)
}

// touch notes that a queue's jobs changed.
func (e *Engine) touch(q *clusterQueue) {
	e.changed.Insert(q)
	e.reordered.Insert(q)
}
