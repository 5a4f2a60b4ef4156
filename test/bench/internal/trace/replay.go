package trace

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

// shortRun is the least that a run counts for in a slowdown, so that the shortest jobs do not decide the mean.
const shortRun = 10 * time.Second

// Waits is how long a log's jobs have waited.
type Waits struct {
	Jobs int     `json:"jobs"`
	Mean float64 `json:"mean_wait_s"`
	Max  float64 `json:"max_wait_s"`
	// LargeMean is that of the jobs which take at least half the nodes, or 0 if there are none.
	LargeMean           float64 `json:"large_mean_wait_s"`
	MeanBoundedSlowdown float64 `json:"mean_bounded_slowdown"`
}

// ending is when a running job will end, which the engine is not told.
type ending struct {
	at  time.Duration
	job int
}

func compareEndings(a, b ending) int { return cmp.Or(cmp.Compare(a.at, b.at), a.job-b.job) }

// Replay gives the jobs to one queue whose quota is the whole machine.
func Replay(ctx context.Context, log *Log, reserveAfter time.Duration) (Waits, error) {
	engine := queue.New(queue.Options{})
	all := qt.Queue("all", qt.Quota("node", fmt.Sprint("cpu=", log.Nodes)))
	engine.Configure(qt.Config(qt.Annotated(all, workload.ReserveAfterAnnotation, reserveAfter.String())))
	engine.SetTarget(qt.Target("machine", qt.Nodes(log.Nodes, "cpu=1", "")))
	start := time.Unix(0, 0)

	waits := make([]time.Duration, len(log.Jobs))
	var running []ending
	var submitted, started int
	for ctx.Err() == nil && (submitted < len(log.Jobs) || len(running) > 0) {
		now := nextEvent(log.Jobs[submitted:], running)
		if due := engine.NextDue(); !due.IsZero() {
			now = min(now, due.Sub(start))
		}
		for ; len(running) > 0 && running[0].at == now; running = running[1:] {
			engine.Remove(idOf(running[0].job))
		}
		for ; submitted < len(log.Jobs) && log.Jobs[submitted].Submitted == now; submitted++ {
			job := qt.Job(idOf(submitted), "all", 0, qt.Pods(log.Jobs[submitted].Nodes, "cpu=1"))
			job.QueuedAt, job.RunTime = start.Add(now), log.Jobs[submitted].Limit
			job.Candidates = []queue.Candidate{{Target: "machine"}}
			engine.Submit(job)
		}
		for _, admitted := range engine.Schedule(start.Add(now)).Admitted {
			i, _ := strconv.Atoi(admitted.ID)
			waits[i] = now - log.Jobs[i].Submitted
			running = append(running, ending{now + log.Jobs[i].Run, i})
			started++
		}
		slices.SortFunc(running, compareEndings)
	}
	if started < len(log.Jobs) {
		return Waits{}, cmp.Or(ctx.Err(), fmt.Errorf("the engine left %d jobs waiting on an empty machine", len(log.Jobs)-started))
	}
	return summarize(log, waits), nil
}

// idOf sorts like the number, because the engine orders the jobs of one second by their IDs.
func idOf(job int) string { return fmt.Sprintf("%08d", job) }

func nextEvent(toCome []Job, running []ending) time.Duration {
	switch {
	case len(toCome) == 0:
		return running[0].at
	case len(running) == 0:
		return toCome[0].Submitted
	default:
		return min(running[0].at, toCome[0].Submitted)
	}
}

func summarize(log *Log, waits []time.Duration) Waits {
	summary := Waits{Jobs: len(log.Jobs)}
	var large int
	for i, job := range log.Jobs {
		wait := waits[i].Seconds()
		summary.Mean += wait
		summary.Max = max(summary.Max, wait)
		summary.MeanBoundedSlowdown += max(1, (wait+job.Run.Seconds())/max(job.Run, shortRun).Seconds())
		if 2*job.Nodes >= log.Nodes {
			summary.LargeMean += wait
			large++
		}
	}
	summary.Mean /= float64(summary.Jobs)
	summary.MeanBoundedSlowdown /= float64(summary.Jobs)
	summary.LargeMean /= float64(max(large, 1))
	return summary
}
