// Package term names the hub's periods of leadership, so that a syncer can tell an order of the
// present leader from one that a deposed leader wrote late.
package term

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
)

// Of returns the term that the hub's Lease shows.
func Of(lease *coordinationv1.Lease) string {
	return format(ptr.Deref(lease.Spec.LeaseTransitions, 0), ptr.Deref(lease.Spec.HolderIdentity, ""))
}

// The holder is part of a term because the count starts again if the Lease is deleted.
func format(transitions int32, holder string) string {
	return fmt.Sprintf("%d/%s", transitions, holder)
}

// Lock is a leader-election lock that is good for one term. A leader that was paused could
// otherwise take the Lease back unawares, with a ledger from before another's reign.
type Lock struct {
	resourcelock.Interface

	term atomic.Pointer[string]
}

// Term returns the term that this lock won, or "" before it has.
func (l *Lock) Term() string {
	return ptr.Deref(l.term.Load(), "")
}

// Create implements resourcelock.Interface.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.Term() != "" {
		return errors.New("the Lease was deleted, which ends this term")
	}
	return l.remember(record, l.Interface.Create(ctx, record))
}

// Update implements resourcelock.Interface.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if won := l.Term(); won != "" && record.HolderIdentity == l.Identity() && termOf(record) != won {
		return errors.New("another hub has led in the meantime, which ends this term")
	}
	return l.remember(record, l.Interface.Update(ctx, record))
}

func (l *Lock) remember(record resourcelock.LeaderElectionRecord, err error) error {
	if err == nil {
		l.term.CompareAndSwap(nil, new(termOf(record)))
	}
	return err
}

func termOf(record resourcelock.LeaderElectionRecord) string {
	return format(int32(record.LeaderTransitions), record.HolderIdentity)
}
