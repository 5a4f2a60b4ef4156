package differential

import (
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

const (
	always       = kueue.PreemptionPolicyAny
	lower        = kueue.PreemptionPolicyLowerPriority
	lowerOrNewer = kueue.PreemptionPolicyLowerOrNewerEqualPriority
	stop         = kueue.MayStopSearch
	onward       = kueue.TryNextFlavor
)

func submit(id, clusterQueue string, priority int32, requests string) step {
	return submitSets(id, clusterQueue, priority, Pods(1, requests))
}

func submitSets(id, clusterQueue string, priority int32, podSets ...queue.PodSet) step {
	return step{Submit: new(Job(id, clusterQueue, priority, podSets...))}
}

func finish(id string) step { return step{Finish: id} }

func change(q kueue.ClusterQueue) step {
	return step{Configure: &queue.Config{ClusterQueues: []kueue.ClusterQueue{q}}}
}

func classic(name string, config queue.Config, steps ...step) *scenario {
	return &scenario{Name: name, Config: config, Steps: steps, NamespaceLabels: Labels("team=a")}
}

func fair(name string, config queue.Config, steps ...step) *scenario {
	s := classic(name, config, steps...)
	s.FairSharing = true
	return s
}

// member is a queue in the cohort c, with quota in the flavor x.
func member(name, quota string, options ...Option) kueue.ClusterQueue {
	return Queue(name, append([]Option{In("c"), Quota("x", quota)}, options...)...)
}

func writtenScenarios() []*scenario {
	var all []*scenario
	for _, group := range [][]*scenario{quotaScenarios(), flavorScenarios(), preemptionScenarios(), fairScenarios(), topologyScenarios()} {
		all = append(all, group...)
	}
	return all
}

func quotaScenarios() []*scenario {
	four := Quota("x", "cpu=4")
	return []*scenario{
		classic("best-effort-skips", Config(Queue("q", four)),
			submit("a", "q", 0, "cpu=3"), submit("b", "q", 0, "cpu=2"), submit("c", "q", 0, "cpu=1"), finish("a")),
		classic("strict-blocks", Config(Queue("q", four, Strict)),
			submit("a", "q", 0, "cpu=3"), submit("b", "q", 0, "cpu=2"), submit("c", "q", 0, "cpu=1"), finish("a")),
		classic("strict-blocks-for-ever", Config(Queue("q", four, Strict)),
			submit("a", "q", 0, "cpu=5"), submit("b", "q", 0, "cpu=1"), submit("c", "q", 1, "cpu=1"), finish("a")),
		classic("priority-then-age", Config(Queue("q", four)),
			submit("a", "q", 0, "cpu=4"), submit("b", "q", 0, "cpu=4"), submit("c", "q", 1, "cpu=4"), submit("d", "q", 1, "cpu=4"), finish("a"), finish("c"), finish("d")),
		classic("all-pod-sets-or-none", Config(Queue("q", four)),
			submit("a", "q", 0, "cpu=1"), submitSets("b", "q", 0, Pods(1, "cpu=1"), Pods(3, "cpu=1")), finish("a")),
		classic("finished-pods-return-quota", Config(Queue("q", four)),
			submitSets("a", "q", 0, Pods(4, "cpu=1")), submit("b", "q", 0, "cpu=2"), step{Shrink: "a"}, step{Shrink: "a"}),
		classic("pods-quota", Config(Queue("q", Quota("x", "cpu=10 pods=3"))),
			submitSets("a", "q", 0, Pods(2, "cpu=1")), submitSets("b", "q", 0, Pods(2, "")), submit("c", "q", 0, ""), finish("a")),
		classic("uncovered-resource", Config(Queue("q", four)),
			submit("a", "q", 0, "cpu=1 gpu=1"), submit("b", "q", 0, "cpu=1 gpu=0"), submit("c", "q", 0, "")),
		classic("fractions", Config(Queue("q", Quota("x", "cpu=1 memory=1Gi"))),
			submitSets("a", "q", 0, Pods(3, "cpu=333m memory=333M")), submit("b", "q", 0, "cpu=2m"), submit("c", "q", 0, "cpu=1m memory=71Mi"), submit("d", "q", 0, "memory=1Mi")),
		classic("namespace-selector", Config(Queue("yes", four, Namespaces("team=a")), Queue("no", four, Namespaces("team=b")), Queue("nobody", four, Namespaces(""))),
			submit("a", "yes", 0, "cpu=1"), submit("b", "no", 0, "cpu=1"), submit("c", "nobody", 0, "cpu=1"), change(Queue("no", four))),
		classic("missing-flavor", Config(Queue("q", four, Quota("missing", "cpu=4"))),
			submit("a", "q", 0, "cpu=1"), change(Queue("q", four))),
		classic("hold", Config(Queue("q", four)),
			submit("a", "q", 0, "cpu=1"), change(Queue("q", four, Held)), submit("b", "q", 0, "cpu=1"), change(Queue("q", four))),
		classic("lower-and-raise-quota", Config(Queue("q", four)),
			submit("a", "q", 0, "cpu=2"), submit("b", "q", 0, "cpu=2"), change(Queue("q", Quota("x", "cpu=2"))), submit("c", "q", 0, "cpu=1"), finish("a"), change(Queue("q", four))),
		classic("borrow", Config(member("p", "cpu=2"), member("q", "cpu=4")),
			submit("a", "p", 0, "cpu=5"), submit("b", "q", 0, "cpu=2"), submit("c", "q", 0, "cpu=1"), finish("a")),
		classic("borrowing-limit", Config(member("p", "cpu=2,borrow=1"), member("q", "cpu=4")),
			submit("a", "p", 0, "cpu=4"), submit("b", "p", 0, "cpu=3"), submit("c", "p", 0, "cpu=1"), finish("b")),
		classic("lending-limit", Config(member("p", "cpu=2"), member("q", "cpu=4,lend=1")),
			submit("a", "p", 0, "cpu=3"), submit("b", "p", 0, "cpu=1"), submit("c", "q", 0, "cpu=3"), submit("d", "q", 0, "cpu=1"), finish("a")),
		classic("held-queue-lends", Config(member("p", "cpu=2"), member("q", "cpu=4", Held)),
			submit("a", "p", 0, "cpu=6")),
		classic("nominal-goes-first", Config(member("p", "cpu=0"), member("q", "cpu=4")),
			submit("a", "p", 0, "cpu=4"), submit("b", "p", 9, "cpu=4"), submit("c", "q", 0, "cpu=4"), finish("a")),
		classic("strict-head-keeps-quota", Config(member("p", "cpu=2"), member("q", "cpu=4", Strict)),
			submit("a", "p", 0, "cpu=3"), submit("b", "q", 0, "cpu=4"), submit("c", "p", 0, "cpu=1"), finish("b")),
		classic("cohort-quota", Config(Cohort("c", four), member("p", "cpu=0"), member("q", "cpu=1")),
			submit("a", "p", 0, "cpu=4"), submit("b", "q", 0, "cpu=2"), submit("c", "q", 0, "cpu=1"), finish("a")),
		classic("hierarchy-limits", Config(Cohort("c", In("root"), Quota("x", "cpu=0,borrow=2,lend=1")), member("p", "cpu=3"), Queue("far", In("root"), four)),
			submit("a", "p", 0, "cpu=6"), submit("b", "p", 0, "cpu=5"), finish("b"), submit("c", "far", 0, "cpu=6"), submit("d", "far", 0, "cpu=5"), submit("e", "p", 0, "cpu=2")),
		classic("kept-quota-in-overdrawn-cohort", Config(member("p", "cpu=4"), member("q", "cpu=2,lend=0")),
			submit("a", "p", 0, "cpu=4"), change(member("p", "cpu=1")), submit("b", "q", 0, "cpu=2")),
	}
}

func flavorScenarios() []*scenario {
	x, y := Quota("x", "cpu=2"), Quota("y", "cpu=2")
	tainted := Flavor("x", "")
	tainted.Spec.NodeTaints = []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}
	tolerant, selective, affine := Pods(1, "cpu=1"), Pods(1, "cpu=1"), Pods(1, "cpu=1")
	tolerant.Tolerations = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	selective.NodeSelector = Labels("pool=y")
	affine.NodeAffinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "pool", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"x"}}},
	}}}
	selfTolerating := tainted
	selfTolerating.Spec.Tolerations = tolerant.Tolerations
	// In these, x is full of p's own job or must be borrowed, and so must y.
	fungible := func(name string, options ...Option) *scenario {
		return classic(name, Config(member("p", "cpu=2", append(options, Quota("y", "cpu=0"), Within(lower))...), Queue("q", In("c"), Quota("y", "cpu=2"))),
			submit("a", "p", 0, "cpu=2"), submit("b", "p", 1, "cpu=2"))
	}
	return []*scenario{
		classic("flavors-in-order", Config(Queue("q", x, y)),
			submit("a", "q", 0, "cpu=2"), submit("b", "q", 0, "cpu=1"), submit("c", "q", 0, "cpu=2"), finish("a")),
		classic("one-flavor-per-group", Config(Queue("q", Quota("x", "cpu=4 memory=1Gi"), Quota("y", "cpu=4 memory=4Gi"), Quota("g", "gpu=1"), Quota("h", "gpu=2"))),
			submit("a", "q", 0, "cpu=1 memory=2Gi gpu=1"), submit("b", "q", 0, "cpu=1 memory=1Gi gpu=1"), submit("c", "q", 0, "gpu=2")),
		classic("flavor-per-pod-set", Config(Queue("q", x, y)),
			submitSets("a", "q", 0, Pods(2, "cpu=1"), Pods(1, "cpu=2"))),
		classic("later-pod-set-needs-first-flavor", Config(Queue("q", Quota("x", "cpu=3"), Quota("y", "cpu=1"))),
			submitSets("a", "q", 0, Pods(1, "cpu=1"), Pods(1, "cpu=3"))),
		classic("flavor-taints", Config(tainted, Queue("q", x, y)),
			submit("a", "q", 0, "cpu=1"), submitSets("b", "q", 0, tolerant)),
		classic("flavor-tolerations", Config(selfTolerating, Queue("q", x, y)),
			submit("a", "q", 0, "cpu=1")),
		classic("flavor-labels", Config(Flavor("x", "pool=x"), Flavor("y", "pool=y"), Queue("q", x, y)),
			submitSets("a", "q", 0, selective), submitSets("b", "q", 0, affine), submitSets("c", "q", 0, selective), submit("d", "q", 0, "cpu=1")),
		classic("borrow-before-next-flavor", Config(member("p", "cpu=0", y), member("q", "cpu=2")),
			submit("a", "p", 0, "cpu=2"), submit("b", "p", 0, "cpu=2")),
		classic("next-flavor-before-borrow", Config(member("p", "cpu=0", y, Fungibility(onward, onward, "")), member("q", "cpu=2")),
			submit("a", "p", 0, "cpu=2"), submit("b", "p", 0, "cpu=2")),
		fungible("next-flavor-before-preempt"),
		fungible("preempt-before-next-flavor", Fungibility(stop, stop, "")),
		fungible("borrowing-over-preemption", Fungibility(onward, onward, kueue.BorrowingOverPreemption)),
		fungible("preemption-over-borrowing", Fungibility(onward, onward, kueue.PreemptionOverBorrowing)),
	}
}

