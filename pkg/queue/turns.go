package queue

import (
	"cmp"
	"iter"
	"slices"
)

// inTurn yields a cycle's nominations in the order in which they are served. Jobs that borrow less
// go first, then those of higher priority, then the older.
func (e *Engine) inTurn(nominations []*nomination) iter.Seq[*nomination] {
	slices.SortFunc(nominations, func(a, b *nomination) int {
		if a.plan.borrowing != b.plan.borrowing {
			return cmp.Compare(a.plan.borrowing, b.plan.borrowing)
		}
		return a.job.Compare(b.job)
	})
	if !e.options.FairSharing {
		return slices.Values(nominations)
	}

	// Shares mean nothing between trees. So the order above deals the turns to the trees, and each
	// tree gives its turns to the queues with the lowest share.
	brackets := map[*account]*bracket{}
	for _, n := range nominations {
		bracketOf(n.job.class.queue.account, brackets).entrant = n
	}
	return func(yield func(*nomination) bool) {
		for _, n := range nominations {
			t := n.job.class.queue.tree
			if !yield(brackets[t.root].next(t)) {
				return
			}
		}
	}
}

// bracket is an account's part in the tournament for the next turn. Each cohort puts forward the
// entrant of the child whose share would be the lowest with that entrant admitted.
type bracket struct {
	account *account
	// entrant is the nomination that the account puts forward.
	entrant *nomination
	// share and borrows describe the account with its entrant admitted.
	share   share
	borrows bool

	ranked ordered[*bracket]
	// unranked is the children that have yet to put an entrant forward. Only the winner's usage changes
	// with a turn, so the others keep their rank.
	unranked []*bracket
}

func bracketOf(a *account, brackets map[*account]*bracket) *bracket {
	b := brackets[a]
	if b == nil {
		b = &bracket{account: a}
		brackets[a] = b
		if a.parent != nil {
			parent := bracketOf(a.parent, brackets)
			parent.unranked = append(parent.unranked, b)
		}
	}
	return b
}

func (b *bracket) Compare(other *bracket) int {
	if order := cmp.Or(falseFirst(b.borrows, other.borrows), b.share.Compare(other.share)); order != 0 {
		return order
	}
	return b.entrant.job.Compare(other.entrant.job)
}

// next removes and returns the account's best nomination, or nil if it has none left.
func (b *bracket) next(t *tree) *nomination {
	if b.account.queue != nil {
		n := b.entrant
		b.entrant = nil
		return n
	}
	for _, child := range b.unranked {
		if child.entrant = child.next(t); child.entrant != nil {
			child.rate(t)
			b.ranked.insert(child)
		}
	}
	b.unranked = b.unranked[:0]
	if len(b.ranked) == 0 {
		return nil
	}
	winner := b.ranked[0]
	b.ranked = b.ranked[1:]
	n := winner.entrant
	winner.entrant = nil
	b.unranked = append(b.unranked, winner)
	return n
}

func (b *bracket) rate(t *tree) {
	queue, charges := b.entrant.job.class.queue.account, b.entrant.plan.charges
	queue.spend(charges)
	defer queue.refund(charges)
	b.share = t.shareOf(b.account)
	b.borrows = slices.ContainsFunc(charges, func(c charge) bool { return c.amount > 0 && b.account.borrowsWith(charge{slot: c.slot}) })
}
