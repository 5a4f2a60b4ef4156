package kcp

import (
	"context"
	"encoding/json"
	"fmt"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// ListBindings reads the export's APIBindings live, in every workspace of every shard in the slice.
func ListBindings(ctx context.Context, config *rest.Config, slice *apisv1alpha1.APIExportEndpointSlice) ([]apisv1alpha1.APIBinding, error) {
	var bindings []apisv1alpha1.APIBinding
	for _, endpoint := range slice.Status.APIExportEndpoints {
		config := rest.CopyConfig(config)
		config.Host = endpoint.URL + logicalcluster.Wildcard.RequestPath()
		onShard, err := listShardBindings(ctx, config)
		if err != nil {
			return nil, fmt.Errorf("listing APIBindings through the export: %w", err)
		}
		bindings = append(bindings, onShard...)
	}
	return bindings, nil
}

func listShardBindings(ctx context.Context, config *rest.Config) ([]apisv1alpha1.APIBinding, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(bindingResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	data, err := list.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var typed apisv1alpha1.APIBindingList
	err = json.Unmarshal(data, &typed)
	return typed.Items, err
}
