package dashboard

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

func TestStretches(t *testing.T) {
	at := func(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }
	on := func(cluster string) history.RunID { return history.RunID{Cluster: cluster} }
	preempted := history.Run{RunID: on("east"), Started: at(10), Ended: at(30), Order: &history.Event{Action: history.ActionPreempted}}
	for name, tc := range map[string]struct {
		job  history.Summary
		want string
	}{
		"waits": {history.Summary{}, "Waiting 0.00%+100.00%"},
		"was preempted, and moved": {
			history.Summary{Runs: []history.Run{preempted, {RunID: on("withdrawn")}, {RunID: on("west"), Started: at(50)}}},
			"Waiting 0.00%+10.00%, Preempted east 10.00%+20.00%, Waiting 30.00%+20.00%, Running west 50.00%+50.00%",
		},
		"has ended": {
			history.Summary{State: "Failed", Ended: at(40), Runs: []history.Run{{RunID: on("east"), Started: at(20), Ended: at(40)}}},
			"Waiting 0.00%+50.00%, Failed east 50.00%+50.00%",
		},
		"ran for an instant, by a clock that is behind": {
			history.Summary{Runs: []history.Run{{RunID: on("east"), Started: at(-5), Ended: at(-4)}}},
			"Stopped east 0.00%+0.40%, Waiting 0.00%+100.00%",
		},
	} {
		tc.job.Created, tc.job.RunCount = noon, len(tc.job.Runs)
		var drawn []string
		for _, s := range stretchesOf(&tc.job, at(100)) {
			drawn = append(drawn, strings.Join(strings.Fields(s.Ending+" "+s.Cluster+" "+s.X+"+"+s.Width), " "))
		}
		expect(t, name, strings.Join(drawn, ", "), tc.want)
	}
}

func describeTree(branches []*branch) string {
	var parts []string
	for _, b := range branches {
		text := b.Name
		for _, bar := range b.Bars() {
			text += fmt.Sprintf(" %s/%s+%s", &bar.Used, &bar.NominalQuota, &bar.Borrowed)
		}
		if b.IsCohort {
			text += " (" + describeTree(b.Children) + ")"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ", ")
}

func TestCohortTree(t *testing.T) {
	queue := func(name, cohort, used, nominal string) overview.Queue {
		usage := overview.Usage{Flavor: "a100", Name: "gpu", Used: resource.MustParse(used), NominalQuota: resource.MustParse(nominal)}
		return overview.Queue{Name: name, Cohort: cohort, Resources: []overview.Usage{usage}}
	}
	cohort := func(name string, parent kueue.CohortReference) kueue.Cohort {
		return kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.CohortSpec{ParentName: parent}}
	}
	company := cohort("company", "")
	company.Spec.ResourceGroups = []kueue.ResourceGroup{{Flavors: []kueue.FlavorQuotas{
		{Name: "a100", Resources: []kueue.ResourceQuota{{Name: "gpu", NominalQuota: resource.MustParse("10")}}},
	}}}
	queues := Queues{
		Queues:  []overview.Queue{queue("alone", "", "1", "2"), queue("a", "research", "4", "4"), queue("b", "research", "5", "2"), queue("c", "unwritten", "0", "1")},
		Cohorts: []kueue.Cohort{company, cohort("research", "company"), cohort("x", "y"), cohort("y", "x"), cohort("z", "y")},
	}
	const want = "company 9/16+0 (research 9/6+3 (a 4/4+0, b 5/2+0)), unwritten 0/1+0 (c 0/1+0), x (), y (z ()), alone 1/2+0"
	expect(t, "the tree", describeTree(treeOf(queues)), want)
	expect(t, "the tree of the same answer again", describeTree(treeOf(queues)), want)
}

