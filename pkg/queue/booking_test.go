package queue_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

// gpuNodes has nodes of two GPUs each, named node--0, node--1 and so on.
func gpuNodes(count int32) queue.Target { return qt.Target("east", qt.Nodes(count, "gpu=2", "")) }

func gpuQueue(name string, nominal int, options ...qt.Option) kueue.ClusterQueue {
	return qt.Queue(name, append(options, qt.Quota("x", fmt.Sprint("gpu=", nominal)))...)
}

// gpus returns a job of priority 0. With a run time of 0 it has no limit.
func gpus(id, clusterQueue string, pods int32, each int, runTime time.Duration) queue.Job {
	job := qt.Job(id, clusterQueue, 0, qt.Pods(pods, fmt.Sprint("gpu=", each)))
	job.RunTime = runTime
	return job
}

func withPriority(priority int32, job queue.Job) queue.Job {
	job.Priority = priority
	return job
}

func (h hub) expectReason(id, want string) {
	h.t.Helper()
	if got, _ := h.Why(id); got.Reason != want {
		h.t.Errorf("%s waits with %+v, want the reason %s", id, got, want)
	}
}

func (h hub) expectAvoids(id, want string) {
	h.t.Helper()
	var got string
	if steering := h.Steered[id].Of("set0"); steering != nil {
		got = strings.Join(steering.Avoid, " ")
	}
	if got != want {
		h.t.Errorf("%s avoids %q, want %q", id, got, want)
	}
}

// expectStart takes a delay that is right to the minute, and a part of the message.
func (h hub) expectStart(id string, certainty v1alpha1.Certainty, in time.Duration, says string) {
	h.t.Helper()
	got := h.ExpectedStarts([]string{id}, h.Now)[0]
	var gotIn time.Duration
	if got.Time != nil {
		gotIn = got.Time.Sub(h.Now).Round(time.Minute)
	}
	if got.Certainty != certainty || gotIn != in || !strings.Contains(got.Message, says) {
		h.t.Errorf("%s is expected in %s, as a %q: %s; want %s, %q and %q", id, gotIn, got.Certainty, got.Message, in, certainty, says)
	}
}

func TestWhatMayStartBehindAReservation(t *testing.T) {
	h := newHub(t, qt.Config(qt.Reserving(gpuQueue("big", 8, preemptsLower)), gpuQueue("other", 8)), gpuNodes(3))
	h.expect("a@east", gpus("a", "other", 1, 2, time.Hour))
	h.expect("b@east", gpus("b", "other", 1, 1, 2*time.Hour))
	h.expect("c@east", gpus("c", "other", 1, 2, 3*time.Hour))
	h.expect("", withPriority(1, gpus("large", "big", 2, 2, time.Hour)))
	h.expectStart("large", v1alpha1.CertaintyBound, 2*time.Hour, "reserved for it")
	if got := h.ExpectedStarts([]string{"large"}, h.Now)[0].Reservation; got == nil || *got != (v1alpha1.ReservedNodes{Target: "east", Nodes: 2}) {
		t.Errorf("its reservation is %+v", got)
	}

	h.expect("", gpus("endless", "other", 1, 1, 0), gpus("late", "other", 1, 1, 3*time.Hour))
	h.expectWhy("endless", queue.ReasonReserved,
		"The free room that would do is reserved for another job. This one starts sooner only if its kueue.x-k8s.io/max-exec-time-seconds ends before that job is due.")
	if result := h.expect("brief@east", gpus("brief", "other", 1, 1, time.Hour)); !result.Admitted[0].Admission.Backfilled {
		t.Error("the job that ends in time is not marked as backfilled")
	}
	h.Finish("brief")
	h.expect("guest@east", gpus("guest", "big", 1, 1, 0))

	// The node of the job that ends early is the reservation's now, and it needs only one other.
	h.Finish("c")
	h.expect("")
	h.expectStart("large", v1alpha1.CertaintyBound, time.Hour, "")
	h.Finish("b")
	h.expect("-guest")
	h.Requeue("guest")
	h.expect("large@east")
}

