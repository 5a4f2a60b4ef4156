package controller

import (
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
