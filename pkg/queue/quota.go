package queue

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// slot numbers a flavor's resource within one tree.
type slot int

type flavorResource struct {
	flavor   string
	resource corev1.ResourceName
}

// charge is an amount of one slot's quota.
type charge struct {
	slot   slot
	amount int64
}

// charges has at most one charge for each slot.
type charges []charge

func (cs charges) of(s slot) int64 {
	for _, c := range cs {
		if c.slot == s {
			return c.amount
		}
	}
	return 0
}

// plus adds to cs in place.
func (cs charges) plus(more charge) charges {
	for i, c := range cs {
		if c.slot == more.slot {
			cs[i].amount = amount.Sum(c.amount, more.amount)
			return cs
		}
	}
	return append(cs, more)
}

func (cs charges) touchAny(slots []slot) bool {
	return slices.ContainsFunc(cs, func(c charge) bool { return slices.Contains(slots, c.slot) })
}

// tree is the queues that can share quota: a cohort with no parent and all below it, or one queue
// with no cohort.
type tree struct {
	root   *account
	queues []*clusterQueue
	// strict is the queues that are StrictFIFO.
	strict []*clusterQueue
	slots  map[flavorResource]slot
	// resources lists the slots of each resource, over all its flavors.
	resources [][]slot
	// held is the sum of all charges, by slot.
	held []int64
	// bookings are those of its queues' jobs.
	bookings []*booking
	// stopping is those of its holdings that are, and claims counts its preemptors.
	stopping []*holding
	claims   int

	treeActivity
}

// account is the quota and usage of a queue or a cohort.
type account struct {
	parent   *account
	children []*account
	// queue is nil for a cohort.
	queue *clusterQueue
	// height is the distance to the furthest queue below.
	height int
	weight float64
	// cells is indexed by slot.
	cells []cell
	// lendable is the most that the account could use of each of the tree's resources. Its children's
	// shares are measured against it.
	lendable []float64
	// share holds until its usage changes.
	share        share
	shareIsKnown bool
}

// noLimit is a borrowing or lending limit that is not set.
const noLimit = amount.Max

// cell is an account's state for one slot.
type cell struct {
	// quota is the account's nominal quota and all that its children lend.
	quota int64
	// kept is the part of quota that is not lent to the parent.
	kept           int64
	borrowingLimit int64
	lendingLimit   int64
	// used is a queue's usage. For a cohort it is what the children use beyond what they keep.
	used int64
	// booked is what bookings keep free, on top of that.
	booked int64
	// smallest is no more than any charge of a queue's running jobs.
	smallest int64
}

func (c *cell) keptFree() int64   { return max(c.kept-c.used, 0) }
func (c *cell) fromParent() int64 { return max(c.used-c.kept, 0) }

// sumUp works out quotas and heights from the queues upwards.
func (a *account) sumUp() {
	for _, child := range a.children {
		child.sumUp()
		a.height = max(a.height, child.height+1)
		for s, c := range child.cells {
			a.cells[s].quota = min(a.cells[s].quota+c.quota-c.kept, amount.Max)
		}
	}
	for s := range a.cells {
		c := &a.cells[s]
		c.kept = max(c.quota-c.lendingLimit, 0)
	}
}

// available is what the account could take now.
func (a *account) available(s slot) int64 {
	c := &a.cells[s]
	if a.parent == nil {
		return max(c.quota-c.used, 0)
	}
	return c.availableWith(a.parent.available(s))
}

// unbooked is the part of available that no booking keeps.
func (a *account) unbooked(s slot) int64 {
	c := a.cells[s]
	c.used += c.booked
	if a.parent == nil {
		return max(c.quota-c.used, 0)
	}
	return c.availableWith(a.parent.unbooked(s))
}

func (c *cell) availableWith(inParent int64) int64 {
	withinLimit := c.quota - c.kept + c.borrowingLimit - c.fromParent()
	return min(c.keptFree()+min(inParent, max(withinLimit, 0)), amount.Max)
}

// potential is what the account could take if nothing were in use.
func (a *account) potential(s slot) int64 {
	c := &a.cells[s]
	if a.parent == nil {
		return c.quota
	}
	return min(c.kept+a.parent.potential(s), c.quota+c.borrowingLimit, amount.Max)
}

// lacks is how much of a charge is not available.
func (a *account) lacks(c charge) int64 {
	return max(c.amount-a.available(c.slot), 0)
}

func (a *account) affords(cs charges) bool {
	return !slices.ContainsFunc(cs, func(c charge) bool { return a.lacks(c) > 0 })
}

func (a *account) affordsBesideBookings(cs charges) bool {
	return !slices.ContainsFunc(cs, func(c charge) bool { return c.amount > a.unbooked(c.slot) })
}

func (a *account) spend(cs charges) {
	for _, c := range cs {
		a.adjust(c.slot, c.amount)
	}
}

func (a *account) refund(cs charges) {
	for _, c := range cs {
		a.adjust(c.slot, -c.amount)
	}
}

func (a *account) adjust(s slot, delta int64) {
	for ; a != nil && delta != 0; a = a.parent {
		c := &a.cells[s]
		before := c.fromParent()
		c.used += delta
		a.shareIsKnown = false
		delta = c.fromParent() - before
	}
}

// borrowsWith reports whether the account would use more than its quota after the charge.
func (a *account) borrowsWith(c charge) bool {
	return a.cells[c.slot].used+c.amount > a.cells[c.slot].quota
}

func (a *account) borrowsAny(slots []slot) bool {
	return slices.ContainsFunc(slots, func(s slot) bool { return a.borrowsWith(charge{slot: s}) })
}

// sourceOf returns the nearest account whose own quota covers the charge, or else the root. The
// higher it is, the more the charge borrows.
func (a *account) sourceOf(c charge) *account {
	for a.parent != nil && a.borrowsWith(c) {
		c.amount -= a.cells[c.slot].keptFree()
		a = a.parent
	}
	return a
}

// contains reports whether other is a, or below it.
func (a *account) contains(other *account) bool {
	for other != nil && other != a {
		other = other.parent
	}
	return other == a
}
