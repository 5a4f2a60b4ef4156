package queue_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

func TestPositions(t *testing.T) {
	ids := []string{"0", "1", "99", "huge", "urgent", "last", "unknown"}
	for name, tc := range map[string]struct {
		options []qt.Option
		want    []int32
	}{
		"a job that can never run is not in line": {want: []int32{0, 2, 100, 0, 1, 101, 0}},
		"unless the queue is strict":              {options: []qt.Option{qt.Strict}, want: []int32{0, 2, 100, 101, 1, 102, 0}},
	} {
		h := backlog(t, 100, tc.options...)
		h.expect("", pod("huge", "team-a", 0, "gpu=17"), pod("urgent", "team-a", 1, "gpu=14"), pod("last", "team-a", 0, "gpu=3"))
		if got := h.Positions(ids); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func (h hub) expectExplanation(id string, want ...string) {
	h.t.Helper()
	explanation := h.Explain(id)
	got := []string{fmt.Sprint("position ", explanation.Position)}
	for _, need := range explanation.Quota {
		got = append(got, fmt.Sprintf("%s lacks %s of %s %s", need.Flavor, &need.Lacking, &need.Requested, need.Resource))
	}
	for _, verdict := range explanation.Targets {
		got = append(got, verdict.Name+" "+verdict.Reason)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		h.t.Errorf("Explain(%s) (-want +got):\n%s", id, diff)
	}
}

func TestExplainGivesFiguresFarBackInTheQueue(t *testing.T) {
	h := backlog(t, 5000)
	h.expectExplanation("4999", "position 4999", "a100 lacks 12 of 14 nvidia.com/gpu", "east has room")
	h.expectExplanation("0", "position 0")
	h.Finish("0")
	if result := h.expect("1@east"); len(result.Explained) > 5 {
		t.Errorf("asking changed %d explanations", len(result.Explained))
	}
}

func TestExplainCoversEachFlavorAndTarget(t *testing.T) {
	config := qt.Config(qt.Flavor("x", "gpu=x"), qt.Flavor("y", "gpu=y"), qt.Queue("q", qt.Quota("x", "cpu=4"), qt.Quota("y", "cpu=4")))
	h := newHub(t, config,
		qt.Target("full", qt.Nodes(1, "cpu=4", "gpu=x")),
		qt.Target("other", qt.Nodes(1, "cpu=9", "gpu=z")),
		queue.Target{Name: "shut", Unavailable: "is cordoned"},
		qt.Target("spare", qt.Nodes(1, "cpu=9", "gpu=y")))
	h.expect("a@full b@spare", pod("a", "q", 0, "cpu=3"), pod("b", "q", 0, "cpu=4"), pod("c", "q", 0, "cpu=2"))
	h.expectExplanation("c", "position 1", "x lacks 1 of 2 cpu", "y lacks 2 of 2 cpu",
		"full is too full with flavor x: 1 cpu free, and a pod needs 2 cpu", "other has no node that matches gpu=x", "shut is cordoned", "spare has room with flavor y")

	// Between a change and the next round, the queue is gone and the job still knows its flavors.
	h.Configure(queue.Config{})
	h.expectExplanation("c", "position 1", "full is too full: 1 cpu free, and a pod needs 2 cpu", "other has room", "shut is cordoned", "spare has room")
}

// Explain shares the engine's caches, and must change none of its decisions.
func TestExplainChangesNoDecision(t *testing.T) {
	for seed := range uint64(50) {
		var decisions [2][]queue.Result
		for asking := range decisions {
			random := qt.NewRandom(seed)
			config := random.Config(func() bool { return random.OneIn(4) })
			h := newHub(t, config, qt.Target("east", qt.Nodes(2, "cpu=8 memory=64 gpu=8", "")))
			for i := range 30 {
				h.Add(random.Job(fmt.Sprint(i), config))
				for j := range asking * (i + 1) {
					h.Explain(fmt.Sprint(j))
				}
				decisions[asking] = append(decisions[asking], h.Decide())
			}
		}
		if diff := cmp.Diff(decisions[0], decisions[1]); diff != "" {
			t.Fatalf("seed %d (-unasked +asked):\n%s", seed, diff)
		}
	}
}

func TestHeadroom(t *testing.T) {
	h := newHub(t, qt.Config(qt.Flavor("x", ""),
		qt.Queue("borrower", qt.In("all"), qt.Quota("x", "cpu=4,borrow=5")),
		qt.Queue("lender", qt.In("all"), qt.Quota("x", "cpu=8,lend=6")),
		qt.Queue("alone", qt.Quota("x", "cpu=2")),
	), qt.Target("east", qt.Nodes(1, "cpu=99", "")))
	h.expect("big@east", pod("big", "borrower", 0, "cpu=7"))
	for name, want := range map[string]string{
		"borrower": "of 4: used 7, borrowed 3, free 0, borrowable 2",
		"lender":   "of 8: used 0, borrowed 0, free 5, borrowable 0",
		"alone":    "of 2: used 0, borrowed 0, free 2, borrowable 0",
	} {
		r := h.Headroom(name)[0]
		if got := fmt.Sprintf("of %s: used %s, borrowed %s, free %s, borrowable %s", &r.Nominal, &r.Used, &r.Borrowed, &r.Free, &r.Borrowable); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	if got := h.Headroom("unknown"); got != nil {
		t.Errorf("a queue that does not exist has %v", got)
	}
}
