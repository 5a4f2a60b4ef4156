package chaos

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// step is one fault, and the jobs that are submitted as it begins.
type step struct {
	fault fault
	jobs  []plannedJob
}

type fault struct {
	action, subject string
	lasts           time.Duration
	// seed drives what the fault does to each request.
	seed uint64
}

func (f fault) String() string { return fmt.Sprintf("%s %s for %s", f.action, f.subject, f.lasts) }

type plannedJob struct {
	name   string
	tenant int
	// A job that is neither is a Job.
	isSet, isDeclared bool
	// pods is not for a JobSet, which has three.
	pods                         int32
	runFor, terminateFor         time.Duration
	urgent, fails, failsOver     bool
	hasDependencies, deletedSoon bool
	// calm puts it in a queue in which nothing preempts.
	calm        bool
	deleteAfter time.Duration
}

const (
	kill       = "kill"
	restart    = "restart"
	pause      = "pause"
	partition  = "partition"
	disconnect = "disconnect"
	lose       = "lose responses of"
	delay      = "deliver late the writes of"
	hang       = "hang the watches of"
	drain      = "drain"
	forceDrain = "force-drain"
	deny       = "deny the pods and children of"

	kcp = "kcp"
	// hub is whichever replica leads when the fault begins.
	hub = "hub"
)

var targets = []string{"east", "west"}

// deck returns every kind of fault. The schedule deals them without repeats, so a short one is varied too.
func deck() []fault {
	faults := []fault{{action: kill, subject: kcp}, {action: restart, subject: kcp}, {action: pause, subject: kcp}}
	for _, action := range []string{kill, restart, pause, partition, lose, delay, hang, kill, pause, lose, delay} {
		faults = append(faults, fault{action: action, subject: hub})
	}
	for _, target := range targets {
		for _, action := range []string{kill, restart, pause, partition, disconnect, lose, delay, hang, drain, drain, deny} {
			faults = append(faults, fault{action: action, subject: target})
		}
	}
	return append(faults, fault{action: forceDrain, subject: "west"})
}

func plan(seed uint64, jobs, faults int) []step {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return (least + time.Duration(random.Int64N(int64(most-least)))).Round(10 * time.Millisecond)
	}
	steps := make([]step, faults)
	var hand []fault
	for i := range steps {
		if len(hand) == 0 {
			hand = deck()
			random.Shuffle(len(hand), func(a, b int) { hand[a], hand[b] = hand[b], hand[a] })
			// Even the shortest run has one.
			at := slices.IndexFunc(hand, func(f fault) bool { return f.action == deny })
			hand[0], hand[at] = hand[at], hand[0]
		}
		next := hand[0]
		next.lasts, next.seed = between(time.Second, 8*time.Second), random.Uint64()
		// Some outlast the Leases and the heartbeat timeout. A denial that long would be a cause to stop.
		if random.IntN(3) == 0 && next.action != deny {
			next.lasts = between(heartbeatTimeout, 2*heartbeatTimeout)
		}
		steps[i].fault, hand = next, hand[1:]
	}
	for i := range jobs {
		job := plannedJob{
			name: fmt.Sprintf("job-%04d", i), tenant: random.IntN(2), isSet: random.IntN(4) == 0, pods: 1 + random.Int32N(2),
			runFor: between(100*time.Millisecond, 6*time.Second), terminateFor: between(0, 3*time.Second),
			urgent: random.IntN(5) == 0, fails: random.IntN(12) == 0, failsOver: random.IntN(5) == 0,
			hasDependencies: random.IntN(5) == 0, deletedSoon: random.IntN(10) == 0, deleteAfter: between(0, 10*time.Second),
			calm: random.IntN(5) == 0, isDeclared: random.IntN(3) == 0,
		}
		// Its pods are stuck for long past their grace period.
		if random.IntN(8) == 0 {
			job.terminateFor = between(15*time.Second, 30*time.Second)
		}
		at := &steps[i*faults/jobs]
		at.jobs = append(at.jobs, job)
	}
	return steps
}

func TestASeedFixesTheSchedule(t *testing.T) {
	steps := plan(1, 1000, 100)
	if !reflect.DeepEqual(steps, plan(1, 1000, 100)) || reflect.DeepEqual(steps, plan(2, 1000, 100)) {
		t.Error("the schedule does not follow the seed alone")
	}
	jobs, dealt := 0, sets.New[fault]()
	for _, s := range steps {
		jobs += len(s.jobs)
		dealt.Insert(fault{action: s.fault.action, subject: s.fault.subject})
	}
	if jobs != 1000 || !dealt.Equal(sets.New(deck()...)) {
		t.Errorf("it has %d jobs, and lacks the faults %v", jobs, sets.New(deck()...).Difference(dealt))
	}
}
