package overview

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

const fleet = `
targets:
- metadata: {name: east, labels: {region: east}}
  spec: {unschedulable: true}
  status:
    kubernetesVersion: v1.34.3
    conditions: [{type: Ready, status: "True"}]
    syncedResources:
    - {group: batch, resource: jobs, state: Accepted}
    - {group: jobset.x-k8s.io, resource: jobsets, state: Pending}
    capacity:
      nodeGroups:
      - allocatable: {cpu: 16, memory: 64Gi, pods: 110, hugepages-1Gi: 0}
        nodes:
        - {count: 3, free: {cpu: 15500m, memory: 64Gi, pods: 109}}
        - {count: 1, free: {pods: 100}}
- metadata: {name: west}
  status:
    conditions: [{type: Ready, status: "False", message: "No\e[2J\theartbeat.\n"}]
queues:
- metadata: {name: team-a}
  spec:
    cohortName: teams
    resourceGroups:
    - flavors:
      - {name: spot, resources: [{name: cpu, nominalQuota: 0}]}
      - {name: reserved, resources: [{name: cpu, nominalQuota: 8}]}
  status:
    conditions: [{type: Active, status: "True"}]
    pendingWorkloads: 5
    admittedWorkloads: 2
    flavorsUsage:
    - {name: reserved, resources: [{name: cpu, total: 12, borrowed: 4}]}
    - {name: spot, resources: [{name: cpu, total: 500m, borrowed: 500m}]}
- metadata: {name: team-b}
  status:
    conditions: [{type: Active, status: "True"}, {type: Open, status: "False", reason: NotGranted}]
`

func render(t *testing.T, style Style) string {
	t.Helper()
	var objects struct {
		Targets []workload.SyncTarget
		Queues  []kueue.ClusterQueue
	}
	if err := yaml.Unmarshal([]byte(fleet), &objects); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := New(objects.Targets, objects.Queues, time.Time{}).Print(&out, style); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestPrint(t *testing.T) {
	const want = `CLUSTER   STATUS           VERSION   NODES   APIS     RESOURCE   FREE    TOTAL   USAGE
east      Ready,Cordoned   v1.34.3   4       jobs     cpu        46.5    64      ████░░░░░░░░░░░░ 27%
                                                      memory     192Gi   256Gi   ████░░░░░░░░░░░░ 25%
west      NotReady         <none>    0       <none>

QUEUE    STATUS       PENDING   ADMITTED   FLAVOR     RESOURCE   USED   QUOTA   USAGE
team-a   Active       5         2          spot       cpu        500m   0       ████████████████ borrowed
                                           reserved   cpu        12     8       ████████████████ 150%
team-b   NotGranted   0         0
`
	if diff := cmp.Diff(want, render(t, Style{Bars: true})); diff != "" {
		t.Error(diff)
	}
}

func TestPrintWide(t *testing.T) {
	wide := render(t, Style{Wide: true})
	for _, want := range []string{"jobs.batch,jobsets.jobset.x-k8s.io(Pending)", "region=east", "pods", "teams", "No [2J heartbeat.\n"} {
		if !strings.Contains(wide, want) {
			t.Errorf("no %q in\n%s", want, wide)
		}
	}
	if strings.ContainsAny(wide, "█░\x1b") {
		t.Errorf("bars or escapes in\n%s", wide)
	}
}

func TestBarIsEmptyOrFullOnlyWhenUsageIs(t *testing.T) {
	for used, want := range map[string]int{"0": 0, "1": 1, "500": barWidth / 2, "999": barWidth - 1, "1000": barWidth, "1E": barWidth} {
		bar := Style{Bars: true}.usage(resource.MustParse(used), resource.MustParse("1000"))
		if got := strings.Count(bar, "█"); got != want || got+strings.Count(bar, "░") != barWidth {
			t.Errorf("%s of 1000 is drawn as %s", used, bar)
		}
	}
}

func TestAmount(t *testing.T) {
	for _, test := range []struct {
		name           corev1.ResourceName
		quantity, want string
	}{
		{"cpu", "250m", "250m"}, {"cpu", "127820m", "127.8"}, {"cpu", "2048", "2048"}, {"memory", "0", "0"},
		{"memory", "263842732Ki", "251.6Gi"}, {"memory", "2G", "1.9Gi"}, {"hugepages-2Mi", "4096Mi", "4Gi"},
	} {
		if got := Amount(test.name, resource.MustParse(test.quantity)); got != test.want {
			t.Errorf("%s of %s is shown as %s, want %s", test.quantity, test.name, got, test.want)
		}
	}
}
