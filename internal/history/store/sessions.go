package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jobferry/jobferry/internal/history"
)

// sessionRow is roughly what a session takes, in bytes.
const sessionRow = 600

func (t *transaction) saveSessions(sessions []history.Session) error {
	for _, session := range sessions {
		encoded, err := json.Marshal(session)
		if err != nil {
			return err
		}
		err = t.exec("INSERT INTO sessions (id, job, opened, session) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET session = excluded.session",
			session.ID, session.JobID, session.Opened.Unix(), string(encoded))
		if err != nil {
			return err
		}
	}
	return nil
}

// sessionsOf returns a job's latest, and passes over one that is damaged.
func (t *transaction) sessionsOf(job string) (sessions []history.Session, err error) {
	err = t.each("SELECT session FROM sessions WHERE job = $1 ORDER BY opened DESC LIMIT $2", []any{job, history.MaxSessions}, func(rows *sql.Rows) error {
		var encoded []byte
		var session history.Session
		err := rows.Scan(&encoded)
		if json.Unmarshal(encoded, &session) == nil {
			sessions = append(sessions, session)
		}
		return err
	})
	slices.Reverse(sessions)
	return sessions, err
}

func (t *transaction) pruneSessions(limits Limits, retained time.Time) error {
	var overflow time.Time
	room := int64(sessionsShare * float64(limits.Bytes) / sessionRow)
	err := t.QueryRowContext(t.ctx, "SELECT opened FROM sessions ORDER BY opened DESC LIMIT 1 OFFSET $1", room).Scan(unixTime{&overflow})
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	return t.exec("DELETE FROM sessions WHERE opened < $1", latest(retained, overflow).Unix())
}
