package job

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
)

// record is what the hub keeps about a job between reconciles. All of it can be lost with the leader.
type record struct {
	reader  *controller.Reader
	arrival atomic.Pointer[arrival]

	// Only the job's reconcile uses these.
	memory memory
	// unsettled is a start whose write may or may not have happened.
	unsettled *workload.Assignment
}

// arrival is a job's entry into the cache, in this term.
type arrival struct {
	at time.Time
	// order is less than a second. It orders the jobs that were created within one.
	order time.Duration
}

// memory is the part of a record that decisions read and change.
type memory struct {
	// assigned is true if a job of this name has had an Assignment, or may have.
	assigned bool
	// fencedUntil is when no copy of an unanswered creation can be on its way to kcp any more.
	fencedUntil time.Time

	// The rest is about the job with this UID.
	uid types.UID
	// lastAttempt is retired, and may be erased before the next attempt takes over its history.
	lastAttempt *workload.Assignment
	// admittedAt is set from the write of a run until its start is reported.
	admittedAt time.Time
	// inactive is what the job's Workload said last.
	inactive bool
	// setbacks holds, by target, why the job is not to go there for now. It is replaced, never changed.
	setbacks map[string]setback
}

type setback struct {
	objection string
	until     time.Time
}

// about forgets what is known of an earlier job of the same name.
func (m memory) about(uid types.UID) memory {
	if m.uid == uid {
		return m
	}
	return memory{assigned: m.assigned, fencedUntil: m.fencedUntil, uid: uid}
}

func (m memory) withSetback(target, objection string, until time.Time) memory {
	setbacks := map[string]setback{}
	maps.Copy(setbacks, m.setbacks)
	setbacks[target] = setback{objection, until}
	m.setbacks = setbacks
	return m
}

// records is ready to use as its zero value.
type records struct {
	mu       sync.Mutex
	byKey    map[tenant.JobKey]*record
	arrivals time.Duration
}

func (rs *records) of(key tenant.JobKey, queue *controller.Queue[tenant.JobKey]) *record {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.ensure(key, queue)
}

func (rs *records) ensure(key tenant.JobKey, queue *controller.Queue[tenant.JobKey]) *record {
	if rs.byKey == nil {
		rs.byKey = map[tenant.JobKey]*record{}
	}
	if rs.byKey[key] == nil {
		rs.byKey[key] = &record{reader: controller.NewReader(func(delay time.Duration) { queue.AddAfter(key, delay) })}
	}
	return rs.byKey[key]
}

func (rs *records) noteArrival(key tenant.JobKey, queue *controller.Queue[tenant.JobKey], now time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.arrivals++
	rs.ensure(key, queue).arrival.Store(&arrival{at: now, order: rs.arrivals % time.Second})
}

func (rs *records) forget(key tenant.JobKey) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.byKey[key].reader.Reset()
	delete(rs.byKey, key)
}

const (
	// maxRequests is more than the jobs that are on their way through at one time.
	maxRequests = 512
	// maxRequestBytes keeps large jobs from filling the memory.
	maxRequestBytes = 16 << 10
)

// requests holds the latest jobs as they were read, because defaulting and validating one is most of the work of a
// reconcile. It also knows which Secrets are tokens. Its zero value is ready to use.
type requests struct {
	once         sync.Once
	jobs, tokens *lru.Cache
}

func (rs *requests) init() {
	rs.once.Do(func() {
		rs.jobs = lru.New(maxRequests)
		rs.tokens = lru.New(maxRequests)
	})
}

func (rs *requests) get(key tenant.JobKey) *request {
	rs.init()
	known, _ := rs.jobs.Get(key)
	r, _ := known.(*request)
	return r
}

func (rs *requests) put(key tenant.JobKey, r *request) {
	rs.init()
	if r.invalid == "" && len(r.spec.Raw) <= maxRequestBytes {
		rs.jobs.Add(key, r)
	}
}
