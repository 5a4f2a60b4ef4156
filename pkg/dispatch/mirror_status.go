package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/attempt"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/internal/tree"
)

// Conditions that the hub puts on a job. Job and JobSet spell the first two alike.
const (
	conditionSuspended = string(batchv1.JobSuspended)
	conditionFailed    = string(batchv1.JobFailed)
	// conditionInSync is present, and false, while the job's view may differ from what runs.
	conditionInSync = "InSync"
)

// startGrace spares a job that starts promptly the write that says it is starting.
const startGrace = 2 * time.Second

// showStatus gives the job the status that it has on its cluster, and says why it waits, if it does.
func (m *mirror) showStatus(ctx context.Context) error {
	a := m.assignment
	if a == nil && m.finished() {
		return nil
	}
	status := map[string]any{}
	if a != nil && a.Status.ObjectStatus != nil && (!attempt.Retired(a) || attempt.Ended(a)) {
		if err := json.Unmarshal(a.Status.ObjectStatus.Raw, &status); err != nil {
			return fmt.Errorf("reading the status in Assignment %s: %w", a.Name, err)
		}
	}

	switch {
	case m.invalid != "":
		m.fail(status, "InvalidJob", fmt.Sprintf("The job can never run: %s. Correct it and create it anew.", text.Shorten(m.invalid)))
	case a != nil && a.Status.Outcome == workload.OutcomeLost:
		m.fail(status, "DeletedOnCluster", fmt.Sprintf("Someone deleted the job on cluster %s. It is not run again; create it anew if you want that.", a.Spec.Target))
	case m.wait != nil:
		m.setCondition(status, conditionSuspended, metav1.ConditionTrue, m.wait.Reason, m.wait.Message)
	case attempt.Running(a) && !attempt.Started(a):
		if left := startGrace - time.Since(a.Spec.RunSince.Time); left > 0 && a.Status.Message == "" {
			m.mirrors.AddAfter(m.key, left)
			return nil
		}
		message := fmt.Sprintf("Waiting for cluster %s to start the job.", a.Spec.Target)
		if a.Status.Message != "" {
			message = fmt.Sprintf("Waiting for cluster %s to start the job: %s", a.Spec.Target, a.Status.Message)
		}
		m.setCondition(status, conditionSuspended, metav1.ConditionTrue, "Starting", message)
	}
	if m.notice != nil {
		m.setCondition(status, conditionInSync, metav1.ConditionFalse, m.notice.Reason, m.notice.Message)
	}

	if sameStatus(status, tree.Object(m.job.Object, "status")) {
		return nil
	}
	return m.replaceStatus(ctx, m.key.kind.Resource(), m.key.Key, m.uid, status)
}

// sameStatus passes over the zeros that a schema's defaults add and a server's encoding omits.
func sameStatus(wanted, stored map[string]any) bool {
	blank := func(value any) bool { return value == nil || value == int64(0) }
	for _, fields := range []map[string]any{wanted, stored} {
		for name := range fields {
			if (!blank(wanted[name]) || !blank(stored[name])) && !equality.Semantic.DeepEqual(withoutNulls(wanted[name]), withoutNulls(stored[name])) {
				return false
			}
		}
	}
	return true
}

// withoutNulls drops, in place, the nulls that kcp would prune.
func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if withoutNulls(field) == nil {
				delete(value, name)
			}
		}
	case []any:
		for _, item := range value {
			withoutNulls(item)
		}
	}
	return value
}

func (m *mirror) fail(status map[string]any, reason, message string) {
	m.key.kind.MarkFailed(status)
	m.setCondition(status, conditionFailed, metav1.ConditionTrue, reason, message)
}

// setCondition keeps the transition time that the tenant's job shows, unless the condition flips.
func (m *mirror) setCondition(status map[string]any, conditionType string, state metav1.ConditionStatus, reason, message string) {
	condition := map[string]any{
		"type":               conditionType,
		"status":             string(state),
		"reason":             reason,
		"message":            message,
		"lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}
	if shown := findCondition(tree.Object(m.job.Object, "status"), conditionType); shown["status"] == string(state) && shown["lastTransitionTime"] != nil {
		condition["lastTransitionTime"] = shown["lastTransitionTime"]
	}
	conditions, _ := status["conditions"].([]any)
	status["conditions"] = append(slices.DeleteFunc(conditions, func(other any) bool {
		fields, _ := other.(map[string]any)
		return fields["type"] == conditionType
	}), condition)
}

func findCondition(status map[string]any, conditionType string) map[string]any {
	for _, condition := range tree.Objects(status, "conditions") {
		if condition["type"] == conditionType {
			return condition
		}
	}
	return nil
}
