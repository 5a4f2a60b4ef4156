package mirror

import (
	"cmp"
	"slices"
	"strings"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/queue"
)

// The status of a declared kind is its operator's, and may have no place for what the hub has to say. So
// such a job also has its state in annotations, from which the plugin reads it without knowing the kind.

// state returns the job's, and the reason for it, which may be nil. Status is the one that the job is to show.
func (s *snapshot) state(status map[string]any) (string, *queue.Wait) {
	state, why := s.State(s.why)
	if state == protocol.JobFailed && why == nil {
		return s.endState(workload.OutcomeFailed, status)
	}
	return state, why
}

func (s *snapshot) endState(outcome workload.Outcome, status map[string]any) (string, *queue.Wait) {
	if outcome == workload.OutcomeSucceeded {
		return protocol.JobComplete, nil
	}
	job := s.job.DeepCopy()
	job.Object["status"] = status
	progress, _ := s.Kind.Progress(job)
	return protocol.JobFailed, assign.Waitf("Failed", "%s", cmp.Or(progress.Message, "The job's operator reports that it has failed."))
}

// stateAnnotations takes nil for a state that needs no reason.
func (s *snapshot) stateAnnotations(state string, why *queue.Wait) map[string]string {
	// A problem is left from the time before the kind was enabled.
	wanted := map[string]string{workload.StateAnnotation: state, workload.ReasonAnnotation: "", workload.ProblemAnnotation: ""}
	if why != nil {
		wanted[workload.ReasonAnnotation] = why.Reason + ": " + why.Message
	}
	switch _, isRecorded := protocol.EndedAt(s.job); {
	case state != protocol.JobComplete && state != protocol.JobFailed:
		wanted[workload.EndedAnnotation] = ""
	case !isRecorded:
		wanted[workload.EndedAnnotation] = protocol.Ending(s.job.GetUID(), s.now)
	}
	return wanted
}

// changesState reports whether the plan writes any of those annotations.
func (p plan) changesState() bool {
	return slices.ContainsFunc([]string{workload.StateAnnotation, workload.ReasonAnnotation, workload.EndedAnnotation}, func(name string) bool {
		_, isChanged := p.patch.Annotations[name]
		return isChanged
	})
}

// lateEnding is for a job whose status came to show its end, and whose Assignment went before the annotations did.
func (s *snapshot) lateEnding() map[string]string {
	progress, _ := s.Kind.Progress(s.job)
	if _, isRecorded := protocol.EndedAt(s.job); isRecorded || progress.Outcome == "" {
		return nil
	}
	return s.stateAnnotations(s.endState(progress.Outcome, s.shownStatus()))
}

// shownReason is that for which the tenant's job says that it waits.
func (s *snapshot) shownReason() string {
	if s.Kind.Declared() == nil {
		reason, _ := s.shownCondition(conditionSuspended)["reason"].(string)
		return reason
	}
	reason, _, _ := strings.Cut(s.job.GetAnnotations()[workload.ReasonAnnotation], ": ")
	return reason
}

// addInOperatorsWords says as much of a condition as the description has fields for. It reports whether the status takes conditions.
func (s *snapshot) addInOperatorsWords(status map[string]any, conditionType, message string) (takesConditions bool) {
	rules := &s.Kind.Declared().Spec().Status
	if conditionType == conditionSuspended && (s.Assignment == nil || !protocol.Holds(s.Assignment)) {
		for name, value := range rules.WhileWaiting {
			status[name] = value
		}
	}
	if rules.MessageField != "" {
		status[rules.MessageField] = message
	}
	return rules.HasConditions
}

// renumber puts observedGeneration in the workspace's numbering, with which `kubectl wait` compares it.
func (s *snapshot) renumber(status map[string]any) {
	for _, fields := range append(tree.Objects(status, "conditions"), status) {
		if s.inlineStatus {
			// Writing it would raise the generation again.
			delete(fields, "observedGeneration")
		} else if fields["observedGeneration"] != nil {
			fields["observedGeneration"] = s.job.GetGeneration()
		}
	}
}
