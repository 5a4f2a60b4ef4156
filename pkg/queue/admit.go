package queue

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/nodes"
)

// admit holds a job by a plan, and reports whether the plan fits.
func (e *Engine) admit(j *job, p *plan, r *round) bool {
	a := applicant{job: j, now: e.now, charges: p.charges}
	lender, hasQuota := a.findQuota()
	if !hasQuota {
		return false
	}
	where, fits := e.fleet.place(a, p.layout)
	if !fits {
		return false
	}
	admission, steering := admissionOf(j, p), steer(a, p.layout, where)
	h := &holding{
		id:        j.id,
		queue:     j.class.queue,
		queuedAt:  j.queuedAt,
		since:     r.now,
		ends:      a.ends(),
		displaced: j.displaced,
		usage:     usageOf(admission),
		target:    where.target,
		seats:     where.seats,
	}
	h.demand, h.room = e.podsOf(p.layout, admission, steering)
	if admission != nil {
		h.priority = admission.Priority
		admission.Backfilled = a.endsBeforeAny(where.target.bookings) || a.endsBeforeAny(h.queue.tree.bookings)
	}
	e.passBookings(a, h)
	if j.booking() != nil || j.claim != nil {
		where.target.arriving.Insert(h)
	}
	where.target.admittedAt = e.now
	e.forget(j)
	where.target.pool.Take(h.demand, h.seats)
	e.record(h)
	if lender != nil {
		lender.await(h)
	}
	r.Admitted = append(r.Admitted, Admitted{ID: j.id, Target: where.target.Name, Admission: admission, Steering: steering})
	return true
}

// podsOf returns the demand and the digest that Hold will find for a job that is admitted with a layout.
func (e *Engine) podsOf(l *layout, admission *v1alpha1.Admission, steering *Steering) (*nodes.Demand, digest) {
	spec := Job{PodSets: l.shape.podSets, Spread: l.shape.spread}
	if steering == nil {
		if l.room == (digest{}) {
			l.room = e.hasher.room(&spec, admission)
		}
		return &l.demand, l.room
	}
	spec.PodSets = slices.Clone(spec.PodSets)
	demand := &nodes.Demand{Sets: slices.Clone(l.demand.Sets), Spread: l.demand.Spread}
	for i, set := range spec.PodSets {
		spec.PodSets[i].Steering = steering.Of(set.Name)
		demand.Sets[i].Steering, demand.Sets[i].Topology = steering.Of(set.Name), nodes.Topology{}
	}
	return demand, e.hasher.room(&spec, admission)
}

// steer returns nil unless the cluster's scheduler must be told something.
func steer(a applicant, l *layout, where spot) (steering *Steering) {
	avoid := where.target.nodesToAvoid(a)
	for i, set := range l.demand.Sets {
		ofSet := where.target.pool.Steer(&l.demand, where.seats, i, avoid)
		if ofSet == nil {
			continue
		}
		if steering == nil {
			steering = &Steering{PodSets: map[string]*v1alpha1.Steering{}}
		}
		steering.PodSets[set.Name] = ofSet
	}
	return steering
}

// nodesToAvoid returns the nodes that are kept for other jobs.
func (t *target) nodesToAvoid(a applicant) []nodes.Named {
	if len(t.bookings)+len(t.claimed)+len(t.arriving) == 0 {
		return nil
	}
	passes, kept := t.passedBy(a), t.nodesOfArrivals()
	isCommon := len(kept) == 0
	if named, isKnown := t.avoided[passes]; isKnown && isCommon {
		return named
	}
	for i, b := range t.bookings {
		if passes&(1<<i) == 0 {
			kept = append(kept, b.nodeNumbers()...)
		}
	}
	named := t.pool.Named(kept)
	if isCommon {
		t.avoided[passes] = named
	}
	return named
}

// nodesOfArrivals is needed because a booking or a claim ends with its job's admission, while the nodes that it has
// emptied attract other pods until the job's own are there.
func (t *target) nodesOfArrivals() []int32 {
	numbers := make([]int32, 0, len(t.claimed)+len(t.arriving))
	numbers = slices.AppendSeq(numbers, maps.Keys(t.claimed))
	for h := range t.arriving {
		for _, seat := range h.seats {
			numbers = append(numbers, seat.Node)
		}
	}
	return numbers
}

func admissionOf(j *job, p *plan) *v1alpha1.Admission {
	c := j.class
	if c.queue.unqueued() {
		return nil
	}
	admission := &v1alpha1.Admission{ClusterQueue: c.queue.name, Priority: j.priority, PodSets: make([]v1alpha1.PodSetAdmission, len(c.shape.podSets))}
	for i, set := range c.shape.podSets {
		admission.PodSets[i] = v1alpha1.PodSetAdmission{Name: set.Name, Count: set.Count, Requests: set.charged()}
	}
	for i, f := range p.picks {
		if f == nil {
			continue
		}
		set := &admission.PodSets[c.choices[i].podSet]
		if set.Flavors == nil {
			set.Flavors = map[corev1.ResourceName]string{}
		}
		for _, resource := range c.choices[i].resources {
			set.Flavors[resource] = f.name
		}
		if labels := f.spec.NodeLabels; len(set.NodeSelector) == 0 {
			set.NodeSelector = labels
		} else if len(labels) > 0 {
			set.NodeSelector = maps.Clone(set.NodeSelector)
			maps.Copy(set.NodeSelector, labels)
		}
		for _, toleration := range f.spec.Tolerations {
			if !slices.ContainsFunc(set.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
				set.Tolerations = append(set.Tolerations, *toleration.DeepCopy())
			}
		}
	}
	return admission
}
