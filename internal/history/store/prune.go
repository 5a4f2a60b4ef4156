package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jobferry/jobferry/internal/history"
)

// Limits say what is kept.
type Limits struct {
	Retention time.Duration
	// Bytes bounds the rows and their indexes, by an estimate. Past it the oldest go, although they are within the retention.
	Bytes int64
	// WorkspaceLogs bounds the logs that are kept for one workspace, in bytes.
	WorkspaceLogs int64
}

// Each table has its own share of the bytes, so that a flood of jobs does not erase the record of usage.
const (
	// The logs' share is a part of the jobs', who have all that the logs do not take.
	jobsShare        = 0.73
	logsShare        = 0.20
	sessionsShare    = 0.02
	hoursShare       = 0.08
	daysShare        = 0.08
	longBlocksShare  = 0.06
	submissionsShare = 0.03

	// smallRow is roughly what a row of the other tables takes, in bytes.
	smallRow = 200
	// submissionsKept is how long the leader may take to see a job.
	submissionsKept = 24 * time.Hour
	// deletedAtOnce keeps the store from being locked for long.
	deletedAtOnce = 5000
)

// Prune deletes what is past the limits. Jobs that wait or run are never deleted.
func (s *Store) Prune(ctx context.Context, limits Limits, now time.Time) error {
	var horizons history.Horizons
	var submissions time.Time
	err := s.read(ctx, func(t *transaction) (err error) {
		horizons, submissions, err = t.findHorizons(limits, now)
		return err
	})
	if err != nil {
		return err
	}
	for more := true; more && err == nil; {
		err = s.write(ctx, func(t *transaction) (err error) {
			more, err = t.deleteBefore(horizons, submissions)
			return err
		})
	}
	if err != nil {
		return err
	}
	return s.write(ctx, func(t *transaction) error {
		retained := now.Add(-limits.Retention)
		return errors.Join(t.pruneSessions(limits, retained), t.pruneLogs(limits, retained))
	})
}

func (t *transaction) findHorizons(limits Limits, now time.Time) (horizons history.Horizons, submissions time.Time, err error) {
	var errs []error
	// overflow returns a time such that the rows from then on fit in their share.
	overflow := func(query string, share float64) (at time.Time) {
		err := t.QueryRowContext(t.ctx, query+" DESC LIMIT 1 OFFSET $1", int64(share*float64(limits.Bytes)/smallRow)).Scan(unixTime{&at})
		if !errors.Is(err, sql.ErrNoRows) {
			errs = append(errs, err)
		}
		return at.Add(time.Second)
	}
	var logs int64
	errs = append(errs, t.QueryRowContext(t.ctx, "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM log_sizes").Scan(&logs))
	jobs, err := t.overflowOfJobs(int64(jobsShare*float64(limits.Bytes)) - min(logs, int64(logsShare*float64(limits.Bytes))))
	retained := now.Add(-limits.Retention)
	horizons = history.Horizons{
		Jobs:  latest(retained, jobs),
		Hours: latest(history.WholeDay(now.Add(-history.HoursKept)), overflow(startsOfSums(3600), hoursShare)),
		Usage: latest(history.WholeDay(retained),
			overflow(startsOfSums(86400), daysShare),
			overflow(startsOfSums(691200), longBlocksShare)),
	}
	submissions = latest(now.Add(-submissionsKept), overflow("SELECT created FROM submissions ORDER BY created", submissionsShare))
	return horizons, submissions, errors.Join(append(errs, err)...)
}

// startsOfSums selects the start of every row of usage and of waits whose block has a length, in seconds.
func startsOfSums(span int) string {
	return fmt.Sprintf("SELECT start FROM usage WHERE span = %d UNION ALL SELECT start FROM waits WHERE span = %[1]d ORDER BY start", span)
}

// overflowOfJobs returns a time such that the jobs which were closed from then on fit, with the open ones.
func (t *transaction) overflowOfJobs(room int64) (at time.Time, err error) {
	var excess int64
	if err := t.QueryRowContext(t.ctx, "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM jobs").Scan(&excess); err != nil {
		return at, err
	}
	if excess -= room; excess <= 0 {
		return at, nil
	}
	errEnough := errors.New("enough")
	err = t.each("SELECT closed, size FROM jobs WHERE closed > 0 ORDER BY closed", nil, func(rows *sql.Rows) error {
		var size int64
		if err := rows.Scan(unixTime{&at}, &size); err != nil {
			return err
		}
		if excess -= size; excess <= 0 {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return at.Add(time.Second), err
}

// deleteBefore reports whether there may be more jobs to delete.
func (t *transaction) deleteBefore(horizons history.Horizons, submissions time.Time) (more bool, err error) {
	kept := &t.recording.horizons
	*kept = history.Horizons{Jobs: latest(kept.Jobs, horizons.Jobs), Usage: latest(kept.Usage, horizons.Usage), Hours: latest(kept.Hours, horizons.Hours)}
	deleteSums := func(table string) error {
		return errors.Join(
			t.exec("DELETE FROM "+table+" WHERE span = 3600 AND start < $1", latest(kept.Hours, kept.Usage).Unix()),
			t.exec("DELETE FROM "+table+" WHERE span IN (86400, 691200) AND start < $1", kept.Usage.Unix()),
		)
	}
	err = errors.Join(
		deleteSums("usage"),
		deleteSums("waits"),
		t.exec("DELETE FROM submissions WHERE created < $1", submissions.Unix()),
		t.exec("DELETE FROM gaps WHERE until < $1", min(kept.Jobs.Unix(), kept.Usage.Unix())),
	)
	if err != nil {
		return false, err
	}
	result, err := t.ExecContext(t.ctx, "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE closed > 0 AND closed < $1 LIMIT $2)", kept.Jobs.Unix(), deletedAtOnce)
	if err != nil {
		return false, err
	}
	deleted, err := result.RowsAffected()
	return deleted == deletedAtOnce, err
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
