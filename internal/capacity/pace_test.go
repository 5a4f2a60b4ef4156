package capacity

import (
	"testing"
	"time"
)

func TestPause(t *testing.T) {
	for _, c := range []struct {
		clusters, size int
		want           time.Duration
	}{
		{1, 1 << 10, time.Second},
		{4, 256 << 10, 2 * time.Second},
		{5, 256 << 10, 4 * time.Second},
		{100, 2 << 10, time.Second},
		{100, 256 << 10, 64 * time.Second},
	} {
		if got := Pause(c.size, Share(c.clusters)); got != c.want {
			t.Errorf("one of %d clusters waits %s after %d bytes, want %s", c.clusters, got, c.size, c.want)
		}
	}
	if share := Share(4); share != 0 {
		t.Errorf("a small fleet's SyncTargets are given the share %d", share)
	}
}

func TestAFleetOfAnySizeUsesOverHalfItsBudgetAndNoMore(t *testing.T) {
	for clusters := 4; clusters <= 5000; clusters++ {
		rate := float64(clusters*MaxBytes) / Pause(MaxBytes, Share(clusters)).Seconds()
		if rate > fleetBytesPerSecond || rate <= fleetBytesPerSecond/2 {
			t.Fatalf("%d clusters report %.0f bytes a second", clusters, rate)
		}
	}
}
