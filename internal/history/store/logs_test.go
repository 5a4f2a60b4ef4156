package store

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/jobferry/jobferry/internal/history"
)

var roomy = Limits{Retention: 24 * time.Hour, Bytes: 1 << 30, WorkspaceLogs: 1 << 28}

func (j job) log(run int32, pod string, exitCode int32, text string) history.KeptLog {
	return history.KeptLog{
		JobID: j.ID(), Run: history.RunID{Attempt: 1, Number: run, Cluster: "east"},
		Pod: pod, PodUID: types.UID(pod), Container: "main", ExitCode: exitCode, Text: []byte(text),
	}
}

// keptOf words an answer as "run of runs: pod=text".
func keptOf(t *testing.T, s *Store, j job, query history.LogsQuery) string {
	t.Helper()
	answer, err := s.Logs(t.Context(), j.Job, query)
	must(t, err)
	words := fmt.Sprintf("%d of %d:", answer.Run.Place, answer.Runs)
	for _, log := range answer.Items {
		words += fmt.Sprintf(" %s=%.8q", log.Pod, log.Text)
	}
	return words
}

func keepsTheLogsOfEachRun(t *testing.T, address Address) {
	s, victim := open(t, address), newJob("a", "victim")
	must(t, s.Write(t.Context(), preemption(), after(240)))
	intruder := victim.log(1, "forged", 0, "text")
	intruder.Run.Cluster = "west"
	logs := []history.KeptLog{victim.log(1, "one", 0, "early"), victim.log(2, "two", 1, "\x00\xff"), intruder, newJob("a", "unknown").log(1, "x", 0, "text")}
	must(t, s.KeepLogs(t.Context(), logs, roomy, after(241)))
	// A syncer that has restarted reads the first run's pod again, during the second.
	must(t, s.KeepLogs(t.Context(), []history.KeptLog{victim.log(2, "one", 0, "whole")}, roomy, after(242)))

	for run, want := range map[string]string{"": `2 of 2: two="\x00\xff"`, "1": `1 of 2: one="whole"`, "1.2": `2 of 2: two="\x00\xff"`, "3": "0 of 2:"} {
		expect(t, "run "+run, keptOf(t, s, victim, history.LogsQuery{Run: run}), want)
	}
	elsewhere := victim
	elsewhere.Namespace = "other"
	for _, other := range []job{newJob("b", "victim"), elsewhere} {
		expect(t, "a namesake", keptOf(t, s, other, history.LogsQuery{UID: victim.UID}), "0 of 0:")
	}
	expect(t, "a successor", keptOf(t, s, victim, history.LogsQuery{UID: "later"}), "0 of 0:")

	must(t, s.Prune(t.Context(), Limits{Retention: time.Minute, Bytes: 1 << 30, WorkspaceLogs: 1 << 28}, after(250)))
	expect(t, "after the retention", sizesOfLogs(t, s), "")
}

// sizesOfLogs words each workspace's in MiB, and checks the sums that the limits go by.
func sizesOfLogs(t *testing.T, s *Store) (words string) {
	t.Helper()
	for _, workspace := range []string{"a", "b"} {
		var actual, summed int64
		must(t, s.db.QueryRowContext(t.Context(), "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM logs WHERE workspace = $1", workspace).Scan(&actual))
		must(t, s.db.QueryRowContext(t.Context(), "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM log_sizes WHERE workspace = $1", workspace).Scan(&summed))
		if actual != summed {
			t.Errorf("workspace %s has %d bytes of logs, and the sum says %d", workspace, actual, summed)
		}
		if actual > 0 {
			words += fmt.Sprintf("%s=%d ", workspace, (actual+1<<20-1)>>20)
		}
	}
	return strings.TrimSpace(words)
}

func keepsLogsWithinTheirLimits(t *testing.T, address Address) {
	s, limits, minute := open(t, address), Limits{Retention: 24 * time.Hour, Bytes: 50 << 20, WorkspaceLogs: 6 << 20}, 0
	tooLong := string(bytes.Repeat([]byte("x"), 2*history.MaxContainerLog))
	// flood has a job's first pod fail, and then eighty more.
	flood := func(j job) {
		write(t, s, j.runs(1, noon, nil))
		logs := []history.KeptLog{j.log(1, "succeeded", 0, "fine"), j.log(1, "cause", 1, tooLong)}
		for i := range 80 {
			logs = append(logs, j.log(1, fmt.Sprint("follower-", i), 1, tooLong))
		}
		for _, batch := range [][]history.KeptLog{logs[:2], logs[2:]} {
			minute++
			must(t, s.KeepLogs(t.Context(), batch, limits, after(minute)))
		}
	}
	first := newJob("a", "first")
	flood(first)
	expect(t, "one job", sizesOfLogs(t, s), "a=4")
	answer, err := s.Logs(t.Context(), first.Job, history.LogsQuery{})
	must(t, err)
	if cause := answer.Items[0]; cause.Pod != "cause" || len(cause.Text) != history.MaxContainerLog || answer.Items[len(answer.Items)-1].ExitCode == 0 {
		t.Errorf("of %d logs the first is of %s, with %d bytes", len(answer.Items), cause.Pod, len(cause.Text))
	}
	flood(newJob("a", "second"))
	expect(t, "one workspace", sizesOfLogs(t, s), "a=6")
	flood(newJob("b", "third"))
	flood(newJob("b", "fourth"))
	expect(t, "all, in a fifth of the history", sizesOfLogs(t, s), "a=4 b=6")
}

func recordsSessions(t *testing.T, address Address) {
	s, victim := open(t, address), newJob("a", "victim")
	batch := preemption()
	session := history.Session{ID: "1", JobID: victim.ID(), User: "omar\x00", Action: "exec", Pod: "victim-x", Container: "main", Command: []string{"py-spy", "dump"}, Opened: after(10)}
	closed := session
	closed.Closed, closed.Why = after(12), "Idle"
	batch.Sessions = []history.Session{session, closed}
	must(t, s.Write(t.Context(), batch, after(240)))

	expect(t, "the sessions", sessionsOf(t, s),
		"SessionOpened exec: By omar\x00, in container main of pod victim-x: py-spy dump\nSessionClosed Idle: The exec of omar\x00, after 2m0s.")

	must(t, s.Prune(t.Context(), roomy, after(25*60)))
	var left int
	must(t, s.db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM sessions").Scan(&left))
	expect(t, "after the retention", fmt.Sprint(left), "0")
}

// sessionsOf words those in the timeline of the job victim.
func sessionsOf(t *testing.T, s *Store) string {
	t.Helper()
	answer, err := s.Jobs(t.Context(), provider, history.JobsQuery{Name: "victim", Limit: 1}, after(240))
	must(t, err)
	var got []string
	for _, moment := range answer.Items[0].Timeline {
		if moment.User != "" {
			got = append(got, fmt.Sprintf("%s %s: %s", moment.Action, moment.Cause, moment.Detail))
		}
	}
	return strings.Join(got, "\n")
}
