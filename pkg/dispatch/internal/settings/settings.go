// Package settings holds the provider's configuration. Each getter returns one small fact, so that an edit wakes
// only the jobs for which that fact has changed.
package settings

import (
	"context"
	"reflect"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/assign"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Queue is what a job reads of a ClusterQueue. Its quota is the engine's business alone.
type Queue struct {
	Name string
	// TargetSelector and FailoverAfter are its annotations, as they were written.
	TargetSelector, FailoverAfter string
	Draining                      bool
}

// Values is the configuration at one time.
type Values struct {
	QueueingOn    bool
	ClusterQueues map[string]*kueue.ClusterQueue
	Priorities    map[string]int32
	Policies      map[string]workload.WorkspacePolicySpec
}

type grant struct{ queue, workspace string }

// Settings is ready to use as its zero value.
type Settings struct {
	values atomic.Pointer[Values]

	queueing                     controller.Topic
	queues, priorities, policies controller.Topics[string]
	grants                       controller.Topics[grant]
}

// Set replaces the configuration. Only one goroutine may call it at a time.
func (s *Settings) Set(after *Values) {
	before := s.current()
	s.values.Store(after)
	if before.QueueingOn != after.QueueingOn {
		s.queueing.Changed()
	}
	s.queues.ChangedWhere(func(name string) bool { return !ptr.Equal(before.queue(name), after.queue(name)) })
	s.grants.ChangedWhere(func(g grant) bool { return before.isGranted(g) != after.isGranted(g) })
	s.priorities.ChangedWhere(func(name string) bool { return !ptr.Equal(before.priority(name), after.priority(name)) })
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

// Queue returns nil if there is no such ClusterQueue.
func (s *Settings) Queue(r *controller.Reader, name string) *Queue {
	s.queues.Subscribe(r, name)
	return s.current().queue(name)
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
	return &Queue{
		Name:           name,
		TargetSelector: object.Annotations[workload.TargetSelectorAnnotation],
		FailoverAfter:  object.Annotations[workload.FailoverAfterAnnotation],
		Draining:       ptr.Deref(object.Spec.StopPolicy, kueue.None) == kueue.HoldAndDrain,
	}
}

func (v *Values) isGranted(g grant) bool {
	object := v.ClusterQueues[g.queue]
	return object != nil && policy.IsGranted(object, g.workspace)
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

// QueueingKey locates the ConfigMap that records whether queueing is on.
var QueueingKey = client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap}

// Controller gives the engine and the Settings the provider's present configuration.
type Controller struct {
	Cache client.Reader
	// Writer only creates the ConfigMap at QueueingKey.
	Writer   client.Writer
	Settings *Settings
	Engine   interface{ Configure(queue.Config) }
}

type snapshot struct {
	clusterQueues kueue.ClusterQueueList
	cohorts       kueue.CohortList
	flavors       kueue.ResourceFlavorList
	priorities    kueue.WorkloadPriorityClassList
	policies      workload.WorkspacePolicyList
	// queueing is nil if there is no record.
	queueing *corev1.ConfigMap
}

type plan struct {
	engine queue.Config
	values *Values
	// recordQueueing follows the first ClusterQueue, so that deleting the last one opens no floodgate.
	recordQueueing bool
}

// Reconcile has one key.
func (c *Controller) Reconcile(ctx context.Context, _ struct{}) error {
	p, err := c.load(ctx)
	if err != nil || !p.recordQueueing {
		return err
	}
	return client.IgnoreAlreadyExists(c.Writer.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: QueueingKey.Namespace, Name: QueueingKey.Name},
		Data:       map[string]string{protocol.QueueingKey: "true"},
	}))
}

// Load is Reconcile without the write, so that no refusal of kcp's can keep a new leader from taking over.
func (c *Controller) Load(ctx context.Context) error {
	_, err := c.load(ctx)
	return err
}

func (c *Controller) load(ctx context.Context) (plan, error) {
	s, err := c.gather(ctx)
	if err != nil {
		return plan{}, err
	}
	p := decide(s)
	// The engine comes first, so that it knows each queue that a job is sent to.
	c.Engine.Configure(p.engine)
	c.Settings.Set(p.values)
	return p, nil
}

func (c *Controller) gather(ctx context.Context) (*snapshot, error) {
	s := &snapshot{}
	for _, list := range []client.ObjectList{&s.clusterQueues, &s.cohorts, &s.flavors, &s.priorities, &s.policies} {
		if err := c.Cache.List(ctx, list); err != nil {
			return nil, err
		}
	}
	var saved corev1.ConfigMap
	err := c.Cache.Get(ctx, QueueingKey, &saved)
	if err == nil {
		s.queueing = &saved
	}
	return s, client.IgnoreNotFound(err)
}

func decide(s *snapshot) plan {
	values := &Values{ClusterQueues: map[string]*kueue.ClusterQueue{}, Priorities: map[string]int32{}, Policies: map[string]workload.WorkspacePolicySpec{}}
	for i, clusterQueue := range s.clusterQueues.Items {
		values.ClusterQueues[clusterQueue.Name] = &s.clusterQueues.Items[i]
	}
	for _, class := range s.priorities.Items {
		values.Priorities[class.Name] = class.Value
	}
	for _, policy := range s.policies.Items {
		values.Policies[policy.Name] = policy.Spec
	}
	firstQueue := s.queueing == nil && len(s.clusterQueues.Items) > 0
	recordedOn := s.queueing != nil && s.queueing.Data[protocol.QueueingKey] == "true"
	values.QueueingOn = firstQueue || recordedOn
	return plan{
		engine:         queue.Config{ClusterQueues: s.clusterQueues.Items, Cohorts: s.cohorts.Items, Flavors: s.flavors.Items},
		values:         values,
		recordQueueing: firstQueue,
	}
}
