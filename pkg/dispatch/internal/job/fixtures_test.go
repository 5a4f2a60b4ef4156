package job

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/dump"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/catalog"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/settings"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
	"github.com/jobferry/jobferry/test/jobcases"
)

const (
	term = "2/this"
	uid  = "uid"
)

var now = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// edit changes a snapshot, which starts as that of a valid, queued Job that waits and fits on east and west.
type edit func(*snapshot)

const plainJob = `
apiVersion: batch/v1
kind: Job
metadata:
  name: job
  namespace: default
  uid: uid
  creationTimestamp: "2030-01-01T11:00:00Z"
  labels: {app: mine}
  annotations: {kcp.io/cluster: team}
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
`

// tenantsJob returns the plain Job with merge patches, in YAML.
func tenantsJob(patches ...string) *unstructured.Unstructured {
	return jobcases.Patched(plainJob, patches...)
}

func target(name string) *fleet.Target {
	return &fleet.Target{
		Offer:  fleet.Offer{Name: name, Namespace: "kcp-syncer-" + name, Labels: map[string]string{"region": name}},
		Health: fleet.Health{EverHeard: true, Ready: true, Joined: true},
	}
}

func newSnapshot(edits ...edit) *snapshot {
	s := &snapshot{
		key:       tenant.JobKey{Resource: kinds.Job().Resource().GroupResource(), Key: kcp.Key{Workspace: "team", Namespace: "default", Name: "job"}},
		entry:     catalog.Entry{Kind: kinds.Job(), HoldsJobs: true},
		kind:      kinds.Job(),
		now:       now,
		options:   Options{Workspace: "compute", Term: term, ManageJobsWithoutQueueName: true},
		memory:    memory{uid: uid},
		sight:     seen,
		request:   readRequest(kinds.Job(), tenantsJob(), nil),
		shard:     "https://shard",
		namespace: &metav1.ObjectMeta{},
		queues: queueFacts{on: true, upgradedAt: now.AddDate(0, 0, -1), priorities: map[string]int32{"high": 7}, route: &settings.Route{
			Workspace: "team", LocalQueue: "default", StopPolicy: kueue.None, Destination: "all", ClusterQueue: &settings.Queue{Name: "all"}, Granted: true,
		}},
		placement: placementFacts{offers: []*fleet.Offer{&target("east").Offer, &target("west").Offer}, schemas: make([]fleet.Schema, 2)},
	}
	for _, change := range edits {
		change(s)
	}
	return s
}

// written is the tenant's writing the job so. It must come after the edits that give the job an attempt.
func written(patches ...string) edit {
	return func(s *snapshot) { s.request = readRequest(s.kind, tenantsJob(patches...), s.current.assignment()) }
}

func unqueued(s *snapshot) { s.queues = queueFacts{} }

// granted has the engine admit the job as it asks now.
func granted(on string) edit {
	return func(s *snapshot) {
		asked := decide(s).wishes.Wait
		s.orders = scheduler.Orders{Asked: asked, Grant: &queue.Admitted{ID: asked.ID, Target: on}}
		s.placement.granted = target(on)
		if asked.ClusterQueue != "" {
			s.orders.Grant.Admission = &workload.Admission{ClusterQueue: asked.ClusterQueue, PodSets: []workload.PodSetAdmission{{Name: "main", Count: 2}}}
		}
	}
}

// starting gives the job the Assignment that the hub would have written a minute ago, on east.
func starting(s *snapshot) {
	granted("east")(s)
	a := decide(s).start.next
	a.UID, a.ResourceVersion, a.Generation = "assignment", "1", 1
	a.Spec.RunSince = metav1.NewTime(now.Add(-time.Minute))
	s.orders, s.placement.granted = scheduler.Orders{}, nil
	s.current = &attempt{Assignment: a, target: target("east")}
	s.attempts = append(s.attempts, s.current)
	s.memory.assigned = true
	s.memory.watch.since = a.Spec.RunSince.Time
}

func active(s *snapshot) {
	starting(s)
	s.current.Status = workload.AssignmentStatus{UID: "on-cluster", StartedRun: 1, Phase: workload.PhaseRunning}
}

