package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/kcp"
)

var start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func issue(ts *tickets, workspace, name, token string) *ticket {
	key := requestKey{logRequests, kcp.Key{Workspace: workspace, Namespace: "default", Name: name}}
	return ts.issue(key, "uid", workload.ExecRequestSpec{RequestSpec: workload.RequestSpec{TokenHash: relay.HashToken(token)}}, "", start)
}

func TestTicketIsGoodOnce(t *testing.T) {
	ts := newTickets()
	mine := issue(ts, "a", "request", "token")
	// Someone who read the request has copied its hash.
	issue(ts, "b", "request", "token")
	if ts.redeem(mine.id, "guess", start) != nil || ts.spent(mine, start) {
		t.Fatal("a wrong token opened the ticket, or used it up")
	}
	var wins atomic.Int32
	var racers sync.WaitGroup
	for range 16 {
		racers.Go(func() {
			if ts.redeem(mine.id, "token", start) == mine {
				wins.Add(1)
			}
		})
	}
	if racers.Wait(); wins.Load() != 1 || !ts.spent(mine, start) {
		t.Errorf("it was redeemed %d times", wins.Load())
	}
}

func TestTicketEnds(t *testing.T) {
	ts := newTickets()
	late, deleted, blank := issue(ts, "a", "late", "token"), issue(ts, "a", "deleted", "token"), issue(ts, "a", "blank", "")
	ts.forget(deleted.key)
	expiry := start.Add(ticketLifetime)
	if ts.redeem(late.id, "token", expiry) != nil || !ts.spent(late, expiry) {
		t.Error("an expired ticket is still good")
	}
	if ts.redeem(deleted.id, "token", start) != nil || ts.of(deleted.key) != nil {
		t.Error("a deleted request's ticket is still good")
	}
	if ts.redeem(blank.id, "", start) != nil {
		t.Error("no token at all was good")
	}
}

func TestOpenTicketsAreLimitedPerWorkspace(t *testing.T) {
	ts := newTickets()
	var last *ticket
	for i := range maxOpenTickets {
		last = issue(ts, "a", fmt.Sprint(i), "token")
	}
	refused := issue(ts, "a", "one-more", "token")
	if last.id == "" || refused.id != "" || ts.redeem("", "token", start) != nil || issue(ts, "b", "other", "token").id == "" {
		t.Error("want the limit to refuse one ticket of one workspace")
	}
	if ts.spent(refused, start) || !ts.spent(refused, start.Add(ticketLifetime)) {
		t.Error("a refusal must last long enough to be read, and then expire")
	}
	ts.redeem(last.id, "token", start)
	ts.forget(last.key)
	if issue(ts, "a", "next", "token").id == "" || issue(ts, "a", "after", "token").id != "" {
		t.Error("want a used ticket to make room for exactly one")
	}
}
