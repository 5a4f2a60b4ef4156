// Package settings holds the provider's configuration. Each getter returns one small fact, so that an edit wakes
// only the jobs for which that fact has changed.
package settings

import (
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Queue is what a job reads of a ClusterQueue. Its quota is the engine's business alone.
type Queue struct {
	Name string
	// These five are its annotations, as they were written.
	TargetSelector, FailoverAfter, PodsReadyTimeout, PodsRecoveryTimeout string
	OnMove                                                               workload.OnMove

	Draining bool
	Groups   []Group
}

// Group is the resources that share a flavor.
type Group struct {
	Resources   []corev1.ResourceName
	FirstFlavor string
}

// Duration reads an annotation. One that is malformed counts as not set.
func Duration(text string) (duration time.Duration, isSet bool) {
	duration, err := time.ParseDuration(text)
	return duration, err == nil && duration >= 0
}

// Values is the configuration at one time.
type Values struct {
	QueueingOn    bool
	UpgradedAt    time.Time
	ClusterQueues map[string]*kueue.ClusterQueue
	Priorities    map[string]int32
	// Flavors and PriorityClasses are only ever shown.
	Flavors         []kueue.ResourceFlavor
	PriorityClasses []kueue.WorkloadPriorityClass
	// Policies is keyed by logical cluster.
	Policies map[string]workload.WorkspacePolicySpec
	Paths    policy.Paths
}

type grant struct{ queue, workspace string }

// Settings is ready to use as its zero value.
type Settings struct {
	values atomic.Pointer[Values]

	queueing, upgrade            controller.Topic
	queues, priorities, policies controller.Topics[string]
	paths, grantProblems, stops  controller.Topics[string]
	grants                       controller.Topics[grant]
}

// Set replaces the configuration. Only one goroutine may call it at a time.
func (s *Settings) Set(after *Values) {
	before := s.current()
	s.values.Store(after)
	if before.QueueingOn != after.QueueingOn {
		s.queueing.Changed()
	}
	if !before.UpgradedAt.Equal(after.UpgradedAt) {
		s.upgrade.Changed()
	}
	s.queues.ChangedWhere(func(name string) bool { return !reflect.DeepEqual(before.queue(name), after.queue(name)) })
	s.stops.ChangedWhere(func(name string) bool { return before.isStopped(name) != after.isStopped(name) })
	s.grants.ChangedWhere(func(g grant) bool { return before.isGranted(g) != after.isGranted(g) })
	s.priorities.ChangedWhere(func(name string) bool { return !ptr.Equal(before.priority(name), after.priority(name)) })
	s.paths.ChangedWhere(func(workspace string) bool {
		return !slices.Equal(before.Paths.Of(workspace), after.Paths.Of(workspace))
	})
	s.grantProblems.ChangedWhere(func(name string) bool { return before.grants(name) != after.grants(name) })
	s.policies.ChangedWhere(func(workspace string) bool {
		return !reflect.DeepEqual(before.Policies[workspace], after.Policies[workspace])
	})
}

func (s *Settings) current() *Values {
	if values := s.values.Load(); values != nil {
		return values
	}
	return &Values{}
}

// QueueingOn reports whether jobs that name no queue are to be queued.
func (s *Settings) QueueingOn(r *controller.Reader) bool {
	s.queueing.Subscribe(r)
	return s.current().QueueingOn
}

// UpgradedAt returns when a hub first took priorities from the clusters and had timeouts by default. It is zero until that is recorded.
func (s *Settings) UpgradedAt(r *controller.Reader) time.Time {
	s.upgrade.Subscribe(r)
	return s.current().UpgradedAt
}

// Queue returns nil if there is no such ClusterQueue.
func (s *Settings) Queue(r *controller.Reader, name string) *Queue {
	s.queues.Subscribe(r, name)
	return s.current().queue(name)
}

// IsStopped reports whether a ClusterQueue has a stop policy.
func (s *Settings) IsStopped(r *controller.Reader, name string) bool {
	s.stops.Subscribe(r, name)
	return s.current().isStopped(name)
}

func (v *Values) isStopped(name string) bool {
	object := v.ClusterQueues[name]
	return object != nil && ptr.Deref(object.Spec.StopPolicy, kueue.None) != kueue.None
}

// Priority returns the value of a WorkloadPriorityClass, or nil if there is none of that name.
func (s *Settings) Priority(r *controller.Reader, class string) *int32 {
	s.priorities.Subscribe(r, class)
	return s.current().priority(class)
}

// Policy returns a workspace's, which is empty if it has none.
func (s *Settings) Policy(r *controller.Reader, workspace string) workload.WorkspacePolicySpec {
	s.policies.Subscribe(r, workspace)
	return s.current().Policies[workspace]
}

// PathsOf returns the paths that stand for a workspace.
func (s *Settings) PathsOf(r *controller.Reader, workspace string) []string {
	s.paths.Subscribe(r, workspace)
	return s.current().Paths.Of(workspace)
}

// Offer is what the provider has configured for one workspace to use.
type Offer struct {
	ClusterQueues   []string
	Flavors         []kueue.ResourceFlavor
	PriorityClasses []kueue.WorkloadPriorityClass
}

// OfferTo returns the queues that are granted to a workspace, their flavors, and every priority class. It wakes nobody.
func (s *Settings) OfferTo(workspace string) Offer {
	v := s.current()
	offer, flavors := Offer{PriorityClasses: v.PriorityClasses}, sets.New[string]()
	for name, object := range v.ClusterQueues {
		if !v.isGranted(grant{name, workspace}) {
			continue
		}
		offer.ClusterQueues = append(offer.ClusterQueues, name)
		for _, group := range object.Spec.ResourceGroups {
			for _, flavor := range group.Flavors {
				flavors.Insert(string(flavor.Name))
			}
		}
	}
	offer.Flavors = slices.DeleteFunc(slices.Clone(v.Flavors), func(flavor kueue.ResourceFlavor) bool { return !flavors.Has(flavor.Name) })
	return offer
}

// Grants is the state of a ClusterQueue's grants.
type Grants struct {
	// Problems is about the names that do not stand for the workspace that they seem to.
	Problems string
	// AllFail is true if there are names, and each has a problem.
	AllFail bool
}

// Grants returns a ClusterQueue's.
func (s *Settings) Grants(r *controller.Reader, name string) Grants {
	s.grantProblems.Subscribe(r, name)
	return s.current().grants(name)
}

func (v *Values) grants(name string) Grants {
	object := v.ClusterQueues[name]
	if object == nil {
		return Grants{}
	}
	granted := policy.Granted(object)
	works := func(name string) bool { return v.Paths.Problem(name) == "" || v.Paths.IsAmbiguous(name) }
	return Grants{Problems: v.Paths.Problems(granted), AllFail: len(granted) > 0 && !slices.ContainsFunc(granted, works)}
}

// Route returns where a workspace's LocalQueue leads.
func (s *Settings) Route(r *controller.Reader, workspace string, localQueue *kueue.LocalQueue) Route {
	name := string(localQueue.Spec.ClusterQueue)
	s.grants.Subscribe(r, grant{name, workspace})
	return Route{
		Workspace:    workspace,
		LocalQueue:   localQueue.Name,
		StopPolicy:   ptr.Deref(localQueue.Spec.StopPolicy, kueue.None),
		Destination:  name,
		ClusterQueue: s.Queue(r, name),
		Granted:      s.current().isGranted(grant{name, workspace}),
	}
}

func (v *Values) queue(name string) *Queue {
	object := v.ClusterQueues[name]
	if object == nil {
		return nil
	}
	var groups []Group
	for _, group := range object.Spec.ResourceGroups {
		if len(group.Flavors) > 0 {
			groups = append(groups, Group{group.CoveredResources, string(group.Flavors[0].Name)})
		}
	}
	return &Queue{
		Name:                name,
		TargetSelector:      object.Annotations[workload.TargetSelectorAnnotation],
		FailoverAfter:       object.Annotations[workload.FailoverAfterAnnotation],
		PodsReadyTimeout:    object.Annotations[workload.PodsReadyTimeoutAnnotation],
		PodsRecoveryTimeout: object.Annotations[workload.PodsRecoveryTimeoutAnnotation],
		OnMove:              workload.OnMove(object.Annotations[workload.OnMoveAnnotation]),
		Groups:              groups,
		Draining:            ptr.Deref(object.Spec.StopPolicy, kueue.None) == kueue.HoldAndDrain,
	}
}

func (v *Values) isGranted(g grant) bool {
	object := v.ClusterQueues[g.queue]
	return object != nil && v.Paths.Includes(policy.Granted(object), g.workspace)
}

func (v *Values) priority(class string) *int32 {
	if value, exists := v.Priorities[class]; exists {
		return &value
	}
	return nil
}

// ReasonNotGranted is why a workspace may not use a ClusterQueue.
const ReasonNotGranted = "NotGranted"

// Route is a LocalQueue, and what it points to.
type Route struct {
	Workspace, LocalQueue string
	StopPolicy            kueue.StopPolicy
	// Destination is the name that it points to. ClusterQueue is nil if nothing has that name.
	Destination  string
	ClusterQueue *Queue
	Granted      bool
}

// Obstacle returns what keeps the LocalQueue's jobs from the ClusterQueue, or nil.
func (r Route) Obstacle() *queue.Wait {
	switch {
	case r.ClusterQueue == nil:
		return assign.Waitf("ClusterQueueDoesNotExist", "LocalQueue %s points to ClusterQueue %q, which does not exist. Ask the provider which to use.", r.LocalQueue, r.Destination)
	case !r.Granted:
		return assign.Waitf(ReasonNotGranted, "ClusterQueue %s is not granted to this workspace. Ask the provider to run: kubectl kcp workload grant %[1]s %s", r.Destination, r.Workspace)
	case r.StopPolicy != kueue.None:
		return assign.Waitf("Stopped", "LocalQueue %s is stopped. Set its spec.stopPolicy to None to go on.", r.LocalQueue)
	default:
		return nil
	}
}
