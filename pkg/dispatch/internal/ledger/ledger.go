// Package ledger holds every Assignment, in its latest known version, and writes them. Unlike a cache it
// never lags behind the hub's own writes. What it returns must not be changed.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Finalizer keeps an Assignment until its object has left the cluster, and a SyncTarget until its Assignments are gone.
const Finalizer = workload.KeyPrefix + "hub"

// Ledger is the Assignments.
type Ledger struct {
	writer client.Writer
	live   client.Reader
	// observe hears of each new version. Before is nil for a new Assignment, and after for one that is gone.
	// It is called with the ledger locked, so that it hears them in order.
	observe func(before, after *workload.Assignment)

	sources controller.Topics[tenant.SourceKey]
	targets controller.Topics[string]

	mu     sync.RWMutex
	byName map[client.ObjectKey]*workload.Assignment
	// bySource is keyed by the source's namespace first. Each list is replaced, never changed.
	bySource map[kcp.Key]map[tenant.SourceKey][]*workload.Assignment
	counts   map[string]int
	// dropped holds the UIDs of the latest deletions. The answer to a request can arrive after the watch has
	// reported its Assignment gone, and would otherwise bring that back for good.
	dropped *lru.Cache
}

// maxDropped is more than kcp can delete while one request is under way.
const maxDropped = 20_000

// New returns an empty ledger. Observe must not block, or use the ledger.
func New(writer client.Writer, live client.Reader, observe func(before, after *workload.Assignment)) *Ledger {
	return &Ledger{
		writer:   writer,
		live:     live,
		observe:  observe,
		byName:   map[client.ObjectKey]*workload.Assignment{},
		bySource: map[kcp.Key]map[tenant.SourceKey][]*workload.Assignment{},
		counts:   map[string]int{},
		dropped:  lru.New(maxDropped),
	}
}

// Of returns the Assignments of all objects that have had a key, in a stable order.
func (l *Ledger) Of(r *controller.Reader, key tenant.SourceKey) []*workload.Assignment {
	l.sources.Subscribe(r, key)
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.bySource[key.NamespaceKey()][key]
}

// HasAny reports whether the target with this name has Assignments.
func (l *Ledger) HasAny(r *controller.Reader, target string) bool {
	l.targets.Subscribe(r, target)
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.counts[target] > 0
}

// HoldingIn returns the Assignments of a tenant's namespace that hold room, in no order. It wakes nobody, so no
// decision may rest on it, beyond breaking a tie.
func (l *Ledger) HoldingIn(namespace kcp.Key) []*workload.Assignment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var holding []*workload.Assignment
	for _, assignments := range l.bySource[namespace] {
		for _, a := range assignments {
			if protocol.Holds(a) {
				holding = append(holding, a)
			}
		}
	}
	return holding
}

// AnyOnEachTarget returns, by the target's namespace, one of the Assignments of a workspace's namespace that a function takes.
func (l *Ledger) AnyOnEachTarget(namespace kcp.Key, takes func(*workload.Assignment) bool) map[string]*workload.Assignment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	found := map[string]*workload.Assignment{}
	for _, assignments := range l.bySource[namespace] {
		for _, a := range assignments {
			if found[a.Namespace] == nil && takes(a) {
				found[a.Namespace] = a
			}
		}
	}
	return found
}

// All returns every Assignment, in no order.
func (l *Ledger) All() []*workload.Assignment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Values(l.byName))
}

// Put records a version, unless it, a later one or its deletion is known.
func (l *Ledger) Put(a *workload.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.byName[client.ObjectKeyFromObject(a)]
	_, isGone := l.dropped.Get(a.UID)
	switch {
	case isGone:
	case known == nil:
		l.replace(nil, a)
	case known.ResourceVersion == a.ResourceVersion || controller.Older(a.ResourceVersion, known.ResourceVersion):
	case known.UID == a.UID && tenant.SourceOf(known) == tenant.SourceOf(a):
		l.replace(known, a)
	default:
		l.replace(known, nil)
		l.replace(nil, a)
	}
}

// Drop forgets an Assignment that no longer exists.
func (l *Ledger) Drop(a *workload.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped.Add(a.UID, nil)
	if known := l.byName[client.ObjectKeyFromObject(a)]; known != nil && known.UID == a.UID {
		l.replace(known, nil)
	}
}

