package kcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/jobferry/jobferry/internal/protocol"
)

// ListBindings reads the export's APIBindings live, in every workspace of every shard in the slice.
func ListBindings(ctx context.Context, config *rest.Config, slice *apisv1alpha1.APIExportEndpointSlice) ([]apisv1alpha1.APIBinding, error) {
	var bindings []apisv1alpha1.APIBinding
	for _, endpoint := range slice.Status.APIExportEndpoints {
		onShard, err := ListBindingsAt(ctx, config, endpoint.URL)
		if err != nil {
			return nil, fmt.Errorf("listing APIBindings through the export: %w", err)
		}
		bindings = append(bindings, onShard...)
	}
	return bindings, nil
}

// EndpointOn returns the URL at which a shard serves the export of a compute workspace, once there is one.
func EndpointOn(shard *corev1alpha1.Shard, compute string) string {
	base := strings.TrimSuffix(cmp.Or(shard.Spec.VirtualWorkspaceURL, shard.Spec.BaseURL), "/")
	return base + "/services/apiexport/" + compute + "/" + protocol.Export
}

// ListBindingsAt reads the export's APIBindings live, in every workspace of the shard with this endpoint.
func ListBindingsAt(ctx context.Context, config *rest.Config, endpoint string) ([]apisv1alpha1.APIBinding, error) {
	config = rest.CopyConfig(config)
	config.Host = endpoint + logicalcluster.Wildcard.RequestPath()
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(bindingResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var typed apisv1alpha1.APIBindingList
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &typed)
	return typed.Items, err
}
