package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

const rackLabel = "example.com/rack"

// The subtests take turns on four nodes of two GPUs each, in two racks.
func TestTimeAndPlace(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, sandbox.ClusterOptions{Name: "racks", JobSet: true, Nodes: sandbox.Nodes{Count: 4, Resources: harness.Resources("nvidia.com/gpu=2")}})
	admin := harness.As(cluster.Admin)
	var nodes corev1.NodeList
	admin.List(t, &nodes)
	for i := range nodes.Items {
		node := &nodes.Items[i]
		admin.Edit(t, node, func() { node.Labels[rackLabel] = fmt.Sprint("rack-", i%2) })
	}
	compute := harness.NewCompute(t)
	compute.Join(t, cluster)
	base := compute.Self(t)
	team := func(t *testing.T, edits ...func(*kueue.ClusterQueue)) *harness.Tenant {
		return base.NewNamespace(t).WithQueue(t, "cpu=4,nvidia.com/gpu=8", edits...)
	}

	t.Run("a two-node job starts amid a stream of one-GPU jobs", func(t *testing.T) {
		checkLargeJobStarts(t, team(t), team(t, func(queue *kueue.ClusterQueue) {
			metav1.SetMetaDataAnnotation(&queue.ObjectMeta, workload.ReserveAfterAnnotation, "2s")
		}))
	})
	t.Run("a JobSet lands in one rack", func(t *testing.T) {
		flavor := &kueue.ResourceFlavor{ObjectMeta: named("racked"), Spec: kueue.ResourceFlavorSpec{
			NodeLabels: map[string]string{corev1.LabelOSStable: "linux"}, TopologyName: new(kueue.TopologyReference("racks")),
		}}
		compute.Create(t, flavor)
		compute.WaitFor(t, flavor, "miss its Topology", func() bool {
			return strings.Contains(flavor.Annotations[workload.ProblemAnnotation], "no Topology racks")
		})
		compute.Create(t, &kueue.Topology{ObjectMeta: named("racks"), Spec: kueue.TopologySpec{Levels: []kueue.TopologyLevel{{NodeLabel: rackLabel}, {NodeLabel: corev1.LabelHostname}}}})
		compute.WaitFor(t, flavor, "have no problem", func() bool { return flavor.Annotations[workload.ProblemAnnotation] == "" })
		checkOneRack(t, team(t, func(queue *kueue.ClusterQueue) { queue.Spec.ResourceGroups[0].Flavors[0].Name = "racked" }), nodes.Items)
	})
	t.Run("a planned drain admits what ends in time", func(t *testing.T) { checkPlannedDrain(t, team(t), cluster.Name) })
}

func limitedTo(limit time.Duration) harness.Option {
	return harness.Label(kinds.MaxExecTimeLabel, fmt.Sprint(limit.Seconds()))
}

// Each small job that ends has a successor waiting, and the cluster's scheduler would put that on the emptiest node.
func checkLargeJobStarts(t *testing.T, streaming, patient *harness.Tenant) {
	var stream []*batchv1.Job
	submitSmall := func() *batchv1.Job {
		job := harness.Job(fmt.Sprint("small-", len(stream)), harness.Requests("nvidia.com/gpu=1"), harness.UntilFinished, limitedTo(time.Hour))
		streaming.Create(t, job)
		stream = append(stream, job)
		return job
	}
	for range 8 {
		submitSmall()
	}
	onNode := map[string][]*batchv1.Job{}
	for _, job := range stream {
		node := streaming.WaitForRunningPods(t, job, 1)[0].Spec.NodeName
		onNode[node] = append(onNode[node], job)
	}

	large := harness.Job("large", harness.Pods(2), harness.Requests("nvidia.com/gpu=2"), harness.UntilFinished)
	patient.Create(t, large)
	patient.WaitUntilPending(t, large, "It has a reservation on racks")
	waitForRow(t, patient.Session, "list", "job/large", "InsufficientRoom", "<=")
	harness.RequireMentions(t, patient.Plugin(t, "explain", "job/large"), "(a bound)")

	// One job ends on each node, which leaves half the GPUs free and no node empty.
	successors := []*batchv1.Job{submitSmall(), submitSmall(), submitSmall(), submitSmall()}
	for _, jobs := range onNode {
		streaming.Finish(t, jobs[0])
	}
	streaming.WaitForRunningPods(t, successors[0], 1)
	streaming.WaitForRunningPods(t, successors[1], 1)
	if message := streaming.WaitUntilPending(t, successors[2], "is reserved for another job"); strings.Contains(message, "large") {
		t.Errorf("the other team is told: %s", message)
	}
	brief := harness.Job("brief", harness.Requests("nvidia.com/gpu=1"), limitedTo(5*time.Minute))
	streaming.Create(t, brief)
	streaming.WaitForCondition(t, brief, "Complete")
	requireNotPlaced(t, streaming, successors[2])

	for _, jobs := range onNode {
		streaming.Finish(t, jobs[1])
	}
	patient.WaitForRunningPods(t, large, 2)
	patient.Delete(t, large)
	for _, job := range successors {
		streaming.Delete(t, job)
		streaming.WaitForNoPods(t, job)
	}
	patient.WaitForNoPods(t, large)
}

