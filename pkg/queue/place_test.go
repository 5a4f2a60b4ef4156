package queue_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

func affinity(term corev1.NodeSelectorTerm) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
}

func requirement(key string, operator corev1.NodeSelectorOperator, values ...string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}
}

func TestPlacement(t *testing.T) {
	const host = corev1.LabelHostname
	tainted := qt.Nodes(1, "cpu=64", "pool=big")
	tainted.Taints = []corev1.Taint{{Key: "big", Effect: corev1.TaintEffectNoSchedule}}
	cluster := qt.Target("east", qt.Nodes(2, "cpu=8 gpu=2 pods=10", "zone=a"), qt.Nodes(2, "cpu=8 memory=1Gi pods=10", "zone=b"), tainted)
	cluster.Capacity.OmittedLabels = []string{"serial"}
	with := func(set queue.PodSet, edit func(*queue.PodSet)) queue.PodSet { edit(&set); return set }
	onePer := func(key string) func(*queue.PodSet) { return func(s *queue.PodSet) { s.Spread.OnePodPer = key } }
	within := func(key string) func(*queue.PodSet) { return func(s *queue.PodSet) { s.Spread.ColocateOn = key } }
	selecting := func(labels string) func(*queue.PodSet) {
		return func(s *queue.PodSet) { s.NodeSelector = qt.Labels(labels) }
	}
	requiring := func(term corev1.NodeSelectorTerm) func(*queue.PodSet) {
		return func(s *queue.PodSet) { s.NodeAffinity = affinity(term) }
	}
	type sets = []queue.PodSet

	for name, tc := range map[string]struct {
		sets   sets
		spread queue.Spread
		// obstacle is empty if the job fits.
		obstacle string
	}{
		"every node full":           {sets: sets{qt.Pods(8, "cpu=4")}},
		"no pods":                   {sets: sets{qt.Pods(0, "cpu=999")}},
		"no pod sets":               {},
		"a pod too many":            {sets: sets{qt.Pods(5, "cpu=5")}, obstacle: "has too few suitable nodes for 5 pods"},
		"gpus on different nodes":   {sets: sets{qt.Pods(1, "gpu=4")}, obstacle: "has no suitable node with 4 nvidia.com/gpu"},
		"resources on other nodes":  {sets: sets{qt.Pods(1, "gpu=1 memory=1Gi")}, obstacle: "has no suitable node with all of 1Gi memory, 1 nvidia.com/gpu"},
		"unknown resource":          {sets: sets{qt.Pods(1, "example.com/fpga=1")}, obstacle: "has no suitable node with 1 example.com/fpga"},
		"limit on pods":             {sets: sets{qt.Pods(41, "")}, obstacle: "has too few suitable nodes for 41 pods"},
		"absurd request":            {sets: sets{qt.Pods(1<<31-1, "cpu=1e999999999")}, obstacle: "has no suitable node with that much cpu"},
		"picky set is seated first": {sets: sets{qt.Pods(2, "cpu=8"), qt.Pods(2, "cpu=8 gpu=1")}},
		"large set is seated first": {sets: sets{qt.Pods(4, "cpu=2"), qt.Pods(4, "cpu=6")}},

		"selector":       {sets: sets{with(qt.Pods(2, "cpu=8"), selecting("zone=b"))}},
		"wrong selector": {sets: sets{with(qt.Pods(1, ""), selecting("zone=c"))}, obstacle: "has no node that matches zone=c"},
		"host name":      {sets: sets{with(qt.Pods(1, "cpu=8"), selecting(host+"=node-zone-b-1"))}},
		"one host only":  {sets: sets{with(qt.Pods(2, "cpu=8"), selecting(host+"=node-zone-b-1"))}, obstacle: "has too few suitable nodes for 2 pods"},
		"omitted label":  {sets: sets{with(qt.Pods(1, ""), selecting("serial=1"))}, obstacle: "does not report the node label serial, which has too many values"},
		"affinity":       {sets: sets{with(qt.Pods(3, "cpu=8"), requiring(corev1.NodeSelectorTerm{MatchExpressions: requirement(host, corev1.NodeSelectorOpNotIn, "node-zone-a-0")}))}},
		"node name":      {sets: sets{with(qt.Pods(1, "gpu=1"), requiring(corev1.NodeSelectorTerm{MatchFields: requirement("metadata.name", corev1.NodeSelectorOpIn, "node-zone-b-0")}))}, obstacle: "has no suitable node with 1 nvidia.com/gpu"},
		"bad affinity":   {sets: sets{with(qt.Pods(1, ""), requiring(corev1.NodeSelectorTerm{MatchExpressions: requirement("zone", "Near")}))}, obstacle: "has no node that matches the node affinity"},
		"taint":          {sets: sets{with(qt.Pods(1, ""), selecting("pool=big"))}, obstacle: "has the taint big:NoSchedule, which the pods do not tolerate"},
		"toleration": {sets: sets{with(qt.Pods(1, "cpu=64"), func(s *queue.PodSet) {
			s.Tolerations = []corev1.Toleration{{Key: "big", Operator: corev1.TolerationOpExists}}
		})}},

		"four pods on four nodes":  {sets: sets{with(qt.Pods(4, ""), onePer(host))}},
		"five pods on four nodes":  {sets: sets{with(qt.Pods(5, ""), onePer(host))}, obstacle: "has too few suitable nodes for 5 pods with one pod per " + host},
		"three pods in two zones":  {sets: sets{with(qt.Pods(3, ""), onePer("zone"))}, obstacle: "has too few suitable nodes for 3 pods with one pod per zone"},
		"no such topology":         {sets: sets{with(qt.Pods(1, ""), onePer("rack"))}, obstacle: "has no suitable node with the label rack"},
		"each set apart":           {sets: sets{with(qt.Pods(3, ""), onePer(host)), with(qt.Pods(3, ""), onePer(host))}},
		"all sets apart":           {sets: sets{qt.Pods(3, ""), qt.Pods(2, "")}, spread: queue.Spread{OnePodPer: host}, obstacle: "has too few suitable nodes for 5 pods with one pod per " + host},
		"together in second zone":  {sets: sets{with(qt.Pods(2, "memory=1Gi"), within("zone"))}},
		"too many for one zone":    {sets: sets{with(qt.Pods(3, "cpu=8"), within("zone"))}, obstacle: "has too few suitable nodes for 3 pods within one zone"},
		"each set in its own zone": {sets: sets{with(qt.Pods(1, "gpu=1"), within("zone")), with(qt.Pods(1, "memory=1"), within("zone"))}},
		"all sets in one zone":     {sets: sets{qt.Pods(1, "gpu=1"), qt.Pods(1, "memory=1")}, spread: queue.Spread{ColocateOn: "zone"}, obstacle: "has too few suitable nodes for 2 pods within one zone"},
		"apart within one zone":    {sets: sets{qt.Pods(2, "")}, spread: queue.Spread{OnePodPer: host, ColocateOn: "zone"}},
		"hosts within one zone":    {sets: sets{with(qt.Pods(2, "cpu=4"), within(host)), with(qt.Pods(2, "cpu=4 memory=1"), within(host))}, spread: queue.Spread{ColocateOn: "zone"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, queue.Config{}, cluster)
			job := qt.Job("a", "", 0, tc.sets...)
			job.Spread = tc.spread
			if tc.obstacle == "" {
				h.expect("a@east", job)
				return
			}
			h.expect("", job)
			h.expectWhy("a", queue.ReasonNoTarget, "No cluster fits: east "+tc.obstacle+".")
		})
	}
}

