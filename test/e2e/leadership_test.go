package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// onFirstCreation gives the first request that creates an object of a resource a fate, and returns
// a function that waits for it.
func onFirstCreation(t *testing.T, proxy *harness.Proxy, resource string, fate harness.Fate) (wait func()) {
	var seen atomic.Bool
	proxy.Judge(func(request *http.Request) harness.Fate {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/"+resource) && !request.URL.Query().Has("dryRun") && !seen.Swap(true) {
			return fate
		}
		return harness.Fate{}
	})
	return func() {
		t.Helper()
		harness.Eventually(t, "the creation of one of "+resource, func() error { return trueOr(seen.Load(), "there was none") })
	}
}

func trueOr(condition bool, otherwise string) error {
	if condition {
		return nil
	}
	return errors.New(otherwise)
}

func waitUntilRunsOnlyOn(t *testing.T, tenant *harness.Tenant, job client.Object, cluster string, count int) (pods []harness.Pod) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s to have %d pods, all running on %s", job.GetName(), count, cluster), func() error {
		all := tenant.Pods(t, job)
		for _, pod := range all {
			if pod.Cluster.Name != cluster {
				return fmt.Errorf("%s is on %s", pod.Name, pod.Cluster.Name)
			}
		}
		pods = tenant.RunningPods(t, job)
		return trueOr(len(pods) == count && len(all) == count, fmt.Sprintf("%d of %d run", len(pods), len(all)))
	})
	return pods
}

