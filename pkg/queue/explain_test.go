package queue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

func TestWhyAJobCanNeverRun(t *testing.T) {
	four := qt.Quota("x", "cpu=4")
	tainted := qt.Flavor("x", "")
	tainted.Spec.NodeTaints = []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}
	for name, tc := range map[string]struct {
		config          queue.Config
		sets            []queue.PodSet
		reason, message string
	}{
		"no queue": {reason: queue.ReasonQueueInactive,
			message: "ClusterQueue q does not exist; ask the provider for it, or use another queue."},
		"no selector": {config: qt.Config(qt.Queue("q", four, qt.Namespaces(""))),
			message: "ClusterQueue q admits nobody, because it has no namespaceSelector; the provider can set it to {} to admit all."},
		"other namespace": {config: qt.Config(qt.Queue("q", four, qt.Namespaces("team=b"))),
			message: "ClusterQueue q admits only namespaces with the labels team=b; label the namespace, or use another queue."},
		"uncovered": {config: qt.Config(qt.Queue("q", four)), sets: []queue.PodSet{qt.Pods(1, "gpu=1 memory=1")},
			message: "ClusterQueue q has no quota for memory; drop the request, or ask the provider to cover it."},
		"too large or tainted": {config: qt.Config(tainted, qt.Queue("q", four, qt.Quota("y", "cpu=500m"))), sets: []queue.PodSet{qt.Pods(2, "cpu=1")},
			message: "ClusterQueue q can never admit this job: flavor x has the taint spot:NoSchedule, which the pods do not tolerate; " +
				"flavor y allows at most 500m cpu, and the job needs 2. Change the job, or use another queue."},
		"too large together": {config: qt.Config(qt.Queue("q", four)), sets: []queue.PodSet{qt.Pods(3, "cpu=1"), qt.Pods(2, "cpu=1")},
			message: "ClusterQueue q has too little quota for all the job's pods together; request less, or ask the provider for more."},
		"product overflows": {config: qt.Config(qt.Queue("q", qt.Quota("x", "memory=1e99"))), sets: []queue.PodSet{qt.Pods(1<<24, "memory=1Ti")},
			message: "ClusterQueue q can never admit this job: flavor x allows at most 1Ei memory, and the job needs more than can be counted. Change the job, or use another queue."},
		"no nodes of the flavor": {config: qt.Config(qt.Flavor("x", "gpu=a100"), qt.Queue("q", four)), sets: []queue.PodSet{qt.Pods(1, "cpu=1")}, reason: queue.ReasonNoTarget,
			message: "No cluster fits with flavor x: east has no node that matches gpu=a100."},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, tc.config, roomy())
			h.expect("", qt.Job("a", "q", 0, tc.sets...))
			if tc.reason == "" {
				tc.reason = queue.ReasonInadmissible
			}
			h.expectWhy("a", tc.reason, tc.message)
		})
	}
}

// backlog returns a hub in which job 0 uses all the quota, and the others wait.
func backlog(t *testing.T, jobs int, options ...qt.Option) hub {
	h := newHub(t, qt.Config(qt.Queue("team-a", append(options, qt.Quota("a100", "gpu=16"))...)), roomy())
	for i := range jobs {
		h.Add(pod(fmt.Sprint(i), "team-a", 0, "gpu=14"))
	}
	h.expect("0@east")
	return h
}

func TestWhyAJobWaits(t *testing.T) {
	h := backlog(t, 30)
	h.expectWhy("1", queue.ReasonQuota, "ClusterQueue team-a needs 12 more nvidia.com/gpu in flavor a100.")
	h.expectWhy("2", queue.ReasonQuota, "ClusterQueue team-a needs 12 more nvidia.com/gpu in flavor a100; 1 job is ahead.")
	h.expectWhy("4", queue.ReasonQuota, "ClusterQueue team-a needs 12 more nvidia.com/gpu in flavor a100; 3 jobs are ahead.")
	h.expectWhy("5", queue.ReasonQuota, "ClusterQueue team-a needs more quota in flavor a100; more than 3 jobs are ahead.")
	h.expectWhy("21", queue.ReasonBehind, "ClusterQueue team-a has no quota or room for this job yet; many jobs are ahead.")
	if wait, known := h.Why("0"); known {
		t.Errorf("a running job waits: %+v", wait)
	}

	h = backlog(t, 3, qt.Strict)
	h.expectWhy("2", queue.ReasonBehind, "ClusterQueue team-a admits jobs strictly in order; 1 job is ahead.")
}

func TestWhyAJobYieldsToAStrictQueue(t *testing.T) {
	h := newHub(t, qt.Config(qt.Queue("p", qt.In("c"), qt.Quota("x", "cpu=2")), qt.Queue("q", qt.In("c"), qt.Quota("x", "cpu=4"), qt.Strict)), roomy())
	h.expect("a@east", pod("a", "p", 0, "cpu=3"))
	h.expect("", pod("head", "q", 0, "cpu=4"), pod("b", "p", 0, "cpu=1"))
	h.expectWhy("b", queue.ReasonQuota, "ClusterQueue p needs quota that its cohort keeps for a job that goes first.")
	h.Finish("head")
	h.expect("b@east")
}

func TestOneAdmissionChangesFewExplanations(t *testing.T) {
	h := backlog(t, 5000)
	h.Finish("0")
	result := h.expect("1@east")
	if diff := cmp.Diff([]string{"2", "21", "3", "4", "5"}, result.Explained); diff != "" {
		t.Errorf("Explained (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]string{"team-a"}, result.Queues); diff != "" {
		t.Errorf("Queues (-want +got):\n%s", diff)
	}

	// Now the quota is there, and the room is not.
	full := roomy()
	full.Capacity.NodeGroups[0].Nodes[0].Free = nil
	h.SetTarget(full)
	h.Finish("1")
	if explained := h.expect("").Explained; len(explained) != 20 {
		t.Errorf("%d explanations changed, want the first 20", len(explained))
	}
	h.expectWhy("21", queue.ReasonRoom, "ClusterQueue team-a has the quota. No cluster has room now: east is too full; more than 3 jobs are ahead.")
}

func TestLargeFleetGivesAShortMessage(t *testing.T) {
	var targets []queue.Target
	for i := range 100 {
		targets = append(targets, queue.Target{Name: fmt.Sprint(i), Unavailable: "is cordoned"})
	}
	h := newHub(t, queue.Config{}, targets...)
	h.expect("", pod("a", "", 0, ""))
	if wait, _ := h.Why("a"); !strings.HasSuffix(wait.Message, "is cordoned; 93 more are not shown.") {
		t.Errorf("got %q", wait.Message)
	}
}
