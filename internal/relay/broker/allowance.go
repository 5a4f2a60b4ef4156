package broker

import "sync"

// allowance limits how many of something each key has at once.
type allowance[K comparable] struct {
	limit int

	mu    sync.Mutex
	taken map[K]int
}

func newAllowance[K comparable](limit int) *allowance[K] {
	return &allowance[K]{limit: limit, taken: map[K]int{}}
}

func (a *allowance[K]) take(key K) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.taken[key] >= a.limit {
		return false
	}
	a.taken[key]++
	return true
}

func (a *allowance[K]) give(key K) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.taken[key]--; a.taken[key] == 0 {
		delete(a.taken, key)
	}
}
