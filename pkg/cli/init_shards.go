package cli

import (
	"context"
	"errors"
	"sync"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// tryAsHub tries a credential wherever the hub will use it. A shard that refuses it is only a warning, since
// the hub can serve the others.
func (t terminal) tryAsHub(ctx context.Context, ws *workspace, hub credential, cluster *clientcmdapi.Cluster, options shardroute.Options) error {
	if _, err := t.try(ctx, hub, cluster); errors.Is(err, errUntried) {
		t.warn("%v. If the hub cannot reach it either, its log says so.", err)
	} else if err != nil {
		return err
	}

	config, err := clientcmd.NewDefaultClientConfig(hub.kubeconfig(cluster), nil).ClientConfig()
	if err != nil {
		return err
	}
	options.PublishedCA = shardroute.PublishedIn(ws)
	if config, err = shardroute.Config(config, options); err != nil {
		return err
	}
	endpoints := ws.findEndpoints(ctx, hub.cluster)
	if len(endpoints) == 0 {
		t.note("You cannot list kcp's shards, so the credential was not tried on them. Once the hub runs, '%s doctor' shows whether they accept it.", plugin)
	}

	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	errs := make([]error, len(endpoints))
	var tries sync.WaitGroup
	for i, endpoint := range endpoints {
		tries.Go(func() { _, errs[i] = kcp.ListBindingsAt(ctx, config, endpoint) })
	}
	tries.Wait()
	for i, endpoint := range endpoints {
		t.reportShardTry(endpoint, errs[i])
	}
	return nil
}

func (t terminal) reportShardTry(endpoint string, err error) {
	if err == nil {
		return
	}
	switch diagnosis := shardroute.Diagnose(endpoint, err); diagnosis.Reason {
	case shardroute.NotServing:
		// It has taken the credential. The export does not exist until the hub has run.
	case shardroute.Unreachable:
		t.note("The shard at %s cannot be tried from here: %s %s", shardroute.Address(endpoint), asSentence(diagnosis.Cause), diagnosis.Remedy)
	default:
		t.warn("the hub will not see the workspaces on the shard at %s: %s %s", shardroute.Address(endpoint), asSentence(diagnosis.Cause), diagnosis.Remedy)
	}
}

// findEndpoints returns where the shards serve the export, or will, as far as the user may know.
func (w *workspace) findEndpoints(ctx context.Context, compute logicalcluster.Name) []string {
	var shards corev1alpha1.ShardList
	root, err := w.other(logicalcluster.NewPath(rootWorkspace))
	if err == nil {
		err = root.List(ctx, &shards)
	}
	if err != nil {
		// Only an admin of the root workspace may list them.
		listed, _ := kcp.Endpoints(ctx, w)
		return sets.List(listed)
	}
	var endpoints []string
	for _, shard := range shards.Items {
		endpoints = append(endpoints, kcp.EndpointOn(&shard, compute.String()))
	}
	return endpoints
}
