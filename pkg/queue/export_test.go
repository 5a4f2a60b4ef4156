package queue

import (
	"fmt"
	"slices"
)

// OverlookedVictims searches wherever withinReach says that it is pointless, and describes a search that succeeds.
func (e *Engine) OverlookedVictims() string {
	for _, j := range e.waiting {
		q := j.class.queue
		for _, c := range j.class.choices {
			for _, o := range c.options {
				if e.withinReach(j, o.charges) {
					continue
				}
				p := preemption{engine: e, job: j, queue: q, charges: o.charges}
				for _, c := range slices.DeleteFunc(slices.Clone(o.charges), func(c charge) bool { return q.account.lacks(c) == 0 }) {
					p.contested = append(p.contested, c.slot)
				}
				if victims := p.run(); victims != nil {
					return fmt.Sprintf("%s could have flavor %s by preempting %d jobs", j.id, o.flavor.name, len(victims))
				}
			}
		}
	}
	return ""
}

// Bookings counts the reservations.
func (e *Engine) Bookings() (count int) {
	for _, b := range e.bids {
		if b.booking != nil {
			count++
		}
	}
	return count
}

// Imbalance describes a way in which the ledger differs from the sum of what is entered in it, or returns "".
func (e *Engine) Imbalance() string {
	booked := map[*cell]int64{}
	for _, b := range e.bids {
		if b.booking != nil {
			for _, k := range b.booking.kept {
				booked[k.cell] += k.amount
			}
		}
	}
	for _, q := range e.queues {
		var held charges
		for _, h := range q.holdings {
			if h.isRefunded || h.isVacated || h.promisedTo != nil && h.promisedTo.booking != h.promisedTo {
				return h.id + " is lifted out, or promised to a booking that is not in force"
			}
			held = slices.Concat(held, h.charges)
		}
		for _, c := range q.claims {
			held = slices.Concat(held, c.charges)
		}
		used := make([]int64, len(q.account.cells))
		for _, c := range held {
			used[c.slot] += c.amount
		}
		for s := range used {
			if c := &q.account.cells[s]; c.used != used[s] || c.booked != booked[c] {
				return fmt.Sprintf("%s has %d used and %d booked, want %d and %d", q.name, c.used, c.booked, used[s], booked[c])
			}
		}
	}
	return ""
}
