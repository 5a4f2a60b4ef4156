package queue

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// maxHeld bounds the sum of a tree's charges to one slot. Hold accepts any job, and this keeps even
// absurd ones, far beyond any quota, from overflowing the ledger.
const maxHeld = 4 * amount.Max

// holding is an admitted job.
type holding struct {
	id              string
	queue           *clusterQueue
	priority        int32
	queuedAt, since time.Time
	ends            moment
	// stopping is true if the caller says so, or if preempted is.
	stopping, preempted bool
	displaced           displaced

	// usage is kept by name, because a new configuration numbers the slots anew.
	usage   []use
	charges charges
	// promisedTo is nil, or the booking that counts on that quota.
	promisedTo *booking
	// These say whether it is out of the quota and off the nodes, for a trial or for good.
	isRefunded, isVacated bool

	target *target
	// assignment is empty from admission until the first Hold.
	assignment string
	room       digest
	demand     *nodes.Demand
	seats      []nodes.Seat
}

// Compare orders a queue's jobs as victims: lowest priority first, then the latest admitted.
func (h *holding) Compare(other *holding) int {
	if h.priority != other.priority {
		return cmp.Compare(h.priority, other.priority)
	}
	if order := other.since.Compare(h.since); order != 0 {
		return order
	}
	return strings.Compare(h.id, other.id)
}

// Hold records that a job holds quota and room, whether or not they are available. Call it after an
// admission, when anything about the job changes, and for every admitted job after a restart. The
// job's counts are the pods that it still needs. Holding the same job again changes nothing.
func (e *Engine) Hold(spec Job, r Reservation) {
	h := &holding{
		id:         spec.ID,
		queuedAt:   spec.QueuedAt,
		since:      r.Since,
		ends:       endOf(momentOf(r.Since), spec.RunTime),
		usage:      usageOf(r.Admission),
		assignment: r.Assignment,
		room:       e.hasher.room(&spec, r.Admission),
	}
	if r.Admission != nil {
		h.queue, h.priority = e.queueNamed(r.Admission.ClusterQueue), r.Admission.Priority
	} else {
		h.queue = e.queueNamed("")
	}

	old := e.held[h.id]
	// The caller may not have seen the preemption yet. Since loses its fraction of a second when stored.
	h.preempted = old != nil && old.preempted &&
		(old.assignment == "" || old.assignment == h.assignment && old.since.Unix() == h.since.Unix())
	h.stopping = r.Stopping || h.preempted
	if old != nil && old.target.Name == r.Target && old.holdsSameAs(h) {
		e.amend(old, h)
		return
	}

	if old != nil {
		h.displaced = old.displaced
	}
	isArriving := old != nil && old.target.Name == r.Target && old.target.arriving.Has(old)
	e.Remove(h.id)
	h.demand = heldDemand(&spec, r.Admission)
	h.target = e.fleet.targetNamed(r.Target)
	h.target.reseat(h)
	if isArriving {
		h.target.arriving.Insert(h)
	}
	e.record(h)
	e.reviewClaims = true
	e.doubtBookingsNear(h)
	if _, listed := h.target.credited[h.assignment]; listed {
		// The report may count pods that the job no longer needs.
		e.roomFreed(h.target)
	}
}

// heldDemand takes nil for an unqueued job's admission.
func heldDemand(spec *Job, admission *v1alpha1.Admission) *nodes.Demand {
	d := &nodes.Demand{Spread: nodes.Spread(spec.Spread)}
	for _, set := range spec.PodSets {
		demand := demandOf(&set)
		if admission != nil {
			if i := slices.IndexFunc(admission.PodSets, func(a v1alpha1.PodSetAdmission) bool { return a.Name == set.Name }); i >= 0 {
				addFlavor(demand.Filter, admission.PodSets[i].NodeSelector, admission.PodSets[i].Tolerations)
			}
		}
		d.Sets = append(d.Sets, demand)
	}
	return d
}

func (h *holding) pods() (count int) {
	for _, set := range h.demand.Sets {
		count += int(set.Count)
	}
	return count
}

func (h *holding) holdsSameAs(other *holding) bool {
	return h.queue == other.queue && h.priority == other.priority && h.room == other.room && slices.Equal(h.usage, other.usage) &&
		(h.assignment == other.assignment || h.assignment == "")
}

// amend updates what does not change a holding's quota or its pods, and so wakes nobody.
func (e *Engine) amend(h, update *holding) {
	if !h.since.Equal(update.since) {
		h.queue.holdings.remove(h)
		h.since = update.since
		h.queue.holdings.insert(h)
	}
	if h.stopping != update.stopping {
		e.setStopping(h, update.stopping)
		e.reviewClaims = true
	}
	// Since loses its fraction of a second when stored, which changes no plan.
	if update.ends > h.ends || update.ends < h.ends-second {
		e.doubtBookingsNear(h)
	}
	h.ends = update.ends
	h.queuedAt, h.preempted = update.queuedAt, update.preempted
	if t := h.target; h.assignment != update.assignment {
		h.assignment = update.assignment
		if t.pool != nil && len(t.pool.Listed(h.assignment, h.demand)) > 0 {
			t.reseat(h)
			e.fleet.reorder(t)
			e.roomFreed(t)
		}
	}
}

