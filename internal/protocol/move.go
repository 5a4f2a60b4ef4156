package protocol

import (
	"cmp"
	"fmt"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Move is a change in a job's life that an operator may have to account for.
type Move struct {
	// Action is empty if nothing of the kind has happened.
	Action string
	// Cause is one word to search by, and Detail a sentence.
	Cause, Detail string
}

// DescribeMove says what one write did to a job's Assignment. Before is nil if it created it.
func DescribeMove(before, after *workload.Assignment) Move {
	switch {
	case before == nil || before.Spec.Run < after.Spec.Run:
		return describeAdmission(after.Spec.Admission)
	case before.Spec.State != after.Spec.State:
		return describeOrder(before, after)
	case !Started(before) && Started(after):
		return Move{Action: "Started", Cause: "Admitted"}
	case RefusalOf(before) == nil && RefusalOf(after) != nil:
		return Move{"Refused", CauseOf(after.Status.Refusal), after.Status.Refusal.Message}
	case Holds(before) && !Holds(after):
		return Move{Action: "Stopped", Cause: causeOfStop(after)}
	default:
		return Move{}
	}
}

func describeAdmission(admission *workload.Admission) Move {
	if admission == nil {
		return Move{Action: "Admitted", Cause: "Unqueued"}
	}
	return Move{"Admitted", "QuotaReserved", fmt.Sprintf("In ClusterQueue %s, with priority %d.", admission.ClusterQueue, admission.Priority)}
}

func describeOrder(before, after *workload.Assignment) Move {
	stop := ptr.Deref(after.Spec.Stop, workload.Stop{})
	switch {
	case after.Spec.State == workload.StateAbandoned:
		return Move{"Abandoned", stop.Reason, stop.Message}
	case after.Spec.State == workload.StateSuspended && stop.Reason == kueue.WorkloadEvictedByPreemption:
		return Move{"Preempted", stop.Cause, stop.Message}
	case after.Spec.State == workload.StateSuspended:
		return Move{"Stopping", stop.Reason, stop.Message}
	case Holds(before):
		return Move{"Stopping", string(Removed), RemovalDetail}
	default:
		return Move{}
	}
}

// RemovalDetail says why a run that was not told to stop is ordered off its cluster.
const RemovalDetail = "The job was deleted, or another attempt has its place."

// ReasonRefused is the reason to stop a run that its cluster will not have.
const ReasonRefused = "RefusedByCluster"

// CauseOf returns the reason for which a refusal stops its run.
func CauseOf(refusal *workload.Refusal) string { return cmp.Or(refusal.Reason, ReasonRefused) }

func causeOfStop(a *workload.Assignment) string {
	switch {
	case Ended(a):
		return string(a.Status.Outcome)
	case a.Spec.State == workload.StateSuspended && a.Spec.Stop != nil:
		return a.Spec.Stop.Reason
	case RefusalOf(a) != nil:
		return CauseOf(a.Status.Refusal)
	default:
		return string(Removed)
	}
}
