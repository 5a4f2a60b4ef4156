// Package ledger holds every Assignment, in its latest known version, and writes them. Unlike a cache it
// never lags behind the hub's own writes. What it returns must not be changed.
package ledger

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"

	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/pack"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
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
	byName map[client.ObjectKey]*entry
	// bySource is keyed by the source's namespace first. Each list is in the order of the names.
	bySource map[kcp.Key]map[tenant.SourceKey][]*entry
	// counts is keyed by the name of the target.
	counts     map[string]int
	residences map[Residence]int
	// dropped holds the UIDs of the latest deletions. The answer to a request can arrive after the watch has
	// reported its Assignment gone, and would otherwise bring that back for good.
	dropped *lru.Cache
}

var builtIn = kinds.Registry(kinds.All())

// entry is one Assignment. A job's is packed while it is Finished, which it may be for months.
type entry struct {
	name   client.ObjectKey
	whole  *workload.Assignment
	packed pack.Value[workload.Assignment]
	// isWatched is true once the watch has shown the Assignment.
	isWatched bool
}

func (e *entry) set(a *workload.Assignment) {
	e.whole, e.packed = a, ""
	if protocol.StateOf(a) == protocol.Finished && builtIn.IsJob(a) {
		e.whole, e.packed = nil, pack.New(a)
	}
}

// assignment is nil for a nil entry.
func (e *entry) assignment() *workload.Assignment {
	switch {
	case e == nil:
		return nil
	case e.whole != nil:
		return e.whole
	default:
		return e.packed.Unpack()
	}
}

// holds need not unpack, since a Finished Assignment holds nothing.
func (e *entry) holds() bool { return e.whole != nil && protocol.Holds(e.whole) }

// Residence is a workspace, and the shard that some of its Assignments record. That is "" if they record none.
type Residence struct{ Workspace, Shard string }

func residenceOf(a *workload.Assignment) Residence {
	return Residence{a.Spec.Source.Workspace, a.Annotations[workload.ShardAnnotation]}
}

// maxDropped is more than kcp can delete while one request is under way.
const maxDropped = 20_000

// New returns an empty ledger. Observe must not block, or use the ledger.
func New(writer client.Writer, live client.Reader, observe func(before, after *workload.Assignment)) *Ledger {
	return &Ledger{
		writer:     writer,
		live:       live,
		observe:    observe,
		byName:     map[client.ObjectKey]*entry{},
		bySource:   map[kcp.Key]map[tenant.SourceKey][]*entry{},
		counts:     map[string]int{},
		residences: map[Residence]int{},
		dropped:    lru.New(maxDropped),
	}
}

// Of returns the Assignments of all objects that have had a key, in a stable order.
func (l *Ledger) Of(r *controller.Reader, key tenant.SourceKey) []*workload.Assignment {
	l.sources.Subscribe(r, key)
	l.mu.RLock()
	defer l.mu.RUnlock()
	var assignments []*workload.Assignment
	for _, e := range l.bySource[key.NamespaceKey()][key] {
		assignments = append(assignments, e.assignment())
	}
	return assignments
}

// Pack shares the ledger's memory if that has this very version packed.
func (l *Ledger) Pack(a *workload.Assignment) pack.Value[workload.Assignment] {
	packed := pack.New(a)
	l.mu.RLock()
	defer l.mu.RUnlock()
	if known := l.byName[client.ObjectKeyFromObject(a)]; known != nil && known.packed == packed {
		return known.packed
	}
	return packed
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
	for _, entries := range l.bySource[namespace] {
		for _, e := range entries {
			if e.holds() {
				holding = append(holding, e.whole)
			}
		}
	}
	return holding
}

// Holding returns every Assignment that holds room, in no order.
func (l *Ledger) Holding() []*workload.Assignment {
	return slices.DeleteFunc(l.Unfinished(), func(a *workload.Assignment) bool { return !protocol.Holds(a) })
}

// Unfinished returns every Assignment but those of finished jobs, in no order.
func (l *Ledger) Unfinished() []*workload.Assignment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var unfinished []*workload.Assignment
	for _, e := range l.byName {
		if e.whole != nil {
			unfinished = append(unfinished, e.whole)
		}
	}
	return unfinished
}

// AnyOnEachTarget returns, by the target's namespace, one of the Assignments of a workspace's namespace that a function takes.
func (l *Ledger) AnyOnEachTarget(namespace kcp.Key, takes func(*workload.Assignment) bool) map[string]*workload.Assignment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	found := map[string]*workload.Assignment{}
	for _, entries := range l.bySource[namespace] {
		for _, e := range entries {
			if found[e.name.Namespace] != nil {
				continue
			}
			if a := e.assignment(); takes(a) {
				found[a.Namespace] = a
			}
		}
	}
	return found
}

// SourcesOn returns, in order, the objects that have an Assignment in a target's namespace.
func (l *Ledger) SourcesOn(targetNamespace string) []tenant.SourceKey {
	return l.sourcesWith(func(e *entry) bool { return e.name.Namespace == targetNamespace })
}

