package job

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

const (
	// maxEvents is the limit of Assignment.status.events.
	maxEvents = 16
	// eventInterval is how often events with one reason are passed on.
	eventInterval = 30 * time.Second
)

// notes are what the watches have seen of a job, and what may be gone from the cluster by the next reconcile.
// A copy is not affected by later changes.
type notes struct {
	events  []workload.Event
	failure *workload.PodFailure
	// strays are the job's pods that lack its labels, until they have been deleted.
	strays []*corev1.Pod
}

func (n *notes) addFailure(pod *corev1.Pod) {
	n.failure = laterFailure(n.failure, cluster.FailureOf(pod))
}

func (n *notes) addStray(pod *corev1.Pod) {
	n.dropStrays([]*corev1.Pod{pod})
	n.strays = append(n.strays, pod)
}

func (n *notes) dropStrays(pods []*corev1.Pod) {
	n.strays = slices.DeleteFunc(slices.Clone(n.strays), func(stray *corev1.Pod) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == stray.UID })
	})
}

// addClusterEvent keeps every event of the job itself, and the warnings of its children and pods.
func (n *notes) addClusterEvent(kind kinds.Kind, event *corev1.Event, now time.Time) {
	if slices.Contains(kind.SuspensionEvents(), event.Reason) {
		// Every job is created suspended, so these would be noise. The hub reports real stops and starts.
		return
	}

	about := event.InvolvedObject
	aboutTheJob := about.Kind == kind.Name()
	isWarning := event.Type == corev1.EventTypeWarning
	if event.Reason == "" || !aboutTheJob && !isWarning {
		return
	}
	noted := workload.Event{Type: corev1.EventTypeNormal, Reason: event.Reason, Message: event.Message, Time: metav1.NewTime(now).Rfc3339Copy()}
	if isWarning {
		noted.Type = corev1.EventTypeWarning
	}
	if !aboutTheJob {
		noted.Message = fmt.Sprintf("%s %s: %s", about.Kind, about.Name, event.Message)
	}
	noted.Message = protocol.Shorten(noted.Message)
	n.events = addEvent(n.events, noted)
}

// addedTo returns a status with the notes in it.
func (n notes) addedTo(status workload.AssignmentStatus) workload.AssignmentStatus {
	status.LastFailure = laterFailure(status.LastFailure, n.failure)
	for _, event := range n.events {
		status.Events = addEvent(status.Events, event)
	}
	return status
}

func laterFailure(known, seen *workload.PodFailure) *workload.PodFailure {
	if seen != nil && (known == nil || known.Time.Before(&seen.Time)) {
		return seen
	}
	return known
}

// addEvent keeps one event for each reason, and the most recent reasons. It does not change the slice.
func addEvent(events []workload.Event, event workload.Event) []workload.Event {
	sameReason := func(e workload.Event) bool { return e.Reason == event.Reason }
	if i := slices.IndexFunc(events, sameReason); i >= 0 && event.Time.Sub(events[i].Time.Time) < eventInterval {
		return events
	}
	events = append(slices.DeleteFunc(slices.Clone(events), sameReason), event)
	slices.SortStableFunc(events, func(a, b workload.Event) int { return a.Time.Compare(b.Time.Time) })
	return events[max(0, len(events)-maxEvents):]
}
