package e2e

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The other tests rest on the simulated kubelet, so it is checked here without jobferry.
func TestSimulatedPods(t *testing.T) {
	t.Parallel()
	cluster := harness.East(t)
	east := harness.As(cluster.Admin).NewNamespace(t)

	onlyPod := func(t *testing.T, job *batchv1.Job) *corev1.Pod {
		var pods corev1.PodList
		harness.Eventually(t, "one pod of "+job.Name, func() error {
			if east.List(t, &pods, client.MatchingLabels{"job-name": job.Name}); len(pods.Items) != 1 {
				return fmt.Errorf("there are %d", len(pods.Items))
			}
			return nil
		})
		return &pods.Items[0]
	}

	t.Run("a pod without annotations runs its init containers and succeeds", func(t *testing.T) {
		job := harness.Job("plain", harness.Spec(func(spec *batchv1.JobSpec) {
			spec.Template.Annotations = nil
			spec.Template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "busybox"}}
		}))
		east.Create(t, job)
		east.WaitForCondition(t, job, "Complete")
		status := onlyPod(t, job).Status
		if exit := status.InitContainerStatuses[0].State.Terminated; exit == nil || exit.ExitCode != 0 {
			t.Errorf("the init container is %+v, want it to have exited with 0", status.InitContainerStatuses[0].State)
		}
		if exit := status.ContainerStatuses[0].State.Terminated; exit.FinishedAt.Sub(exit.StartedAt.Time).Seconds() < 2 {
			t.Errorf("it ran from %v to %v, want at least the default of 2s", exit.StartedAt, exit.FinishedAt)
		}
	})

	t.Run("a failure has its code, reason and message", func(t *testing.T) {
		const message = `out of "memory": {{ 1 }}` + "\nsecond line"
		job := harness.Job("oom", harness.ExitCode(137),
			harness.PodAnnotation(sandbox.ExitReasonAnnotation, "OOMKilled"), harness.PodAnnotation(sandbox.ExitMessageAnnotation, message))
		east.Create(t, job)
		east.WaitForCondition(t, job, "Failed")
		if exit := onlyPod(t, job).Status.ContainerStatuses[0].State.Terminated; exit.ExitCode != 137 || exit.Reason != "OOMKilled" || exit.Message != message {
			t.Errorf("the container ended with %+v", exit)
		}
	})

	t.Run("OnFailure restarts in place until the backoff limit", func(t *testing.T) {
		job := harness.Job("crash", harness.ExitCode(1), harness.Spec(func(spec *batchv1.JobSpec) {
			spec.BackoffLimit = new(int32(2))
			spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
		}))
		east.Create(t, job)
		if failed := east.WaitForCondition(t, job, "Failed"); failed.Reason != "BackoffLimitExceeded" || job.Status.Failed > 1 {
			t.Errorf("the job failed with %s after %d pods, want BackoffLimitExceeded after one", failed.Reason, job.Status.Failed)
		}
	})

	t.Run("each index has its own run time", func(t *testing.T) {
		job := harness.Job("indexed", harness.Pods(4), harness.Indexed, harness.RunFor("0s, 1h, 0s"))
		east.Create(t, job)
		east.WaitFor(t, job, "complete all but index 1", func() bool {
			return job.Status.CompletedIndexes == "0,2,3" && job.Status.Active == 1
		})
		east.Delete(t, job)
	})

	t.Run("a stuck pod stays pending, and goes when deleted", func(t *testing.T) {
		job := harness.Job("stuck", harness.Stuck("ImagePullBackOff"))
		east.Create(t, job)
		pod := onlyPod(t, job)
		east.WaitFor(t, pod, "wait for its image", func() bool {
			statuses := pod.Status.ContainerStatuses
			return len(statuses) == 1 && statuses[0].State.Waiting != nil && statuses[0].State.Waiting.Reason == "ImagePullBackOff"
		})
		east.Delete(t, job)
		east.WaitUntilGone(t, pod)
	})

	t.Run("a slow pod terminates until it is let go", func(t *testing.T) {
		job := harness.Job("slow", harness.UntilFinished, harness.SlowToStop)
		east.Create(t, job)
		pod := onlyPod(t, job)
		east.WaitForCondition(t, pod, "Ready")
		east.Delete(t, job)
		east.WaitFor(t, pod, "be terminating", func() bool { return pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 })
		if pod.Status.Phase != corev1.PodRunning {
			t.Errorf("the terminating pod is %s, want Running", pod.Status.Phase)
		}
		harness.Pod{Pod: *pod, Cluster: cluster}.Finish(t)
		east.WaitUntilGone(t, pod)
	})
}