// FinishedJobs returns, in order, the jobs that have a Finished Assignment.
func (l *Ledger) FinishedJobs() []tenant.SourceKey {
	return l.sourcesWith(func(e *entry) bool { return e.whole == nil })
}

func (l *Ledger) sourcesWith(is func(*entry) bool) []tenant.SourceKey {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var sources []tenant.SourceKey
	for _, inNamespace := range l.bySource {
		for source, entries := range inNamespace {
			if slices.ContainsFunc(entries, is) {
				sources = append(sources, source)
			}
		}
	}
	slices.SortFunc(sources, tenant.CompareSources)
	return sources
}

// Residences returns each once, in no order.
func (l *Ledger) Residences() []Residence {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Keys(l.residences))
}

// Residents returns the Assignments with one Residence, in no order.
func (l *Ledger) Residents(residence Residence) []*workload.Assignment {
	var entries []entry
	l.mu.RLock()
	for namespace, inNamespace := range l.bySource {
		if namespace.Workspace != residence.Workspace {
			continue
		}
		for _, ofSource := range inNamespace {
			entries = appendCopies(entries, slices.Values(ofSource))
		}
	}
	l.mu.RUnlock()
	return slices.DeleteFunc(unpack(entries), func(a *workload.Assignment) bool { return residenceOf(a) != residence })
}

// All returns every Assignment, in no order. It unpacks the finished ones, so it is not for frequent use.
func (l *Ledger) All() []*workload.Assignment {
	l.mu.RLock()
	entries := appendCopies(nil, maps.Values(l.byName))
	l.mu.RUnlock()
	return unpack(entries)
}

// appendCopies lets many entries be unpacked without the lock.
func appendCopies(copies []entry, entries iter.Seq[*entry]) []entry {
	for e := range entries {
		copies = append(copies, *e)
	}
	return copies
}

func unpack(entries []entry) []*workload.Assignment {
	assignments := make([]*workload.Assignment, len(entries))
	for i := range entries {
		assignments[i] = entries[i].assignment()
	}
	return assignments
}

// Put records a version, unless it, a later one or its deletion is known.
func (l *Ledger) Put(a *workload.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.put(a)
}

// put reports whether the ledger has the Assignment now, in any version.
func (l *Ledger) put(a *workload.Assignment) bool {
	known := l.byName[client.ObjectKeyFromObject(a)].assignment()
	_, isGone := l.dropped.Get(a.UID)
	switch {
	case isGone:
		return false
	case known == nil:
		l.replace(nil, a)
	case known.ResourceVersion == a.ResourceVersion || controller.Older(a.ResourceVersion, known.ResourceVersion):
		return known.UID == a.UID
	case known.UID == a.UID && tenant.SourceOf(known) == tenant.SourceOf(a):
		l.replace(known, a)
	default:
		l.replace(known, nil)
		l.replace(nil, a)
	}
	return true
}

// Drop forgets an Assignment that no longer exists.
func (l *Ledger) Drop(a *workload.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop(a)
}

func (l *Ledger) drop(a *workload.Assignment) {
	l.dropped.Add(a.UID, nil)
	if known := l.byName[client.ObjectKeyFromObject(a)].assignment(); known != nil && known.UID == a.UID {
		l.replace(known, nil)
	}
}

// replace takes two versions of one Assignment, either of which may be nil.
func (l *Ledger) replace(before, after *workload.Assignment) {
	source, name := tenant.SourceOf(cmp.Or(after, before)), client.ObjectKeyFromObject(cmp.Or(after, before))
	list := l.bySource[source.NamespaceKey()][source]
	switch {
	case before == nil:
		l.byName[name] = &entry{name: name}
		list = append(list, l.byName[name])
		slices.SortFunc(list, func(a, b *entry) int { return compareKeys(a.name, b.name) })
		l.index(source, list)
	case after == nil:
		delete(l.byName, name)
		l.index(source, slices.DeleteFunc(list, func(e *entry) bool { return e.name == name }))
	}
	if after != nil {
		l.byName[name].set(after)
		l.count(after, +1)
	}
	if before != nil {
		l.count(before, -1)
	}
	l.sources.Changed(source)
	l.observe(before, after)
}

func (l *Ledger) count(a *workload.Assignment, change int) {
	add(l.residences, residenceOf(a), change)
	hadAny := l.counts[a.Spec.Target] > 0
	add(l.counts, a.Spec.Target, change)
	if hadAny != (l.counts[a.Spec.Target] > 0) {
		l.targets.Changed(a.Spec.Target)
	}
}

func add[K comparable](counts map[K]int, key K, change int) {
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
	}
}

func (l *Ledger) index(source tenant.SourceKey, list []*entry) {
	namespace := source.NamespaceKey()
	if l.bySource[namespace] == nil {
		l.bySource[namespace] = map[tenant.SourceKey][]*entry{}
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
	return compareKeys(client.ObjectKeyFromObject(a), client.ObjectKeyFromObject(b))
}

func compareKeys(a, b client.ObjectKey) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
