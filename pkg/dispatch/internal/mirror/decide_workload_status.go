package mirror

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
)

// reasonPending is what Kueue, with its default gates, says of every Workload that waits.
const reasonPending = "Pending"

// workloadStatus derives the whole status from the Assignment. Nothing that a tenant wrote survives.
func (s *snapshot) workloadStatus(shown []metav1.Condition) *kueue.WorkloadStatus {
	status, a := &kueue.WorkloadStatus{}, s.Assignment
	conditions := &controller.Conditions{Shown: shown, Now: s.now}
	placed := a != nil && (protocol.Holds(a) || protocol.Ended(a))
	if placed && a.Spec.Admission != nil {
		status.Admission = kueueAdmission(a.Spec.Admission)
		status.ReclaimablePods = reclaimablePods(a)
		conditions.Set(kueue.WorkloadQuotaReserved, true, "QuotaReserved", "Quota reserved in ClusterQueue "+a.Spec.Admission.ClusterQueue)
		conditions.Set(kueue.WorkloadAdmitted, true, "Admitted", "The workload is admitted, on cluster "+a.Spec.Target)
	} else if wait := s.wait(); wait != nil {
		conditions.Set(kueue.WorkloadQuotaReserved, false, reasonPending, wait.Message)
		conditions.Set(kueue.WorkloadAdmitted, false, kueue.WorkloadAdmittedReasonNoReservation, "The workload has no reservation")
	}
	if a != nil {
		describeStop(a, status, conditions)
		s.describeRun(a, status, conditions)
		slices.SortStableFunc(conditions.Wanted, func(a, b metav1.Condition) int { return cmp.Compare(a.Type, b.Type) })
	}
	status.Conditions = conditions.Wanted
	return status
}

func describeStop(a *workload.Assignment, status *kueue.WorkloadStatus, conditions *controller.Conditions) {
	stop := a.Spec.Stop
	if stop == nil {
		return
	}
	evicted := a.Spec.State != workload.StateRunning && !protocol.Ended(a)
	set := func(conditionType, reason string) {
		if evicted {
			conditions.Set(conditionType, true, reason, stop.Message)
		} else {
			conditions.Set(conditionType, false, "QuotaReserved", "Previously: "+stop.Message)
		}
	}
	set(kueue.WorkloadEvicted, stop.Reason)
	if stop.Reason == kueue.WorkloadEvictedByPreemption {
		set(kueue.WorkloadPreempted, stop.Cause)
	}
	if evicted && standing.IsSetback(stop) {
		status.RequeueState = &kueue.RequeueState{Count: new(a.Spec.History.Setbacks), RequeueAt: new(metav1.NewTime(standing.RetryAt(a)))}
	}
}

func (s *snapshot) describeRun(a *workload.Assignment, status *kueue.WorkloadStatus, conditions *controller.Conditions) {
	if seconds := a.Spec.History.ExecutionSeconds; seconds > 0 && s.Queueing.MaxExecution != nil {
		status.AccumulatedPastExecutionTimeSeconds = &seconds
	}
	if s.showsPodsReady && protocol.Running(a) {
		if a.Status.PodsReadyRun >= a.Spec.Run {
			conditions.Set(kueue.WorkloadPodsReady, true, kueue.WorkloadStarted, "All pods reached readiness")
		} else {
			conditions.Set(kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForStart, "Not all pods are ready or succeeded")
		}
	}
	switch a.Status.Outcome {
	case workload.OutcomeSucceeded:
		conditions.Set(kueue.WorkloadFinished, true, kueue.WorkloadFinishedReasonSucceeded, "The job finished successfully")
	case workload.OutcomeFailed, workload.OutcomeLost:
		conditions.Set(kueue.WorkloadFinished, true, kueue.WorkloadFinishedReasonFailed, "The job failed; its own status says why")
	}
}

func kueueAdmission(admission *workload.Admission) *kueue.Admission {
	converted := &kueue.Admission{ClusterQueue: kueue.ClusterQueueReference(admission.ClusterQueue)}
	for _, podSet := range admission.PodSets {
		assigned := kueue.PodSetAssignment{
			Name:          kueue.NewPodSetReference(podSet.Name),
			Count:         new(podSet.Count),
			Flavors:       map[corev1.ResourceName]kueue.ResourceFlavorReference{},
			ResourceUsage: standing.UsageOf(podSet),
		}
		for resource, flavor := range podSet.Flavors {
			assigned.Flavors[resource] = kueue.ResourceFlavorReference(flavor)
		}
		converted.PodSetAssignments = append(converted.PodSetAssignments, assigned)
	}
	return converted
}

func reclaimablePods(a *workload.Assignment) []kueue.ReclaimablePod {
	if protocol.Ended(a) {
		return nil
	}
	var reclaimable []kueue.ReclaimablePod
	for _, podSet := range a.Spec.Admission.PodSets {
		if returned := podSet.Count - standing.HeldPods(a, podSet.Name, podSet.Count); returned > 0 {
			reclaimable = append(reclaimable, kueue.ReclaimablePod{Name: kueue.NewPodSetReference(podSet.Name), Count: returned})
		}
	}
	return reclaimable
}
