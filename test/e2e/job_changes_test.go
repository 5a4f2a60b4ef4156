package e2e

import (
	"errors"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestAllowedChangesReachTheRunningJob(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job := harness.Job("job", harness.Pods(3), harness.UntilFinished, harness.Queue("default"), harness.Label("stage", "one"), harness.Annotation("note", "old"),
		harness.PodAnnotation("kueue.x-k8s.io/podset-preferred-topology", "rack"),
		harness.Spec(func(spec *batchv1.JobSpec) {
			spec.TTLSecondsAfterFinished = new(int32(3600))
			spec.Template.Labels = map[string]string{kinds.QueueNameLabel: "theirs"}
		}))
	tenant.Create(t, job)
	pods := tenant.WaitForRunningPods(t, job, 3)
	cluster := tenant.On(tenant.WaitForTarget(t, job))

	copied, namespace := &batchv1.Job{ObjectMeta: named("job")}, &corev1.Namespace{ObjectMeta: named(cluster.Namespace)}
	cluster.Get(t, copied)
	cluster.Get(t, namespace)
	for _, entries := range []map[string]string{copied.Labels, pods[0].Labels, pods[0].Annotations} {
		for key := range entries {
			if key == kinds.QueueNameLabel || key == "kueue.x-k8s.io/podset-preferred-topology" {
				t.Errorf("%s reached the cluster", key)
			}
		}
	}
	if copied.Spec.TTLSecondsAfterFinished != nil || namespace.Labels[psa.EnforceLevelLabel] != "baseline" {
		t.Errorf("on the cluster the job has the TTL %v, and its namespace the labels %v", copied.Spec.TTLSecondsAfterFinished, namespace.Labels)
	}

	// What the cluster adds, as a webhook might, is not drift.
	cluster.Edit(t, copied, func() { copied.Labels["added-by"], copied.Spec.BackoffLimit = "cluster", new(int32(7)) })
	tenant.Edit(t, job, func() {
		job.Labels["stage"], job.Spec.Parallelism = "two", new(int32(2))
		delete(job.Annotations, "note")
	})
	cluster.WaitFor(t, copied, "follow the changes", func() bool {
		return copied.Labels["stage"] == "two" && copied.Annotations["note"] == "" && *copied.Spec.Parallelism == 2
	})
	if copied.Labels["added-by"] != "cluster" || *copied.Spec.BackoffLimit != 7 {
		t.Errorf("the cluster's own changes were undone: %v, backoffLimit %d", copied.Labels, *copied.Spec.BackoffLimit)
	}
	tenant.WaitForRunningPods(t, job, 2)
	tenant.WaitFor(t, job, "show two active pods", func() bool { return job.Status.Active == 2 && job.Status.StartTime != nil })

	tenant.Edit(t, job, func() {
		job.Annotations[workload.OnePodPerAnnotation], job.Labels["stage"] = corev1.LabelHostname, "three"
	})
	waitUntilSays(t, tenant.Session, job, "InSync=False", "one-pod-per")
	cluster.WaitFor(t, copied, "follow the change that is allowed", func() bool { return copied.Labels["stage"] == "three" })

	tenant.Edit(t, job, func() {
		delete(job.Annotations, workload.OnePodPerAnnotation)
		job.Spec.ActiveDeadlineSeconds = new(int64(1))
	})
	if reason := tenant.WaitForCondition(t, job, "Failed").Reason; reason != batchv1.JobReasonDeadlineExceeded {
		t.Errorf("the job failed with the reason %s", reason)
	}
}

func TestRecreatedJobStartsAfterTheOldPodsAreGone(t *testing.T) {
	t.Parallel()
	forBothKinds(t, func(t *testing.T, kind threePods) {
		tenant := harness.Team(t, "cpu=1")
		old := kind.build("job", harness.UntilFinished, harness.SlowToStop)
		tenant.Create(t, old)
		tenant.WaitForRunningPods(t, old, 3)
		tenant.Delete(t, old)
		renewed := kind.build("job")
		tenant.Create(t, renewed)

		waitUntilSays(t, tenant.Session, renewed, "Suspended", "earlier "+kind.kind)
		tenant.WaitForRunningPods(t, old, 0)
		harness.Consistently(t, 2*time.Second, "the new job waits for the terminating pods", func() error {
			if len(tenant.Pods(t, renewed)) != 3 || harness.Condition(renewed, "Suspended").Reason != "EarlierPodsRemain" {
				return errors.New("it has gone ahead")
			}
			tenant.Get(t, renewed)
			return nil
		})
		tenant.Finish(t, old)
		tenant.WaitForCondition(t, renewed, kind.completed)
	})
}

func TestTTLIsEnforcedInTheWorkspace(t *testing.T) {
	t.Parallel()
	tenant := harness.Team(t, "cpu=1")
	job, set := harness.Job("job", harness.Spec(func(spec *batchv1.JobSpec) { spec.TTLSecondsAfterFinished = new(int32(3600)) })), harness.JobSet("set")
	set.Spec.TTLSecondsAfterFinished = new(int32(0))
	tenant.Create(t, job, set)

	tenant.WaitUntilGone(t, set)
	tenant.WaitForNoPods(t, set)
	tenant.WaitForCondition(t, job, "Complete")
	if pods := tenant.Pods(t, job); len(pods) != 1 {
		t.Errorf("the finished job has %d pods on its cluster, want the one with its log", len(pods))
	}
	tenant.Edit(t, job, func() { job.Spec.TTLSecondsAfterFinished = new(int32(1)) })
	tenant.WaitUntilGone(t, job)
	tenant.WaitForNoPods(t, job)
}