func TestJobsBesideAReservationKeepOffItsNodes(t *testing.T) {
	h := newHub(t, qt.Config(qt.Reserving(gpuQueue("big", 8)), gpuQueue("other", 8)), gpuNodes(3))
	h.expect("a@east b@east c@east d@east e@east f@east", gpus("a", "other", 1, 1, 0), gpus("b", "other", 1, 1, 0),
		gpus("c", "other", 1, 1, 0), gpus("d", "other", 1, 1, 0), gpus("e", "other", 1, 1, 0), gpus("f", "other", 1, 1, 0))
	h.Finish("c")
	h.expect("", gpus("large", "big", 1, 2, 0), gpus("brief", "other", 1, 1, time.Minute))
	h.expectStart("large", "", 0, "Nodes on east are being emptied for it")

	// The node that lacks least is drained, and not even a short job may use it, since nobody knows when it is needed.
	h.Finish("a")
	h.expect("brief@east")
	h.expectAvoids("brief", "node--1")

	// Until the large job's pods are reported, its node would still attract others.
	h.Finish("d")
	h.Finish("e")
	h.expect("large@east next@east", gpus("next", "other", 1, 1, 0))
	h.expectAvoids("next", "node--1")
}

func TestJobsKeepOffAPreemptorsNodes(t *testing.T) {
	h := newHub(t, qt.Config(gpuQueue("big", 4, preemptsLower), gpuQueue("other", 8)), gpuNodes(3))
	h.expect("first@east", gpus("first", "other", 1, 1, 0))
	h.expect("low@east", gpus("low", "big", 2, 2, 0))
	expectNewcomerAvoids := func(id, want string) {
		t.Helper()
		h.expect(id+"@east", gpus(id, "other", 1, 1, 0))
		h.expectAvoids(id, want)
		h.Finish(id)
	}
	expectNewcomerAvoids("before", "")

	h.expect("-low", withPriority(1, gpus("high", "big", 2, 2, 0)))
	expectNewcomerAvoids("while-the-victim-stops", "node--1 node--2")

	h.Finish("low")
	h.expect("high@east")
	expectNewcomerAvoids("while-it-arrives", "node--1 node--2")

	h.Shrink("high", 1)
	expectNewcomerAvoids("after-it-shrank", "node--1")

	h.Finish("high")
	expectNewcomerAvoids("after-it-ended", "")
}

func TestTheShortestFillInFirst(t *testing.T) {
	h := newHub(t, qt.Config(qt.Reserving(gpuQueue("q", 4))), gpuNodes(9))
	h.expect("a@east", gpus("a", "q", 3, 1, 5*time.Hour))
	h.expect("short@east", gpus("large", "q", 4, 1, time.Hour), gpus("long", "q", 1, 1, 2*time.Hour), gpus("short", "q", 1, 1, time.Hour))
	h.Finish("short")
	h.expect("urgent@east", withPriority(1, gpus("urgent", "q", 1, 1, 9*time.Hour)))
	h.expectStart("large", v1alpha1.CertaintyBound, 9*time.Hour, "")
	h.expectStart("long", v1alpha1.CertaintyGuess, 10*time.Hour, "start in order")
}

func TestReserveAfterWaits(t *testing.T) {
	h := newHub(t, qt.Config(qt.Annotated(gpuQueue("q", 4), v1alpha1.ReserveAfterAnnotation, "10m")), gpuNodes(9))
	h.expect("a@east b@east", gpus("a", "q", 2, 1, 0), gpus("large", "q", 4, 1, 0), gpus("b", "q", 1, 1, 0))
	if due, want := h.NextDue(), h.Jobs["large"].QueuedAt.Add(10*time.Minute); !due.Equal(want) {
		t.Fatalf("the engine is due at %v, want %v", due, want)
	}
	h.Now = h.NextDue()
	h.expect("", gpus("c", "q", 1, 1, 0))
	h.expectReason("c", queue.ReasonReserved)
}

func TestAStrictQueueReservesRoomWithinItsNominalQuota(t *testing.T) {
	for nominal, want := range map[int]string{4: "", 3: "next@east"} {
		h := newHub(t, qt.Config(gpuQueue("strict", nominal, qt.Strict, qt.In("c"), reclaims), gpuQueue("other", 8, qt.In("c"))), gpuNodes(2))
		h.expect("a@east", gpus("a", "other", 1, 1, 0))
		h.expect(want, gpus("large", "strict", 2, 2, 0), gpus("next", "other", 1, 1, 0))
	}
}

