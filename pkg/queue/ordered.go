package queue

import "slices"

// ordered is a sorted slice. An element's place in the order must not change while it is in it.
type ordered[T interface{ Compare(T) int }] []T

func (o ordered[T]) search(x T) (int, bool) {
	return slices.BinarySearchFunc(o, x, T.Compare)
}

// insert adds x and returns its index.
func (o *ordered[T]) insert(x T) int {
	i, _ := o.search(x)
	*o = slices.Insert(*o, i, x)
	return i
}

// remove takes x out, if it is there, and returns its index.
func (o *ordered[T]) remove(x T) int {
	i, found := o.search(x)
	switch {
	case found && i == 0:
		// Queues lose their first element most often, and this moves nothing.
		clear((*o)[:1])
		*o = (*o)[1:]
	case found:
		*o = slices.Delete(*o, i, i+1)
	}
	return i
}

// falseFirst orders false before true.
func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
