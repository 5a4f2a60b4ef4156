package mirror

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// jobUIDLabel is how Kueue's users find a job's Workload.
const jobUIDLabel = "kueue.x-k8s.io/job-uid"

const whyOutdated = "it is outdated"

// workloadPlan leaves a queued job with exactly one Workload, which is current, and any other job with none.
type workloadPlan struct {
	delete []deletion
	// At most one of keep and create is set. patch and status, which may be nil, are for that one.
	keep   *metav1.ObjectMeta
	create *kueue.Workload
	patch  tenant.Patch
	status *kueue.WorkloadStatus
}

type deletion struct {
	*metav1.ObjectMeta
	why string
}

func (s *snapshot) workloadName() string {
	return protocol.WorkloadName(s.Kind.Name(), s.key.Name, s.UID)
}

func (s *snapshot) planWorkload() (p workloadPlan, err error) {
	if s.Queueing == nil {
		for _, w := range s.workloads {
			p.delete = append(p.delete, deletion{&w.ObjectMeta, "the job is not queued"})
		}
		return p, nil
	}
	wanted, err := s.newWorkload()
	if err != nil {
		return p, err
	}

	var kept *kueue.Workload
	for _, w := range s.workloads {
		switch {
		case w.Name != wanted.Name:
			p.delete = append(p.delete, deletion{&w.ObjectMeta, "it is a duplicate"})
		case !samePodSets(w.Spec.PodSets, wanted.Spec.PodSets):
			p.delete = append(p.delete, deletion{&w.ObjectMeta, whyOutdated})
		default:
			kept = w
		}
	}
	if s.disowned != nil {
		p.delete = append(p.delete, deletion{s.disowned, "it has lost its owner"})
	}
	if kept == nil {
		p.create = wanted
		p.status = s.workloadStatus(nil)
		return p, nil
	}

	p.keep = &kept.ObjectMeta
	if s.Assignment == nil || !protocol.Ended(s.Assignment) {
		p.patch = specPatch(kept.Spec, wanted.Spec)
	}
	if status := s.workloadStatus(kept.Status.Conditions); !equality.Semantic.DeepEqual(status, &kept.Status) {
		p.status = status
	}
	return p, nil
}

func (s *snapshot) newWorkload() (*kueue.Workload, error) {
	q := s.Queueing
	w := &kueue.Workload{
		TypeMeta: metav1.TypeMeta{APIVersion: kueue.SchemeGroupVersion.String(), Kind: "Workload"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.key.Namespace,
			Name:      s.workloadName(),
			Labels:    map[string]string{jobUIDLabel: string(s.UID)},
			// Without blockOwnerDeletion, so that it never holds up the job's deletion.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: s.job.GetAPIVersion(), Kind: s.job.GetKind(), Name: s.key.Name, UID: s.UID, Controller: new(true),
			}},
		},
		Spec: kueue.WorkloadSpec{
			QueueName:                   kueue.LocalQueueName(q.LocalQueue),
			Priority:                    new(q.Priority),
			MaximumExecutionTimeSeconds: q.MaxExecution,
			Active:                      new(!q.Inactive),
		},
	}
	if q.PriorityClass != "" {
		w.Spec.PriorityClassRef = kueue.NewWorkloadPriorityClassRef(q.PriorityClass)
	}
	return w, json.Unmarshal(q.PodSets, &w.Spec.PodSets)
}

// specPatch follows the job's queue, priority and time limit. It leaves spec.active to the tenant.
func specPatch(stored, wanted kueue.WorkloadSpec) tenant.Patch {
	stored.PodSets, wanted.PodSets = nil, nil
	wanted.Active = stored.Active
	if equality.Semantic.DeepEqual(wanted, stored) {
		return tenant.Patch{}
	}
	return tenant.Patch{Spec: map[string]any{
		"queueName":                   wanted.QueueName,
		"priority":                    wanted.Priority,
		"priorityClassRef":            wanted.PriorityClassRef,
		"maximumExecutionTimeSeconds": wanted.MaximumExecutionTimeSeconds,
		"preemptionGates":             nil,
	}}
}

// samePodSets compares only what the Workload's schema leaves as it was written.
func samePodSets(stored, wanted []kueue.PodSet) bool {
	return slices.EqualFunc(stored, wanted, func(a, b kueue.PodSet) bool {
		sameSize := a.Name == b.Name && a.Count == b.Count
		sameNodes := maps.Equal(a.Template.Spec.NodeSelector, b.Template.Spec.NodeSelector)
		return sameSize && sameNodes && equality.Semantic.DeepEqual(kinds.PodRequests(&a.Template.Spec), kinds.PodRequests(&b.Template.Spec))
	})
}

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
	if stopped := s.Stopped; stopped != nil {
		conditions.Set(kueue.WorkloadFinished, true, kueue.WorkloadFinishedReasonFailed, stopped.Message)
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
	switch {
	case !protocol.Running(a):
	case a.Status.PodsReadyRun < a.Spec.Run:
		conditions.Set(kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForStart, "Not all pods are ready or succeeded")
	case a.Status.PodsUnreadySince != nil:
		conditions.Set(kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForRecovery, "The pods were all ready, and no longer are")
	default:
		conditions.Set(kueue.WorkloadPodsReady, true, kueue.WorkloadStarted, "All pods reached readiness")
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
