package dispatch

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
)

// reasonPending is what Kueue, with its default gates, says of every Workload that waits.
const reasonPending = "Pending"

// conditionSet builds a status's conditions afresh, keeping the transition times of those shown.
type conditionSet struct {
	shown, wanted []metav1.Condition
	generation    int64
}

func (s *conditionSet) set(conditionType string, isTrue bool, reason, message string) {
	condition := metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: s.generation}
	if isTrue {
		condition.Status = metav1.ConditionTrue
	}
	if shown := meta.FindStatusCondition(s.shown, conditionType); shown != nil && shown.Status == condition.Status {
		condition.LastTransitionTime = shown.LastTransitionTime
	}
	meta.SetStatusCondition(&s.wanted, condition)
}

// workloadStatus derives the whole status from the Assignment. Nothing that a tenant wrote survives.
func (m *mirror) workloadStatus(shown *kueue.WorkloadStatus) *kueue.WorkloadStatus {
	status, a := &kueue.WorkloadStatus{}, m.assignment
	conditions := &conditionSet{shown: shown.Conditions}

	admitted := a != nil && a.Spec.Admission != nil && (attempt.Holds(a) || attempt.Ended(a))
	if admitted {
		status.Admission, status.ReclaimablePods = kueueAdmission(a.Spec.Admission), reclaimablePods(a)
		conditions.set(kueue.WorkloadQuotaReserved, true, "QuotaReserved", "Quota reserved in ClusterQueue "+a.Spec.Admission.ClusterQueue)
		conditions.set(kueue.WorkloadAdmitted, true, "Admitted", "The workload is admitted, on cluster "+a.Spec.Target)
	} else if m.wait != nil {
		conditions.set(kueue.WorkloadQuotaReserved, false, reasonPending, m.wait.Message)
		conditions.set(kueue.WorkloadAdmitted, false, kueue.WorkloadAdmittedReasonNoReservation, "The workload has no reservation")
	}
	if a != nil {
		m.describeRun(a, status, conditions)
	}
	status.Conditions = conditions.wanted
	return status
}

func (m *mirror) describeRun(a *workload.Assignment, status *kueue.WorkloadStatus, conditions *conditionSet) {
	if stop := a.Spec.Stop; stop != nil {
		evicted := a.Spec.State != workload.StateRunning && !attempt.Ended(a)
		for conditionType, reason := range map[string]string{kueue.WorkloadEvicted: stop.Reason, kueue.WorkloadPreempted: stop.Cause} {
			switch {
			case conditionType == kueue.WorkloadPreempted && stop.Reason != kueue.WorkloadEvictedByPreemption:
			case evicted:
				conditions.set(conditionType, true, reason, stop.Message)
			default:
				conditions.set(conditionType, false, "QuotaReserved", "Previously: "+stop.Message)
			}
		}
		if evicted && isSetback(stop) {
			status.RequeueState = &kueue.RequeueState{Count: &a.Spec.History.Setbacks, RequeueAt: new(metav1.NewTime(retryAt(a)))}
		}
	}
	if seconds := a.Spec.History.ExecutionSeconds; seconds > 0 && m.queueing.maxExecution != nil {
		status.AccumulatedPastExecutionTimeSeconds = &seconds
	}
	if m.options.PodsReadyTimeout > 0 && attempt.Running(a) {
		if a.Status.PodsReadyRun >= a.Spec.Run {
			conditions.set(kueue.WorkloadPodsReady, true, kueue.WorkloadStarted, "All pods reached readiness")
		} else {
			conditions.set(kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForStart, "Not all pods are ready or succeeded")
		}
	}
	switch a.Status.Outcome {
	case workload.OutcomeSucceeded:
		conditions.set(kueue.WorkloadFinished, true, kueue.WorkloadFinishedReasonSucceeded, "The job finished successfully")
	case workload.OutcomeFailed, workload.OutcomeLost:
		conditions.set(kueue.WorkloadFinished, true, kueue.WorkloadFinishedReasonFailed, "The job failed; its own status says why")
	}
	slices.SortStableFunc(conditions.wanted, func(a, b metav1.Condition) int { return cmp.Compare(a.Type, b.Type) })
}

func kueueAdmission(admission *workload.Admission) *kueue.Admission {
	converted := &kueue.Admission{ClusterQueue: kueue.ClusterQueueReference(admission.ClusterQueue)}
	for _, podSet := range admission.PodSets {
		assigned := kueue.PodSetAssignment{
			Name:          kueue.NewPodSetReference(podSet.Name),
			Count:         new(podSet.Count),
			Flavors:       map[corev1.ResourceName]kueue.ResourceFlavorReference{},
			ResourceUsage: usageOf(podSet),
		}
		for resource, flavor := range podSet.Flavors {
			assigned.Flavors[resource] = kueue.ResourceFlavorReference(flavor)
		}
		converted.PodSetAssignments = append(converted.PodSetAssignments, assigned)
	}
	return converted
}

// usageOf returns what all the pods of a set are charged.
func usageOf(podSet workload.PodSetAdmission) corev1.ResourceList {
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

func reclaimablePods(a *workload.Assignment) []kueue.ReclaimablePod {
	if attempt.Ended(a) {
		return nil
	}
	var reclaimable []kueue.ReclaimablePod
	for _, podSet := range a.Spec.Admission.PodSets {
		if returned := podSet.Count - heldPods(a, podSet.Name, podSet.Count); returned > 0 {
			reclaimable = append(reclaimable, kueue.ReclaimablePod{Name: kueue.NewPodSetReference(podSet.Name), Count: returned})
		}
	}
	return reclaimable
}
