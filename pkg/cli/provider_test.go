package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/fleetlist"
)

func TestGrantsKnowAWorkspaceByEachOfItsNames(t *testing.T) {
	paths := policy.NewPaths([]workload.WorkspacePath{*policy.NewWorkspacePath("root:a", "old")})
	gone := errors.New("gone")
	for _, c := range []struct {
		edit    grantEdit
		granted string
		subject grantee
		want    string
	}{
		{grant, "x", grantee{name: "root:a", cluster: "old"}, "[x old] <nil>"},
		{grant, "root:a", grantee{name: "old", cluster: "old"}, "[root:a] <nil>"},
		{grant, "root:a", grantee{name: "root:a", cluster: "new"}, "[root:a new] <nil>"},
		{grant, "", grantee{name: "root:a", err: gone}, "[] gone"},
		{revoke, "root:a old new x root:b", grantee{name: "root:a", cluster: "new"}, "[x root:b] <nil>"},
		{revoke, "root:a x", grantee{name: "old", cluster: "old"}, "[x] <nil>"},
		{revoke, "old root:b", grantee{name: "root:a", err: gone}, "[root:b] <nil>"},
		{revoke, "root:b root:c", grantee{name: "root:b", err: gone}, "[root:c] <nil>"},
		{revoke, "root:b", grantee{name: "root:typo", err: gone}, "[root:b] gone"},
	} {
		c.subject.paths = paths
		if granted, err := c.edit(strings.Fields(c.granted), c.subject); fmt.Sprint(granted, err) != c.want {
			t.Errorf("%s, for %s: got %v %v, want %s", c.granted, c.subject.name, granted, err, c.want)
		}
	}
}

func TestStopDoesNotGuess(t *testing.T) {
	job := func(namespace, group, kind string, isDeleted bool) fleetlist.Job {
		source := workload.Source{Namespace: namespace, Group: group, Kind: kind, Resource: strings.ToLower(kind) + "s"}
		return fleetlist.Job{FleetJob: relay.FleetJob{Source: source, Deleted: isDeleted}}
	}
	for typed, want := range map[string]string{
		"job/x": "one", "jobs.batch/x": "one", "rayjobs.ray.io/x": "two", "RayJob/x": "two", "jobset/x": "Choose one with --namespace", "tfjob/x": "knows no tfjob/x",
	} {
		name, err := parseJobName(typed)
		if err != nil {
			t.Fatal(err)
		}
		chosen, err := chooseJob([]fleetlist.Job{
			job("one", "batch", "Job", false), job("deleted", "batch", "Job", true), job("volcano", "batch.volcano.sh", "Job", false),
			job("two", "ray.io", "RayJob", false), job("a", "jobset.x-k8s.io", "JobSet", false), job("b", "jobset.x-k8s.io", "JobSet", false),
		}, name, "root:a")
		if got := fmt.Sprint(chosen.Namespace, " ", err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}

func TestOnlyAClustersResultMakesAStopNeedless(t *testing.T) {
	for cluster, want := range map[string]string{"": "It is idle <nil>", "east": " the job has already ended, as Complete"} {
		var stop workload.JobStop
		err := fillInStop(&stop, fleetlist.Job{FleetJob: relay.FleetJob{State: "Complete", Cluster: cluster}}, stopOptions{reason: "It is idle"})
		if got := fmt.Sprintf("%s %v", stop.Spec.Reason, err); got != want {
			t.Errorf("on %q: got %q, want %q", cluster, got, want)
		}
	}
}

func TestWhatDoctorSaysOfTheHistory(t *testing.T) {
	now := time.Unix(1e9, 0)
	gap := func(ago time.Duration) history.Coverage {
		return history.Coverage{Gaps: []history.Gap{{Period: history.Period{Until: now.Add(-ago)}}}}
	}
	for want, status := range map[string]history.Status{
		"ok []":                   {Store: "SQLite", Coverage: gap(2 * recentGaps)},
		"lost with the hub's pod": {Store: "SQLite", IsTemporary: true},
		"read-only file system":   {Store: "SQLite", Problem: "read-only file system"},
		"has a gap":               {Store: "PostgreSQL", Coverage: gap(time.Hour)},
	} {
		report := linkReport{State: healthOK}
		judgeHistory(&report, status, now)
		if got := fmt.Sprint(report.State, " ", report.Findings); !strings.Contains(got, want) || report.State == healthBroken {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
