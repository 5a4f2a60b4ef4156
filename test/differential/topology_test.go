package differential

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/capacity"
	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

// The scenarios here have nodes, and also compare which of those each pod set gets.

const (
	block = "example.com/block"
	rack  = "example.com/rack"
	host  = corev1.LabelHostname
	// scenarioLabel keeps each scenario to its own nodes.
	scenarioLabel = "example.com/scenario"
)

// inRacks takes each host's CPUs, as in "4 4 / 2 | 8", where a slash ends a rack and a bar a block.
func inRacks(name, hosts string, queues []any, steps ...step) *scenario {
	name = "topology-" + name
	flavor := qt.FlavorIn("racks", "x", scenarioLabel+"="+name)
	s := classic(name, qt.Config(append(queues, flavor, qt.Topology("racks", block, rack, host))...), steps...)
	for b, racks := range strings.Split(hosts, "|") {
		for r, sizes := range strings.Split(racks, "/") {
			for h, cpu := range strings.Fields(sizes) {
				hostName := fmt.Sprintf("%s.b%dr%dh%d", name, b, r, h)
				s.Nodes = append(s.Nodes, &corev1.Node{
					ObjectMeta: metav1.ObjectMeta{Name: hostName, Labels: map[string]string{
						scenarioLabel: name, block: fmt.Sprint("b", b), rack: fmt.Sprint("r", r), host: hostName,
					}},
					Status: corev1.NodeStatus{
						Allocatable: qt.Resources("pods=110 cpu=" + cpu),
						Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
					},
				})
			}
		}
	}
	return s
}

func asking(count int32, cpu string, topology queue.Topology) queue.PodSet {
	pods := qt.Pods(count, "cpu="+cpu)
	pods.Topology = topology
	return pods
}

func required(level string) queue.Topology  { return queue.Topology{Level: level, IsRequired: true} }
func preferred(level string) queue.Topology { return queue.Topology{Level: level} }

var unconstrained = queue.Topology{IsUnconstrained: true}

func topologyScenarios() []*scenario {
	ample := qt.Quota("x", "cpu=100")
	plain, preempting := []any{qt.Queue("q", ample)}, []any{qt.Queue("q", ample, qt.Within(lower))}
	job := func(id string, priority, count int32, topology queue.Topology) step {
		return submitSets(id, "q", priority, asking(count, "1", topology))
	}
	together := queue.Topology{Level: rack, IsRequired: true, Group: "g"}
	return []*scenario{
		inRacks("best-fit", "4 4 / 2 2 | 3 3", plain, job("a", 0, 4, required(rack)), job("b", 0, 5, required(rack)), job("c", 0, 5, required(rack))),
		inRacks("waits-for-a-rack", "2 2 / 2 2", plain, job("a", 0, 3, required(rack)), job("b", 0, 2, required(rack)), job("c", 0, 3, required(rack)), finish("b")),
		inRacks("never-fits", "2 2 / 2 2", plain, job("a", 0, 5, required(rack)), job("b", 0, 5, required(block))),
		inRacks("one-host", "2 5 / 3", plain, job("a", 0, 3, required(host)), job("b", 0, 3, required(host)), job("c", 0, 3, required(host))),
		inRacks("preferred-widens", "2 2 / 2 1 | 3 / 3", plain, job("a", 0, 5, preferred(rack)), job("b", 0, 8, preferred(rack))),
		inRacks("unconstrained-fills-gaps", "1 2 / 4 8", plain, job("a", 0, 3, unconstrained), job("b", 0, 10, unconstrained)),
		inRacks("implied", "1 2 / 4 8", plain, job("a", 0, 2, queue.Topology{}), job("b", 0, 9, queue.Topology{})),
		inRacks("unknown-level", "4", plain, job("a", 0, 1, required("example.com/row")), job("b", 0, 1, preferred("example.com/row"))),
		inRacks("mixed-flavors", "8", []any{qt.Queue("q", qt.Quota("y", "cpu=2"), ample)},
			job("a", 0, 2, required(rack)), job("b", 0, 2, queue.Topology{}), job("c", 0, 1, queue.Topology{}), job("d", 0, 1, preferred(rack))),
		inRacks("group", "4 / 4 1", plain, submitSets("a", "q", 0, asking(1, "1", together), asking(2, "2", together))),
		inRacks("no-group", "4 / 4 1", plain, submitSets("a", "q", 0, asking(1, "1", required(rack)), asking(2, "2", required(rack)))),
		inRacks("preemption-frees-a-rack", "2 2 / 2 2", preempting,
			job("a", 1, 2, required(host)), job("b", 0, 2, required(host)), job("c", 0, 2, required(host)), job("d", 3, 2, required(host)), job("e", 2, 4, required(rack))),
	}
}

