package controller

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// parallelRequests is how many requests one reconcile has under way at once.
const parallelRequests = 8

// Each calls do for the items, a few at a time, and returns the first error. After an error it begins
// no more, and lets those that have begun finish, so that their work is not lost.
func Each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	var failed atomic.Bool
	for _, item := range items {
		group.Go(func() error {
			if failed.Load() {
				return nil
			}
			err := do(item)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return group.Wait()
}

// SharedRead lets callers that wait at the same time share one read. Unlike singleflight, it never
// gives a caller the result of a read that began before the call.
type SharedRead[T any] struct {
	Read func(context.Context) (T, error)

	begun atomic.Int64
	// mu is held during a read. value and err came from the one with that number.
	mu     sync.Mutex
	number int64
	value  T
	err    error
}

// Get returns the result of a read that begins after the call. A failure is shared too, so that a server
// which struggles is not asked once more by each caller.
func (s *SharedRead[T]) Get(ctx context.Context) (T, error) {
	tooOld := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.number <= tooOld {
		s.number = s.begun.Add(1)
		s.value, s.err = s.Read(ctx)
	}
	return s.value, s.err
}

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