// use is an amount of a flavor's resource.
type use struct {
	flavorResource
	amount int64
}

// usageOf returns an admission's total for each flavor and resource, in order.
func usageOf(admission *v1alpha1.Admission) []use {
	if admission == nil {
		return nil
	}
	usage := make([]use, 0, len(admission.PodSets)*2)
	for _, set := range admission.PodSets {
		for resource, flavor := range set.Flavors {
			u := use{flavorResource: flavorResource{flavor, resource}}
			i, found := slices.BinarySearchFunc(usage, u, func(a, b use) int {
				return cmp.Or(cmp.Compare(a.flavor, b.flavor), cmp.Compare(a.resource, b.resource))
			})
			if !found {
				usage = slices.Insert(usage, i, u)
			}
			usage[i].amount = amount.Sum(usage[i].amount, total(resource, set.Requests, set.Count))
		}
	}
	return usage
}

// total is what a pod set takes of one resource's quota.
func total(resource corev1.ResourceName, perPod corev1.ResourceList, count int32) int64 {
	if resource == corev1.ResourcePods {
		return amount.Times(1, count)
	}
	return amount.Times(amount.Of(resource, perPod[resource]), count)
}

// record enters a holding whose seats are taken.
func (e *Engine) record(h *holding) {
	e.held[h.id] = h
	h.queue.holdings.insert(h)
	h.charge()
	h.target.holdings.Insert(h)
	e.fleet.reorder(h.target)
	e.setStopping(h, h.stopping)
	e.touch(h.queue)
}

// charge spends the holding's quota. A flavor that is gone from the tree has none to spend.
func (h *holding) charge() {
	t := h.queue.tree
	h.charges = make(charges, 0, len(h.usage))
	for _, u := range h.usage {
		if s, exists := t.slots[u.flavorResource]; exists {
			n := min(u.amount, maxHeld-t.held[s])
			t.held[s] += n
			cell := &h.queue.account.cells[s]
			cell.smallest = min(cell.smallest, n)
			h.charges = append(h.charges, charge{s, n})
		}
	}
	h.queue.account.spend(h.charges)
}

func (e *Engine) release(h *holding) {
	h.lift()
	for _, c := range h.charges {
		h.queue.tree.held[c.slot] -= c.amount
	}
	delete(e.held, h.id)
	e.setStopping(h, false)
	h.queue.holdings.remove(h)
	h.target.holdings.Delete(h)
	h.target.unseated.Delete(h)
	h.target.arriving.Delete(h)
	e.fleet.reorder(h.target)
	e.fleet.tidy(h.target)
	e.refund(h.queue.tree)
	e.roomFreed(h.target)
	e.touch(h.queue)
}

func (e *Engine) setStopping(h *holding, stopping bool) {
	t := h.queue.tree
	h.stopping = stopping
	switch wasStopping := e.stopping.Has(h); {
	case stopping && !wasStopping:
		e.stopping.Insert(h)
		t.stopping = append(t.stopping, h)
		h.queue.stopping++
	case !stopping && wasStopping:
		e.stopping.Delete(h)
		t.stopping = slices.DeleteFunc(t.stopping, func(other *holding) bool { return other == h })
		h.queue.stopping--
	}
}

// lift takes the job out of the quota and off the nodes, to see what would fit without it.
func (h *holding) lift() {
	h.refund()
	h.vacate()
}

// restore undoes lift.
func (h *holding) restore() {
	h.spend()
	h.occupy()
}

func (h *holding) refund() {
	h.queue.account.refund(h.charges)
	h.setRefunded(true)
}

func (h *holding) spend() {
	h.queue.account.spend(h.charges)
	h.setRefunded(false)
}

func (h *holding) setRefunded(isRefunded bool) {
	h.isRefunded = isRefunded
	if h.promisedTo != nil {
		h.promisedTo.keptIsStale = true
	}
}

func (h *holding) vacate() {
	h.isVacated = true
	if pool := h.target.pool; pool != nil {
		pool.Give(h.demand, h.seats)
	}
}

func (h *holding) occupy() {
	h.isVacated = false
	if pool := h.target.pool; pool != nil {
		pool.Take(h.demand, h.seats)
	}
}

// withoutStopping runs f on the ledger as it will be when the stopping jobs that matter have gone.
func (e *Engine) withoutStopping(matters func(*holding) bool, f func()) {
	var lifted []*holding
	for h := range e.stopping {
		if !h.target.Silent && matters(h) {
			h.lift()
			lifted = append(lifted, h)
		}
	}
	f()
	for _, h := range lifted {
		h.restore()
	}
}

// withoutStoppingQuota is withoutStopping for one tree's quota alone.
func (t *tree) withoutStoppingQuota(f func()) {
	for _, h := range t.stopping {
		if !h.target.Silent {
			h.refund()
		}
	}
	f()
	for _, h := range t.stopping {
		if !h.target.Silent {
			h.spend()
		}
	}
}