func TestATenantCannotIdleTheFleetByBorrowing(t *testing.T) {
	config := qt.Config(qt.Cohort("c", qt.Quota("x", "gpu=5")), qt.Reserving(gpuQueue("greedy", 1, qt.In("c"))), gpuQueue("other", 2, qt.In("c")))
	for _, limit := range []time.Duration{0, 1000 * time.Hour} {
		t.Run(fmt.Sprint("behind a job of its own with the limit ", limit), func(t *testing.T) {
			h := newHub(t, config, gpuNodes(4))
			h.expect("own@east", gpus("own", "greedy", 1, 1, limit))
			h.expect("borrower@east", gpus("all", "greedy", 4, 2, 0), gpus("borrower", "other", 3, 1, 0))
		})
	}
	t.Run("behind another team's", func(t *testing.T) {
		h := newHub(t, config, gpuNodes(4))
		h.expect("a@east", gpus("a", "other", 1, 1, 0))
		h.expect("owner@east", gpus("all", "greedy", 4, 2, 0), gpus("owner", "other", 1, 1, 0), gpus("borrower", "other", 1, 1, 0))
		h.expectReason("borrower", queue.ReasonReserved)
		if h.Now = h.NextDue(); h.Now.Sub(h.Jobs["all"].QueuedAt).Round(time.Hour) != 24*time.Hour {
			t.Errorf("the reservation lapses at %v", h.Now)
		}
		h.expect("borrower@east")
	})
}

func TestAReservationThatCannotBeMetIsDropped(t *testing.T) {
	h := newHub(t, qt.Config(qt.Reserving(gpuQueue("big", 8)), gpuQueue("other", 8)), gpuNodes(2))
	h.expect("a@east", gpus("a", "other", 1, 1, time.Hour))
	h.expect("", gpus("large", "big", 2, 2, 0), gpus("small", "other", 1, 1, 0))

	// A pod that is not ours, and that nobody can wait for, takes a GPU.
	taken := gpuNodes(2)
	taken.Capacity.NodeGroups[0].Nodes = []v1alpha1.FreeNodes{{Count: 1, Free: qt.Resources("gpu=2")}, {Count: 1, Free: qt.Resources("gpu=1")}}
	h.SetTarget(taken)
	h.expect("small@east")
	h.expectStart("large", "", 0, "no running job's end would free")
}

func TestReservationsTakeTurns(t *testing.T) {
	config := qt.Config(qt.Reserving(gpuQueue("p", 8)), qt.Reserving(gpuQueue("q", 8)), gpuQueue("other", 8))
	h := newHub(t, config, gpuNodes(2))
	h.expect("a@east b@east", gpus("a", "other", 1, 2, 0), gpus("b", "other", 1, 2, 0))
	h.expect("", gpus("first", "p", 2, 2, 0), gpus("second", "q", 2, 2, 0), gpus("small", "other", 1, 1, 0))
	h.Finish("a")
	h.expect("")

	// A new leader knows only the jobs.
	h.Engine = queue.New(queue.Options{})
	h.Configure(config)
	h.SetTarget(gpuNodes(2))
	h.Hold(h.Jobs["b"], h.Running["b"])
	for _, id := range []string{"small", "second", "first"} {
		h.Submit(h.Jobs[id])
	}
	h.expect("")
	h.Finish("b")
	h.expect("first@east")
	h.Finish("first")
	h.expect("second@east")
}

func TestMinRunTime(t *testing.T) {
	h := newHub(t, qt.Config(qt.Annotated(gpuQueue("q", 1, preemptsLower), v1alpha1.MinRunTimeAnnotation, "10m")), gpuNodes(1))
	h.expect("low@east", gpus("low", "q", 1, 1, 0))
	h.expect("", withPriority(1, gpus("high", "q", 1, 1, 0)))
	if due, want := h.NextDue(), h.Running["low"].Since.Add(10*time.Minute); !due.Equal(want) {
		t.Fatalf("the engine is due at %v, want %v", due, want)
	}
	h.Now = h.NextDue()
	h.expect("-low")
}

func TestPreferredTargetsFillFirst(t *testing.T) {
	own, cloud := qt.Target("own", qt.Nodes(1, "gpu=2", "")), qt.Target("cloud", qt.Nodes(9, "gpu=2", ""))
	own.Preference = 1
	h := newHub(t, qt.Config(gpuQueue("q", 8)), own, cloud)
	h.expect("a@own b@own c@cloud", gpus("a", "q", 1, 1, 0), gpus("b", "q", 1, 1, 0), gpus("c", "q", 1, 1, 0))
	h.Finish("a")
	own.Preference = -1
	h.SetTarget(own)
	h.expect("d@cloud", gpus("d", "q", 1, 1, 0))
}

