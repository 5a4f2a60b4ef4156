package queue_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

const (
	benchJobs    = 100_000
	benchQueues  = 1000
	benchTargets = 100
	benchNodes   = 1000
)

// setting is a variant of the benchmarks' fleet. Every queue has two flavors, reclaims from its cohort
// and preempts lower priorities. Jobs come in 12 sizes and 3 priorities.
type setting struct {
	name       string
	cohortSize int
	fair       bool
	// unique gives each job a size of its own, so that no two share any work.
	unique bool
	// shortOfRoom makes the backlog wait for nodes instead of for quota.
	shortOfRoom bool
	// reserves gives every queue reserve-after, and every job one of a few time limits.
	reserves bool
}

var settings = []setting{
	{name: "cohorts of 10", cohortSize: 10},
	{name: "fair sharing", cohortSize: 10, fair: true},
	{name: "one cohort", cohortSize: benchQueues},
	{name: "all jobs differ", cohortSize: 10, unique: true},
	{name: "short of room", cohortSize: 10, shortOfRoom: true},
	{name: "reservations", cohortSize: 10, reserves: true},
	{name: "reservations of room", cohortSize: 10, shortOfRoom: true, reserves: true},
}

type bench struct {
	setting
	*queue.Engine
	random     qt.Random
	candidates []queue.Candidate
	sizes      [][]queue.PodSet
	submitted  int
	now        time.Time
}

func newBench(s setting, cpuPerQueue int, node string) *bench {
	b := &bench{setting: s, Engine: queue.New(queue.Options{FairSharing: s.fair}), random: qt.NewRandom(1), now: time.Unix(0, 0)}
	objects := []any{qt.Flavor("reserved", "pool=reserved"), qt.Flavor("spot", "pool=spot")}
	quota := fmt.Sprintf("cpu=%d memory=%dGi", cpuPerQueue/2, cpuPerQueue*4)
	for i := range benchQueues {
		q := qt.Queue(fmt.Sprint("queue-", i), qt.In(fmt.Sprint("cohort-", i/s.cohortSize)),
			qt.Quota("reserved", quota), qt.Quota("spot", quota), qt.Quota("licence", "example.com/licence=8,borrow=0"),
			qt.Reclaim(kueue.PreemptionPolicyAny), qt.Within(kueue.PreemptionPolicyLowerPriority))
		if s.reserves {
			q = qt.Reserving(q)
		}
		objects = append(objects, q)
	}
	b.Configure(qt.Config(objects...))
	for i := range benchTargets {
		name := fmt.Sprintf("target-%03d", i)
		b.SetTarget(qt.Target(name, qt.Nodes(benchNodes/2, node, "pool=reserved"), qt.Nodes(benchNodes/2, node, "pool=spot")))
		b.candidates = append(b.candidates, queue.Candidate{Target: name})
	}
	for _, count := range []int32{1, 2, 4, 8} {
		for _, cpu := range []int{1, 2, 4} {
			b.sizes = append(b.sizes, qt.Job("", "", 0, qt.Pods(count, fmt.Sprintf("cpu=%d memory=%dGi", cpu, 2*cpu))).PodSets)
		}
	}
	return b
}

func (b *bench) newJobs(n int) []queue.Job {
	jobs := make([]queue.Job, n)
	for i := range jobs {
		b.submitted++
		b.now = b.now.Add(time.Second)
		podSets := qt.Pick(b.random, b.sizes...)
		if b.unique {
			podSets = slices.Clone(podSets)
			podSets[0].Requests = qt.Resources(fmt.Sprintf("cpu=%s memory=%d", podSets[0].Requests.Cpu(), 1<<30+b.submitted))
		}
		jobs[i] = queue.Job{
			ID:           fmt.Sprint("job-", b.submitted),
			ClusterQueue: fmt.Sprint("queue-", b.submitted%benchQueues),
			Priority:     b.random.Int32N(3),
			QueuedAt:     b.now,
			PodSets:      podSets,
			Candidates:   b.candidates,
		}
		if b.reserves {
			jobs[i].RunTime = qt.Pick(b.random, time.Hour, 4*time.Hour, 24*time.Hour)
		}
	}
	return jobs
}

// roster is a set of jobs from which one can be drawn at random.
type roster struct {
	ids []string
	at  map[string]int
}

func (r *roster) add(id string) {
	r.at[id], r.ids = len(r.ids), append(r.ids, id)
}

func (r *roster) remove(id string) {
	i, last := r.at[id], len(r.ids)-1
	r.ids[i], r.at[r.ids[last]] = r.ids[last], i
	r.ids = r.ids[:last]
	delete(r.at, id)
}

// cpuTime includes the garbage collector's work. Unlike ns/op, it leaves out that of other processes.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// reserveInEveryQueue gives each queue a running job that ends in two hours, and a first job that waits for it,
// and keeps eight whole nodes meanwhile.
func (b *bench) reserveInEveryQueue(t *testing.B) {
	for i := range 2 * benchQueues {
		// Only one of the two can have the queue's licence.
		cpu := "cpu=1"
		if i >= benchQueues {
			cpu = "cpu=16"
		}
		job := qt.Job(fmt.Sprint("licensed-", i), fmt.Sprint("queue-", i%benchQueues), 3, qt.Pods(8, cpu))
		job.PodSets[0].Charged = qt.Resources(cpu + " example.com/licence=1")
		job.QueuedAt, job.RunTime, job.Candidates = b.now.Add(time.Duration(i)), 2*time.Hour, b.candidates
		b.Submit(job)
	}
	b.now = b.now.Add(benchJobs * time.Second)
	b.Schedule(b.now)
	b.now = b.now.Add(-benchJobs * time.Second)
	if booked := b.Bookings(); booked != benchQueues {
		t.Fatalf("%d of %d queues have a reservation", booked, benchQueues)
	}
}

