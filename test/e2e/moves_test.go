package e2e

import (
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The clusters' preferences set the sweep's route. It finishes one index on each, and is drained from there.
func TestDrainedSweepRunsOnlyItsUnfinishedIndexes(t *testing.T) {
	t.Parallel()
	route := []*sandbox.Cluster{harness.East(t), harness.OldCluster(t, "1.24"), harness.OldCluster(t, "1.29"), harness.OldCluster(t, "1.30"), harness.West(t)}
	compute := harness.NewCompute(t)
	tenant := compute.Self(t)
	for i, cluster := range route {
		compute.Join(t, cluster)
		target := compute.Target(t, cluster.Name)
		compute.Edit(t, target, func() { target.Spec.Preference = int32(len(route) - i) })
	}

	sweep := harness.Job("sweep", harness.Pods(int32(len(route))), harness.Indexed, harness.UntilFinished)
	// Kubernetes 1.24 counts a pod as failed if it ends so while its Job is being suspended.
	sweep.Spec.BackoffLimit = new(int32(10))
	tenant.Create(t, sweep)
	var done []string
	for i, cluster := range route {
		var pods []harness.Pod
		harness.Eventually(t, "the sweep to run on "+cluster.Name, func() error {
			pods = slices.DeleteFunc(tenant.RunningPods(t, sweep), func(pod harness.Pod) bool { return pod.Cluster.Name != cluster.Name })
			return trueOr(len(pods) >= len(route)-i, fmt.Sprint("it has ", len(pods), " pods there"))
		})
		for _, pod := range tenant.Pods(t, sweep) {
			ranHere := pod.Cluster.Name == cluster.Name && pod.Spec.NodeName != ""
			if index := pod.Annotations[batchv1.JobCompletionIndexAnnotation]; ranHere && slices.Contains(done, index) {
				t.Fatalf("index %s runs again on %s", index, cluster.Name)
			}
		}
		pods[0].Finish(t)
		done = append(done, pods[0].Annotations[batchv1.JobCompletionIndexAnnotation])
		tenant.WaitFor(t, sweep, fmt.Sprint("count ", len(done), " indexes"), func() bool { return int(sweep.Status.Succeeded) == len(done) })
		if i < len(route)-1 {
			compute.Plugin(t, "drain", cluster.Name)
			tenant.WaitForEvent(t, sweep, "ProgressCarried", fmt.Sprintf("on %s, with %d succeeded", cluster.Name, len(done)))
		}
	}
	if tenant.WaitForCondition(t, sweep, "Complete"); sweep.Status.CompletedIndexes != "0-4" {
		t.Errorf("the sweep has completed the indexes %s", sweep.Status.CompletedIndexes)
	}
}
