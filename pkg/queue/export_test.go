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
