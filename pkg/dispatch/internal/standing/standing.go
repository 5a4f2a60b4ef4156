// Package standing holds the job controller's last word on each job. It is how a decision reaches the tenant's
// view and the queues' status, and nothing flows back.
package standing

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Reasons to stop a run, besides Kueue's.
const (
	ReasonWithdrawn = "Withdrawn"
	ReasonRefused   = "RefusedByCluster"
	ReasonDrained   = "ClusterDrained"
	ReasonAbandoned = "ClusterLost"
	ReasonDeleted   = "AssignmentDeleted"
	ReasonSuspended = "JobSuspended"
	ReasonChanged   = "JobChanged"
)

// Standing is where one job stands. It is not changed once it is published.
type Standing struct {
	UID types.UID
	// Assignment is nil until the job is first placed.
	Assignment *workload.Assignment
	// Queueing is nil if the job is not queued.
	Queueing *Queueing
	// Obstacle keeps the job out of the engine. If a waiting job has none, the engine says why it waits.
	Obstacle *queue.Wait
	// Invalid says why the job can never run.
	Invalid string
	// Notice says why a placed job's view may differ from what runs.
	Notice *queue.Wait
}

// Queueing is where and how a job queues.
type Queueing struct {
	LocalQueue string
	// ClusterQueue is empty if the LocalQueue leads to none that the workspace may use.
	ClusterQueue  string
	Priority      int32
	PriorityClass string
	MaxExecution  *int32
	// PodSets are the Workload's, as JSON. Decoded, they would be a fifth of what a waiting job costs in memory.
	PodSets []byte
	// Inactive follows the Workload's spec.active, the only part of it that the hub obeys.
	Inactive bool
}

// AsksEngine reports whether it is for the engine to say why the job waits.
func (s *Standing) AsksEngine() bool {
	a := s.Assignment
	placed := a != nil && (protocol.Holds(a) || protocol.Ended(a) || protocol.Running(a))
	return !placed && s.Invalid == "" && s.Obstacle == nil
}

// Wait returns why the job has no run, or nil if it has one, has ended or is invalid. Why is the engine's reason.
func (s *Standing) Wait(why *queue.Wait) *queue.Wait {
	a := s.Assignment
	switch {
	case s.AsksEngine():
		return why
	case s.Invalid != "" || protocol.Running(a):
		return nil
	case a != nil && protocol.Ended(a):
		return nil
	case a == nil || !protocol.Holds(a):
		return s.Obstacle
	}
	wait := assign.Waitf("Stopping", "Waiting for the job's pods to stop on %s.", a.Spec.Target)
	if stop := a.Spec.Stop; stop != nil {
		return assign.Waitf(stop.Reason, "%s %s", stop.Message, wait.Message)
	}
	return wait
}

// The pause after a setback doubles between these.
const (
	FirstBackoff = 10 * time.Second
	maxBackoff   = 10 * time.Minute
)

// IsSetback reports whether running the job again at once would probably end the same way.
func IsSetback(stop *workload.Stop) bool {
	return stop != nil && (stop.Reason == ReasonRefused || stop.Reason == kueue.WorkloadEvictedByPodsReadyTimeout)
}

// RetryAt returns when the pause after an Assignment's last stop ends.
func RetryAt(a *workload.Assignment) time.Time {
	const maxDoublings = 10
	doublings := min(max(a.Spec.History.Setbacks-1, 0), maxDoublings)
	return a.Spec.Stop.Time.Add(min(FirstBackoff<<doublings, maxBackoff))
}

// LastFailure returns the latest pod failure of this attempt or an earlier one, or nil.
func LastFailure(a *workload.Assignment) *workload.PodFailure {
	return cmp.Or(a.Status.LastFailure, a.Spec.History.LastFailure)
}

// HeldPods returns how many of a pod set's pods hold quota and room.
func HeldPods(a *workload.Assignment, podSet string, granted int32) int32 {
	if needed, reported := a.Status.NeededPods[podSet]; reported && protocol.Started(a) {
		return max(0, min(granted, needed))
	}
	return granted
}