func TestFreeGPUsOnFourNodesDoNotFitOnePod(t *testing.T) {
	nodes := qt.Nodes(4, "gpu=8", "")
	nodes.Nodes[0].Free = qt.Resources("gpu=2")
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("x", "gpu=32"))), qt.Target("west", nodes))
	h.expect("spread@west", pod("whole", "q", 1, "gpu=8"), qt.Job("spread", "q", 0, qt.Pods(4, "gpu=2")))
	h.expectWhy("whole", queue.ReasonRoom, "ClusterQueue q has the quota. No cluster has room now: west is too full.")
	if status, _ := h.QueueStatus("q"); status.Usage[0].Resources[0].Total.Value() != 8 {
		t.Errorf("a job without room holds quota: %+v", status.Usage)
	}
}

func TestChoiceOfTarget(t *testing.T) {
	h := newHub(t, queue.Config{}, qt.Target("east", qt.Nodes(1, "cpu=4", "")), qt.Target("west", qt.Nodes(1, "cpu=4", "")))
	job := func(id, prefer, avoid string) queue.Job {
		j := pod(id, "", 0, "cpu=1")
		j.Prefer, j.Avoid = prefer, avoid
		return j
	}
	h.expect("a@east b@west", job("a", "", ""), job("b", "", ""))
	h.expect("c@west d@west", job("c", "west", ""), job("d", "west", ""))
	h.expect("e@west f@east", job("e", "", "east"), job("f", "", "east"))
	h.expect("g@east h@east", job("g", "west", ""), job("h", "gone", ""), job("i", "", ""))
	h.expectWhy("i", queue.ReasonRoom, "No cluster has room now: east is too full; west is too full.")
	h.Finish("c")
	h.expect("i@west")
}

