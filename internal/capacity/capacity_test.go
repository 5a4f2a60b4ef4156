package capacity_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

func node(name, allocatable, labels string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: qt.Labels(labels + " " + corev1.LabelHostname + "=" + name)},
		Status: corev1.NodeStatus{
			Allocatable: qt.Resources(allocatable),
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func TestSummarize(t *testing.T) {
	const small = "cpu=4 memory=16Gi pods=10 hugepages-1Gi=0"
	cordoned, unready, tainted := node("cordoned", small, "pool=a"), node("unready", small, "pool=a"), node("t", "cpu=1", "pool=b")
	cordoned.Spec.Unschedulable = true
	unready.Status.Conditions[0].Status = corev1.ConditionUnknown
	tainted.Spec.Taints = []corev1.Taint{
		{Key: "soft", Effect: corev1.TaintEffectPreferNoSchedule},
		{Key: "hard", Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.Unix(1, 0))},
	}
	nodes := []*corev1.Node{node("a", small, "pool=a"), node("b", small, "pool=a"), node("c", "cpu=4 memory=16380Mi pods=10 hugepages-1Gi=0", "pool=a"), node("d", small, "pool=a"), cordoned, unready, tainted}
	ours := func(node string) capacity.Pod {
		return capacity.Pod{Node: node, Requests: qt.Resources("cpu=1"), Assignment: "job", PodSet: "main"}
	}
	pods := []capacity.Pod{ours("c"), ours("c"), ours("cordoned"), ours(""), {Node: "c", Requests: qt.Resources("memory=16Gi gpu=1")}, {Node: "t", Requests: qt.Resources("cpu=1")}}

	want := v1alpha1.Capacity{
		NodeGroups: []v1alpha1.NodeGroup{{
			Labels:        qt.Labels("pool=a"),
			PerNodeLabels: map[string]string{corev1.LabelHostname: "c,a,b,d"},
			Allocatable:   qt.Resources("cpu=4 memory=16Gi pods=10"),
			Nodes:         []v1alpha1.FreeNodes{{Count: 1, Free: qt.Resources("cpu=2 pods=7")}, {Count: 3, Free: qt.Resources("cpu=4 memory=16Gi pods=10")}},
		}, {
			Labels:        qt.Labels("pool=b"),
			PerNodeLabels: map[string]string{corev1.LabelHostname: "t"},
			Taints:        []corev1.Taint{{Key: "hard", Effect: corev1.TaintEffectNoExecute}},
			Allocatable:   qt.Resources("cpu=1"),
			Nodes:         []v1alpha1.FreeNodes{{Count: 1}},
		}},
		Placements: []v1alpha1.Placement{{Assignment: "job", PodSet: "main", Nodes: []int32{v1alpha1.UnreportedNode, 0, 0}}},
	}
	if diff := cmp.Diff(want, capacity.Summarize(nodes, pods)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if cpu := nodes[2].Status.Allocatable.Cpu(); cpu.Value() != 4 {
		t.Errorf("Summarize changed a node: it has %s CPUs", cpu)
	}
}

// cloud returns 1,000 nodes with labels such as a cloud gives them: 40 that depend on the pool, a zone, a
// rack, an instance ID, and three long ones that differ on every node.
func cloud() []*corev1.Node {
	var nodes []*corev1.Node
	for i := range 1000 {
		labels := fmt.Sprintf("zone=zone-%d rack=rack-%d instance=i-%017d", i%3, i/10, i)
		for k := range 40 {
			labels += fmt.Sprintf(" cloud.example.com/property-%d=value-of-pool-%d", k, i%4)
		}
		for k := range 3 {
			labels += fmt.Sprintf(" serial-%d=%060d", k, i)
		}
		nodes = append(nodes, node(fmt.Sprintf("ip-10-0-%d-%d.region.compute.internal", i/256, i%256), fmt.Sprintf("cpu=64 memory=%dKi pods=110", 263921664+i), labels))
	}
	return nodes
}

func TestReportOfALargeCluster(t *testing.T) {
	nodes, r := cloud(), qt.NewRandom(1)
	var pods []capacity.Pod
	for i := range 10_000 {
		requests := qt.Resources(fmt.Sprintf("cpu=%dm memory=%d%s", r.IntN(2000), r.IntN(4000), qt.Pick(r, "M", "Mi")))
		pods = append(pods, capacity.Pod{Node: qt.Pick(r, nodes...).Name, Requests: requests, Assignment: fmt.Sprintf("job-%020d", i/10), PodSet: "main"})
	}
	report := capacity.Summarize(nodes, pods)
	encoded, _ := json.Marshal(report)
	t.Logf("%d groups, %d KiB", len(report.NodeGroups), len(encoded)>>10)
	if len(report.NodeGroups) != 12 || len(encoded) > 400<<10 {
		t.Error("want a group for each pool and zone, and at most 400 KiB")
	}
	perNode := slices.Sorted(maps.Keys(report.NodeGroups[0].PerNodeLabels))
	if diff := cmp.Diff([][]string{{"instance", corev1.LabelHostname, "rack", "serial-0"}, {"serial-1", "serial-2"}}, [][]string{perNode, report.OmittedLabels}); diff != "" {
		t.Errorf("per-node and omitted labels (-want +got):\n%s", diff)
	}

	slices.Reverse(nodes)
	slices.Reverse(pods)
	if again, _ := json.Marshal(capacity.Summarize(nodes, pods)); !slices.Equal(encoded, again) {
		t.Error("the report depends on the order of the nodes and pods")
	}
}

func TestPlacementReadsPerNodeLabels(t *testing.T) {
	nodes := cloud()
	busy := nodes[777]
	report := capacity.Summarize(nodes, []capacity.Pod{{Node: busy.Name, Requests: qt.Resources("cpu=60")}})
	for name, tc := range map[string]struct {
		set  queue.PodSet
		fits bool
	}{
		"what is left of a host": {queue.PodSet{Count: 4, NodeSelector: map[string]string{corev1.LabelHostname: busy.Name}}, true},
		"more than that":         {queue.PodSet{Count: 5, NodeSelector: map[string]string{corev1.LabelHostname: busy.Name}}, false},
		"every host":             {queue.PodSet{Count: 1000, Spread: queue.Spread{OnePodPer: corev1.LabelHostname}}, true},
		"a whole rack":           {queue.PodSet{Count: 640, Spread: queue.Spread{ColocateOn: "rack"}}, true},
		"more than a rack":       {queue.PodSet{Count: 641, Spread: queue.Spread{ColocateOn: "rack"}}, false},
	} {
		hub := qt.NewHub(queue.Options{}, queue.Config{}, queue.Target{Name: "east", Capacity: &report})
		tc.set.Requests = qt.Resources("cpu=1")
		hub.Add(qt.Job("job", "", 0, tc.set))
		if fits := len(hub.Decide().Admitted) == 1; fits != tc.fits {
			t.Errorf("%s: fits is %t, want %t", name, fits, tc.fits)
		}
	}
}
