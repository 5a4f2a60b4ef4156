package queuetest

import (
	"fmt"
	"math/rand/v2"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/queue"
)

// Random makes small configurations and jobs that contend for their quota.
type Random struct {
	*rand.Rand
}

// NewRandom returns a generator that depends on the seed alone.
func NewRandom(seed uint64) Random {
	return Random{rand.New(rand.NewPCG(seed, 0))}
}

// Pick returns one of the values.
func Pick[T any](r Random, values ...T) T {
	return values[r.IntN(len(values))]
}

// OneIn is true once in n times.
func (r Random) OneIn(n int) bool {
	return r.IntN(n) == 0
}

// Config returns two to four valid queues, with quota for cpu and memory in the flavors f0 and perhaps f1,
// and perhaps for gpu in the flavor g0. They are alone, in one cohort or in a hierarchy. strict is
// called for each queue.
func (r Random) Config(strict func() bool) queue.Config {
	flavors := Pick(r, []string{"f0"}, []string{"f0", "f1"})
	hasGPU := r.OneIn(3)
	quotas := func(limits bool, most int) []Option {
		var options []Option
		for _, flavor := range flavors {
			options = append(options, Quota(flavor, r.quota("cpu", most, limits)+" "+r.quota("memory", 2*most, limits)))
		}
		if hasGPU {
			options = append(options, Quota("g0", r.quota("gpu", most/2, limits)))
		}
		return options
	}

	var objects []any
	cohorts := Pick(r, []string{""}, []string{"root"}, []string{"root"}, []string{"root"}, []string{"root", "left", "right"}, []string{"left", "right"})
	for _, name := range []string{"root", "left", "right"}[:1+2*min(len(cohorts)-1, 1)] {
		var options []Option
		if r.OneIn(3) {
			options = quotas(name != "root", 4)
		}
		if name != "root" {
			options = append(options, In("root"), Weight(Pick(r, "1", "1", "2")))
		}
		objects = append(objects, Cohort(name, options...))
	}
	for i := range 2 + r.IntN(3) {
		cohort := Pick(r, cohorts...)
		options := append(quotas(cohort != "", 8), In(cohort), Weight(Pick(r, "1", "1", "1", "2", "500m", "0")))
		if strict() {
			options = append(options, Strict)
		}
		objects = append(objects, Queue(fmt.Sprintf("q%d", i), append(options, r.policies()...)...))
	}
	return Config(objects...)
}

func (r Random) quota(name string, most int, limits bool) string {
	nominal := most/4 + r.IntN(most-most/4+1)
	if r.OneIn(12) {
		nominal = 0
	}
	text := fmt.Sprintf("%s=%d", name, nominal)
	if limits && r.OneIn(5) {
		text += fmt.Sprintf(",borrow=%d", r.IntN(most+1))
	}
	if limits && r.OneIn(5) {
		text += fmt.Sprintf(",lend=%d", r.IntN(nominal+1))
	}
	return text
}

func (r Random) policies() []Option {
	reclaim := Pick(r, kueue.PreemptionPolicyNever, kueue.PreemptionPolicyLowerPriority, kueue.PreemptionPolicyAny, kueue.PreemptionPolicyAny)
	options := []Option{
		Reclaim(reclaim),
		Within(Pick(r, kueue.PreemptionPolicyNever, kueue.PreemptionPolicyLowerPriority, kueue.PreemptionPolicyLowerOrNewerEqualPriority)),
		Pick(r,
			Fungibility(kueue.MayStopSearch, kueue.TryNextFlavor, ""),
			Fungibility(kueue.MayStopSearch, kueue.MayStopSearch, ""),
			Fungibility(kueue.TryNextFlavor, kueue.MayStopSearch, ""),
			Fungibility(kueue.TryNextFlavor, kueue.TryNextFlavor, ""),
			Fungibility(kueue.TryNextFlavor, kueue.TryNextFlavor, kueue.PreemptionOverBorrowing)),
	}
	if reclaim != kueue.PreemptionPolicyNever && r.OneIn(3) {
		options = append(options, PreemptToBorrow(Pick(r, nil, new(int32(0)), new(int32(1)))))
	}
	return options
}

// Job returns a job for one of the configuration's queues. Most queues get few jobs and the first many,
// so that it borrows.
func (r Random) Job(id string, config queue.Config) queue.Job {
	q := config.ClusterQueues[min(r.IntN(len(config.ClusterQueues)), r.IntN(len(config.ClusterQueues)+1))]
	podSets := make([]queue.PodSet, Pick(r, 1, 1, 1, 2))
	for i := range podSets {
		requests := fmt.Sprintf("cpu=%d", 1+r.IntN(3))
		if r.OneIn(2) {
			requests += fmt.Sprintf(" memory=%d", 1+r.IntN(4))
		}
		if len(q.Spec.ResourceGroups) > 1 && r.OneIn(3) {
			requests += " gpu=1"
		}
		podSets[i] = Pods(Pick[int32](r, 1, 1, 2, 2, 3), requests)
	}
	return Job(id, q.Name, r.Int32N(4), podSets...)
}
