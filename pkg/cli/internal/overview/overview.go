// Package overview sums up a compute workspace's clusters and queues, for the status command.
package overview

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/capacity"
)

// Report is what status prints. Scripts read its JSON, so fields are only ever added.
type Report struct {
	Clusters []Cluster `json:"clusters"`
	Queues   []Queue   `json:"queues"`
}

// Cluster sums up a SyncTarget.
type Cluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	Ready  bool              `json:"ready"`
	// Restrictions say what else keeps jobs away: Unpermitted, and one of Cordoned, Draining, Dead
	// and Removing.
	Restrictions []string                  `json:"restrictions,omitempty"`
	Message      string                    `json:"message,omitempty"`
	Version      string                    `json:"version,omitempty"`
	Nodes        int64                     `json:"nodes"`
	Resources    []Room                    `json:"resources,omitempty"`
	APIs         []workload.SyncedResource `json:"apis,omitempty"`
}

// Room is how much of a resource a cluster's ready, schedulable nodes have.
type Room struct {
	Name        corev1.ResourceName `json:"name"`
	Free        resource.Quantity   `json:"free"`
	Allocatable resource.Quantity   `json:"allocatable"`
}

// Queue sums up a ClusterQueue.
type Queue struct {
	Name   string `json:"name"`
	Cohort string `json:"cohort,omitempty"`
	// State is Active, or the reason why the queue admits nothing.
	State     string  `json:"state"`
	Message   string  `json:"message,omitempty"`
	Pending   int32   `json:"pending"`
	Admitted  int32   `json:"admitted"`
	Resources []Usage `json:"resources,omitempty"`
}

// Usage is how much of a resource in one flavor a queue's jobs hold.
type Usage struct {
	Flavor       string              `json:"flavor"`
	Name         corev1.ResourceName `json:"name"`
	Used         resource.Quantity   `json:"used"`
	Borrowed     resource.Quantity   `json:"borrowed"`
	NominalQuota resource.Quantity   `json:"nominalQuota"`
}

// New keeps the order of its arguments.
func New(targets []workload.SyncTarget, queues []kueue.ClusterQueue, now time.Time) Report {
	report := Report{Clusters: []Cluster{}, Queues: []Queue{}}
	for i := range targets {
		report.Clusters = append(report.Clusters, newCluster(&targets[i], now))
	}
	for i := range queues {
		report.Queues = append(report.Queues, newQueue(&queues[i]))
	}
	return report
}

func newCluster(target *workload.SyncTarget, now time.Time) Cluster {
	cluster := Cluster{
		Name:    target.Name,
		Labels:  target.Labels,
		Ready:   meta.IsStatusConditionTrue(target.Status.Conditions, workload.SyncTargetReady),
		Version: target.Status.KubernetesVersion,
		APIs:    target.Status.SyncedResources,
	}
	if failed := firstFalse(target.Status.Conditions, workload.SyncTargetReady, workload.SyncTargetPermitted); failed != nil {
		cluster.Message = failed.Message
	}
	if meta.IsStatusConditionFalse(target.Status.Conditions, workload.SyncTargetPermitted) {
		cluster.Restrictions = append(cluster.Restrictions, "Unpermitted")
	}
	if restriction := providerRestriction(target, now); restriction != "" {
		cluster.Restrictions = append(cluster.Restrictions, restriction)
	}
	totals := capacity.Sum(target.Status.Capacity)
	cluster.Nodes, cluster.Resources = totals.Nodes, roomsOf(totals)
	return cluster
}

func providerRestriction(target *workload.SyncTarget, now time.Time) string {
	switch spec := target.Spec; {
	case target.DeletionTimestamp != nil:
		return "Removing"
	case spec.Dead:
		return "Dead"
	case spec.EvictAfter != nil && !now.Before(spec.EvictAfter.Time):
		return "Draining"
	case spec.Unschedulable:
		return "Cordoned"
	}
	return ""
}

func roomsOf(totals capacity.Totals) (rooms []Room) {
	for _, name := range slices.Sorted(maps.Keys(totals.Allocatable)) {
		if total := totals.Allocatable[name]; !total.IsZero() {
			rooms = append(rooms, Room{Name: name, Free: totals.Free[name], Allocatable: total})
		}
	}
	return rooms
}

func newQueue(clusterQueue *kueue.ClusterQueue) Queue {
	status := clusterQueue.Status
	queue := Queue{
		Name: clusterQueue.Name, Cohort: string(clusterQueue.Spec.CohortName), State: "Unknown",
		Pending: status.PendingWorkloads, Admitted: status.AdmittedWorkloads,
	}
	// Open is the hub's condition for a queue that is active, but that no job may use.
	if failed := firstFalse(status.Conditions, kueue.ClusterQueueActive, "Open"); failed != nil {
		queue.State, queue.Message = failed.Reason, failed.Message
	} else if meta.IsStatusConditionTrue(status.Conditions, kueue.ClusterQueueActive) {
		queue.State = kueue.ClusterQueueActive
	}
	for _, group := range clusterQueue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				held := usageOf(status.FlavorsUsage, flavor.Name, quota.Name)
				queue.Resources = append(queue.Resources, Usage{
					Flavor: string(flavor.Name), Name: quota.Name, Used: held.Total, Borrowed: held.Borrowed, NominalQuota: quota.NominalQuota,
				})
			}
		}
	}
	return queue
}

func usageOf(flavors []kueue.FlavorUsage, flavor kueue.ResourceFlavorReference, name corev1.ResourceName) kueue.ResourceUsage {
	for _, usage := range flavors {
		for _, held := range usage.Resources {
			if usage.Name == flavor && held.Name == name {
				return held
			}
		}
	}
	return kueue.ResourceUsage{}
}

func firstFalse(conditions []metav1.Condition, types ...string) *metav1.Condition {
	for _, conditionType := range types {
		if meta.IsStatusConditionFalse(conditions, conditionType) {
			return meta.FindStatusCondition(conditions, conditionType)
		}
	}
	return nil
}
