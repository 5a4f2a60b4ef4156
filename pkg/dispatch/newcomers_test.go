package dispatch

import "testing"

func TestOnlyTheFirstStartOfAJobFromThisTermIsTrusted(t *testing.T) {
	n := newNewcomers()
	n.note("before")
	n.leading.Store(true)
	n.note("during")
	if before, first, second := n.take("before"), n.take("during"), n.take("during"); before || !first || second {
		t.Errorf("from before the term: %t, at its first start: %t, at its second: %t", before, first, second)
	}
}
