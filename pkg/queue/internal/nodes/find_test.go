package nodes

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func cpus(n int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

// TestFindAgainstExhaustiveSearch checks on small random pools that the seats which Find returns are
// valid, and that it misses no fit for a single pod set. For several it may, and the test says how often.
func TestFindAgainstExhaustiveSearch(t *testing.T) {
	var possible, missed int
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		var w toyPool
		report := &v1alpha1.Capacity{}
		for i := range 2 + r.IntN(3) {
			labels, free := map[string]string{"host": fmt.Sprint(i), "zone": fmt.Sprint(r.IntN(2))}, r.IntN(9)
			w.labels, w.free = append(w.labels, labels), append(w.free, int64(free)*1000)
			report.NodeGroups = append(report.NodeGroups, v1alpha1.NodeGroup{Labels: labels, Allocatable: cpus(8), Nodes: []v1alpha1.FreeNodes{{Count: 1, Free: cpus(free)}}})
		}
		key := func() string { return []string{"", "", "", "", "", "", "host", "zone"}[r.IntN(8)] }
		w.Spread = Spread{key(), key()}
		for i := range 1 + r.IntN(3) {
			set := Set{Count: 1 + r.Int32N(2), Requests: Requests(cpus(1 + r.IntN(4))), Filter: &Filter{}, Spread: Spread{key(), key()}}
			if r.IntN(4) == 0 {
				set.Filter.Selectors = []map[string]string{{"zone": "0"}}
			}
			w.Sets = append(w.Sets, set)
			w.pods = append(w.pods, slices.Repeat([]int{i}, int(set.Count))...)
		}

		pool := NewPool(report, nil)
		before := slices.Clone(pool.free)
		seats, fits := pool.Find(&w.Demand)
		slices.SortStableFunc(seats, func(a, b Seat) int { return int(a.Set - b.Set) })
		var nodes []int
		for _, seat := range seats {
			nodes = append(nodes, slices.Repeat([]int{int(seat.Node)}, int(seat.Count))...)
		}
		switch exists := w.search(nil); {
		case !slices.Equal(before, pool.free):
			t.Fatalf("seed %d: Find changed the pool", seed)
		case fits && (len(nodes) != len(w.pods) || !w.valid(nodes)):
			t.Fatalf("seed %d: the seats %v are not valid", seed, seats)
		case exists && !fits && len(w.Sets) == 1:
			t.Fatalf("seed %d: missed a fit for one pod set", seed)
		case exists && len(w.Sets) > 1:
			if possible++; !fits {
				missed++
			}
		}
	}
	t.Logf("missed %d of %d fits of several pod sets", missed, possible)
	if missed*50 > possible {
		t.Error("that is more than 2%")
	}
}

type toyPool struct {
	Demand
	labels []map[string]string
	free   []int64
	// pods has each pod's set.
	pods []int
}

func (w *toyPool) search(nodes []int) bool {
	if !w.valid(nodes) || len(nodes) == len(w.pods) {
		return w.valid(nodes)
	}
	for node := range w.free {
		if w.search(append(slices.Clip(nodes), node)) {
			return true
		}
	}
	return false
}

// valid judges the nodes of the first pods.
func (w *toyPool) valid(nodes []int) bool {
	free := slices.Clone(w.free)
	for i, node := range nodes {
		set := w.Sets[w.pods[i]]
		if free[node] -= set.Requests[0].Amount; free[node] < 0 || (set.Filter.Selectors != nil && w.labels[node]["zone"] != "0") {
			return false
		}
		for j, other := range nodes[:i] {
			broken := func(s Spread) bool {
				a, b := w.labels[node], w.labels[other]
				return (s.OnePodPer != "" && a[s.OnePodPer] == b[s.OnePodPer]) || a[s.ColocateOn] != b[s.ColocateOn]
			}
			if broken(w.Spread) || (w.pods[i] == w.pods[j] && broken(set.Spread)) {
				return false
			}
		}
	}
	return true
}

func TestMalformedReportIsBounded(t *testing.T) {
	huge := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1e99")}
	pool := NewPool(&v1alpha1.Capacity{NodeGroups: []v1alpha1.NodeGroup{
		{Nodes: []v1alpha1.FreeNodes{{Count: -5}}},
		{Allocatable: huge, PerNodeLabels: map[string]string{"host": "too,few"}, Nodes: []v1alpha1.FreeNodes{{Count: math.MaxInt32, Free: huge}, {Count: math.MaxInt32}}},
	}}, []v1alpha1.DeclaredNodes{{MaxCount: math.MaxInt32, Allocatable: huge}})
	if pool.size != maxNodes {
		t.Errorf("the pool has %d nodes, want %d", pool.size, maxNodes)
	}
	demand := &Demand{Sets: []Set{{Count: 1, Requests: Requests(cpus(1)), Filter: &Filter{}}}}
	if _, fits := pool.Find(demand); !fits {
		t.Error("a small pod does not fit")
	}
	if demand.Spread.OnePodPer = "host"; pool.FitsEmpty(demand) {
		t.Error("a label with the wrong number of values was believed")
	}
}
