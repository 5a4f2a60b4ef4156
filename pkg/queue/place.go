package queue

import (
	"iter"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// spot is room for a job on one target.
type spot struct {
	target *target
	seats  []nodes.Seat
	// isBooked is set in place of those if there is room only in other jobs' bookings.
	isBooked bool
}

// inOrderFor yields the targets in the order in which a job tries them: the one it prefers, then those
// that the provider prefers and the least loaded, and last the one it avoids.
func (f *fleet) inOrderFor(j *job) iter.Seq[*target] {
	return func(yield func(*target) bool) {
		prefer, avoid := f.targets[j.preferred()], f.targets[j.avoid]
		if prefer != nil && prefer != avoid && !yield(prefer) {
			return
		}
		for _, t := range f.byLoad {
			if t != prefer && t != avoid && !yield(t) {
				return
			}
		}
		if avoid != nil {
			yield(avoid)
		}
	}
}

func (j *job) preferred() string {
	if j.claim != nil && j.claim.lastTarget != nil {
		return j.claim.lastTarget.Name
	}
	return j.prefer
}

// place finds room for a layout in the ledger as it stands.
func (f *fleet) place(a applicant, l *layout) (spot, bool) {
	if l.fullAt == f.clock {
		return spot{}, false
	}
	isFull, isBooked := true, false
	found, fits := f.placeWhere(a, l, func(t *target) ([]nodes.Seat, bool) {
		if t.grewAt <= l.fullAt {
			return nil, false
		}
		seats, outcome := t.try(a, l)
		isFull = isFull && outcome == noRoom
		isBooked = isBooked || outcome == roomIsBooked
		return seats, outcome == hasRoom
	})
	if fits {
		return found, true
	}
	if isFull {
		l.fullAt = f.clock
	}
	return spot{isBooked: isBooked}, false
}

// maxFitsCompared bounds the targets among which a job looks for its tightest domain.
const maxFitsCompared = 16

// placeWhere takes the first target on which it finds room or, for pods that ask for a domain, the one of the same
// preference that suits them best. It remembers nothing, so it also works while jobs are lifted out.
func (f *fleet) placeWhere(a applicant, l *layout, find func(*target) ([]nodes.Seat, bool)) (best spot, fits bool) {
	var least nodes.Slack
	var compared int
	for t := range f.inOrderFor(a.job) {
		if fits && (t.preference != best.target.preference || t.Name == a.job.avoid || compared == maxFitsCompared) {
			break
		}
		if !l.shape.mayUse(t) {
			continue
		}
		seats, found := find(t)
		if !found {
			continue
		}
		slack := t.pool.SlackOf(&l.demand, seats)
		if !fits || slack.Compare(least) < 0 {
			best, least, fits = spot{target: t, seats: seats}, slack, true
		}
		compared++
		if slack == (nodes.Slack{}) || t.Name == a.job.preferred() {
			break
		}
	}
	return best, fits
}

// outcome is what came of looking for room on one target.
type outcome int

const (
	hasRoom outcome = iota
	noRoom
	// roomIsBooked means that there would be room but for other jobs' bookings or claims.
	roomIsBooked
	// drainsTooSoon means that the job might still run when the target is drained.
	drainsTooSoon
)

// attempt is a layout, and a bit for each of a target's bookings that its job need not leave room for.
type attempt struct {
	layout *layout
	passes uint64
}

// maxRefusals bounds what a target remembers of attempts.
const maxRefusals = 4096

// try is roomFor with a reason. It remembers refusals, so no job may be lifted out.
func (t *target) try(a applicant, l *layout) ([]nodes.Seat, outcome) {
	if t.drainsBefore(a.ends()) {
		return nil, drainsTooSoon
	}
	key := attempt{l, t.passedBy(a)}
	if t.refused.Has(key) && !a.preempts && a.job.claim == nil {
		return nil, roomIsBooked
	}
	if seats, fits := t.findBeside(a, l, key.passes); fits {
		return seats, hasRoom
	}
	if len(t.bookings)+len(t.claimed) == 0 {
		return nil, noRoom
	}
	if _, fits := t.pool.Find(&l.demand); !fits {
		return nil, noRoom
	}
	if t.refused == nil || len(t.refused) == maxRefusals {
		t.refused = sets.New[attempt]()
	}
	t.refused.Insert(key)
	return nil, roomIsBooked
}

// roomFor finds seats that delay no booking.
func (t *target) roomFor(a applicant, l *layout) ([]nodes.Seat, bool) {
	if t.drainsBefore(a.ends()) {
		return nil, false
	}
	return t.findBeside(a, l, t.passedBy(a))
}

func (t *target) drainsBefore(ends moment) bool {
	return !t.EvictAfter.IsZero() && momentOf(t.EvictAfter) < ends
}

// tryFreedRoom takes a layout that fits in the room that was freed, and reports whether that is for this job.
func (f *fleet) tryFreedRoom(a applicant, l *layout) (mayFit, isBooked bool) {
	for _, t := range f.grown {
		if t.grewAt <= l.fullAt || !l.shape.mayUse(t) || t.drainsBefore(a.ends()) {
			continue
		}
		if len(t.bookings) == 0 {
			return true, false
		}
		switch _, outcome := t.try(a, l); outcome {
		case hasRoom:
			return true, false
		case roomIsBooked:
			isBooked = true
		}
	}
	return false, isBooked
}

// copiesThatFit counts, up to a limit, how many jobs of a layout the freed room would take.
func (f *fleet) copiesThatFit(l *layout, limit int) int {
	var copies int
	for _, t := range f.grown {
		if t.grewAt <= l.fullAt || !l.shape.mayUse(t) {
			continue
		}
		var taken []nodes.Seat
		for ; copies < limit; copies++ {
			seats, fits := t.pool.Find(&l.demand)
			if !fits {
				break
			}
			t.pool.Take(&l.demand, seats)
			taken = append(taken, seats...)
		}
		t.pool.Give(&l.demand, taken)
	}
	return copies
}

// possible reports whether some target could run a layout if it ran nothing else.
func (f *fleet) possible(l *layout) bool {
	if l.edition != f.edition {
		l.edition, l.possible, l.obstacles = f.edition, false, nil
		for _, t := range f.byLoad {
			if l.shape.mayUse(t) && t.pool.FitsEmpty(&l.demand) {
				l.possible = true
				break
			}
		}
	}
	return l.possible
}
