package object

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/fleet"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

type plan struct {
	// retire holds new versions of Assignments whose object is to leave its cluster.
	retire, erase []*workload.Assignment
	// current is the object's Assignment as it is, and write as it is to be. Either may be nil.
	current, write *workload.Assignment

	// At most one of these is set. With none, the object has no bearing on its namespace's pin.
	pins      *pins.Target
	wait      *queue.Wait
	undecided bool

	// problem says why the object, or its last change, is not synced.
	problem string
	show    bool
	wakeAt  time.Time
}

func decide(s *snapshot) plan {
	var p plan
	home := s.home()
	predecessorRemains := false
	for _, a := range s.assignments {
		isAtHome := home != nil && a.Namespace == home.Namespace
		if isAtHome && pinsItsTarget(a) {
			p.pins = new(targetOf(a))
		}
		if isAtHome && s.isOwn(a) && !protocol.Retired(a) {
			p.current = a
			continue
		}
		s.retire(a, &p)
		if isAtHome {
			predecessorRemains = true
		}
	}
	if s.object == nil || !s.published {
		return p
	}
	if isCronJob(s.key) && p.current == nil {
		if p.show = len(s.assignments) > 0; p.show {
			p.problem = fmt.Sprintf("Its schedule starts once the CronJob of this name has been removed from %s.", s.assignments[0].Spec.Target)
		}
		return p
	}

	p.show = true
	if s.travelsWithJobs && p.current == nil {
		return p
	}
	p.problem = s.problem()
	switch {
	case p.problem != "":
	case predecessorRemains && p.current == nil:
		p.problem = fmt.Sprintf("An earlier %s of this name is still being removed from %s.", s.object.GetKind(), home.Name)
	case s.shard == "":
		p.undecided = p.pins == nil
	case home != nil:
		s.assignAtHome(&p)
	default:
		s.assignAnywhere(&p)
	}
	return p
}

func targetOf(a *workload.Assignment) pins.Target {
	return pins.Target{Name: a.Spec.Target, Namespace: a.Namespace}
}

// pinsItsTarget reports whether an Assignment's object is on its cluster, or on its way there. One that the
// cluster has refused is neither.
func pinsItsTarget(a *workload.Assignment) bool {
	refused := a.Status.Refusal != nil && a.Status.UID == ""
	return !refused && a.Spec.State != workload.StateAbandoned && a.Status.Phase != workload.PhaseRemoved
}

// home is the target that the namespace is pinned to or, failing that, the one on which the object is being tried. It
// is nil if there is none that will stay.
func (s *snapshot) home() *fleet.Target {
	namespaces := []string{s.pin.Target.Namespace}
	for _, a := range s.assignments {
		if !protocol.Retired(a) {
			namespaces = append(namespaces, a.Namespace)
		}
	}
	for _, namespace := range namespaces {
		if t := s.targets[namespace]; t != nil && !t.Deleting {
			return t
		}
	}
	return nil
}

func (s *snapshot) isOwn(a *workload.Assignment) bool {
	return s.object != nil && s.object.GetUID() == a.Spec.Source.UID
}

// retire removes an object from its cluster. If the tenant still has it, its target is leaving,
// and the Assignment is abandoned instead: the syncer then spares a claim and its data.
func (s *snapshot) retire(a *workload.Assignment, p *plan) {
	switch {
	case !protocol.Retired(a) && s.isOwn(a):
		p.retire = append(p.retire, protocol.Abandon(a, nil))
	case !protocol.Retired(a):
		p.retire = append(p.retire, protocol.OrderRemoval(a))
	case fleet.MayErase(a, s.targets[a.Namespace]):
		p.erase = append(p.erase, a)
	}
}

func (s *snapshot) assignAtHome(p *plan) {
	home := s.candidates[0]
	next, objection := s.assignment(p.current, home)
	switch {
	case objection != "" && s.pin.Target.Namespace == home.Namespace:
		p.problem = fmt.Sprintf("Namespace %s is pinned to %s, which %s.", s.key.Namespace, home.Name, objection)
		p.wakeAt = home.schema.Expires
	case objection != "":
		p.problem = fmt.Sprintf("It cannot be synced: %s %s.", home.Name, objection)
		p.wakeAt = home.schema.Expires
	case p.current == nil:
		p.write = next
		p.pins = new(targetOf(next))
	case !protocol.SameSpec(next.Spec, p.current.Spec):
		p.write = next
	}
}

