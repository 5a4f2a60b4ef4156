package main

import (
	"context"
	"fmt"
	"log"
	"time"
)

const (
	// warmUpJobs fill the servers' caches, and create the namespaces, before anything is measured.
	warmUpJobs = 4
	pace       = time.Second
)

// trial numbers the jobs that one fleet gets.
type trial struct {
	*fleet
	dispatches *sightings
	submitted  int
}

// submit creates jobs as fast as they are taken, and returns how long it was until the last was dispatched.
func (t *trial) submit(ctx context.Context, jobs int) (time.Duration, error) {
	began := time.Now()
	err := inParallel(ctx, t.submitted, t.submitted+jobs, func(ctx context.Context, i int) error {
		return create(ctx, t.user, newJob(fmt.Sprint("job-", i)))
	})
	if t.submitted += jobs; err != nil {
		return 0, err
	}
	last, err := t.dispatches.await(ctx, t.submitted)
	return last.Sub(began), err
}

// measureDispatch takes the figures that end with a job's start.
func (f *fleet) measureDispatch(ctx context.Context, r *round) (err error) {
	t := &trial{fleet: f}
	if t.dispatches, err = watchDispatches(ctx, f.workers...); err != nil {
		return err
	}
	if _, err := t.submit(ctx, warmUpJobs); err != nil {
		return err
	}
	if _, err := f.whenQuiet(ctx); err != nil {
		return err
	}
	if err := t.measureLatency(ctx, r); err != nil {
		return err
	}
	if err := t.measureBurst(ctx, r); err != nil || f.profiled == nil {
		return err
	}
	phases := []phase{{"dispatch", 5}, {"after", 15}}
	return f.writeProfiles(ctx, phases, func() error { _, err := t.submit(ctx, *burstJobs); return err })
}

func (t *trial) measureLatency(ctx context.Context, r *round) error {
	log.Printf("Submitting %d jobs, one every %s", *pacedJobs, pace)
	var latencies []float64
	for range *pacedJobs {
		began := time.Now()
		latency, err := t.submit(ctx, 1)
		if err != nil {
			return err
		}
		latencies = append(latencies, milliseconds(latency))
		if err := sleep(ctx, pace-time.Since(began)); err != nil {
			return err
		}
	}
	r.LatencyP50 = percentile(latencies, 50)
	return nil
}

func (t *trial) measureBurst(ctx context.Context, r *round) error {
	before, err := t.whenQuiet(ctx)
	if err != nil {
		return err
	}
	idleRate, err := t.idleRate(ctx)
	if err != nil {
		return err
	}
	log.Printf("Submitting %d jobs at once", *burstJobs)
	if before.cpu, err = t.cpu(); err != nil {
		return err
	}
	began := time.Now()
	took, err := t.submit(ctx, *burstJobs)
	if err != nil {
		return err
	}
	dispatched, err := t.cpu()
	if err != nil {
		return err
	}
	r.CPUToDispatch = dispatched.since(before.cpu, *burstJobs)
	after, err := t.whenQuiet(ctx)
	if err != nil {
		return err
	}
	r.BurstJobsPerSecond = float64(*burstJobs) / took.Seconds()
	r.CPUByProcess, r.WritesByKind = after.cpu.since(before.cpu, *burstJobs), after.writes.since(before.writes, *burstJobs)
	r.CPUPerJob, r.WritesPerJob = r.CPUByProcess.sum(), r.WritesByKind.sum()
	r.IdleCPUPerJob = idleRate * (time.Since(began) - quietPeriod).Seconds() / float64(*burstJobs)
	return nil
}

// idleRate returns the milliseconds of CPU that all processes use in a second without work.
func (m meter) idleRate(ctx context.Context) (float64, error) {
	const seconds = 10
	before, err := m.cpu()
	if err != nil {
		return 0, err
	}
	if err := sleep(ctx, seconds*time.Second); err != nil {
		return 0, err
	}
	after, err := m.cpu()
	return after.since(before, seconds).sum(), err
}
