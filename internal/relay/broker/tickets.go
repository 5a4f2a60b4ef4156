package broker

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
)

const (
	ticketLifetime = time.Minute
	// maxOpenTickets bounds a workspace's requests that are answered and not yet used.
	maxOpenTickets = 128
)

// ticket is the leader's record of a request. It does not change.
type ticket struct {
	// id is empty if the request was refused. A hash would not do in its place: anyone who reads
	// a request can copy that into another.
	id      string
	refusal string
	key     requestKey
	uid     types.UID
	spec    workload.ExecRequestSpec
	expires time.Time
}

// tickets remembers each request for as long as it exists, so that none is answered twice.
type tickets struct {
	allowance *allowance[string]

	mu        sync.Mutex
	byRequest map[requestKey]*ticket
	// open holds, by ID, those that have not been used.
	open map[string]*ticket
}

func newTickets() *tickets {
	return &tickets{allowance: newAllowance[string](maxOpenTickets), byRequest: map[requestKey]*ticket{}, open: map[string]*ticket{}}
}

// issue takes a reason to refuse the request, or "".
func (ts *tickets) issue(key requestKey, uid types.UID, spec workload.ExecRequestSpec, refusal string, now time.Time) *ticket {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := &ticket{key: key, uid: uid, spec: spec, refusal: refusal, expires: now.Add(ticketLifetime)}
	switch {
	case refusal != "":
	case ts.allowance.take(key.Workspace):
		t.id = rand.Text()
		ts.open[t.id] = t
	default:
		t.refusal = fmt.Sprintf("this workspace has %d unused requests, which is the limit; they expire within a minute", maxOpenTickets)
	}
	ts.byRequest[key] = t
	return t
}

// of returns nil for a request that has no ticket.
func (ts *tickets) of(key requestKey) *ticket {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byRequest[key]
}

// forget follows a request's deletion, and voids its ticket.
func (ts *tickets) forget(key requestKey) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byRequest[key]; t != nil {
		ts.close(t)
		delete(ts.byRequest, key)
	}
}

// spent reports whether a ticket has been used or has expired.
func (ts *tickets) spent(t *ticket, now time.Time) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if !now.Before(t.expires) {
		ts.close(t)
		return true
	}
	return t.id != "" && ts.open[t.id] == nil
}

// redeem uses a ticket up, or returns nil. A wrong token leaves it to its owner.
func (ts *tickets) redeem(id, token string, now time.Time) *ticket {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.open[id]
	if t == nil || !now.Before(t.expires) || !matches(token, t.spec.TokenHash) {
		return nil
	}
	ts.close(t)
	return t
}

func (ts *tickets) close(t *ticket) {
	if ts.open[t.id] != nil {
		delete(ts.open, t.id)
		ts.allowance.give(t.key.Workspace)
	}
}

func matches(token, hash string) bool {
	return token != "" && subtle.ConstantTimeCompare([]byte(relay.HashToken(token)), []byte(hash)) == 1
}

// allowance limits how many of something each key has at once.
type allowance[K comparable] struct {
	limit int

	mu    sync.Mutex
	taken map[K]int
}

func newAllowance[K comparable](limit int) *allowance[K] {
	return &allowance[K]{limit: limit, taken: map[K]int{}}
}

func (a *allowance[K]) take(key K) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.taken[key] >= a.limit {
		return false
	}
	a.taken[key]++
	return true
}

func (a *allowance[K]) give(key K) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.taken[key]--; a.taken[key] == 0 {
		delete(a.taken, key)
	}
}
