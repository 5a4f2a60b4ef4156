package controller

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
