package queue_test

import (
	"testing"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

const setAside = "Quota and room are set aside for this job; it starts when the pods that use them have stopped."

// preempting returns a hub in which big has preempted a and b, and small waits for quota.
func preempting(t *testing.T) hub {
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("x", "cpu=4"), preemptsLower)), roomy())
	h.expect("a@east b@east", pod("a", "q", 0, "cpu=2"), pod("b", "q", 0, "cpu=2"))
	h.expect("-b -a", pod("big", "q", 1, "cpu=4"), pod("small", "q", 0, "cpu=1"))
	h.expectWhy("big", queue.ReasonPreempting, setAside)
	return h
}

func TestFreedQuotaIsKeptForThePreemptor(t *testing.T) {
	for name, meanwhile := range map[string]func(hub){
		"nothing happens":       func(hub) {},
		"a stale Hold arrives":  func(h hub) { h.Hold(h.Jobs["b"], h.Running["b"]) },
		"it is submitted again": func(h hub) { h.Submit(h.Jobs["big"]) },
		"the cluster reports":   func(h hub) { h.SetTarget(qt.Target("east", qt.Nodes(99, "cpu=100", ""))) },
		"the configuration grows": func(h hub) {
			h.Configure(qt.Config(qt.Queue("q", qt.Quota("x", "cpu=4"), preemptsLower), qt.Queue("p")))
		},
		"the hub restarts": func(h hub) {
			h.Engine = qt.NewHub(queue.Options{}, qt.Config(qt.Queue("q", qt.Quota("x", "cpu=4"), preemptsLower)), roomy()).Engine
			stopping := h.Running["b"]
			stopping.Stopping = true
			h.Hold(h.Jobs["b"], stopping)
			for _, id := range []string{"a", "small", "big"} {
				h.Submit(h.Jobs[id])
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := preempting(t)
			h.Requeue("a")
			h.expect("")
			meanwhile(h)
			h.expect("")
			h.Requeue("b")
			h.expect("big@east")
		})
	}
}

func TestClaimEnds(t *testing.T) {
	t.Run("the preemptor is removed", func(t *testing.T) {
		h := preempting(t)
		h.Requeue("a")
		h.Finish("big")
		h.expect("a@east")
	})
	t.Run("it can no longer be placed", func(t *testing.T) {
		h := preempting(t)
		h.Requeue("a")
		h.SetTarget(qt.Target("east", qt.Nodes(9, "cpu=2", "")))
		h.expect("a@east")
		h.expectWhy("big", queue.ReasonNoTarget, "No cluster fits: east has no suitable node with 4 cpu.")
	})
	t.Run("its queue is stopped", func(t *testing.T) {
		h := preempting(t)
		h.Configure(qt.Config(qt.Queue("q", qt.Quota("x", "cpu=4"), qt.Held)))
		h.Requeue("a")
		h.Requeue("b")
		h.expect("")
		h.expectWhy("big", queue.ReasonQueueInactive, "ClusterQueue q is stopped (Hold); the provider can set spec.stopPolicy to None.")
	})
}

func TestClaimIsNotUsage(t *testing.T) {
	status, _ := preempting(t).QueueStatus("q")
	if used := status.Usage[0].Resources[0].Total.Value(); used != 4 || status.Pending != 2 || status.Admitted != 2 {
		t.Errorf("got %+v, want 4 CPUs used by 2 jobs, and 2 pending", status)
	}
}

func TestOneSlowVictimHoldsUpNoOtherPreemptor(t *testing.T) {
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("x", "cpu=8"), preemptsLower)), roomy())
	h.expect("quick@east slow@east", pod("quick", "q", 1, "cpu=2"), pod("slow", "q", 0, "cpu=6"))
	h.expect("-slow -quick", pod("big", "q", 3, "cpu=6"), pod("small", "q", 2, "cpu=2"))
	h.Requeue("quick")
	h.expect("small@east")
}

func TestPreemptorCountsOnJobsThatAreStopping(t *testing.T) {
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("x", "cpu=4"), preemptsLower)), roomy())
	h.expect("high@east low@east", pod("high", "q", 9, "cpu=2"), pod("low", "q", 0, "cpu=2"))
	stopping := h.Running["high"]
	stopping.Stopping = true
	h.Hold(h.Jobs["high"], stopping)
	h.expect("", pod("new", "q", 1, "cpu=2"))
	h.Finish("high")
	h.expect("new@east")
}