func checkOneRack(t *testing.T, tenant *harness.Tenant, nodes []corev1.Node) {
	inOneRack := func(name string) []harness.Option {
		return []harness.Option{
			harness.Requests("nvidia.com/gpu=1"), harness.UntilFinished,
			harness.PodAnnotation(kueue.PodSetRequiredTopologyAnnotation, rackLabel), harness.PodAnnotation(kueue.PodSetGroupName, name),
		}
	}
	racksOf := func(pods []harness.Pod) sets.Set[string] {
		racks := sets.New[string]()
		for _, pod := range pods {
			racks.Insert(nodes[slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName })].Labels[rackLabel])
		}
		return racks
	}
	first, second := harness.JobSet("first", inOneRack("a")...), harness.JobSet("second", inOneRack("b")...)
	tenant.Create(t, first, second)
	firstRacks, secondRacks := racksOf(tenant.WaitForRunningPods(t, first, 3)), racksOf(tenant.WaitForRunningPods(t, second, 3))
	if firstRacks.Len() != 1 || secondRacks.Len() != 1 {
		t.Errorf("the JobSets are in the racks %v and %v", sets.List(firstRacks), sets.List(secondRacks))
	}

	pair := harness.Job("pair", append(inOneRack("c"), harness.Pods(2))...)
	tenant.Create(t, pair)
	waitForRow(t, tenant.Session, "explain job/pair", "racks", "no one "+rackLabel+" has room for 2 pods")
	tenant.Finish(t, first)
	if racks := racksOf(tenant.WaitForRunningPods(t, pair, 2)); !racks.Equal(firstRacks) {
		t.Errorf("the pair is in the racks %v, and only %v had room", sets.List(racks), sets.List(firstRacks))
	}
	tenant.Delete(t, second, pair)
	tenant.WaitForNoPods(t, second)
	tenant.WaitForNoPods(t, pair)
}

func checkPlannedDrain(t *testing.T, tenant *harness.Tenant, target string) {
	endless := harness.Job("endless", harness.UntilFinished)
	tenant.Create(t, endless)
	pods := tenant.WaitForRunningPods(t, endless, 1)
	harness.RequireMentions(t, tenant.Compute.Plugin(t, "drain", target, "--at", "1h"), "will be drained at")

	long, short := harness.Job("long", limitedTo(2*time.Hour)), harness.Job("short", limitedTo(10*time.Minute), harness.UntilFinished)
	tenant.Create(t, short)
	tenant.WaitForRunningPods(t, short, 1)
	tenant.Create(t, long)
	tenant.WaitUntilPending(t, long, target+" is drained at")
	preview := cellsOf(tenant.Compute.Plugin(t, "drain", target, "--at", "30m", "--dry-run"))
	harness.RequireMentions(t, preview, "job/endless would be stopped", "job/short ends by")
	requireSamePods(t, tenant, endless, pods)

	tenant.Compute.Plugin(t, "uncordon", target)
	tenant.WaitForCondition(t, long, "Complete")
}
