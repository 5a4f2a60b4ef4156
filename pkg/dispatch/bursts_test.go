package dispatch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/jobferry/jobferry/pkg/kcp"
)

func TestTheMirrorYieldsToABurstForALimitedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy, other := jobKey{Key: kcp.Key{Workspace: "busy"}}, jobKey{Key: kcp.Key{Workspace: "other"}}
		resumed := make(chan jobKey, 10)
		b := newBursts(func(keys ...jobKey) {
			for _, key := range keys {
				resumed <- key
			}
		})
		for began := time.Now(); time.Since(began) < 2*maxYield; time.Sleep(burstGap / 2) {
			synctest.Wait()
			b.note("busy")
			putOff, elapsed := b.putOff(busy), time.Since(began)
			if elapsed < maxYield && !putOff || elapsed > maxYield+burstGap && putOff || putOff != (len(resumed) == 0) {
				t.Fatalf("%s into the burst, the job is put off: %t, and has been resumed %d times", elapsed, putOff, len(resumed))
			}
			if b.putOff(other) {
				t.Fatal("another workspace waits too")
			}
		}

		time.Sleep(burstGap)
		if b.note("busy"); !b.putOff(busy) {
			t.Error("the next burst gets no head start")
		}
		time.Sleep(burstGap)
		synctest.Wait()
		if b.putOff(busy) || len(resumed) != 2 || len(b.byWorkspace) != 0 {
			t.Errorf("after two bursts the job has been resumed %d times, and these are left: %v", len(resumed), b.byWorkspace)
		}
	})
}
