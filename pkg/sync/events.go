package sync

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/text"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Reasons of the events of Kubernetes' Job controller and of JobSet's.
var (
	creationFailures = []string{"FailedCreate", "JobCreationFailed", "PVCCreationFailed", "HeadlessServiceCreationFailed"}
	creationSuccess  = "SuccessfulCreate"
	// Every job is created suspended, so these would be noise. The hub reports real stops and starts.
	suspensions = []string{"Suspended", "Resumed", "SuspendedJobs", "ResumeJobs"}
)

// watchEvents follows the cluster's events without caching them.
func (s *syncer) watchEvents(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := ignoreCancelled(ctx, s.followEvents(ctx)); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot watch events")
		}
	}, time.Second)
}

func (s *syncer) followEvents(ctx context.Context) error {
	events := s.cluster.core.Events(metav1.NamespaceAll)
	now, err := events.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &toolscache.ListWatch{WatchFuncWithContext: events.Watch})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		if event, ok := change.Object.(*corev1.Event); ok && change.Type != watch.Deleted {
			s.eventHappened(ctx, event)
		}
	}
	return nil
}

// eventHappened notes every event of a job, and the warnings of its child Jobs and pods.
func (s *syncer) eventHappened(ctx context.Context, event *corev1.Event) {
	about := event.InvolvedObject
	object := s.involved(ctx, about)
	if object == nil {
		return
	}
	assignment := s.compute.cachedAssignment(object.GetLabels()[workload.AssignmentLabel])
	if assignment == nil {
		return
	}

	memory := s.memoryOf(assignment.Name)
	switch {
	case slices.Contains(creationFailures, event.Reason):
		memory.noteBlocked(event.Message)
	case event.Reason == creationSuccess:
		memory.noteBlocked("")
	}

	message := event.Message
	if about.Kind != assignment.Spec.Source.Kind {
		if event.Type != corev1.EventTypeWarning {
			return
		}
		message = fmt.Sprintf("%s %s: %s", about.Kind, about.Name, message)
	}
	if slices.Contains(suspensions, event.Reason) || event.Reason == "" {
		return
	}
	eventType := corev1.EventTypeNormal
	if event.Type == corev1.EventTypeWarning {
		eventType = corev1.EventTypeWarning
	}
	memory.noteEvent(workload.Event{Type: eventType, Reason: event.Reason, Message: text.Shorten(message), Time: metav1.Now().Rfc3339Copy()})
	s.touch(object)
}

// involved returns the cached pod or job that an event is about, or nil.
func (s *syncer) involved(ctx context.Context, about corev1.ObjectReference) client.Object {
	if about.Kind == "Pod" {
		var pod corev1.Pod
		if s.cluster.cache.Get(ctx, client.ObjectKey{Namespace: about.Namespace, Name: about.Name}, &pod) == nil && pod.UID == about.UID {
			return &pod
		}
	}
	for _, kind := range kinds.All() {
		if kind.Name() == about.Kind && s.cluster.watches(kind.Resource()) {
			if job := s.cluster.cached(kind.Resource(), about.Namespace, about.Name); job != nil && job.GetUID() == about.UID {
				return job
			}
		}
	}
	return nil
}
