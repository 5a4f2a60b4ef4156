// Package pins ties each namespace that has synced objects other than jobs to one target, so that its Services,
// volumes and jobs find each other. Only the object controller changes it, and those objects' Assignments are its
// lasting record.
package pins

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// ReasonNotPinned is why a job waits while a cluster has yet to be found for another object in its namespace.
const ReasonNotPinned = "NamespaceNotPinned"

// Target names a SyncTarget, and tells it from an earlier one of that name by the namespace of its Assignments.
type Target struct{ Name, Namespace string }

// Pin is where a namespace stands. The zero Pin is that of a namespace that has only jobs.
type Pin struct {
	// Target is zero unless the namespace is pinned. By then names one of the objects that pin it.
	Target Target
	By     string
	// Wait is zero unless the namespace is not pinned, and has an object that will pin it once it has a cluster.
	Wait queue.Wait
}

// Pins is ready to use as its zero value.
type Pins struct {
	pins, demands controller.Topics[kcp.Key]

	mu         sync.Mutex
	namespaces map[kcp.Key]*namespace
	// counts is the number of namespaces that are pinned to each target, by its name.
	counts map[string]int
}

type namespace struct {
	pin Pin
	// synced holds the objects that pin the namespace, and unplaced those that have no cluster yet.
	synced   sets.Set[tenant.SourceKey]
	unplaced map[tenant.SourceKey]queue.Wait
}

// Describe names an object as kubectl would.
func Describe(object tenant.SourceKey) string {
	return object.Resource.String() + "/" + object.Name
}

// Of returns a namespace's pin.
func (p *Pins) Of(r *controller.Reader, key kcp.Key) Pin {
	p.pins.Subscribe(r, key)
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := p.namespaces[key]; n != nil {
		return n.pin
	}
	return Pin{}
}

// Demands returns the resources of a namespace's objects that have no cluster yet, in order.
func (p *Pins) Demands(r *controller.Reader, key kcp.Key) []schema.GroupResource {
	p.demands.Subscribe(r, key)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.namespaces[key].demands()
}

// Counts returns how many namespaces are pinned to each target. It wakes nobody, so it may only break a tie.
func (p *Pins) Counts() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts)
}

// Announce holds back a namespace's jobs from the moment that an object arrives until it has been looked at.
// A job that was applied together with its claim or Service would otherwise start on another cluster.
func (p *Pins) Announce(object tenant.SourceKey) {
	p.change(object, func(n *namespace) {
		if _, known := n.unplaced[object]; !known && !n.synced.Has(object) {
			n.unplaced[object] = *assign.Waitf(ReasonNotPinned, "Namespace %s holds %s, for which a cluster is being chosen.", object.Namespace, Describe(object))
		}
	})
}

// Wait says that an object can be synced, but that no cluster will do for now.
func (p *Pins) Wait(object tenant.SourceKey, why queue.Wait) {
	p.change(object, func(n *namespace) {
		n.synced.Delete(object)
		n.unplaced[object] = why
	})
}

// Leave says that an object is gone, or is not synced.
func (p *Pins) Leave(object tenant.SourceKey) {
	p.change(object, func(n *namespace) {
		n.synced.Delete(object)
		delete(n.unplaced, object)
	})
}

// Join makes an object pin its namespace to a target. It fails if the namespace is pinned to any other
// but replaces, which is the one that the caller saw.
func (p *Pins) Join(object tenant.SourceKey, target, replaces Target) (joined bool) {
	p.change(object, func(n *namespace) {
		current := n.pin.Target
		joined = current == target || current == replaces || current == Target{}
		if !joined {
			return
		}
		if current != target {
			n.synced.Clear()
			n.pin.Target = target
		}
		n.synced.Insert(object)
		delete(n.unplaced, object)
	})
	return joined
}

func (p *Pins) change(object tenant.SourceKey, do func(*namespace)) {
	key := object.NamespaceKey()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.namespaces == nil {
		p.namespaces, p.counts = map[kcp.Key]*namespace{}, map[string]int{}
	}
	n := p.namespaces[key]
	if n == nil {
		n = &namespace{synced: sets.New[tenant.SourceKey](), unplaced: map[tenant.SourceKey]queue.Wait{}}
		p.namespaces[key] = n
	}

	before, unplaced := n.pin, len(n.unplaced)
	do(n)
	n.settle(object)
	if len(n.synced)+len(n.unplaced) == 0 {
		delete(p.namespaces, key)
	}

	p.count(before.Target, -1)
	p.count(n.pin.Target, +1)
	if n.pin != before {
		p.pins.Changed(key)
	}
	// One demand more cannot let a waiting object be placed.
	if len(n.unplaced) < unplaced {
		p.demands.Changed(key)
	}
}

func (p *Pins) count(target Target, change int) {
	p.counts[target.Name] += change
	if p.counts[target.Name] == 0 || target.Name == "" {
		delete(p.counts, target.Name)
	}
}

// settle works out the pin after one object has changed. It goes on naming the same object for as long as it
// can, since a new name changes the message of every job that waits.
func (n *namespace) settle(changed tenant.SourceKey) {
	if len(n.synced) == 0 {
		n.pin = Pin{}
		if len(n.unplaced) > 0 {
			n.pin.Wait = n.unplaced[first(maps.Keys(n.unplaced))]
		}
		return
	}
	n.pin.Wait = queue.Wait{}
	namedHasLeft := n.pin.By == Describe(changed) && !n.synced.Has(changed)
	if len(n.synced) == 1 || namedHasLeft {
		n.pin.By = Describe(first(maps.Keys(n.synced)))
	}
}

func first(objects iter.Seq[tenant.SourceKey]) tenant.SourceKey {
	return slices.MinFunc(slices.Collect(objects), func(a, b tenant.SourceKey) int {
		return cmp.Or(cmp.Compare(a.Resource.Resource, b.Resource.Resource), cmp.Compare(a.Name, b.Name))
	})
}

func (n *namespace) demands() []schema.GroupResource {
	if n == nil {
		return nil
	}
	resources := sets.New[schema.GroupResource]()
	for object := range n.unplaced {
		resources.Insert(object.Resource)
	}
	return slices.SortedFunc(maps.Keys(resources), func(a, b schema.GroupResource) int { return cmp.Compare(a.String(), b.String()) })
}
