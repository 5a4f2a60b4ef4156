package cli

import (
	"cmp"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// jobSummary is what a job's own object says of it, and what only the hub can add.
type jobSummary struct {
	Kind      string      `json:"kind"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	UID       types.UID   `json:"uid"`
	Created   metav1.Time `json:"creationTimestamp"`
	State     string      `json:"state"`
	// Queue is the LocalQueue.
	Queue  string `json:"queue,omitempty"`
	Target string `json:"target,omitempty"`
	// Succeeded and Completions count a Job's pods, or a JobSet's Jobs. Other kinds have neither.
	Succeeded   int64  `json:"succeeded"`
	Completions int64  `json:"completions"`
	LastFailure string `json:"lastFailure,omitempty"`
	// LastStop is "Reason: message".
	LastStop string `json:"lastStop,omitempty"`
	// Deleted is true for a job that is gone from the workspace, and still has pods.
	Deleted bool `json:"deleted,omitempty"`

	workload.Explanation `json:",inline"`

	of         jobType
	isDeclared bool
}

func (s *jobSummary) name() jobName { return jobName{kind: s.of, namespace: s.Namespace, name: s.Name} }

// compareJobs puts each namespace's oldest first.
func compareJobs(a, b jobSummary) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), a.Created.Compare(b.Created.Time), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

func summarizeJob(of jobType, job *unstructured.Unstructured) jobSummary {
	annotations := job.GetAnnotations()
	s := jobSummary{
		of: of, Kind: of.Kind, Namespace: job.GetNamespace(), Name: job.GetName(), UID: job.GetUID(), Created: job.GetCreationTimestamp(),
		Queue: kinds.QueueName(job), Target: annotations[workload.TargetAnnotation],
		LastFailure: annotations[workload.LastFailureAnnotation], LastStop: annotations[workload.LastStopAnnotation],
	}
	queued := annotations[workload.QueuedAnnotation] != ""
	if queued {
		s.Queue = cmp.Or(s.Queue, protocol.DefaultLocalQueue)
	}
	if of.builtIn != nil {
		s.readStatus(of.builtIn, job, queued)
	} else {
		s.State = cmp.Or(annotations[workload.StateAnnotation], protocol.JobPending)
		s.Reason, s.Message, _ = strings.Cut(annotations[workload.ReasonAnnotation], ": ")
		s.isDeclared = true
	}
	return s
}

func (s *jobSummary) readStatus(kind kinds.Kind, job *unstructured.Unstructured, queued bool) {
	s.Succeeded, s.Completions = kind.Completions(job)

	// A status that is malformed shows no outcome.
	progress, _ := kind.Progress(job)
	suspension, starting := trueCondition(job, string(batchv1.JobSuspended)), trueCondition(job, workload.StartingCondition)
	suspended := suspension != nil
	s.explainBy(suspension)
	switch {
	case progress.Outcome == workload.OutcomeSucceeded:
		s.State, s.Reason, s.Message = protocol.JobComplete, "", ""
	case progress.Outcome != "":
		s.State = protocol.JobFailed
		s.explainBy(trueCondition(job, string(batchv1.JobFailed)))
	case job.GetDeletionTimestamp() != nil || s.Target != "" && kinds.Suspended(job):
		s.State = protocol.JobStopping
	case s.Target != "" && suspended:
		s.State = protocol.JobStarting
	case s.Target != "" && (starting != nil || !progress.Begun):
		s.State = protocol.JobStarting
		s.explainBy(starting)
	case s.Target != "":
		s.State = protocol.JobRunning
	case !suspended:
		s.State = protocol.JobPending
	case kinds.Suspended(job) && !queued:
		s.State = protocol.JobSuspended
	default:
		s.State = protocol.JobWaiting
	}
}

// trueCondition returns nil unless the job has the condition, and that is true.
func trueCondition(job *unstructured.Unstructured, conditionType string) map[string]any {
	for _, condition := range tree.Objects(tree.Object(job.Object, "status"), "conditions") {
		if condition["type"] == conditionType && condition["status"] == string(metav1.ConditionTrue) {
			return condition
		}
	}
	return nil
}

// explainBy takes the reason and message of a condition, which may be nil.
func (s *jobSummary) explainBy(condition map[string]any) {
	s.Reason, _ = condition["reason"].(string)
	s.Message, _ = condition["message"].(string)
}

// why is the reason and the message for a table. For a job that waits again, they begin with what stopped it.
func (s *jobSummary) why() (reason, message string) {
	stopReason, stopMessage, wasStopped := strings.Cut(s.LastStop, ": ")
	if !wasStopped || s.State != protocol.JobWaiting || stopReason == s.Reason {
		return s.Reason, s.Message
	}
	if strings.HasPrefix(s.Message, stopMessage) {
		return stopReason + "," + s.Reason, s.Message
	}
	return stopReason + "," + s.Reason, stopMessage + " " + s.Message
}

func (s *jobSummary) ended() bool {
	return s.State == protocol.JobComplete || s.State == protocol.JobFailed
}

// mayBeInLine reports whether the hub could have a position for the job.
func (s *jobSummary) mayBeInLine() bool {
	return s.State == protocol.JobWaiting || s.State == protocol.JobPending
}

func (s *jobSummary) progress() string {
	if s.Deleted || s.isDeclared {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.Succeeded, s.Completions)
}

// whyNoPods is worded to follow "has no pods".
func (s *jobSummary) whyNoPods() string {
	if s.Message == "" {
		return "on any cluster."
	}
	return "on any cluster. " + s.Message
}
