package job

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/scheduler"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// currentOf picks the Assignment that speaks for a job, or nil. There are several while an earlier
// attempt is cleaned up, or when a deposed leader wrote one late.
func currentOf(assignments []*workload.Assignment, uid types.UID, term string) *workload.Assignment {
	var current *workload.Assignment
	for _, a := range assignments {
		if a.Spec.Source.UID == uid && (current == nil || compareAttempts(a, current, term) > 0) {
			current = a
		}
	}
	return current
}

// compareAttempts ranks higher the attempt that has the better right to speak for its job.
func compareAttempts(a, b *workload.Assignment, term string) int {
	rank := func(a *workload.Assignment) int {
		switch {
		case protocol.Ended(a):
			return 4
		case protocol.Holds(a) && protocol.Started(a):
			return 3
		case protocol.Holds(a) && a.Spec.Term == term:
			return 2
		case !protocol.Retired(a):
			return 1
		default:
			return 0
		}
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Spec.Attempt, b.Spec.Attempt), cmp.Compare(a.Namespace, b.Namespace))
}

// holdings returns what each of a key's Assignments holds. The request, which may be nil, only saves reading a spec again.
func holdings(key tenant.JobKey, assignments []*workload.Assignment, term string, r *request) []scheduler.Holding {
	var held []scheduler.Holding
	for _, a := range assignments {
		if !protocol.Holds(a) {
			continue
		}
		id := key.ID(a.Spec.Source.UID)
		if a != currentOf(assignments, a.Spec.Source.UID, term) {
			// It is about to be removed, and until then its pods are charged beside the job's.
			id += "/" + a.Namespace + "/" + a.Name
		}
		held = append(held, holdingOf(id, key.Kind, a, r))
	}
	return held
}

func holdingOf(id string, kind kinds.Kind, a *workload.Assignment, r *request) scheduler.Holding {
	podSets, spread := acceptedPods(kind, a, r)
	job := queue.Job{ID: id, PodSets: slices.Clone(podSets), Spread: spread}
	for i, podSet := range job.PodSets {
		job.PodSets[i].Count = standing.HeldPods(a, podSet.Name, podSet.Count)
	}
	if admission := a.Spec.Admission; admission != nil {
		job.ClusterQueue = admission.ClusterQueue
		job.Priority = admission.Priority
		job.QueuedAt = admission.QueuedAt.Time
	}
	return scheduler.Holding{Job: job, Reservation: queue.Reservation{
		Target:     a.Spec.Target,
		Assignment: a.Name,
		Admission:  standing.HeldAdmission(a),
		Since:      a.Spec.RunSince.Time,
		Stopping:   !protocol.Running(a),
	}}
}

// acceptedPods returns the pods of the job that an Assignment has.
func acceptedPods(kind kinds.Kind, a *workload.Assignment, r *request) ([]queue.PodSet, queue.Spread) {
	if r.isAcceptedBy(a) {
		return r.podSets, queue.Spread(kinds.JobSpread(r.job))
	}
	// The hub wrote the spec. Were it damaged, the admission would still be charged.
	accepted, _ := acceptedJob(a)
	podSets, _, _ := readPodSets(kind, accepted)
	return podSets, queue.Spread(kinds.JobSpread(accepted))
}
