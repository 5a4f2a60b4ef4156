package kinds

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDue(t *testing.T) {
	const (
		job     = "spec: {parallelism: 2, completions: 2, template: {spec: {}}}\n"
		started = `status: {startTime: "2030-01-01T00:00:00Z", `
		first   = `{name: a, replicas: 1, template: {spec: {template: {spec: {}}}}}`
		child   = "metadata: {labels: {jobset.sigs.k8s.io/replicatedjob-name: a}}\n"
		inTurn  = `spec: {replicatedJobs: [` + first + `, {name: b, replicas: 1, dependsOn: [{name: a, status: Ready}], template: {spec: {template: {spec: {}}}}}]}` + "\n"
	)
	whole := child + job + started + `active: 2}`
	for name, c := range map[string]struct {
		kind     Kind
		job      string
		children []string
		pods     int
		want     string
	}{
		"a Job lacks a pod":               {kind: Job(), job: job + started + `}`, pods: 1, want: "pods"},
		"it has them all":                 {kind: Job(), job: job + started + `}`, pods: 2},
		"its controller has not begun":    {kind: Job(), job: job},
		"its other pod has succeeded":     {kind: Job(), job: job + started + `succeeded: 1}`, pods: 1},
		"its other index has failed":      {kind: Job(), job: job + started + `failedIndexes: "1"}`, pods: 1},
		"it is about to fail":             {kind: Job(), job: job + started + `conditions: [{type: FailureTarget, status: "True"}]}`},
		"a work queue is winding down":    {kind: Job(), job: "spec: {parallelism: 3}\n" + started + `succeeded: 1}`},
		"a JobSet lacks a child":          {kind: JobSet(), job: inTurn, want: "jobs"},
		"its child lacks a pod":           {kind: JobSet(), job: inTurn, children: []string{child + job + started + `}`}, want: "pods"},
		"its second child is not due yet": {kind: JobSet(), job: inTurn, children: []string{whole}},
		"now it is":                       {kind: JobSet(), job: inTurn + `status: {replicatedJobsStatus: [{name: a, ready: 1}]}`, children: []string{whole}, want: "jobs"},
		"its claim and its Service come first": {
			kind: JobSet(), want: "persistentvolumeclaims services jobs",
			job: `spec: {network: {enableDNSHostnames: true}, volumeClaimPolicies: [{templates: [{metadata: {name: data}}]}], replicatedJobs: [` + first + `]}`,
		},
	} {
		var due []string
		for _, creation := range c.kind.Due(&onCluster(t, c.job)[0], onCluster(t, c.children...), make([]corev1.Pod, c.pods)) {
			due = append(due, creation.Resource.Resource)
		}
		if got := strings.Join(due, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// A cluster's policies may go by names.
func TestADueChildHasItsRealName(t *testing.T) {
	set := onCluster(t, "metadata: {name: set}\nspec: {replicatedJobs: [{name: a, replicas: 3, template: {spec: {template: {spec: {}}}}}]}")
	const label = "labels: {jobset.sigs.k8s.io/replicatedjob-name: a}"
	children := onCluster(t, "metadata: {name: set-a-2, "+label+"}", "metadata: {name: set-a-0, "+label+"}")
	if due := JobSet().Due(&set[0], children, nil); len(due) != 1 || due[0].Object.GetName() != "set-a-1" {
		t.Errorf("want set-a-1, got %v", due)
	}
}

// A cluster may deny pods that no controller owns.
func TestADuePodBelongsToItsJob(t *testing.T) {
	job := &onCluster(t, "metadata: {uid: own}\nspec: {template: {spec: {}}}\n"+`status: {startTime: "2030-01-01T00:00:00Z"}`)[0]
	if due := Job().Due(job, nil, nil); len(due) != 1 || !metav1.IsControlledBy(due[0].Object, job) {
		t.Errorf("got %v", due)
	}
}

func FuzzCountIndexes(f *testing.F) {
	for list, want := range map[string]int64{"": 0, "0": 1, "1,3-5": 4, "5-3": 0, "-1,x,2": 1, "0-2147483647": 1 << 31, "0-99999999999": 0} {
		f.Add(list)
		if got := countIndexes(list); got != want {
			f.Errorf("%q has %d indexes, want %d", list, got, want)
		}
	}
	f.Fuzz(func(t *testing.T, list string) {
		if once := countIndexes(list); once < 0 || countIndexes(list+","+list) != 2*once {
			t.Errorf("%q has %d indexes, and twice that list %d", list, once, countIndexes(list+","+list))
		}
	})
}

func TestExclusion(t *testing.T) {
	const key, bySelector = "alpha.jobset.sigs.k8s.io/exclusive-topology", "alpha.jobset.sigs.k8s.io/node-selector: 'true'"
	for name, c := range map[string]struct {
		own, childs string
		want        Exclusion
	}{
		"a plain JobSet":         {want: Exclusion{Applies: true}},
		"an exclusive one":       {own: key + ": zone", want: Exclusion{true, "zone", 3}},
		"a child has its own":    {own: key + ": zone", childs: key + ": rack", want: Exclusion{true, "rack", 3}},
		"its nodes are labelled": {own: key + ": zone, " + bySelector, want: Exclusion{Applies: true}},
	} {
		set := &onCluster(t, "metadata: {annotations: {"+c.own+"}}\n"+
			"spec: {replicatedJobs: [{name: a, replicas: 2, template: {metadata: {annotations: {"+c.childs+"}}, spec: {parallelism: 3, template: {spec: {}}}}}]}")[0]
		if got := JobSet().Exclusion(set, JobSet().Parts(set)[0]); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
