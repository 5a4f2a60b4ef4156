// Package store keeps the history in SQLite or PostgreSQL, with the same statements for both.
package store

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // Registers the driver "sqlite".
)

// Address is where a store is.
type Address struct {
	// path is that of a SQLite file, and url that of a PostgreSQL database. One is set.
	path, url string
}

// ParseAddress takes sqlite:PATH or postgres://…. Its errors hold no password.
func ParseAddress(text string) (Address, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	switch scheme {
	case "sqlite":
		if strings.Trim(rest, "/") == "" {
			return Address{}, errors.New("sqlite: needs a file's path, as in sqlite:/var/lib/jobferry/history.db")
		}
		path, err := filepath.Abs(rest)
		return Address{path: path}, err
	case "postgres", "postgresql":
		address := Address{url: strings.TrimSpace(text)}
		if _, err := url.Parse(address.url); err != nil || !hasPlainPassword(rest) {
			return Address{}, errors.New("it is not a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE; percent-encode the password, or put it in PGPASSWORD")
		}
		return address, nil
	}
	return Address{}, errors.New("it must begin with sqlite: or postgres://")
}

// hasPlainPassword takes a URL after its scheme. If a password has a bare @, / or ?, the driver takes a part of it for
// the host or the database, and names that in its errors.
func hasPlainPassword(rest string) bool {
	rest, hasAuthority := strings.CutPrefix(rest, "//")
	user := rest[:max(0, strings.LastIndex(rest, "@"))]
	return hasAuthority && !strings.ContainsAny(user, "@/?#")
}

// The kinds of store.
const (
	SQLite     = "SQLite"
	PostgreSQL = "PostgreSQL"
)

// Kind is SQLite or PostgreSQL.
func (a Address) Kind() string {
	if a.path != "" {
		return SQLite
	}
	return PostgreSQL
}

// Store is an open history. Several processes may share one.
type Store struct {
	db *sql.DB
	// rowsAtOnce is how many one statement inserts. That saves round trips, and SQLite has none.
	rowsAtOnce int
}

// Open creates or upgrades the tables. A store serves one compute workspace, which is named by its logical cluster.
func Open(ctx context.Context, address Address, computeWorkspace string, now time.Time) (*Store, error) {
	db, err := address.connect()
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, rowsAtOnce: 1}
	if address.Kind() == PostgreSQL {
		s.rowsAtOnce = 200
	}
	if err = migrate(ctx, db, address.Kind(), migrations); err == nil {
		err = s.claim(ctx, computeWorkspace, now)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close waits for the statements that are under way.
func (s *Store) Close() error { return s.db.Close() }

func (a Address) connect() (*sql.DB, error) {
	if a.Kind() == PostgreSQL {
		config, err := pgx.ParseConfig(a.url)
		if err != nil {
			return nil, err
		}
		// A hub that hangs in a transaction must not lock its successor out.
		config.RuntimeParams["idle_in_transaction_session_timeout"] = "30s"
		return stdlib.OpenDB(*config), nil
	}
	// Only the hub's user may read who ran what. SQLite gives its other files the same mode.
	if err := os.MkdirAll(filepath.Dir(a.path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(a.path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	options := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(5000)", "journal_mode(WAL)", "synchronous(NORMAL)", "journal_size_limit(67108864)", "temp_store(MEMORY)"},
	}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: a.path, RawQuery: options.Encode()}).String())
}
