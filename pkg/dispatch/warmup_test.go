package dispatch

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// backlog has cached a number of Jobs.
type backlog struct {
	*kcp.Tenants
	jobs int
}

func (b backlog) Keys(resource schema.GroupVersionResource, _ kcp.Key) (keys []kcp.Key) {
	if resource != kinds.Job().Resource() {
		return nil
	}
	for i := range b.jobs {
		keys = append(keys, kcp.Key{Workspace: "team", Name: fmt.Sprint(i)})
	}
	return keys
}

func TestANewLeaderWaitsForAsLongAsItsBacklogShrinks(t *testing.T) {
	const jobs, eachTakes = 100, 1010 * time.Millisecond
	for name, c := range map[string]struct {
		readable int
		// isNeverIdle is what a stream of new jobs, or a read that hangs, does to the work queue.
		isNeverIdle bool
		want        time.Duration
	}{
		"a backlog that outlasts the patience": {readable: jobs, want: jobs * eachTakes},
		"the same, while more jobs arrive":     {readable: jobs, isNeverIdle: true, want: 6 * intakePatience},
		"a shard that hangs half way":          {readable: jobs / 2, isNeverIdle: true, want: 4 * intakePatience},
		"one that hangs from the start":        {readable: 0, isNeverIdle: true, want: intakePatience},
	} {
		// Its work queues have goroutines that a bubble would wait for.
		h := newHub(ports{Tenants: backlog{&kcp.Tenants{}, jobs}, Client: readOnly{}, Clock: clock.RealClock{}}, Options{})
		synctest.Test(t, func(t *testing.T) {
			intake, began := h.intake(h.unreadJobs()), time.Now()
			intake.isDone = func() bool { return !c.isNeverIdle && len(h.unreadJobs()) == 0 }
			go func() {
				for _, key := range h.unreadJobs()[:c.readable] {
					time.Sleep(eachTakes)
					h.standings.Publish(key, &standing.Standing{})
				}
			}()
			intake.await(t.Context())
			if got := time.Since(began).Round(time.Second); got != c.want {
				t.Errorf("%s: it waits for %s, want %s", name, got, c.want)
			}
		})
	}
}