const randomTopologyScenarios = 20

func randomTopologyScenario(seed uint64) *scenario {
	r := qt.NewRandom(seed)
	size := func() int { return 1 + r.IntN(4) }
	hosts := fmt.Sprintf("%d %d / %d %d | %d %d / %d", size(), size(), size(), size(), size(), size(), size())
	var steps []step
	var live []string
	for i := range 10 {
		if len(live) > 2 && r.OneIn(3) {
			steps, live = append(steps, finish(live[0])), live[1:]
			continue
		}
		id := string(rune('a' + i))
		topology := qt.Pick(r, required(host), required(rack), required(rack), required(block), preferred(host), preferred(rack), unconstrained)
		steps, live = append(steps, submitSets(id, "q", r.Int32N(2), asking(1+r.Int32N(5), "1", topology))), append(live, id)
	}
	within := qt.Within(qt.Pick(r, kueue.PreemptionPolicyNever, lower))
	return inRacks(fmt.Sprintf("random-%02d", seed), hosts, []any{qt.Queue("q", qt.Quota("x", "cpu=100"), within)}, steps...)
}

func topologyRequestOf(topology queue.Topology) *kueue.PodSetTopologyRequest {
	request := &kueue.PodSetTopologyRequest{}
	switch {
	case topology.IsRequired:
		request.Required = &topology.Level
	case topology.Level != "":
		request.Preferred = &topology.Level
	case topology.IsUnconstrained:
		request.Unconstrained = new(true)
	default:
		return nil
	}
	if topology.Group != "" {
		request.PodSetGroupName = &topology.Group
	}
	return request
}

func (r *run) addNodes(ctx context.Context) error {
	for _, source := range r.Nodes {
		node := source.DeepCopy()
		if err := r.client.Create(ctx, node); err != nil {
			return err
		}
		// The server taints a new node, and no controller runs here that would lift that.
		node.Spec.Taints = nil
		if err := r.client.Update(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

// ownNodes returns the scenario's nodes as a report.
func (s *scenario) ownNodes() queue.Target {
	return queue.Target{Name: "cluster", Capacity: new(capacity.Summarize(s.Nodes, nil))}
}

// onHosts words each pod set's hosts, or is empty if there are none.
func onHosts(hostsBySet map[string][]string) (text string) {
	for _, set := range slices.Sorted(maps.Keys(hostsBySet)) {
		var short []string
		for _, name := range slices.Sorted(slices.Values(hostsBySet[set])) {
			short = append(short, name[strings.LastIndex(name, ".")+1:])
		}
		text += "@" + strings.Join(short, "+")
	}
	return text
}

func ourHosts(steering *queue.Steering) string {
	hosts := map[string][]string{}
	for name, set := range ptr.Deref(steering, queue.Steering{}).PodSets {
		if set.Prefer != nil {
			hosts[name] = set.Prefer.Values
		}
	}
	return onHosts(hosts)
}

func kueuesHosts(admission *kueue.Admission) string {
	hosts := map[string][]string{}
	for _, set := range admission.PodSetAssignments {
		for _, slice := range ptr.Deref(set.TopologyAssignment, kueue.TopologyAssignment{}).Slices {
			name, values := string(set.Name), slice.ValuesPerLevel[len(slice.ValuesPerLevel)-1]
			if values.Universal != nil {
				hosts[name] = append(hosts[name], *values.Universal)
				continue
			}
			for _, root := range values.Individual.Roots {
				hosts[name] = append(hosts[name], ptr.Deref(values.Individual.Prefix, "")+root+ptr.Deref(values.Individual.Suffix, ""))
			}
		}
	}
	return onHosts(hosts)
}
