// Package differential compares the queue engine's decisions with those of the real Kueue controller.
//
// By default it replays Kueue's recorded decisions, and needs no server. With -live it runs Kueue on a
// real API server and records them anew.
package differential

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	qt "github.com/jobferry/jobferry/internal/queuetest"
	"github.com/jobferry/jobferry/pkg/queue"
)

type scenario struct {
	Name        string
	FairSharing bool
	Config      queue.Config
	// NamespaceLabels are on the namespace of all its jobs.
	NamespaceLabels map[string]string
	// Nodes is nil unless the scenario is about topology.
	Nodes []*corev1.Node
	Steps []step
}

// step is one event. One of its fields is set.
type step struct {
	Submit *queue.Job `json:",omitempty"`
	// Finish removes a job, whether it runs or waits.
	Finish string `json:",omitempty"`
	// Shrink reports one pod of a running job's first pod set as finished.
	Shrink string `json:",omitempty"`
	// Configure changes the spec of one ClusterQueue.
	Configure *queue.Config `json:",omitempty"`

	// release frees a victim's quota, and requeue then lets it wait again. play makes these steps.
	release, requeue string
}

func (s step) String() string {
	switch {
	case s.Submit != nil:
		return "submit " + s.Submit.ID
	case s.Finish != "":
		return "finish " + s.Finish
	case s.Shrink != "":
		return "shrink " + s.Shrink
	default:
		return "change " + s.Configure.ClusterQueues[0].Name
	}
}

// digest ties a recording to the scenario that it was made from.
func (s *scenario) digest() string {
	// Only what Kueue is shown counts, so that a new field of queue.Job does not void the recordings.
	shown := []any{s.FairSharing, s.Config, s.NamespaceLabels}
	for _, step := range s.Steps {
		shown = append(shown, step.String(), step.Configure)
		if job := step.Submit; job != nil {
			shown = append(shown, workloadOf(job))
		}
	}
	for _, node := range s.Nodes {
		shown = append(shown, node)
	}
	encoded, err := json.Marshal(shown)
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

// state is what a scheduler has decided.
type state struct {
	// running has the flavors of each job that holds quota, and evicted the reason for each victim among them.
	running, evicted map[string]string
}

// scheduler takes a step, and returns once it has decided all that follows from it.
type scheduler func(step) state

// maxVictims is how many jobs one step may preempt before it counts as a loop.
const maxVictims = 8

const endless = "preemption does not end"

// play returns a line for each step: what runs afterwards, and what was preempted on the way.
//
// It plays the job controller too, and lets victims go one at a time. Each frees its quota first and
// joins its queue again later, because Kueue would otherwise race it against the jobs that waited.
func play(s *scenario, take scheduler) []string {
	var lines []string
	for _, next := range s.Steps {
		now := take(next)
		var victims, released []string
		for len(now.evicted)+len(released) > 0 {
			if len(victims) > maxVictims {
				return append(lines, next.String()+": "+endless)
			}
			if len(now.evicted) > 0 {
				id := qt.IDs(now.evicted)[0]
				victims, released = append(victims, id+"="+now.evicted[id]), append(released, id)
				now = take(step{release: id})
			} else {
				now, released = take(step{requeue: released[0]}), released[1:]
			}
		}
		line := next.String() + ": running"
		for _, id := range qt.IDs(now.running) {
			line += " " + id + "=" + now.running[id]
		}
		if slices.Sort(victims); len(victims) > 0 {
			line += "; preempted " + strings.Join(victims, " ")
		}
		lines = append(lines, line)
	}
	return lines
}

// engine runs a scenario through our engine, on a cluster that has room for anything in a flavor with no topology.
func engine(s *scenario) scheduler {
	cluster := s.ownNodes()
	for _, flavor := range s.Config.Flavors {
		if flavor.Spec.TopologyName != nil {
			continue
		}
		nodes := qt.Nodes(1, "cpu=1000 memory=1000Gi gpu=1000 example.com/license=1000 pods=1000", "")
		nodes.Labels = flavor.Spec.NodeLabels
		cluster.Capacity.NodeGroups = append(cluster.Capacity.NodeGroups, nodes)
	}
	config := s.Config
	hub := qt.NewHub(queue.Options{FairSharing: s.FairSharing}, config, cluster)
	return func(next step) state {
		switch {
		case next.Submit != nil:
			job := *next.Submit
			job.NamespaceLabels = s.NamespaceLabels
			hub.Add(job)
		case next.Finish != "":
			hub.Finish(next.Finish)
		case next.Shrink != "":
			hub.Shrink(next.Shrink, hub.Jobs[next.Shrink].PodSets[0].Count-1)
		case next.Configure != nil:
			config.ClusterQueues = slices.Clone(config.ClusterQueues)
			for i, q := range config.ClusterQueues {
				if changed := next.Configure.ClusterQueues[0]; q.Name == changed.Name {
					config.ClusterQueues[i] = changed
				}
			}
			hub.Configure(config)
		case next.release != "":
			hub.Release(next.release)
		default:
			hub.Requeue(next.requeue)
		}
		hub.Decide()
		now := state{running: map[string]string{}, evicted: hub.Evicted}
		for id, r := range hub.Running {
			now.running[id] = qt.Flavors(r.Admission) + ourHosts(hub.Steered[id])
		}
		return now
	}
}

const randomScenarios = 105

func allScenarios() []*scenario {
	all := writtenScenarios()
	for seed := range uint64(randomScenarios) {
		all = append(all, randomScenario(seed))
	}
	for seed := range uint64(randomTopologyScenarios) {
		all = append(all, randomTopologyScenario(seed))
	}
	return all
}

func randomScenario(seed uint64) *scenario {
	r := qt.NewRandom(seed)
	// Kueue retries a StrictFIFO queue at once and the others a second later, so a mix would test its timers.
	strict := r.OneIn(4)
	s := &scenario{Name: fmt.Sprintf("random-%03d", seed), FairSharing: seed%3 == 2, Config: r.Config(func() bool { return strict })}
	var live []string
	for i := range 15 {
		if len(live) > 4 && r.OneIn(3) {
			older := r.IntN(len(live)/2 + 1)
			s.Steps = append(s.Steps, finish(live[older]))
			live = slices.Delete(live, older, older+1)
			continue
		}
		job := r.Job(string(rune('a'+i)), s.Config)
		s.Steps, live = append(s.Steps, step{Submit: &job}), append(live, job.ID)
	}
	return s
}
