package mirror

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// CollectorsTurn is how long kcp's garbage collector has to remove a deleted job's Workloads.
const CollectorsTurn = 10 * time.Second

// Orphans deletes the Workloads of a job that is gone. That is the garbage collector's work,
// but on kcp v0.26 it can leave hundreds behind when many jobs are deleted at once.
type Orphans struct {
	Catalog Catalog
	Tenants *tenant.Cache
	Writer  tenant.Writer
}

// Reconcile looks once, and subscribes to nothing: a job that comes back has its own Workloads looked after.
func (c Orphans) Reconcile(ctx context.Context, key tenant.JobKey) error {
	orphans := c.Tenants.Workloads(nil, tenant.Edits, key)
	if len(orphans) == 0 || c.isCached(key) {
		return nil
	}
	if _, err := c.Tenants.Read(ctx, c.resourceOf(key), key.Key); !apierrors.IsNotFound(err) {
		return err
	}
	for _, w := range orphans {
		// One that has changed may have been given to another owner, or to none.
		unchanged := metav1.Preconditions{UID: &w.UID, ResourceVersion: &w.ResourceVersion}
		if err := c.Writer.Delete(ctx, tenant.Workloads, key.Sibling(w.Name), unchanged); err != nil {
			return fmt.Errorf("deleting Workload %s: %w", w.Name, err)
		}
	}
	return nil
}

// Find returns the jobs that have Workloads, and may have gone while no hub led.
func (c Orphans) Find() []tenant.JobKey {
	var jobs []tenant.JobKey
	for _, name := range c.Tenants.Keys(tenant.Workloads, kcp.Key{}) {
		job, owned := c.Tenants.OwnerOf(name, c.Tenants.Metadata(nil, tenant.Edits, tenant.Workloads, name))
		if owned && !c.isCached(job) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func (c Orphans) isCached(job tenant.JobKey) bool {
	return c.Tenants.Metadata(nil, tenant.Edits, c.resourceOf(job), job.Key) != nil
}

func (c Orphans) resourceOf(job tenant.JobKey) schema.GroupVersionResource {
	return c.Catalog.Get(nil, job.Resource).Kind.Resource()
}
