package queue_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

var seeds = flag.Uint64("seeds", 60, "how many random histories the property tests run")

// TestProperties plays random histories. After every Schedule it checks, against books of its own, that
// no quota, limit or node is exceeded, that no job which fits is left waiting, that every victim was
// the preemptor's to take, and that every waiting job is told why. Whenever the victims are let go,
// preemption must come to an end.
func TestProperties(t *testing.T) {
	var total tally
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := play(t, seed)
			total.admitted, total.preempted = total.admitted+w.admitted, total.preempted+w.preempted
		})
	}
	t.Logf("%d admissions, %d preemptions", total.admitted, total.preempted)
}

// The same holds with reservations, time limits and min-run-time, except that a job may wait for a reservation.
func TestPropertiesWithTime(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { playRounds(t, seed, variant{isTimed: true}) })
	}
}

// In this history, a preemptor's claim is spoiled each time that its victims have gone.
func TestFruitlessPreemptionEnds(t *testing.T) {
	play(t, 971)
}

func TestSameHistoryGivesSameDecisions(t *testing.T) {
	for seed := range *seeds / 5 {
		first, second := play(t, seed), play(t, seed)
		if first.admitted == 0 && seed == 0 {
			t.Fatal("the history admits nothing")
		}
		if diff := cmp.Diff(first.log, second.log); diff != "" {
			t.Fatalf("seed %d: (-first +second):\n%s", seed, diff)
		}
	}
}

func TestABudgetChangesNoDecision(t *testing.T) {
	for seed := range *seeds / 2 {
		isTimed := seed%2 == 1
		whole := playRounds(t, seed, variant{isTimed: isTimed})
		interrupted := playRounds(t, seed, variant{isTimed: isTimed, hasShortRounds: true})
		if diff := cmp.Diff(whole.log, interrupted.log); diff != "" {
			t.Fatalf("seed %d: (-whole +interrupted):\n%s", seed, diff)
		}
	}
}

type tally struct{ admitted, preempted int }

// world is one random history.
type world struct {
	*testing.T
	*qt.Hub
	tally
	variant
	random  qt.Random
	options queue.Options
	config  queue.Config
	// machines has the size of each target. Each is one node, so that it is plain what fits.
	machines map[string]corev1.ResourceList
	cordoned map[string]bool
	told     map[string]queue.Wait
	log      []string
}

type variant struct{ hasShortRounds, isTimed bool }

func play(t *testing.T, seed uint64) *world { return playRounds(t, seed, variant{}) }

func playRounds(t *testing.T, seed uint64, v variant) *world {
	r := qt.NewRandom(seed)
	w := &world{T: t, variant: v, random: r, options: queue.Options{FairSharing: r.OneIn(2)}, machines: map[string]corev1.ResourceList{}, cordoned: map[string]bool{}, told: map[string]queue.Wait{}}
	w.config = w.newConfig()
	var targets []queue.Target
	scale := qt.Pick(r, 1, 2, 100)
	for _, name := range []string{"east", "west", "north"}[:1+r.IntN(3)] {
		w.machines[name] = qt.Resources(fmt.Sprintf("cpu=%d memory=%d gpu=%d pods=%d", scale*(4+r.IntN(8)), scale*24, scale*r.IntN(4), scale*8))
		targets = append(targets, queue.Target{Name: name})
	}
	w.Hub = qt.NewHub(w.options, w.config, targets...)
	w.ShortRounds = v.hasShortRounds
	for _, name := range qt.IDs(w.machines) {
		w.report(name)
	}
	for step := range 80 {
		for i := range qt.Pick(r, 1, 1, 1, 3) {
			w.act(fmt.Sprintf("job-%d-%d", step, i))
		}
		w.decide()
		if r.OneIn(4) {
			w.letVictimsGo()
		}
	}
	w.letVictimsGo()
	w.checkDrains()
	return w
}

func (w *world) newConfig() queue.Config {
	someStrict := w.random.OneIn(3)
	config := w.random.Config(func() bool { return someStrict && w.random.OneIn(2) })
	for i, q := range config.ClusterQueues {
		if w.isTimed {
			q = qt.Annotated(q, v1alpha1.ReserveAfterAnnotation, qt.Pick(w.random, "", "0s", "0s", "10s"))
			config.ClusterQueues[i] = qt.Annotated(q, v1alpha1.MinRunTimeAnnotation, qt.Pick(w.random, "", "", "20s"))
		}
	}
	return config
}

func (w *world) note(format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.Helper()
	for _, line := range w.log[max(len(w.log)-25, 0):] {
		w.Log(line)
	}
	w.Fatalf(format, args...)
}

