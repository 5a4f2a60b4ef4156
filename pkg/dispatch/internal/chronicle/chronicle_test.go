package chronicle

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

var noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// life plays the hub and the syncer for one job of two pods with a core each, and keeps its story.
type life struct {
	*Chronicle
	clock *clocktesting.FakePassiveClock
	story history.Story
	// a is the Assignment, and heard the version of it that the chronicle has.
	a, heard *workload.Assignment
	// isOldSyncer reports no times, and isUnwatched keeps changes from the chronicle.
	isOldSyncer, isUnwatched bool
}

func newLife() *life {
	l := &life{clock: clocktesting.NewFakePassiveClock(noon)}
	l.a = &workload.Assignment{ObjectMeta: metav1.ObjectMeta{UID: "assignment"}, Spec: workload.AssignmentSpec{
		Source: workload.Source{Workspace: "team", Group: "batch", Resource: "jobs", Kind: "Job", UID: "uid"}, Target: "east", Attempt: 1,
		SourceSpec: &runtime.RawExtension{Raw: []byte(`{"parallelism": 3, "template": {"spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}}}`)},
		Admission: &workload.Admission{ClusterQueue: "all", PodSets: []workload.PodSetAdmission{{
			Name: "main", Count: 2, Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}, Flavors: map[corev1.ResourceName]string{"cpu": "default"},
		}}},
	}}
	l.newLeader()
	return l
}

func (l *life) newLeader() {
	l.Chronicle = New(l.clock, func(entry history.Entry) {
		if entry.ID == protocol.JobID("team", "uid") {
			l.story.Fold(entry, time.Time{})
		}
	})
	l.heard, l.isUnwatched = nil, false
	if l.a.Spec.Run > 0 {
		l.become(l.a)
	}
}

func (l *life) become(next *workload.Assignment) {
	l.a = next
	if !l.isUnwatched {
		l.AssignmentChanged(l.heard, next)
		l.heard = next
	}
}

func (l *life) order(next *workload.Assignment) {
	next.Generation++
	l.become(next)
}

func (l *life) report(change func(*workload.AssignmentStatus)) {
	next := l.a.DeepCopy()
	change(&next.Status)
	if !l.isOldSyncer {
		next.Status = protocol.Timed(l.a.Status, next.Status, l.clock.Now())
	}
	l.become(next)
}

func (l *life) stop(reason, cause string) workload.Stop {
	return workload.Stop{Reason: reason, Cause: cause, Time: metav1.NewTime(l.clock.Now())}
}

// play takes ten seconds for each step.
func (l *life) play(steps string) {
	key := tenant.JobKey{Key: kcp.Key{Workspace: "team"}}
	do := map[string]func(){
		"admit":   func() { l.order(protocol.OrderRun(l.a, "1/hub", l.clock.Now())) },
		"preempt": func() { l.order(protocol.OrderStop(l.a, l.stop(kueue.WorkloadEvictedByPreemption, "InClusterQueue"))) },
		"abandon": func() { l.order(protocol.Abandon(l.a, new(l.stop(standing.ReasonAbandoned, "")))) },
		"remove":  func() { l.order(protocol.OrderRemoval(l.a)) },
		"erase":   func() { l.AssignmentChanged(l.heard, nil) },
		"start": func() {
			l.report(func(s *workload.AssignmentStatus) { protocol.RecordStart(s, l.a.Spec.Run, &metav1.ObjectMeta{}) })
		},
		"shrink": func() { l.report(func(s *workload.AssignmentStatus) { s.NeededPods = map[string]int32{"main": 1} }) },
		"quiet":  func() { l.report(func(s *workload.AssignmentStatus) { s.Phase = workload.PhaseStopped }) },
		"fail": func() {
			l.report(func(s *workload.AssignmentStatus) {
				s.Phase, s.Outcome, s.NeededPods = workload.PhaseStopped, workload.OutcomeFailed, map[string]int32{"main": 0}
				s.ObjectStatus = &runtime.RawExtension{Raw: []byte(`{"conditions": [{"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}]}`)}
			})
		},
		"delete": func() {
			l.StandingChanged(key, nil, nil, func() []*workload.Assignment { return []*workload.Assignment{l.a} })
		},
		"end": func() {
			stopped := &standing.Standing{UID: "uid", Kind: kinds.Job(), Stopped: &queue.Wait{Reason: standing.ReasonStopped}}
			l.StandingChanged(key, &standing.Standing{UID: "uid"}, stopped, nil)
		},
		"unqueued": func() { l.a.Spec.Admission = nil },
		"old":      func() { l.isOldSyncer = true },
		"crash":    func() { l.isUnwatched = true },
		"lead":     l.newLeader,
	}
	for step := range strings.FieldsSeq(steps) {
		do[step]()
		l.clock.SetTime(l.clock.Now().Add(10 * time.Second))
	}
}

