package queue

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

type classKey struct {
	shape, namespace digest
	priority         int32
	runTime          time.Duration
}

// class is the waiting jobs of one queue that differ only in age. If the oldest cannot be admitted,
// none can.
type class struct {
	key       classKey
	queue     *clusterQueue
	shape     *shape
	namespace labels.Set
	// jobs is the members that are in line. The others have a claim.
	jobs    ordered[*job]
	members int

	// choices is the flavors to pick. It is set, like obstacle, when the class is reviewed.
	choices []choice
	// obstacle says why the jobs cannot be admitted however long they wait. It is zero if they can.
	obstacle Wait
	// outsider is true if the queue does not take jobs from the namespace.
	outsider bool

	asleep bool
	// lacks is why it last fell asleep, and triedAt the fleet's clock then.
	lacks   shortfall
	triedAt int64
}

// shortfall is what kept a class from being admitted, and so what wakes it.
type shortfall struct {
	quota bool
	// room lists the layouts that it had the quota for.
	room []*layout
	// roomAfterPreemption means that it has victims, but they do not free enough room.
	roomAfterPreemption bool
	// turn means that the quota it needs is kept for the head of a StrictFIFO queue.
	turn bool
	// bookedQuota and bookedRoom mean that it would have had enough but for other jobs' bookings.
	bookedQuota, bookedRoom bool
}

func (c *class) head() *job { return c.jobs[0] }

func (c *class) Compare(other *class) int { return c.head().Compare(other.head()) }

func (c *class) obstructed() bool { return c.obstacle.Reason != "" }

func (e *Engine) classFor(q *clusterQueue, key classKey, spec *Job) *class {
	if c := q.classes[key]; c != nil {
		return c
	}
	s := e.shapes[key.shape]
	if s == nil {
		s = newShape(spec)
		e.shapes[key.shape] = s
	}
	s.classes++
	c := &class{key: key, queue: q, shape: s, namespace: spec.NamespaceLabels}
	q.classes[key] = c
	e.unreviewed = append(e.unreviewed, c)
	return c
}

func (e *Engine) dropClass(c *class) {
	delete(c.queue.classes, c.key)
	if c.shape.classes--; c.shape.classes == 0 {
		delete(e.shapes, c.key.shape)
	}
}

func (e *Engine) enterLine(j *job) {
	c := j.class
	e.unexplained = append(e.unexplained, j)
	if len(c.jobs) > 0 && c.head().Compare(j) < 0 {
		c.jobs.insert(j)
		return
	}
	e.changeHead(c, func() { c.jobs.insert(j) })
}

func (e *Engine) leaveLine(j *job) {
	c := j.class
	if b := c.queue.bid; b != nil && b.job == j {
		e.dropBid(b)
	}
	if c.head() != j {
		c.jobs.remove(j)
		return
	}
	e.changeHead(c, func() { c.jobs.remove(j) })
}

// changeHead makes a change to a class's first job, by which the class is sorted wherever it is listed.
func (e *Engine) changeHead(c *class, change func()) {
	q := c.queue
	e.wake(c)
	if len(c.jobs) > 0 {
		q.firstAwake = min(q.firstAwake, q.lineup.remove(c))
		q.firstFiller = min(q.firstFiller, q.fillers.remove(filler{c}))
	}
	change()
	if len(c.jobs) > 0 {
		q.firstAwake = min(q.firstAwake, q.lineup.insert(c))
	}
	if len(c.jobs) > 0 && q.ReserveAfter != nil {
		q.firstFiller = min(q.firstFiller, q.fillers.insert(filler{c}))
	}
	e.askForBid(q)
}

// filler orders the classes behind a booking: by priority, then the shortest first, then the oldest.
type filler struct{ *class }

func (f filler) Compare(other filler) int {
	ends, otherEnds := endOf(0, f.key.runTime), endOf(0, other.key.runTime)
	if order := cmp.Or(cmp.Compare(other.key.priority, f.key.priority), cmp.Compare(ends, otherEnds)); order != 0 {
		return order
	}
	return f.class.Compare(other.class)
}

func (q *clusterQueue) sortFillers() {
	q.fillers, q.firstFiller = nil, 0
	if q.ReserveAfter == nil {
		return
	}
	for _, c := range q.lineup {
		q.fillers = append(q.fillers, filler{c})
	}
	slices.SortFunc(q.fillers, filler.Compare)
}

func (c *class) wantsTurn() bool { return !c.asleep && !c.obstructed() }

// nextClass returns the class whose turn it is, or nil.
func (q *clusterQueue) nextClass() *class {
	if q.strict {
		return q.strictHead()
	}
	for q.firstAwake < len(q.lineup) && !q.lineup[q.firstAwake].wantsTurn() {
		q.firstAwake++
	}
	if q.firstAwake == len(q.lineup) {
		return nil
	}
	first, b := q.lineup[q.firstAwake], q.booking()
	if b == nil || first.head().Compare(b.job) <= 0 {
		return first
	}
	for !q.fillers[q.firstFiller].wantsTurn() {
		q.firstFiller++
	}
	return q.fillers[q.firstFiller].class
}

// firstJob returns the first job in line that could ever be admitted, or nil.
func (q *clusterQueue) firstJob() *job {
	if q.strict {
		if c := q.strictHead(); c != nil {
			return c.head()
		}
		return nil
	}
	if i := slices.IndexFunc(q.lineup, func(c *class) bool { return !c.obstructed() }); i >= 0 {
		return q.lineup[i].head()
	}
	return nil
}

// strictHead returns the class of a StrictFIFO queue's first job, asleep or not, if it can be tried.
func (q *clusterQueue) strictHead() *class {
	for _, c := range q.lineup {
		if c.outsider {
			continue
		}
		for _, claim := range q.claims {
			if claim.job.Compare(c.head()) < 0 {
				return nil
			}
		}
		if c.obstructed() {
			return nil
		}
		return c
	}
	return nil
}
