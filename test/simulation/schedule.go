package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jobferry/jobferry/pkg/kinds"
)

const (
	// Jobs arrive, and faults begin, within this time.
	busyTime = 30 * time.Second
	// patience is how long the jobs have to end, and then to be cleaned up. It allows for every backoff.
	patience = time.Hour
)

// Result is what came of one schedule.
type Result struct {
	Jobs, Faults int
	// Violation is nil if every promise held.
	Violation error
}

// Run plays the schedule of a seed: a few jobs, some of which are deleted or replaced, at times a CronJob, and a few
// faults. Then every job must end, and when all are deleted nothing may be left. Trace may be nil.
func Run(programs Programs, seed uint64, trace *strings.Builder) Result {
	w := NewWorld(programs, seed, trace)
	defer w.Close()
	result := Result{Jobs: 2 + w.random.IntN(3), Faults: 1 + w.random.IntN(4)}

	for i := range result.Jobs {
		w.planJob(fmt.Sprint("job", i))
	}
	if w.oneIn(4) {
		w.planCronJob()
	}
	for range result.Faults {
		w.planFault()
	}
	w.RunFor(2 * busyTime)

	if !w.runUntil(w.now.Add(patience), w.every(time.Second, w.checker.hasSettled)) {
		w.checker.failf("the CronJob never fires, or its Job never ends")
	}
	if !w.runUntil(w.now.Add(patience), w.every(time.Second, func() bool { return w.checker.unended() == nil })) {
		w.checker.failf("%s never ends", w.checker.unended().Key)
	}
	w.checker.checkResults()
	for _, id := range slices.Sorted(maps.Keys(w.checker.jobs)) {
		job := w.checker.jobs[id]
		w.KCP.Delete(job.Kind.Resource(), job.Key)
	}
	if !w.runUntil(w.now.Add(patience), w.every(time.Second, func() bool { return w.checker.leftover() == "" })) {
		w.checker.failf("%s is never removed", w.checker.leftover())
	}
	result.Violation = w.Violation()
	return result
}

// every makes a condition cheap to ask after each event, by looking only once in an interval.
func (w *World) every(interval time.Duration, condition func() bool) func() bool {
	var next time.Time
	return func() bool {
		if w.now.Before(next) {
			return false
		}
		next = w.now.Add(interval)
		return condition()
	}
}

func (w *World) planJob(name string) {
	job := Job{
		Kind:          pick(w, kinds.Job(), kinds.Job(), kinds.Job(), kinds.JobSet(), Declared()),
		Key:           InDefault(pick(w, teams...), name),
		Pods:          pick[int64](w, 1, 2, 2, 3),
		RunFor:        w.upTo(busyTime).Round(time.Millisecond),
		Fails:         w.oneIn(8),
		HighPriority:  w.oneIn(3),
		FailsOver:     w.oneIn(4),
		ExpiresAtOnce: w.oneIn(8),
	}
	arrival := w.upTo(busyTime)
	w.after(arrival, func() { w.Submit(job) })
	if w.oneIn(6) {
		replaced := w.oneIn(2)
		w.after(arrival+w.upTo(busyTime), func() {
			w.KCP.Delete(job.Kind.Resource(), job.Key)
			if replaced {
				w.Submit(job)
			}
		})
	}
}

func (w *World) planFault() {
	chosen, duration := pick(w, faults...), w.upTo(busyTime)
	w.after(w.upTo(busyTime), func() {
		w.note(func() string { return fmt.Sprintf("FAULT: %s for %s", chosen.name, duration.Round(time.Millisecond)) })
		chosen.do(w, w.now.Add(duration))
	})
}
