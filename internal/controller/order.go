package controller

import (
	"sync"

	"k8s.io/client-go/util/workqueue"
)

// fullPools is how many pools can have all their workers at once. So one fewer can hang and delay no other.
const fullPools = 4

// pools is a workqueue.Queue that gives out only so many keys of each pool at once.
//
// Its Len counts only the keys that can be given out, so a worker sleeps while all that wait are in full pools.
// None needs waking when a pool gains room, because the worker that made the room asks for a key next.
type pools[K comparable] struct {
	poolOf, groupOf func(K) string
	workers         int

	// mu is for release. The work queue locks the other methods itself.
	mu     sync.Mutex
	byName map[string]*pool[K]
	// taken holds the pool that each key was given out from. By now poolOf may name another.
	taken map[K]*pool[K]
}

type pool[K comparable] struct {
	name    string
	waiting *roundRobin[K]
	busy    int
}

func newPools[K comparable](options Options[K]) *pools[K] {
	return &pools[K]{
		poolOf: options.Pool, groupOf: options.Group, workers: options.Workers,
		byName: map[string]*pool[K]{}, taken: map[K]*pool[K]{},
	}
}

func (ps *pools[K]) Touch(K) {}

func (ps *pools[K]) Push(key K) {
	name := ps.poolOf(key)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byName[name] == nil {
		ps.byName[name] = &pool[K]{name: name, waiting: newRoundRobin(ps.groupOf)}
	}
	ps.byName[name].waiting.Push(key)
}

func (ps *pools[K]) Len() (keys int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.byName {
		if p.busy < ps.workers {
			keys += p.waiting.Len()
		}
	}
	return keys
}

// Pop takes from the pool with the fewest workers. Len has shown that this one has room.
func (ps *pools[K]) Pop() K {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var next *pool[K]
	for _, p := range ps.byName {
		if p.waiting.Len() > 0 && (next == nil || p.busy < next.busy) {
			next = p
		}
	}
	key := next.waiting.Pop()
	next.busy++
	ps.taken[key] = next
	return key
}

func (ps *pools[K]) release(key K) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.taken[key]
	delete(ps.taken, key)
	p.busy--
	if p.busy == 0 && p.waiting.Len() == 0 {
		delete(ps.byName, p.name)
	}
}

// pooledQueue tells the pools when a worker is done, which a work queue keeps to itself.
type pooledQueue[K comparable] struct {
	workqueue.TypedInterface[K]
	pools *pools[K]
}

// Done releases the key first, since the work queue may give it out again at once.
func (q pooledQueue[K]) Done(key K) {
	q.pools.release(key)
	q.TypedInterface.Done(key)
}

// roundRobin is a workqueue.Queue that takes one key from each group in turn, and keeps the order
// within a group. The work queue does the locking.
type roundRobin[K comparable] struct {
	groupOf func(K) string
	groups  map[string][]K
	// turns lists the groups that have keys, the next one first.
	turns []string
	size  int
}

func newRoundRobin[K comparable](groupOf func(K) string) *roundRobin[K] {
	return &roundRobin[K]{groupOf: groupOf, groups: map[string][]K{}}
}

func (r *roundRobin[K]) Touch(K) {}

func (r *roundRobin[K]) Len() int { return r.size }

func (r *roundRobin[K]) Push(key K) {
	group := r.groupOf(key)
	if len(r.groups[group]) == 0 {
		r.turns = append(r.turns, group)
	}
	r.groups[group] = append(r.groups[group], key)
	r.size++
}

func (r *roundRobin[K]) Pop() K {
	group := r.turns[0]
	keys := r.groups[group]
	r.turns = r.turns[1:]
	r.size--
	if len(keys) == 1 {
		delete(r.groups, group)
	} else {
		r.groups[group] = keys[1:]
		r.turns = append(r.turns, group)
	}
	return keys[0]
}
