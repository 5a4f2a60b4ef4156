package settings

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/queue"
)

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