func TestTargetsThatAreRuledOut(t *testing.T) {
	nodes := qt.Nodes(1, "cpu=4", "")
	west := qt.Target("west", nodes)
	west.Unavailable = "is cordoned"
	h := newHub(t, queue.Config{}, qt.Target("east", nodes), west, queue.Target{Name: "north"}, qt.Target("unlisted", nodes))
	job := pod("a", "", 0, "cpu=1")
	job.Prefer = "unlisted"
	job.Candidates = []queue.Candidate{{Target: "west"}, {Target: "east", Objection: "does not know spec.successPolicy (Kubernetes 1.29)"}, {Target: "north"}}
	h.expect("", job)
	h.expectWhy("a", queue.ReasonNoTarget, "No cluster fits: east does not know spec.successPolicy (Kubernetes 1.29); north has not reported its capacity yet; west is cordoned.")
	h.SetTarget(qt.Target("west", nodes))
	h.expect("a@west")

	job.ID, job.Candidates = "b", []queue.Candidate{}
	h.expect("", job)
	h.expectWhy("b", queue.ReasonNoTarget, "No cluster fits: there is no SyncTarget to run on; the provider must add one.")
}

func TestFlavorAndTargetAreChosenTogether(t *testing.T) {
	spot := qt.Flavor("spot", "pool=spot")
	spot.Spec.Tolerations = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	spotNodes := qt.Nodes(1, "cpu=4", "pool=spot")
	spotNodes.Taints = []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoExecute}}
	h := newHub(t, qt.Config(qt.Flavor("nowhere", "pool=none"), qt.Flavor("reserved", "pool=reserved"), spot,
		qt.Queue("q", qt.Quota("nowhere", "cpu=99"), qt.Quota("reserved", "cpu=99"), qt.Quota("spot", "cpu=99"))),
		qt.Target("east", qt.Nodes(1, "cpu=4", "pool=reserved")), qt.Target("west", spotNodes))

	h.expect("b@east a@west", pod("a", "q", 0, "cpu=3"), pod("b", "q", 7, "cpu=3"))
	want := &v1alpha1.Admission{ClusterQueue: "q", PodSets: []v1alpha1.PodSetAdmission{{
		Name: "set0", Count: 1, Requests: qt.Resources("cpu=3"), Flavors: map[corev1.ResourceName]string{"cpu": "spot"},
		NodeSelector: spot.Spec.NodeLabels, Tolerations: spot.Spec.Tolerations,
	}}}
	if diff := cmp.Diff(want, h.Running["a"].Admission); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	// Each pod set would fit on a cluster of its own, but a job is placed whole.
	h.expect("", qt.Job("c", "q", 0, qt.Pods(1, "cpu=1"), qt.Pods(1, "cpu=1")))
	h.Finish("a")
	h.expect("c@west")
	h.expectFlavors("c", "spot,spot")
}

func TestManyPodSetsFindTheirFlavors(t *testing.T) {
	h := newHub(t, qt.Config(qt.Flavor("x", "pool=x"), qt.Flavor("y", "pool=y"), qt.Flavor("z", "pool=z"),
		qt.Queue("q", qt.Quota("x", "cpu=99"), qt.Quota("y", "cpu=99"), qt.Quota("z", "cpu=99"))),
		qt.Target("east", qt.Nodes(1, "cpu=2", "pool=x"), qt.Nodes(1, "cpu=2", "pool=y"), qt.Nodes(1, "cpu=12", "pool=z")))
	sets := make([]queue.PodSet, 17)
	for i := range sets {
		sets[i] = qt.Pods(1, "cpu=1")
	}
	h.expect("b@east", qt.Job("a", "q", 0, sets...), qt.Job("b", "q", 0, sets[:12]...))
	h.expectFlavors("b", "x,x,y,y,z,z,z,z,z,z,z,z")
}

func TestDeclaredNodes(t *testing.T) {
	pool := v1alpha1.DeclaredNodes{MaxCount: 3, Labels: qt.Labels("pool=gpu"), Allocatable: qt.Resources("gpu=8")}
	h := newHub(t, queue.Config{}, queue.Target{Name: "cloud", Declared: []v1alpha1.DeclaredNodes{pool}}, qt.Target("rack", qt.Nodes(1, "gpu=8", "")))
	apart := qt.Job("b", "", 0, qt.Pods(2, "gpu=5"))
	apart.Spread.OnePodPer = corev1.LabelHostname
	h.expect("a@rack b@cloud", pod("a", "", 0, "gpu=8"), apart)

	// The pool has grown by two nodes, for b's pods, and can add only one more.
	grown := qt.Nodes(2, "gpu=8", "pool=gpu")
	grown.Nodes[0].Free = qt.Resources("gpu=3")
	cloud := qt.Target("cloud", grown)
	cloud.Declared = []v1alpha1.DeclaredNodes{pool}
	cloud.Capacity.Placements = []v1alpha1.Placement{{Assignment: "b", PodSet: "set0", Nodes: []int32{0, 1}}}
	h.SetTarget(cloud)
	h.expect("c@cloud", pod("c", "", 0, "gpu=8"), pod("d", "", 0, "gpu=8"))
}

