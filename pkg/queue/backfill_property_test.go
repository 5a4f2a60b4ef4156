package queue_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

const (
	gpusPerNode = 4
	// A farm's clock moves by minutes.
	farmMinutes = 400
)

// Three teams keep a small fleet overfull with small jobs, and now and then submit a large one.

func TestNoBackfilledJobDelaysAReservation(t *testing.T) {
	var kept, passed int
	for seed := range *seeds / 6 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFarm(t, seed)
			f.run(farmMinutes / 2)
			kept, passed = kept+f.boundsKept, passed+f.backfilled
		})
	}
	if t.Logf("%d bounds were kept, and %d jobs started ahead of one", kept, passed); kept == 0 || passed == 0 {
		t.Error("the histories show nothing")
	}
}

func TestEveryJobThatCanFitStartsAtLast(t *testing.T) {
	for seed := range *seeds / 10 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFarm(t, seed)
			f.hasUnknownTimes, f.changesLeader = true, true
			if late := f.lateJobs(); len(late) > 0 {
				t.Errorf("%v still wait", late)
			}
		})
	}
}

func TestLargeJobsStarveWithoutReservations(t *testing.T) {
	f := newFarm(t, 0)
	for i := range f.config.ClusterQueues {
		f.config.ClusterQueues[i].Annotations = nil
	}
	f.Configure(f.config)
	if len(f.lateJobs()) == 0 {
		t.Error("every job has started, so the test of reservations shows nothing")
	}
}

// farm plays the hub, and clusters whose scheduler spreads pods as far as their steering lets it.
type farm struct {
	*testing.T
	*queue.Engine
	random  qt.Random
	options queue.Options
	config  queue.Config
	now     time.Time

	hasUnknownTimes, changesLeader bool

	// nodes has each target's host names.
	nodes map[string][]string
	jobs  map[string]*farmJob

	boundsKept, backfilled int
}

type farmJob struct {
	queue.Job
	runs time.Duration
	// held is nil while it waits.
	held     *queue.Reservation
	steering *v1alpha1.Steering
	// pods has the node of each pod that has one.
	pods []string
	// bound is the earliest that it has been promised, or zero.
	bound time.Time
}

func newFarm(t *testing.T, seed uint64) *farm {
	r := qt.NewRandom(seed)
	f := &farm{T: t, random: r, options: queue.Options{FairSharing: r.OneIn(3)}, now: time.Unix(1_000_000, 0), nodes: map[string][]string{}, jobs: map[string]*farmJob{}}
	for _, target := range []string{"east", "west"}[:1+r.IntN(2)] {
		for i := range 3 + r.IntN(3) {
			f.nodes[target] = append(f.nodes[target], fmt.Sprint(target, "-", i))
		}
	}
	var queues []any
	cohort := qt.Pick(r, "", "all")
	for _, name := range []string{"a", "b", "c"} {
		quota := qt.Quota("gpu", fmt.Sprint("gpu=", qt.Pick(r, 12, 12, 16, 40)))
		queues = append(queues, qt.Reserving(qt.Queue(name, qt.In(cohort), quota, qt.Within(qt.Pick(r, kueue.PreemptionPolicyNever, kueue.PreemptionPolicyLowerPriority)))))
	}
	f.config = qt.Config(queues...)
	f.lead()
	return f
}

// lead starts a new engine, which is told only what a new leader would know.
func (f *farm) lead() {
	f.Engine = queue.New(f.options)
	f.Configure(f.config)
	f.report()
	for _, id := range qt.IDs(f.jobs) {
		f.jobs[id].bound = time.Time{}
		f.tell(f.jobs[id])
	}
}

func (f *farm) tell(j *farmJob) {
	if j.held == nil {
		f.Submit(j.Job)
		return
	}
	held := j.Job
	held.PodSets = slices.Clone(held.PodSets)
	held.PodSets[0].Steering = j.steering
	f.Hold(held, *j.held)
}

// lateJobs returns those from the first minutes that have not started by the end, while others keep coming.
func (f *farm) lateJobs() (late []string) {
	early := f.now.Add(20 * time.Minute)
	f.run(farmMinutes)
	for _, id := range qt.IDs(f.jobs) {
		// A job of low priority may rightly wait for as long as others come.
		if j := f.jobs[id]; j.held == nil && j.Priority > 0 && j.QueuedAt.Before(early) {
			late = append(late, id)
		}
	}
	return late
}

func (f *farm) run(minutes int) {
	for minute := range minutes {
		f.now = f.now.Add(time.Minute)
		for _, id := range qt.IDs(f.jobs) {
			if j := f.jobs[id]; j.held != nil && !j.held.Since.Add(j.runs).After(f.now) {
				delete(f.jobs, id)
				f.Remove(id)
			}
		}
		for _, name := range []string{"a", "b", "c"} {
			f.feed(name, minute)
		}
		if f.changesLeader && f.random.OneIn(30) {
			f.lead()
		}
		f.settle()
		f.checkBounds()
	}
}

