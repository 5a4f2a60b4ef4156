package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/names"
)

// maxTick is the most silence that one renewal of the hub's own Lease can add.
const maxTick = 5 * time.Second

// target is a snapshot of what the hub knows about a SyncTarget.
type target struct {
	*workload.SyncTarget
	namespace string

	// everHeard is false until the syncer's first heartbeat.
	everHeard bool
	silence   time.Duration
	ready     bool
}

// evicting reports whether the target's jobs must leave.
func (t *target) evicting(now time.Time) bool {
	return t.DeletionTimestamp != nil || t.Spec.Dead || t.Spec.EvictAfter != nil && !now.Before(t.Spec.EvictAfter.Time)
}

// unavailable says why the target takes no jobs, worded to follow its name.
func (t *target) unavailable(now time.Time) string {
	switch {
	case t.DeletionTimestamp != nil:
		return "is being removed"
	case t.Spec.Dead:
		return "was declared dead"
	case t.evicting(now):
		return "is being drained"
	case t.Spec.Unschedulable:
		return "is cordoned"
	case !t.everHeard:
		return "has no syncer running yet"
	case !t.ready:
		return "is unreachable"
	case !slices.Contains(t.Finalizers, finalizer):
		return "is still joining"
	}
	return ""
}

// fleet tracks the SyncTargets and their heartbeats.
//
// It trusts no other machine's clock, and not even the passing of time: silence grows only as the
// watch that delivers heartbeats also delivers the hub's own Lease renewals. An outage of kcp, a
// paused hub or a watch that hangs therefore makes no target look dead.
type fleet struct {
	timeout time.Duration

	mu       sync.RWMutex
	targets  map[string]*target
	lastTick time.Time
}

func newFleet(timeout time.Duration) *fleet {
	return &fleet{timeout: timeout, targets: map[string]*target{}, lastTick: time.Now()}
}

// get returns nil for an unknown name.
func (f *fleet) get(name string) *target {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.targets[name]
}

// of returns nil if the Assignment's target is gone, even if another has taken its name.
func (f *fleet) of(a *workload.Assignment) *target {
	if t := f.get(a.Spec.Target); t != nil && t.namespace == a.Namespace {
		return t
	}
	return nil
}

func (f *fleet) all() []*target {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.SortedFunc(maps.Values(f.targets), func(a, b *target) int { return cmp.Compare(a.Name, b.Name) })
}

// update takes in a SyncTarget, or with nil its deletion. A new leader goes on from the last
// leader's verdict.
func (f *fleet) update(name string, object *workload.SyncTarget) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if object == nil {
		delete(f.targets, name)
		return
	}
	updated := target{namespace: names.TargetNamespace(name, object.UID)}
	if known := f.targets[name]; known != nil && known.UID == object.UID {
		updated = *known
	} else if ready := meta.FindStatusCondition(object.Status.Conditions, workload.SyncTargetReady); ready != nil {
		updated.everHeard = ready.Reason != reasonNoHeartbeat
		updated.ready = ready.Reason == reasonHeartbeat
	}
	updated.SyncTarget = object
	f.targets[name] = &updated
}

// heard takes in a heartbeat Lease, and returns the targets that it made ready. A Lease that was
// merely found, and not seen to be renewed, does not revive an unreachable target.
func (f *fleet) heard(namespace string, renewed bool) []string {
	return f.adjust(func(t *target) bool {
		if t.namespace != namespace || t.everHeard && !renewed {
			return false
		}
		wasReady := t.ready
		t.everHeard, t.ready, t.silence = true, true, 0
		return !wasReady
	})
}

// tick adds to every target's silence, and returns the targets that it made unready.
func (f *fleet) tick() []string {
	// Only the Lease watch calls this, so lastTick needs no lock.
	elapsed := min(time.Since(f.lastTick), maxTick)
	f.lastTick = time.Now()
	return f.adjust(func(t *target) bool {
		t.silence += elapsed
		lost := t.ready && t.silence >= f.timeout
		t.ready = t.ready && !lost
		return lost
	})
}

func (f *fleet) adjust(change func(*target) (flipped bool)) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var flipped []string
	for name, known := range f.targets {
		updated := *known
		if change(&updated) {
			flipped = append(flipped, name)
		}
		f.targets[name] = &updated
	}
	return flipped
}