// The steps share one compute workspace, in order.
func TestFaultsBetweenTheParts(t *testing.T) {
	t.Parallel()
	const quickWatch = "--watch-timeout=6s"
	compute := harness.NewCompute(t, quickWatch)
	hubProxy := harness.Intercept(t, compute.Hub.Process, "--kubeconfig", compute.Hub.Access)
	east := compute.JoinWith(t, harness.East(t), sandbox.SyncerOptions{Flags: []string{quickWatch}})
	eastProxy := harness.Intercept(t, east.Process, "--from-kubeconfig", east.OnKCP)
	clusterProxy := harness.Intercept(t, east.Process, "--to-kubeconfig", east.OnCluster)
	compute.Join(t, harness.West(t))
	tenant := compute.Self(t)
	// Jobs go east until a step says otherwise.
	openOnly := func(t *testing.T, open, closed string) {
		compute.Plugin(t, "cordon", closed)
		compute.Plugin(t, "uncordon", open)
	}
	openOnly(t, "east", "west")

	t.Run("lost responses start a job once", func(t *testing.T) {
		assigned := onFirstCreation(t, hubProxy, "assignments", harness.Fate{Unanswered: true})
		created := onFirstCreation(t, clusterProxy, "jobsets", harness.Fate{Unanswered: true})
		set := harness.JobSet("lost", harness.UntilFinished)
		tenant.Create(t, set)
		assigned()
		created()
		waitUntilRunsOnlyOn(t, tenant, set, "east", 3)
		tenant.Finish(t, set)
		tenant.WaitForCondition(t, set, "Completed")
		if all := tenant.Assignments(t, set); len(all) != 1 || all[0].Spec.Run != 1 {
			t.Errorf("it has the Assignments %+v", all)
		}
	})

	t.Run("watches that hang are started again", func(t *testing.T) {
		for _, proxy := range []*harness.Proxy{hubProxy, eastProxy, clusterProxy} {
			proxy.HangWatches()
		}
		job := harness.Job("hung")
		tenant.Create(t, job)
		tenant.WaitForCondition(t, job, "Complete")
		// A program's first watches are cut without being counted, so the later ones must hang too.
		eastProxy.HangWatches()
		harness.Eventually(t, "the syncer to count a hung watch", func() error {
			return trueOr(harness.Metric(t, east.Metrics, "jobferry_hung_watches_total") > 0, "it has counted none")
		})
	})

	t.Run("a write that arrives after the job has moved starts nothing", func(t *testing.T) {
		arrive := make(chan struct{})
		assigned := onFirstCreation(t, hubProxy, "assignments", harness.Fate{Unanswered: true, Until: arrive})
		set := harness.JobSet("late", harness.UntilFinished)
		tenant.Create(t, set)
		assigned()
		waitUntilRunsOnlyOn(t, tenant, set, "east", 3)
		compute.Plugin(t, "uncordon", "west")
		compute.Plugin(t, "drain", "east")
		pods := waitUntilRunsOnlyOn(t, tenant, set, "west", 3)
		first := &tenant.Assignments(t, set)[0]
		compute.WaitFor(t, first, "be removed from east", func() bool { return first.Status.Phase == workload.PhaseRemoved })

		openOnly(t, "east", "west")
		close(arrive)
		hubProxy.WaitForLateRequests()
		if now := tenant.Assignments(t, set)[0]; now.UID != first.UID || now.Spec.Target != "east" {
			t.Errorf("the late write left the Assignment %+v", now.ObjectMeta)
		}
		requireSamePods(t, tenant, set, pods)
		tenant.Delete(t, set)
	})

	t.Run("the late deletion of a withdrawn run's job spares the next run's", func(t *testing.T) {
		withdrawn, arrive := make(chan struct{}), make(chan struct{})
		var deletions atomic.Int32
		eastProxy.Judge(func(request *http.Request) harness.Fate {
			if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/assignments/withdrawn") {
				return harness.Fate{Until: withdrawn}
			}
			return harness.Fate{}
		})
		clusterProxy.Judge(func(request *http.Request) harness.Fate {
			if request.Method == http.MethodDelete && strings.HasSuffix(request.URL.Path, "/withdrawn") {
				deletions.Add(1)
				return harness.Fate{Unanswered: true, Until: arrive}
			}
			return harness.Fate{}
		})
		job, copied := harness.Job("withdrawn", harness.UntilFinished), harness.Job("withdrawn")
		tenant.Create(t, job)
		tenant.On("east").WaitFor(t, copied, "be created", func() bool { return true })
		assignment := &tenant.Assignments(t, job)[0]
		tenant.Edit(t, job, func() { job.Spec.Suspend = new(true) })
		compute.WaitFor(t, assignment, "be withdrawn", func() bool { return assignment.Spec.State == workload.StateSuspended })
		close(withdrawn)
		harness.Eventually(t, "the syncer to delete the job", func() error { return trueOr(deletions.Load() > 0, "it has not") })

		tenant.Edit(t, job, func() { job.Spec.Suspend = new(false) })
		compute.WaitFor(t, assignment, "get a second run", func() bool { return assignment.Spec.Run == 2 })
		clusterProxy.Judge(nil)
		tenant.WaitForRunningPods(t, job, 1)
		close(arrive)
		clusterProxy.WaitForLateRequests()
		tenant.On("east").Get(t, copied)
		tenant.Finish(t, job)
		tenant.WaitForCondition(t, job, "Complete")
	})

	t.Run("a proxy's 404 loses no job", func(t *testing.T) {
		set := harness.JobSet("misrouted", harness.UntilFinished)
		tenant.Create(t, set)
		waitUntilRunsOnlyOn(t, tenant, set, "east", 3)
		clusterProxy.Judge(func(request *http.Request) harness.Fate {
			return harness.Fate{Misrouted: request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/jobsets/misrouted")}
		})
		// The proof of a stop is a live read.
		tenant.Edit(t, set, func() { set.Spec.Suspend = new(true) })
		assignment := &tenant.Assignments(t, set)[0]
		compute.WaitFor(t, assignment, "report the error", func() bool { return strings.Contains(assignment.Status.Message, "could not find") })

		clusterProxy.Judge(nil)
		tenant.Edit(t, set, func() { set.Spec.Suspend = new(false) })
		waitUntilRunsOnlyOn(t, tenant, set, "east", 3)
		tenant.Finish(t, set)
		tenant.WaitForCondition(t, set, "Completed")
	})

	t.Run("each move of a job is one line in a log", func(t *testing.T) {
		set := tenant.Namespace + "/misrouted"
		requireLogged(t, compute.Hub.Process, set, "Admitted Unqueued", "Stopping JobSuspended", "Admitted Unqueued")
		requireLogged(t, east.Process, set, "Started Admitted", "Stopped JobSuspended", "Started Admitted", "Stopped Succeeded")
	})

	t.Run("a syncer that stands by takes over", func(t *testing.T) {
		standby := compute.AddSyncer(t, east.Cluster, sandbox.SyncerOptions{})
		set := harness.JobSet("inherited", harness.UntilFinished)
		tenant.Create(t, set)
		pods := waitUntilRunsOnlyOn(t, tenant, set, "east", 3)
		if harness.Leads(standby.Metrics) {
			t.Error("both syncers lead")
		}
		harness.Must(t, east.Stop())
		harness.Eventually(t, "the other syncer to lead", func() error { return trueOr(harness.Leads(standby.Metrics), "it does not") })
		requireSamePods(t, tenant, set, pods)
		tenant.Finish(t, set)
		tenant.WaitForCondition(t, set, "Completed")
		harness.Must(t, east.Start(t.Context()))
		harness.Must(t, standby.Stop())
	})

	t.Run("a leader that wakes up cannot assign a job a second time", func(t *testing.T) {
		// The standby has read this job by the time that it takes over, and does not read it again.
		previewed := harness.Job("previewed", usesConfigMap("late"))
		tenant.Create(t, previewed)
		waitUntilSays(t, tenant.Session, previewed, "Suspended", "ConfigMap late")
		compute.AddHub(t)
		// The leader sends the job east, and falls asleep while the request is on its way.
		arrive := make(chan struct{})
		release := sync.OnceFunc(func() { close(arrive) })
		defer release()
		assigned := onFirstCreation(t, hubProxy, "assignments", harness.Fate{Until: arrive})
		set := harness.JobSet("contested", harness.UntilFinished)
		tenant.Create(t, set)
		assigned()
		harness.Must(t, compute.Hub.Pause())
		openOnly(t, "west", "east")
		pods := waitUntilRunsOnlyOn(t, tenant, set, "west", 3)

		compute.Plugin(t, "uncordon", "east")
		versions, err := compute.Client.Watch(t.Context(), &workload.AssignmentList{}, client.InNamespace(east.Namespace))
		harness.Must(t, err)
		defer versions.Stop()
		release()
		for event := range versions.ResultChan() {
			a, ok := event.Object.(*workload.Assignment)
			if !ok || a.Spec.Source.UID != set.UID {
				continue
			}
			if a.Status.StartedRun > 0 {
				t.Fatal("east started the deposed leader's Assignment")
			}
			if a.Status.Phase == workload.PhaseRemoved {
				break
			}
		}
		harness.Must(t, compute.Hub.Resume())
		harness.Eventually(t, "the deposed leader to stand by", func() error { return trueOr(!harness.Leads(compute.Hub.Metrics), "it leads") })
		waitUntilRunsOnlyOn(t, tenant, set, "west", 3)
		requireSamePods(t, tenant, set, pods)

		tenant.Create(t, &corev1.ConfigMap{ObjectMeta: named("late")})
		tenant.WaitForCondition(t, previewed, "Complete")
	})
}
