package settings

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/queue"
)

// These locate the ConfigMaps in which the hub keeps its records.
var (
	QueueingKey = client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap}
	UpgradeKey  = client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.UpgradeConfigMap}
)

// Controller gives the engine and the Settings the provider's present configuration.
type Controller struct {
	Cache client.Reader
	// Writer only creates those records.
	Writer   client.Writer
	Settings *Settings
	Engine   interface{ Configure(queue.Config) }
	// These two are not the cache's, since the hub may lack the right to read them.
	Topologies func() []kueue.Topology
	Paths      func() policy.Paths
}

type snapshot struct {
	clusterQueues kueue.ClusterQueueList
	cohorts       kueue.CohortList
	flavors       kueue.ResourceFlavorList
	topologies    []kueue.Topology
	priorities    kueue.WorkloadPriorityClassList
	policies      workload.WorkspacePolicyList
	paths         policy.Paths
	// Each is nil if there is no record.
	queueing, upgrade *corev1.ConfigMap
}

type plan struct {
	engine  queue.Config
	values  *Values
	records []*corev1.ConfigMap
}

// Reconcile has one key.
func (c *Controller) Reconcile(ctx context.Context, _ struct{}) error {
	p, err := c.load(ctx)
	for _, record := range p.records {
		err = errors.Join(err, client.IgnoreAlreadyExists(c.Writer.Create(ctx, record)))
	}
	return err
}

// Load is Reconcile without the writes, so that no refusal of kcp's can keep a new leader from taking over.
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
	s := &snapshot{topologies: c.Topologies(), paths: c.Paths()}
	for _, list := range []client.ObjectList{&s.clusterQueues, &s.cohorts, &s.flavors, &s.priorities, &s.policies} {
		if err := c.Cache.List(ctx, list); err != nil {
			return nil, err
		}
	}
	var queueingErr, upgradeErr error
	s.queueing, queueingErr = c.readRecord(ctx, QueueingKey)
	s.upgrade, upgradeErr = c.readRecord(ctx, UpgradeKey)
	return s, errors.Join(queueingErr, upgradeErr)
}

func (c *Controller) readRecord(ctx context.Context, key client.ObjectKey) (*corev1.ConfigMap, error) {
	record := &corev1.ConfigMap{}
	if err := c.Cache.Get(ctx, key, record); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return record, nil
}

func decide(s *snapshot) plan {
	values := &Values{ClusterQueues: map[string]*kueue.ClusterQueue{}, Priorities: map[string]int32{}, Policies: map[string]workload.WorkspacePolicySpec{}}
	for i, clusterQueue := range s.clusterQueues.Items {
		values.ClusterQueues[clusterQueue.Name] = &s.clusterQueues.Items[i]
	}
	for _, class := range s.priorities.Items {
		values.Priorities[class.Name] = class.Value
	}
	values.Paths, values.Flavors, values.PriorityClasses = s.paths, s.flavors.Items, s.priorities.Items
	for workspace, inForce := range s.paths.InForce(s.policies.Items) {
		values.Policies[workspace] = inForce.Spec
	}
	p := plan{
		engine: queue.Config{ClusterQueues: s.clusterQueues.Items, Cohorts: s.cohorts.Items, Flavors: s.flavors.Items, Topologies: s.topologies},
		values: values,
	}
	if s.queueing != nil {
		values.QueueingOn = s.queueing.Data[protocol.QueueingKey] == "true"
	} else if len(s.clusterQueues.Items) > 0 {
		// The record follows the first ClusterQueue, so that deleting the last one opens no floodgate.
		values.QueueingOn = true
		p.records = append(p.records, newRecord(QueueingKey, protocol.QueueingKey, "true"))
	}
	if s.upgrade != nil {
		values.UpgradedAt = s.upgrade.CreationTimestamp.Time
	} else {
		p.records = append(p.records, newRecord(UpgradeKey, "note", "Jobs that are older than this object take no priority from a cluster's PriorityClass. Leave it."))
	}
	return p
}

func newRecord(key client.ObjectKey, name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: map[string]string{name: value}}
}
