package dispatch

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/simulation"
)

// The simulated kcp stores no Workloads. TestJobHasExactlyOneWorkload has those.
func TestAJobAtRestIsStillLookedAfter(t *testing.T) {
	const result = `{"conditions": [{"type": "Complete", "status": "True"}], "succeeded": 1}`
	jobs, key := kinds.Job().Resource(), simulation.InDefault("team-a", "job")
	isRemoved := func(w *simulation.World, _ *workload.Assignment) bool {
		return protocol.Retired(w.KCP.Assignments()[0])
	}
	for name, c := range map[string]struct {
		change   func(*simulation.World, *workload.Assignment)
		isHeeded func(*simulation.World, *workload.Assignment) bool
	}{
		"it is deleted": {func(w *simulation.World, _ *workload.Assignment) { w.KCP.Delete(jobs, key) }, isRemoved},
		"its cluster leaves": {
			func(w *simulation.World, a *workload.Assignment) {
				w.KCP.EditTarget(a.Spec.Target, func(target *workload.SyncTarget) { target.DeletionTimestamp = new(metav1.NewTime(w.Now())) })
			},
			isRemoved,
		},
		"its cluster reports again": {
			func(w *simulation.World, a *workload.Assignment) {
				a.Status.ObjectStatus = &runtime.RawExtension{Raw: []byte(strings.Replace(result, `"succeeded"`, `"failed"`, 1))}
				if _, err := w.KCP.UpdateAssignment(a, protocol.Syncer); err != nil {
					t.Error(err)
				}
			},
			func(w *simulation.World, _ *workload.Assignment) bool {
				return tree.Object(w.KCP.Get(jobs, key).Object, "status")["failed"] != nil
			},
		},
	} {
		w := newWorld(t)
		submit(w, key.Workspace, key.Name, 1)
		report(t, w, workload.AssignmentStatus{
			StartedRun: 1, Phase: workload.PhaseStopped, Outcome: workload.OutcomeSucceeded, ObjectStatus: &runtime.RawExtension{Raw: []byte(result)},
		})
		// The timers of its start run out.
		w.RunFor(10 * time.Minute)

		a := w.KCP.Assignments()[0].DeepCopy()
		c.change(w, a)
		if c.isHeeded(w, a) {
			t.Fatalf("%s: that shows before the hub has run", name)
		}
		if w.RunFor(time.Minute); !c.isHeeded(w, a) {
			t.Errorf("%s: the hub does nothing about it", name)
		}
	}
}
