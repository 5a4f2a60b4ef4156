package operators

import (
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

const quota = "cpu=2,memory=8Gi"

// wholeQuota is for a Job that leaves room for nothing else.
var wholeQuota = harness.Requests("cpu=2")

func TestLifecycle(t *testing.T) {
	for _, kind := range shippedKinds {
		t.Run(kind.Kind, func(t *testing.T) {
			t.Parallel()
			l := lifecycle{kind, newTeam(t, kind.operator, quota)}
			job := l.waitAndRun(t)
			l.preemptAndResume(t, job)
			if kind.driver != "" {
				l.succeed(t, job)
				l.fail(t)
			}
			l.deleteWhileRunning(t, job)
		})
	}
}

type lifecycle struct {
	kind shippedKind
	*harness.Tenant
}

func (l lifecycle) argument(job *unstructured.Unstructured) string {
	return strings.ToLower(l.kind.Kind) + "/" + job.GetName()
}

func (l lifecycle) waitUntilRunning(t *testing.T, job *unstructured.Unstructured) (pods []corev1.Pod) {
	t.Helper()
	for _, pod := range l.WaitForRunningPods(t, job, l.kind.pods) {
		if !maps.Equal(pod.Spec.NodeSelector, flavorLabels) {
			t.Errorf("%s has the node selector %v, and not its flavor's", pod.Name, pod.Spec.NodeSelector)
		}
		pods = append(pods, pod.Pod)
	}
	l.WaitForState(t, job, protocol.JobRunning, "")
	return pods
}

func (l lifecycle) waitAndRun(t *testing.T) *unstructured.Unstructured {
	blocker := harness.Job("blocker", wholeQuota, harness.UntilFinished)
	l.Create(t, blocker)
	l.WaitForRunningPods(t, blocker, 1)
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}
	job := l.kind.build("main", harness.UntilFinished, harness.PodSpec(func(pod *corev1.PodSpec) {
		pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: settings.Name}}}}
	}))
	l.Create(t, settings.DeepCopy(), job)
	l.WaitForState(t, job, protocol.JobWaiting, "more cpu")
	harness.RequireMentions(t, l.Plugin(t, "explain", l.argument(job)), "State: Waiting", "Position: 1")

	l.Finish(t, blocker)
	pods := l.waitUntilRunning(t, job)
	harness.Must(t, compareWithCharge(l.Workload(t, job), pods, false))
	l.On("east").Get(t, settings)
	harness.RequireMentions(t, l.Plugin(t, "list"), l.argument(job), protocol.JobRunning)
	harness.RequireMentions(t, l.Plugin(t, "pods", l.argument(job)), pods[0].Name, "worker")
	for _, pod := range l.Pods(t, job) {
		if pod.Labels[workload.PodSetLabel] == "worker" && protocol.PodIndex(&pod.Pod) == "1" {
			_, err := pod.Cluster.ScriptLog(t.Context(), &pod.Pod, "second worker\n")
			harness.Must(t, err)
		}
	}
	if logs := l.Plugin(t, "logs", l.argument(job), "--role=worker", "--index=1"); logs != "second worker\n" {
		t.Errorf("logs printed %q", logs)
	}
	return job
}

func (l lifecycle) preemptAndResume(t *testing.T, job *unstructured.Unstructured) {
	class := &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: harness.UniqueName(t)}, Value: 100}
	l.Compute.Create(t, class)
	urgent := harness.Job("urgent", wholeQuota, harness.Priority(class.Name), harness.UntilFinished)
	l.Create(t, urgent)
	l.WaitForRunningPods(t, urgent, 1)
	if pods := l.Pods(t, job); len(pods) > 0 {
		t.Fatalf("its quota was given away while it had the pod %s", pods[0].Name)
	}
	l.WaitForState(t, job, protocol.JobWaiting, "")
	l.Finish(t, urgent)
	l.waitUntilRunning(t, job)
}

// succeed ends only the driver, and shows that the other pods keep their quota for as long as they last.
func (l lifecycle) succeed(t *testing.T, job *unstructured.Unstructured) {
	next := harness.Job("next", wholeQuota)
	l.Create(t, next)
	l.WaitUntilPending(t, next, "cpu")
	for _, pod := range l.Pods(t, job) {
		if pod.Labels[workload.PodSetLabel] == l.kind.driver {
			pod.Finish(t)
		}
	}
	l.WaitForTarget(t, next)
	for _, pod := range l.Pods(t, job) {
		if pod.Status.Phase != corev1.PodSucceeded {
			t.Errorf("its quota was given away while its pod %s was %s", pod.Name, pod.Status.Phase)
		}
	}
	l.WaitForState(t, job, protocol.JobComplete, "")
	l.requireStatus(t, job, l.kind.succeeded)
	if logs := l.Plugin(t, "logs", l.argument(job), "--role="+l.kind.driver); logs == "" {
		t.Error("the driver's log is gone")
	}
}

func (l lifecycle) fail(t *testing.T) {
	job := l.kind.build("failing", harness.ExitCode(1))
	l.Create(t, job)
	l.WaitForState(t, job, protocol.JobFailed, "")
	l.requireStatus(t, job, l.kind.failed)
	l.WaitForRunningPods(t, job, 0)
	if assignments := l.Assignments(t, job); len(assignments) != 1 || assignments[0].Spec.Run != 1 {
		t.Errorf("it ran more than once: %+v", assignments)
	}
}

func (l lifecycle) requireStatus(t *testing.T, job *unstructured.Unstructured, want string) {
	t.Helper()
	harness.RequireMentions(t, l.Kubectl(t, "get", l.argument(job), "--output=jsonpath="+l.kind.statusPath), want)
}

func (l lifecycle) deleteWhileRunning(t *testing.T, ended *unstructured.Unstructured) {
	job := l.kind.build("deleted", harness.UntilFinished)
	l.Create(t, job)
	l.waitUntilRunning(t, job)
	for _, job := range []*unstructured.Unstructured{job, ended} {
		onCluster := job.DeepCopy()
		onCluster.SetNamespace("")
		l.Delete(t, job)
		l.WaitForNoPods(t, job)
		l.On("east").WaitUntilGone(t, onCluster)
	}
	last := harness.Job("last", wholeQuota)
	l.Create(t, last)
	l.WaitForCondition(t, last, "Complete")
}

// Once a RayJob has failed, KubeRay neither suspends it nor ends its submitter.
func TestSubmitterThatOutlivesItsRayJob(t *testing.T) {
	t.Parallel()
	l := lifecycle{rayJob, newTeam(t, rayJob.operator, quota)}
	job := rayJob.build("late", harness.UntilFinished)
	l.Create(t, job)
	l.waitUntilRunning(t, job)
	l.On("east").Kubectl(t, "patch", l.argument(job), "--type=merge", `--patch={"spec": {"activeDeadlineSeconds": 1}}`)
	l.WaitForState(t, job, protocol.JobFailed, "activeDeadlineSeconds")

	next := harness.Job("next", wholeQuota)
	l.Create(t, next)
	l.WaitForTarget(t, next)
	if pods := l.Pods(t, job); len(pods) > 0 {
		t.Errorf("its quota was given away while it had the pod %s", pods[0].Name)
	}
	l.WaitForState(t, job, protocol.JobFailed, "activeDeadlineSeconds")
}
