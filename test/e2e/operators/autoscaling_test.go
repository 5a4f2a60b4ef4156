package operators

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The test makes the edits that a head pod could.
func TestAutoscaling(t *testing.T) {
	for _, kind := range []shippedKind{rayCluster, rayJob} {
		t.Run(kind.Kind, func(t *testing.T) {
			t.Parallel()
			l := lifecycle{kind, newTeam(t, kind.operator, quota)}
			job := kind.build("elastic", harness.UntilFinished)
			path := []string{"spec", "enableInTreeAutoscaling"}
			if kind.Kind == rayJob.Kind {
				path = []string{"spec", "rayClusterSpec", "enableInTreeAutoscaling"}
			}
			harness.Must(t, unstructured.SetNestedField(job.Object, true, path...))
			if err := l.TryCreate(t, job); err == nil || !strings.Contains(err.Error(), "--allow-autoscaling") {
				t.Fatalf("without the provider's consent: %v", err)
			}
			allowAutoscaling(t, l.Compute, kind.Kind)
			harness.Eventually(t, "the job to be accepted", func() error { return l.TryCreate(t, job) })
			l.waitUntilRunning(t, job)

			edit := func(field, value string) {
				cluster := l.On("east")
				name := strings.TrimSpace(cluster.Kubectl(t, "get", "rayclusters", "--output=name"))
				cluster.Kubectl(t, "patch", name, "--type=json", `--patch=[{"op": "replace", "path": "/spec/workerGroupSpecs/0/`+field+`", "value": `+value+`}]`)
			}
			edit("replicas", "3")
			var pods []corev1.Pod
			for _, pod := range l.WaitForRunningPods(t, job, kind.pods+1) {
				pods = append(pods, pod.Pod)
			}
			harness.Must(t, compareWithCharge(l.Workload(t, job), pods, false))
			l.WaitForState(t, job, protocol.JobRunning, "")

			edit("template/spec/containers/0/image", `"another"`)
			l.WaitForEvent(t, job, "Stopped", "the pod template of the role worker was changed")
			harness.Eventually(t, "the job to run again as it was admitted", func() error {
				return requireNewPods(l.RunningPods(t, job), pods, kind.pods)
			})
			edit("maxReplicas", "9")
			l.WaitForEvent(t, job, "Stopped", "the role worker can now have 9 pods")
			l.Delete(t, job)
			l.WaitForNoPods(t, job)
		})
	}
}

func allowAutoscaling(t *testing.T, compute *harness.Compute, kind string) {
	compute.Plugin(t, "kinds", "enable", kind, "--allow-autoscaling")
	t.Cleanup(func() {
		_, err := sandbox.Output(harness.Sandbox().Kubectl(context.Background(), compute.Access, "kcp", "workload", "kinds", "enable", kind, "--allow-autoscaling=false"))
		harness.Must(t, err)
	})
}

func requireNewPods(pods []harness.Pod, old []corev1.Pod, count int) error {
	for _, pod := range pods {
		isOld := slices.ContainsFunc(old, func(other corev1.Pod) bool { return other.UID == pod.UID })
		if isOld || pod.Spec.Containers[0].Image == "another" {
			return fmt.Errorf("it has the pod %s", pod.Name)
		}
	}
	if len(pods) != count {
		return fmt.Errorf("it has %d pods", len(pods))
	}
	return nil
}