func preemptionScenarios() []*scenario {
	six := Quota("x", "cpu=6")
	return []*scenario{
		classic("preempt-lowest-then-latest", Config(Queue("q", six, Within(lower))),
			submit("a", "q", 0, "cpu=2"), submit("b", "q", 0, "cpu=2"), submit("c", "q", 1, "cpu=2"), submit("d", "q", 2, "cpu=2"), submit("e", "q", 2, "cpu=2"), submit("f", "q", 1, "cpu=2"), finish("d")),
		classic("preempt-few", Config(Queue("q", six, Within(lower))),
			submit("a", "q", 0, "cpu=1"), submit("b", "q", 1, "cpu=1"), submit("c", "q", 2, "cpu=4"), submit("d", "q", 3, "cpu=4")),
		classic("preempt-nobody-in-vain", Config(Queue("q", six, Within(lower))),
			submit("a", "q", 0, "cpu=2"), submit("b", "q", 5, "cpu=4"), submit("c", "q", 3, "cpu=3"), finish("b")),
		classic("preempt-newer-equal", Config(Queue("q", six, Within(lowerOrNewer))),
			submit("a", "q", 0, "cpu=3"), submit("b", "q", 0, "cpu=5"), submit("c", "q", 0, "cpu=2"), finish("a")),
		classic("reclaim-any", Config(member("p", "cpu=2"), member("q", "cpu=4", Reclaim(always))),
			submit("a", "p", 9, "cpu=2"), submit("b", "p", 9, "cpu=2"), submit("c", "p", 9, "cpu=2"), submit("d", "q", 0, "cpu=4"), submit("e", "q", 0, "cpu=1"), finish("d")),
		classic("reclaim-lower", Config(member("p", "cpu=0"), member("q", "cpu=4", Reclaim(lower))),
			submit("a", "p", 1, "cpu=4"), submit("b", "q", 1, "cpu=2"), submit("c", "q", 2, "cpu=2")),
		classic("reclaim-before-own", Config(member("p", "cpu=0"), member("q", "cpu=4", Reclaim(always), Within(lower))),
			submit("a", "q", 0, "cpu=2"), submit("b", "p", 5, "cpu=2"), submit("c", "q", 1, "cpu=2"), submit("d", "q", 1, "cpu=2")),
		classic("no-reclaim-to-borrow", Config(member("p", "cpu=1"), member("q", "cpu=2", Reclaim(always)), member("r", "cpu=3")),
			submit("a", "p", 0, "cpu=5"), submit("b", "q", 9, "cpu=3")),
		classic("preempt-to-borrow", Config(member("p", "cpu=0"), member("q", "cpu=1", Reclaim(always), PreemptToBorrow(new(int32(1)))), member("r", "cpu=5")),
			submit("a", "p", 1, "cpu=3"), submit("b", "p", 2, "cpu=3"), submit("c", "q", 9, "cpu=3"), submit("d", "q", 9, "cpu=3")),
		classic("reclaim-in-hierarchy", Config(Cohort("c", In("root"), Quota("x", "cpu=4")), member("p", "cpu=0", Reclaim(always)), Queue("far", In("root"), Quota("x", "cpu=1"))),
			submit("a", "far", 9, "cpu=1"), submit("b", "far", 9, "cpu=4"), submit("c", "p", 0, "cpu=3")),
		classic("victim-moves-to-next-flavor", Config(Queue("q", Quota("x", "cpu=4"), Quota("y", "cpu=2"), Within(lower))),
			submit("a", "q", 0, "cpu=2"), submit("b", "q", 1, "cpu=4")),
		classic("held-queue-is-not-preempted", Config(member("p", "cpu=0"), member("q", "cpu=4", Reclaim(always))),
			submit("a", "p", 0, "cpu=4"), change(member("p", "cpu=0", Held)), submit("b", "q", 0, "cpu=4")),
	}
}

