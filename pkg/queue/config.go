package queue

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// specs is a Config by name, without the metadata and status that change all the time.
type specs struct {
	Queues  map[string]*kueue.ClusterQueueSpec
	Cohorts map[string]*kueue.CohortSpec
	Flavors map[string]*kueue.ResourceFlavorSpec
	// Timings is keyed by queue, and Levels by Topology.
	Timings map[string]timing
	Levels  map[string][]string
}

// timing is a queue's annotations.
type timing struct {
	// ReserveAfter is nil unless it is set.
	ReserveAfter *time.Duration
	MinRunTime   time.Duration
}

// timingOf takes an annotation that is malformed for one that is not set.
func timingOf(annotations map[string]string) (t timing) {
	if after, err := time.ParseDuration(annotations[v1alpha1.ReserveAfterAnnotation]); err == nil && after >= 0 {
		t.ReserveAfter = &after
	}
	if least, err := time.ParseDuration(annotations[v1alpha1.MinRunTimeAnnotation]); err == nil && least >= 0 {
		t.MinRunTime = least
	}
	return t
}

func specsOf(config Config) specs {
	s := specs{
		Queues:  map[string]*kueue.ClusterQueueSpec{},
		Cohorts: map[string]*kueue.CohortSpec{},
		Flavors: map[string]*kueue.ResourceFlavorSpec{},
		Timings: map[string]timing{},
		Levels:  map[string][]string{},
	}
	for _, queue := range config.ClusterQueues {
		s.Queues[queue.Name] = &queue.Spec
		s.Timings[queue.Name] = timingOf(queue.Annotations)
	}
	for _, topology := range config.Topologies {
		for _, level := range topology.Spec.Levels {
			s.Levels[topology.Name] = append(s.Levels[topology.Name], level.NodeLabel)
		}
	}
	for _, cohort := range config.Cohorts {
		s.Cohorts[cohort.Name] = &cohort.Spec
	}
	for _, flavor := range config.Flavors {
		s.Flavors[flavor.Name] = &flavor.Spec
	}
	return s
}

// Configure replaces the whole configuration. It keeps every job, even those of a queue or flavor
// that is gone, and evicts none. It does nothing if no spec changed.
func (e *Engine) Configure(config Config) {
	next := specsOf(config)
	if equality.Semantic.DeepEqual(e.specs, next) {
		return
	}
	e.specs = next
	e.voidClaims()
	e.voidBookings()
	clear(e.alarms)
	for name := range next.Queues {
		e.queueNamed(name)
	}

	f := newForest(next)
	e.cohorts = f.findings
	e.busy, e.refunded = nil, nil
	for _, name := range slices.Sorted(maps.Keys(e.queues)) {
		f.plant(e.queues[name])
	}
	f.finish()

	for _, q := range e.queues {
		for _, h := range q.holdings {
			h.charge()
			h.displaced = nil // They made way under other rules.
			if h.stopping {
				q.tree.stopping = append(q.tree.stopping, h)
			}
		}
		q.tree.claims += len(q.claims)
		for _, c := range q.classes {
			c.choices = nil
		}
		q.sortFillers()
		q.listed = false
		e.touch(q)
	}
	for _, s := range e.shapes {
		s.root = newRootLayout(s)
	}
	e.reviewAll = true
}

// CheckCohort returns what is wrong with a Cohort of the current configuration.
func (e *Engine) CheckCohort(name string) Findings {
	return e.cohorts[name]
}

// policy is a ClusterQueue's rules, with Kueue's defaults filled in.
type policy struct {
	strict bool

	within, reclaim  kueue.PreemptionPolicy
	preemptsToBorrow bool
	// borrowCeiling is the highest priority that may be preempted in order to borrow, if any.
	borrowCeiling *int32

	// stopAtBorrow and stopAtPreempt end the search at a flavor that needs borrowing or preemption.
	stopAtBorrow, stopAtPreempt bool
	// avoidBorrowing ranks a flavor that needs preemption above one that needs borrowing.
	avoidBorrowing bool
}

func policyOf(spec *kueue.ClusterQueueSpec) policy {
	p := policy{
		strict:       spec.QueueingStrategy == kueue.StrictFIFO,
		within:       kueue.PreemptionPolicyNever,
		reclaim:      kueue.PreemptionPolicyNever,
		stopAtBorrow: true,
	}
	if preemption := spec.Preemption; preemption != nil {
		p.within = cmp.Or(preemption.WithinClusterQueue, p.within)
		p.reclaim = cmp.Or(preemption.ReclaimWithinCohort, p.reclaim)
		if borrow := preemption.BorrowWithinCohort; borrow != nil {
			p.preemptsToBorrow = borrow.Policy == kueue.BorrowWithinCohortPolicyLowerPriority
			p.borrowCeiling = borrow.MaxPriorityThreshold
		}
	}
	if f := spec.FlavorFungibility; f != nil {
		p.stopAtBorrow = f.WhenCanBorrow != kueue.TryNextFlavor
		p.stopAtPreempt = f.WhenCanPreempt == kueue.MayStopSearch
		p.avoidBorrowing = f.Preference != nil && *f.Preference == kueue.PreemptionOverBorrowing
	}
	return p
}

func (p *policy) preempts() bool {
	return p.within != kueue.PreemptionPolicyNever || p.reclaim != kueue.PreemptionPolicyNever
}

func weightOf(sharing *kueue.FairSharing) float64 {
	if sharing == nil || sharing.Weight == nil {
		return 1
	}
	if sharing.Weight.Sign() <= 0 {
		return 0
	}
	return sharing.Weight.AsApproximateFloat64()
}
