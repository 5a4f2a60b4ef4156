package controller

import (
	"context"
	"sync"
	"sync/atomic"
)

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
