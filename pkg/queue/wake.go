package queue

import "slices"

// treeActivity is what the scheduler keeps about a tree between cycles.
type treeActivity struct {
	// busy and refunded are true while the tree is in the agenda's list of that name.
	busy, refunded bool
	// awake is the queues that may have a class to try, other than the strict ones.
	awake []*clusterQueue
	// yielding is the classes that sleep to let the head of a StrictFIFO queue go first.
	yielding []*class
	// heldBack is the classes that sleep because bookings keep the quota.
	heldBack []*class
	// moved is true if, in this cycle, a job was admitted, preempted others, or fell asleep.
	moved bool
}

func (e *Engine) wake(c *class) {
	q := c.queue
	if c.asleep {
		c.asleep = false
		for _, l := range c.lacks.room {
			l.waiters.remove(c)
		}
		if c.lacks.roomAfterPreemption {
			e.fleet.preemptors.remove(c)
		}
		q.firstAwake, q.firstFiller = 0, 0
	}
	if !q.listed && !q.strict {
		q.listed = true
		q.tree.awake = append(q.tree.awake, q)
	}
	e.stir(q.tree)
}

func (e *Engine) stir(t *tree) {
	if !t.busy {
		t.busy = true
		e.busy = append(e.busy, t)
	}
}

func (e *Engine) sleep(c *class, lacks shortfall) {
	if lacks.kind() != c.lacks.kind() {
		e.reordered.Insert(c.queue)
	}
	c.asleep, c.lacks, c.triedAt = true, lacks, e.fleet.clock
	for _, l := range lacks.room {
		l.waiters.insert(c)
		if !l.watched {
			l.watched = true
			e.fleet.watched = append(e.fleet.watched, l)
		}
	}
	if lacks.roomAfterPreemption {
		e.fleet.preemptors.insert(c)
	}
	if lacks.turn {
		c.queue.tree.yielding = append(c.queue.tree.yielding, c)
	}
	if lacks.bookedQuota {
		c.queue.tree.heldBack = append(c.queue.tree.heldBack, c)
	}
}

// refund notes that some of a tree's quota was freed.
func (e *Engine) refund(t *tree) {
	e.reviewClaims = true
	if !t.refunded {
		t.refunded = true
		e.refunded = append(e.refunded, t)
		e.doubtBidsOf(t)
	}
}

func (e *Engine) wakeForQuota() {
	for _, t := range e.refunded {
		t.refunded, t.heldBack = false, nil
		for _, q := range t.queues {
			// A job that has come within its nominal quota may pass a booking that borrows.
			e.wakeWhere(q, func(c *class) bool { return c.lacks.quota || c.lacks.bookedRoom })
		}
	}
	e.refunded = nil
}

// wakeYielding is called when the head of one of the tree's StrictFIFO queues may have changed.
func (e *Engine) wakeYielding(t *tree) {
	for _, c := range t.yielding {
		e.wake(c)
	}
	t.yielding = nil
}

// wakeForRoom wakes, for each layout, as many of its first waiters as the freed room would take.
func (e *Engine) wakeForRoom() {
	f := &e.fleet
	if len(f.grown) == 0 {
		return
	}
	var woken []*class
	f.watched = slices.DeleteFunc(f.watched, func(l *layout) bool {
		l.watched = len(l.waiters) > 0
		woken = append(woken, e.firstWaiters(l, f.copiesThatFit(l, len(l.waiters)))...)
		return !l.watched
	})
	for _, c := range woken {
		if c.asleep && c.queue.booking() != nil {
			// The room goes to the shortest job of the queue, which need not be the one that has waited longest for it.
			e.wakeWhere(c.queue, func(c *class) bool { return len(c.lacks.room) > 0 })
		}
		e.wake(c)
	}
}

// firstWaiters returns up to some of those that no booking or drain keeps out of the freed room.
func (e *Engine) firstWaiters(l *layout, most int) (first []*class) {
	for _, c := range l.waiters {
		if len(first) == most {
			break
		}
		if c.triedAt == e.fleet.clock {
			continue
		}
		mayFit, isBooked := e.fleet.tryFreedRoom(applicant{job: c.head(), now: e.now}, l)
		if mayFit {
			first = append(first, c)
		}
		if isBooked && !c.lacks.bookedRoom {
			c.lacks.bookedRoom = true
			e.reordered.Insert(c.queue)
		}
	}
	return first
}

func (e *Engine) wakeWhere(q *clusterQueue, hasCause func(*class) bool) {
	for _, c := range q.lineup {
		if c.asleep && hasCause(c) {
			e.wake(c)
		}
	}
}

// wakePreemptors wakes the classes for which freed room and their victims' room may now be enough.
func (e *Engine) wakePreemptors() {
	for len(e.fleet.grown) > 0 && len(e.fleet.preemptors) > 0 {
		e.wake(e.fleet.preemptors[0])
	}
}
