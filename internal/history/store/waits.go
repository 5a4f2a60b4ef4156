package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/jobferry/jobferry/internal/history"
)

func (t *transaction) addWaits(sums history.WaitSums) error {
	var rows [][]any
	for b, waiting := range sums {
		rows = append(rows, []any{b.Span, b.Start, b.Workspace, b.Namespace, b.Submitter, b.Queue, b.Cluster, waiting.Jobs, waiting.TotalSeconds, waiting.LongestSeconds})
	}
	return t.insert(`
		INSERT INTO waits (span, start, workspace, namespace, submitter, queue, cluster, jobs, total, longest) VALUES %s
		ON CONFLICT (span, start, workspace, namespace, submitter, queue, cluster) DO UPDATE
		SET jobs = waits.jobs + excluded.jobs, total = waits.total + excluded.total,
			longest = CASE WHEN excluded.longest > waits.longest THEN excluded.longest ELSE waits.longest END`, rows)
}

// Waits adds up what a valid query and a scope both let through.
func (s *Store) Waits(ctx context.Context, scope history.Scope, query history.WaitsQuery, now time.Time) (answer history.Waits, err error) {
	query.Filter = query.Within(scope)
	err = s.read(ctx, func(t *transaction) error {
		answer.Period = query.Widen(t.recording.horizons, now)
		var found []history.WaitRow
		for _, blocks := range answer.Ranges(now) {
			// All these rows have one span. Grouping by it gives no row, and not one of NULLs, for no dimensions and no jobs.
			statement, args := sumOver("waits", "span", "CAST(SUM(jobs) AS BIGINT), SUM(total), MAX(longest)", query.UsageQuery, blocks)
			err := t.each(statement, args, func(rows *sql.Rows) (err error) {
				var row history.WaitRow
				var span int64
				row.Group, err = scanGroup(rows, query.By, &span, &row.Jobs, &row.TotalSeconds, &row.LongestSeconds)
				found = append(found, row)
				return err
			})
			if err != nil {
				return err
			}
		}
		answer.Items = history.AddUpWaits(found)
		answer.Coverage, err = t.coverage(answer.Period, t.recording.horizons.Usage)
		return err
	})
	return answer, err
}
