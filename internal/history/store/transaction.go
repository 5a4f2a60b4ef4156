package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobferry/jobferry/internal/history"
)

// recording is the one row of that table.
type recording struct {
	computeWorkspace string
	began            time.Time
	term             string
	completeUntil    time.Time
	handedOver       int64
	horizons         history.Horizons
}

// transaction has read the recording, and so sees one state of the store.
type transaction struct {
	*sql.Tx
	ctx        context.Context
	rowsAtOnce int
	recording  recording
	// damaged has the IDs of the stories that could not be read. Beginning one anew would charge its runs again.
	damaged []string
}

const recordingColumns = "compute_workspace, began, term, complete_until_ms, handed_over, jobs_horizon, usage_horizon, hours_horizon"

// write has the store to itself, and saves the changes that do makes to the recording.
func (s *Store) write(ctx context.Context, do func(*transaction) error) error {
	return s.transact(ctx, nil, "UPDATE recording SET began = began RETURNING "+recordingColumns, func(t *transaction) error {
		if err := do(t); err != nil {
			return err
		}
		r := t.recording
		return t.exec("UPDATE recording SET ("+recordingColumns+") = ($1, $2, $3, $4, $5, $6, $7, $8)",
			r.computeWorkspace, r.began.Unix(), r.term, r.completeUntil.UnixMilli(), r.handedOver, r.horizons.Jobs.Unix(), r.horizons.Usage.Unix(), r.horizons.Hours.Unix())
	})
}

// read holds no writer up.
func (s *Store) read(ctx context.Context, do func(*transaction) error) error {
	return s.transact(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead}, "SELECT "+recordingColumns+" FROM recording", do)
}

func (s *Store) transact(ctx context.Context, options *sql.TxOptions, readRecording string, do func(*transaction) error) error {
	tx, err := s.db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	// After a commit this does nothing.
	defer func() { _ = tx.Rollback() }()

	t := &transaction{Tx: tx, ctx: ctx, rowsAtOnce: s.rowsAtOnce}
	r := &t.recording
	var completeUntil int64
	err = tx.QueryRowContext(ctx, readRecording).Scan(&r.computeWorkspace, unixTime{&r.began}, &r.term, &completeUntil, &r.handedOver,
		unixTime{&r.horizons.Jobs}, unixTime{&r.horizons.Usage}, unixTime{&r.horizons.Hours})
	if err != nil {
		return err
	}
	r.completeUntil = time.UnixMilli(completeUntil).UTC()
	if err := do(t); err != nil {
		return err
	}
	return tx.Commit()
}

// unixTime scans seconds since 1970.
type unixTime struct{ *time.Time }

// Scan implements sql.Scanner.
func (u unixTime) Scan(value any) error {
	seconds, isInteger := value.(int64)
	if !isInteger {
		return fmt.Errorf("%v is not a time", value)
	}
	*u.Time = time.Unix(seconds, 0).UTC()
	return nil
}

func (t *transaction) exec(statement string, args ...any) error {
	_, err := t.ExecContext(t.ctx, statement, args...)
	return err
}

// each calls scan for every row of a query.
func (t *transaction) each(query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := t.QueryContext(t.ctx, query, args...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = scan(rows)
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

// insert runs a statement for some rows, with their placeholders in place of its %s. No two rows may have the same key.
func (t *transaction) insert(statement string, rows [][]any) error {
	// The transaction's end closes these.
	prepared := map[int]*sql.Stmt{}
	for some := range slices.Chunk(rows, t.rowsAtOnce) {
		if prepared[len(some)] == nil {
			var err error
			if prepared[len(some)], err = t.PrepareContext(t.ctx, fmt.Sprintf(statement, placeholders(len(some), len(some[0])))); err != nil {
				return err
			}
		}
		if _, err := prepared[len(some)].ExecContext(t.ctx, slices.Concat(some...)...); err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns such as ($1, $2), ($3, $4).
func placeholders(rows, columns int) string {
	tuples := make([]string, rows)
	for row := range tuples {
		numbered := make([]string, columns)
		for column := range numbered {
			numbered[column] = "$" + strconv.Itoa(row*columns+column+1)
		}
		tuples[row] = "(" + strings.Join(numbered, ", ") + ")"
	}
	return strings.Join(tuples, ", ")
}

// stored is a story, and the JSON that it was read from. That is empty for a new one.
type stored struct {
	*history.Story
	json string
}

// stories reads those that a query's tail selects. It passes over one that is damaged, so that no row can stop the rest.
func (t *transaction) stories(tail string, args ...any) (found []stored, err error) {
	err = t.each("SELECT id, submitter, story FROM jobs "+tail, args, func(rows *sql.Rows) error {
		var id string
		row := stored{Story: &history.Story{}}
		if err := rows.Scan(&id, &row.Submitter, &row.json); err != nil {
			return err
		}
		if json.Unmarshal([]byte(row.json), row.Story) == nil {
			found = append(found, row)
		} else {
			t.damaged = append(t.damaged, id)
		}
		return nil
	})
	return found, err
}

// conditions builds a WHERE clause. Values only ever travel as arguments.
type conditions struct {
	clauses []string
	args    []any
}

// add takes a clause with a ? for each value.
func (c *conditions) add(clause string, values ...any) {
	for _, value := range values {
		c.args = append(c.args, value)
		clause = strings.Replace(clause, "?", fmt.Sprintf("$%d", len(c.args)), 1)
	}
	c.clauses = append(c.clauses, clause)
}

// equal adds nothing for an empty value.
func (c *conditions) equal(column, value string) {
	if value != "" {
		c.add(column+" = ?", asText(value))
	}
}

func (c *conditions) filter(f history.Filter) {
	c.equal("workspace", f.Workspace)
	c.equal("namespace", f.Namespace)
	c.equal("queue", f.Queue)
	c.equal("cluster", f.Cluster)
	if f.Submitter == history.Unknown {
		c.add("submitter IN ('', ?)", history.Unknown)
	} else {
		c.equal("submitter", f.Submitter)
	}
}

func (c *conditions) String() string {
	if len(c.clauses) == 0 {
		return ""
	}
	return "WHERE " + strings.Join(c.clauses, " AND ")
}

// idsAtOnce keeps a statement well within either database's limit on arguments.
const idsAtOnce = 200

func withID(ids []string) *conditions {
	c := &conditions{clauses: []string{"id IN " + placeholders(1, len(ids))}}
	for _, id := range ids {
		c.args = append(c.args, id)
	}
	return c
}

// maxText keeps a user's name within what PostgreSQL can index.
const maxText = 512

// asText makes any string one that PostgreSQL takes. One that it refused would fail its whole batch, for ever.
func asText(s string) string {
	s = strings.ReplaceAll(s, "\x00", "\uFFFD")
	return strings.ToValidUTF8(s[:min(len(s), maxText)], "\uFFFD")
}
