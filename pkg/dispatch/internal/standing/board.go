package standing

import (
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/pack"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Board holds the standings, and keeps each LocalQueue's totals as they change.
type Board struct {
	changed func(key tenant.JobKey, isGone bool)
	pack    func(*workload.Assignment) pack.Value[workload.Assignment]
	topics  controller.Topics[kcp.Key]

	mu sync.RWMutex
	// A job is in at most one of these two.
	unfinished map[tenant.JobKey]*Standing
	finished   map[tenant.JobKey]*packed
	totals     map[kcp.Key]*Totals
}

// packed is the standing of a finished job.
type packed struct {
	uid        types.UID
	kind       kinds.Kind
	assignment pack.Value[workload.Assignment]
	rest       pack.Value[Standing]
}

func (b *Board) packed(s *Standing) *packed {
	rest := *s
	rest.UID, rest.Assignment = "", nil
	return &packed{uid: s.UID, kind: s.Kind, assignment: b.pack(s.Assignment), rest: pack.New(&rest)}
}

func (p *packed) unpack() *Standing {
	s := p.rest.Unpack()
	s.UID, s.Kind, s.Assignment = p.uid, p.kind, p.assignment.Unpack()
	return s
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
// It has the Assignments of finished jobs packed by a function, which may share them with the ledger.
func NewBoard(changed func(key tenant.JobKey, isGone bool), packAssignment func(*workload.Assignment) pack.Value[workload.Assignment]) *Board {
	return &Board{
		changed: changed, pack: packAssignment,
		unfinished: map[tenant.JobKey]*Standing{}, finished: map[tenant.JobKey]*packed{}, totals: map[kcp.Key]*Totals{},
	}
}

// Of returns nil for a job that is gone, or that the job controller has not looked at yet.
func (b *Board) Of(key tenant.JobKey) *Standing {
	b.mu.RLock()
	unfinished, finished := b.unfinished[key], b.finished[key]
	b.mu.RUnlock()
	if finished != nil {
		return finished.unpack()
	}
	return unfinished
}

// Has is Of(key) != nil, without the unpacking.
func (b *Board) Has(key tenant.JobKey) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.unfinished[key] != nil || b.finished[key] != nil
}

// HasFinished is Of(key).IsFinished(), without the unpacking.
func (b *Board) HasFinished(key tenant.JobKey) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.finished[key] != nil
}

// Unfinished returns the standings of all jobs but the finished ones.
func (b *Board) Unfinished() map[tenant.JobKey]*Standing {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return maps.Clone(b.unfinished)
}

// UIDs returns that of every job which has a standing.
func (b *Board) UIDs() map[tenant.JobKey]types.UID {
	b.mu.RLock()
	defer b.mu.RUnlock()
	uids := make(map[tenant.JobKey]types.UID, len(b.unfinished)+len(b.finished))
	for key, s := range b.unfinished {
		uids[key] = s.UID
	}
	for key, p := range b.finished {
		uids[key] = p.uid
	}
	return uids
}

// All returns every standing. It unpacks the finished ones, so it is not for frequent use.
func (b *Board) All() map[tenant.JobKey]*Standing {
	b.mu.RLock()
	all, finished := maps.Clone(b.unfinished), maps.Clone(b.finished)
	b.mu.RUnlock()
	for key, p := range finished {
		all[key] = p.unpack()
	}
	return all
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
	if after.IsFinished() {
		b.publishFinished(key, b.packed(after))
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if after != nil && same(b.unfinished[key], after) {
		return
	}
	b.withdraw(key)
	if after != nil {
		b.unfinished[key] = after
		b.count(key, after, +1)
	}
	b.changed(key, after == nil)
}

// publishFinished counts nothing, as a finished job neither waits nor holds quota.
func (b *Board) publishFinished(key tenant.JobKey, after *packed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.finished[key]
	b.withdraw(key)
	b.finished[key] = after
	isSame := before != nil && before.assignment == after.assignment && before.rest == after.rest && kinds.Same(before.kind, after.kind)
	if !isSame {
		b.changed(key, false)
	}
}

func (b *Board) withdraw(key tenant.JobKey) {
	b.count(key, b.unfinished[key], -1)
	delete(b.unfinished, key)
	delete(b.finished, key)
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
