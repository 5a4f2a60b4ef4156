package dispatch

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// record is what the hub remembers about a job between passes. All of it can be lost with the leader.
type record struct {
	// arrival orders the jobs created within one second.
	arrival atomic.Int64
	// arrivedAt is when the job came into the cache, if that was in this term.
	arrivedAt atomic.Pointer[time.Time]
	standing  atomic.Pointer[standing]

	// Only the job controller uses these.
	uid types.UID
	// assigned is true if a job of this name has had an Assignment, or may have.
	assigned bool
	// unresolved is a start whose write may or may not have happened.
	unresolved *workload.Assignment
	// fencedUntil is when no copy of an unresolved start can be on its way to kcp any more.
	fencedUntil time.Time
	// retired is the last attempt, which may be erased before the next one takes over its history.
	retired *workload.Assignment
	// admittedAt is set from the write of a run until its start is reported.
	admittedAt time.Time
	// inactive is what the job's Workload said last.
	inactive bool
	// setbacks holds, by target, why the job is not to go there for now.
	setbacks map[string]setback

	// Only the mirror uses these: the names of the events that it has sent, and whether it owes one.
	announced          sets.Set[string]
	announcementFailed bool

	// reads is guarded by records.mu.
	reads []reference
}

type setback struct {
	objection string
	until     time.Time
}

// standing is the job controller's last word on a job, for the mirror to show. It is not changed
// once it is published.
type standing struct {
	uid types.UID
	// assignment is nil until the job is first placed.
	assignment *workload.Assignment
	// queueing is nil if the job is not queued.
	queueing *queueing
	// obstacle keeps the job out of the engine. If a waiting job has none, the engine says why it waits.
	obstacle *queue.Wait
	// invalid says why the job can never run.
	invalid string
	// notice says why a placed job's view may differ from what runs.
	notice *queue.Wait
}

// reference is an object in a tenant workspace.
type reference struct {
	resource schema.GroupVersionResource
	key      kcp.Key
}

// records holds a record for every known job, and knows which jobs each object matters to.
type records struct {
	arrivals atomic.Int64

	mu     sync.Mutex
	byJob  map[jobKey]*record
	readBy map[reference]sets.Set[jobKey]
}

func newRecords() *records {
	return &records{byJob: map[jobKey]*record{}, readBy: map[reference]sets.Set[jobKey]{}}
}

func (r *records) ensure(key jobKey) *record {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byJob[key] == nil {
		r.byJob[key] = &record{}
	}
	return r.byJob[key]
}

// find returns a job's record and standing, or nils if there is nothing to show yet.
func (r *records) find(key jobKey) (*record, *standing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if record := r.byJob[key]; record != nil {
		return record, record.standing.Load()
	}
	return nil, nil
}

func (r *records) keys() []jobKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.byJob))
}

func (r *records) noteArrival(key jobKey) {
	record := r.ensure(key)
	record.arrival.Store(r.arrivals.Add(1) % int64(time.Second))
	record.arrivedAt.Store(new(time.Now()))
}

// noteRead makes later changes to an object wake the job. Call it before reading the object.
func (r *records) noteRead(key jobKey, ref reference) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.readBy[ref].Has(key) {
		return
	}
	if r.readBy[ref] == nil {
		r.readBy[ref] = sets.New[jobKey]()
	}
	r.readBy[ref].Insert(key)
	r.byJob[key].reads = append(r.byJob[key].reads, ref)
}

func (r *records) readers(ref reference) []jobKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.readBy[ref].UnsortedList()
}

func (r *records) forget(key jobKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ref := range r.byJob[key].reads {
		if r.readBy[ref].Delete(key).Len() == 0 {
			delete(r.readBy, ref)
		}
	}
	delete(r.byJob, key)
}
