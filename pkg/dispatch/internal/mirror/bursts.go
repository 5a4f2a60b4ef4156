package mirror

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

const (
	// burstGap is the pause in a workspace's dispatches that ends its burst.
	burstGap = 200 * time.Millisecond
	// maxYield bounds how long the mirror stands back, so that a steady stream of jobs is shown too.
	maxYield = 15 * time.Second
)

// Bursts lets a workspace's jobs start before they are shown. Showing a job costs kcp several times
// what starting it does, and a state that has passed in the meantime need not be written at all.
type Bursts struct {
	Clock clock.PassiveClock
	// Queue is keyed by workspace.
	Queue *controller.Queue[string]
	// Resume is given the jobs that were put off.
	Resume func(...tenant.JobKey)

	mu          sync.Mutex
	byWorkspace map[string]*burst
}

type burst struct {
	began, latest time.Time
	// putOff is nil once the burst has lasted for maxYield.
	putOff sets.Set[tenant.JobKey]
	order  []tenant.JobKey
}

// Note records that one of a workspace's jobs was assigned or has started.
func (b *Bursts) Note(workspace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.Clock.Now()
	if b.byWorkspace == nil {
		b.byWorkspace = map[string]*burst{}
	}
	if b.byWorkspace[workspace] == nil {
		b.byWorkspace[workspace] = &burst{began: now, putOff: sets.New[tenant.JobKey]()}
		b.Queue.AddAfter(workspace, burstGap)
	}
	b.byWorkspace[workspace].latest = now
}

// PutOff reports whether the mirror is to leave a job alone. If so, the job is resumed later.
func (b *Bursts) PutOff(key tenant.JobKey) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.byWorkspace[key.Workspace]
	if current == nil || current.putOff == nil {
		return false
	}
	if !current.putOff.Has(key) {
		current.putOff.Insert(key)
		current.order = append(current.order, key)
	}
	return true
}

// Reconcile resumes the jobs of a workspace whose burst has ended, or has lasted too long.
func (b *Bursts) Reconcile(_ context.Context, workspace string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.byWorkspace[workspace]
	if current == nil {
		return nil
	}
	left := burstGap - b.Clock.Since(current.latest)
	if left <= 0 || b.Clock.Since(current.began) >= maxYield {
		b.Resume(current.order...)
		current.putOff, current.order = nil, nil
	}
	if left <= 0 {
		delete(b.byWorkspace, workspace)
	} else {
		b.Queue.AddAfter(workspace, left)
	}
	return nil
}
