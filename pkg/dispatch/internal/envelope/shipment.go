package envelope

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// users counts the Assignments and shipments that need each envelope. Its zero value is ready to use.
type users struct {
	mu     sync.Mutex
	counts map[Key]int
}

func (u *users) need(key Key) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.counts[key] > 0
}

// replace returns the envelopes that have gained their first user, or lost their last.
func (u *users) replace(before, after []Key) (flipped []Key) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.counts == nil {
		u.counts = map[Key]int{}
	}
	for _, key := range after {
		u.counts[key]++
		if u.counts[key] == 1 {
			flipped = append(flipped, key)
		}
	}
	for _, key := range before {
		u.counts[key]--
		if u.counts[key] == 0 {
			delete(u.counts, key)
			flipped = append(flipped, key)
		}
	}
	return flipped
}

// Ship sends the envelopes of an Assignment that is about to be written, so that its pods get nothing stale. It
// reads a few sources at a time. What it has sent is kept, and kept current, until Release, so after an error
// the next call does only the rest. It reports whether this call has sent any.
func (c *Controller) Ship(ctx context.Context, a *workload.Assignment) (progressed bool, err error) {
	source := tenant.SourceOf(a)
	var sentAny atomic.Bool
	shipped := sets.New(c.shipments.Get(source)...)
	err = controller.Each(slices.DeleteFunc(keysOf(a), shipped.Has), func(key Key) error {
		defer c.locks.Share(key)()
		if err := c.send(ctx, key); err != nil {
			return err
		}
		sentAny.Store(true)
		c.shipments.Update(source, func(keys []Key) []Key { return append(keys, key) })
		c.Queue.Add(c.users.replace(nil, []Key{key})...)
		return nil
	})
	return sentAny.Load(), err
}

// Release ends a source's shipment. Its envelopes stay only if an Assignment now needs them.
func (c *Controller) Release(source tenant.SourceKey) {
	c.Queue.Add(c.users.replace(c.shipments.Delete(source), nil)...)
}