func (f *farm) feed(clusterQueue string, minute int) {
	r := f.random
	waiting := map[int64]int{}
	for _, j := range f.jobs {
		if j.held == nil && j.ClusterQueue == clusterQueue {
			waiting[j.gpusPerPod()]++
		}
	}
	if waiting[1] > 5 {
		return
	}
	for i := range 3 {
		pods := qt.Pods(qt.Pick[int32](r, 1, 1, 2), "gpu=1")
		if waiting[gpusPerNode] < 2 && r.OneIn(6) {
			pods = qt.Pods(qt.Pick[int32](r, 1, 2, 3), fmt.Sprint("gpu=", gpusPerNode))
		}
		j := &farmJob{Job: qt.Job(fmt.Sprintf("%s-%03d-%d", clusterQueue, minute, i), clusterQueue, 1, pods)}
		if r.OneIn(20) {
			j.Priority = 0
		}
		j.QueuedAt = f.now
		j.runs = time.Duration(1+r.IntN(10)) * time.Minute
		if !f.hasUnknownTimes || r.OneIn(2) {
			j.RunTime = j.runs * qt.Pick[time.Duration](r, 1, 1, 2, 5)
		}
		for _, target := range qt.IDs(f.nodes) {
			j.Candidates = append(j.Candidates, queue.Candidate{Target: target})
		}
		f.jobs[j.ID] = j
		f.tell(j)
	}
}

// settle lets victims go at once.
func (f *farm) settle() {
	for round, isBusy := 0, true; isBusy; round++ {
		if round == 100 {
			f.Fatal("preemption does not come to an end")
		}
		f.bindPods()
		f.report()
		result := f.Schedule(f.now)
		for _, admitted := range result.Admitted {
			f.admit(admitted)
		}
		for _, preempted := range result.Preempted {
			j := f.jobs[preempted.ID]
			j.held, j.pods = nil, nil
			f.forgetBounds()
			f.tell(j)
		}
		isBusy = len(result.Admitted)+len(result.Preempted) > 0
	}
}

func (f *farm) admit(admitted queue.Admitted) {
	j := f.jobs[admitted.ID]
	j.held = &queue.Reservation{Target: admitted.Target, Assignment: j.ID, Admission: admitted.Admission, Since: f.now}
	j.steering = admitted.Steering.Of("set0")
	f.tell(j)
	if !j.bound.IsZero() {
		f.boundsKept++
	}
	j.bound = time.Time{}
	for _, other := range f.jobs {
		switch {
		case other.bound.IsZero():
		case j.ranksAbove(other):
			other.bound = time.Time{}
		default:
			f.backfilled++
		}
	}
}

func (j *farmJob) ranksAbove(other *farmJob) bool {
	isBefore := j.Priority > other.Priority || j.Priority == other.Priority && j.ID < other.ID
	return j.ClusterQueue == other.ClusterQueue && isBefore
}

func (j *farmJob) gpusPerPod() int64 {
	gpus := j.PodSets[0].Requests["nvidia.com/gpu"]
	return gpus.Value()
}

// bindPods puts each pod on the emptiest node that it may use, the smallest pods first, which is the worst order.
func (f *farm) bindPods() {
	used := map[string]int64{}
	for _, j := range f.jobs {
		for _, node := range j.pods {
			used[node] += j.gpusPerPod()
		}
	}
	ids := qt.IDs(f.jobs)
	slices.SortStableFunc(ids, func(a, b string) int { return int(f.jobs[a].gpusPerPod() - f.jobs[b].gpusPerPod()) })
	for _, id := range ids {
		j := f.jobs[id]
		for j.held != nil && len(j.pods) < int(j.PodSets[0].Count) {
			open := slices.DeleteFunc(slices.Clone(f.nodes[j.held.Target]), func(node string) bool {
				return used[node]+j.gpusPerPod() > gpusPerNode || j.steering != nil && slices.Contains(j.steering.Avoid, node)
			})
			if len(open) == 0 {
				f.forgetBounds()
				break
			}
			node := slices.MinFunc(open, func(a, b string) int { return int(used[a] - used[b]) })
			used[node] += j.gpusPerPod()
			j.pods = append(j.pods, node)
		}
	}
}

// forgetBounds is for what may put a bound off: a preemption, or a pod for which the cluster has left no node.
func (f *farm) forgetBounds() {
	for _, j := range f.jobs {
		j.bound = time.Time{}
	}
}

func (f *farm) report() {
	for _, target := range qt.IDs(f.nodes) {
		var nodes []*corev1.Node
		for _, name := range f.nodes[target] {
			nodes = append(nodes, &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
				Status: corev1.NodeStatus{
					Allocatable: qt.Resources(fmt.Sprint("pods=110 gpu=", gpusPerNode)),
					Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				},
			})
		}
		var pods []capacity.Pod
		for _, id := range qt.IDs(f.jobs) {
			for _, node := range f.jobs[id].pods {
				if slices.Contains(f.nodes[target], node) {
					pods = append(pods, capacity.Pod{Node: node, Requests: f.jobs[id].PodSets[0].Requests, Assignment: id, PodSet: "set0"})
				}
			}
		}
		f.SetTarget(queue.Target{Name: target, Capacity: new(capacity.Summarize(nodes, pods))})
	}
}

func (f *farm) checkBounds() {
	ids := qt.IDs(f.jobs)
	for i, start := range f.ExpectedStarts(ids, f.now) {
		j := f.jobs[ids[i]]
		isOvertaken := func(id string) bool { return f.jobs[id].held == nil && f.jobs[id].ranksAbove(j) }
		switch {
		case start == nil:
		case slices.ContainsFunc(ids, isOvertaken):
			j.bound = time.Time{}
		case !j.bound.IsZero() && !f.now.Before(j.bound):
			wait, _ := f.Why(j.ID)
			f.Fatalf("%s was to start by %s, and waits at %s: %s %s", j.ID, j.bound, f.now, wait.Message, start.Message)
		case start.Certainty == v1alpha1.CertaintyBound && (j.bound.IsZero() || start.Time.Time.Before(j.bound)):
			j.bound = start.Time.Time
		}
	}
	for _, j := range f.jobs {
		if j.held != nil && len(j.pods) < int(j.PodSets[0].Count) {
			f.forgetBounds()
		}
	}
}
