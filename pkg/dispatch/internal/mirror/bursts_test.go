package mirror

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

func TestTheMirrorYieldsToABurstForALimitedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy, other := tenant.JobKey{Key: kcp.Key{Workspace: "busy"}}, tenant.JobKey{Key: kcp.Key{Workspace: "other"}}
		var resumed atomic.Int64
		b := &Bursts{Clock: clock.RealClock{}, Resume: func(keys ...tenant.JobKey) { resumed.Add(int64(len(keys))) }}
		b.Queue = controller.New(controller.Options[string]{Name: "burst", Workers: 1, Reconcile: b.Reconcile})
		go b.Queue.Run(t.Context())

		for began := time.Now(); time.Since(began) < 2*maxYield; time.Sleep(burstGap / 2) {
			synctest.Wait()
			b.Note("busy")
			putOff, elapsed := b.PutOff(busy), time.Since(began)
			if elapsed < maxYield && !putOff || elapsed > maxYield+burstGap && putOff || putOff != (resumed.Load() == 0) {
				t.Fatalf("%s into the burst, the job is put off: %t, and has been resumed %d times", elapsed, putOff, resumed.Load())
			}
			if b.PutOff(other) {
				t.Fatal("another workspace waits too")
			}
		}
		time.Sleep(burstGap)
		if b.Note("busy"); !b.PutOff(busy) {
			t.Error("the next burst gets no head start")
		}
		time.Sleep(burstGap)
		synctest.Wait()
		if b.PutOff(busy) || resumed.Load() != 2 || len(b.byWorkspace) != 0 {
			t.Errorf("after two bursts the job has been resumed %d times, and these are left: %v", resumed.Load(), b.byWorkspace)
		}
	})
}
