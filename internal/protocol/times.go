package protocol

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// HeartbeatInterval is how often a syncer renews its Lease in kcp.
const HeartbeatInterval = 5 * time.Second

// Timed adds to the status that the syncer is about to report the times at which its run started and stopped.
func Timed(reported, next workload.AssignmentStatus, now time.Time) workload.AssignmentStatus {
	next.StartedAt, next.StoppedAt = reported.StartedAt, reported.StoppedAt
	isNewRun := next.StartedRun > reported.StartedRun
	if isNewRun {
		next.StartedAt, next.StoppedAt = new(metav1.NewMicroTime(now)), nil
	}
	hadPods := isNewRun || !isQuiet(reported.Phase)
	if !hadPods || !isQuiet(next.Phase) || next.StartedAt == nil || next.StoppedAt != nil {
		return next
	}
	stopped := now
	// A result that comes with the stop may be old, and the tenant is not to pay for an outage of kcp or of the syncer.
	if ended := resultTime(next); reported.Outcome == "" && ended.After(next.StartedAt.Time) && ended.Before(now) {
		stopped = ended
	}
	next.StoppedAt = new(metav1.NewMicroTime(stopped))
	return next
}

// resultTypes are the conditions by which kinds of job commonly say that they have ended.
var resultTypes = []string{"Complete", "Completed", "Succeeded", "Failed"}

// resultTime returns the end of the second in which a job ended, or the zero time if its conditions do not say.
func resultTime(status workload.AssignmentStatus) time.Time {
	var shown struct {
		Conditions []metav1.Condition `json:"conditions"`
	}
	if status.Outcome == "" || status.ObjectStatus == nil || json.Unmarshal(status.ObjectStatus.Raw, &shown) != nil {
		return time.Time{}
	}
	for _, condition := range shown.Conditions {
		if condition.Status == metav1.ConditionTrue && slices.Contains(resultTypes, condition.Type) {
			return condition.LastTransitionTime.Add(time.Second)
		}
	}
	return time.Time{}
}