// BenchmarkAdmit times the one Schedule that admits 100,000 waiting jobs. Run it with -cpu 1.
func BenchmarkAdmit(b *testing.B) {
	for _, s := range settings {
		if s.shortOfRoom {
			continue
		}
		b.Run(s.name, func(b *testing.B) {
			var submitting, admitting time.Duration
			for range b.N {
				b.StopTimer()
				fleet := newBench(s, 1200, "cpu=16 memory=64Gi pods=110")
				if s.reserves {
					fleet.reserveInEveryQueue(b)
				}
				jobs := fleet.newJobs(benchJobs)
				start := cpuTime(b)
				for _, job := range jobs {
					fleet.Submit(job)
				}
				submitted := cpuTime(b)
				b.StartTimer()
				if admitted := len(fleet.Schedule(fleet.now).Admitted); admitted != benchJobs {
					b.Fatalf("admitted %d of %d jobs", admitted, benchJobs)
				}
				submitting, admitting = submitting+submitted-start, admitting+cpuTime(b)-submitted
			}
			b.ReportMetric(float64(b.N*benchJobs)/admitting.Seconds(), "admissions/cpu-s")
			b.ReportMetric(float64(submitting.Nanoseconds())/float64(b.N*benchJobs), "cpu-ns/submit")
		})
	}
}

// fullFleet has 100,000 jobs waiting.
type fullFleet struct {
	*bench
	jobs    map[string]queue.Job
	running roster
}

func newFullFleet(s setting) *fullFleet {
	b := &fullFleet{bench: newBench(s, 200, "cpu=16 memory=64Gi pods=110"), jobs: map[string]queue.Job{}, running: roster{at: map[string]int{}}}
	if s.shortOfRoom {
		b.bench = newBench(s, 10_000, "cpu=4 memory=16Gi pods=110")
	}
	b.topUp()
	return b
}

func (b *fullFleet) topUp() (added int) {
	fresh := b.newJobs(max(benchJobs-len(b.jobs)+len(b.running.ids), 0))
	for _, job := range fresh {
		if len(b.running.ids) > 0 {
			job.Priority = 0 // A later job of higher priority would time preemption instead.
		}
		b.jobs[job.ID] = job
		b.Submit(job)
	}
	return len(fresh)
}

// settle lets victims go and tops the backlog up, as the hub and its tenants would. It counts the victims.
func (b *fullFleet) settle(result queue.Result) (victims int) {
	for {
		for _, admitted := range result.Admitted {
			b.running.add(admitted.ID)
		}
		for _, preempted := range result.Preempted {
			b.running.remove(preempted.ID)
			b.Submit(b.jobs[preempted.ID])
		}
		victims += len(result.Preempted)
		if b.topUp()+len(result.Preempted) == 0 {
			return victims
		}
		result = b.Schedule(b.now)
	}
}

// BenchmarkSettle times the first Schedule after 100,000 jobs have come at once to a fleet that is too small for them,
// and all the rounds until nothing more is admitted or preempted. Run it with -cpu 1.
func BenchmarkSettle(b *testing.B) {
	for _, s := range settings {
		b.Run(s.name, func(b *testing.B) {
			var first, all time.Duration
			var victims int
			for b.Loop() {
				fleet := newFullFleet(s)
				start := cpuTime(b)
				result := fleet.Schedule(fleet.now)
				first += cpuTime(b) - start
				victims += fleet.settle(result)
				all += cpuTime(b) - start
			}
			b.ReportMetric(first.Seconds()/float64(b.N), "cpu-s/first-pass")
			b.ReportMetric(all.Seconds()/float64(b.N), "cpu-s/settled")
			b.ReportMetric(float64(victims)/float64(b.N), "victims/op")
		})
	}
}

// BenchmarkFinish times the reaction to one finished job, with the fleet full and 100,000 jobs waiting:
// Remove, and the Schedule that follows. Run it with -cpu 1.
func BenchmarkFinish(b *testing.B) {
	for _, s := range settings {
		b.Run(s.name, func(b *testing.B) {
			fleet := newFullFleet(s)
			fleet.settle(fleet.Schedule(fleet.now))

			var times []time.Duration
			var admitted, explained int
			for b.Loop() {
				finished := qt.Pick(fleet.random, fleet.running.ids...)
				start := cpuTime(b)
				fleet.Remove(finished)
				result := fleet.Schedule(fleet.now)
				times = append(times, cpuTime(b)-start)

				b.StopTimer()
				admitted, explained = admitted+len(result.Admitted), explained+len(result.Explained)
				delete(fleet.jobs, finished)
				fleet.running.remove(finished)
				fleet.settle(result)
				b.StartTimer()
			}
			slices.Sort(times)
			var sum time.Duration
			for _, t := range times {
				sum += t
			}
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "cpu-µs/median")
			b.ReportMetric(float64(sum.Microseconds())/float64(b.N), "cpu-µs/mean")
			b.ReportMetric(float64(admitted)/float64(b.N), "admitted/op")
			b.ReportMetric(float64(explained)/float64(b.N), "explained/op")
		})
	}
}
