package mirror

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

var now = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// edit changes a snapshot, which starts as that of a new, queued job that waits for quota.
type edit func(*snapshot)

func newSnapshot(edits ...edit) *snapshot {
	s := &snapshot{
		key:      tenant.JobKey{Resource: kinds.Job().Resource().GroupResource(), Key: kcp.Key{Name: "job"}},
		now:      now,
		Standing: &standing.Standing{UID: "uid", Kind: kinds.Job(), Queueing: &standing.Queueing{LocalQueue: "default", PodSets: []byte(`[{"name": "main", "count": 2}]`)}},
		why:      &queue.Wait{Reason: "Quota", Message: "It needs more."},
		job:      &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"suspend": true}}},
	}
	for _, change := range edits {
		change(s)
	}
	return s
}

func assigned(state workload.DesiredState, status workload.AssignmentStatus) edit {
	return func(s *snapshot) {
		s.Assignment = &workload.Assignment{Status: status, Spec: workload.AssignmentSpec{
			Target: "east", Attempt: 1, Run: 1, State: state, RunSince: metav1.NewTime(now.Add(-time.Second)),
			Admission: &workload.Admission{ClusterQueue: "all", PodSets: []workload.PodSetAdmission{
				{Name: "main", Count: 2, Flavors: map[corev1.ResourceName]string{"pods": "default"}},
			}},
		}}
		if state != workload.StateRunning {
			s.Assignment.Spec.Stop = &workload.Stop{Reason: kueue.WorkloadEvictedByPreemption, Cause: kueue.InClusterQueueReason, Time: metav1.NewTime(now)}
		}
	}
}

func reporting(phase workload.Phase, outcome workload.Outcome, objectStatus string) workload.AssignmentStatus {
	return workload.AssignmentStatus{StartedRun: 1, Phase: phase, Outcome: outcome, ObjectStatus: &runtime.RawExtension{Raw: []byte(objectStatus)}}
}

// shown carries out the plan on the snapshot, as kcp would.
func shown(s *snapshot) {
	p, _ := decide(s)
	if p.workload.create != nil {
		s.workloads = []*kueue.Workload{p.workload.create}
	}
	if p.workload.status != nil {
		s.workloads[0].Status = *p.workload.status
	}
	maps.Copy(tree.Ensure(s.job.Object, "spec"), p.patch.Spec)
	for name, value := range p.patch.Annotations {
		tree.Ensure(s.job.Object, "metadata", "annotations")[name] = value
	}
	if p.status != nil {
		s.job.Object["status"] = p.status
	}
}

func summarize(p plan) string {
	var clauses []string
	say := func(is bool, format string, args ...any) {
		if is {
			clauses = append(clauses, fmt.Sprintf(format, args...))
		}
	}
	for _, deleted := range p.workload.delete {
		say(true, "delete a Workload as %s", deleted.why)
	}
	say(p.workload.create != nil, "create the Workload")
	say(p.workload.patch.Spec != nil, "patch the Workload")
	for _, condition := range ptr.Deref(p.workload.status, kueue.WorkloadStatus{}).Conditions {
		say(condition.Status == metav1.ConditionTrue, "Workload %s", condition.Type)
	}
	say(p.patch.Spec != nil, "suspend %v", p.patch.Spec["suspend"])
	for _, event := range p.events {
		say(true, "event %s", event.Reason)
	}
	say(p.status != nil, "status")
	for _, condition := range tree.Objects(p.status, "conditions") {
		say(true, "%s %v", condition["type"], condition["reason"])
	}
	say(p.expired, "expire")
	say(p.wakeIn > 0, "wake in %s", p.wakeIn)
	return strings.Join(clauses, ", ")
}

