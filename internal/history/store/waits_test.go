package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jobferry/jobferry/internal/history"
)

// waitsOf words an answer as "group jobs/total/longest", in minutes.
func waitsOf(t *testing.T, s *Store, scope history.Scope, query history.UsageQuery, now time.Time) string {
	t.Helper()
	answer, err := s.Waits(t.Context(), scope, history.WaitsQuery{UsageQuery: query}, now)
	must(t, err)
	var rows []string
	for _, row := range answer.Items {
		rows = append(rows, strings.Join(append(row.Group, fmt.Sprintf("%d/%g/%g", row.Jobs, row.TotalSeconds/60, row.LongestSeconds/60)), " "))
	}
	return strings.Join(rows, ", ")
}

func addsUpWaits(t *testing.T, address Address) {
	s, now := open(t, address), after(300)
	expect(t, "no jobs", waitsOf(t, s, provider, by(), now), "")

	// The victim's second run adds no wait, and neither does a batch that is written twice.
	must(t, s.Write(t.Context(), preemption(), after(240)))
	must(t, s.Write(t.Context(), preemption(), after(240)))
	slow, quick := newJob("b", "slow"), newJob("b", "quick")
	write(t, s, slow.seen(after(10)), quick.seen(after(60)), newJob("b", "waiting").seen(noon))
	write(t, s, slow.runs(1, after(100), gpus(1, 0)))
	write(t, s, quick.runs(1, after(65), gpus(1, 0)))

	expect(t, "all", waitsOf(t, s, provider, by(), now), "4/96/90")
	expect(t, "by queue", waitsOf(t, s, provider, by(history.ByQueue), now), "queue-a 1/0/0, queue-b 3/96/90")
	expect(t, "by user and cluster", waitsOf(t, s, provider, by(history.ByUser, history.ByCluster), now), "maria east 1/0/0, unknown east 3/96/90")
	firstHour := history.UsageQuery{Period: history.Period{Since: noon, Until: after(60)}}
	expect(t, "the first hour", waitsOf(t, s, provider, firstHour, now), "1/0/0")
	others := history.UsageQuery{Filter: history.Filter{Workspace: "b"}}
	expect(t, "asking for another's", waitsOf(t, s, history.Scope{Workspace: "a", Namespace: "default"}, others, now), "1/0/0")

	later := noon.AddDate(0, 0, 30)
	must(t, s.Prune(t.Context(), Limits{Retention: 24 * time.Hour, Bytes: 1 << 30}, later))
	var rows int
	must(t, s.db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM waits").Scan(&rows))
	expect(t, "the rows past the retention", fmt.Sprint(rows), "0")
}
