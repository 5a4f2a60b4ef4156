package fleetlist

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
)

var now = time.Unix(1e9, 0)

func fleet() []Job {
	newJob := func(name, workspace, submitter, cluster, state string, priority int32, gpus string, hours time.Duration) Job {
		return Job{WorkspacePath: workspace, FleetJob: relay.FleetJob{
			Source: workload.Source{Kind: "Job", Name: name, Namespace: "default"}, Submitter: submitter, Queue: "of-" + submitter, Cluster: cluster, State: state,
			Priority: priority, Created: now.Add(-hours * time.Hour), Requests: corev1.ResourceList{"gpu": resource.MustParse(gpus)},
		}}
	}
	return []Job{
		newJob("a", "root:y", "maria", "east", "Running", 0, "8", 1),
		newJob("b", "root:x", "li", "", "Waiting", 5, "16", 2),
		newJob("c", "root:x", "maria", "west", "Failed", -1, "0", 3),
	}
}

func names(jobs []Job) (text string) {
	for _, job := range jobs {
		text += job.Name
	}
	return text
}

func TestFilters(t *testing.T) {
	requests := func(entry string) corev1.ResourceList {
		least, err := ParseRequests([]string{entry})
		if err != nil {
			t.Fatal(err)
		}
		return least
	}
	for _, c := range []struct {
		Filter
		want string
	}{
		{Filter{}, "abc"},
		{Filter{Submitter: "maria"}, "ac"},
		{Filter{Queue: "of-li"}, "b"},
		{Filter{Cluster: "west"}, "c"},
		{Filter{States: []string{"Running", "Waiting"}}, "ab"},
		{Filter{MinPriority: new(int32(0))}, "ab"},
		{Filter{MaxPriority: new(int32(0))}, "ac"},
		{Filter{Requests: requests("gpu")}, "ab"},
		{Filter{Requests: requests("gpu=16")}, "b"},
		{Filter{OlderThan: 2 * time.Hour}, "bc"},
		{Filter{NewerThan: 3 * time.Hour, Submitter: "maria"}, "a"},
	} {
		if got := names(slices.DeleteFunc(fleet(), func(job Job) bool { return !c.Takes(job, now) })); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.Filter, got, c.want)
		}
	}
}

func TestOrders(t *testing.T) {
	for keys, want := range map[string]string{
		"": "cba", "name": "abc", "Priority": "bac", "requests.gpu": "bac", "state": "bac", "age": "cba", "cluster": "bac", "queue": "bca", "submitter name": "bac",
	} {
		order, err := ParseOrder(strings.Fields(keys))
		if err != nil {
			t.Fatal(err)
		}
		if got := names(slices.SortedFunc(slices.Values(fleet()), order)); got != want {
			t.Errorf("by %q: got %s, want %s", keys, got, want)
		}
	}
	if _, err := ParseOrder([]string{"requests."}); err == nil || !strings.Contains(err.Error(), "requests.RESOURCE") {
		t.Errorf("for a key that names nothing: %v", err)
	}
}

func FuzzParseRequests(f *testing.F) {
	for _, seed := range []string{"nvidia.com/gpu", "cpu=8", "memory=64Gi", "=", "cpu=1e999999999", "a b=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		least, err := ParseRequests([]string{entry})
		if err == nil && len(least) != 1 || err != nil && !strings.Contains(err.Error(), "write it like") {
			t.Errorf("%q gives %v and %v", entry, least, err)
		}
		Filter{Requests: least}.Takes(fleet()[0], now)
	})
}