func TestATargetThatIsToBeDrainedTakesWhatEndsInTime(t *testing.T) {
	h := newHub(t, qt.Config(gpuQueue("q", 8)), gpuNodes(2))
	east := gpuNodes(2)
	east.EvictAfter = h.Now.Add(time.Hour)
	h.SetTarget(east)
	h.expect("short@east", gpus("endless", "q", 1, 1, 0), gpus("long", "q", 1, 1, time.Hour), gpus("short", "q", 1, 1, 50*time.Minute))
	want := []v1alpha1.TargetVerdict{{Name: "east", Reason: "is drained at 1970-01-12T14:46:40Z, and takes only jobs whose kueue.x-k8s.io/max-exec-time-seconds ends by then"}}
	if diff := cmp.Diff(want, h.Explain("long").Targets); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	h.SetTarget(gpuNodes(2))
	h.expect("endless@east long@east")
}

func TestASmallPodOnEveryNodeDoesNotIdleThem(t *testing.T) {
	h := newHub(t, qt.Config(qt.Reserving(gpuQueue("greedy", 4)), gpuQueue("other", 32)), qt.Target("east", qt.Nodes(4, "gpu=8", "")))
	thin := gpus("thin", "greedy", 4, 1, 0)
	thin.Spread.OnePodPer = "kubernetes.io/hostname"
	h.expect("own@east", gpus("own", "greedy", 1, 1, 0), thin)
	h.expect("wide@east", gpus("wide", "other", 28, 1, 0), gpus("more", "other", 1, 1, 0))
}

func TestAStrictQueuesHeadReservesWhenItLosesItsRoom(t *testing.T) {
	config := qt.Config(gpuQueue("strict", 4, qt.Strict, preemptsLower), gpuQueue("other", 8))
	t.Run("to an older job", func(t *testing.T) {
		h := newHub(t, config, gpuNodes(2))
		h.expect("own@east", gpus("own", "strict", 2, 2, 0))
		h.expect("", gpus("older", "other", 1, 1, 0), gpus("large", "strict", 2, 2, 0), gpus("newer", "other", 1, 1, 0))
		h.Finish("own")
		h.expect("older@east")
	})
	t.Run("behind a preemptor", func(t *testing.T) {
		h := newHub(t, config, gpuNodes(2))
		h.expect("victim@east a@east", gpus("victim", "strict", 1, 2, 0), gpus("a", "other", 1, 2, 0))
		h.expect("-victim", withPriority(2, gpus("preemptor", "strict", 1, 1, 0)), withPriority(1, gpus("large", "strict", 1, 2, 0)))
		h.Finish("victim")
		h.expect("preemptor@east", gpus("small", "other", 1, 1, 0))
	})
}

func TestAJobThatComesWithinNominalQuotaPassesABorrower(t *testing.T) {
	config := qt.Config(qt.Cohort("c", qt.Quota("x", "gpu=9")), qt.Reserving(gpuQueue("greedy", 0, qt.In("c"))), gpuQueue("other", 1, qt.In("c")))
	h := newHub(t, config, gpuNodes(2), qt.Target("west", qt.Nodes(1, "gpu=1", "")))
	on := func(target string, job queue.Job) queue.Job {
		job.Candidates = []queue.Candidate{{Target: target}}
		return job
	}
	h.expect("own@west unqueued@east", on("west", gpus("own", "other", 1, 1, 0)), on("east", gpus("unqueued", "", 1, 1, 0)))
	h.expect("", gpus("all", "greedy", 2, 2, 0), on("east", gpus("small", "other", 1, 1, 0)))
	h.Finish("own")
	h.expect("small@east")
}

func TestAGuessOfCenturiesIsNone(t *testing.T) {
	const decades = 60 * 365 * 24 * time.Hour
	h := newHub(t, qt.Config(gpuQueue("q", 1)), gpuNodes(1))
	h.expect("a@east", gpus("a", "q", 1, 1, decades), gpus("b", "q", 1, 1, decades), gpus("c", "q", 1, 1, decades))
	h.expectStart("c", "", 0, "no time limit")
}
