package relay

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// PauseSwitch says what stops a job for its owner.
type PauseSwitch struct {
	// IsQueued means its Workload's spec.active, since the queue has the job's own field.
	IsQueued bool `json:"queued,omitempty"`
	// Field is that one, as names that are joined by dots.
	Field string `json:"field"`
}

// Quota is what a namespace's jobs may use, and name. Scripts read its JSON, so fields are only ever added.
type Quota struct {
	Queues          []QueueQuota    `json:"queues"`
	Flavors         []Flavor        `json:"flavors"`
	PriorityClasses []PriorityClass `json:"priorityClasses"`
}

// QueueQuota is a ClusterQueue that is granted to the workspace, or that one of the namespace's LocalQueues points to.
type QueueQuota struct {
	ClusterQueue string   `json:"clusterQueue"`
	LocalQueues  []string `json:"localQueues"`
	// Problem says why it admits none of the namespace's jobs.
	Problem string `json:"problem,omitempty"`
	// The rest counts the jobs of every workspace that uses the queue.
	Admitted  int32           `json:"admitted"`
	Pending   int32           `json:"pending"`
	Resources []ResourceQuota `json:"resources"`
}

// ResourceQuota is one resource in one flavor.
type ResourceQuota struct {
	Flavor   string              `json:"flavor"`
	Resource corev1.ResourceName `json:"resource"`
	Nominal  resource.Quantity   `json:"nominal"`
	Used     resource.Quantity   `json:"used"`
	// Borrowed is the part of Used that is beyond Nominal.
	Borrowed resource.Quantity `json:"borrowed"`
	// Free is what is left of Nominal and is not lent out. Borrowable is what the cohort could lend now on top of that.
	Free       resource.Quantity `json:"free"`
	Borrowable resource.Quantity `json:"borrowable"`
}

// Flavor is one of the queues' ResourceFlavors.
type Flavor struct {
	Name string `json:"name"`
	// NodeLabels are those by which a pod's nodeSelector chooses it.
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
}

// PriorityClass is a WorkloadPriorityClass.
type PriorityClass struct {
	Name        string `json:"name"`
	Value       int32  `json:"value"`
	Description string `json:"description,omitempty"`
}
