package sync

import (
	"context"
	"sync"
	"sync/atomic"
)

// sharedRead lets callers that wait at the same time share one read. Unlike singleflight, it never
// gives a caller the result of a read that began before the call.
type sharedRead struct {
	read  func(context.Context) (string, error)
	begun atomic.Int64

	// mu is held during a read. value came from the one with that number.
	mu     sync.Mutex
	number int64
	value  atomic.Pointer[string]
}

func (s *sharedRead) get(ctx context.Context) (string, error) {
	tooOld := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.number <= tooOld {
		number := s.begun.Add(1)
		value, err := s.read(ctx)
		if err != nil {
			return "", err
		}
		s.number = number
		s.value.Store(&value)
	}
	return *s.value.Load(), nil
}

// lastWas reports whether the latest read that succeeded gave this value. It does not wait for one.
func (s *sharedRead) lastWas(value string) bool {
	last := s.value.Load()
	return last != nil && *last == value
}