func (l *life) tell() string {
	var words []string
	for _, moment := range l.story.Timeline()[1:] {
		words = append(words, strings.TrimSuffix(moment.Action+":"+moment.Cause, ":"))
	}
	var used history.Seconds
	for _, run := range l.story.Runs {
		for _, part := range run.Used {
			used = used.Plus(part.Seconds)
		}
	}
	return strings.ReplaceAll(fmt.Sprintf("%s; %v held, %v lost", strings.Join(words, " "), used.Held, used.Lost), ":QuotaReserved", "")
}

func TestWhatBecomesOfAJob(t *testing.T) {
	for steps, want := range map[string]string{
		"admit start shrink fail":                           "Admitted Started Stopped:Failed Failed:DeadlineExceeded; 30 held, 0 lost",
		"unqueued admit start fail":                         "Admitted:Unqueued Started Stopped:Failed Failed:DeadlineExceeded; 30 held, 0 lost",
		"admit preempt":                                     "Admitted Preempted:InClusterQueue Stopped:InClusterQueue; 0 held, 0 lost",
		"admit start preempt quiet admit start abandon":     "Admitted Started Preempted:InClusterQueue Stopped:InClusterQueue Admitted Started Abandoned:ClusterLost Stopped:ClusterLost; 60 held, 40 lost",
		"admit start delete remove quiet erase":             "Admitted Started Deleted Stopping:Removed Stopped:Removed; 60 held, 0 lost",
		"admit start erase":                                 "Admitted Started Stopped:Removed; 20 held, 0 lost",
		"admit preempt end":                                 "Admitted Preempted:InClusterQueue Stopped:InClusterQueue Failed:StoppedByProvider; 0 held, 0 lost",
		"admit start crash lead fail lead lead":             "Admitted Started Stopped:Failed Failed:DeadlineExceeded; 60 held, 0 lost",
		"admit start crash fail crash crash lead":           "Admitted Started Stopped:Failed Failed:DeadlineExceeded; 40 held, 0 lost",
		"crash admit start fail crash lead":                 "Admitted Started Stopped:Failed Failed:DeadlineExceeded; 20 held, 0 lost",
		"crash admit start preempt quiet crash lead remove": "Admitted Started Preempted:InClusterQueue Stopped:InClusterQueue; 40 held, 40 lost",
		"old admit start fail":                              "Admitted Started Stopped:Failed Failed:DeadlineExceeded; 40 held, 0 lost",
		"old admit start crash fail crash lead":             "Admitted Started Stopped:Failed Failed:DeadlineExceeded; 0 held, 0 lost",
	} {
		l := newLife()
		if l.play(steps); l.tell() != want {
			t.Errorf("%s:\ngot  %s\nwant %s", steps, l.tell(), want)
		}
	}
}

func TestANewLeaderDoesNotBringBackAJobThatTheHistoryHasForgotten(t *testing.T) {
	l := newLife()
	l.play("admit start fail lead")
	standings := map[tenant.JobKey]*standing.Standing{{}: {UID: "uid", Kind: kinds.Job(), Created: noon, Assignment: l.a}}
	for _, entry := range l.Census(standings, []*workload.Assignment{l.a}) {
		if history.Begin(entry, noon.Add(time.Hour)) != nil || history.Begin(entry, noon) == nil {
			t.Errorf("%+v should begin a story only within the retention", entry)
		}
	}
}

func withQuota(cores int64) *kueue.ClusterQueue {
	quota := kueue.ResourceQuota{Name: "cpu", NominalQuota: *resource.NewQuantity(cores, resource.DecimalSI)}
	return &kueue.ClusterQueue{Spec: kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{
		{Flavors: []kueue.FlavorQuotas{{Name: "default", Resources: []kueue.ResourceQuota{quota}}}},
	}}}
}

func TestBorrowingFollowsTheQuota(t *testing.T) {
	l := newLife()
	l.play("admit start")
	for _, cores := range []int64{1, 1, 0, 2} {
		l.updateBorrowing(map[string]scheduler.QueueState{"all": {Object: withQuota(cores)}})
		l.clock.SetTime(l.clock.Now().Add(10 * time.Second))
	}
	l.play("fail")
	if used := l.story.Runs[0].Used[0].Seconds; used != (history.Seconds{Held: 100, Borrowed: 40}) {
		t.Errorf("it has used %+v", used)
	}
}

func TestWhatRunsBorrowAddsUpToWhatTheirQueueDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 500 {
		nominal, entries := random.Int64N(10), make([]history.Entry, random.IntN(30))
		var tenths int64
		for i := range entries {
			held := 1 + random.Int64N(9)
			tenths += held
			entries[i] = history.Entry{ID: fmt.Sprint(i), Run: &history.RunState{
				Admitted: noon.Add(time.Duration(random.IntN(5))),
				Holding:  []history.Amount{{Resource: history.Resource{Flavor: "default", Name: "cpu"}, Held: float64(held) / 10}},
			}}
		}
		var got float64
		for _, holding := range borrow(entries, withQuota(nominal)) {
			got += holding[0].Borrowed
		}
		if want := float64(max(0, tenths-10*nominal)) / 10; math.Abs(got-want) > 1e-9 || want == 0 && got != 0 {
			t.Fatalf("runs of %d tenths under a quota of %d borrow %v", tenths, nominal, got)
		}
	}
}