func TestWhatAJobShows(t *testing.T) {
	running := assigned(workload.StateRunning, reporting(workload.PhaseRunning, "", `{"active": 2}`))
	complete := assigned(workload.StateRunning, reporting(workload.PhaseStopped, workload.OutcomeSucceeded,
		`{"conditions": [{"type": "Complete", "status": "True", "reason": "Done", "lastTransitionTime": "2030-01-01T11:59:00Z"}]}`))
	ttl := func(seconds int64) edit {
		return func(s *snapshot) { tree.Object(s.job.Object, "spec")["ttlSecondsAfterFinished"] = seconds }
	}
	ended := func(s *snapshot) { s.Stopped = &queue.Wait{Reason: standing.ReasonStopped} }
	for name, c := range map[string]struct {
		given []edit
		want  string
	}{
		"the engine has yet to speak": {[]edit{func(s *snapshot) { s.why = nil }}, ""},
		"it waits":                    {nil, "create the Workload, event Waiting, status, Suspended Quota"},
		"it shows that already":       {[]edit{shown}, ""},
		"the event was lost":          {[]edit{shown, func(s *snapshot) { s.announced.isOwed = true }}, "event Waiting"},
		"it has an obstacle":          {[]edit{shown, func(s *snapshot) { s.Obstacle = &queue.Wait{Reason: "Missing"} }}, "event Waiting, status, Suspended Missing"},
		"it has just been assigned":   {[]edit{shown, assigned(workload.StateRunning, workload.AssignmentStatus{})}, "Workload Admitted, Workload QuotaReserved, suspend false, wake in 1s"},
		"its start is held up": {
			[]edit{shown, assigned(workload.StateRunning, workload.AssignmentStatus{Message: "a namespace is going"})},
			"Workload Admitted, Workload QuotaReserved, suspend false, status, Suspended Starting",
		},
		"it runs":               {[]edit{shown, running}, "Workload Admitted, Workload QuotaReserved, suspend false, event Started, status"},
		"it shows that too":     {[]edit{running, shown}, "event Started"},
		"its start is old news": {[]edit{running, shown, func(s *snapshot) { s.now = now.Add(time.Hour) }}, ""},
		"its pods are ready": {
			[]edit{running, shown, func(s *snapshot) { s.Assignment.Status.PodsReadyRun = 1 }},
			"Workload Admitted, Workload PodsReady, Workload QuotaReserved, event Started",
		},
		"a pod cannot start": {
			[]edit{running, shown, func(s *snapshot) { s.Assignment.Status.PendingPod = &workload.PendingPod{Reason: "ErrImagePull"} }},
			"event Started, status, Starting ErrImagePull",
		},
		"a pod has failed, after a move": {
			[]edit{running, shown, func(s *snapshot) {
				s.Assignment.Spec.History.PreviousTarget = "west"
				s.Assignment.Status.LastFailure = &workload.PodFailure{Pod: "p", Node: "n", Container: "c", Reason: "OOMKilled", Message: "m", Time: metav1.NewTime(now)}
			}},
			"event Started, event StartedAfresh, event PodFailed",
		},
		"its cluster is silent": {
			[]edit{running, shown, func(s *snapshot) { s.Notice = &queue.Wait{Reason: "Silent"} }},
			"event Started, event Silent, status, InSync Silent",
		},
		"it is being preempted": {
			[]edit{running, shown, assigned(workload.StateSuspended, reporting(workload.PhaseStopping, "", `{}`))},
			"Workload Admitted, Workload Evicted, Workload Preempted, Workload QuotaReserved, suspend true, event Stopped, event Started, status, Suspended Preempted",
		},
		"it has succeeded": {[]edit{running, shown, complete}, "Workload Admitted, Workload Finished, Workload QuotaReserved, event Started, status, Complete Done"},
		"it was deleted on its cluster": {
			[]edit{running, shown, assigned(workload.StateRunning, reporting(workload.PhaseStopped, workload.OutcomeLost, `{"active": 2}`))},
			"Workload Admitted, Workload Finished, Workload QuotaReserved, event Started, status, Failed DeletedOnCluster",
		},
		"the provider has ended it":       {[]edit{shown, ended}, "Workload Finished, suspend false, event StoppedByProvider, status, Failed StoppedByProvider"},
		"its owner erases that":           {[]edit{ended, shown, func(s *snapshot) { delete(s.job.Object, "status") }}, "event StoppedByProvider, status, Failed StoppedByProvider"},
		"its TTL runs out after that":     {[]edit{assigned(workload.StateSuspended, reporting(workload.PhaseStopped, "", `{}`)), ended, shown, ttl(0)}, "event Stopped, event Started, expire"},
		"it is invalid":                   {[]edit{func(s *snapshot) { s.Queueing, s.Invalid = nil, "no image" }}, "status, Failed InvalidJob"},
		"its TTL has yet to run out":      {[]edit{complete, shown, ttl(90)}, "event Started, wake in 30s"},
		"its TTL has run out":             {[]edit{complete, shown, ttl(60)}, "event Started, expire"},
		"it does not show its result yet": {[]edit{running, shown, ttl(0), complete}, "Workload Admitted, Workload Finished, Workload QuotaReserved, event Started, status, Complete Done"},
		"its Assignment was erased":       {[]edit{complete, shown, ttl(0), func(s *snapshot) { s.Assignment = nil }}, "expire"},
		"its priority has changed":        {[]edit{shown, func(s *snapshot) { s.Queueing.Priority, s.Queueing.PriorityClass = 1, "high" }}, "patch the Workload"},
		"it has grown":                    {[]edit{shown, func(s *snapshot) { s.workloads[0].Spec.PodSets[0].Count = 1 }}, "delete a Workload as it is outdated, create the Workload"},
		"its Workload was copied":         {[]edit{shown, func(s *snapshot) { s.workloads = append(s.workloads, &kueue.Workload{}) }}, "delete a Workload as it is a duplicate"},
		"its Workload was disowned":       {[]edit{shown, func(s *snapshot) { s.workloads, s.disowned = nil, &metav1.ObjectMeta{} }}, "delete a Workload as it has lost its owner, create the Workload"},
		"queueing was turned off":         {[]edit{shown, func(s *snapshot) { s.Queueing = nil }}, "delete a Workload as the job is not queued, suspend false"},
	} {
		p, err := decide(newSnapshot(c.given...))
		if got := summarize(p); got != c.want || err != nil {
			t.Errorf("%s: %v\ngot  %s\nwant %s", name, err, got, c.want)
		}
	}
}

