package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/chaos/checker"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/e2e/internal/toy"
	"github.com/jobferry/jobferry/test/sandbox"
)

var (
	seedFlag   = flag.Uint64("chaos.seed", 1, "The schedule's seed, or 0 for a random one.")
	jobsFlag   = flag.Int("chaos.jobs", 60, "How many jobs to submit.")
	faultsFlag = flag.Int("chaos.faults", 10, "How many faults to cause.")
)

const (
	// concurrentFaults may be under way at once, on different subjects.
	concurrentFaults = 2
	// backlog is how many jobs may be unfinished when the next step begins. It spreads the faults over the work.
	backlog = 30
	// patience is how long nothing may finish, or be cleaned up, with no fault under way.
	patience = 4 * time.Minute
)

func TestChaos(t *testing.T) {
	seed := *seedFlag
	if seed == 0 {
		seed = uint64(rand.Uint32()) + 1
	}
	if *jobsFlag < 1 || *faultsFlag < 1 {
		t.Fatal("JOBS and FAULTS must each be at least 1")
	}
	command := fmt.Sprintf("make chaos SEED=%d JOBS=%d FAULTS=%d", seed, *jobsFlag, *faultsFlag)
	t.Log(command)

	r, began := newRig(t), time.Now()
	var violations []checker.Violation
	defer func() {
		if t.Failed() {
			t.Logf("Timeline:\n%s\nTo run this schedule again: %s", r.timeline.tell(violations), command)
		}
	}()
	r.followTenants(t)
	r.startCronJob(t)
	steps := plan(seed, *jobsFlag, *faultsFlag)
	harness.Must(t, r.run(t, steps))

	r.awaitBacklog(0)
	violations, figures := r.checker.Verdict()
	stops, needless := r.countStops(t)
	fired, repeated := r.checkCronJob(t)
	violations = slices.Concat(violations, needless, repeated)
	if len(violations) == 0 {
		violations = r.cleanUp(t)
	}
	// A write that was delivered late could still have started something.
	if late, _ := r.checker.Verdict(); len(violations) == 0 {
		violations = late
	}
	var audit checker.Audit
	if len(violations) == 0 {
		audit = r.auditUsage(t, steps)
		violations = audit.Violations
	}
	for _, violation := range violations {
		t.Error(violation)
	}
	t.Logf("%d jobs, %d pods and %d faults in %s: %d violations", figures.Jobs, figures.Pods, *faultsFlag, time.Since(began).Round(time.Second), len(violations))
	t.Logf("Charged %.0f core-seconds for pods that requested %.0f; the median job, %.1f s more for each pod", audit.Charged, audit.Watched, audit.Excess)
	t.Logf("The CronJob fired %d times", fired)
	t.Logf("Stops that tenants were told of: %v", stops)
	t.Logf("%d jobs started afresh, and %d ran twice as failover-after or a forced drain allows", figures.Moved, figures.Doubled)
	t.Logf("Most CPU in use, in thousandths, of each queue, of the cohort and of the calm queue: %v", figures.PeakMilliCPU)
}

func (r *rig) run(t *testing.T, steps []step) error {
	work, ctx := errgroup.WithContext(t.Context())
	lanes := make(chan struct{}, concurrentFaults)
	busy := map[string]*sync.Mutex{kcp: {}, hub: {}, "east": {}, "west": {}}
	for i, step := range steps {
		if ctx.Err() != nil || !r.awaitBacklog(backlog) {
			t.Errorf("The schedule stopped at step %d", i+1)
			break
		}
		lanes <- struct{}{}
		busy[step.fault.subject].Lock()
		t.Logf("Step %d of %d: %s", i+1, len(steps), step.fault)
		for j, job := range step.jobs {
			r.checker.Submitted(job.name)
			work.Go(func() error {
				time.Sleep(step.fault.lasts * time.Duration(j) / time.Duration(2*len(step.jobs)))
				return r.submit(ctx, job)
			})
		}
		work.Go(func() error {
			defer func() { busy[step.fault.subject].Unlock(); <-lanes }()
			return r.inflict(ctx, step.fault)
		})
	}
	return work.Wait()
}

// awaitBacklog reports false if the number of unfinished jobs stops falling.
func (r *rig) awaitBacklog(most int) bool {
	return awaitFalling(most, func() int { return len(r.checker.Unfinished()) })
}

func awaitFalling(to int, count func() int) bool {
	for least, since := count(), time.Now(); least > to; time.Sleep(time.Second / 2) {
		if now := count(); now < least {
			least, since = now, time.Now()
		} else if time.Since(since) > patience {
			return false
		}
	}
	return true
}