// report describes one node of 8 CPUs, and lists pods of the job a on it or, with -1, elsewhere.
func report(free string, nodesOfA ...int32) queue.Target {
	nodes := qt.Nodes(1, "cpu=8", "")
	nodes.Nodes[0].Free = qt.Resources(free)
	target := qt.Target("east", nodes)
	if nodesOfA != nil {
		target.Capacity.Placements = []v1alpha1.Placement{{Assignment: "a", PodSet: "set0", Nodes: nodesOfA}}
	}
	return target
}

func TestRoomFollowsReports(t *testing.T) {
	for name, tc := range map[string]struct {
		// then runs when a, with three pods of 2 CPUs, has been admitted.
		then     func(hub)
		wantFree int
	}{
		"before any report":       {func(hub) {}, 2},
		"report without the pods": {func(h hub) { h.SetTarget(report("cpu=7")) }, 1},
		"report with some pods":   {func(h hub) { h.SetTarget(report("cpu=6", 0)) }, 2},
		"report with all pods":    {func(h hub) { h.SetTarget(report("cpu=2", 0, 0, 0)) }, 2},
		"pods on a cordoned node": {func(h hub) { h.SetTarget(report("cpu=6", -1, -1, 0)) }, 6},
		"pods on no such node":    {func(h hub) { h.SetTarget(report("cpu=8", 7, -9)) }, 2},
		"released":                {func(h hub) { h.SetTarget(report("cpu=1", 0, 0, 0)); h.Finish("a") }, 7},
		"a pod finished":          {func(h hub) { h.SetTarget(report("cpu=2", 0, 0, 0)); h.Shrink("a", 2) }, 4},
		"report from before the release": {func(h hub) {
			h.SetTarget(report("cpu=2", 0, 0, 0))
			h.Finish("a")
			h.SetTarget(report("cpu=1", 0, 0, 0))
		}, 7},
		"released before any report listed it": {func(h hub) { h.Finish("a"); h.SetTarget(report("cpu=2", 0, 0, 0)) }, 2},
		"pods that outlive their release": {func(h hub) {
			h.SetTarget(report("cpu=2", 0, 0, 0))
			h.Finish("a")
			h.SetTarget(report("cpu=1", 0, 0, 0))
			h.SetTarget(report("cpu=2", 0, 0, 0))
		}, 2},
		"admitted pods get freed room first": {func(h hub) {
			h.SetTarget(report("cpu=1"))
			h.Decide()
			h.SetTarget(report("cpu=7"))
		}, 1},
		"target removed and set again": {func(h hub) { h.RemoveTarget("east"); h.SetTarget(report("cpu=8")) }, 2},
		"restart": {func(h hub) {
			h.Engine = queue.New(queue.Options{})
			h.SetTarget(report("cpu=4", 0, 0))
			h.Hold(h.Jobs["a"], h.Running["a"])
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, queue.Config{}, report("cpu=8"))
			h.expect("a@east", qt.Job("a", "", 0, qt.Pods(3, "cpu=2")))
			tc.then(h)
			for _, id := range "012345678" {
				h.Add(pod(string(id), "", 0, "cpu=1"))
			}
			if free := len(h.Decide().Admitted); free != tc.wantFree {
				t.Errorf("%d CPUs are free, want %d", free, tc.wantFree)
			}
		})
	}
}

func TestFreedRoomGoesToTheFirstWaiterOfAnyQueue(t *testing.T) {
	quota := qt.Quota("x", "cpu=99")
	h := newHub(t, qt.Config(qt.Queue("p", quota), qt.Queue("q", quota), qt.Queue("r", quota)), qt.Target("east", qt.Nodes(1, "cpu=1", "")))
	h.expect("a@east", pod("a", "p", 0, "cpu=1"))
	h.expect("", pod("b", "q", 0, "cpu=1"), pod("c", "p", 0, "cpu=1"), pod("d", "r", 1, "cpu=1"), pod("e", "r", 0, "cpu=1"))
	for _, ids := range []string{"ad", "db", "bc", "ce"} {
		h.Finish(ids[:1])
		h.expect(ids[1:] + "@east")
	}
}
