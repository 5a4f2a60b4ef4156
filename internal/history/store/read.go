package store

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jobferry/jobferry/internal/history"
)

// Jobs lists the stories that a valid query and a scope both let through.
func (s *Store) Jobs(ctx context.Context, scope history.Scope, query history.JobsQuery, now time.Time) (history.Jobs, error) {
	where := &conditions{}
	where.filter(query.Within(scope))
	where.equal("name", query.Name)
	if kind := asText(query.Kind); kind != "" {
		where.add("kind IN (?, ?)", kind, strings.TrimSuffix(kind, "s"))
	}
	where.equal("state", query.State)
	if since := query.Submitted.Since; !since.IsZero() {
		where.add("created >= ?", since.Unix())
	}
	if until := query.Submitted.Until; !until.IsZero() {
		where.add("created < ?", until.Unix())
	}
	limit := query.Limit
	if query.Name != "" {
		limit = min(limit, history.MaxTimelines)
	}

	answer := history.Jobs{Items: []history.Summary{}}
	err := s.read(ctx, func(t *transaction) error {
		stories, err := t.stories(fmt.Sprintf("%s ORDER BY created DESC, id DESC LIMIT %d OFFSET %d", where, limit+1, query.Offset), where.args...)
		if err != nil {
			return err
		}
		answer.More = len(stories) > limit
		covered := history.Period{Since: query.Submitted.Since, Until: now}
		for _, story := range stories[:min(limit, len(stories))] {
			summary := story.Summarize(now)
			if query.Name != "" {
				story.CountUntil(now)
				summary.Runs = story.Runs
				sessions, err := t.sessionsOf(story.ID())
				if err != nil {
					return err
				}
				summary.Timeline = story.Timeline(sessions...)
				if err := t.nameOthers(&summary, scope); err != nil {
					return err
				}
			}
			if answer.More || query.Name != "" {
				covered.Since = story.Created
			}
			answer.Items = append(answer.Items, summary)
		}
		answer.Coverage, err = t.coverage(covered, t.recording.horizons.Jobs)
		return err
	})
	return answer, err
}

// nameOthers looks up the jobs that a timeline refers to. Of one outside the scope, not even the ID is left.
func (t *transaction) nameOthers(summary *history.Summary, scope history.Scope) error {
	for i := range summary.Runs {
		if order := summary.Runs[i].Order; order != nil {
			order.Other = ""
		}
	}
	for i := range summary.Timeline {
		moment := &summary.Timeline[i]
		if moment.Other == "" {
			continue
		}
		others, err := t.stories("WHERE id = $1", moment.Other)
		if err != nil {
			return err
		}
		moment.Other = ""
		if len(others) > 0 && scope.Includes(others[0].Job) {
			moment.OtherJob = &others[0].Job
		}
	}
	return nil
}

// maxGaps keeps a hub that crashed every minute from filling an answer.
const maxGaps = 100

// coverage has the latest gaps within a period.
func (t *transaction) coverage(period history.Period, horizon time.Time) (history.Coverage, error) {
	coverage := history.Coverage{Began: slices.MaxFunc([]time.Time{t.recording.began, horizon}, time.Time.Compare)}
	const query = "SELECT since, until, reason FROM gaps WHERE until > $1 AND since <= $2 ORDER BY since DESC LIMIT $3"
	err := t.each(query, []any{period.Since.Unix(), period.Until.Unix(), maxGaps}, func(rows *sql.Rows) error {
		var gap history.Gap
		err := rows.Scan(unixTime{&gap.Since}, unixTime{&gap.Until}, &gap.Reason)
		coverage.Gaps = append(coverage.Gaps, gap)
		return err
	})
	slices.Reverse(coverage.Gaps)
	return coverage, err
}

// Coverage is that of the whole store.
func (s *Store) Coverage(ctx context.Context, now time.Time) (coverage history.Coverage, err error) {
	err = s.read(ctx, func(t *transaction) (err error) {
		coverage, err = t.coverage(history.Period{Until: now}, t.recording.horizons.Jobs)
		return err
	})
	return coverage, err
}

