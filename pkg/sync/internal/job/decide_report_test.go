package job

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
)

func TestOnlyProgressWaitsToBeReported(t *testing.T) {
	type status = workload.AssignmentStatus
	const ago, left = 300 * time.Millisecond, progressInterval - 300*time.Millisecond
	lately := report{at: now.Add(-ago), hadBegun: true}
	progress := func(s *status) { s.ObjectStatus = &runtime.RawExtension{Raw: []byte(`{"active": 2}`)} }
	for name, c := range map[string]struct {
		last      report
		jobStatus string
		change    func(*status)
		want      time.Duration
	}{
		"nothing":                     {lately, `{active: 2}`, func(*status) {}, 0},
		"progress":                    {lately, `{active: 2}`, progress, left},
		"progress after a quiet time": {report{at: now.Add(-time.Minute), hadBegun: true}, `{active: 2}`, progress, 0},
		"progress after a restart":    {report{}, `{}`, progress, 0},
		"a status with no pods yet":   {report{at: lately.at}, `{}`, progress, left},
		"the first pods":              {report{at: lately.at}, `{active: 2}`, progress, 0},
		"an event":                    {lately, `{active: 2}`, func(s *status) { s.Events = []workload.Event{{Reason: "Pulled"}} }, left},
		"readiness":                   {lately, `{active: 2}`, func(s *status) { s.PodsReadyRun = 1 }, left},
		"quota to give back":          {lately, `{active: 1}`, func(s *status) { s.NeededPods = map[string]int32{"main": 1} }, 0},
		"a failure":                   {lately, `{active: 2}`, func(s *status) { s.LastFailure = &workload.PodFailure{Pod: "a"} }, 0},
		"trouble":                     {lately, `{active: 2}`, func(s *status) { s.Message = "the job lacks pods" }, 0},
		"an answer to the hub":        {lately, `{active: 2}`, func(s *status) { s.ObservedGeneration++ }, 0},
		"the end":                     {lately, complete, func(s *status) { s.Phase, s.Outcome = workload.PhaseStopping, workload.OutcomeSucceeded }, 0},
	} {
		s := &snapshot{now: now, memory: memory{lastReport: c.last}}
		for _, change := range []edit{of(kinds.Job()), running, withStatus(c.jobStatus)} {
			change(s)
		}
		s.assignment.Status = s.status
		next := s.status
		c.change(&next)
		if got := s.delayOf(next); got != c.want {
			t.Errorf("%s waits for %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyANewStatusSparesAStartTheConflict(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*unstructured.Unstructured)
		want   bool
	}{
		"a status":      {func(job *unstructured.Unstructured) { job.Object["status"] = fieldsOf(complete) }, true},
		"a spec":        {func(job *unstructured.Unstructured) { job.SetGeneration(2) }, false},
		"a stop's mark": {func(job *unstructured.Unstructured) { job.SetAnnotations(map[string]string{"generation": "2"}) }, false},
		"a label":       {func(job *unstructured.Unstructured) { job.SetLabels(map[string]string{"owner": "other"}) }, false},
		"a deletion":    {func(job *unstructured.Unstructured) { job.SetDeletionTimestamp(&metav1.Time{Time: now}) }, false},
	} {
		created := &unstructured.Unstructured{Object: fieldsOf(manifests[kinds.Job()])}
		cached := created.DeepCopy()
		c.change(cached)
		if got := differOnlyInStatus(created, cached); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}

// podless is a cluster that has a job, and none of its pods.
type podless struct {
	Cluster
	job *unstructured.Unstructured
}

func (p podless) Cached(schema.GroupVersionResource, string, string) *unstructured.Unstructured {
	return p.job
}

func (podless) CachedPods(context.Context, string, string) ([]corev1.Pod, error) { return nil, nil }

func TestReadinessThatWaitedToBeReportedOutlastsThePods(t *testing.T) {
	s := &snapshot{now: now, owner: owner, memory: memory{lastReport: report{at: now, hadBegun: true}}}
	for _, change := range []edit{of(kinds.Job()), running} {
		change(s)
	}
	s.status.ObservedGeneration = s.assignment.Generation
	s.assignment.Status = s.status
	// Its Store has no client, so a report that does not wait would panic.
	c := &Controller{
		Owner: owner, Cluster: podless{job: s.job}, Assignments: assignment.NewStore(nil, ""), Clock: clock.RealClock{},
		Undelivered: func(*workload.Assignment, string) string { return "" },
		Queue:       controller.New(controller.Options[string]{Name: "readiness"}),
	}
	ready, r := plan{status: s.status, memory: s.memory}, &record{}
	ready.status.PodsReadyRun = 1
	if err := c.finish(t.Context(), s, ready, r); err != nil {
		t.Fatal(err)
	}

	next, err := c.gather(t.Context(), s.kind, s.assignment, r)
	if err != nil || next.status.PodsReadyRun != 1 {
		t.Errorf("the next reconcile begins with podsReadyRun %d, and %v; want 1", next.status.PodsReadyRun, err)
	}
}
