package dispatch

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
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
	// resume is given the jobs that were put off.
	resume func(...jobKey)

	mu          sync.Mutex
	byWorkspace map[string]*burst
}

type burst struct {
	began, latest time.Time
	// putOff is nil once the burst has lasted for maxYield.
	putOff sets.Set[jobKey]
	order  []jobKey
}

func newBursts(resume func(...jobKey)) *bursts {
	return &bursts{resume: resume, byWorkspace: map[string]*burst{}}
}

// note records that one of a workspace's jobs was assigned or has started.
func (b *bursts) note(workspace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byWorkspace[workspace] == nil {
		b.byWorkspace[workspace] = &burst{began: time.Now(), putOff: sets.New[jobKey]()}
		time.AfterFunc(burstGap, func() { b.review(workspace) })
	}
	b.byWorkspace[workspace].latest = time.Now()
}

// putOff reports whether the mirror is to leave a job alone. If so, the job is resumed later.
func (b *bursts) putOff(key jobKey) bool {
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

// review resumes a burst's jobs if it has ended or lasted too long.
func (b *bursts) review(workspace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	current := b.byWorkspace[workspace]
	left := burstGap - time.Since(current.latest)
	if left <= 0 || time.Since(current.began) >= maxYield {
		b.resume(current.order...)
		current.putOff, current.order = nil, nil
	}
	if left <= 0 {
		delete(b.byWorkspace, workspace)
		return
	}
	time.AfterFunc(left, func() { b.review(workspace) })
}
