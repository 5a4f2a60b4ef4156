package program

import (
	"context"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/jobferry/jobferry/internal/protocol"
)

// willing stands for a Lease that takes every write, so that only TermLock can refuse one.
type willing struct{ resourcelock.Interface }

func (willing) Identity() string                                                { return "me" }
func (willing) Create(context.Context, resourcelock.LeaderElectionRecord) error { return nil }
func (willing) Update(context.Context, resourcelock.LeaderElectionRecord) error { return nil }

func TestLockIsGoodForOneTerm(t *testing.T) {
	lock := &TermLock{Interface: willing{}}
	won := resourcelock.LeaderElectionRecord{HolderIdentity: "me", LeaderTransitions: 3}
	for range 2 {
		if err := lock.Update(t.Context(), won); err != nil {
			t.Fatal(err)
		}
	}
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("me"), LeaseTransitions: new(int32(3))}}
	if lock.Term() != protocol.TermOf(lease) {
		t.Errorf("the hub has the term %q, and a syncer reads %q", lock.Term(), protocol.TermOf(lease))
	}

	if lock.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "me", LeaderTransitions: 5}) == nil {
		t.Error("it took the Lease back after another leader")
	}
	if lock.Create(t.Context(), won) == nil {
		t.Error("it recreated a deleted Lease")
	}
	if err := lock.Update(t.Context(), resourcelock.LeaderElectionRecord{LeaderTransitions: 3}); err != nil || lock.Term() != protocol.TermOf(lease) {
		t.Errorf("releasing the Lease gave %v and the term %q", err, lock.Term())
	}
}
