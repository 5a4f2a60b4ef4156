package standing

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

// State returns the job's state as list shows it, and the reason for it, which may be nil. Why is the engine's reason.
// Of a job that has failed by itself, the reason is in its own status.
func (s *Standing) State(why *queue.Wait) (string, *queue.Wait) {
	a := s.Assignment
	outcome := s.ShownOutcome
	if a != nil {
		outcome = a.Status.Outcome
	}
	switch {
	case s.Stopped != nil:
		return protocol.JobFailed, s.Stopped
	case s.Invalid != "":
		return protocol.JobFailed, assign.Waitf("InvalidJob", "The job can never run: %s. Correct it and create it anew.", protocol.Shorten(s.Invalid))
	case outcome == workload.OutcomeLost && a != nil:
		return protocol.JobFailed, deletedOnCluster(a)
	case outcome == workload.OutcomeSucceeded:
		return protocol.JobComplete, nil
	case outcome != "":
		return protocol.JobFailed, nil
	default:
		return s.liveState(s.Wait(why))
	}
}

func (s *Standing) liveState(wait *queue.Wait) (string, *queue.Wait) {
	switch a := s.Assignment; {
	case wait != nil && a != nil && protocol.Holds(a):
		return protocol.JobStopping, wait
	case wait != nil && wait.Reason == ReasonSuspended:
		return protocol.JobSuspended, wait
	case wait != nil || !protocol.Running(a):
		return protocol.JobWaiting, wait
	case !protocol.Started(a):
		return protocol.JobStarting, AwaitingStart(a)
	case a.Status.PendingPod != nil && s.Notice == nil:
		return protocol.JobStarting, &queue.Wait{Reason: a.Status.PendingPod.Reason, Message: a.Status.PendingPod.Message}
	case a.Status.PendingPod != nil || a.Status.PodsReadyRun < a.Spec.Run:
		return protocol.JobStarting, s.Notice
	default:
		return protocol.JobRunning, s.Notice
	}
}

// Failure says why an Assignment's job has failed, in the words of its status on the cluster.
func Failure(a *workload.Assignment) *queue.Wait {
	if a.Status.Outcome == workload.OutcomeLost {
		return deletedOnCluster(a)
	}
	status := reportedStatus(a)
	failure := &queue.Wait{Reason: protocol.JobFailed}
	if kind, isJob := kinds.Registry(kinds.All()).Of(a); isJob {
		progress, _ := kind.Progress(&unstructured.Unstructured{Object: map[string]any{"status": status}})
		failure.Message = protocol.Shorten(progress.Message)
	}
	for _, condition := range tree.Objects(status, "conditions") {
		if reason, _ := condition["reason"].(string); reason != "" && condition["type"] == protocol.JobFailed {
			failure.Reason = protocol.Shorten(reason)
		}
	}
	return failure
}

// Completions says how far an Assignment's job has got on its cluster.
func Completions(kind kinds.Kind, a *workload.Assignment) (succeeded, wanted int64) {
	job := map[string]any{}
	// The hub has written it.
	_ = json.Unmarshal(a.Spec.Manifest.Raw, &job)
	job["status"] = reportedStatus(a)
	return kind.Completions(&unstructured.Unstructured{Object: job})
}

// reportedStatus is empty for one that is missing or malformed.
func reportedStatus(a *workload.Assignment) map[string]any {
	status := map[string]any{}
	_ = json.Unmarshal(ptr.Deref(a.Status.ObjectStatus, runtime.RawExtension{}).Raw, &status)
	return status
}

func deletedOnCluster(a *workload.Assignment) *queue.Wait {
	return assign.Waitf("DeletedOnCluster", "Someone deleted the job on cluster %s. It is not run again; create it anew if you want that.", a.Spec.Target)
}

// AwaitingStart is the wait of a run whose start is not recorded.
func AwaitingStart(a *workload.Assignment) *queue.Wait {
	if a.Status.Message != "" {
		return assign.Waitf("Starting", "Waiting for cluster %s to start the job: %s", a.Spec.Target, a.Status.Message)
	}
	return assign.Waitf("Starting", "Waiting for cluster %s to start the job.", a.Spec.Target)
}
