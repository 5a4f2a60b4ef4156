package chaos

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/test/e2e/chaos/checker"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// rounding is in core-seconds.
const rounding = 0.01

// auditUsage wants usage to be the sum of the jobs' charges, and those to agree with the pods. Every job must have been deleted.
func (r *rig) auditUsage(t *testing.T, steps []step) checker.Audit {
	var listed history.Jobs
	harness.Eventually(t, "the history to have closed every job", func() error {
		listed = history.Jobs{}
		if err := r.ask(t, &listed, "history", "-A", fmt.Sprint("--limit=", history.MaxJobs)); err != nil {
			return err
		}
		for _, job := range listed.Items {
			if job.Ended.IsZero() {
				return fmt.Errorf("%s is %s", job.Name, job.State)
			}
		}
		return nil
	})
	if listed.More {
		t.Logf("The usage of over %d jobs is not checked", history.MaxJobs)
		return checker.Audit{}
	}

	byJob, byQueue, ran := map[string]float64{}, map[string]float64{}, map[string]float64{}
	for _, job := range r.withRuns(t, listed.Items) {
		ran[job.Name] = job.RunSeconds
		for _, run := range job.Runs {
			for _, used := range run.Used {
				byJob[job.Name] += used.Held
				byQueue[run.Queue] += used.Held
			}
		}
	}

	var gaps []checker.Gap
	for _, gap := range listed.Gaps {
		// A hub that is cut off from kcp goes on saying that its records are complete, until it loses its Lease.
		gaps = append(gaps, checker.Gap{From: gap.Since.Add(-aftermath), Until: gap.Until})
	}
	audit := checker.AuditCharges(byJob, r.checker.Lives(), gaps)
	for _, step := range steps {
		for _, job := range step.jobs {
			if most := job.cores() * ran[job.name]; byJob[job.name] > most+rounding {
				detail := fmt.Sprintf("is charged %.2f core-seconds, and its runs can have held %.2f", byJob[job.name], most)
				audit.Violations = append(audit.Violations, checker.Violation{Kind: checker.Mischarge, Job: job.name, Detail: detail})
			}
		}
	}
	audit.Violations = append(audit.Violations, r.compareUsage(t, byQueue)...)
	return audit
}

// withRuns asks for each job by name, since the list leaves the runs out.
func (r *rig) withRuns(t *testing.T, jobs []history.Summary) (whole []history.Summary) {
	told := make([]history.Jobs, len(jobs))
	var group errgroup.Group
	group.SetLimit(4)
	for i, job := range jobs {
		group.Go(func() error { return r.ask(t, &told[i], "history", job.Kind+"/"+job.Name, "-A") })
	}
	harness.Must(t, group.Wait())
	for _, answer := range told {
		whole = append(whole, answer.Items...)
	}
	return whole
}

func (j plannedJob) cores() float64 {
	if j.isSet {
		return 3
	}
	return float64(j.pods)
}

// compareUsage takes the core-seconds that each queue's runs were charged.
func (r *rig) compareUsage(t *testing.T, charged map[string]float64) (violations []checker.Violation) {
	var usage struct {
		Items []struct {
			Group struct{ Queue string }
			Hours float64
		}
	}
	harness.Must(t, r.ask(t, &usage, "usage", "-A", "--by=queue"))
	excess := map[string]float64{}
	for _, item := range usage.Items {
		excess[item.Group.Queue] += item.Hours * 3600
	}
	for queue, seconds := range charged {
		excess[queue] -= seconds
	}
	for queue, seconds := range excess {
		if math.Abs(seconds) > rounding {
			detail := fmt.Sprintf("usage gives the queue %s %.2f core-seconds more than its runs were charged", queue, seconds)
			violations = append(violations, checker.Violation{Kind: checker.Mischarge, Detail: detail})
		}
	}
	return violations
}

// ask runs the plugin as the provider, and decodes what it prints.
func (r *rig) ask(t *testing.T, answer any, args ...string) error {
	result := r.compute.TryPlugin(t, append(args, "--output=json")...)
	if result.Err != nil {
		return fmt.Errorf("%w: %s", result.Err, result.Stderr)
	}
	return json.Unmarshal([]byte(result.Stdout), answer)
}
