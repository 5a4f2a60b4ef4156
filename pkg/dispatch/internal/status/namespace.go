package status

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/pins"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// Namespaces shows on each tenant's namespace the target that it is pinned to.
type Namespaces struct {
	Queue *controller.Queue[kcp.Key]
	Pins  interface {
		Of(r *controller.Reader, namespace kcp.Key) pins.Pin
	}
	Tenants *tenant.Cache
	Writer  tenant.Writer

	readers controller.Readers[kcp.Key]
}

// Reconcile writes one namespace's annotation.
func (c *Namespaces) Reconcile(ctx context.Context, key kcp.Key) error {
	r := c.readers.Begin(key, c.Queue)
	namespace := c.Tenants.Metadata(r, tenant.AnyChange, tenant.Namespaces, key)
	if namespace == nil || namespace.DeletionTimestamp != nil {
		c.readers.Forget(key)
		return nil
	}
	wanted := map[string]string{workload.TargetAnnotation: c.Pins.Of(r, key).Target.Name}
	patch := tenant.Patch{Annotations: tenant.AnnotationChanges(namespace.Annotations, wanted)}
	return client.IgnoreNotFound(c.Writer.Merge(ctx, tenant.Namespaces, key, namespace.UID, patch))
}
