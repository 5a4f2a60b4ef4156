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
}

var settings = []setting{
	{name: "cohorts of 10", cohortSize: 10},
	{name: "fair sharing", cohortSize: 10, fair: true},
	{name: "one cohort", cohortSize: benchQueues},
	{name: "all jobs differ", cohortSize: 10, unique: true},
	{name: "short of room", cohortSize: 10, shortOfRoom: true},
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
		objects = append(objects, qt.Queue(fmt.Sprint("queue-", i), qt.In(fmt.Sprint("cohort-", i/s.cohortSize)),
			qt.Quota("reserved", quota), qt.Quota("spot", quota), qt.Reclaim(kueue.PreemptionPolicyAny), qt.Within(kueue.PreemptionPolicyLowerPriority)))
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
				fleet := newBench(s, 1000, "cpu=16 memory=64Gi pods=110")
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

// BenchmarkFinish times the reaction to one finished job, with the fleet full and 100,000 jobs waiting:
// Remove, and the Schedule that follows. Run it with -cpu 1.
func BenchmarkFinish(b *testing.B) {
	for _, s := range settings {
		b.Run(s.name, func(b *testing.B) {
			if s.cohortSize == benchQueues {
				b.Skip("each search for victims visits every queue of the cohort, so filling this one takes too long")
			}
			fleet := newBench(s, 200, "cpu=16 memory=64Gi pods=110")
			if s.shortOfRoom {
				fleet = newBench(s, 10_000, "cpu=4 memory=16Gi pods=110")
			}
			jobs := map[string]queue.Job{}
			running := roster{at: map[string]int{}}
			var times []time.Duration
			// settle lets victims go and tops the backlog up, as the hub and its tenants would.
			settle := func(result queue.Result) {
				for {
					for _, admitted := range result.Admitted {
						running.add(admitted.ID)
					}
					for _, preempted := range result.Preempted {
						running.remove(preempted.ID)
						fleet.Submit(jobs[preempted.ID])
					}
					fresh := fleet.newJobs(max(benchJobs-len(jobs)+len(running.ids), 0))
					for _, job := range fresh {
						if len(running.ids) > 0 {
							job.Priority = 0 // A later job of higher priority would time preemption instead.
						}
						jobs[job.ID] = job
						fleet.Submit(job)
					}
					if len(fresh)+len(result.Preempted) == 0 {
						return
					}
					result = fleet.Schedule(fleet.now)
				}
			}
			settle(queue.Result{})

			var admitted, explained int
			for b.Loop() {
				finished := qt.Pick(fleet.random, running.ids...)
				start := cpuTime(b)
				fleet.Remove(finished)
				result := fleet.Schedule(fleet.now)
				times = append(times, cpuTime(b)-start)

				b.StopTimer()
				admitted, explained = admitted+len(result.Admitted), explained+len(result.Explained)
				delete(jobs, finished)
				running.remove(finished)
				settle(result)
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
