package job

import (
	"sync"
	"time"
)

// record is what the syncer knows about an Assignment between reconciles. No promise depends on it.
type record struct {
	// memory is the reconcile's own.
	memory memory

	mu    sync.Mutex
	notes notes
}

type memory struct {
	// jobVersion is the latest resourceVersion of the job that the syncer has read or written.
	jobVersion string
	// haltedAt is when the job was first known to be suspended or gone.
	haltedAt time.Time
	// waitingSince is when the start first met an obstacle that will pass.
	waitingSince time.Time
}

// note changes the notes, and returns them as they then are.
func (r *record) note(change func(*notes)) notes {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.notes)
	return r.notes
}

// records is ready to use as its zero value.
type records struct {
	mu     sync.Mutex
	byName map[string]*record
}

func (rs *records) of(assignment string) *record {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byName == nil {
		rs.byName = map[string]*record{}
	}
	if rs.byName[assignment] == nil {
		rs.byName[assignment] = &record{}
	}
	return rs.byName[assignment]
}

func (rs *records) forget(assignment string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.byName, assignment)
}
