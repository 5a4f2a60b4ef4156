package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func TestStatusAndEventsArrive(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("job", harness.Pods(2), harness.Indexed)
	tenant.Create(t, job)
	tenant.Kubectl(t, "wait", "job/job", "--for=condition=Complete", "--timeout="+harness.Timeout.String())
	copied := &batchv1.Job{ObjectMeta: named("job")}
	tenant.On(tenant.WaitForTarget(t, job)).Get(t, copied)
	if diff := cmp.Diff(copied.Status, job.Status); diff != "" {
		t.Errorf("the status (-cluster +workspace):\n%s", diff)
	}
	tenant.WaitForEvent(t, job, "Completed", "")
	harness.RequireMentions(t, tenant.Kubectl(t, "describe", "job/job"), "2 Succeeded", "Completed Indexes", "SuccessfulCreate", "Started")
	harness.RequireMentions(t, tenant.Kubectl(t, "get", "job/job"), "Complete", "2/2")

	// Three pods warn twice each, and the job gets one event.
	stuck := harness.JobSet("stuck", harness.Stuck("ImagePullBackOff"))
	tenant.Create(t, stuck)
	cluster := tenant.On(tenant.WaitForTarget(t, stuck))
	tenant.WaitFor(t, stuck, "have three active Jobs", func() bool { return len(tenant.Pods(t, stuck)) == 3 })
	for _, pod := range tenant.Pods(t, stuck) {
		for _, suffix := range []string{".1", ".2"} {
			cluster.Create(t, kubeletWarning(&pod.Pod, suffix, "BackOff", "Back-off pulling image"))
		}
	}
	last := tenant.Pods(t, stuck)[0]
	cluster.Create(t, kubeletWarning(&last.Pod, ".3", "FailedMount", "the last one"))
	tenant.WaitForEvent(t, stuck, "BackOff", "Back-off pulling image")
	tenant.WaitForEvent(t, stuck, "FailedMount", "Pod "+last.Name)
	backOffs := 0
	for _, event := range tenant.Events(t, stuck) {
		if event.Reason == "BackOff" {
			backOffs++
		}
	}
	if backOffs != 1 {
		t.Errorf("six warnings became %d events, want one", backOffs)
	}
}

// kubeletWarning stands in for the kubelet, which the sandbox simulates.
func kubeletWarning(pod *corev1.Pod, suffix, reason, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     named(pod.Name + suffix),
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
	}
}

// There are more jobs than the hub starts at once, and than it writes in full at once.
func TestEveryJobOfABurstIsShownInFull(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=2")
	var jobs []client.Object
	for i := range 20 {
		jobs = append(jobs, harness.Job(fmt.Sprint("job-", i)))
	}
	tenant.Create(t, jobs...)
	for _, job := range jobs {
		tenant.WaitForCondition(t, job, "Complete")
		if job.GetAnnotations()[workload.TargetAnnotation] == "" {
			t.Errorf("%s shows its result, and no cluster", job.GetName())
		}
		tenant.WaitForCondition(t, tenant.Workload(t, job), kueue.WorkloadFinished)
		tenant.WaitForEvent(t, job, "Started", tenant.ClusterQueue)
	}
}

func TestLastFailureOutlastsARestart(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	set := harness.JobSet("set", harness.UntilFinished, harness.ExitCode(137),
		harness.PodAnnotation(sandbox.ExitReasonAnnotation, "OOMKilled"), harness.PodAnnotation(sandbox.ExitMessageAnnotation, "out of memory"))
	set.Spec.FailurePolicy = &jobset.FailurePolicy{MaxRestarts: 1}
	tenant.Create(t, set)
	failed := tenant.WaitForRunningPods(t, set, 3)[0]
	failed.Finish(t)

	tenant.WaitFor(t, set, "restart", func() bool { return set.Status.Restarts == 1 })
	tenant.On(tenant.WaitForTarget(t, set)).WaitUntilGone(t, failed.Pod.DeepCopy())
	tenant.WaitFor(t, set, "describe the failure", func() bool { return set.Annotations[workload.LastFailureAnnotation] != "" })
	harness.RequireMentions(t, set.Annotations[workload.LastFailureAnnotation], failed.Name, failed.Spec.NodeName, "exit code 137", "OOMKilled", "out of memory")
	tenant.WaitForEvent(t, set, "PodFailed", "OOMKilled")
}

