// Package standing holds the job controller's last word on each job. It is how a decision reaches the tenant's
// view and the queues' status, and nothing flows back.
package standing

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Reasons to stop a run, besides Kueue's.
const (
	ReasonWithdrawn = "Withdrawn"
	ReasonRefused   = protocol.ReasonRefused
	ReasonDrained   = "ClusterDrained"
	ReasonAbandoned = "ClusterLost"
	ReasonDeleted   = "AssignmentDeleted"
	ReasonSuspended = "JobSuspended"
	ReasonChanged   = "JobChanged"
	ReasonStopped   = "StoppedByProvider"
	ReasonRequeued  = "RequeuedByProvider"
)

// Standing is where one job stands. It is not changed once it is published.
type Standing struct {
	UID     types.UID
	Created time.Time
	// Requests is what the job's pods hold now or, if nothing, what they ask for.
	Requests corev1.ResourceList
	// Kind is the one under which the job was judged.
	Kind kinds.Kind `json:"-"`
	// Assignment is nil until the job is first placed.
	Assignment *workload.Assignment
	// Queueing is nil if the job is not queued.
	Queueing *Queueing
	// Obstacle keeps the job out of the engine. If a waiting job has none, the engine says why it waits.
	Obstacle *queue.Wait
	// Invalid says why the job can never run.
	Invalid string
	// Stopped is set once the provider has ended the job, and it has no pods.
	Stopped *queue.Wait
	// ShownOutcome is set for a job that has ended and has no Assignment. It is what the job's own status says.
	ShownOutcome workload.Outcome
	// Notice says why a placed job's view may differ from what runs.
	Notice *queue.Wait
}

// same takes nil for either. It does not look into a kind, which holds compiled programs.
func same(a, b *Standing) bool {
	if a == nil || b == nil {
		return a == b
	}
	plainA, plainB := *a, *b
	plainA.Kind, plainB.Kind = nil, nil
	return kinds.Same(a.Kind, b.Kind) && reflect.DeepEqual(plainA, plainB)
}

// Queueing is where and how a job queues.
type Queueing struct {
	LocalQueue string
	// ClusterQueue is empty if the LocalQueue leads to none that the workspace may use.
	ClusterQueue string
	Priority     int32
	// PriorityClass is empty unless the priority is that of a WorkloadPriorityClass.
	PriorityClass string
	MaxExecution  *int32
	// PodSets are the Workload's, as JSON. Decoded, they would be a fifth of what a waiting job costs in memory.
	PodSets json.RawMessage
	// Inactive follows the Workload's spec.active, the only part of it that the hub obeys.
	Inactive bool
}

// HasReport reports whether a cluster has said anything of the job's pods or its end.
func (s *Standing) HasReport() bool {
	a := s.Assignment
	return a != nil && (a.Status.ObjectStatus != nil || protocol.Ended(a))
}

// IsMilestone reports whether a standing is the first with a report, or with a result. Either may be nil.
func IsMilestone(before, after *Standing) bool {
	if before == nil || after == nil || !after.HasReport() {
		return false
	}
	return !before.HasReport() || protocol.Ended(after.Assignment) && !protocol.Ended(before.Assignment)
}

// IsFinished reports whether the job has a result and no pods. The Standing may be nil.
func (s *Standing) IsFinished() bool {
	return s != nil && s.Assignment != nil && protocol.StateOf(s.Assignment) == protocol.Finished
}

// IsAtRest reports whether the controllers may forget the job. Whatever could still matter to it names it: the job
// itself, its Workloads, its Assignments and their target. A declared kind's description can matter too.
func (s *Standing) IsAtRest() bool { return s.IsFinished() && s.Kind.Declared() == nil }

// AsksEngine reports whether it is for the engine to say why the job waits.
func (s *Standing) AsksEngine() bool {
	a := s.Assignment
	placed := a != nil && (protocol.Holds(a) || protocol.Ended(a) || protocol.Running(a))
	return !placed && s.Invalid == "" && s.Stopped == nil && s.Obstacle == nil
}

// Wait returns why the job has no run, or nil if it has one, has ended or is invalid. Why is the engine's reason.
func (s *Standing) Wait(why *queue.Wait) *queue.Wait {
	a := s.Assignment
	switch {
	case s.AsksEngine():
		return why
	case s.Invalid != "" || s.Stopped != nil || protocol.Running(a):
		return nil
	case a != nil && protocol.Ended(a):
		return nil
	case a == nil || !protocol.Holds(a):
		return s.Obstacle
	}
	if stop := a.Spec.Stop; stop != nil {
		return assign.Waitf(stop.Reason, "%s %s", stop.Message, stopping(a))
	}
	return assign.Waitf("Stopping", "%s", stopping(a))
}

// Deleted returns the wait of a job that is deleted, while its Assignment holds.
func Deleted(a *workload.Assignment) *queue.Wait {
	return assign.Waitf("Deleted", "The job was deleted. %s", stopping(a))
}

func stopping(a *workload.Assignment) string {
	if a.Status.Message != "" {
		return fmt.Sprintf("Waiting for the job's pods to stop on %s: %s", a.Spec.Target, a.Status.Message)
	}
	return fmt.Sprintf("Waiting for the job's pods to stop on %s.", a.Spec.Target)
}

// The pause after a setback doubles between these.
const (
	FirstBackoff = 10 * time.Second
	maxBackoff   = 10 * time.Minute
)

// IsSetback reports whether running the job again at once would probably end the same way.
func IsSetback(stop *workload.Stop) bool {
	return stop != nil && slices.Contains([]string{ReasonRefused, workload.RefusalSuspended, workload.RefusalChanged, kueue.WorkloadEvictedByPodsReadyTimeout}, stop.Reason)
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