func (r *rig) submit(ctx context.Context, planned plannedJob) error {
	tenant := r.tenants[planned.tenant]
	job := planned.build(tenant.ClusterQueue)
	job.SetNamespace(tenant.Namespace)
	if err := persist(ctx, func() error { return client.IgnoreAlreadyExists(tenant.Client.Create(ctx, job)) }); err != nil {
		return fmt.Errorf("submitting %s: %w", planned.name, err)
	}
	r.timeline.note(planned.name, fmt.Sprintf("submitted: %+v", planned))
	if !planned.deletedSoon {
		return nil
	}
	time.Sleep(planned.deleteAfter)
	r.checker.Deleted(planned.name, time.Now())
	r.timeline.note(planned.name, "deleted")
	return persist(ctx, func() error { return client.IgnoreNotFound(tenant.Client.Delete(ctx, job)) })
}

func (j plannedJob) build(queue string) client.Object {
	options := []harness.Option{
		mark(checker.JobLabel, j.name), mark(checker.QueueLabel, queue), harness.Requests("cpu=1"),
		harness.RunFor(j.runFor.String()), harness.PodAnnotation(sandbox.TerminateForAnnotation, j.terminateFor.String()),
		harness.PodSpec(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(3)) }),
	}
	if j.calm {
		options = append(options, harness.Queue(calmQueue), mark(checker.QueueLabel, calmQueue), mark(checker.CalmLabel, "true"))
	}
	if j.urgent {
		options = append(options, harness.Priority(urgentClass))
	}
	if j.fails {
		options = append(options, harness.ExitCode(1))
	}
	if j.failsOver {
		options = append(options, mark(checker.FailoverLabel, "true"), harness.Annotation(workload.FailoverAfterAnnotation, heartbeatTimeout.String()))
	}
	if j.hasDependencies {
		source := corev1.LocalObjectReference{Name: dependency}
		options = append(options, harness.PodSpec(func(pod *corev1.PodSpec) {
			pod.Containers[0].EnvFrom = []corev1.EnvFromSource{
				{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: source}}, {SecretRef: &corev1.SecretEnvSource{LocalObjectReference: source}},
			}
		}))
	}
	switch {
	case j.isSet:
		return harness.JobSet(j.name, options...)
	case j.isDeclared:
		return toy.Rehearsal(j.name, append(options, harness.Pods(j.pods))...)
	default:
		return harness.Job(j.name, append(options, harness.Pods(j.pods))...)
	}
}

// mark labels a job and its pods.
func mark(key, value string) harness.Option {
	return func(job *metav1.ObjectMeta, spec *batchv1.JobSpec) {
		metav1.SetMetaDataLabel(job, key, value)
		metav1.SetMetaDataLabel(&spec.Template.ObjectMeta, key, value)
	}
}

func (r *rig) followTenants(t *testing.T) {
	var reported sync.Map
	see := func(job *unstructured.Unstructured, _ bool) {
		if checker.FinishedAt(job).IsZero() {
			return
		}
		if _, before := reported.LoadOrStore(job.GetName(), true); !before {
			r.checker.Reported(job.GetName(), time.Now())
			r.timeline.note(job.GetName(), "shown as finished in its workspace")
		}
	}
	for _, tenant := range r.tenants {
		for _, resource := range checker.JobResources {
			harness.Must(t, checker.Follow(t.Context(), dynamicClient(t, tenant.Access), resource, see))
		}
	}
}

// countStops shows that the run did preempt, drain and fail over. It gives no job any other cause to stop.
func (r *rig) countStops(t *testing.T) (stops map[string]int, needless []checker.Violation) {
	stops = map[string]int{}
	for _, tenant := range r.tenants {
		var events corev1.EventList
		tenant.List(t, &events)
		for _, event := range slices.DeleteFunc(events.Items, func(event corev1.Event) bool { return event.Reason != "Stopped" }) {
			if cause := causeOf(event.Message); cause != "" {
				stops[cause]++
			} else {
				needless = append(needless, checker.Violation{Kind: checker.Needless, Job: event.InvolvedObject.Name, Detail: event.Message})
			}
		}
	}
	return stops, needless
}

func causeOf(stop string) string {
	for cause, text := range map[string]string{"preempted": "reempted", "drained": "drained", "abandoned": "abandoned", "withdrawn": "before the job started"} {
		if strings.Contains(stop, text) {
			return cause
		}
	}
	return ""
}

// cleanUp deletes every job, and returns what stays behind.
func (r *rig) cleanUp(t *testing.T) (leftovers []checker.Violation) {
	r.timeline.note("", "deleting all jobs")
	for _, tenant := range r.tenants {
		tenant.Kubectl(t, "delete", "cronjobs,jobs,jobsets,"+toy.Name, "--all", "--wait=false")
	}
	for _, replicas := range r.replicas {
		for _, replica := range replicas {
			for _, proxy := range replica.proxies {
				proxy.WaitForLateRequests()
			}
		}
	}
	awaitFalling(0, func() int {
		leftovers = nil
		for _, place := range r.places {
			found, err := place.Leftovers(t.Context())
			harness.Must(t, err)
			leftovers = append(leftovers, found...)
		}
		time.Sleep(time.Duration(len(leftovers)) * 5 * time.Millisecond)
		return len(leftovers)
	})
	return leftovers
}
