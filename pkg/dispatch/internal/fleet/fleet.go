// Package fleet tracks the SyncTargets: what each offers, whether it answers, and which fields it understands.
package fleet

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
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
	anyOffer, anyTarget controller.Topic
	targets, departures controller.Topics[string]
	claims              controller.Topics[kcp.Key]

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

// Offers is All without their health, which for a waiting job is the engine's to judge.
func (f *Fleet) Offers(r *controller.Reader) []*Offer {
	f.anyOffer.Subscribe(r)
	var offers []*Offer
	for _, t := range f.All(nil) {
		offers = append(offers, &t.Offer)
	}
	return offers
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
	})
}

// announce wakes the readers of the parts that differ between two versions of a target, either of which may be nil.
func (f *Fleet) announce(before, after *Target) {
	if before == nil && after == nil {
		return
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

// The reasons of a SyncTarget's Ready condition.
const (
	ReasonHeartbeat   = "HeartbeatReceived"
	ReasonNoHeartbeat = "NoHeartbeat"
	ReasonUnreachable = "Unreachable"
)

// Offer is the part of a target that says which jobs it could take. It seldom changes.
type Offer struct {
	Name string
	// Namespace holds the target's Assignments. A target that is recreated has another.
	Namespace         string
	Labels            map[string]string
	KubernetesVersion string
	PodSecurity       workload.PodSecurityLevel
	Storage           []workload.StorageOffer
}

// Target is what the hub knows about a SyncTarget, apart from its capacity and claims. It is never changed.
type Target struct {
	Offer
	Health
	// Silence is how long no heartbeat has come. Like a clock, it grows without waking anyone.
	Silence time.Duration
}

// Health is whether a target takes and keeps jobs.
type Health struct {
	// EverHeard is false until the syncer's first heartbeat.
	EverHeard, Ready bool
	// Joined means that the SyncTarget has the hub's finalizer.
	Joined                   bool
	Cordoned, Dead, Deleting bool
	// EvictAfter is zero unless the target is to be drained.
	EvictAfter time.Time
}

// Evicting reports whether the target's jobs must leave.
func (t *Target) Evicting(now time.Time) bool {
	drainIsDue := !t.EvictAfter.IsZero() && !now.Before(t.EvictAfter)
	return t.Deleting || t.Dead || drainIsDue
}

// Unavailable says why the target takes no jobs, worded to follow its name. It is empty if it takes them.
func (t *Target) Unavailable(now time.Time) string {
	switch {
	case t.Deleting:
		return "is being removed"
	case t.Dead:
		return "was declared dead"
	case t.Evicting(now):
		return "is being drained"
	case t.Cordoned:
		return "is cordoned"
	case !t.EverHeard:
		return "has no syncer running yet"
	case !t.Ready:
		return "is unreachable"
	case !t.Joined:
		return "is still joining"
	default:
		return ""
	}
}

// MayErase reports whether a retired Assignment on a target, which is nil if it is gone, has served its purpose.
// Until its object has left the cluster, it is how a cluster that returns learns what to remove. But none returns
// to a silent target that is being deleted.
func MayErase(a *workload.Assignment, t *Target) bool {
	if t == nil || a.Status.Phase == workload.PhaseRemoved {
		return true
	}
	return t.Deleting && (!t.Ready || t.Dead)
}

// newTarget carries on with what was heard of the target. A new leader goes on from the last leader's verdict.
func newTarget(object *workload.SyncTarget, known *Target) *Target {
	t := &Target{Offer: Offer{
		Name:              object.Name,
		Namespace:         protocol.TargetNamespace(object.Name, object.UID),
		Labels:            object.Labels,
		KubernetesVersion: object.Status.KubernetesVersion,
		PodSecurity:       object.Spec.PodSecurity,
		Storage:           object.Spec.Storage,
	}}
	t.Joined = slices.Contains(object.Finalizers, ledger.Finalizer)
	t.Cordoned = object.Spec.Unschedulable
	t.Dead = object.Spec.Dead
	t.Deleting = object.DeletionTimestamp != nil
	if at := object.Spec.EvictAfter; at != nil {
		t.EvictAfter = at.UTC()
	}

	if known != nil && known.Namespace == t.Namespace {
		t.EverHeard, t.Ready, t.Silence = known.EverHeard, known.Ready, known.Silence
	} else if ready := meta.FindStatusCondition(object.Status.Conditions, workload.SyncTargetReady); ready != nil {
		t.EverHeard = ready.Reason != ReasonNoHeartbeat
		t.Ready = ready.Reason == ReasonHeartbeat
	}
	return t
}
