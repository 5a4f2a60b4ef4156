package dispatch

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestSilenceGrowsOnlyWhileTheHubHearsItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(40 * time.Second)
		f.update("east", &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: "east"}})
		namespace := f.get("east").namespace
		expect := func(when string, ready bool) {
			t.Helper()
			if got := f.get("east").ready; got != ready {
				t.Fatalf("%s, ready is %t", when, got)
			}
		}
		expect("before any heartbeat", false)
		f.heard(namespace, false)
		expect("after the first heartbeat", true)

		time.Sleep(time.Hour)
		f.tick()
		expect("after an outage of kcp or the hub", true)

		for range 20 {
			time.Sleep(2 * time.Second)
			f.tick()
		}
		expect("after 40s of silence", false)
		f.heard(namespace, false)
		expect("on finding the old Lease", false)
		f.heard(namespace, true)
		expect("on a renewal", true)
	})
}
