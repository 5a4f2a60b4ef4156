package pacing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

const (
	// narrowest is the size of a new window, and the least that one shrinks to.
	narrowest = 8
	// prompt is how soon a milestone must be shown to widen the window. A later one narrows it.
	prompt = 150 * time.Millisecond
	// patience is how long a start or a milestone counts, so that a cluster or a tenant's webhook which does not
	// answer holds up no other for long.
	patience = time.Second
)

// A window is what one shard has in hand, and the jobs that wait for room there.
type window struct {
	size int
	// starts and milestones hold when each came in.
	starts, milestones map[tenant.JobKey]time.Time
	waiting            sets.Set[tenant.JobKey]
	// lines gives the order of the jobs that wait, by workspace. It can still have some that no longer do.
	lines map[string][]tenant.JobKey
	// rotation names the workspaces that have a line, the one that was served last at its end.
	rotation []string
}

func newWindow() *window {
	return &window{
		size: narrowest, starts: map[tenant.JobKey]time.Time{}, milestones: map[tenant.JobKey]time.Time{},
		waiting: sets.New[tenant.JobKey](), lines: map[string][]tenant.JobKey{},
	}
}

func (w *window) hasRoom() bool {
	return len(w.starts) == 0 || len(w.starts)+len(w.milestones) < w.size
}

func (w *window) isIdle() bool {
	return len(w.starts)+len(w.milestones)+len(w.waiting) == 0
}

func (w *window) join(key tenant.JobKey) {
	if len(w.lines[key.Workspace]) == 0 {
		w.rotation = append(w.rotation, key.Workspace)
	}
	w.lines[key.Workspace] = append(w.lines[key.Workspace], key)
	w.waiting.Insert(key)
}

// next takes one of the jobs that wait, from the workspace that holds the least of the window. By rotation alone,
// a workspace whose starts are slow would come to hold it all.
func (w *window) next() tenant.JobKey {
	held := w.heldByWorkspace()
	for {
		workspace := slices.MinFunc(w.rotation, func(a, b string) int { return cmp.Compare(held[a], held[b]) })
		if key := w.takeFirst(workspace); w.waiting.Has(key) {
			w.waiting.Delete(key)
			return key
		}
	}
}

func (w *window) heldByWorkspace() map[string]int {
	held := map[string]int{}
	for key := range w.starts {
		held[key.Workspace]++
	}
	for key := range w.milestones {
		held[key.Workspace]++
	}
	return held
}

// takeFirst takes the head of a workspace's line, and sends the rest to the end of the rotation.
func (w *window) takeFirst(workspace string) tenant.JobKey {
	line := w.lines[workspace]
	w.rotation = slices.DeleteFunc(w.rotation, func(other string) bool { return other == workspace })
	if len(line) == 1 {
		delete(w.lines, workspace)
	} else {
		w.lines[workspace] = line[1:]
		w.rotation = append(w.rotation, workspace)
	}
	return line[0]
}

// settle ends a job's milestone, if it has one, and sizes the window by how long that took.
func (w *window) settle(key tenant.JobKey, now time.Time) {
	reached, isOwed := w.milestones[key]
	delete(w.milestones, key)
	switch {
	case !isOwed:
	case now.Sub(reached) > prompt:
		w.size = max(w.size-1, narrowest)
	case len(w.waiting) > 0:
		w.size++
	}
}

func (w *window) expire(now time.Time) {
	maps.DeleteFunc(w.starts, func(_ tenant.JobKey, since time.Time) bool { return now.Sub(since) >= patience })
	for key, reached := range w.milestones {
		if now.Sub(reached) >= patience {
			w.settle(key, now)
		}
	}
}

// nextExpiry is when the oldest start stops counting. A window that has no room has a start.
func (w *window) nextExpiry() time.Time {
	return slices.MinFunc(slices.Collect(maps.Values(w.starts)), time.Time.Compare).Add(patience)
}
