package protocol

import (
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// Term names one period of a hub's leadership, so that a syncer can tell an order of the present leader
// from one that a deposed leader wrote late. The holder is part of it because the count of transitions
// starts again if the Lease is deleted.
func Term(transitions int32, holder string) string {
	return fmt.Sprintf("%d/%s", transitions, holder)
}

// TermOf returns the term that the hub's Lease shows.
func TermOf(lease *coordinationv1.Lease) string {
	return Term(ptr.Deref(lease.Spec.LeaseTransitions, 0), ptr.Deref(lease.Spec.HolderIdentity, ""))
}
