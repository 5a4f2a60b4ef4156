package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/protocol"
)

const (
	// logOverhead is roughly what a log's other columns and its indexes take, in bytes.
	logOverhead = 400
	// maxAbout is far more than the names in a real record take.
	maxAbout = 4 << 10
)

// KeepLogs replaces an earlier reading of the same log. It passes over the logs of a run that the history does not have.
func (s *Store) KeepLogs(ctx context.Context, logs []history.KeptLog, limits Limits, now time.Time) error {
	byJob := map[string][]history.KeptLog{}
	for _, log := range logs {
		byJob[asText(log.JobID)] = append(byJob[asText(log.JobID)], log)
	}
	return s.write(ctx, func(t *transaction) error {
		for ids := range slices.Chunk(slices.Sorted(maps.Keys(byJob)), idsAtOnce) {
			where := withID(ids)
			stories, err := t.stories(where.String(), where.args...)
			if err != nil {
				return err
			}
			for _, story := range stories {
				if err := t.keepLogsOf(story.Story, byJob[story.ID()], now); err != nil {
					return err
				}
			}
		}
		return t.fitLogs(limits)
	})
}

func (t *transaction) keepLogsOf(story *history.Story, logs []history.KeptLog, now time.Time) error {
	for _, log := range logs {
		if !story.HasRun(log.Run) {
			continue
		}
		if err := t.addLog(story.Workspace, log, now); err != nil {
			return err
		}
	}
	var size int64
	if err := t.QueryRowContext(t.ctx, "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM logs WHERE job = $1", story.ID()).Scan(&size); err != nil {
		return err
	}
	// The earliest run goes first. Within a run the failures go last, and of those the first, which the others may only have followed.
	return t.shedLogs(size-history.MaxJobLogs, "WHERE job = $1 ORDER BY attempt, run, failed, kept_ms DESC", story.ID())
}

func (t *transaction) addLog(workspace string, log history.KeptLog, now time.Time) error {
	text := log.Text[max(0, len(log.Text)-history.MaxContainerLog):]
	log.Text = nil
	id, kept := protocol.Hash(log.JobID, log.Run.Cluster, string(log.PodUID), log.Container, strconv.Itoa(int(log.Restarts))), now.UnixMilli()
	// A syncer that has restarted reads an earlier run's pods again, and takes them for the present one's.
	err := t.QueryRowContext(t.ctx, "SELECT attempt, run, kept_ms FROM logs WHERE id = $1", id).Scan(&log.Run.Attempt, &log.Run.Number, &kept)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	about, err := json.Marshal(log)
	if err != nil || len(about) > maxAbout || len(text) == 0 {
		return err
	}
	size, failed := len(text)+len(about)+logOverhead, 0
	if log.ExitCode != 0 {
		failed = 1
	}
	if err := t.deleteLogs(withID([]string{id})); err != nil {
		return err
	}
	err = t.exec("INSERT INTO logs (id, job, workspace, attempt, run, failed, kept_ms, size, about, text) VALUES "+placeholders(1, 10),
		id, log.JobID, workspace, log.Run.Attempt, log.Run.Number, failed, kept, size, string(about), text)
	if err != nil {
		return err
	}
	return t.addToLogSize(workspace, int64(size))
}

func (t *transaction) addToLogSize(workspace string, change int64) error {
	return t.exec("INSERT INTO log_sizes (workspace, size) VALUES ($1, $2) ON CONFLICT (workspace) DO UPDATE SET size = log_sizes.size + excluded.size", workspace, change)
}

// deleteLogs is the only way for a log to go, so that the sums stay right.
func (t *transaction) deleteLogs(where *conditions) error {
	freed := map[string]int64{}
	err := t.each("DELETE FROM logs "+where.String()+" RETURNING workspace, size", where.args, func(rows *sql.Rows) error {
		var workspace string
		var size int64
		err := rows.Scan(&workspace, &size)
		freed[workspace] += size
		return err
	})
	for workspace, size := range freed {
		err = cmp.Or(err, t.addToLogSize(workspace, -size))
	}
	return err
}

// shedLogs deletes, in the order of a query's tail, until it has freed some bytes.
func (t *transaction) shedLogs(excess int64, tail string, args ...any) error {
	for excess > 0 {
		var ids []string
		err := t.each("SELECT id, size FROM logs "+tail+" LIMIT "+strconv.Itoa(idsAtOnce), args, func(rows *sql.Rows) error {
			var id string
			var size int64
			err := rows.Scan(&id, &size)
			if excess > 0 {
				ids = append(ids, id)
				excess -= size
			}
			return err
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := t.deleteLogs(withID(ids)); err != nil {
			return err
		}
	}
	return nil
}

// fitLogs deletes the oldest of each workspace that has too many, and then the oldest of all.
func (t *transaction) fitLogs(limits Limits) error {
	sizes := map[string]int64{}
	err := t.each("SELECT workspace, size FROM log_sizes", nil, func(rows *sql.Rows) error {
		var workspace string
		var size int64
		err := rows.Scan(&workspace, &size)
		sizes[workspace] = size
		return err
	})
	if err != nil {
		return err
	}
	var total int64
	for workspace, size := range sizes {
		if err := t.shedLogs(size-limits.WorkspaceLogs, "WHERE workspace = $1 ORDER BY kept_ms", workspace); err != nil {
			return err
		}
		total += min(size, limits.WorkspaceLogs)
	}
	return t.shedLogs(total-int64(logsShare*float64(limits.Bytes)), "ORDER BY kept_ms")
}

func (t *transaction) pruneLogs(limits Limits, retained time.Time) error {
	expired := &conditions{}
	expired.add("kept_ms < ?", retained.UnixMilli())
	return errors.Join(t.deleteLogs(expired), t.fitLogs(limits), t.exec("DELETE FROM log_sizes WHERE size = 0"))
}

// Logs answers a valid query about the job of a workspace, namespace, kind and name.
func (s *Store) Logs(ctx context.Context, job history.Job, query history.LogsQuery) (answer history.Logs, err error) {
	where := &conditions{}
	where.add("workspace = ? AND namespace = ? AND kind = ? AND name = ?", job.Workspace, job.Namespace, asText(strings.ToLower(job.Kind)), asText(job.Name))
	if query.UID != "" {
		where.add("id = ?", protocol.JobID(job.Workspace, query.UID))
	}
	err = s.read(ctx, func(t *transaction) error {
		stories, err := t.stories(where.String()+" ORDER BY created DESC, closed DESC LIMIT 1", where.args...)
		if err != nil || len(stories) == 0 {
			return err
		}
		kept, err := t.logsOf(stories[0].ID())
		answer = stories[0].ChooseLogs(query, kept)
		return err
	})
	return answer, err
}

// logsOf passes over one that is damaged.
func (t *transaction) logsOf(job string) (logs []history.KeptLog, err error) {
	err = t.each("SELECT about, text FROM logs WHERE job = $1", []any{job}, func(rows *sql.Rows) error {
		var about []byte
		var log history.KeptLog
		err := rows.Scan(&about, &log.Text)
		if json.Unmarshal(about, &log) == nil {
			logs = append(logs, log)
		}
		return err
	})
	return logs, err
}
