package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// The running jobs take most of the quota. What is left lets a probe pass the waiting jobs, each of
// which needs all of it, so that they can only start one at a time.
const (
	quota      = "cpu=3"
	runningPod = "cpu=500m"
)

// installation is a compute workspace with one team, which has a running Job and JobSet and more that wait.
type installation struct {
	compute *harness.Compute
	// lanes has one for each target.
	lanes   []lane
	running []job
	// waiting is in the order of creation.
	waiting []job
	// undisturbed is what the running jobs were like once they had started.
	undisturbed []string
	// slice is the endpoint slice as the release left it.
	slice  *apisv1alpha1.APIExportEndpointSlice
	probes int
}

// lane is a namespace of the team whose jobs all go to one target. The targets share a cluster,
// where two of them cannot own the same namespace.
type lane struct {
	*harness.Tenant
	target string
}

type job struct {
	lane   lane
	object client.Object
	pods   int
}

// newInstallation comes after prepare, and so is the work of the release.
func newInstallation(t *testing.T, targets ...string) *installation {
	in := &installation{compute: harness.NewCompute(t)}
	for _, target := range targets {
		in.sync(t, target)
	}
	team := in.compute.NewTenant(t, quota)
	for _, target := range targets {
		in.lanes = append(in.lanes, lane{team.NewNamespace(t), target})
	}
	first, last := in.lanes[0], in.lanes[len(in.lanes)-1]

	in.running = []job{
		first.submitJob(t, "running", harness.Pods(2), harness.Requests(runningPod)),
		last.submitJobSet(t, "running-set", harness.Requests(runningPod)),
	}
	for _, j := range in.running {
		j.waitUntilRunning(t)
	}
	in.undisturbed = in.describeRunning(t)
	in.slice = in.releasedSlice(t)

	// Neither the names, nor the kinds, nor the namespaces are in the order of creation.
	in.addWaiting(t, last.submitJob(t, "pear", harness.Requests(quota)))
	in.addWaiting(t, first.submitJobSet(t, "apple", harness.Requests("cpu=1")))
	in.addWaiting(t, first.submitJob(t, "quince", harness.Requests(quota)))
	in.addWaiting(t, last.submitJob(t, "fig", harness.Requests(quota)))
	return in
}

// sync runs workload sync and applies its manifest. It restarts the syncer if another is installed.
func (in *installation) sync(t *testing.T, target string) *sandbox.Syncer {
	return in.compute.JoinWith(t, harness.East(t), sandbox.SyncerOptions{Target: target, SyncFlags: []string{"--labels", "lane=" + target}})
}

// addWaiting returns once the second of the job's creation is over, as kcp records no finer time.
func (in *installation) addWaiting(t *testing.T, j job) {
	in.waiting = append(in.waiting, j)
	j.lane.WaitUntilPending(t, j.object, "needs")
	harness.Eventually(t, "the next second", func() error {
		if time.Since(j.object.GetCreationTimestamp().Time) < time.Second {
			return errors.New("it has not come")
		}
		return nil
	})
}

func (l lane) options(more []harness.Option) []harness.Option {
	return append([]harness.Option{harness.TargetSelector("lane=" + l.target), harness.UntilFinished}, more...)
}

func (l lane) submitJob(t *testing.T, name string, options ...harness.Option) job {
	object := harness.Job(name, l.options(options)...)
	l.Create(t, object)
	return job{l, object, int(*object.Spec.Parallelism)}
}

func (l lane) submitJobSet(t *testing.T, name string, options ...harness.Option) job {
	object := harness.JobSet(name, l.options(options)...)
	l.Create(t, object)
	return job{l, object, 3}
}

func (j job) isSet() bool {
	_, is := j.object.(*jobset.JobSet)
	return is
}

// argument names the job as the plugin takes it.
func (j job) argument() string {
	if j.isSet() {
		return "jobset/" + j.object.GetName()
	}
	return "job/" + j.object.GetName()
}

func (j job) waitUntilRunning(t *testing.T) {
	t.Helper()
	j.lane.WaitForRunningPods(t, j.object, j.pods)
}

// finish ends the job's pods, and waits until its workspace shows that it has succeeded.
func (j job) finish(t *testing.T) {
	t.Helper()
	j.lane.Finish(t, j.object)
	condition := "Complete"
	if j.isSet() {
		condition = "Completed"
	}
	j.lane.WaitForCondition(t, j.object, condition)
}

// describeRunning has a line for everything that stopping, moving or restarting a running job would
// change for good, so a comparison also shows what happened in between.
func (in *installation) describeRunning(t *testing.T) (lines []string) {
	for _, j := range in.running {
		for _, a := range j.lane.Assignments(t, j.object) {
			lines = append(lines, fmt.Sprintf("Assignment %s %s: run %d is %s, deleted %v", a.Name, a.UID, a.Spec.Run, a.Spec.State, a.DeletionTimestamp))
		}
		// Suspending the copy on the cluster, however briefly, raises its generation.
		onCluster := j.object.DeepCopyObject().(client.Object)
		onCluster.SetNamespace("")
		j.lane.On(j.lane.target).Get(t, onCluster)
		lines = append(lines, fmt.Sprintf("%s %s: generation %d", j.argument(), onCluster.GetUID(), onCluster.GetGeneration()))

		for _, pod := range j.lane.Pods(t, j.object) {
			line := fmt.Sprintf("Pod %s %s: %s since %v, deleted %v", pod.Name, pod.UID, pod.Status.Phase, pod.Status.StartTime, pod.DeletionTimestamp)
			for _, container := range pod.Status.ContainerStatuses {
				line += fmt.Sprintf(", %d restarts", container.RestartCount)
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

// requireUndisturbed first runs a job on each target. That shows that the hub and the syncers work,
// and that they have had their look at the jobs that they found as they started.
func (in *installation) requireUndisturbed(t *testing.T, when string) {
	t.Helper()
	in.probes++
	var probes []job
	for _, l := range in.lanes {
		probes = append(probes, l.submitJob(t, fmt.Sprint("probe-", in.probes)))
	}
	for _, probe := range probes {
		probe.waitUntilRunning(t)
		probe.finish(t)
	}
	requireSame(t, "the running jobs "+when, in.undisturbed, in.describeRunning(t))
	requireSame(t, "the waiting jobs that have started "+when, nil, in.started(t, in.waiting))
}

// started returns the names of those jobs that have an Assignment.
func (in *installation) started(t *testing.T, jobs []job) (names []string) {
	for _, j := range jobs {
		if len(j.lane.Assignments(t, j.object)) > 0 {
			names = append(names, j.object.GetName())
		}
	}
	return names
}

// requireWaitingJobsRunInOrder finishes each job in turn. The running ones must be gone or finished.
func (in *installation) requireWaitingJobsRunInOrder(t *testing.T) {
	t.Helper()
	for i, next := range in.waiting {
		var started []string
		harness.Eventually(t, "the next waiting job to start", func() error {
			if started = in.started(t, in.waiting[i:]); len(started) == 0 {
				return errors.New("none has")
			}
			return nil
		})
		requireSame(t, "the job that started next", []string{next.object.GetName()}, started)
		next.waitUntilRunning(t)
		next.finish(t)
	}
}

func requireSame(t *testing.T, what string, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