// Usage adds up what a valid query and a scope both let through.
func (s *Store) Usage(ctx context.Context, scope history.Scope, query history.UsageQuery, now time.Time) (answer history.Usage, err error) {
	query.Filter = query.Within(scope)
	err = s.read(ctx, func(t *transaction) error {
		answer.Period = query.Widen(t.recording.horizons, now)
		rows, err := t.accruing(query, answer.Period, now)
		if err != nil {
			return err
		}
		for _, blocks := range answer.Ranges(now) {
			charged, err := t.charged(query, blocks)
			if err != nil {
				return err
			}
			rows = append(rows, charged...)
		}
		answer.Items = history.AddUp(rows)
		answer.Coverage, err = t.coverage(answer.Period, t.recording.horizons.Usage)
		return err
	})
	return answer, err
}

// accruing returns what the open runs have held since they were last charged.
func (t *transaction) accruing(query history.UsageQuery, period history.Period, now time.Time) (rows []history.UsageRow, err error) {
	// With a filter among the conditions, SQLite would read all of a namespace's jobs to find the few that run.
	stories, err := t.stories("WHERE closed = $1", running)
	for _, story := range stories {
		for _, charge := range story.CountUntil(now) {
			row := history.UsageRow{Resource: charge.Name, Seconds: charge.During(period)}
			for _, by := range query.By {
				row.Group = append(row.Group, by.Of(charge.Account))
			}
			if query.Takes(charge.Account) && row.Seconds != (history.Seconds{}) {
				rows = append(rows, row)
			}
		}
	}
	return rows, err
}

var columnOf = map[history.Dimension]string{
	history.ByQueue: "queue", history.ByWorkspace: "workspace", history.ByNamespace: "namespace",
	history.ByUser: "submitter", history.ByCluster: "cluster", history.ByFlavor: "flavor",
}

func (t *transaction) charged(query history.UsageQuery, blocks history.Range) (found []history.UsageRow, err error) {
	statement, args := sumOver("usage", "resource", "SUM(held), SUM(borrowed), SUM(lost)", query, blocks)
	err = t.each(statement, args, func(rows *sql.Rows) (err error) {
		var row history.UsageRow
		row.Group, err = scanGroup(rows, query.By, &row.Resource, &row.Held, &row.Borrowed, &row.Lost)
		found = append(found, row)
		return err
	})
	return found, err
}

// sumOver returns a statement whose rows have the query's dimensions, one more column to group by, and then the sums.
func sumOver(table, alsoBy, sums string, query history.UsageQuery, blocks history.Range) (statement string, args []any) {
	var columns []string
	for _, by := range query.By {
		columns = append(columns, columnOf[by])
	}
	group := strings.Join(append(columns, alsoBy), ", ")
	where := &conditions{}
	where.add("span = ? AND start >= ? AND start < ?", blocks.Span, blocks.From, blocks.Before)
	where.filter(query.Filter)
	return fmt.Sprintf("SELECT %s, %s FROM %s %s GROUP BY %[1]s", group, sums, table, where), where.args
}

// scanGroup reads a row of sumOver. It returns the dimensions' values, and puts the other columns into rest.
func scanGroup(rows *sql.Rows, by []history.Dimension, rest ...any) ([]string, error) {
	group := make([]string, len(by))
	var into []any
	for i := range group {
		into = append(into, &group[i])
	}
	err := rows.Scan(append(into, rest...)...)
	if i := slices.Index(by, history.ByUser); i >= 0 && group[i] == "" {
		group[i] = history.Unknown
	}
	return group, err
}

// Submitters returns, by ID, those that are known.
func (s *Store) Submitters(ctx context.Context, ids []string) (map[string]string, error) {
	submitters := map[string]string{}
	return submitters, s.read(ctx, func(t *transaction) error {
		for _, table := range []string{"jobs", "submissions"} {
			ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return submitters[id] != "" })
			found, err := t.submitters(table, ids)
			if err != nil {
				return err
			}
			maps.Copy(submitters, found)
		}
		return nil
	})
}