// HeldAdmission returns the part of the admission that has not been returned yet.
func HeldAdmission(a *workload.Assignment) *workload.Admission {
	if a.Spec.Admission == nil {
		return nil
	}
	held := *a.Spec.Admission
	held.PodSets = slices.Clone(held.PodSets)
	for i, podSet := range held.PodSets {
		held.PodSets[i].Count = HeldPods(a, podSet.Name, podSet.Count)
	}
	return &held
}

// UsageOf returns what all the pods of a set are charged.
func UsageOf(podSet workload.PodSetAdmission) corev1.ResourceList {
	usage := corev1.ResourceList{}
	for resource := range podSet.Flavors {
		quantity := podSet.Requests[resource].DeepCopy()
		if resource == corev1.ResourcePods {
			quantity.Set(1)
		}
		quantity.Mul(int64(podSet.Count))
		usage[resource] = quantity
	}
	return usage
}

// Board holds the standings, and keeps each LocalQueue's totals as they change.
type Board struct {
	changed func(key tenant.JobKey, isGone bool)
	topics  controller.Topics[kcp.Key]

	mu     sync.RWMutex
	byJob  map[tenant.JobKey]*Standing
	totals map[kcp.Key]*Totals
}

// Totals is what one LocalQueue's jobs add up to.
type Totals struct {
	Pending, Admitted int32
	Usage             map[FlavorResource]Amount
}

// FlavorResource is one resource in one flavor.
type FlavorResource struct {
	Flavor   string
	Resource corev1.ResourceName
}

// Amount is a sum over some pod sets.
type Amount struct {
	resource.Quantity
	podSets int32
}

// NewBoard returns a Board that calls changed, which must not block, for each standing that differs from the last.
func NewBoard(changed func(key tenant.JobKey, isGone bool)) *Board {
	return &Board{changed: changed, byJob: map[tenant.JobKey]*Standing{}, totals: map[kcp.Key]*Totals{}}
}

// Of returns nil for a job that is gone, or that the job controller has not looked at yet.
func (b *Board) Of(key tenant.JobKey) *Standing {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byJob[key]
}

// Totals returns those of a LocalQueue.
func (b *Board) Totals(r *controller.Reader, localQueue kcp.Key) Totals {
	b.topics.Subscribe(r, localQueue)
	b.mu.RLock()
	defer b.mu.RUnlock()
	totals := ptr.Deref(b.totals[localQueue], Totals{})
	totals.Usage = maps.Clone(totals.Usage)
	return totals
}

// Publish takes nil for a job that is gone.
func (b *Board) Publish(key tenant.JobKey, after *Standing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.byJob[key]
	if after != nil && reflect.DeepEqual(before, after) {
		return
	}
	b.count(key, before, -1)
	b.count(key, after, +1)
	b.byJob[key] = after
	if after == nil {
		delete(b.byJob, key)
	}
	b.changed(key, after == nil)
}

// count adds a standing to its LocalQueue's totals, or with a sign of -1 takes it out.
func (b *Board) count(key tenant.JobKey, s *Standing, sign int32) {
	if s == nil || s.Queueing == nil {
		return
	}
	a := s.Assignment
	admitted := a != nil && protocol.Holds(a) && a.Spec.Admission != nil
	ended := a != nil && protocol.Ended(a)
	if !admitted && (ended || s.Queueing.Inactive) {
		return
	}

	localQueue := key.Sibling(s.Queueing.LocalQueue)
	totals := b.totals[localQueue]
	if totals == nil {
		totals = &Totals{Usage: map[FlavorResource]Amount{}}
		b.totals[localQueue] = totals
	}
	if admitted {
		totals.Admitted += sign
		totals.addUsage(HeldAdmission(a), sign)
	} else {
		totals.Pending += sign
	}
	if totals.Admitted+totals.Pending == 0 {
		delete(b.totals, localQueue)
	}
	b.topics.Changed(localQueue)
}

func (t *Totals) addUsage(admission *workload.Admission, sign int32) {
	for _, podSet := range admission.PodSets {
		for name, quantity := range UsageOf(podSet) {
			key := FlavorResource{podSet.Flavors[name], name}
			if sign < 0 {
				quantity.Neg()
			}
			quantity.Add(t.Usage[key].Quantity)
			t.Usage[key] = Amount{quantity, t.Usage[key].podSets + sign}
			if t.Usage[key].podSets == 0 {
				delete(t.Usage, key)
			}
		}
	}
}
