package scheduler

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// steppingClock calls a function at each step of a round.
type steppingClock struct {
	clock.RealClock
	step func()
}

func (c *steppingClock) Since(time.Time) time.Duration {
	if c.step != nil {
		c.step()
	}
	return 0
}

// newScheduler has the ClusterQueue "all", with 2 CPUs, in which a higher priority preempts.
func newScheduler() (*Scheduler, *steppingClock) {
	c := &steppingClock{}
	s := New(queue.Options{}, c, nil, func(string) {})
	s.Configure(qt.Config(qt.Flavor("default", ""), qt.Queue("all", qt.Quota("default", "cpu=2"), qt.Within(kueue.PreemptionPolicyLowerPriority))))
	s.SetTarget(qt.Target("east", qt.Nodes(1, "cpu=8 pods=110", "")))
	s.Open()
	return s, c
}

func keyOf(name string) tenant.JobKey {
	return tenant.JobKey{Resource: kinds.Job().Resource().GroupResource(), Key: kcp.Key{Name: name}}
}

func submit(s *Scheduler, name string, priority, cpus int32) {
	job := qt.Job(name, "all", priority, qt.Pods(cpus, "cpu=1"))
	job.Candidates = []queue.Candidate{{Target: "east"}}
	s.Update(keyOf(name), Wishes{Wait: &job})
}

// start does what the job controller does with a grant.
func start(t *testing.T, s *Scheduler, name string) {
	t.Helper()
	orders := s.Orders(nil, keyOf(name))
	if orders.Grant == nil {
		t.Fatalf("%s has no grant", name)
	}
	s.Update(keyOf(name), Wishes{Hold: []Holding{{*orders.Asked, queue.Reservation{Target: "east", Assignment: name, Admission: orders.Grant.Admission}}}})
}

func TestAPreemptorStartsOnlyOnceItsVictimHasLetGo(t *testing.T) {
	s, _ := newScheduler()
	submit(s, "low", 0, 2)
	s.round()
	start(t, s, "low")
	submit(s, "high", 1, 2)
	s.round()
	if s.Orders(nil, keyOf("low")).Preempted["low"] == nil || s.Orders(nil, keyOf("high")).Grant != nil {
		t.Fatal("low was not preempted, or high did not wait for it")
	}
	if why := s.Why(nil, keyOf("high"), "high"); why == nil || why.Reason != queue.ReasonPreempting {
		t.Errorf("high waits because %v", why)
	}

	submit(s, "low", 0, 2)
	s.round()
	start(t, s, "high")
	if state, _ := s.Queue(nil, "all"); state.Admitted != 1 || state.Pending != 1 || s.Orders(nil, keyOf("low")).Preempted != nil {
		t.Errorf("got the status %+v, and for low the orders %+v", state.QueueStatus, s.Orders(nil, keyOf("low")))
	}
}

func TestAGrantForWhatAJobNoLongerIsIsDropped(t *testing.T) {
	s, c := newScheduler()
	submit(s, "job", 0, 1)
	c.step = func() { submit(s, "job", 0, 3) }
	s.round()
	if grant := s.Orders(nil, keyOf("job")).Grant; grant != nil {
		t.Fatalf("a job of 3 CPUs has the grant %+v", grant.Admission)
	}
	s.round()
	if state, _ := s.Queue(nil, "all"); state.Admitted != 0 || s.Why(nil, keyOf("job"), "job") == nil {
		t.Errorf("the engine has kept the grant, or does not say why the job waits: %+v", state.QueueStatus)
	}
}

func TestOnlyAdmissionsWaitForARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, c := newScheduler()
		const jobs = 100
		for i := range jobs {
			submit(s, fmt.Sprint("job-", i), int32(i), 2)
		}
		// Each job is a class of its own, so the round has a step or more for each.
		const stepTime = time.Second
		c.step = func() { time.Sleep(stepTime) }
		ctx, cancel := context.WithCancel(t.Context())
		go s.Run(ctx)
		time.Sleep(5 * stepTime)

		began := time.Now()
		s.Update(keyOf("job-0"), Wishes{})
		s.SetTarget(qt.Target("west"))
		s.Orders(nil, keyOf("job-1"))
		s.Why(nil, keyOf("job-1"), "job-1")
		s.Queues()
		if waited := time.Since(began); waited > 0 {
			t.Errorf("a deletion, a drain or a status waited for %s", waited)
		}
		if position := s.Explain("job-1").Position; position != jobs-1 || time.Since(began) > stepTime {
			t.Errorf("explain gave the position %d after %s", position, time.Since(began))
		}
		if _, published := s.Queue(nil, "all"); published {
			t.Error("the round was over, so this shows nothing")
		}

		cancel()
		<-s.stopped
		if positions := s.Positions([]string{"job-1"}); len(positions) != 1 || positions[0] != 0 {
			t.Errorf("a stopped scheduler answers %v", positions)
		}
	})
}

func TestAPanicInARoundIsNotRecovered(t *testing.T) {
	s, c := newScheduler()
	submit(s, "job", 0, 1)
	c.step = func() { panic("the books do not balance") }
	defer func() {
		if recover() == nil {
			t.Error("Run went on")
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s.Run(ctx)
}
