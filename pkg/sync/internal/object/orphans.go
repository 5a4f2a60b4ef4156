package object

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jobferry/jobferry/pkg/sync/internal/assignment"
	"github.com/jobferry/jobferry/pkg/sync/internal/cluster"
)

// Orphans deletes the jobs and objects of an Assignment that was removed without the syncer's part.
type Orphans struct {
	Assignments *assignment.Store
	Cluster     interface {
		CachedFor(assignment string) map[schema.GroupVersionResource][]metav1.Object
		Delete(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error
	}
}

// Reconcile takes the name of an Assignment. Its absence from the store deletes nothing: kcp must confirm it.
func (c Orphans) Reconcile(ctx context.Context, name string) error {
	orphans := c.Cluster.CachedFor(name)
	// Only its owner's deletion in the workspace may delete data.
	delete(orphans, cluster.Claims)
	if len(orphans) == 0 || c.Assignments.Get(name) != nil {
		return nil
	}
	if live, err := c.Assignments.Read(ctx, name); err != nil || live != nil {
		return err
	}
	for resource, objects := range orphans {
		for _, object := range objects {
			if err := c.Cluster.Delete(ctx, resource, object); err != nil {
				return err
			}
		}
	}
	return nil
}
