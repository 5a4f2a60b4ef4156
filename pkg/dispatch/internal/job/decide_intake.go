package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/standing"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/pkg/queue"
)

const (
	reasonNoLocalQueue  = "LocalQueueNotFound"
	reasonChangeRefused = "ChangeRefused"
)

// intake fills in the standing from the job and its queue. It returns what keeps the job from its queue, or nil.
func (d *decision) intake() (queueObstacle *queue.Wait) {
	s := d.in
	switch fault := s.fault(); {
	case fault != "" && s.kind.Declared() != nil:
		// The fault may be the description's, so it must not end the job.
		invalid := assign.Waitf("InvalidJob", "The job cannot run as it is: %s. Correct it, and it is queued.", protocol.Shorten(fault))
		d.standing.Obstacle = cmp.Or(s.entry.Obstacle, invalid)
		return nil
	case fault != "":
		d.standing.Invalid = fault
		return nil
	}
	if problem := s.request.refusedChange; problem != "" {
		d.standing.Notice = assign.Waitf(reasonChangeRefused, "A change was not applied, and the job goes on as it was: %s. Undo the change, or delete the job and create it anew.", problem)
	}
	if s.localQueue() != "" {
		queueObstacle = d.describeQueueing()
	}
	if !s.hasStarted() && !s.hasEnded() {
		d.standing.Obstacle = cmp.Or(s.entry.Obstacle, queueObstacle, s.obstacle())
	}
	return queueObstacle
}

// fault says why the job can never run, or returns "".
func (s *snapshot) fault() string {
	inOwnNamespace := s.key.Workspace == s.options.Workspace && protocol.IsOwnNamespace(s.key.Namespace)
	if s.current == nil && inOwnNamespace {
		return fmt.Sprintf("namespace %s is jobferry's own, and its jobs never run; use another", s.key.Namespace)
	}
	return s.request.invalid
}

func (d *decision) describeQueueing() (obstacle *queue.Wait) {
	s := d.in
	// While a Workload is being replaced, its last word holds.
	if workloads := s.queues.workloads; len(workloads) > 0 {
		d.memory.inactive = slices.ContainsFunc(workloads, func(w *kueue.Workload) bool { return !ptr.Deref(w.Spec.Active, true) })
	}
	q := &standing.Queueing{
		LocalQueue:   s.localQueue(),
		MaxExecution: s.maxExecution(),
		PodSets:      s.request.workloadPodSets,
		Inactive:     d.memory.inactive,
	}
	d.standing.Queueing = q
	if q.LocalQueue != s.namedQueue() {
		d.standing.Notice = assign.Waitf(reasonChangeRefused, "The job stays in LocalQueue %s for as long as it is admitted.", q.LocalQueue)
	}
	if s.hasEnded() {
		// A job that has ended keeps what it was admitted with, whatever becomes of its queue and its priority class.
		q.ClusterQueue = s.current.Spec.Admission.ClusterQueue
		q.Priority = s.current.Spec.Admission.Priority
		return nil
	}

	if route := s.queues.route; route != nil && route.Granted {
		q.ClusterQueue = route.Destination
	}
	q.Priority, q.PriorityClass = s.priority()
	return s.queueObstacle(q)
}

// priority returns no class unless that is one of the provider's.
func (s *snapshot) priority() (value int32, class string) {
	classes := s.priorityClasses()
	// A job that is older than the hub's use of the clusters' classes keeps the priority that it had then.
	isRecent := !s.queues.upgradedAt.IsZero() && !s.request.metadata.CreationTimestamp.Time.Before(s.queues.upgradedAt)
	for _, class := range classes {
		if value, exists := s.queues.priorities[class]; exists {
			return value, class
		}
		if value, exists := s.queues.podPriorities[class]; exists && isRecent {
			return value, ""
		}
	}
	if len(classes) > 0 && s.current.holds() && s.current.Spec.Admission != nil {
		// The class has gone since the job was admitted.
		return s.current.Spec.Admission.Priority, ""
	}
	return 0, ""
}