func TestWhatADeletedJobShows(t *testing.T) {
	s := newSnapshot(assigned(workload.StateRunning, reporting(workload.PhaseRunning, "", `{"active": 2}`)), shown)
	for _, step := range []struct {
		phase  workload.Phase
		want   string
		active any
	}{
		{workload.PhaseStopping, "status, Suspended Deleted", int64(2)},
		{workload.PhaseStopping, "", int64(2)},
		{workload.PhaseRemoved, "status, Failed Deleted", nil},
		{workload.PhaseRemoved, "", nil},
	} {
		s.Assignment.Spec.State, s.Assignment.Status.Phase = workload.StateRemoved, step.phase
		status, _ := s.viewOfDeleted([]*workload.Assignment{s.Assignment})
		if status != nil {
			s.job.Object["status"] = status
		}
		if got := summarize(plan{status: status}); got != step.want || s.shownStatus()["active"] != step.active {
			t.Errorf("while %s: got %q, and the status %v", step.phase, got, s.shownStatus())
		}
	}
}

func TestOnlyWhatAClusterReportsIsNews(t *testing.T) {
	running := assigned(workload.StateRunning, reporting(workload.PhaseRunning, "", `{"active": 2}`))
	for name, c := range map[string]struct {
		given []edit
		want  bool
	}{
		"a wait":                    {nil, false},
		"a start with no pods yet":  {[]edit{shown, assigned(workload.StateRunning, workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseRunning})}, false},
		"its pods":                  {[]edit{running}, true},
		"pods that are shown":       {[]edit{running, shown}, false},
		"a Workload that is behind": {[]edit{running, shown, func(s *snapshot) { s.workloads = nil }}, false},
		"a stop":                    {[]edit{running, shown, assigned(workload.StateSuspended, reporting(workload.PhaseStopping, "", `{"active": 2}`))}, true},
		"a result":                  {[]edit{running, shown, assigned(workload.StateRunning, reporting(workload.PhaseStopped, workload.OutcomeSucceeded, `{"succeeded": 2}`))}, true},
		"a loss with no status":     {[]edit{assigned(workload.StateRunning, workload.AssignmentStatus{StartedRun: 1, Phase: workload.PhaseStopped, Outcome: workload.OutcomeLost})}, true},
	} {
		if p, err := decide(newSnapshot(c.given...)); err != nil || p.isNews != c.want {
			t.Errorf("%s is news: %t, %v; want %t", name, p.isNews, err, c.want)
		}
	}
}

func TestAWaitThatWasShownAsNewsIsStillAnnounced(t *testing.T) {
	stopped := assigned(workload.StateSuspended, reporting(workload.PhaseStopped, "", `{}`))
	putOff := func(s *snapshot) { s.announced.isOwed = true }
	p, err := decide(newSnapshot(stopped, shown, putOff))
	if got := summarize(p); err != nil || !strings.Contains(got, "event Waiting") {
		t.Errorf("got %q, %v; want the event", got, err)
	}
}

func TestOnlyProgressWaitsForMoreNews(t *testing.T) {
	reports := func(status string) edit {
		return assigned(workload.StateRunning, reporting(workload.PhaseRunning, "", status))
	}
	newsAgo := func(ago time.Duration) edit { return func(s *snapshot) { s.announced.newsAt = now.Add(-ago) } }
	begun := []edit{reports(`{"active": 2}`), shown, newsAgo(time.Second)}
	for name, c := range map[string]struct {
		given []edit
		want  time.Duration
	}{
		"the first pods":    {[]edit{reports(`{"ready": 0}`), shown, newsAgo(time.Second), reports(`{"active": 2}`)}, 0},
		"progress":          {append(begun, reports(`{"active": 2, "ready": 2}`)), progressInterval - time.Second},
		"progress, at last": {append(begun, reports(`{"active": 2, "ready": 2}`), newsAgo(progressInterval)), 0},
		"a new condition":   {append(begun, reports(`{"active": 2, "conditions": [{"type": "FailureTarget", "status": "True"}]}`)), 0},
		"a stop":            {append(begun, assigned(workload.StateSuspended, reporting(workload.PhaseStopping, "", `{"active": 1}`))), 0},
		"a result":          {append(begun, assigned(workload.StateRunning, reporting(workload.PhaseStopped, workload.OutcomeSucceeded, `{"succeeded": 2}`))), 0},
	} {
		if p, err := decide(newSnapshot(c.given...)); err != nil || !p.isNews || p.newsWaits != c.want {
			t.Errorf("%s: got %q, which is news: %t, and waits for %s, %v; want %s", name, summarize(p), p.isNews, p.newsWaits, err, c.want)
		}
	}
}
