package relay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

const (
	// MaxFleetJobs is the most that one answer has.
	MaxFleetJobs = 10_000
	// maxListedResources keeps a job that names thousands from flooding the list.
	maxListedResources = 32
)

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

	bytes int
}

// Add takes the job with the next ID, and reports whether the page has room for another. Tenants decide how large jobs
// are, so the page also ends well before the most that a client reads.
func (p *FleetPage) Add(id string, job FleetJob) (hasRoom bool, err error) {
	if len(job.Requests) > maxListedResources {
		// The shortest names are cpu, memory and those of real devices.
		names := slices.SortedFunc(maps.Keys(job.Requests), func(a, b corev1.ResourceName) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
		job.Requests = quota.Mask(job.Requests, names[:maxListedResources])
	}
	encoded, err := json.Marshal(job)
	p.Items = append(p.Items, job)
	p.bytes += len(encoded)
	if len(p.Items) >= MaxFleetJobs || p.bytes >= maxAnswer/2 {
		p.Next = id
	}
	return p.Next == "", err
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
	// Position and ExpectedStart are as in an Explanation.
	Position      int32                   `json:"position,omitempty"`
	ExpectedStart *workload.ExpectedStart `json:"expectedStart,omitempty"`
	// Succeeded and Completions count a Job's pods, or a JobSet's Jobs, from its first placement until it has succeeded.
	Succeeded   int64 `json:"succeeded,omitempty"`
	Completions int64 `json:"completions,omitempty"`
	// Run is set while it is meant to have pods.
	Run *workload.RunReference `json:"run,omitempty"`
	// Deleted is true for a job that is gone from its workspace, and may still have pods.
	Deleted bool `json:"deleted,omitempty"`
}
