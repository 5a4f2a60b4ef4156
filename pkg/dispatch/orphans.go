package dispatch

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/pkg/kcp"
)

// collectorsTurn is how long kcp's garbage collector has to remove a deleted job's Workloads.
const collectorsTurn = 10 * time.Second

// reconcileOrphans deletes the Workloads of a job that is gone. That is the garbage collector's work,
// but on kcp v0.26 it can leave hundreds behind when many jobs are deleted at once.
func (d *dispatcher) reconcileOrphans(ctx context.Context, key jobKey) error {
	orphans := d.workloadsOf(key)
	if len(orphans) == 0 || d.tenants.Metadata(key.kind.Resource(), key.Key) != nil {
		return nil
	}
	if _, err := d.tenants.Read(ctx, key.kind.Resource(), key.Key); !apierrors.IsNotFound(err) {
		return err
	}
	for _, w := range orphans {
		// One that has changed may have been given to another owner, or to none.
		if err := d.tenants.Delete(ctx, workloadResource, key.Sibling(w.Name), metav1.Preconditions{UID: &w.UID, ResourceVersion: &w.ResourceVersion}); err != nil {
			return fmt.Errorf("deleting Workload %s: %w", w.Name, err)
		}
	}
	return nil
}

// findOrphans looks at the Workloads whose jobs may have gone while no hub led.
func (d *dispatcher) findOrphans() {
	for _, name := range d.tenants.Keys(workloadResource, kcp.Key{}) {
		if key, owned := ownerOf(name, d.tenants.Metadata(workloadResource, name)); owned && d.tenants.Metadata(key.kind.Resource(), key.Key) == nil {
			d.orphans.AddAfter(key, collectorsTurn)
		}
	}
}