// stoppedFor makes it a run that was stopped a second ago, and has no pods.
func stoppedFor(reason string) edit {
	return func(s *snapshot) {
		active(s)
		s.current.Assignment = stopped(s.current.Assignment, workload.Stop{Reason: reason, Message: "It was stopped."}, now.Add(-time.Second))
		s.current.Status.Phase = workload.PhaseStopped
	}
}

func finished(s *snapshot) {
	active(s)
	s.current.Status.Phase, s.current.Status.Outcome = workload.PhaseStopped, workload.OutcomeSucceeded
}

func deleted(s *snapshot) { s.sight, s.request, s.current = gone, nil, nil }

func hadAnAssignment(s *snapshot) { s.memory.assigned = true }

func in(state workload.DesiredState, phase workload.Phase) edit {
	return func(s *snapshot) { s.current.Spec.State, s.current.Status.Phase = state, phase }
}

func silentFor(silence time.Duration) edit {
	return func(s *snapshot) { s.current.target.Ready, s.current.target.Silence = false, silence }
}

func preemptedNow(s *snapshot) {
	s.orders.Preempted = map[string]*queue.Preempted{s.key.ID(uid): {Reason: kueue.InClusterQueueReason, Message: "For another."}}
}

func withWorkload(isActive bool) edit {
	return func(s *snapshot) {
		s.queues.workloads = []*kueue.Workload{{Spec: kueue.WorkloadSpec{Active: &isActive}}}
	}
}

func needing(dependency workload.Dependency, facts dependencyFacts) edit {
	return func(s *snapshot) {
		s.needs.Dependencies = append(s.needs.Dependencies, dependency)
		s.dependencies = append(s.dependencies, facts)
	}
}

// summarize words a plan, with one clause for each thing that it does.
func summarize(p plan) string {
	var clauses []string
	say := func(format string, args ...any) { clauses = append(clauses, fmt.Sprintf(format, args...)) }
	for _, holding := range p.wishes.Hold {
		say("hold %s", holding.Reservation.Target)
	}
	if job := p.wishes.Wait; job != nil {
		say("queue in %q", job.ClusterQueue)
		for _, candidate := range job.Candidates {
			if candidate.Objection != "" {
				say("not %s", candidate.Target)
			}
		}
	}
	for _, a := range p.writes {
		if stop := a.Spec.Stop; stop != nil && a.Spec.State != workload.StateRemoved {
			say("write %s %s", a.Spec.State, stop.Reason)
		} else {
			say("write %s", a.Spec.State)
		}
	}
	for range p.erase {
		say("erase")
	}
	if p.start != nil && p.start.closeFirst != nil {
		say("close %s", p.start.closeFirst.Spec.Target)
	}
	if p.start != nil {
		say("start attempt %d run %d on %s", p.start.next.Spec.Attempt, p.start.next.Spec.Run, p.start.next.Spec.Target)
	}
	for range p.deactivate {
		say("deactivate")
	}
	clauses = append(clauses, summarizeStanding(p)...)
	if !p.wakeAt.IsZero() {
		say("wake in %s", p.wakeAt.Sub(now))
	}
	return strings.Join(clauses, ", ")
}

func summarizeStanding(p plan) (clauses []string) {
	s := p.standing
	switch {
	case p.forget:
		return []string{"forget"}
	case p.isGone:
		return []string{"gone"}
	case s == nil:
		return []string{"unseen"}
	case s.Stopped != nil:
		clauses = append(clauses, "stopped")
	case s.Invalid != "":
		clauses = append(clauses, "invalid")
	case s.Obstacle != nil:
		clauses = append(clauses, "wait for "+s.Obstacle.Reason)
	}
	if s.Notice != nil {
		clauses = append(clauses, "notice "+s.Notice.Reason)
	}
	return clauses
}

type scenario struct {
	name  string
	given []edit
	want  string
	// says, if set, must be in one of the plan's messages.
	says string
}

func play(t *testing.T, scenarios []scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			s := newSnapshot(c.given...)
			before := dump.ForHash(s)
			p := decide(s)
			if got := summarize(p); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if c.says != "" && !strings.Contains(dump.OneLine(p), c.says) {
				t.Errorf("the plan does not say %q:\n%s", c.says, dump.Pretty(p.standing))
			}
			if dump.ForHash(s) != before {
				t.Error("deciding has changed the snapshot")
			}
		})
	}
}
