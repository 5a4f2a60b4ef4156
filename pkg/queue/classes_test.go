package queue_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

func edited(job queue.Job, edit func(*queue.PodSet)) queue.Job {
	edit(&job.PodSets[0])
	return job
}

func (h hub) expectVerdict(id, want string) {
	h.t.Helper()
	if got := h.Explain(id).Targets[0].Reason; got != want {
		h.t.Errorf("%s: got %q, want %q", id, got, want)
	}
}

func TestARuntimeClassSelectsAndTolerates(t *testing.T) {
	vms := qt.Nodes(1, "cpu=1", "runtime=vm")
	vms.Taints = []corev1.Taint{{Key: "vm", Effect: corev1.TaintEffectNoSchedule}}
	east := qt.Target("east", qt.Nodes(1, "cpu=8", ""), vms)
	east.Classes = &v1alpha1.Classes{Runtime: []v1alpha1.RuntimeClass{
		{Name: "vm", NodeSelector: qt.Labels("runtime=vm"), Tolerations: []corev1.Toleration{{Key: "vm", Operator: corev1.TolerationOpExists}}},
	}}
	inVM := func(set *queue.PodSet) { set.RuntimeClass = "vm" }
	h := newHub(t, queue.Config{}, east)
	h.expect("a@east", edited(pod("a", "", 0, "cpu=1"), inVM), edited(pod("b", "", 0, "cpu=1"), inVM))
	h.expectVerdict("b", "is too full: no cpu is free")
}

func TestQuotaCountsWhatIsChargedAndRoomWhatIsRequested(t *testing.T) {
	cheap := func(set *queue.PodSet) { set.Charged = qt.Resources("cpu=1") }
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("default", "cpu=8"))), qt.Target("east", qt.Nodes(1, "cpu=8 disk=1", "")))
	h.expect("a@east", edited(pod("a", "q", 0, "cpu=1 disk=1"), cheap), edited(pod("b", "q", 0, "cpu=1 disk=1"), cheap))
	h.expectVerdict("b", "is too full: no disk is free")
}

func TestRoomThatTheSchedulerWouldFreeCounts(t *testing.T) {
	full := qt.Nodes(1, "cpu=8 pods=10", "")
	full.Nodes[0].Free = qt.Resources("pods=8")
	full.Nodes[0].Evictable = []v1alpha1.EvictableRoom{{Priority: 0, Room: qt.Resources("cpu=4")}, {Priority: 100, Room: qt.Resources("cpu=2")}}
	east := qt.Target("east", full)
	east.Classes = &v1alpha1.Classes{Priority: []v1alpha1.PriorityClass{{Name: "high", Value: 100}, {Name: "polite", Value: 100, NeverPreempts: true}, {Name: "low", Value: -5}}}
	of := func(id, class, requests string) queue.Job {
		return edited(pod(id, "", 0, requests), func(set *queue.PodSet) { set.PriorityClass = class })
	}
	h := newHub(t, queue.Config{}, east)
	h.expect("", of("polite", "polite", "cpu=1"), of("low", "low", "cpu=1"), of("large", "", "cpu=5"))
	h.expect("plain@east", of("plain", "", "cpu=4"))
	// It could evict the pod of our own job too.
	h.expect("", of("greedy", "high", "cpu=3"))
	h.expect("modest@east", of("modest", "high", "cpu=2"))
}

func TestExclusiveDomainsAreCounted(t *testing.T) {
	ofJobSet := func(id string, pods int32, key string) queue.Job {
		return edited(qt.Job(id, "", 0, qt.Pods(pods, "cpu=1")), func(set *queue.PodSet) {
			set.Exclusion = queue.Exclusion{Applies: true, TopologyKey: key, PodsPerDomain: 2}
		})
	}
	theirs := qt.Nodes(1, "cpu=8", "zone=c")
	theirs.Nodes[0].JobSets = []v1alpha1.JobSetPods{{ExclusiveTopology: "zone"}}
	h := newHub(t, queue.Config{}, qt.Target("east", qt.Nodes(2, "cpu=8", "zone=a"), qt.Nodes(2, "cpu=8", "zone=b"), theirs))

	h.expect("two@east", ofJobSet("two", 4, "zone"))
	h.expect("job@east", ofJobSet("one", 2, "zone"), ofJobSet("plain", 1, ""), pod("job", "", 0, "cpu=1"), ofJobSet("four", 8, "zone"))
	h.expectVerdict("one", "is too full: exclusive placement leaves too few domains to it")
	h.expectVerdict("four", "has too few suitable nodes for 8 pods with a zone for each Job alone")
	h.Finish("two")
	h.expect("one@east plain@east")
}

func TestEachClusterGetsOneVerdict(t *testing.T) {
	scattered := qt.Nodes(4, "gpu=8 pods=10", "model=new")
	scattered.Nodes[0].Free = qt.Resources("gpu=6 pods=9")
	config := qt.Config(qt.Queue("q", qt.Quota("old", "gpu=64"), qt.Quota("new", "gpu=64")), qt.Flavor("old", "model=old"), qt.Flavor("new", "model=new"))
	h := newHub(t, config, qt.Target("east", scattered))
	h.expect("", pod("whole", "q", 0, "gpu=8"), qt.Job("huge", "q", 0, qt.Pods(1, "gpu=9"), qt.Pods(1, "gpu=9")))
	h.expectVerdict("whole", "is too full with flavor new: 24 nvidia.com/gpu free, but at most 6 on one node, and a pod needs 8 nvidia.com/gpu")
	h.expectVerdict("huge", "has no suitable node with 9 nvidia.com/gpu (with flavor new and old)")
}
