package main

import (
	"context"
	"fmt"
	"log"

	"github.com/jobferry/jobferry/test/sandbox"
)

// firstFinished jobs fill those of the hub's caches that have a fixed size.
const firstFinished = 600

// finishedResult is what the hub keeps of a job that has ended and is not deleted.
type finishedResult struct {
	Jobs      int     `json:"jobs"`
	KiBPerJob float64 `json:"heap_kib_per_job"`
}

func scaleFinished(ctx context.Context, s *sandbox.Sandbox) error {
	f, err := startJobferry(ctx, s, setting{quota: places, nodes: 4})
	if err != nil {
		return err
	}
	l, err := f.followLives(ctx, "job")
	if err != nil {
		return err
	}
	var heaps []float64
	for _, jobs := range []int{firstFinished, *lifeJobs} {
		log.Printf("Running %d jobs", jobs)
		if _, err := l.run(ctx, jobs); err != nil {
			return err
		}
		if _, err := f.whenQuiet(ctx); err != nil {
			return err
		}
		heap, err := liveHeap(ctx, s, "hub", fmt.Sprint(len(l.submitted), "-finished"))
		if err != nil {
			return err
		}
		heaps = append(heaps, heap)
	}
	r := finishedResult{Jobs: *lifeJobs, KiBPerJob: (heaps[1] - heaps[0]) / float64(*lifeJobs) / 1024}
	fmt.Printf("\nEach of %d finished jobs takes %.1f KiB of the hub's heap.\n", r.Jobs, r.KiBPerJob)
	return save("finished.json", r)
}
