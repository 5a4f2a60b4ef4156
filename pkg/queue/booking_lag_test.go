package queue_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/apis/workload/v1alpha1"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

const laggingNodes, laggingGPUs = 4, 2

// laggingCluster has a scheduler that spreads pods. The engine hears of what happens there in any order.
type laggingCluster struct {
	hub
	random qt.Random
	// podsOn holds the node of each bound pod, by job.
	podsOn map[string][]int
	// due is what is still to happen, and story what has.
	due   []func()
	story []string
}

func nodeName(node int) string { return fmt.Sprint("node--", node) }

func (c *laggingCluster) later(what string, happen func()) {
	c.due = append(c.due, func() {
		c.story = append(c.story, what)
		happen()
	})
}

func (c *laggingCluster) gpusOf(id string) int {
	requested := c.Jobs[id].PodSets[0].Requests["nvidia.com/gpu"]
	return int(requested.Value())
}

func (c *laggingCluster) free(node int) int {
	free := laggingGPUs
	for id, nodes := range c.podsOn {
		if slices.Contains(nodes, node) {
			free -= c.gpusOf(id)
		}
	}
	return free
}

// report numbers the nodes by their free room, as a syncer does.
func (c *laggingCluster) report() {
	order := []int{0, 1, 2, 3}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(c.free(a), c.free(b)) })
	target := gpuNodes(laggingNodes)
	group := &target.Capacity.NodeGroups[0]
	group.Nodes = nil
	var names []string
	for _, node := range order {
		names = append(names, nodeName(node))
		group.Nodes = append(group.Nodes, v1alpha1.FreeNodes{Count: 1, Free: qt.Resources(fmt.Sprint("gpu=", c.free(node)))})
	}
	group.PerNodeLabels[corev1.LabelHostname] = strings.Join(names, ",")
	for _, id := range qt.IDs(c.podsOn) {
		placement := v1alpha1.Placement{Assignment: id, PodSet: "set0"}
		for _, node := range c.podsOn[id] {
			placement.Nodes = append(placement.Nodes, int32(slices.Index(order, node)))
		}
		target.Capacity.Placements = append(target.Capacity.Placements, placement)
	}
	c.SetTarget(target)
}

// bind puts each of a job's pods on the emptiest node that it may use, if there is one with room.
func (c *laggingCluster) bind(id string) {
	var avoided []string
	if steering := c.Steered[id].Of("set0"); steering != nil {
		avoided = steering.Avoid
	}
	for range c.Jobs[id].PodSets[0].Count {
		nodes := slices.DeleteFunc(c.random.Perm(laggingNodes), func(node int) bool {
			return c.free(node) < c.gpusOf(id) || slices.Contains(avoided, nodeName(node))
		})
		if len(nodes) > 0 {
			c.podsOn[id] = append(c.podsOn[id], slices.MaxFunc(nodes, func(a, b int) int { return cmp.Compare(c.free(a), c.free(b)) }))
		}
	}
	c.story = append(c.story, fmt.Sprint("  avoiding ", avoided, " it is on ", c.podsOn[id]))
	c.later("a report", c.report)
}

func (c *laggingCluster) end(id string) {
	c.later(fmt.Sprint(id, " ends on ", c.podsOn[id]), func() {
		delete(c.podsOn, id)
		c.later("a report", c.report)
		c.later(id+" is released", func() { c.Finish(id) })
	})
}

// settle lets all that is due happen, in a random order, with a round of the engine after each.
func (c *laggingCluster) settle() {
	for {
		for _, admitted := range c.Decide().Admitted {
			c.story = append(c.story, "  "+admitted.ID+" is admitted")
			c.later(admitted.ID+" is bound", func() { c.bind(admitted.ID) })
		}
		if len(c.due) == 0 {
			return
		}
		next := c.random.IntN(len(c.due))
		happen := c.due[next]
		c.due = slices.Delete(c.due, next, next+1)
		happen()
	}
}

// Small jobs fill the cluster and end in two waves, with more waiting behind them.
func TestAReservedJobFindsItsNodesEmptyHoweverTheReportsLag(t *testing.T) {
	for seed := range uint64(300) {
		c := &laggingCluster{random: qt.NewRandom(seed), podsOn: map[string][]int{}}
		c.hub = newHub(t, qt.Config(qt.Reserving(gpuQueue("big", 8)), gpuQueue("other", 8)), gpuNodes(laggingNodes))
		small := func(number int) queue.Job { return gpus(fmt.Sprint("small-", number), "other", 1, 1, time.Hour) }
		for i := range 8 {
			c.Add(small(i))
		}
		c.settle()
		var onNode [laggingNodes][]string
		for _, id := range qt.IDs(c.podsOn) {
			node := c.podsOn[id][0]
			onNode[node] = append(onNode[node], id)
		}

		c.Add(gpus("large", "big", 2, 2, 0))
		c.settle()
		c.Add(small(8), small(9), small(10), small(11))
		for wave := range laggingGPUs {
			c.story = nil
			for _, ids := range onNode {
				c.end(ids[wave])
			}
			c.settle()
		}
		if len(c.podsOn["large"]) != 2 {
			t.Fatalf("seed %d: the large job has pods on %v, after\n%s", seed, c.podsOn["large"], strings.Join(c.story, "\n"))
		}
	}
}