func fairScenarios() []*scenario {
	pool, takes := member("pool", "cpu=6"), Reclaim(always)
	fill := func(more ...step) []step {
		return append([]step{submit("a", "p", 0, "cpu=2"), submit("b", "p", 0, "cpu=2"), submit("c", "p", 0, "cpu=2")}, more...)
	}
	contend := fill(submit("d", "q", 0, "cpu=2"), submit("e", "q", 0, "cpu=2"), submit("f", "q", 0, "cpu=2"))
	return []*scenario{
		fair("fair-admits-poorest", Config(pool, member("p", "cpu=0"), member("q", "cpu=0")),
			fill(submit("d", "p", 9, "cpu=2"), submit("e", "q", 0, "cpu=2"), finish("a"), finish("b"))...),
		fair("fair-preempts-to-even", Config(pool, member("p", "cpu=0", takes), member("q", "cpu=0", takes)), contend...),
		fair("fair-weights", Config(pool, member("p", "cpu=0", takes), member("q", "cpu=0", takes, Weight("2"))), contend...),
		fair("fair-weight-zero", Config(pool, member("p", "cpu=0", takes, Weight("0")), member("q", "cpu=0", takes)), contend...),
		fair("fair-reclaims-nominal", Config(member("p", "cpu=0", Weight("100")), member("q", "cpu=6", takes)), contend...),
		fair("fair-large-victim", Config(pool, member("p", "cpu=0", takes), member("q", "cpu=0", takes)),
			submit("a", "p", 0, "cpu=6"), submit("b", "q", 0, "cpu=2")),
		fair("fair-dominant-resource", Config(member("pool", "cpu=8 memory=8"), member("p", "cpu=0 memory=0", takes), member("q", "cpu=0 memory=0", takes)),
			submit("a", "p", 0, "cpu=4 memory=1"), submit("b", "p", 0, "cpu=3 memory=1"), submit("c", "q", 0, "cpu=2 memory=6"), submit("d", "q", 0, "cpu=2 memory=1")),
		fair("fair-between-cohorts", Config(Cohort("root", Quota("x", "cpu=6")), Cohort("c", In("root")), Cohort("d", In("root"), Weight("2")),
			member("p", "cpu=0", takes), Queue("q", In("d"), Quota("x", "cpu=0"), takes)), contend...),
	}
}
