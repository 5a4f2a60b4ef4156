package program

import (
	"context"
	"errors"
	"sync/atomic"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"

	"github.com/jobferry/jobferry/internal/protocol"
)

// TermLock is a leader-election lock that is good for one term. A leader that was paused could
// otherwise take the Lease back unawares, with a ledger from before another's reign.
type TermLock struct {
	resourcelock.Interface

	term atomic.Pointer[string]
}

// Term returns the term that this lock won, or "" before it has.
func (l *TermLock) Term() string {
	return ptr.Deref(l.term.Load(), "")
}

// Create implements resourcelock.Interface.
func (l *TermLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.Term() != "" {
		return errors.New("the Lease was deleted, which ends this term")
	}
	return l.remember(record, l.Interface.Create(ctx, record))
}

// Update implements resourcelock.Interface.
func (l *TermLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if won := l.Term(); won != "" && record.HolderIdentity == l.Identity() && termOf(record) != won {
		return errors.New("another hub has led in the meantime, which ends this term")
	}
	return l.remember(record, l.Interface.Update(ctx, record))
}

func (l *TermLock) remember(record resourcelock.LeaderElectionRecord, err error) error {
	if err == nil {
		l.term.CompareAndSwap(nil, new(termOf(record)))
	}
	return err
}

func termOf(record resourcelock.LeaderElectionRecord) string {
	return protocol.Term(int32(record.LeaderTransitions), record.HolderIdentity)
}
