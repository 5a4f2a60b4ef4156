package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/jobferry/jobferry/test/sandbox"
)

const (
	// warmUpJobs fill the servers' caches, and create the namespaces, before anything is measured.
	warmUpJobs = 4
	pace       = 2 * time.Second
)

// result is one system's figures.
type result struct {
	BurstJobsPerSecond float64 `json:"burst_jobs_per_s"`
	LatencyP50         float64 `json:"latency_p50_ms"`
	CPUPerJob          float64 `json:"cpu_ms_per_job"`
	WritesPerJob       float64 `json:"writes_per_job"`

	// IdleCPUPerJob is the part of CPUPerJob that the processes would have used in that time with no job.
	IdleCPUPerJob float64 `json:"idle_cpu_ms_per_job"`
	CPUByProcess  tally   `json:"cpu_ms_per_job_by_process"`
	// CPUToDispatch is the part of CPUByProcess that was used until the last job was dispatched.
	CPUToDispatch tally `json:"cpu_ms_per_job_until_dispatched"`
	WritesByKind  tally `json:"writes_per_job_by_kind"`
}

func compare(ctx context.Context, systems ...system) error {
	results := map[string]*result{}
	for _, system := range systems {
		results[system.key] = &result{}
		err := inSandbox(ctx, system.key, func(ctx context.Context, s *sandbox.Sandbox) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			log.Println("Starting", system.key)
			f, err := system.start(ctx, s)
			if err != nil {
				return err
			}
			return f.measure(ctx, results[system.key])
		})
		if err != nil {
			return err
		}
		log.Printf("%s: %+v", system.key, *results[system.key])
	}
	printComparison(results[jobferry.key], results[multiKueue.key])
	return save("results.json", results)
}

// trial numbers the jobs that one fleet gets.
type trial struct {
	*fleet
	dispatches *dispatches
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

func (f *fleet) measure(ctx context.Context, r *result) (err error) {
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
	if err := t.measureBurst(ctx, r); err != nil || !*profile || f.profiled == nil {
		return err
	}
	return f.writeProfiles(ctx, func() error { _, err := t.submit(ctx, *burstJobs); return err })
}

func (t *trial) measureLatency(ctx context.Context, r *result) error {
	log.Printf("Submitting %d jobs, one every %s", *pacedJobs, pace)
	var latencies []time.Duration
	for range *pacedJobs {
		began := time.Now()
		latency, err := t.submit(ctx, 1)
		if err != nil {
			return err
		}
		latencies = append(latencies, latency)
		if err := sleep(ctx, pace-time.Since(began)); err != nil {
			return err
		}
	}
	slices.Sort(latencies)
	r.LatencyP50 = latencies[len(latencies)/2].Seconds() * 1000
	return nil
}

func (t *trial) measureBurst(ctx context.Context, r *result) error {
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

// printComparison prints our figures alone if the peer was not run.
func printComparison(ours, peer *result) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nMEASURE\tJOBFERRY\tMULTIKUEUE\tRATIO\tTARGET\t")
	for _, row := range []struct {
		measure string
		of      func(*result) float64
		// target is a ratio to reach if it is above 1, and one to stay under otherwise.
		target float64
		remark string
	}{
		{"burst dispatch, jobs/s", func(r *result) float64 { return r.BurstJobsPerSecond }, 30, " (MultiKueue is throttled to 5 QPS towards each worker)"},
		{"submit to dispatch, median ms", func(r *result) float64 { return r.LatencyP50 }, 1.0 / 4, ""},
		{"CPU per job, ms", func(r *result) float64 { return r.CPUPerJob }, 1.0 / 4, ""},
		{"  the same without idle use", func(r *result) float64 { return r.CPUPerJob - r.IdleCPUPerJob }, 1.0 / 4, " (no throttle affects this)"},
		{"API writes per job", func(r *result) float64 { return r.WritesPerJob }, 1.0 / 3, ""},
	} {
		if peer == nil {
			fmt.Fprintf(table, "%s\t%.1f\t-\t-\t-\t\n", row.measure, row.of(ours))
			continue
		}
		ratio, verdict := row.of(ours)/row.of(peer), "missed"
		if row.target > 1 == (ratio >= row.target) {
			verdict = "met"
		}
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\t%.2f\t%.2f\t%s%s\n", row.measure, row.of(ours), row.of(peer), ratio, row.target, verdict, row.remark)
	}
	_ = table.Flush()
}
