package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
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
	if d.standing.Invalid = s.fault(); d.standing.Invalid != "" {
		return nil
	}
	if problem := s.request.refusedChange; problem != "" {
		d.standing.Notice = assign.Waitf(reasonChangeRefused, "A change was not applied, and the job goes on as it was: %s. Undo the change, or delete the job and create it anew.", problem)
	}
	if s.localQueue() != "" {
		queueObstacle = d.describeQueueing()
	}
	if !s.hasStarted() && !s.hasEnded() {
		d.standing.Obstacle = cmp.Or(queueObstacle, s.obstacle())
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
	for _, class := range s.priorityClasses() {
		if value, exists := s.queues.priorities[class]; exists {
			q.Priority = value
			q.PriorityClass = class
			break
		}
	}
	return s.queueObstacle(q)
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
	case q.Inactive:
		return assign.Waitf(kueue.WorkloadDeactivated, "The job's Workload is not active. Set its spec.active to true to queue the job again.")
	case route == nil && kinds.QueueName(s.request.metadata) == "":
		return assign.Waitf(reasonNoLocalQueue, "The job names no queue, and namespace %s has no LocalQueue %s. Create one, or set the label %s.", s.key.Namespace, q.LocalQueue, kinds.QueueNameLabel)
	case route == nil:
		return assign.Waitf(reasonNoLocalQueue, "LocalQueue %s does not exist in namespace %s. Create it, or change the label %s.", q.LocalQueue, s.key.Namespace, kinds.QueueNameLabel)
	case route.Obstacle() != nil:
		return route.Obstacle()
	case class != "" && q.PriorityClass == "":
		return assign.Waitf("PriorityClassNotFound", "WorkloadPriorityClass %s does not exist. Change the label %s, or ask the provider to create it.", class, kinds.PriorityClassLabel)
	default:
		return nil
	}
}

// obstacle returns what the job must wait for before it may even queue, apart from its queue.
func (s *snapshot) obstacle() *queue.Wait {
	if s.localQueue() == "" && s.request.suspendedByUser {
		return assign.Waitf(standing.ReasonSuspended, "The job is suspended. Set spec.suspend to false to run it.")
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
	return nil
}

func missingDependency(dependency workload.Dependency, namespace string, claim kcp.Narrowing) *queue.Wait {
	const reason = "MissingDependency"
	if claim.Selector != "" {
		return assign.Waitf(reason, "%s %s does not exist in namespace %s, or lacks the labels %s, which this workspace's APIBinding requires of "+
			"each %[1]s that the hub may see. Create or label it, and the job starts by itself.", dependency.Kind, dependency.Name, namespace, claim.Selector)
	}
	return assign.Waitf(reason, "%s %s does not exist in namespace %s. Create it, and the job starts by itself.", dependency.Kind, dependency.Name, namespace)
}

// check returns an objection to a target, worded to follow its name, or "".
type check func(target *fleet.Offer, schema fleet.Schema) string

// candidates gives the hub's verdict on each target. Room and readiness are the engine's to judge.
func (d *decision) candidates() ([]queue.Candidate, *queue.Wait) {
	s, placement := d.in, d.in.placement
	if len(placement.offers) == 0 {
		return nil, assign.Waitf(queue.ReasonNoTarget, "No cluster has joined yet. The provider adds one with `kubectl kcp workload sync`.")
	}
	selectors, obstacle := s.selectorChecks()
	if obstacle != nil {
		return nil, obstacle
	}
	if wait := placement.pin.Wait; wait.Reason != "" {
		return nil, &wait
	}
	checks := slices.Concat([]check{s.checkPin}, selectors, []check{s.podSecurityCheck(), s.checkClaims, s.schemaCheck(), d.checkSetbacks})

	candidates := make([]queue.Candidate, len(placement.offers))
	for i, target := range placement.offers {
		candidates[i] = queue.Candidate{Target: target.Name, Objection: firstObjection(checks, target, placement.schemas[i])}
		if candidates[i].Objection != "" {
			d.wakeBy(placement.schemas[i].Expires)
			d.wakeBy(d.memory.setbacks[target.Name].until)
		}
	}
	return candidates, nil
}

func firstObjection(checks []check, target *fleet.Offer, schema fleet.Schema) string {
	for _, check := range checks {
		if objection := check(target, schema); objection != "" {
			return objection
		}
	}
	return ""
}

func (s *snapshot) checkPin(target *fleet.Offer, _ fleet.Schema) string {
	pin := s.placement.pin
	if pin.By == "" || pin.Target.Namespace == target.Namespace {
		return ""
	}
	return fmt.Sprintf("is ruled out because namespace %s holds %s and is pinned to %s", s.key.Namespace, pin.By, pin.Target.Name)
}

// selectorChecks returns a check for each target-selector that applies to the job.
func (s *snapshot) selectorChecks() ([]check, *queue.Wait) {
	type written struct{ owner, selector string }
	selectors := []written{
		{"the job", s.request.metadata.Annotations[workload.TargetSelectorAnnotation]},
		{"namespace " + s.key.Namespace, s.namespace.Annotations[workload.TargetSelectorAnnotation]},
	}
	if route := s.queues.route; route != nil {
		selectors = append(selectors, written{"ClusterQueue " + route.Destination, route.ClusterQueue.TargetSelector})
	}
	var checks []check
	for _, w := range selectors {
		selector, obstacle := assign.ParseSelector(w.selector, w.owner)
		if obstacle != nil {
			return nil, obstacle
		}
		checks = append(checks, func(target *fleet.Offer, _ fleet.Schema) string {
			if selector.Matches(labels.Set(target.Labels)) {
				return ""
			}
			return fmt.Sprintf("does not match the target-selector of %s (%s)", w.owner, protocol.Shorten(selector.String()))
		})
	}
	return checks, nil
}

// podSecurityCheck judges the pods once for each level.
func (s *snapshot) podSecurityCheck() check {
	verdicts := map[workload.PodSecurityLevel]string{}
	return func(target *fleet.Offer, _ fleet.Schema) string {
		level := policy.PodSecurityLevel(target.PodSecurity, s.placement.podSecurity)
		if _, judged := verdicts[level]; !judged {
			verdicts[level] = assign.CheckPodSecurity(level, s.request.templates)
		}
		return verdicts[level]
	}
}

func (s *snapshot) checkClaims(target *fleet.Offer, _ fleet.Schema) string {
	return s.needs.CheckClaims(s.key.Workspace, target, s.placement.claims[target.Name])
}

// schemaCheck fits the job once for all the targets that share a schema.
func (s *snapshot) schemaCheck() check {
	type verdict struct {
		schema    fleet.Schema
		objection string
	}
	var verdicts []verdict
	portable := s.portable("any")
	return func(_ *fleet.Offer, schema fleet.Schema) string {
		if i := slices.IndexFunc(verdicts, func(v verdict) bool { return v.schema.Same(schema) }); i >= 0 {
			return verdicts[i].objection
		}
		_, objection := schema.Fit(portable, kinds.ImpliedDefaults(s.key.Kind))
		verdicts = append(verdicts, verdict{schema, objection})
		return objection
	}
}

func (d *decision) checkSetbacks(target *fleet.Offer, _ fleet.Schema) string {
	if setback := d.memory.setbacks[target.Name]; d.in.now.Before(setback.until) {
		return setback.objection + " (it is tried again after a pause)"
	}
	return ""
}
