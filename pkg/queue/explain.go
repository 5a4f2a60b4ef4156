package queue

import (
	"fmt"
	"slices"
	"strings"
)

// Each changed Wait costs the caller writes. So only the first jobs of a queue are told figures, which
// change with every admission, and only the next few whether quota or room is lacking, which can.
const (
	toldFigures = 4
	toldCause   = 20
)

// Why says why a job waits, as of the last Schedule. It reports false for any other job.
func (e *Engine) Why(id string) (Wait, bool) {
	j := e.waiting[id]
	if j == nil || j.wait.Reason == "" {
		return Wait{}, false
	}
	return j.wait, true
}

// explain brings the jobs' Waits up to date, and returns those that changed.
func (e *Engine) explain() []string {
	var changed []string
	update := func(j *job, ahead int) {
		if e.waiting[j.id] != j {
			return
		}
		if wait := e.waitOf(j, ahead); wait != j.wait {
			j.wait = wait
			changed = append(changed, j.id)
		}
	}
	// What a job lacks is known only once it has been tried. An unfinished round leaves some trees busy.
	var untriedQueues []*clusterQueue
	var untriedJobs []*job
	for q := range e.reordered {
		if q.tree.busy {
			untriedQueues = append(untriedQueues, q)
			continue
		}
		e.unexplained = append(e.unexplained, q.front...)
		q.front = q.firstJobs()
		for ahead, j := range q.front {
			update(j, ahead)
		}
	}
	for _, j := range e.unexplained {
		switch q := j.class.queue; {
		case e.waiting[j.id] != j:
		case q.tree.busy:
			untriedJobs = append(untriedJobs, j)
		case !slices.Contains(q.front, j):
			update(j, toldCause)
		}
	}
	e.reordered, e.unexplained = fresh(e.reordered).Insert(untriedQueues...), untriedJobs
	slices.Sort(changed)
	return changed
}

// firstJobs returns the front of the line. A job that can never be admitted is in nobody's way, unless
// the queue is StrictFIFO.
func (q *clusterQueue) firstJobs() []*job {
	front := make(ordered[*job], 0, toldCause+1)
	consider := func(j *job) bool {
		made := front.insert(j) < toldCause
		front = front[:min(len(front), toldCause)]
		return made
	}
	for _, c := range q.lineup {
		if c.outsider || (c.obstructed() && !q.strict) {
			continue
		}
		if !consider(c.head()) {
			break
		}
		for _, j := range c.jobs[1:] {
			if !consider(j) {
				break
			}
		}
	}
	if q.strict {
		for _, c := range q.claims {
			consider(c.job)
		}
	}
	return front
}

func (e *Engine) waitOf(j *job, ahead int) Wait {
	c, q := j.class, j.class.queue
	var wait Wait
	switch {
	case c.obstructed():
		return c.obstacle
	case j.claim != nil:
		return Wait{ReasonPreempting, "Quota and room are set aside for this job; it starts when the pods that use them have stopped."}
	case ahead >= toldCause && q.unqueued():
		return Wait{ReasonRoom, "No cluster has room for this job now; many jobs are ahead."}
	case ahead >= toldCause:
		return Wait{ReasonBehind, "ClusterQueue " + q.name + " has no quota or room for this job yet; many jobs are ahead."}
	case q.strict && ahead > 0:
		wait = Wait{ReasonBehind, "ClusterQueue " + q.name + " admits jobs strictly in order"}
	default:
		wait = e.shortfallOf(j, ahead < toldFigures)
	}
	if b := j.booking(); b != nil {
		wait.Message += ". It has a reservation on " + b.target.Name
	}
	switch {
	case ahead == 0:
		wait.Message += "."
	case ahead == 1:
		wait.Message += "; 1 job is ahead."
	case ahead < toldFigures:
		wait.Message += fmt.Sprintf("; %d jobs are ahead.", ahead)
	default:
		wait.Message += fmt.Sprintf("; more than %d jobs are ahead.", toldFigures-1)
	}
	return wait
}

// shortfallKind is as much of a shortfall as a Wait shows without figures.
type shortfallKind int

const (
	shortOfQuota shortfallKind = iota + 1
	shortOfRoom
	shortOfQuotaAndRoom
	shortOfTurn
	shortOfUnbookedQuota
	shortOfUnbookedRoom
)

func (s *shortfall) kind() shortfallKind {
	switch {
	case s.turn:
		return shortOfTurn
	case s.bookedRoom:
		return shortOfUnbookedRoom
	case s.bookedQuota:
		return shortOfUnbookedQuota
	case len(s.room) > 0:
		return shortOfRoom
	case s.roomAfterPreemption:
		return shortOfQuotaAndRoom
	default:
		return shortOfQuota
	}
}

// shortfallOf words what a job's class lacks, without a full stop.
func (e *Engine) shortfallOf(j *job, figures bool) Wait {
	c := j.class
	queue := "ClusterQueue " + c.queue.name
	const toFillIn = "is reserved for another job. This one starts sooner only if its " + timeLimitLabel + " ends before that job is due"
	switch c.lacks.kind() {
	case shortOfUnbookedQuota:
		return Wait{ReasonReserved, "The free quota of " + queue + " " + toFillIn}
	case shortOfUnbookedRoom:
		return Wait{ReasonReserved, "The free room that would do " + toFillIn}
	case shortOfTurn:
		return Wait{ReasonQuota, queue + " needs quota that its cohort keeps for a job that goes first"}
	case shortOfRoom:
		message := strings.TrimSuffix(e.fleet.describe("has room now", c.lacks.room, endOf(e.now, j.runTime)), ".")
		if !c.queue.unqueued() {
			message = queue + " has the quota. " + message
		}
		return Wait{ReasonRoom, message}
	case shortOfQuotaAndRoom:
		return Wait{ReasonQuota, queue + " needs " + missingQuota(c, figures) + ", and preempting for it would leave no cluster with room"}
	default:
		return Wait{ReasonQuota, queue + " needs " + missingQuota(c, figures)}
	}
}

// missingQuota words what the first choice without a free flavor lacks.
func missingQuota(c *class, figures bool) string {
	var charged charges
	for _, choice := range c.choices {
		var alternatives []string
		for _, o := range choice.options {
			var missing []string
			for i, ch := range o.charges {
				ch.amount += charged.of(ch.slot)
				if lacks := c.queue.account.lacks(ch); lacks > 0 && figures {
					missing = append(missing, format(choice.resources[i], lacks)+" more "+string(choice.resources[i]))
				} else if lacks > 0 {
					missing = []string{"more quota"}
				}
			}
			if missing == nil {
				for _, ch := range o.charges {
					charged = charged.plus(ch)
				}
				alternatives = nil
				break
			}
			alternatives = append(alternatives, strings.Join(missing, " and ")+" in flavor "+o.flavor.name)
		}
		if alternatives != nil {
			return strings.Join(abridge(alternatives), ", or ")
		}
	}
	return "more quota in a flavor that a cluster can run"
}