func (s *snapshot) maxExecution() *int32 {
	seconds, err := strconv.ParseInt(s.request.metadata.Labels[kinds.MaxExecTimeLabel], 10, 32)
	if err != nil || seconds <= 0 {
		return nil
	}
	return new(int32(seconds))
}

func (s *snapshot) queueObstacle(q *standing.Queueing) *queue.Wait {
	route, class := s.queues.route, s.request.metadata.Labels[kinds.PriorityClassLabel]
	switch {
	case q.Inactive && s.ranOutOfTime():
		return assign.Waitf(kueue.WorkloadDeactivated, "%s `kubectl kcp workload resume` sets its Workload's spec.active to true, which gives it that time again.", s.current.Spec.Stop.Message)
	case q.Inactive:
		return assign.Waitf(kueue.WorkloadDeactivated, "The job is paused: its Workload is not active. `kubectl kcp workload resume` sets its spec.active to true, which queues the job again.")
	case route == nil && kinds.QueueName(s.request.metadata) == "":
		return assign.Waitf(reasonNoLocalQueue, "The job names no queue, and namespace %s has no LocalQueue %s. Create one, or set the label %s.", s.key.Namespace, q.LocalQueue, kinds.QueueNameLabel)
	case route == nil:
		return assign.Waitf(reasonNoLocalQueue, "LocalQueue %s does not exist in namespace %s. Create it, or change the label %s.", q.LocalQueue, s.key.Namespace, kinds.QueueNameLabel)
	case route.Obstacle() != nil:
		return route.Obstacle()
	case class != "" && q.PriorityClass == "":
		return assign.Waitf("PriorityClassNotFound", "WorkloadPriorityClass %s does not exist. Change the label %s, or ask the provider to create it. `kubectl kcp workload quota` lists those that do.", class, kinds.PriorityClassLabel)
	default:
		return nil
	}
}

func (s *snapshot) ranOutOfTime() bool {
	return s.current != nil && s.current.Spec.Stop != nil && s.current.Spec.Stop.Cause == kueue.WorkloadMaximumExecutionTimeExceeded
}

// recordingTime spares a Job that its CronJob records promptly the writes which say that it waits for that.
const recordingTime = 15 * time.Second

func (s *snapshot) isUnrecorded() bool {
	return s.request.metadata.Annotations[workload.UnrecordedAnnotation] != ""
}

// obstacle returns what the job must wait for before it may even queue, apart from its queue.
func (s *snapshot) obstacle() *queue.Wait {
	if s.isUnrecorded() {
		return assign.Waitf("NotRecorded", "The job's CronJob has not recorded it, so it may be a second one for its time. To run it anyway, remove its annotation %s.", workload.UnrecordedAnnotation)
	}
	if s.localQueue() == "" && s.request.suspendedByUser {
		return assign.Waitf(standing.ReasonSuspended, "The job is suspended. Set %s to false to run it.", s.kind.SuspendField())
	}
	if s.namespace == nil {
		return assign.NamespaceNotVisible(s.key.Namespace)
	}
	for i, dependency := range s.needs.Dependencies {
		switch facts := s.dependencies[i]; {
		case facts.isToken:
			return assign.Waitf("ForbiddenDependency", "Secret %s cannot travel: %v.", dependency.Name, protocol.ErrToken)
		case !facts.exists && !dependency.Optional:
			return missingDependency(dependency, s.key.Namespace, facts.narrowing)
		}
	}
	return s.deviceObstacle()
}

func missingDependency(dependency workload.Dependency, namespace string, claim kcp.Narrowing) *queue.Wait {
	const reason = "MissingDependency"
	if claim.Selector != "" {
		return assign.Waitf(reason, "%s %s does not exist in namespace %s, or lacks the labels %s, which this workspace's APIBinding requires of "+
			"each %[1]s that the hub may see. Create or label it, and the job starts by itself.", dependency.Kind, dependency.Name, namespace, claim.Selector)
	}
	return assign.Waitf(reason, "%s %s does not exist in namespace %s. Create it, and the job starts by itself.", dependency.Kind, dependency.Name, namespace)
}
