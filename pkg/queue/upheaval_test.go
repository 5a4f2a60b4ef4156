package queue_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

// A panic or an endless round would end the hub. So this mixes all that tenants, providers and syncers can do, and
// asks questions in the middle of rounds.
func TestUpheavalLeavesTheLedgerWhole(t *testing.T) {
	var bookings int
	for seed := range *seeds {
		u := &upheaval{random: qt.NewRandom(seed)}
		u.config = u.newConfig()
		u.Hub = qt.NewHub(queue.Options{FairSharing: u.random.OneIn(3)}, u.config, qt.Target("east"), qt.Target("west"))
		u.report("east")
		u.report("west")
		for step := range 150 {
			u.act(fmt.Sprint("job-", step))
			if !u.random.OneIn(4) {
				u.decide(t)
			}
			if problem := u.Imbalance(); problem != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, problem)
			}
			bookings += u.Bookings()
		}
	}
	if bookings == 0 {
		t.Error("nothing was ever reserved")
	}
}

type upheaval struct {
	*qt.Hub
	random qt.Random
	config queue.Config
}

func (u *upheaval) newConfig() queue.Config {
	r := u.random
	config := r.Config(func() bool { return r.OneIn(4) })
	for i, q := range config.ClusterQueues {
		if r.OneIn(15) {
			qt.Held(&q.Spec)
		}
		q = qt.Annotated(q, v1alpha1.ReserveAfterAnnotation, qt.Pick(r, "", "0s", "0s", "20s"))
		config.ClusterQueues[i] = qt.Annotated(q, v1alpha1.MinRunTimeAnnotation, qt.Pick(r, "", "", "30s"))
	}
	for i, flavor := range config.Flavors {
		config.Flavors[i] = qt.FlavorIn(qt.Pick(r, "racks", "racks", "absent"), flavor.Name, "")
	}
	if r.OneIn(2) {
		config.Topologies = append(config.Topologies, qt.Topology("racks", "rack", corev1.LabelHostname))
	}
	return config
}

func (u *upheaval) report(name string) {
	r := u.random
	t := qt.Target(name, qt.Nodes(1+r.Int32N(2), "cpu=4 memory=8 gpu=2", "rack=a"), qt.Nodes(1+r.Int32N(2), "cpu=3 memory=8", qt.Pick(r, "rack=b", "rack=b", "")))
	t.Silent, t.Preference = r.OneIn(12), r.Int32N(2)
	if r.OneIn(6) {
		t.Capacity.OmittedLabels = []string{corev1.LabelHostname}
		t.Capacity.NodeGroups[0].PerNodeLabels, t.Capacity.NodeGroups[1].PerNodeLabels = nil, nil
	}
	if r.OneIn(6) {
		t.Declared = []v1alpha1.DeclaredNodes{{Labels: qt.Labels("pool=x"), MaxCount: 1, Allocatable: qt.Resources("cpu=4 memory=4")}}
	}
	if r.OneIn(8) {
		t.EvictAfter = u.Now.Add(2 * time.Minute)
	}
	for _, id := range qt.IDs(u.Running) {
		if u.Running[id].Target == name && r.OneIn(2) {
			t.Capacity.Placements = append(t.Capacity.Placements, v1alpha1.Placement{Assignment: id, PodSet: "set0", Nodes: []int32{r.Int32N(4) - 1}})
		}
	}
	u.SetTarget(t)
}

func (u *upheaval) newJob(id string) queue.Job {
	r := u.random
	job := r.Job(id, u.config)
	job.RunTime = qt.Pick(r, 0, time.Minute, 5*time.Minute, 100*time.Hour)
	if r.OneIn(10) {
		job.ClusterQueue = ""
	}
	if r.OneIn(10) {
		job.Spread = qt.Pick(r, queue.Spread{OnePodPer: corev1.LabelHostname}, queue.Spread{ColocateOn: "rack"})
	}
	for i := range job.PodSets {
		set := &job.PodSets[i]
		if r.OneIn(2) {
			set.Topology = queue.Topology{Level: qt.Pick(r, "rack", corev1.LabelHostname, ""), Group: qt.Pick(r, "", "g", "g")}
			set.Topology.IsRequired = set.Topology.Level != "" && r.OneIn(2)
		}
		if r.OneIn(12) {
			set.Count = qt.Pick[int32](r, 0, 0, math.MaxInt32)
		}
		if r.OneIn(12) {
			set.Exclusion = queue.Exclusion{Applies: true, TopologyKey: qt.Pick(r, "", "rack"), PodsPerDomain: 2}
		}
	}
	return job
}

func (u *upheaval) act(newID string) {
	r, running := u.random, qt.IDs(u.Running)
	switch n := r.IntN(80); {
	case n < 40 || len(running) == 0 && n < 60:
		u.Add(u.newJob(newID))
	case n < 58:
		u.Finish(qt.Pick(r, running...))
	case n < 60:
		u.Shrink(qt.Pick(r, running...), r.Int32N(2))
	case n < 70:
		for _, id := range qt.IDs(u.Evicted) {
			u.Requeue(id)
		}
	case n < 76:
		u.report(qt.Pick(r, "east", "west"))
	case n < 77:
		u.RemoveTarget("west")
	case n < 78:
		u.config = u.newConfig()
		u.Configure(u.config)
	default:
		u.Now = u.Now.Add(qt.Pick(r, time.Minute, 25*time.Hour))
	}
}

func (u *upheaval) decide(t *testing.T) {
	var steps int
	isShort := u.random.OneIn(5)
	result := u.ScheduleWithin(u.Now, func() bool {
		if steps++; steps > 20_000 {
			t.Fatal("the round does not end")
		}
		if ids := qt.IDs(u.Jobs); len(ids) > 0 && u.random.OneIn(25) {
			u.ExpectedStarts(ids, u.Now)
			u.Explain(qt.Pick(u.random, ids...))
		}
		return !isShort
	})
	u.Record(result)
}
