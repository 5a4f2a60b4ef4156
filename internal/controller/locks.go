package controller

import "sync"

// Locks is ready to use as its zero value.
type Locks[K comparable] struct {
	mu    sync.Mutex
	locks map[K]*lock
}

type lock struct {
	sync.RWMutex
	users int
}

// Lock excludes every other holder of the key, until unlock is called.
func (l *Locks[K]) Lock(key K) (unlock func()) {
	return l.hold(key, (*lock).Lock, (*lock).Unlock)
}

// Share excludes only those who call Lock.
func (l *Locks[K]) Share(key K) (unlock func()) {
	return l.hold(key, (*lock).RLock, (*lock).RUnlock)
}

func (l *Locks[K]) hold(key K, acquire, release func(*lock)) func() {
	l.mu.Lock()
	if l.locks == nil {
		l.locks = map[K]*lock{}
	}
	if l.locks[key] == nil {
		l.locks[key] = &lock{}
	}
	held := l.locks[key]
	held.users++
	l.mu.Unlock()

	acquire(held)
	return func() {
		release(held)
		l.mu.Lock()
		defer l.mu.Unlock()
		if held.users--; held.users == 0 {
			delete(l.locks, key)
		}
	}
}
