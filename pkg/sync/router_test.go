package sync

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/simulation"
)

// rig runs the syncer's controllers on a simulated cluster. The test plays the hub.
type rig struct {
	*simulation.World
	t    *testing.T
	east *simulation.Cluster
}

func newRig(t *testing.T) rig {
	w := simulation.NewWorld(simulation.Programs{NewSyncer: func(p simulation.SyncerPorts) simulation.Syncer {
		return newRouter(ports{
			Owner: p.Owner, Namespace: p.Namespace, KCP: p.KCP, Terms: p.Terms, Cluster: p.Cluster, Clock: p.Clock, Driver: p.Driver,
			Provide:     func(context.Context, *workload.Assignment, string) error { return nil },
			Undelivered: func(*workload.Assignment, string) string { return "" },
		})
	}}, 1, nil)
	t.Cleanup(func() {
		if err := w.Violation(); err != nil {
			t.Error(err)
		}
		w.Close()
	})
	return rig{w, t, w.Clusters[0]}
}

func (r rig) assign(kind kinds.Kind, name string, runFor time.Duration) {
	r.t.Helper()
	manifest, err := json.Marshal(simulation.Job{Kind: kind, Pods: 2, RunFor: runFor}.Manifest(name))
	if err != nil {
		r.t.Fatal(err)
	}
	resource := kind.Resource()
	a := &workload.Assignment{ObjectMeta: metav1.ObjectMeta{Namespace: r.east.Namespace, Name: name}}
	a.Spec.Source = workload.Source{Workspace: "team-a", Namespace: "default", Name: name, Group: resource.Group, Version: resource.Version, Resource: resource.Resource}
	a.Spec.Manifest.Raw = manifest
	if _, err := r.KCP.CreateAssignment(protocol.OrderRun(a, r.KCP.Term(), r.Now())); err != nil {
		r.t.Fatal(err)
	}
}

// order changes every Assignment.
func (r rig) order(change func(*workload.Assignment) *workload.Assignment) {
	r.t.Helper()
	for _, a := range r.KCP.Assignments() {
		if _, err := r.KCP.UpdateAssignment(change(a), protocol.Hub); err != nil {
			r.t.Fatal(err)
		}
	}
}

// expect lets a minute pass, and then looks at every Assignment.
func (r rig) expect(state protocol.State, pods int) {
	r.t.Helper()
	r.RunFor(time.Minute)
	for _, a := range r.KCP.Assignments() {
		if got := protocol.StateOf(a); got != state {
			r.t.Fatalf("%s is %s, want %s: %s", a.Name, got, state, a.Status.Message)
		}
	}
	if got := len(r.east.Pods()); got != pods {
		r.t.Fatalf("there are %d pods, want %d", got, pods)
	}
}

func TestAJobsLife(t *testing.T) {
	for _, kind := range kinds.All() {
		t.Run(kind.Name(), func(t *testing.T) {
			r := newRig(t)
			r.assign(kind, "job", 90*time.Second)
			r.expect(protocol.Active, 2)
			r.order(func(a *workload.Assignment) *workload.Assignment { return protocol.OrderStop(a, workload.Stop{}) })
			r.expect(protocol.Stopped, 0)
			r.order(func(a *workload.Assignment) *workload.Assignment { return protocol.OrderRun(a, r.KCP.Term(), r.Now()) })
			r.expect(protocol.Active, 2)
			r.expect(protocol.Finished, 2)
			r.order(protocol.OrderRemoval)
			r.expect(protocol.Removed, 0)
		})
	}
}

func TestADeposedSyncersStatusIsPutRight(t *testing.T) {
	r := newRig(t)
	r.assign(kinds.Job(), "job", time.Hour)
	r.expect(protocol.Active, 2)
	stale := r.KCP.Assignments()[0].DeepCopy()
	stale.Status.ObjectStatus = nil
	if _, err := r.KCP.UpdateAssignment(stale, protocol.Syncer); err != nil {
		t.Fatal(err)
	}
	if r.RunFor(time.Minute); r.KCP.Assignments()[0].Status.ObjectStatus == nil {
		t.Error("it stays")
	}
}

func TestStuckPodsCostNoRequests(t *testing.T) {
	r := newRig(t)
	r.east.StopTime = time.Hour
	for i := range 10 {
		r.assign(kinds.Job(), fmt.Sprint("job-", i), 24*time.Hour)
	}
	r.expect(protocol.Active, 20)
	r.order(protocol.OrderRemoval)
	r.expect(protocol.Removing, 20)

	before := r.east.Reads
	r.RunFor(50 * time.Minute)
	if reads := r.east.Reads - before; reads > 0 {
		t.Errorf("the syncer made %d reads while it waited", reads)
	}
	r.RunFor(10 * time.Minute)
	r.expect(protocol.Removed, 0)
}
