package queue

import (
	"iter"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// spot is room for a job on one target.
type spot struct {
	target *target
	seats  []nodes.Seat
}

// inOrderFor yields the targets in the order in which a job tries them: the one it prefers, then the
// least loaded, and last the one it avoids.
func (f *fleet) inOrderFor(j *job) iter.Seq[*target] {
	return func(yield func(*target) bool) {
		prefer, avoid := f.targets[j.prefer], f.targets[j.avoid]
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

// place finds room for a layout in the ledger as it stands.
func (f *fleet) place(j *job, l *layout) (spot, bool) {
	if l.fullAt == f.clock {
		return spot{}, false
	}
	found, fits := f.placeWhere(j, l, func(t *target) bool { return t.grewAt > l.fullAt })
	if !fits {
		l.fullAt = f.clock
	}
	return found, fits
}

// placeWhere relies on nothing that place remembers, so it also works while jobs are lifted out.
func (f *fleet) placeWhere(j *job, l *layout, worthTrying func(*target) bool) (spot, bool) {
	for t := range f.inOrderFor(j) {
		if worthTrying(t) && l.shape.mayUse(t) {
			if seats, fits := t.pool.Find(&l.demand); fits {
				return spot{t, seats}, true
			}
		}
	}
	return spot{}, false
}

func anyTarget(*target) bool { return true }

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
