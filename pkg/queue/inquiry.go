package queue

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// What is here changes too often to be written onto jobs, and is worked out when someone asks.

// maxLayoutsAsked bounds the combinations of flavors that Explain tries on each target.
const maxLayoutsAsked = 32

// Positions returns each job's place in its queue, from 1, or 0 if it is not in line. As in a Wait,
// a job that can never be admitted is in nobody's way, unless the queue is StrictFIFO.
func (e *Engine) Positions(ids []string) []int32 {
	lines := map[*clusterQueue]ordered[*job]{}
	positions := make([]int32, len(ids))
	for i, id := range ids {
		j := e.waiting[id]
		if j == nil {
			continue
		}
		q := j.class.queue
		if _, known := lines[q]; !known {
			lines[q] = q.wholeLine()
		}
		if ahead, inLine := lines[q].search(j); inLine {
			positions[i] = int32(ahead) + 1
		}
	}
	return positions
}

func (q *clusterQueue) wholeLine() ordered[*job] {
	line := make([]*job, 0, q.pending)
	for _, c := range q.lineup {
		if !c.outsider && (q.strict || !c.obstructed()) {
			line = append(line, c.jobs...)
		}
	}
	if q.strict {
		for _, c := range q.claims {
			line = append(line, c.job)
		}
	}
	slices.SortFunc(line, (*job).Compare)
	return line
}

// Explain returns a waiting job's position, the quota that it needs and each target's verdict. It
// returns nothing for any other job, and only the position for one whose quota and room are set aside.
func (e *Engine) Explain(id string) v1alpha1.Explanation {
	explanation := v1alpha1.Explanation{Position: e.Positions([]string{id})[0]}
	j := e.waiting[id]
	if j == nil || j.claim != nil {
		return explanation
	}
	q, s := j.class.queue, j.class.shape
	// The class's own choices may be from before the last Configure.
	var choices []choice
	if q.active() {
		choices, _ = choicesFor(q, s.podSets)
	}
	explanation.Quota = quotaNeeds(q, s.podSets, choices)
	layouts := layoutsOf(s, choices)
	for i := range s.candidates {
		explanation.Targets = append(explanation.Targets, e.fleet.verdictOn(i, layouts, applicant{job: j, now: e.now}))
	}
	return explanation
}

// quotaNeeds supposes that each pod set takes the first flavor that has the quota, or else the first.
func quotaNeeds(q *clusterQueue, podSets []PodSet, choices []choice) []v1alpha1.QuotaNeed {
	var needs []v1alpha1.QuotaNeed
	var charged charges
	lacking := func(c charge) int64 {
		return min(c.amount, q.account.lacks(charge{c.slot, amount.Sum(c.amount, charged.of(c.slot))}))
	}
	for _, choice := range choices {
		for _, o := range choice.options {
			for i, c := range o.charges {
				name := choice.resources[i]
				needs = append(needs, v1alpha1.QuotaNeed{
					PodSet: podSets[choice.podSet].Name, Flavor: o.flavor.name, Resource: name,
					Requested: amount.Quantity(name, c.amount), Lacking: amount.Quantity(name, lacking(c)),
				})
			}
		}
		taken := slices.IndexFunc(choice.options, func(o option) bool {
			return !slices.ContainsFunc(o.charges, func(c charge) bool { return lacking(c) > 0 })
		})
		for _, c := range choice.options[max(taken, 0)].charges {
			charged = charged.plus(c)
		}
	}
	return needs
}

// layoutsOf returns a shape on the first combinations of flavors. With no choices it has no flavors.
func layoutsOf(s *shape, choices []choice) []*layout {
	if len(choices) == 0 {
		bare := s.root
		for range s.podSets {
			bare = bare.extend(nil)
		}
		return []*layout{bare}
	}
	var layouts []*layout
	var pick func(rest []choice, l *layout, picks []*flavor)
	pick = func(rest []choice, l *layout, picks []*flavor) {
		if len(rest) == 0 {
			layouts = append(layouts, l)
			return
		}
		for _, o := range rest[0].options {
			picked := picks
			if o.flavor != nil {
				picked = append(slices.Clip(picks), o.flavor)
			}
			switch {
			case len(layouts) == maxLayoutsAsked:
			case rest[0].endsSet:
				pick(rest[1:], l.extend(picked), nil)
			default:
				pick(rest[1:], l, picked)
			}
		}
	}
	pick(choices, s.root, nil)
	return layouts
}

// verdictOn tells of the layout that comes closest to running on one of its shape's candidates.
func (f *fleet) verdictOn(candidate int, layouts []*layout, a applicant) v1alpha1.TargetVerdict {
	verdict := v1alpha1.TargetVerdict{Name: layouts[0].shape.candidates[candidate].Target}
	nearest, obstacle := f.nearest(candidate, layouts)
	if obstacle.Text != "" {
		verdict.Reason = nearest.qualify(obstacle)
		return verdict
	}
	t := f.targets[verdict.Name]
	for _, l := range layouts {
		switch _, outcome := t.try(a, l); outcome {
		case hasRoom:
			verdict.HasRoom, verdict.Reason = true, "has room"+l.withFlavors()
			return verdict
		case roomIsBooked:
			verdict.Reason = "has room" + l.withFlavors() + " only where it is reserved for another job"
		case drainsTooSoon:
			verdict.Reason = t.describeDrain()
		}
	}
	if verdict.Reason != "" {
		return verdict
	}
	verdict.Reason = "is too full" + nearest.withFlavors()
	if shortage := t.pool.Shortage(&nearest.demand); shortage != "" {
		verdict.Reason += ": " + shortage
	}
	return verdict
}

// Headroom is a ClusterQueue's quota of one resource in one flavor.
type Headroom struct {
	Flavor   string
	Resource corev1.ResourceName
	// Used counts what is set aside for a preemptor too. Borrowed is the part of it beyond Nominal.
	Nominal, Used, Borrowed resource.Quantity
	// Free is what is left of Nominal and is not lent out. Borrowable is what the cohort could lend now on top of that.
	Free, Borrowable resource.Quantity
}

// Headroom returns a ClusterQueue's, in the order of its spec.
func (e *Engine) Headroom(name string) (headroom []Headroom) {
	q := e.queues[name]
	if q == nil || q.spec == nil {
		return nil
	}
	eachQuota(q.spec.ResourceGroups, func(key flavorResource, _ kueue.ResourceQuota) {
		s := q.tree.slots[key]
		c, available := q.account.cells[s], q.account.available(s)
		free := min(max(c.quota-c.used, 0), available)
		quantity := func(n int64) resource.Quantity { return amount.Quantity(key.resource, n) }
		headroom = append(headroom, Headroom{
			Flavor: key.flavor, Resource: key.resource,
			Nominal: quantity(c.quota), Used: quantity(c.used), Borrowed: quantity(max(c.used-c.quota, 0)),
			Free: quantity(free), Borrowable: quantity(available - free),
		})
	})
	return headroom
}
