package store

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/00001_begin.sql
var begin string

//go:embed migrations/00002_sessions_and_logs.sql
var sessionsAndLogs string

//go:embed migrations/00003_waits.sql
var waits string

// migrations are numbered from 1. A new format adds one at the end, and its rows to testdata.
var migrations = []string{begin, sessionsAndLogs, waits}

func migrate(ctx context.Context, db *sql.DB, kind string, migrations []string) error {
	dialect, clustered := goose.DialectSQLite3, "WITHOUT ROWID"
	var options []goose.ProviderOption
	if kind == PostgreSQL {
		dialect, clustered = goose.DialectPostgres, ""
		// Replicas start at the same time.
		locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 60))
		if err != nil {
			return err
		}
		options = append(options, goose.WithSessionLocker(locker))
	}
	for i, script := range migrations {
		up := &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, strings.ReplaceAll(script, "${CLUSTERED}", clustered))
			return err
		}}
		options = append(options, goose.WithGoMigrations(goose.NewGoMigration(int64(i+1), up, nil)))
	}
	provider, err := goose.NewProvider(dialect, db, nil, options...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("preparing the tables: %w", err)
	}
	version, err := provider.GetDBVersion(ctx)
	if err == nil && version > int64(len(migrations)) {
		return fmt.Errorf("a later release has changed the database to format %d, and this one knows only %d; upgrade the hub, or give it another database", version, len(migrations))
	}
	return err
}

// claim keeps a second installation out, whose hub would take the first one's jobs for deleted.
func (s *Store) claim(ctx context.Context, computeWorkspace string, now time.Time) error {
	return s.write(ctx, func(t *transaction) error {
		switch t.recording.computeWorkspace {
		case computeWorkspace:
			return nil
		case "":
			t.recording.computeWorkspace, t.recording.began = computeWorkspace, now
			return nil
		}
		return fmt.Errorf("the database has the history of another compute workspace, the logical cluster %s; give each hub's workspace its own", t.recording.computeWorkspace)
	})
}
