package dispatch

import (
	"sync"
	"time"
)

const (
	// burstGap is the pause in a workspace's dispatches that ends its burst.
	burstGap = 200 * time.Millisecond
	// maxYield bounds how long the mirror stands back, so that a steady stream of jobs is shown too.
	maxYield = 15 * time.Second
)

// bursts lets a workspace's jobs start before they are shown. Showing a job costs kcp several times
// what starting it does, and a state that has passed in the meantime need not be written at all.
type bursts struct {
	mu          sync.Mutex
	byWorkspace map[string]burst
}

type burst struct{ began, latest time.Time }

func newBursts() *bursts { return &bursts{byWorkspace: map[string]burst{}} }

// note records that one of a workspace's jobs was assigned or has started.
func (b *bursts) note(workspace string, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.byWorkspace[workspace]
	if now.Sub(current.latest) >= burstGap {
		current.began = now
	}
	current.latest = now
	b.byWorkspace[workspace] = current
}

// yield returns how long the mirror is to leave a workspace alone before it asks again.
func (b *bursts) yield(workspace string, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.byWorkspace[workspace]
	if now.Sub(current.latest) >= burstGap {
		delete(b.byWorkspace, workspace)
		return 0
	}
	if now.Sub(current.began) >= maxYield {
		return 0
	}
	return burstGap - now.Sub(current.latest)
}
