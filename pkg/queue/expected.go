package queue

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

const (
	timeLimitLabel = "kueue.x-k8s.io/max-exec-time-seconds"
	// longestGuess keeps a line of huge limits from adding up to a year that JSON's times cannot have.
	longestGuess = 100 * 365 * 24 * time.Hour
)

// ExpectedStarts returns when each of some jobs is expected to be admitted, or nil for one that does not wait. Of other
// jobs it tells nothing but that time.
func (e *Engine) ExpectedStarts(ids []string, now time.Time) []*v1alpha1.ExpectedStart {
	timetables := map[*clusterQueue]map[*job]moment{}
	starts := make([]*v1alpha1.ExpectedStart, len(ids))
	for i, id := range ids {
		j := e.waiting[id]
		if j == nil {
			continue
		}
		q := j.class.queue
		if timetables[q] == nil {
			timetables[q] = e.timetable(q, momentOf(now))
		}
		starts[i] = e.expectedStart(j, timetables[q], momentOf(now))
		if b := j.booking(); b != nil {
			starts[i].Reservation = &v1alpha1.ReservedNodes{Target: b.target.Name, Nodes: int32(len(b.nodes))}
		}
	}
	return starts
}

func (e *Engine) expectedStart(j *job, timetable map[*job]moment, now moment) *v1alpha1.ExpectedStart {
	at, isPlanned := timetable[j]
	switch b := j.booking(); {
	case j.class.obstructed():
		return &v1alpha1.ExpectedStart{Message: "The job cannot start as things are, however long it waits."}
	case j.claim != nil:
		return startAt(now, v1alpha1.CertaintyGuess, "It starts as soon as the jobs that make way for it have stopped.")
	case b != nil && b.at == never:
		message := fmt.Sprintf("Nodes on %s are being emptied for it, of jobs that have no time limit (%s).", b.target.Name, timeLimitLabel)
		return &v1alpha1.ExpectedStart{Message: message}
	case b != nil && e.isFirm(b):
		return startAt(max(b.at, now), v1alpha1.CertaintyBound, "Quota and nodes on "+b.target.Name+" are reserved for it from then.")
	case b != nil:
		return startAt(max(b.at, now), v1alpha1.CertaintyGuess, "It has a reservation on "+b.target.Name+", which a job with a better right may take.")
	case !isPlanned:
		return &v1alpha1.ExpectedStart{Message: "It waits, or a job ahead of it does, for what no running job's end would free."}
	case at > now.add(longestGuess):
		return &v1alpha1.ExpectedStart{Message: fmt.Sprintf("It waits for jobs that have no time limit (%s).", timeLimitLabel)}
	default:
		return startAt(at, v1alpha1.CertaintyGuess, "This supposes that the queue's jobs start in order, and run for all their time.")
	}
}

// startAt rounds up to the second, which is all that the API keeps.
func startAt(at moment, certainty v1alpha1.Certainty, message string) *v1alpha1.ExpectedStart {
	rounded := (at + second - 1).time().Truncate(time.Second)
	return &v1alpha1.ExpectedStart{Time: new(metav1.NewTime(rounded)), Certainty: certainty, Message: message}
}

// isFirm reports whether no job that waits now could take a booking's place.
func (e *Engine) isFirm(b *booking) bool {
	isEarlierAndUnbooked := func(other *bid) bool { return other.ticket < b.ticket && other.lacks > noNeed }
	return !b.borrows && b.queue().firstJob() == b.job && !slices.ContainsFunc(e.bids, isEarlierAndUnbooked)
}

// timetable guesses when the jobs in a queue's line start. The first is planned like a booking. Each of the others
// takes over the quota of the queue's jobs that end next, and starts no sooner than the one ahead of it.
func (e *Engine) timetable(q *clusterQueue, now moment) map[*job]moment {
	starts := map[*job]moment{}
	first := q.firstJob()
	// A class has no choices until it is reviewed.
	if first == nil || first.class.choices == nil {
		return starts
	}
	planned := first.booking()
	if planned == nil {
		p := planner{engine: e, bid: &bid{job: first, ticket: e.lastTicket + 1, since: now}, now: now, isInquiry: true}
		if planned, _ = p.book(); planned == nil {
			return starts
		}
	}

	sim := newTurnover(q, len(first.class.lacks.room) == 0)
	at := max(planned.at, now)
	for _, j := range q.wholeLine() {
		if j.class.choices == nil || j.class.obstructed() {
			continue
		}
		if j == first {
			sim.start(j, at)
		} else {
			at = max(at, sim.start(j, at))
		}
		starts[j] = at
	}
	return starts
}

// turnover follows a queue's quota as its jobs end and start. It tells resources apart, but not flavors.
type turnover struct {
	queue *clusterQueue
	// free is indexed like the tree's resources.
	free    []int64
	running ordered[turn]
}

// turn is a job that runs in a turnover.
type turn struct {
	ends    moment
	id      string
	charges charges
}

func (t turn) Compare(other turn) int {
	return cmp.Or(cmp.Compare(t.ends, other.ends), cmp.Compare(t.id, other.id))
}

// newTurnover counts the quota that is free only if there is room to use it.
func newTurnover(q *clusterQueue, hasRoom bool) *turnover {
	t := &turnover{queue: q, free: make([]int64, len(q.tree.resources))}
	for _, h := range q.holdings {
		t.running = append(t.running, turn{h.ends, h.id, h.charges})
	}
	slices.SortFunc(t.running, turn.Compare)
	for s := range q.account.cells {
		if hasRoom {
			t.add(charges{{slot(s), q.account.available(slot(s))}}, +1)
		}
	}
	return t
}

func (t *turnover) add(cs charges, sign int64) {
	for _, c := range cs {
		i := slices.IndexFunc(t.queue.tree.resources, func(slots []slot) bool { return slices.Contains(slots, c.slot) })
		t.free[i] = min(max(t.free[i]+sign*c.amount, -amount.Max), amount.Max)
	}
}

// start returns when a job, which is tried from some time, has its quota.
func (t *turnover) start(j *job, at moment) moment {
	var needed charges
	for _, choice := range j.class.choices {
		needed = append(needed, choice.options[0].charges...)
	}
	t.add(needed, -1)
	for len(t.running) > 0 && slices.ContainsFunc(t.free, func(n int64) bool { return n < 0 }) {
		at = max(at, t.running[0].ends)
		t.add(t.running[0].charges, +1)
		t.running = t.running[1:]
	}
	// What the queue's own jobs do not free must come from others'.
	for i := range t.free {
		t.free[i] = max(t.free[i], 0)
	}
	t.running.insert(turn{endOf(at, j.runTime), j.id, needed})
	return at
}
