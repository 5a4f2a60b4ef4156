package dashboard

import (
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
)

// stretch is a wait or a run, in the drawing of a job's life.
type stretch struct {
	// Cluster is empty for a wait.
	Cluster     string
	From, Until time.Time
	// Ending is the state or the action in which a run ended. It is Running while it goes on, and Waiting for a wait.
	Ending string
	// X and Width are shares of the whole life.
	X, Width string
}

// narrowest keeps a run of seconds visible beside a wait of days.
const narrowest = 0.004

// stretchesOf passes over the runs that never started, during which the job only waited on.
func stretchesOf(job *history.Summary, now time.Time) (stretches []stretch) {
	start, end := job.Created, now
	if job.RunCount > len(job.Runs) && len(job.Runs) > 0 {
		start = job.Runs[0].Admitted
	}
	if !job.Ended.IsZero() {
		end = job.Ended
	}
	reached := start
	add := func(cluster, ending string, until time.Time) {
		// The times come from several clocks.
		if until.Before(reached) {
			until = reached
		}
		if cluster != "" || until.Sub(reached) >= time.Second {
			stretches = append(stretches, stretch{Cluster: cluster, Ending: ending, From: reached, Until: until})
			reached = until
		}
	}
	for i, run := range job.Runs {
		if run.Started.IsZero() {
			continue
		}
		add("", protocol.JobWaiting, run.Started)
		if run.Ended.IsZero() {
			add(run.Cluster, protocol.JobRunning, now)
			end = reached
		} else {
			add(run.Cluster, endingOf(job, i), run.Ended)
		}
	}
	add("", protocol.JobWaiting, end)

	life := max(reached.Sub(start).Seconds(), 1)
	for i := range stretches {
		s := &stretches[i]
		width := max(s.Until.Sub(s.From).Seconds()/life, narrowest)
		s.X, s.Width = percent(min(s.From.Sub(start).Seconds()/life, 1-width), 1), percent(width, 1)
	}
	return stretches
}

func endingOf(job *history.Summary, run int) string {
	hasResult := job.State == protocol.JobComplete || job.State == protocol.JobFailed
	switch order := job.Runs[run].Order; {
	case hasResult && run == len(job.Runs)-1:
		return job.State
	case order != nil && order.Action != history.ActionStopping:
		return order.Action
	}
	return history.ActionStopped
}
