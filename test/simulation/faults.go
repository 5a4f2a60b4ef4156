package simulation

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// fault does something that lasts until a time.
type fault struct {
	name string
	do   func(w *World, until time.Time)
}

// ofHub and ofSyncer make a fault of the process that leads.
func ofHub(name string, do func(h *hubProcess, until time.Time)) fault {
	return fault{name + " the hub", func(w *World, until time.Time) { do(w.hubs.leader, until) }}
}

func ofSyncer(name string, do func(s *syncerProcess, until time.Time)) fault {
	return fault{name + " a syncer", func(w *World, until time.Time) {
		c := pick(w, w.Clusters...)
		w.checker.silenced[c.Name] = true
		w.note(func() string { return "it is " + c.syncer.name })
		do(c.syncer, until)
	}}
}

var faults = []fault{
	ofHub("kill", func(h *hubProcess, _ time.Time) { h.kill() }),
	ofHub("pause", func(h *hubProcess, until time.Time) { h.paused = until }),
	ofHub("cut off", func(h *hubProcess, until time.Time) { h.cutOff = until }),
	ofHub("garble the writes of", func(h *hubProcess, until time.Time) { h.flaky = until }),
	ofHub("garble the writes of, and then kill,", func(h *hubProcess, until time.Time) {
		h.flaky = until
		h.world.after(h.world.upTo(5*time.Second), h.kill)
	}),
	ofHub("stall a watch of", func(h *hubProcess, until time.Time) {
		pick(h.world, h.assignments, h.targets, h.leases, h.tenants.watch).stalled = until
	}),
	ofHub("empty the cache of", func(h *hubProcess, until time.Time) { h.do(0, func() { h.tenants.forget(until.Sub(h.world.now)) }) }),
	{"stall the standby's cache, and later kill the hub", func(w *World, until time.Time) {
		for _, h := range w.hubs.replicas {
			if h != w.hubs.leader {
				h.tenants.watch.stalled = until.Add(2 * leaseDuration)
			}
		}
		w.at(until, w.hubs.leader.kill)
	}},

	ofSyncer("kill", func(s *syncerProcess, _ time.Time) { s.kill() }),
	ofSyncer("pause", func(s *syncerProcess, until time.Time) { s.paused = until }),
	ofSyncer("cut off", func(s *syncerProcess, until time.Time) { s.cutOff = until }),
	ofSyncer("garble the writes of", func(s *syncerProcess, until time.Time) { s.flaky = until }),
	ofSyncer("stall a watch of", func(s *syncerProcess, until time.Time) {
		pick(s.world, s.assignments, s.client.objectWatch, s.client.podWatch).stalled = until
	}),

	{"take kcp down", func(w *World, until time.Time) { w.KCP.down = later(w.KCP.down, until) }},
	{"drain a cluster", func(w *World, until time.Time) { w.evict(w.checker.drained, until, false) }},
	{"declare a cluster dead", func(w *World, until time.Time) { w.evict(w.checker.declaredDead, until, true) }},
	{"edit or disable the JobKind", editJobKind},
	{"delete an Assignment", func(w *World, _ time.Time) {
		if all := w.KCP.Assignments(); len(all) > 0 {
			a := pick(w, all...)
			w.checker.deletedByProvider[a.Name] = true
			// It exists, so this succeeds.
			_ = w.KCP.deleteAssignment(client.ObjectKeyFromObject(a), a.UID)
		}
	}},
	{"delete a job on its cluster", func(w *World, _ time.Time) {
		c := pick(w, w.Clusters...)
		for key, object := range c.objects.all() {
			// A result that is deleted before anyone has seen it is lost like any other job.
			if ownerOf(object) == "" {
				w.checker.deletedOnCluster[assignmentOf(object)] = true
				c.remove(key)
				return
			}
		}
	}},
}

// evict drains a cluster, and notes that among the causes for a stop.
func (w *World) evict(causes map[string]bool, until time.Time, dead bool) {
	name := pick(w, w.Clusters...).Name
	causes[name] = true
	w.note(func() string { return "it is " + name })
	w.KCP.EditTarget(name, func(target *workload.SyncTarget) {
		target.Spec.EvictAfter = new(metav1.NewTime(w.now))
		target.Spec.Dead = dead
	})
	w.at(until, func() {
		w.KCP.EditTarget(name, func(target *workload.SyncTarget) {
			target.Spec.EvictAfter = nil
			target.Spec.Dead = false
		})
	})
}
