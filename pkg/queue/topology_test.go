package queue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

// How pods are packed into the domains of one cluster is compared with Kueue, in test/differential.

// racks has a rack of each size, in nodes of one GPU.
func racks(name string, sizes ...int32) queue.Target {
	var groups []v1alpha1.NodeGroup
	for i, size := range sizes {
		groups = append(groups, qt.Nodes(size, "gpu=1", fmt.Sprint("rack=", i)))
	}
	return qt.Target(name, groups...)
}

func withRacks(queues ...any) queue.Config {
	return qt.Config(append(queues, qt.FlavorIn("racks", "x", ""), qt.Topology("racks", "rack", corev1.LabelHostname))...)
}

func inRack(id, clusterQueue string, pods int32, isRequired bool) queue.Job {
	job := gpus(id, clusterQueue, pods, 1, 0)
	job.PodSets[0].Topology = queue.Topology{Level: "rack", IsRequired: isRequired}
	return job
}

func TestTheClusterIsChosenByItsDomains(t *testing.T) {
	h := newHub(t, withRacks(gpuQueue("q", 99)), racks("east", 2, 2, 2), racks("north", 9), racks("west", 1, 4))
	h.expect("tight@west", inRack("tight", "q", 3, true))
	want := &v1alpha1.Steering{
		Domain: map[string]string{"rack": "1"},
		Prefer: &corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: "In", Values: []string{"node-rack-1-0", "node-rack-1-1", "node-rack-1-2"}},
	}
	if diff := cmp.Diff(want, h.Steered["tight"].Of("set0")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	h.expect("whole@north spread@east", inRack("whole", "q", 5, false), inRack("spread", "q", 5, false))
	if domain := h.Steered["spread"].Of("set0").Domain; domain != nil {
		t.Errorf("pods in several racks must stay in %v", domain)
	}
	h.expect("", inRack("huge", "q", 10, true))
	if wait, _ := h.Why("huge"); !strings.Contains(wait.Message, "north has too few suitable nodes for 10 pods within one rack") {
		t.Errorf("the job that fits no rack is told %+v", wait)
	}
}

// The borrower must give up two jobs. Its newest two are in the rack that a job of the owner's keeps from being emptied.
func TestReclamationFreesAWholeDomain(t *testing.T) {
	h := newHub(t, withRacks(gpuQueue("owner", 4, qt.In("c"), reclaims), gpuQueue("borrower", 2, qt.In("c"))), racks("east", 3, 3))
	pinned := func(id, clusterQueue, rack string) queue.Job {
		job := inRack(id, clusterQueue, 1, true)
		job.PodSets[0].NodeSelector = map[string]string{"rack": rack}
		return job
	}
	for _, job := range []queue.Job{pinned("a", "borrower", "0"), pinned("b", "borrower", "0"), pinned("own", "owner", "1"), pinned("c", "borrower", "1"), pinned("d", "borrower", "1")} {
		h.expect(job.ID+"@east", job)
	}
	h.expect("-b -a", inRack("large", "owner", 3, true))
}

func TestTopologyRequestsWithoutATopology(t *testing.T) {
	h := newHub(t, qt.Config(gpuQueue("plain", 9), qt.Queue("lost", qt.Quota("y", "gpu=9")), qt.FlavorIn("absent", "y", "")), racks("east", 3, 2, 3))
	h.expect("unqueued@east", inRack("unqueued", "", 2, true))
	if domain := h.Steered["unqueued"].Of("set0").Domain; domain["rack"] != "1" {
		t.Errorf("the unqueued job must stay in %v", domain)
	}
	h.expect("preferring@east indifferent@east",
		inRack("preferring", "plain", 1, false), gpus("indifferent", "lost", 1, 1, 0), inRack("a", "plain", 1, true), inRack("b", "lost", 1, true))
	const never = "can never admit this job: flavor %s. Change the job, or use another queue."
	h.expectWhy("a", queue.ReasonInadmissible, "ClusterQueue plain "+fmt.Sprintf(never, "x has no topologyName, and the pods ask for a topology"))
	h.expectWhy("b", queue.ReasonInadmissible, "ClusterQueue lost "+fmt.Sprintf(never, "y names the Topology absent, which does not exist"))
}
