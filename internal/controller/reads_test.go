package controller

import (
	"slices"
	"testing"
	"time"
)

func TestAChangeWakesThoseWhoLastReadIt(t *testing.T) {
	var topics Topics[string]
	var woken []string
	reader := func(name string, facts ...string) *Reader {
		r := NewReader(func(time.Duration) { woken = append(woken, name) })
		for _, fact := range facts {
			topics.Subscribe(r, fact)
		}
		return r
	}
	expect := func(want ...string) {
		t.Helper()
		if !slices.Equal(woken, want) {
			t.Errorf("woken: %v, want %v", woken, want)
		}
		woken = nil
	}
	older, newer := reader("older", "queue", "queue", "pin"), reader("newer", "queue")
	topics.Subscribe(nil, "queue")

	topics.Changed("queue")
	expect("older", "newer")
	topics.ChangedWhere(func(fact string) bool { return fact == "pin" })
	expect("older")
	topics.Changed("unread")
	expect()

	older.Reset()
	topics.Changed("queue")
	expect("newer")
	if newer.Reset(); len(topics.byKey) > 0 {
		t.Errorf("facts that nobody reads are kept: %v", topics.byKey)
	}
}
