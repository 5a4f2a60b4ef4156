package accounts

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jobferry/jobferry/internal/history"
)

var noon = time.Date(2030, time.January, 15, 12, 0, 0, 0, time.UTC)

func pathOf(cluster string) string { return map[string]string{"1": "root:z", "2": "root:a"}[cluster] }

func TestTimes(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "7d": "2030-01-08T12:00:00Z", " 1d12h ": "2030-01-14T00:00:00Z", "90m": "2030-01-15T10:30:00Z",
		"2030-01-01": "2030-01-01T00:00:00Z", "2030-01-01T08:00:00+02:00": "2030-01-01T06:00:00Z",
		"7": "error", "-1d": "error", "yesterday": "error", "01/02/2030": "error", "2030-01-01T08:00:00": "error", "0001-01-01": "error", "99999y": "error",
	} {
		at, err := ParseTime(text, noon)
		got := Time(at)
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"7d", "290y", "2030-01-01", "2030-01-01T08:00:00Z", "9999-12-31T23:59:59-23:59"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// The time must get to the hub.
		if at, err := ParseTime(text, noon); err == nil {
			if _, err := at.MarshalJSON(); err != nil {
				t.Errorf("%q: %v", text, err)
			}
		}
	})
}

func TestUsageIsInHoursAndByPath(t *testing.T) {
	row := func(cluster, resource string, held float64) history.UsageRow {
		return history.UsageRow{Group: []string{cluster}, Resource: resource, Seconds: history.Seconds{Held: held, Lost: held / 2}}
	}
	merged := MergeUsage([]history.Usage{
		{Items: []history.UsageRow{row("1", "nvidia.com/gpu", 3600), row("2", "memory", 7200<<30)}},
		{Items: []history.UsageRow{row("1", "nvidia.com/gpu", 1800), row("2", "cpu", 1)}},
	})
	got := fmt.Sprint(NewUsage(merged, []history.Dimension{history.ByWorkspace}, pathOf).Rows(false))
	want := "[[WORKSPACE RESOURCE UNIT HOURS BORROWED LOST] [root:a cpu core <0.01 0 <0.01] [root:a memory GiB 2.00 0 1.00] [root:z nvidia.com/gpu device 1.50 0 0.75]]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzAUsersNameStaysTextInCSV(f *testing.F) {
	for _, seed := range []string{"maria", "=1+1", " +1", "@SUM(A1)", "-2", "\t=1", "\r=1", "＝1", `a,"b"` + "\n=c", "\x1b[2J"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, user string) {
		var out strings.Builder
		if err := WriteCSV(&out, [][]string{{user, "1.5"}}); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil || len(rows) != 1 || len(rows[0]) != 2 || rows[0][1] != "1.5" {
			t.Fatalf("%q is read as %q: %v", out.String(), rows, err)
		}
		cell := rows[0][0]
		if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 || strings.ContainsAny(cell, "\x1b\r") || user == "maria" && cell != user {
			t.Errorf("%q is written as %q", user, cell)
		}
	})
}

func TestATimelineNamesOnlyWhatTheHubHas(t *testing.T) {
	other := &history.Job{Workspace: "2", Namespace: "research", Kind: "JobSet", Name: "urgent"}
	answer := history.Jobs{Items: []history.Summary{{Timeline: []history.Moment{
		{Event: history.Event{Action: history.ActionPreempted, Detail: "It borrowed."}, OtherJob: other},
		{Event: history.Event{Action: history.ActionPreempting}},
	}}}}
	rows := TimelineRows(NewJobs(answer, pathOf).Items[0])
	if got := rows[1][5] + " " + rows[2][5]; got != "By jobset/urgent in namespace research of root:a. It borrowed. Stopping a job that is not shown here." {
		t.Error(got)
	}
}

func TestWaits(t *testing.T) {
	answer := func(cluster string, jobs int64, total, longest float64) history.Waits {
		waiting := history.Waiting{Jobs: jobs, TotalSeconds: total, LongestSeconds: longest}
		return history.Waits{Items: []history.WaitRow{{Group: []string{cluster}, Waiting: waiting}}}
	}
	merged := MergeWaits([]history.Waits{answer("b", 1, 600, 600), answer("a", 1e6, 1e11, 1e6), answer("b", 3, 120, 100)})
	report := NewWaits(merged, []history.Dimension{history.ByWorkspace}, func(cluster string) string { return "root:" + cluster })
	want := "[[WORKSPACE JOBS MEAN LONGEST TOTAL] [root:a 1000000 27h 11d >200y] [root:b 4 3m 10m 12m]]"
	if got := fmt.Sprint(report.Rows(false)); got != want {
		t.Errorf("the table is %s", got)
	}
	if got := fmt.Sprint(report.Rows(true)[2]); got != "[root:b 4 180.000 600.000 720.000]" {
		t.Errorf("a row for a spreadsheet is %s", got)
	}
}
