package main

import (
	"context"
	"log"
	"os"

	"github.com/jobferry/jobferry/test/sandbox"
)

// figures are what is compared.
type figures struct {
	BurstJobsPerSecond float64 `json:"burst_jobs_per_s"`
	LatencyP50         float64 `json:"latency_p50_ms"`
	CPUPerJob          float64 `json:"cpu_ms_per_job"`
	// IdleCPUPerJob is the part of CPUPerJob that the processes would have used in that time with no job.
	IdleCPUPerJob float64 `json:"idle_cpu_ms_per_job"`
	WritesPerJob  float64 `json:"writes_per_job"`

	SustainedJobsPerSecond float64 `json:"sustained_jobs_per_s"`
	// SettledJobsPerSecond counts the time until nothing more is written, Workloads and events included.
	SettledJobsPerSecond float64 `json:"settled_jobs_per_s"`
	LifeCPUPerJob        float64 `json:"life_cpu_ms_per_job"`
	LifeWritesPerJob     float64 `json:"life_writes_per_job"`
	// ViewLagP99 is the larger of the two that follow.
	ViewLagP99   float64 `json:"view_lag_p99_ms"`
	StartLagP99  float64 `json:"start_lag_p99_ms"`
	ResultLagP99 float64 `json:"result_lag_p99_ms"`
	ViewLagP50   float64 `json:"view_lag_p50_ms"`
}

// round is one turn of one system.
type round struct {
	figures
	CPUByProcess tally `json:"cpu_ms_per_job_by_process"`
	// CPUToDispatch is the part of CPUByProcess that was used until the last job was dispatched.
	CPUToDispatch    tally `json:"cpu_ms_per_job_until_dispatched"`
	WritesByKind     tally `json:"writes_per_job_by_kind"`
	LifeCPUByProcess tally `json:"life_cpu_ms_per_job_by_process"`
	LifeWritesByKind tally `json:"life_writes_per_job_by_kind"`
}

// compare lets the systems take turns, so that a machine whose speed drifts favours neither.
func compare(ctx context.Context, systems ...system) error {
	turns := map[string][]round{}
	for number := range *rounds {
		for _, system := range systems {
			log.Printf("Round %d of %d: %s", number+1, *rounds, system.key)
			r, err := system.takeTurn(ctx)
			if err != nil {
				return err
			}
			log.Printf("%s: %+v", system.key, r.figures)
			turns[system.key] = append(turns[system.key], r)
		}
	}
	results := map[string]*result{}
	for key, all := range turns {
		results[key] = summarize(all)
	}
	printComparison(os.Stdout, systems[0].key, results[systems[0].key], results[multiKueue.key], os.Getenv("KUEUE"))
	return save("results.json", results)
}

func (y system) takeTurn(ctx context.Context) (r round, err error) {
	if *burstJobs > 0 {
		if err := y.measure(ctx, setting{quota: spareQuota}, (*fleet).measureDispatch, &r); err != nil {
			return r, err
		}
	}
	if *lifeJobs > 0 {
		err = y.measure(ctx, setting{quota: places, nodes: 4}, (*fleet).measureLife, &r)
	}
	return r, err
}

// measure starts the system afresh.
func (y system) measure(ctx context.Context, given setting, take func(*fleet, context.Context, *round) error, r *round) error {
	return inSandbox(ctx, y.key, func(ctx context.Context, s *sandbox.Sandbox) error {
		f, err := y.start(ctx, s, given)
		if err != nil {
			return err
		}
		return take(f, ctx, r)
	})
}
