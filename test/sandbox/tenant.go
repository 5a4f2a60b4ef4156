package sandbox

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// Tenant is a workspace that is bound to a compute workspace.
type Tenant struct {
	*Workspace
	// Owner is a user with the workspace's name, who is its admin and nothing more.
	Owner Access
}

// Onboard binds a workspace to this compute workspace, as a provider and a tenant would with the
// plugin. With a ClusterQueue, it also grants that and creates the LocalQueue default.
func (w *Workspace) Onboard(ctx context.Context, workspace *Workspace, clusterQueue string) (*Tenant, error) {
	s := w.kcp.sandbox
	owner, err := workspace.AddAdmin(ctx, workspace.Name)
	if err != nil {
		return nil, err
	}
	if err := s.plugin(ctx, w.Admin, "share", "--user", workspace.Name); err != nil {
		return nil, err
	}
	bind := []string{"bind", w.Path}
	if clusterQueue != "" {
		if err := s.plugin(ctx, w.Admin, "grant", clusterQueue, workspace.Path); err != nil {
			return nil, err
		}
		bind = append(bind, "--queue", clusterQueue)
	}
	if err := s.plugin(ctx, owner, bind...); err != nil {
		return nil, err
	}
	return &Tenant{Workspace: workspace, Owner: owner}, w.WaitPublished(ctx, workspace)
}

// WaitPublished waits until a bound workspace serves everything that this compute workspace has
// published so far.
func (w *Workspace) WaitPublished(ctx context.Context, bound *Workspace) error {
	return w.kcp.WaitFor(ctx, "serve the APIs of "+w.Path+" in "+bound.Path, func(ctx context.Context) error {
		var negotiated apiresource.NegotiatedAPIResourceList
		if err := w.Admin.Client.List(ctx, &negotiated); err != nil {
			return err
		}
		for _, resource := range negotiated.Items {
			if resource.Status.SchemaName == "" {
				continue
			}
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(resource.Spec.GroupVersionKind())
			if err := bound.Admin.Client.List(ctx, list, client.Limit(1)); err != nil {
				return fmt.Errorf("%s: %w", resource.Name, err)
			}
		}
		return nil
	})
}