func TestNodeMap(t *testing.T) {
	gpus := func(count string) corev1.ResourceList { return corev1.ResourceList{"gpu": resource.MustParse(count)} }
	report := &workload.Capacity{NodeGroups: []workload.NodeGroup{
		{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4")}, Nodes: []workload.FreeNodes{{Count: 7}}},
		{
			Allocatable: gpus("8"), PerNodeLabels: map[string]string{corev1.LabelHostname: "a,b,c,d"},
			Nodes: []workload.FreeNodes{{Count: 1}, {Count: 2, Free: gpus("3")}, {Count: 1, Free: gpus("8")}},
		},
	}}
	summary := func(m nodeMap) string {
		return fmt.Sprintf("%d/%d/%d nodes, %s free, %s scattered, %s on one", m.Empty, m.Partial(), m.Full, &m.Free, &m.Scattered, &m.MostOnOneNode)
	}
	m := mapOf(report, "gpu")
	var tiles []string
	for _, tile := range m.Tiles {
		tiles = append(tiles, tile.Name+" "+tile.Load()+" "+tile.UsedEnd())
	}
	expect(t, "the tiles", strings.Join(tiles, ", "), "d empty 0.00%, b partial 62.50%, c partial 62.50%, a full 100.00%")
	expect(t, "the sums", summary(m), "1/2/1 nodes, 14 free, 6 scattered, 8 on one")
	expect(t, "no report", summary(mapOf(nil, "gpu")), "0/0/0 nodes, 0 free, 0 scattered, 0 on one")

	for name, want := range map[corev1.ResourceName]string{"cpu": "empty", "nvidia.com/gpu": "partial"} {
		all, most := corev1.ResourceList{name: resource.MustParse("16")}, corev1.ResourceList{name: resource.MustParse("15")}
		node := workload.NodeGroup{Allocatable: all, Nodes: []workload.FreeNodes{{Count: 1, Free: most}}}
		expect(t, "15 of 16 "+string(name), mapOf(&workload.Capacity{NodeGroups: []workload.NodeGroup{node}}, name).Tiles[0].Load(), want)
	}

	report.NodeGroups[1].Nodes[1].Count = 4998
	m = mapOf(report, "gpu")
	expect(t, "a large cluster", fmt.Sprint(len(m.Tiles), " for every ", m.NodesPerTile, ": ", summary(m)), "500 for every 10: 1/4998/1 nodes, 15002 free, 14994 scattered, 8 on one")
}

func TestChart(t *testing.T) {
	group := func(queue int, cluster string) accounts.Grouping {
		return accounts.Grouping{Group: map[history.Dimension]string{history.ByQueue: fmt.Sprint("q", queue), history.ByCluster: cluster}}
	}
	var held []accounts.UsageItem
	for queue := range 14 {
		held = append(held, accounts.UsageItem{Grouping: group(queue, "east"), Hours: float64(queue)})
	}
	held = append(held, accounts.UsageItem{Grouping: group(13, "west"), Hours: 7, BorrowedHours: 5})
	waits := []accounts.WaitItem{
		{Grouping: group(13, "east"), Waiting: history.Waiting{Jobs: 3, TotalSeconds: 300}},
		{Grouping: group(13, "west"), Waiting: history.Waiting{Jobs: 1, TotalSeconds: 500}},
		{Grouping: group(0, "east"), Waiting: history.Waiting{Jobs: 1, TotalSeconds: 400}},
	}
	shares := chartOf(history.ByQueue, held, waits).Shares
	describe := func(s share) string {
		return fmt.Sprintf("%s %g, %s to %s; waits %g, %s", s.Name, s.Hours, s.OwnEnd, s.HoursEnd, s.MeanSeconds(), s.WaitEnd)
	}
	expect(t, "the first", describe(shares[0]), "q13 20, 75.00% to 100.00%; waits 200, 50.00%")
	expect(t, "the last", describe(shares[maxBars-1]), "3 others 3, 15.00% to 15.00%; waits 400, 100.00%")
}

func TestMainResource(t *testing.T) {
	for names, want := range map[string]string{"cpu memory nvidia.com/gpu": "nvidia.com/gpu", "cpu google.com/tpu": "google.com/tpu", "memory cpu": "cpu", "memory": "memory", "": ""} {
		expect(t, names, mainResource(strings.Fields(names)), want)
	}
}
