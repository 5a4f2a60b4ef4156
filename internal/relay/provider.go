package relay

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// MaxFleetJobs is the most that one answer has. With the longest messages that is half of what a client reads.
const MaxFleetJobs = 10_000

// FleetQuery asks for the present jobs of every workspace, in the order of their IDs. Each field is empty for any.
type FleetQuery struct {
	// Workspace is a logical cluster name.
	Workspace string `json:"workspace,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Selector is over the jobs' labels.
	Selector string `json:"selector,omitempty"`
	// After is the Next of the last answer.
	After string `json:"after,omitempty"`
}

// Validate says what is wrong with a query.
func (q FleetQuery) Validate() error {
	if _, err := labels.Parse(q.Selector); err != nil {
		return fmt.Errorf("--selector is not a label selector: %w", err)
	}
	return nil
}

// FleetPage answers a FleetQuery.
type FleetPage struct {
	Items []FleetJob `json:"items"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// FleetJob is a job as the provider sees it.
type FleetJob struct {
	workload.Source
	Submitter string    `json:"submitter"`
	Created   time.Time `json:"creationTimestamp"`
	// Queue is the ClusterQueue.
	Queue      string `json:"queue,omitempty"`
	LocalQueue string `json:"localQueue,omitempty"`
	Priority   int32  `json:"priority"`
	// Requests is what its pods hold now or, if nothing, what they ask for.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Cluster is set while it may have pods, and once it has ended there.
	Cluster string `json:"cluster,omitempty"`
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Run is set while it is meant to have pods.
	Run *workload.RunReference `json:"run,omitempty"`
	// Deleted is true for a job that is gone from its workspace, and may still have pods.
	Deleted bool `json:"deleted,omitempty"`
}
