package upgrade

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestSyncedCronJobStaysOnItsCluster(t *testing.T) {
	_, current := prepare(t)
	compute := harness.NewCompute(t)
	compute.Join(t, harness.East(t), "--resources=cronjobs")
	team := compute.NewTenantOf(t, "")
	cronJob := harness.CronJob("report", "@yearly")
	team.Create(t, cronJob)
	onCluster := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: cronJob.Name}}
	cluster := team.On("east")
	harness.Eventually(t, "the CronJob to reach its cluster", func() error {
		return cluster.TryKubectl(t, "", "get", "cronjob", cronJob.Name).Err
	})
	cluster.Get(t, onCluster)

	current.install(t, hub)
	harness.Must(t, compute.Hub.Stop())
	harness.Must(t, compute.Hub.Start(t.Context()))
	// Were the hub to run the schedule, this would make it fire.
	team.Kubectl(t, "patch", "cronjob", cronJob.Name, "--subresource=status", "--type=merge", `--patch={"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}`)
	team.WaitFor(t, cronJob, "say how to move it", func() bool {
		return strings.Contains(cronJob.Annotations[workload.ProblemAnnotation], "delete it and create it again")
	})
	before := onCluster.DeepCopy()
	if cluster.Get(t, onCluster); onCluster.UID != before.UID || onCluster.Generation != before.Generation {
		t.Errorf("on its cluster it was %+v, and is %+v", before.ObjectMeta, onCluster.ObjectMeta)
	}
	var jobs batchv1.JobList
	if team.List(t, &jobs); len(jobs.Items) > 0 {
		t.Errorf("the hub has created %s", jobs.Items[0].Name)
	}

	team.Delete(t, cronJob)
	moved := harness.CronJob("report", "@yearly")
	team.Create(t, moved)
	team.Kubectl(t, "patch", "cronjob", moved.Name, "--subresource=status", "--type=merge", `--patch={"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}`)
	cluster.WaitUntilGone(t, onCluster)
	team.WaitFor(t, moved, "have run a Job of the workspace", func() bool {
		return moved.Status.LastSuccessfulTime != nil && moved.Annotations[workload.ProblemAnnotation] == ""
	})
}
