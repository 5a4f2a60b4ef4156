package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func newRetireShardCommand(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:   "retire-shard NAME",
		Short: "Declare a shard of kcp gone for good, and remove its workspaces' jobs",
		Long: `Declare a shard of kcp gone for good, and remove its workspaces' jobs.

While a shard does not answer, the jobs of its workspaces keep running and keep their
quota. Retiring it stops them and deletes them from the clusters. A shard that answers
the hub cannot be retired.`,
		Example: `  # Find the shard's name, and retire it
  kubectl get shardendpoints -o wide
  kubectl kcp workload retire-shard beta-kcp-6443-x7k2m`,
		Args: arguments("NAME, the name of a ShardEndpoint"),
		RunE: func(command *cobra.Command, args []string) error {
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.retireShard(ctx, ws, args[0])
			})
		},
	}
}

func (t terminal) retireShard(ctx context.Context, ws *workspace, name string) error {
	shard := &workload.ShardEndpoint{}
	if err := ws.Get(ctx, client.ObjectKey{Name: name}, shard); err != nil {
		return ws.explainMissing(err, "ShardEndpoint", name)
	}
	if shard.Spec.Retired {
		t.result("shardendpoint.%s/%s already retired", workload.GroupVersion.Group, name)
		return nil
	}
	if !meta.IsStatusConditionFalse(shard.Status.Conditions, workload.ShardEndpointReady) {
		return fmt.Errorf("the shard %s answered when the hub last tried it, so the hub learns of deleted workspaces by itself. "+
			"If it has just gone down, check that a hub is running, and try again in half a minute", name)
	}
	before := shard.DeepCopy()
	shard.Spec.Retired = true
	if err := ws.Patch(ctx, shard, client.MergeFrom(before)); err != nil {
		return err
	}
	t.result("shardendpoint.%s/%s retired", workload.GroupVersion.Group, name)
	t.note("The hub now removes the jobs of its %s from the clusters.", counted(int(shard.Status.Workspaces), "workspace"))
	return nil
}
