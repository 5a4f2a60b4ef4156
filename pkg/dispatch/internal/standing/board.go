package standing

import (
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Board holds the standings, and keeps each LocalQueue's totals as they change.
type Board struct {
	changed func(key tenant.JobKey, isGone bool)
	topics  controller.Topics[kcp.Key]

	mu     sync.RWMutex
	byJob  map[tenant.JobKey]*Standing
	totals map[kcp.Key]*Totals
}

// Totals is what one LocalQueue's jobs add up to.
type Totals struct {
	Pending, Admitted int32
	Usage             map[FlavorResource]Amount
}

// FlavorResource is one resource in one flavor.
type FlavorResource struct {
	Flavor   string
	Resource corev1.ResourceName
}

// Amount is a sum over some pod sets.
type Amount struct {
	resource.Quantity
	podSets int32
}

// NewBoard returns a Board that calls changed, which must not block, for each standing that differs from the last.
func NewBoard(changed func(key tenant.JobKey, isGone bool)) *Board {
	return &Board{changed: changed, byJob: map[tenant.JobKey]*Standing{}, totals: map[kcp.Key]*Totals{}}
}

// Of returns nil for a job that is gone, or that the job controller has not looked at yet.
func (b *Board) Of(key tenant.JobKey) *Standing {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byJob[key]
}

// All returns every standing.
func (b *Board) All() map[tenant.JobKey]*Standing {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return maps.Clone(b.byJob)
}

// Totals returns those of a LocalQueue.
func (b *Board) Totals(r *controller.Reader, localQueue kcp.Key) Totals {
	b.topics.Subscribe(r, localQueue)
	b.mu.RLock()
	defer b.mu.RUnlock()
	totals := ptr.Deref(b.totals[localQueue], Totals{})
	totals.Usage = maps.Clone(totals.Usage)
	return totals
}

// Publish takes nil for a job that is gone.
func (b *Board) Publish(key tenant.JobKey, after *Standing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.byJob[key]
	if after != nil && same(before, after) {
		return
	}
	b.count(key, before, -1)
	b.count(key, after, +1)
	b.byJob[key] = after
	if after == nil {
		delete(b.byJob, key)
	}
	b.changed(key, after == nil)
}

// count adds a standing to its LocalQueue's totals, or with a sign of -1 takes it out.
func (b *Board) count(key tenant.JobKey, s *Standing, sign int32) {
	if s == nil || s.Queueing == nil {
		return
	}
	a := s.Assignment
	admitted := a != nil && protocol.Holds(a) && a.Spec.Admission != nil
	ended := s.Stopped != nil || a != nil && protocol.Ended(a)
	if !admitted && (ended || s.Queueing.Inactive) {
		return
	}

	localQueue := key.Sibling(s.Queueing.LocalQueue)
	totals := b.totals[localQueue]
	if totals == nil {
		totals = &Totals{Usage: map[FlavorResource]Amount{}}
		b.totals[localQueue] = totals
	}
	if admitted {
		totals.Admitted += sign
		totals.addUsage(HeldAdmission(a), sign)
	} else {
		totals.Pending += sign
	}
	if totals.Admitted+totals.Pending == 0 {
		delete(b.totals, localQueue)
	}
	b.topics.Changed(localQueue)
}

func (t *Totals) addUsage(admission *workload.Admission, sign int32) {
	for _, podSet := range admission.PodSets {
		for name, quantity := range UsageOf(podSet) {
			key := FlavorResource{podSet.Flavors[name], name}
			if sign < 0 {
				quantity.Neg()
			}
			quantity.Add(t.Usage[key].Quantity)
			t.Usage[key] = Amount{quantity, t.Usage[key].podSets + sign}
			if t.Usage[key].podSets == 0 {
				delete(t.Usage, key)
			}
		}
	}
}
