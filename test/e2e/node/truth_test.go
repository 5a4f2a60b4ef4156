package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func runs(script string) harness.Option {
	return harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.TerminationGracePeriodSeconds = new(int64(1))
		pod.Containers[0].Command = []string{"sh", "-c", script}
	})
}

// withSidecar adds one that ignores the signal to stop, so the kubelet kills it.
var withSidecar = harness.PodSpec(func(pod *corev1.PodSpec) {
	pod.InitContainers = []corev1.Container{{Name: "sidecar", Image: "busybox", Command: []string{"sleep", "3600"}, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
})

func (in *installation) tellWhyPodsWaitAndFail(t *testing.T) {
	team := teamA(t)
	succeeds, fails := harness.Job("succeeds", runs("true"), withSidecar), harness.Job("fails", runs("exit 3"), withSidecar)
	evicted := harness.Job("evicted", runs("sleep 3600"))
	unpullable := harness.Job("unpullable", harness.PodSpec(func(pod *corev1.PodSpec) { pod.Containers[0].Image = "absent" }))
	keyless := harness.Job("keyless", harness.PodSpec(func(pod *corev1.PodSpec) {
		key := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "empty"}, Key: "password"}
		pod.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: key}}}
	}))
	team.Create(t, &corev1.Secret{ObjectMeta: named("empty")}, succeeds, fails, evicted, unpullable, keyless)

	waitForListed(t, team, unpullable, "Starting", "ImagePull")
	waitForListed(t, team, keyless, "Starting", "CreateContainerConfigError", "couldn't find key password")
	team.Delete(t, unpullable, keyless)

	waitForListed(t, team, evicted, "Running")
	var pods corev1.PodList
	harness.Must(t, in.east.Admin.Client.List(t.Context(), &pods, client.MatchingLabels{batchv1.JobNameLabel: evicted.Name}))
	harness.Must(t, in.east.Admin.Client.SubResource("eviction").Create(t.Context(), &pods.Items[0], &policyv1.Eviction{}))

	for job, cause := range map[*batchv1.Job]string{fails: "container main ended with exit code 3", evicted: "EvictionByEvictionAPI"} {
		team.WaitFor(t, job, "say "+cause, func() bool { return strings.Contains(job.Annotations[workload.LastFailureAnnotation], cause) })
	}
	team.WaitForCondition(t, succeeds, "Complete")
	if failure := succeeds.Annotations[workload.LastFailureAnnotation]; failure != "" {
		t.Errorf("the job that succeeded says: %s", failure)
	}
}

// The kubelet calls a pod unready once any of its containers has ended. That must start no timeout.
func (in *installation) countAPartlyDonePodAsReady(t *testing.T) {
	team := teamA(t)
	job := harness.Job("partly-done", runs("sleep 3600"), harness.PodSpec(func(pod *corev1.PodSpec) {
		// Its probe keeps the pod from being ready before it ends.
		never := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"false"}}}}
		pod.Containers = append(pod.Containers, corev1.Container{Name: "helper", Image: "busybox", Command: []string{"true"}, ReadinessProbe: never})
	}))
	team.Create(t, job)

	root := in.kcp.Root.Admin
	readyRun := `jsonpath={.items[?(@.spec.source.name=="partly-done")].status.podsReadyRun}`
	harness.Eventually(t, "its run to count as ready", func() error {
		if run := harness.As(root).Kubectl(t, "--server", root.Config.Host+":compute", "get", "assignments", "-A", "--output", readyRun); run != "1" {
			return fmt.Errorf("the run that was ready is %q", run)
		}
		return nil
	})
	team.Delete(t, job)
}

func waitForListed(t *testing.T, team harness.Session, job *batchv1.Job, texts ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("list to say %q of %s", texts, job.Name), func() error {
		_, rest, _ := strings.Cut(team.Plugin(t, "list", "--output=wide"), "job/"+job.Name+" ")
		row, _, _ := strings.Cut(rest, "\n")
		if slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(row, text) }) {
			return fmt.Errorf("it says %q", row)
		}
		return nil
	})
}
