package queue

import (
	"slices"

	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// booking is what users call a reservation: quota, and nodes on one target, for a job that cannot start yet.
//
// It awaits some running jobs, and keeps free whatever it needs beyond what those will leave. Two bookings have no
// node in common, and never count on the same job's quota. So neither waits for the other.
type booking struct {
	*bid
	plan *plan
	// at is when the awaited jobs must have gone, or never if one of them has no limit.
	at moment
	// borrows is true if the job would exceed its queue's nominal quota.
	borrows bool
	// overrules is true if it was planned without regard to the bookings that it outranks.
	overrules bool
	// isRevived is true if it is an earlier booking that still holds.
	isRevived bool

	// donors is the jobs whose quota it awaits, and kept what it needs beyond that.
	donors      []*holding
	kept        []keptQuota
	keptIsStale bool

	target *target
	seats  []nodes.Seat
	// leavers is the jobs whose room it awaits, and nodes has that room by node.
	leavers []*holding
	nodes   []*bookedNode

	// isLoose means that a job has started on it since it was planned, so that it may keep more than it must.
	isLoose bool
}

// keptQuota is an amount of one cell. A cohort has to keep less than the queue if other queues' jobs are awaited.
type keptQuota struct {
	cell   *cell
	amount int64
}

type bookedNode struct {
	number  int32
	booking *booking
	needed  nodes.Room
	leaving []departingRoom
	// isShared is true if the booking may last long, and needs little of the node. To keep every larger job
	// off it would let a tenant idle a cluster with one small pod for each node.
	isShared bool
	// scratch is what kept returns.
	scratch nodes.Room
}

type departingRoom struct {
	holding *holding
	room    nodes.Room
}

func (q *clusterQueue) booking() *booking {
	if q.bid == nil {
		return nil
	}
	return q.bid.booking
}

func (j *job) booking() *booking {
	if b := j.class.queue.booking(); b != nil && b.job == j {
		return b
	}
	return nil
}

func (b *booking) queue() *clusterQueue { return b.job.class.queue }

// enter puts the booking in force.
func (b *booking) enter() {
	t := b.queue().tree
	t.bookings = append(t.bookings, b)
	b.target.bookings = append(b.target.bookings, b)
	b.enterNodes()
	for _, h := range b.donors {
		h.promisedTo = b
	}
	b.kept = b.quotaToKeep()
	b.keep(+1)
}

// leave undoes enter.
func (b *booking) leave() {
	is := func(other *booking) bool { return other == b }
	t := b.queue().tree
	t.bookings = slices.DeleteFunc(t.bookings, is)
	b.target.bookings = slices.DeleteFunc(b.target.bookings, is)
	b.target.refused = nil
	clear(b.target.avoided)
	for _, node := range b.nodes {
		delete(b.target.booked, node.number)
	}
	for _, h := range b.donors {
		h.promisedTo = nil
	}
	b.keep(-1)
}

func (b *booking) keep(sign int64) {
	for _, k := range b.kept {
		k.cell.booked += sign * k.amount
	}
}

// quotaToKeep returns by how much each account's usage will have risen when the donors have gone and the job has come.
func (b *booking) quotaToKeep() []keptQuota {
	var kept []keptQuota
	account := b.queue().account
	for a := account; a != nil; a = a.parent {
		for _, c := range b.plan.charges {
			kept = append(kept, keptQuota{&a.cells[c.slot], -a.cells[c.slot].used})
		}
	}
	forDonors := func(do func(*holding)) {
		for _, h := range b.donors {
			if !h.isRefunded {
				do(h)
			}
		}
	}
	forDonors(func(h *holding) { h.queue.account.refund(h.charges) })
	account.spend(b.plan.charges)
	for i := range kept {
		kept[i].amount += kept[i].cell.used
	}
	account.refund(b.plan.charges)
	forDonors(func(h *holding) { h.queue.account.spend(h.charges) })
	return slices.DeleteFunc(kept, func(k keptQuota) bool { return k.amount <= 0 })
}

// refreshKept follows the donors that have gone, or that a search has lifted out.
func (t *tree) refreshKept() {
	for _, b := range t.bookings {
		if b.keptIsStale {
			b.keep(-1)
			b.kept, b.keptIsStale = b.quotaToKeep(), false
			b.keep(+1)
		}
	}
}

// await makes a donor of a job that has started on the kept quota.
func (b *booking) await(h *holding) {
	h.promisedTo = b
	b.donors = append(b.donors, h)
	b.keptIsStale, b.isLoose = true, true
}

// keepsAny reports whether it keeps quota that some charges of a queue would draw on.
func (b *booking) keepsAny(q *clusterQueue, cs charges) bool {
	for a := q.account; a != nil; a = a.parent {
		for _, c := range cs {
			if slices.ContainsFunc(b.kept, func(k keptQuota) bool { return k.cell == &a.cells[c.slot] }) {
				return true
			}
		}
	}
	return false
}

func (b *booking) enterNodes() {
	t := b.target
	b.nodes = nil
	clear(t.avoided)
	for _, seat := range b.seats {
		if t.booked[seat.Node] == nil {
			node := &bookedNode{number: seat.Node, booking: b, needed: t.pool.UsedOn(seat.Node, &b.plan.layout.demand, b.seats)}
			node.isShared = b.at > b.lapsesAt() && !t.pool.IsMostOf(seat.Node, node.needed)
			t.booked[seat.Node] = node
			b.nodes = append(b.nodes, node)
		}
	}
	for _, h := range b.leavers {
		b.countOnRoomOf(h)
	}
}

// countOnRoomOf reports whether the job has any on the booking's nodes.
func (b *booking) countOnRoomOf(h *holding) (hasAny bool) {
	for i, seat := range h.seats {
		if node := b.target.booked[seat.Node]; node != nil && node.booking == b {
			node.leaving = append(node.leaving, departingRoom{h, b.target.pool.UsedOn(seat.Node, h.demand, h.seats[i:i+1])})
			hasAny = true
		}
	}
	return hasAny
}

// kept returns how much of the node's free room the booking needs.
func (n *bookedNode) kept() nodes.Room {
	n.scratch = append(n.scratch[:0], n.needed...)
	for _, leaving := range n.leaving {
		if leaving.holding.isVacated {
			continue
		}
		for column, amount := range leaving.room {
			n.scratch[column] -= amount
		}
	}
	return n.scratch
}

func (b *booking) nodeNumbers() []int32 {
	var numbers []int32
	for _, seat := range b.seats {
		numbers = append(numbers, seat.Node)
	}
	return numbers
}

// renumberBookings keeps the bookings on their nodes, which each report numbers anew.
func (t *target) renumberBookings(earlier *nodes.Pool) {
	clear(t.booked)
	for _, b := range t.bookings {
		var seats []nodes.Seat
		for _, seat := range b.seats {
			number, exists := t.pool.Renumber(earlier, seat.Node)
			if exists && t.booked[number] == nil {
				seats = append(seats, nodes.Seat{Node: number, Set: seat.Set, Count: seat.Count})
			}
		}
		b.seats = seats
		b.leavers = slices.DeleteFunc(b.leavers, func(h *holding) bool { return h.isVacated })
		b.enterNodes()
	}
}
