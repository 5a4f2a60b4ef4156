package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/jobferry/jobferry/test/sandbox"
)

// firstFinished jobs fill those of the hub's caches that have a fixed size.
const firstFinished = 600

// finishedResult is what jobs cost the hub once they have ended, until they are deleted.
type finishedResult struct {
	Jobs      int     `json:"jobs"`
	KiBPerJob float64 `json:"heap_kib_per_job"`
	// Handover is from the leader's stop until a standby has dispatched a job, with these jobs and the first ones.
	Handover float64 `json:"handover_to_dispatch_s"`
}

func scaleFinished(ctx context.Context, s *sandbox.Sandbox) error {
	f, err := startTeamFleet(ctx, s)
	if err != nil {
		return err
	}
	if err := f.addTeam(ctx, "job", ""); err != nil {
		return err
	}
	team := f.teams["job"]
	var heaps []float64
	for _, jobs := range []int{firstFinished, *lifeJobs} {
		log.Printf("Running %d jobs", jobs)
		if _, err := team.run(ctx, jobs); err != nil {
			return err
		}
		if err := f.whenIdle(ctx, f.kcpProcesses...); err != nil {
			return err
		}
		heap, err := liveHeap(ctx, s, "hub", fmt.Sprint(len(team.submitted), "-finished"))
		if err != nil {
			return err
		}
		heaps = append(heaps, heap)
	}
	r := finishedResult{Jobs: *lifeJobs, KiBPerJob: (heaps[1] - heaps[0]) / float64(*lifeJobs) / 1024}
	fmt.Printf("\nEach of %d finished jobs takes %.1f KiB of the hub's heap.\n", r.Jobs, r.KiBPerJob)

	handover, err := f.handOver(ctx, team)
	if err != nil {
		return err
	}
	r.Handover = handover.Seconds()
	fmt.Printf("A standby then starts a job %.1f s after the leader's stop.\n", r.Handover)
	return save("finished.json", r)
}

// handOver stops the leader beside a standby, and returns how long it is until a new job has a pod.
func (f *teamFleet) handOver(ctx context.Context, team *lives) (time.Duration, error) {
	if _, err := f.compute.StartHub(ctx, hubOptions(f.sandbox, "standby")); err != nil {
		return 0, err
	}
	if err := f.whenIdle(ctx, "standby", "kcp"); err != nil {
		return 0, err
	}
	stopped := time.Now()
	if err := f.hub.Stop(); err != nil {
		return 0, err
	}
	if err := team.submit(ctx, 1); err != nil {
		return 0, err
	}
	started, err := team.start.onCluster.await(ctx, len(team.submitted))
	return started.Sub(stopped), err
}