// replace takes two versions of one Assignment, either of which may be nil.
func (l *Ledger) replace(before, after *workload.Assignment) {
	source := tenant.SourceOf(cmp.Or(after, before))
	namespace := source.NamespaceKey()
	list := slices.Clone(l.bySource[namespace][source])
	if before != nil {
		delete(l.byName, client.ObjectKeyFromObject(before))
		list = slices.DeleteFunc(list, func(a *workload.Assignment) bool { return a == before })
		l.counts[before.Spec.Target]--
	}
	if after != nil {
		l.byName[client.ObjectKeyFromObject(after)] = after
		list = append(list, after)
		l.counts[after.Spec.Target]++
	}
	slices.SortFunc(list, CompareNames)
	l.index(source, list)

	if before != nil && l.counts[before.Spec.Target] == 0 {
		delete(l.counts, before.Spec.Target)
		l.targets.Changed(before.Spec.Target)
	}
	if before == nil && l.counts[after.Spec.Target] == 1 {
		l.targets.Changed(after.Spec.Target)
	}
	l.sources.Changed(source)
	l.observe(before, after)
}

func (l *Ledger) index(source tenant.SourceKey, list []*workload.Assignment) {
	namespace := source.NamespaceKey()
	if l.bySource[namespace] == nil {
		l.bySource[namespace] = map[tenant.SourceKey][]*workload.Assignment{}
	}
	l.bySource[namespace][source] = list
	if len(list) == 0 {
		delete(l.bySource[namespace], source)
	}
	if len(l.bySource[namespace]) == 0 {
		delete(l.bySource, namespace)
	}
}

// CompareNames orders Assignments by namespace and name.
func CompareNames(a, b *workload.Assignment) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Load adds what a live list shows. Any run that a syncer can still start is among it.
func (l *Ledger) Load(ctx context.Context) error {
	var list workload.AssignmentList
	if err := l.live.List(ctx, &list); err != nil {
		return fmt.Errorf("listing Assignments: %w", err)
	}
	for i := range list.Items {
		// A copy, so that one Assignment does not keep the whole list in memory.
		a := list.Items[i].DeepCopy()
		a.ManagedFields = nil
		l.Put(a)
	}
	return nil
}

// Write creates an Assignment or, if it has a resourceVersion, updates that version. When someone
// else got there first, the ledger learns what they wrote and the error is a conflict.
func (l *Ledger) Write(ctx context.Context, a *workload.Assignment) error {
	written := a.DeepCopy()
	isNew := a.ResourceVersion == ""
	var err error
	if isNew {
		err = l.writer.Create(ctx, written)
	} else {
		err = l.writer.Update(ctx, written)
	}
	if err == nil {
		written.ManagedFields = nil
		l.Put(written)
		return nil
	}
	mayBeGone := !isNew && apierrors.IsNotFound(err)
	if !controller.LostRace(err) && !mayBeGone {
		return err
	}
	if err := l.refresh(ctx, a); err != nil {
		// Not wrapped: this error does not tell how the write ended.
		return errors.New(err.Error())
	}
	return apierrors.NewConflict(workload.GroupVersion.WithResource("assignments").GroupResource(), a.Name, err)
}

func (l *Ledger) refresh(ctx context.Context, a *workload.Assignment) error {
	stored := &workload.Assignment{}
	if err := l.live.Get(ctx, client.ObjectKeyFromObject(a), stored); err != nil {
		return l.dropIfMissing(a, err)
	}
	l.Put(stored)
	return nil
}

// Erase deletes an Assignment for good. It stays in the ledger until the watch agrees.
func (l *Ledger) Erase(ctx context.Context, a *workload.Assignment) error {
	released := a.DeepCopy()
	if controllerutil.RemoveFinalizer(released, Finalizer) {
		if err := l.writer.Update(ctx, released); err != nil {
			return l.dropIfMissing(a, err)
		}
	}
	return l.dropIfMissing(a, l.writer.Delete(ctx, released, client.Preconditions{UID: &a.UID}))
}

func (l *Ledger) dropIfMissing(a *workload.Assignment, err error) error {
	if controller.IsMissing(err, a.Name) {
		l.Drop(a)
		return nil
	}
	return err
}

// TargetIsGone asks kcp whether an Assignment's SyncTarget has been deleted, even if another has taken its name.
func (l *Ledger) TargetIsGone(ctx context.Context, a *workload.Assignment) (bool, error) {
	var target workload.SyncTarget
	err := l.live.Get(ctx, client.ObjectKey{Name: a.Spec.Target}, &target)
	if err != nil {
		return controller.IsMissing(err, a.Spec.Target), controller.IgnoreMissing(err, a.Spec.Target)
	}
	return protocol.TargetNamespace(target.Name, target.UID) != a.Namespace, nil
}
