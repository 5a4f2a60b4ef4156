package queue

import (
	"k8s.io/apimachinery/pkg/labels"
)

type classKey struct {
	shape, namespace digest
	priority         int32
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
	// lacks is why it last fell asleep.
	lacks shortfall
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
	}
	change()
	if len(c.jobs) > 0 {
		q.firstAwake = min(q.firstAwake, q.lineup.insert(c))
	}
}

// nextClass returns the class whose turn it is, or nil.
func (q *clusterQueue) nextClass() *class {
	if q.strict {
		return q.strictHead()
	}
	for ; q.firstAwake < len(q.lineup); q.firstAwake++ {
		if c := q.lineup[q.firstAwake]; !c.asleep && !c.obstructed() {
			return c
		}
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
