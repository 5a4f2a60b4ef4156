package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	// places is how many jobs the queue lets run at once.
	places = 100
	// jobLength is short, so that the systems set the pace and the jobs do not.
	jobLength = time.Second
)

// milestone is a state of a job, as its cluster shows it and as its user sees it.
type milestone struct{ onCluster, forUser *sightings }

func newMilestone(prefix, state string, isIn func(*batchv1.Job) bool) milestone {
	counts := func(job *batchv1.Job) bool { return strings.HasPrefix(job.Name, prefix) && isIn(job) }
	return milestone{newSightings(state+" on a cluster", counts), newSightings(state+" for the user", counts)}
}

// hasStarted is also true of a job that has ended, so a view that skips the start is late and not missing.
func hasStarted(job *batchv1.Job) bool { return job.Status.Active > 0 || job.Status.Succeeded > 0 }

func isComplete(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Type == batchv1.JobComplete && condition.Status == corev1.ConditionTrue
	})
}

// lags returns, in milliseconds, how much later the user saw each job than its cluster showed it.
func (m milestone) lags(jobs []string) []float64 {
	onCluster, forUser := m.onCluster.times(), m.forUser.times()
	var lags []float64
	for _, job := range jobs {
		lags = append(lags, milliseconds(forUser[job].Sub(onCluster[job])))
	}
	return lags
}

// lives follows jobs from their submission until their user sees them complete.
type lives struct {
	*fleet
	start, result milestone
	// prefix begins the names of the jobs, which is all that tells two teams' apart on a cluster.
	prefix    string
	submitted []string
}

// submit creates jobs as fast as they are taken.
func (l *lives) submit(ctx context.Context, jobs int) error {
	first := len(l.submitted)
	for i := range jobs {
		l.submitted = append(l.submitted, fmt.Sprint(l.prefix, "-", first+i))
	}
	return inParallel(ctx, first, len(l.submitted), func(ctx context.Context, i int) error {
		return create(ctx, l.user, newShortJob(l.submitted[i]))
	})
}

// run submits jobs, and returns how long it was until the user saw the last one complete.
func (l *lives) run(ctx context.Context, jobs int) (time.Duration, error) {
	began := time.Now()
	if err := l.submit(ctx, jobs); err != nil {
		return 0, err
	}
	if _, err := l.result.onCluster.await(ctx, len(l.submitted)); err != nil {
		return 0, err
	}
	last, err := l.result.forUser.await(ctx, len(l.submitted))
	return last.Sub(began), err
}

func (l *lives) lagsOfLast(jobs int) (start, result []float64) {
	last := l.submitted[len(l.submitted)-jobs:]
	return l.start.lags(last), l.result.lags(last)
}

func (f *fleet) followLives(ctx context.Context, prefix string) (*lives, error) {
	l := &lives{fleet: f, prefix: prefix, start: newMilestone(prefix, "started", hasStarted), result: newMilestone(prefix, "complete", isComplete)}
	for _, cluster := range f.workers {
		if err := watchJobs(ctx, cluster.Admin, l.start.onCluster, l.result.onCluster); err != nil {
			return nil, err
		}
	}
	return l, watchJobs(ctx, f.user, l.start.forUser, l.result.forUser)
}

// measureLife takes the figures of the sustained run.
func (f *fleet) measureLife(ctx context.Context, r *round) error {
	l, err := f.followLives(ctx, "job")
	if err != nil {
		return err
	}
	if _, err := l.run(ctx, warmUpJobs); err != nil {
		return err
	}
	before, err := f.whenQuiet(ctx)
	if err != nil {
		return err
	}

	log.Printf("Running %d jobs in %d places", *lifeJobs, places)
	if before.cpu, err = f.cpu(); err != nil {
		return err
	}
	began := time.Now()
	var took time.Duration
	err = f.writeProfiles(ctx, []phase{{"sustained-early", 30}, {"sustained-late", 30}}, func() (err error) {
		took, err = l.run(ctx, *lifeJobs)
		return err
	})
	if err != nil {
		return err
	}
	// Work that is put off until the user has seen the result is still work.
	after, err := f.whenQuiet(ctx)
	if err != nil {
		return err
	}

	r.SustainedJobsPerSecond = float64(*lifeJobs) / took.Seconds()
	r.SettledJobsPerSecond = float64(*lifeJobs) / (time.Since(began) - quietPeriod).Seconds()
	r.LifeCPUByProcess = after.cpu.since(before.cpu, *lifeJobs)
	r.LifeCPUPerJob = r.LifeCPUByProcess.sum()
	r.LifeWritesByKind = after.writes.since(before.writes, *lifeJobs)
	r.LifeWritesPerJob = r.LifeWritesByKind.sum()
	start, result := l.lagsOfLast(*lifeJobs)
	r.StartLagP99, r.ResultLagP99 = percentile(start, 99), percentile(result, 99)
	r.ViewLagP50 = percentile(slices.Concat(start, result), 50)
	r.ViewLagP99 = max(r.StartLagP99, r.ResultLagP99)
	return nil
}
