package queue

import (
	"cmp"
	"math"
)

// share is how much an account borrows of its dominant resource, in thousandths of what its cohort
// can lend.
type share struct {
	ratio, weight float64
	borrows       bool
}

// measure works out what each cohort from a downwards can lend.
func (t *tree) measure(a *account) {
	if a.queue != nil {
		return
	}
	a.lendable = make([]float64, len(t.resources))
	for i, slots := range t.resources {
		for _, s := range slots {
			a.lendable[i] += float64(a.potential(s))
		}
	}
	for _, child := range a.children {
		t.measure(child)
	}
}

func (t *tree) shareOf(a *account) share {
	if !a.shareIsKnown {
		a.share, a.shareIsKnown = t.measureShare(a), true
	}
	return a.share
}

func (t *tree) measureShare(a *account) share {
	result := share{weight: a.weight}
	if a.parent == nil {
		return result
	}
	for i, slots := range t.resources {
		var borrowed float64
		for _, s := range slots {
			borrowed += float64(max(a.cells[s].used-a.cells[s].quota, 0))
		}
		if borrowed > 0 {
			result.borrows = true
			if lendable := a.parent.lendable[i]; lendable > 0 {
				result.ratio = max(result.ratio, borrowed*1000/lendable)
			}
		}
	}
	return result
}

// weighted is infinite for an account of weight 0 that borrows.
func (s share) weighted() float64 {
	if s.ratio == 0 {
		return 0
	}
	return s.ratio / s.weight
}

func (s share) Compare(other share) int {
	a, b := s.weighted(), other.weighted()
	if math.IsInf(a, 1) && math.IsInf(b, 1) {
		return cmp.Compare(s.ratio, other.ratio)
	}
	return cmp.Compare(a, b)
}

func (s share) rounded() int64 {
	if weighted := math.Ceil(s.weighted()); weighted < math.MaxInt64 {
		return int64(weighted)
	}
	return math.MaxInt64
}
