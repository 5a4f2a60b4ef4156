package fleet

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/ledger"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// engine keeps why each target is unavailable.
type engine map[string]string

func (e engine) SetTarget(t queue.Target) { e[t.Name] = t.Unavailable }
func (e engine) RemoveTarget(name string) { delete(e, name) }

func east() *workload.SyncTarget {
	return &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: "east", UID: "1", Finalizers: []string{ledger.Finalizer}}}
}

func TestSilenceGrowsOnlyWhileTheHubHearsItself(t *testing.T) {
	now, offers := clocktesting.NewFakeClock(time.Now()), engine{}
	f := New(40*time.Second, now, offers)
	f.Update("east", east())
	namespace := f.Get(nil, "east").Namespace
	expect := func(when, unavailable string) {
		t.Helper()
		if got := offers["east"]; got != unavailable {
			t.Fatalf("%s, the engine is told %q", when, got)
		}
	}
	expect("before any heartbeat", "has no syncer running yet")
	f.Heard(namespace, false)
	expect("after the first heartbeat", "")

	now.Step(time.Hour)
	f.Tick()
	expect("after an outage of kcp or the hub", "")

	for range 20 {
		now.Step(2 * time.Second)
		f.Tick()
	}
	expect("after 40s of silence", "is unreachable")
	f.Heard(namespace, false)
	expect("on finding the old Lease", "is unreachable")
	f.Heard(namespace, true)
	expect("on a renewal", "")
}

func TestAChangeWakesOnlyThoseWhoReadThatPart(t *testing.T) {
	namespace := kcp.Key{Workspace: "team", Name: "default"}
	a := &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.TargetNamespace("east", "1")}, Spec: workload.AssignmentSpec{Target: "east"}}
	for want, change := range map[string]func(*workload.SyncTarget){
		"":                         func(s *workload.SyncTarget) { s.Status.Capacity = &workload.Capacity{} },
		"running":                  func(s *workload.SyncTarget) { s.Spec.Unschedulable = true },
		"running waiting":          func(s *workload.SyncTarget) { s.Labels = map[string]string{"region": "east"} },
		"finished running":         func(s *workload.SyncTarget) { s.DeletionTimestamp = &metav1.Time{} },
		"finished running waiting": func(s *workload.SyncTarget) { s.UID = "2" },
		"claiming": func(s *workload.SyncTarget) {
			s.Status.Claims = []workload.Claim{{Workspace: "team", Namespace: "default"}}
		},
	} {
		f := New(time.Minute, clock.RealClock{}, engine{})
		f.Update("east", east())
		woken := sets.New[string]()
		reader := func(name string) *controller.Reader {
			return controller.NewReader(func(time.Duration) { woken.Insert(name) })
		}
		f.IsLeaving(reader("finished"), a)
		f.Of(reader("running"), a)
		f.Offers(reader("waiting"))
		f.Claims(reader("claiming"), namespace)
		f.Size(reader("counting"))

		changed := east()
		change(changed)
		f.Update("east", changed)
		if got := strings.Join(sets.List(woken), " "); got != want {
			t.Errorf("woke %q, want %q", got, want)
		}
	}
}

func TestTheSizeFollowsTargetsThatComeAndGo(t *testing.T) {
	f := New(time.Minute, clock.RealClock{}, engine{})
	for _, c := range []struct {
		target *workload.SyncTarget
		want   int
	}{{east(), 1}, {nil, 0}} {
		isWoken := false
		f.Size(controller.NewReader(func(time.Duration) { isWoken = true }))
		f.Update("east", c.target)
		if got := f.Size(nil); got != c.want || !isWoken {
			t.Errorf("got the size %d, want %d. Its reader is woken: %t", got, c.want, isWoken)
		}
	}
}
