package chaos

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jobferry/jobferry/test/e2e/chaos/checker"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

// cronName begins the names of the CronJob's Jobs.
const cronName = "cron"

// startCronJob keeps no history, so that no Job's name keeps its time from firing again.
func (r *rig) startCronJob(t *testing.T) {
	cronJob := harness.CronJob(cronName, "* * * * *", harness.Queue(calmQueue), harness.RunFor("0s"))
	cronJob.Spec.SuccessfulJobsHistoryLimit = new(int32(0))
	r.tenants[0].Create(t, cronJob)
}

// checkCronJob returns how many times have fired, and those for which more than one Job was started.
func (r *rig) checkCronJob(t *testing.T) (fired int, violations []checker.Violation) {
	started := map[string]sets.Set[types.UID]{}
	harness.Eventually(t, "the CronJob to fire", func() error {
		var events corev1.EventList
		r.tenants[0].List(t, &events)
		for _, event := range events.Items {
			if job := event.InvolvedObject; event.Reason == "Started" && strings.HasPrefix(job.Name, cronName+"-") {
				started[job.Name] = sets.New(job.UID).Union(started[job.Name])
			}
		}
		if len(started) == 0 {
			return fmt.Errorf("none of %d events says that one of its Jobs has started", len(events.Items))
		}
		return nil
	})
	for name, jobs := range started {
		if len(jobs) > 1 {
			violations = append(violations, checker.Violation{Kind: checker.Rerun, Job: name, Detail: fmt.Sprintf("%d Jobs were started for its time", len(jobs))})
		}
	}
	return len(started), violations
}