// assignAnywhere pins the namespace. An object for which no cluster will do for now holds back the namespace's jobs,
// since they may need it beside them. One that each cluster which would do objects to is refused, and holds back nothing.
func (s *snapshot) assignAnywhere(p *plan) {
	suitable, wait := s.suitable()
	if wait != nil {
		p.wait = wait
		p.problem = wait.Message
		return
	}
	var objections []string
	for _, target := range suitable {
		next, objection := s.assignment(nil, target)
		if objection == "" {
			p.write = next
			p.pins = new(targetOf(next))
			return
		}
		objections = append(objections, target.Name+" "+objection)
	}
	p.problem = fmt.Sprintf("It cannot be synced: %s.", protocol.Shorten(strings.Join(objections, "; ")))
}

// suitable returns the targets that the namespace could be pinned to. First comes the one that has the most of its jobs
// and claims, and then the one with the fewest pins.
func (s *snapshot) suitable() ([]candidate, *queue.Wait) {
	if s.namespace == nil {
		return nil, assign.NamespaceNotVisible(s.key.Namespace)
	}
	selector, wait := assign.ParseSelector(s.namespace.Annotations[workload.TargetSelectorAnnotation], "namespace "+s.key.Namespace)
	if wait != nil {
		return nil, wait
	}
	var suitable []candidate
	var objections []string
	for _, target := range s.candidates {
		objection := cmp.Or(target.Unavailable(s.now), target.lacks)
		if !selector.Matches(labels.Set(target.Labels)) {
			objection = "does not match the namespace's target-selector"
		}
		if objection == "" {
			suitable = append(suitable, target)
		} else {
			objections = append(objections, target.Name+" "+objection)
		}
	}
	if len(suitable) == 0 {
		reasons := cmp.Or(strings.Join(objections, "; "), "no cluster has joined")
		return nil, assign.Waitf(pins.ReasonNotPinned, "Namespace %s holds %s, and must be pinned to one cluster. None fits: %s.",
			s.key.Namespace, pins.Describe(s.key), protocol.Shorten(reasons))
	}
	ties := func(t candidate) int { return s.held[t.Name] + len(s.claims[t.Name]) }
	slices.SortStableFunc(suitable, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(ties(b), ties(a)), cmp.Compare(s.pinned[a.Name], s.pinned[b.Name]))
	})
	return suitable, nil
}

// view is what has to change on the tenant's object. Its status and event may be nil.
type view struct {
	status map[string]any
	event  *tenant.Event
	patch  tenant.Patch
}

// describe gives the tenant's object its target, its problem and its status on the cluster. Current may be nil.
func describe(s *snapshot, current *workload.Assignment, problem string) view {
	var v view
	wanted := map[string]string{workload.TargetAnnotation: ""}
	if a := current; a != nil {
		wanted[workload.TargetAnnotation] = a.Spec.Target
		if !s.targets[a.Namespace].Ready {
			problem = cmp.Or(problem, fmt.Sprintf("Cluster %s is unreachable, so the status may be old. A pinned namespace does not fail over.", a.Spec.Target))
		}
		if a.Status.Message != "" {
			problem = cmp.Or(problem, fmt.Sprintf("Cluster %s: %s", a.Spec.Target, a.Status.Message))
		}
		if isCronJob(s.key) {
			problem = cmp.Or(problem, fmt.Sprintf("Cluster %s runs this CronJob, outside quota. To have its Jobs queued and placed like any other, delete it and create it again.", a.Spec.Target))
		}
		v.status = s.changedStatus(a)
	}
	wanted[workload.ProblemAnnotation] = problem
	shown := s.object.GetAnnotations()
	isNews := problem != "" && problem != shown[workload.ProblemAnnotation]
	if isNews && s.resource.Namespaced {
		v.event = new(tenant.NewEvent(corev1.EventTypeWarning, "NotSynced", problem, s.now, problem))
	}
	v.patch.Annotations = tenant.AnnotationChanges(shown, wanted)
	return v
}

// changedStatus returns the status on the cluster, or nil if there is none or the tenant's object has it.
func (s *snapshot) changedStatus(a *workload.Assignment) map[string]any {
	var status map[string]any
	if a.Status.ObjectStatus == nil || json.Unmarshal(a.Status.ObjectStatus.Raw, &status) != nil {
		return nil
	}
	if tenant.SameStatus(status, tree.Object(s.object.Object, "status")) {
		return nil
	}
	return status
}
