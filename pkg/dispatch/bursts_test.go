package dispatch

import (
	"testing"
	"time"
)

func TestTheMirrorYieldsToABurstForALimitedTime(t *testing.T) {
	b, began := newBursts(), time.Unix(1000, 0)
	now := began
	for ; now.Sub(began) < 2*maxYield; now = now.Add(burstGap / 2) {
		b.note("busy", now)
		if yields := b.yield("busy", now) > 0; yields != (now.Sub(began) < maxYield) {
			t.Fatalf("%s into the burst, yielding is %t", now.Sub(began), yields)
		}
		if b.yield("other", now) > 0 {
			t.Fatal("another workspace waits too")
		}
	}
	now = now.Add(burstGap)
	if b.note("busy", now); b.yield("busy", now) != burstGap {
		t.Error("the next burst gets no head start")
	}
	if b.yield("busy", now.Add(burstGap)) != 0 || len(b.byWorkspace) != 0 {
		t.Errorf("the burst does not end: %v", b.byWorkspace)
	}
}