func (w *world) act(newID string) {
	r := w.random
	oneOf := func(ids []string, verb string, act func(string)) {
		if len(ids) > 0 {
			id := qt.Pick(r, ids...)
			w.note("%s %s", verb, id)
			act(id)
		}
	}
	switch n := r.IntN(100); {
	case n < 50:
		job := r.Job(newID, w.config)
		if r.OneIn(15) {
			job.ClusterQueue = ""
		}
		if w.isTimed {
			job.RunTime = qt.Pick(r, 0, 10*time.Second, time.Minute, time.Hour)
		}
		w.note("submit %s to %s with priority %d", newID, job.ClusterQueue, job.Priority)
		w.Add(job)
	case n < 68:
		oneOf(qt.IDs(w.Running), "finish", w.Finish)
	case n < 76:
		oneOf(qt.IDs(w.Jobs), "delete", w.Finish)
	case n < 82:
		oneOf(qt.IDs(w.Evicted), "requeue", w.Requeue)
	case n < 86:
		oneOf(qt.IDs(w.Running), "shrink", func(id string) { w.Shrink(id, max(w.Jobs[id].PodSets[0].Count-1, 0)) })
	case n < 94:
		oneOf(qt.IDs(w.machines), "report", w.report)
	case n < 96:
		oneOf(qt.IDs(w.machines), "cordon or uncordon", func(name string) {
			w.cordoned[name] = !w.cordoned[name]
			w.report(name)
		})
	case n < 98:
		w.note("restart")
		w.restart()
	default:
		w.note("configure")
		w.config = w.newConfig()
		w.Configure(w.config)
	}
}

// report sends a syncer's report, in which some of the admitted pods are bound.
func (w *world) report(name string) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Allocatable: w.machines[name], Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	var pods []capacity.Pod
	for _, id := range qt.IDs(w.Running) {
		for _, set := range w.Jobs[id].PodSets {
			for range set.Count {
				if w.Running[id].Target == name && !w.random.OneIn(3) {
					pods = append(pods, capacity.Pod{Node: name, Requests: set.Requests, Assignment: id, PodSet: set.Name})
				}
			}
		}
	}
	target := queue.Target{Name: name, Capacity: new(capacity.Summarize([]*corev1.Node{node}, pods))}
	if w.cordoned[name] {
		target.Unavailable = "is cordoned"
	}
	w.SetTarget(target)
}

func (w *world) restart() {
	w.Engine = queue.New(w.options)
	clear(w.told)
	steps := []func(){
		func() { w.Configure(w.config) },
		func() {
			for _, name := range qt.IDs(w.machines) {
				w.report(name)
			}
		},
		w.resync,
	}
	w.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	for _, step := range steps {
		step()
	}
}

// resync tells the engine of every job again.
func (w *world) resync() {
	for _, id := range qt.IDs(w.Jobs) {
		if r, running := w.Running[id]; running {
			r.Stopping = w.Evicted[id] != ""
			w.Hold(w.AsHeld(id), r)
		} else {
			w.Submit(w.Jobs[id])
		}
	}
}

func (w *world) letVictimsGo() {
	for round := 0; len(w.Evicted) > 0; round++ {
		if round == 100 {
			w.fail("preemption does not come to an end")
		}
		for _, id := range qt.IDs(w.Evicted) {
			w.note("requeue %s", id)
			w.Requeue(id)
		}
		w.decide()
	}
}

func (w *world) decide() {
	w.decideOnce()
	if w.random.OneIn(10) {
		// Naming an Assignment frees room if the last report still lists its earlier run.
		for len(w.decideOnce().Admitted) > 0 {
		}
		w.resync()
		if w.isTimed {
			// The passing of a few seconds is news, too.
			return
		}
		if again := w.Schedule(w.Now); !cmp.Equal(again, queue.Result{}) {
			w.fail("telling the engine what it knows gave %+v", again)
		}
	}
}

func (w *world) decideOnce() queue.Result {
	b := newBooks(w)
	wasEvicted := maps.Clone(w.Evicted)
	result := w.Decide()
	for _, admitted := range result.Admitted {
		w.note("  admitted %s on %s", admitted.ID, admitted.Target)
		if problem := b.admit(w.Jobs[admitted.ID], admitted.Target, admitted.Admission); problem != "" {
			w.fail("admitting %s: %s", admitted.ID, problem)
		}
	}
	for _, preempted := range result.Preempted {
		w.note("  preempted %s: %s", preempted.ID, preempted.Reason)
		if r, running := w.Running[preempted.ID]; !running || r.Admission == nil || wasEvicted[preempted.ID] != "" {
			w.fail("%s is preempted, but is not running, is unqueued or is stopping already", preempted.ID)
		}
		w.checkMinRunTime(preempted.ID)
	}
	w.admitted, w.preempted = w.admitted+len(result.Admitted), w.preempted+len(result.Preempted)

	w.checkExplanations(result)
	w.checkVictims(result)
	w.checkNothingFits(b)
	if problem := w.OverlookedVictims(); problem != "" {
		w.fail("the quick test is wrong: %s", problem)
	}
	return result
}

