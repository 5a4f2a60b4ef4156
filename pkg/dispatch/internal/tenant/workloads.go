package tenant

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// OwnerOf returns the job that controls a Workload, whose metadata may be nil.
func (c *Cache) OwnerOf(key kcp.Key, metadata *metav1.ObjectMeta) (JobKey, bool) {
	if metadata == nil {
		return JobKey{}, false
	}
	owner := metav1.GetControllerOfNoCopy(metadata)
	if owner == nil {
		return JobKey{}, false
	}
	for _, kind := range c.kinds {
		if owner.Kind == kind.Name() && owner.APIVersion == kind.Resource().GroupVersion().String() {
			return JobKey{kind, key.Sibling(owner.Name)}, true
		}
	}
	return JobKey{}, false
}

// Workloads returns the cached Workloads of the jobs that have had a key.
func (c *Cache) Workloads(r *controller.Reader, interest Interest, job JobKey) []*kueue.Workload {
	c.workloads.Subscribe(r, reference{job.Source().Resource, job.Key, interest})
	var workloads []*kueue.Workload
	for _, key := range c.source.Controlled(Workloads, job.Key) {
		metadata := c.source.Metadata(Workloads, key)
		if owner, owned := c.OwnerOf(key, metadata); !owned || owner != job {
			continue
		}
		w := &kueue.Workload{}
		if !c.source.GetInto(Workloads, key, w) {
			// One that the tenant has made unreadable is outdated like any other, and is replaced.
			w = &kueue.Workload{ObjectMeta: *metadata}
		}
		workloads = append(workloads, w)
	}
	return workloads
}
