// Package fleet tracks the SyncTargets: what each offers, whether it answers, and which fields it understands.
package fleet

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// maxTick is the most silence that one renewal of the hub's own Lease can add.
const maxTick = 5 * time.Second

// Engine hears of each target's capacity, and of whether it takes jobs.
type Engine interface {
	SetTarget(queue.Target)
	RemoveTarget(name string)
}

// Fleet is the targets and their heartbeats.
//
// It trusts no other machine's clock, and not even the passing of time: silence grows only as the
// watch that delivers heartbeats also delivers the hub's own Lease renewals. An outage of kcp, a
// paused hub or a watch that hangs therefore makes no target look dead.
type Fleet struct {
	timeout time.Duration
	clock   clock.PassiveClock
	engine  Engine

	// Each getter returns one part of the targets, and has a topic for just that part.
	anyOffer, anyTarget, size       controller.Topic
	targets, departures, priorities controller.Topics[string]
	claims                          controller.Topics[kcp.Key]

	mu       sync.RWMutex
	byName   map[string]entry
	lastTick time.Time
}

type entry struct {
	*Target
	object *workload.SyncTarget
}

// New returns an empty fleet, whose targets are unreachable after a silence of timeout.
func New(timeout time.Duration, clock clock.PassiveClock, engine Engine) *Fleet {
	return &Fleet{timeout: timeout, clock: clock, engine: engine, byName: map[string]entry{}, lastTick: clock.Now()}
}

// Get returns nil for an unknown name.
func (f *Fleet) Get(r *controller.Reader, name string) *Target {
	f.targets.Subscribe(r, name)
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.byName[name].Target
}

// Of returns nil if the Assignment's target is gone, even if another has taken its name.
func (f *Fleet) Of(r *controller.Reader, a *workload.Assignment) *Target {
	if t := f.Get(r, a.Spec.Target); t != nil && t.Namespace == a.Namespace {
		return t
	}
	return nil
}

// IsLeaving reports whether an Assignment's target is gone, or being deleted. It is all that a finished job reads.
func (f *Fleet) IsLeaving(r *controller.Reader, a *workload.Assignment) bool {
	f.departures.Subscribe(r, a.Namespace)
	t := f.Of(nil, a)
	return t == nil || t.Deleting
}

// All returns the targets by name.
func (f *Fleet) All(r *controller.Reader) []*Target {
	f.anyTarget.Subscribe(r)
	f.mu.RLock()
	defer f.mu.RUnlock()
	targets := make([]*Target, 0, len(f.byName))
	for _, known := range f.byName {
		targets = append(targets, known.Target)
	}
	slices.SortFunc(targets, func(a, b *Target) int { return cmp.Compare(a.Name, b.Name) })
	return targets
}

// Size returns the number of targets.
func (f *Fleet) Size(r *controller.Reader) int {
	f.size.Subscribe(r)
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.byName)
}

// Offers is All without their health, which for a waiting job is the engine's to judge.
func (f *Fleet) Offers(r *controller.Reader) []*Offer {
	f.anyOffer.Subscribe(r)
	var offers []*Offer
	for _, t := range f.All(nil) {
		offers = append(offers, &t.Offer)
	}
	return offers
}

// Capacity returns a target's latest report, or nil. It wakes nobody.
func (f *Fleet) Capacity(name string) *workload.Capacity {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if known, found := f.byName[name]; found {
		return known.object.Status.Capacity
	}
	return nil
}

// Priority returns the lowest value that a target gives a PriorityClass, or nil if none has it.
func (f *Fleet) Priority(r *controller.Reader, class string) (lowest *int32) {
	f.priorities.Subscribe(r, class)
	for _, t := range f.All(nil) {
		if value := t.priority(class); value != nil && (lowest == nil || *value < *lowest) {
			lowest = value
		}
	}
	return lowest
}

// Claims returns, by target, the names of the PersistentVolumeClaims that a tenant's namespace has there.
func (f *Fleet) Claims(r *controller.Reader, namespace kcp.Key) map[string][]string {
	f.claims.Subscribe(r, namespace)
	f.mu.RLock()
	defer f.mu.RUnlock()
	claims := map[string][]string{}
	for name, known := range f.byName {
		for _, claim := range known.object.Status.Claims {
			if namespaceOf(claim) == namespace {
				claims[name] = append(claims[name], claim.Name)
			}
		}
	}
	return claims
}