func TestNoPreemptionWithoutRoom(t *testing.T) {
	nodes := qt.Nodes(2, "gpu=8", "")
	nodes.Nodes[0].Free = qt.Resources("gpu=6")
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("x", "gpu=8"), preemptsLower)), qt.Target("west", nodes))
	h.expect("low@west", pod("low", "q", 0, "gpu=4"))
	h.expect("", pod("high", "q", 1, "gpu=8"))
	h.expectWhy("high", queue.ReasonQuota, "ClusterQueue q needs 4 more nvidia.com/gpu in flavor x, and preempting for it would leave no cluster with room.")

	// The pods that were not ours have gone.
	h.SetTarget(qt.Target("west", qt.Nodes(2, "gpu=8", "")))
	h.expect("-low")
}

func TestPreemptionForRoomFreesOneNode(t *testing.T) {
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("x", "gpu=99"), preemptsLower)), qt.Target("west", qt.Nodes(2, "gpu=8", "")))
	h.expect("a@west unqueued@west b@west c@west", pod("a", "q", 2, "gpu=4"), pod("b", "q", 1, "gpu=4"), pod("c", "q", 0, "gpu=4"), pod("unqueued", "", -1, "gpu=4"))
	// The report shows that c, the best victim, shares its node with a job that cannot be preempted.
	full := qt.Nodes(2, "gpu=8", "")
	full.Nodes[0].Free = nil
	west := qt.Target("west", full)
	for id, node := range map[string]int32{"a": 1, "b": 1, "c": 0, "unqueued": 0} {
		west.Capacity.Placements = append(west.Capacity.Placements, v1alpha1.Placement{Assignment: id, PodSet: "set0", Nodes: []int32{node}})
	}
	h.SetTarget(west)
	h.expect("-b -a", pod("high", "q", 9, "gpu=8"))
	// a may not go back to the room that it freed, even as a preemptor itself.
	h.Requeue("a")
	h.expect("-c", pod("other", "", 99, "gpu=1"))
	h.Requeue("b")
	h.expect("high@west")
	h.Requeue("c")
	h.expect("a@west")
}

func TestAnotherFlavorGoesBeforePreemptionForRoom(t *testing.T) {
	h := newHub(t, qt.Config(qt.Flavor("x", "pool=x"), qt.Flavor("y", "pool=y"), qt.Queue("q", qt.Quota("x", "cpu=9"), qt.Quota("y", "cpu=9"), preemptsLower)),
		qt.Target("east", qt.Nodes(1, "cpu=2", "pool=x"), qt.Nodes(1, "cpu=2", "pool=y")))
	h.expect("low@east", pod("low", "q", 0, "cpu=2"))
	h.expect("high@east", pod("high", "q", 1, "cpu=2"))
	h.expectFlavors("high", "y")
}

func TestReclaimTakesVictimsOnTheClusterThatIsNeeded(t *testing.T) {
	h := newHub(t, qt.Config(qt.Queue("p", qt.In("c"), qt.Quota("x", "cpu=4")), qt.Queue("q", qt.In("c"), qt.Quota("x", "cpu=4"), reclaims)),
		qt.Target("east", qt.Nodes(1, "cpu=4", "")), qt.Target("west", qt.Nodes(1, "cpu=4", "")))
	h.expect("older@east newer@west", pod("older", "p", 1, "cpu=4"), pod("newer", "p", 0, "cpu=4"))
	owner := pod("owner", "q", 0, "cpu=4")
	owner.Candidates = []queue.Candidate{{Target: "east"}}
	result := h.expect("-older", owner)
	want := queue.Preempted{ID: "older", By: "owner", Reason: kueue.InCohortReclamationReason, Message: "Preempted because ClusterQueue p was borrowing quota that its owner now needs."}
	if result.Preempted[0] != want {
		t.Errorf("got %+v, want %+v", result.Preempted[0], want)
	}
}

func TestJobsOnASilentTargetAreNoVictims(t *testing.T) {
	west := qt.Target("west", qt.Nodes(1, "cpu=9", ""))
	h := newHub(t, qt.Config(qt.Queue("q", qt.Quota("x", "cpu=4"), preemptsLower)), roomy(), west)
	h.expect("a@east b@west", pod("a", "q", 1, "cpu=2"), pod("b", "q", 0, "cpu=2"))
	h.expect("-b", pod("high", "q", 2, "cpu=2"))
	west.Silent = true
	h.SetTarget(west)
	h.expect("-a")
}
