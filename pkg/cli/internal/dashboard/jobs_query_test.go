package dashboard

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

var noon = time.Date(2030, 1, 15, 12, 0, 0, 0, time.UTC)

func newJob(name, team, state string, minutes int, position int32) fleetlist.Job {
	return fleetlist.Job{WorkspacePath: "root:" + team, FleetJob: relay.FleetJob{
		Source: workload.Source{Workspace: team + "-id", Name: name, UID: types.UID(name)},
		Queue:  team, State: state, Position: position, Created: noon.Add(time.Duration(minutes) * time.Minute),
	}}
}

func chooseBy(t *testing.T, address string, jobs []fleetlist.Job) selection {
	t.Helper()
	values, _ := url.ParseQuery(address)
	query, err := parseJobsQuery(values, Viewer{}, noon)
	if err != nil {
		t.Fatal(err)
	}
	return query.choose(listLive(jobs), noon)
}

func TestChoosingJobs(t *testing.T) {
	jobs := []fleetlist.Job{
		newJob("train", "a", "Running", 1, 0), newJob("tune", "a", "Waiting", 2, 2), newJob("pretrain", "b", "Waiting", 3, 1), newJob("eval", "b", "Failed", 0, 0),
	}
	for address, want := range map[string]string{
		"":                                "pretrain tune train eval",
		"name=+TRAIN+":                    "pretrain train",
		"workspace=root:a":                "tune train",
		"workspace=b-id&state=Waiting":    "pretrain",
		"queue=c":                         "",
		"sort=name":                       "eval pretrain train tune",
		"sort=-name":                      "tune train pretrain eval",
		"sort=position":                   "pretrain tune train eval",
		"page=9223372036854775807":        "pretrain tune train eval",
		"rows=pretrain+tune+train+eval":   "pretrain tune train eval",
		"rows=tune+train+eval":            "tune train eval, out of order",
		"rows=eval+gone+tune&sort=-name":  "eval tune, out of order",
		"rows=train+tune&state=Suspended": "train tune, out of order",
	} {
		chosen := chooseBy(t, address, jobs)
		var names []string
		for _, row := range chosen.Rows {
			names = append(names, row.Name)
		}
		got := strings.Join(names, " ")
		if chosen.IsOutOfOrder {
			got += ", out of order"
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", address, got, want)
		}
	}
	if got := fmt.Sprint(chooseBy(t, "queue=b&state=Failed", jobs).InState); got != "map[Failed:1 Waiting:1]" {
		t.Errorf("the counts are %s", got)
	}
}

func TestPagesHaveEachJobOnce(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var jobs []fleetlist.Job
		for i := range random.IntN(4 * jobsPerPage) {
			jobs = append(jobs, newJob(fmt.Sprint("job-", i), fmt.Sprint(random.IntN(2)), fleetlist.States()[random.IntN(3)], random.IntN(3), 0))
		}
		sort := []string{"age", "-age", "state", "-queue", "position"}[random.IntN(5)]
		seen, rows := sets.New[types.UID](), 0
		for page := range chooseBy(t, "", jobs).Pages {
			// The hub's order is not to be relied on.
			random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
			for _, row := range chooseBy(t, fmt.Sprintf("sort=%s&page=%d", sort, page+1), jobs).Rows {
				seen.Insert(row.UID)
				rows++
			}
		}
		if rows != len(jobs) || seen.Len() != len(jobs) {
			t.Errorf("seed %d: %d rows have %d of %d jobs", seed, rows, seen.Len(), len(jobs))
		}
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("show=past&state=Failed&since=7d&until=1h&sort=-requests.cpu&page=2&rows=a+b")
	f.Add("namespace=default&type=job.batch&name=train&uid=1&created=99999999999")
	jobs := listLive([]fleetlist.Job{newJob("a", "a", "Running", 0, 0), newJob("b", "b", "Failed", 1, 0)})
	f.Fuzz(func(t *testing.T, address string) {
		values, _ := url.ParseQuery(address)
		if query, err := parseJobsQuery(values, Viewer{}, noon); err == nil {
			if chosen := query.choose(jobs, noon); len(chosen.Rows) > jobsPerPage || chosen.Page != 1 {
				t.Errorf("page %d has %d rows", chosen.Page, len(chosen.Rows))
			}
		}
		if ref, err := parseJobRef(values); err == nil {
			if _, err := ref.storyQuery().Submitted.Until.MarshalJSON(); err != nil || strings.ContainsAny(ref.Namespace+ref.Name+string(ref.UID), "/,= ") {
				t.Errorf("%+v is taken: %v", ref, err)
			}
		}
	})
}