func namespaceOf(claim workload.Claim) kcp.Key {
	return kcp.Key{Workspace: claim.Workspace, Name: claim.Namespace}
}

// Update takes in a SyncTarget, or with nil its deletion.
func (f *Fleet) Update(name string, object *workload.SyncTarget) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.byName[name]
	var after entry
	if object == nil {
		delete(f.byName, name)
		f.engine.RemoveTarget(name)
	} else {
		after = entry{newTarget(object, before.Target), object}
		f.byName[name] = after
		f.offer(after)
	}
	f.announce(before.Target, after.Target)
	for claim := range before.claims().SymmetricDifference(after.claims()) {
		f.claims.Changed(namespaceOf(claim))
	}
}

func (e entry) claims() sets.Set[workload.Claim] {
	if e.object == nil {
		return nil
	}
	return sets.New(e.object.Status.Claims...)
}

// TakeOver goes on from the last leader's verdict on each target. A standby hears no heartbeats, and so has none of its own.
func (f *Fleet) TakeOver() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastTick = f.clock.Now()
	for _, name := range slices.Sorted(maps.Keys(f.byName)) {
		f.set(f.byName[name], newTarget(f.byName[name].object, nil))
	}
}

// Refresh tells the engine of a target again, as it must when the time of its drain has come.
func (f *Fleet) Refresh(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known, found := f.byName[name]; found {
		f.offer(known)
	}
}

func (f *Fleet) offer(e entry) {
	f.engine.SetTarget(queue.Target{
		Name:        e.Name,
		Unavailable: e.Unavailable(f.clock.Now()),
		Silent:      !e.Ready,
		Capacity:    e.object.Status.Capacity,
		Declared:    e.object.Spec.DeclaredCapacity,
		Classes:     e.Classes,
		Preference:  e.object.Spec.Preference,
		EvictAfter:  e.EvictAfter,
	})
}

// announce wakes the readers of the parts that differ between two versions of a target, either of which may be nil.
func (f *Fleet) announce(before, after *Target) {
	if before == nil && after == nil {
		return
	}
	if before == nil || after == nil {
		f.size.Changed()
	}
	replaced := before == nil || after == nil || before.Namespace != after.Namespace
	if replaced || before.Deleting != after.Deleting {
		for _, t := range []*Target{before, after} {
			if t != nil {
				f.departures.Changed(t.Namespace)
			}
		}
	}
	offerChanged := replaced || !reflect.DeepEqual(before.Offer, after.Offer)
	if offerChanged {
		f.anyOffer.Changed()
		f.priorities.ChangedWhere(func(class string) bool { return !ptr.Equal(before.priority(class), after.priority(class)) })
	}
	if offerChanged || before.Health != after.Health {
		f.anyTarget.Changed()
		f.targets.Changed(cmp.Or(after, before).Name)
	}
}

// Heard takes in the heartbeat Lease of a target's namespace. A Lease that was merely found, and not seen to be
// renewed, does not revive an unreachable target.
func (f *Fleet) Heard(namespace string, renewed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, known := range f.byName {
		if known.Namespace != namespace || known.EverHeard && !renewed {
			continue
		}
		heard := *known.Target
		heard.EverHeard, heard.Ready, heard.Silence = true, true, 0
		f.set(known, &heard)
	}
}

// Tick follows a renewal of the hub's own Lease, and adds to every target's silence.
func (f *Fleet) Tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.clock.Now()
	elapsed := min(now.Sub(f.lastTick), maxTick)
	f.lastTick = now
	for _, name := range slices.Sorted(maps.Keys(f.byName)) {
		silent := *f.byName[name].Target
		silent.Silence += elapsed
		if silent.Silence >= f.timeout {
			silent.Ready = false
		}
		f.set(f.byName[name], &silent)
	}
}

func (f *Fleet) set(known entry, t *Target) {
	updated := entry{t, known.object}
	f.byName[t.Name] = updated
	if known.Health != t.Health {
		f.offer(updated)
		f.announce(known.Target, t)
	}
}