func (w *world) checkMinRunTime(victim string) {
	for _, q := range w.config.ClusterQueues {
		least, err := time.ParseDuration(q.Annotations[v1alpha1.MinRunTimeAnnotation])
		if ran := w.Now.Sub(w.Running[victim].Since); err == nil && q.Name == w.Jobs[victim].ClusterQueue && ran < least {
			w.fail("%s is preempted after %s", victim, ran)
		}
	}
}

func (w *world) waiting() []string {
	return slices.DeleteFunc(qt.IDs(w.Jobs), func(id string) bool { _, running := w.Running[id]; return running })
}

func (w *world) checkExplanations(result queue.Result) {
	told := map[string]queue.Wait{}
	for _, id := range w.waiting() {
		wait, known := w.Why(id)
		if !known || wait.Message == "" {
			w.fail("%s waits, and is not told why", id)
		}
		if wait != w.told[id] && !slices.Contains(result.Explained, id) {
			w.fail("the Why of %s changed, and Explained does not list it", id)
		}
		if wait != w.told[id] {
			w.note("  %s: %s", id, wait.Message)
		}
		if wait.Reason == queue.ReasonPreempting && len(w.Evicted) == 0 {
			w.fail("%s waits for victims, and there are none", id)
		}
		told[id] = wait
	}
	w.told = told
}

// checkVictims checks that for each victim there is a preemptor whose policy allows it.
func (w *world) checkVictims(result queue.Result) {
	for _, preempted := range result.Preempted {
		victim := w.Jobs[preempted.ID]
		entitled := func(id string) bool {
			job := w.Jobs[id]
			if w.told[id].Reason != queue.ReasonPreempting {
				return false
			}
			policies := w.spec(job.ClusterQueue).Preemption
			policy := policies.ReclaimWithinCohort
			if job.ClusterQueue == victim.ClusterQueue {
				policy = policies.WithinClusterQueue
			}
			newer := policy == kueue.PreemptionPolicyLowerOrNewerEqualPriority && victim.Priority == job.Priority && victim.QueuedAt.After(job.QueuedAt)
			return policy == kueue.PreemptionPolicyAny || policy != kueue.PreemptionPolicyNever && (victim.Priority < job.Priority || newer)
		}
		if !slices.ContainsFunc(qt.IDs(w.Jobs), entitled) {
			w.fail("%s was preempted for nobody", preempted.ID)
		}
	}
}

func (w *world) spec(name string) *kueue.ClusterQueueSpec {
	for i := range w.config.ClusterQueues {
		if q := &w.config.ClusterQueues[i]; q.Name == name {
			return &q.Spec
		}
	}
	return nil
}

func (w *world) checkNothingFits(b *books) {
	waiting := w.waiting()
	if slices.ContainsFunc(waiting, func(id string) bool { return w.told[id].Reason == queue.ReasonPreempting }) {
		return
	}
	for _, id := range waiting {
		job := w.Jobs[id]
		// A job may wait behind one in its own StrictFIFO queue, or for quota kept for the head of another.
		yields := func(otherID string) bool {
			other := w.Jobs[otherID]
			spec := w.spec(other.ClusterQueue)
			if spec == nil || spec.QueueingStrategy != kueue.StrictFIFO || w.spec(job.ClusterQueue) == nil {
				return false
			}
			if other.ClusterQueue != job.ClusterQueue {
				return spec.CohortName != "" && spec.Preemption.ReclaimWithinCohort != kueue.PreemptionPolicyAny
			}
			return other.Priority > job.Priority || other.Priority == job.Priority && other.QueuedAt.Before(job.QueuedAt)
		}
		mayBeReserved := w.Bookings() > 0 && slices.Contains([]string{queue.ReasonReserved, queue.ReasonBehind}, w.told[id].Reason)
		if !slices.ContainsFunc(waiting, yields) && !mayBeReserved && b.fits(job) {
			w.fail("%s fits, and waits: %s", id, w.told[id].Message)
		}
	}
}

// checkDrains checks that nothing stays in the ledger when all the jobs have gone.
func (w *world) checkDrains() {
	for _, id := range qt.IDs(w.Jobs) {
		w.Finish(id)
	}
	w.decide()
	for _, q := range w.config.ClusterQueues {
		status, _ := w.QueueStatus(q.Name)
		for _, flavor := range status.Usage {
			for _, usage := range flavor.Resources {
				if !usage.Total.IsZero() || status.Pending != 0 || status.Admitted != 0 {
					w.fail("%s is not empty: %+v", q.Name, status)
				}
			}
		}
	}
	for _, name := range qt.IDs(w.machines) {
		whole := qt.Job("whole", "", 0, queue.PodSet{Count: 1, Requests: w.machines[name]})
		whole.Candidates = []queue.Candidate{{Target: name}}
		w.Add(whole)
		if w.Decide(); !w.cordoned[name] && len(w.Running) != 1 {
			w.fail("%s is not empty", name)
		}
		w.Finish(whole.ID)
	}
}
