package job

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/dump"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	term  = "2/hub"
	owner = cluster.Owner("target")
)

var now = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

var manifests = map[kinds.Kind]string{
	kinds.Job(): `{apiVersion: batch/v1, kind: Job, spec: {parallelism: 2, template: {spec: {containers: [{name: main}]}}}}`,
	kinds.JobSet(): `{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, spec: {replicatedJobs: [
		{name: main, replicas: 2, template: {spec: {template: {spec: {containers: [{name: main}]}}}}}]}}`,
}

func fieldsOf(document string) map[string]any {
	var fields map[string]any
	utilruntime.Must(yaml.Unmarshal([]byte(document), &fields))
	return fields
}

// ordered returns the Assignment with which the hub orders a job's first run.
func ordered(kind kinds.Kind) *workload.Assignment {
	resource := kind.Resource()
	a := &workload.Assignment{
		ObjectMeta: metav1.ObjectMeta{Name: "job-1", Generation: 1, ResourceVersion: "1"},
		Spec: workload.AssignmentSpec{
			Source: workload.Source{Workspace: "team", Namespace: "default", Name: "job", Group: resource.Group, Version: resource.Version, Resource: resource.Resource},
			State:  workload.StateRunning, Run: 1, Term: term,
		},
	}
	var err error
	a.Spec.Manifest.Raw, err = json.Marshal(fieldsOf(manifests[kind]))
	utilruntime.Must(err)
	return a
}

// edit changes a snapshot, which starts as that of a new Assignment of a Job, with nothing on the cluster.
type edit func(*snapshot)

func of(kind kinds.Kind) edit {
	return func(s *snapshot) {
		s.kind = kind
		s.assignment = ordered(kind)
		s.manifest, _ = manifestOf(kind, s.assignment, s.namespace, owner)
	}
}

func after(taken step) edit { return func(s *snapshot) { s.done |= steps(taken) } }

// staged has the job on the cluster, suspended.
func staged(s *snapshot) {
	s.job = newJob(s)
	s.job.SetUID("on-cluster")
	s.done |= steps(provide | create)
}

func recorded(s *snapshot) {
	staged(s)
	s.done = 0
	s.status = workload.AssignmentStatus{UID: "on-cluster", StartedRun: 1, Phase: workload.PhaseRunning}
}

func running(s *snapshot) {
	recorded(s)
	s.kind.SetSuspended(s.job, false)
	assignment.Follow(s.job, 1)
}

// told is the hub's next write.
func told(state workload.DesiredState) edit {
	return func(s *snapshot) {
		s.assignment.Generation++
		s.assignment.Spec.State = state
		if state == workload.StateRunning {
			s.assignment.Spec.Run++
		}
	}
}

// edited is a write of the hub's that the job has yet to follow.
func edited(s *snapshot) { s.assignment.Generation++ }

// halted is a job that was told to stop, and has been suspended for a while.
func halted(since time.Duration) edit {
	return func(s *snapshot) {
		recorded(s)
		told(workload.StateSuspended)(s)
		assignment.Follow(s.job, 2)
		s.status.Phase = workload.PhaseStopping
		s.memory.haltedAt = now.Add(-since)
	}
}

func inPhase(phase workload.Phase) edit { return func(s *snapshot) { s.status.Phase = phase } }

func withStatus(status string) edit {
	return func(s *snapshot) { s.job.Object["status"] = fieldsOf(status) }
}

func withoutJob(s *snapshot) { s.job = nil }

func deleting(s *snapshot) {
	s.job.SetDeletionTimestamp(&metav1.Time{Time: now})
	s.job.SetFinalizers([]string{"example.com/audit"})
}

func meets(obstacle *cluster.Obstacle) edit { return func(s *snapshot) { s.obstacle = obstacle } }

func pod(phase corev1.PodPhase) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{workload.PodSetLabel: "main"}}, Status: corev1.PodStatus{Phase: phase}}
}

func cached(pods ...corev1.Pod) edit { return func(s *snapshot) { s.cachedPods = pods } }

// remains is what the live reads have found.
func remains(pods []corev1.Pod, children ...string) edit {
	return func(s *snapshot) {
		s.done |= steps(readRemains)
		s.livePods = pods
		for _, child := range children {
			s.children = append(s.children, unstructured.Unstructured{Object: fieldsOf(child)})
		}
	}
}

func onOtherNodes(s *snapshot) {
	tree.Ensure(s.kind.Parts(s.manifest)[0].PodSpec(), "nodeSelector")["pool"] = "spot"
}

var stepNames = map[step]string{
	awaitTerm: "await the term", provide: "provide", create: "create", tryChildren: "try the children", recordStart: "record the start",
	readChildren: "read the children", reset: "reset", resume: "resume", suspend: "suspend", deleteJob: "delete",
	readRemains: "read the remains", deleteRemains: "delete the remains", tryDue: "try what is due", deleteStrays: "delete the strays", fail: "fail",
}

// summarize gives a plan's step or, if it has none, what it reports.
func summarize(p plan) string {
	if p.step != nothing {
		return stepNames[p.step]
	}
	clauses := []string{string(p.status.Phase)}
	if p.status.Outcome != "" {
		clauses = append(clauses, string(p.status.Outcome))
	}
	if refusal := p.status.Refusal; refusal != nil {
		clauses = append(clauses, fmt.Sprint("refuse run ", refusal.Run))
	}
	if p.wakeIn > 0 {
		clauses = append(clauses, fmt.Sprint("wake in ", p.wakeIn))
	}
	return strings.Join(clauses, ", ")
}

type scenario struct {
	name  string
	given []edit
	want  string
	// says, if set, must be somewhere in the plan.
	says string
}

func play(t *testing.T, scenarios []scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			s := &snapshot{now: now, owner: owner, namespace: "team-default", term: term, jobIsNews: true}
			of(kinds.Job())(s)
			for _, change := range c.given {
				change(s)
			}
			before := dump.ForHash(s)
			p := decide(s)
			if got := summarize(p); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if got := dump.OneLine(p); !strings.Contains(got, c.says) {
				t.Errorf("the plan does not say %q:\n%s", c.says, got)
			}
			if dump.ForHash(s) != before {
				t.Error("deciding has changed the snapshot")
			}
		})
	}
}