func TestRefusalsAppearInTheClustersWords(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1,ephemeral-storage=10Gi")
	// A finished job keeps the namespace on east, for the rules below.
	anchor := harness.Job("anchor", harness.TargetSelector("region=east"))
	tenant.Create(t, anchor)
	tenant.WaitForCondition(t, anchor, "Complete")
	east := tenant.On("east")

	const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]
  validations: [{expression: "!object.metadata.name.startsWith('banned')", message: east bans this name}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec: {policyName: NAMESPACE, validationActions: [Deny]}
`
	east.Apply(t, strings.ReplaceAll(policy, "NAMESPACE", east.Namespace))
	harness.Eventually(t, "the policy to take effect", func() error {
		if dryRun(t, east, harness.Job("banned")) == nil {
			return errors.New("it has not")
		}
		return nil
	})
	quota := &corev1.ResourceQuota{ObjectMeta: named("small"), Spec: corev1.ResourceQuotaSpec{Hard: harness.Resources("requests.ephemeral-storage=1Gi")}}
	east.Create(t, quota)
	east.WaitFor(t, quota, "be counted", func() bool { return len(quota.Status.Used) > 0 })

	onEast := harness.TargetSelector("region=east")
	refused := map[client.Object]string{
		harness.Job("banned", onEast):                                            "east bans this name",
		harness.JobSet("banned-set", onEast):                                     "east bans this name",
		harness.Job("greedy", onEast, harness.Requests("ephemeral-storage=2Gi")): "exceeded quota",
	}
	for job := range refused {
		tenant.Create(t, job)
	}
	for job, words := range refused {
		tenant.WaitForEvent(t, job, "Stopped", words)
		tenant.WaitUntilPending(t, job, words)
	}

	// What the syncer's report rules out is not even tried.
	classy := harness.Job("classy", podPriority("absent"))
	tenant.Create(t, classy)
	tenant.WaitUntilPending(t, classy, "east has no PriorityClass absent")
	requireNotPlaced(t, tenant, classy)

	// They hold nothing, or this job would not get the whole quota. Once east is not its only choice, it moves on.
	moving := harness.Job("banned-too", onEast, harness.Requests("cpu=1"), usesConfigMap("settings"))
	tenant.Create(t, &corev1.ConfigMap{ObjectMeta: named("settings")}, moving)
	tenant.WaitForEvent(t, moving, "Stopped", "east bans this name")
	for job := range refused {
		tenant.Delete(t, job)
	}
	tenant.Edit(t, moving, func() { delete(moving.Annotations, workload.TargetSelectorAnnotation) })
	tenant.WaitForCondition(t, moving, "Complete")
	if target := tenant.WaitForTarget(t, moving); target != "west" {
		t.Errorf("the job ran on %s", target)
	}
	east.WaitUntilGone(t, &corev1.ConfigMap{ObjectMeta: named("settings")})
}

// kcp v0.26 rewrites a claimed Event for ever, unless the hub steps in.
func TestEventsComeToRest(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("job")
	tenant.Create(t, job)
	hubs := tenant.WaitForEvent(t, job, "Started", "")
	tenants := kubeletWarning(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "pod"}}, ".1", "Own", "an operator wrote this")
	tenant.Create(t, tenants)

	for _, event := range []*corev1.Event{&hubs, tenants} {
		var version string
		var since time.Time
		tenant.WaitFor(t, event, "stay unchanged for three seconds", func() bool {
			if event.ResourceVersion != version {
				version, since = event.ResourceVersion, time.Now()
			}
			return time.Since(since) > 3*time.Second
		})
	}
}
