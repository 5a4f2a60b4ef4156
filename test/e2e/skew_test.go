package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func TestJobsGoWhereTheirFieldsAreUnderstood(t *testing.T) {
	t.Parallel()
	oldest, middle := harness.OldCluster(t, "1.24"), harness.OldCluster(t, "1.30")
	compute := harness.NewCompute(t)
	tenant := compute.Self(t)
	compute.Join(t, oldest, "--labels=release=1.24")
	compute.Join(t, middle, "--labels=release=1.30")

	failurePolicy := harness.Spec(func(spec *batchv1.JobSpec) {
		spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:      batchv1.PodFailurePolicyActionFailJob,
			OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{42}},
		}}}
	})
	successPolicy := func(name string) *batchv1.Job {
		return harness.Job(name, harness.Pods(2), harness.Indexed, harness.Spec(func(spec *batchv1.JobSpec) {
			spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededCount: new(int32(1))}}}
		}))
	}
	runsOn := func(job *batchv1.Job, target string) {
		t.Helper()
		tenant.WaitForCondition(t, job, "Complete")
		for _, pod := range tenant.Pods(t, job) {
			if pod.Cluster.Name != target {
				t.Errorf("%s has a pod on %s, want them all on %s", job.Name, pod.Cluster.Name, target)
			}
		}
		if got := tenant.WaitForTarget(t, job); got != target {
			t.Errorf("%s ran on %s, want %s", job.Name, got, target)
		}
	}

	free, confined := harness.Job("free", failurePolicy), harness.Job("confined", failurePolicy, harness.TargetSelector("release=1.24"))
	tenant.Create(t, free, confined)
	runsOn(free, middle.Name)
	waitUntilSays(t, tenant.Session, confined, "Suspended", "v1-24 does not know spec.podFailurePolicy", "Kubernetes 1.24")
	requireNotPlaced(t, tenant, confined)

	for _, release := range []string{"1.24", "1.30"} {
		tenant := tenant.NewNamespace(t)
		job := harness.Job("paused", harness.Pods(3), hasAnHour, harness.UntilFinished, harness.TargetSelector("release="+release))
		// Kubernetes 1.24 counts a pod as failed if it ends so while its Job is being suspended.
		job.Spec.BackoffLimit = new(int32(3))
		checkStoppedTimeDoesNotCount(t, tenant, job, func(stopped bool) { tenant.Edit(t, job, func() { job.Spec.Suspend = &stopped }) })
	}

	// 1.30 lists successPolicy, and drops it because its gate is off. Only the first job has to find out.
	first, second := successPolicy("first"), successPolicy("second")
	for _, job := range []*batchv1.Job{first, second} {
		tenant.Create(t, job)
		waitUntilSays(t, tenant.Session, job, "Suspended", "v1-24 does not know spec.successPolicy", "v1-30 discards spec.successPolicy")
	}
	if pods := tenant.Pods(t, first); len(pods) > 0 {
		t.Errorf("the job whose field was discarded has %d pods", len(pods))
	}
	requireNotPlaced(t, tenant, second)

	newest := harness.East(t)
	compute.Join(t, newest, "--labels=release=newest")
	runsOn(first, newest.Name)
	runsOn(second, newest.Name)

	// The published schema is now the newest's, and its defaults must not make a plain Job unfit.
	for release, cluster := range map[string]*sandbox.Cluster{"1.24": oldest, "1.30": middle, "newest": newest} {
		plain := harness.Job("plain-"+cluster.Name, harness.TargetSelector("release="+release))
		tenant.Create(t, plain)
		runsOn(plain, cluster.Name)
	}
}

func TestJobSetsRunOnceJobSetIsInstalled(t *testing.T) {
	t.Parallel()
	auditFlags, auditLog := auditWatches(t)
	cluster := harness.NewCluster(t, sandbox.ClusterOptions{APIServerFlags: auditFlags, Nodes: sandbox.Nodes{Count: 1}})
	compute := harness.NewCompute(t)
	tenant := compute.Self(t)
	syncer := compute.Join(t, cluster, "--api-import-poll-interval=1s")
	hubPID, syncerPID := compute.Hub.PID(), syncer.PID()

	job := harness.Job("job")
	tenant.Create(t, job)
	tenant.WaitForCondition(t, job, "Complete")
	stateOfJobSets := func(target *workload.SyncTarget) workload.ResourceState {
		i := slices.IndexFunc(target.Status.SyncedResources, func(r workload.SyncedResource) bool { return strings.HasPrefix(r.Resource, "jobsets") })
		return target.Status.SyncedResources[i].State
	}
	target := compute.Target(t, cluster.Name)
	if state := stateOfJobSets(target); state != workload.ResourcePending {
		t.Errorf("JobSets are %s on a cluster without them", state)
	}

	if watched := watchedBy(t, auditLog, syncer); slices.Contains(watched, "jobsets") {
		t.Error("the syncer watches JobSets on a cluster without them")
	}

	harness.Must(t, cluster.InstallJobSet(t.Context()))
	compute.WaitFor(t, target, "accept JobSets", func() bool { return stateOfJobSets(target) == workload.ResourceAccepted })
	set := harness.JobSet("set")
	harness.Eventually(t, "the workspace to serve JobSets", func() error { return tenant.TryCreate(t, set) })
	tenant.WaitForCondition(t, set, "Completed")

	if compute.Hub.PID() != hubPID || syncer.PID() != syncerPID {
		t.Error("the hub or the syncer was restarted")
	}
	want := []string{
		"cronjobs", "deviceclasses", "events", "jobs", "jobsets", "namespaces", "nodes", "persistentvolumeclaims", "pods",
		"priorityclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices", "runtimeclasses",
	}
	if diff := cmp.Diff(want, watchedBy(t, auditLog, syncer)); diff != "" {
		t.Errorf("the syncer watched (-want +got):\n%s", diff)
	}
}

// auditWatches returns API server flags that record every watch in a file.
func auditWatches(t *testing.T) (flags []string, log string) {
	t.Helper()
	dir := t.TempDir()
	policy, log := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	harness.Must(t, os.WriteFile(policy, []byte(`{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "verbs": ["watch"]}]}`), 0o600))
	return []string{"--audit-policy-file=" + policy, "--audit-log-path=" + log}, log
}

func watchedBy(t *testing.T, auditLog string, syncer *sandbox.Syncer) []string {
	t.Helper()
	content, err := os.ReadFile(auditLog)
	harness.Must(t, err)
	watched := sets.New[string]()
	for line := range bytes.Lines(content) {
		var entry struct {
			User      struct{ Username string }
			ObjectRef struct{ Resource string }
		}
		if json.Unmarshal(line, &entry) == nil && strings.Contains(entry.User.Username, syncer.Namespace) {
			watched.Insert(entry.ObjectRef.Resource)
		}
	}
	return sets.List(watched)
}
