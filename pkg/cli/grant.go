package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
)

// grantEdit returns a queue's grants after a change for one logical cluster, or for
// workload.AllWorkspaces.
type grantEdit func(granted []string, cluster string) ([]string, error)

func newGrantCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "grant QUEUE (WORKSPACE | --all)",
		Short: "Let a workspace use a ClusterQueue",
		Long: `Let a workspace use a ClusterQueue, which is closed until granted.

WORKSPACE is a path or a logical cluster name. The grant is recorded by logical
cluster name, so it does not pass to a new workspace at the same path.`,
		Example: `  # Let root:team-a use the ClusterQueue team-a
  kubectl kcp workload grant team-a root:team-a

  # The same, for a provider who cannot read the Workspace
  kubectl kcp workload grant team-a 2v8zq1d0r7c4k9xm

  # Open a queue to every workspace that has bound this one
  kubectl kcp workload grant shared --all`,
	}
	env.runGrantEdit(command, "Grant the queue to every workspace, present and future", grant)
	return command
}

func newRevokeCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke QUEUE (WORKSPACE | --all)",
		Short: "Stop admitting a workspace's jobs to a ClusterQueue",
		Example: `  # Close the ClusterQueue team-a to root:team-b
  kubectl kcp workload revoke team-a root:team-b

  # Close it to every workspace
  kubectl kcp workload revoke team-a --all`,
	}
	env.runGrantEdit(command, "Remove every grant of the queue", revoke)
	return command
}

func grant(granted []string, cluster string) ([]string, error) {
	return append(granted, cluster), nil
}

func revoke(granted []string, cluster string) ([]string, error) {
	if cluster == workload.AllWorkspaces {
		return nil, nil
	}
	if slices.Contains(granted, workload.AllWorkspaces) {
		return nil, errors.New("the queue is granted to all workspaces, so one cannot be left out: revoke with --all, then grant it to the others")
	}
	return slices.DeleteFunc(granted, func(other string) bool { return other == cluster }), nil
}

// runGrantEdit gives a command the arguments and the behaviour that grant and revoke share.
func (e *environment) runGrantEdit(command *cobra.Command, allUsage string, edit grantEdit) {
	all := command.Flags().Bool("all", false, allUsage)
	command.Args = func(command *cobra.Command, args []string) error {
		const queue = "QUEUE, the name of a ClusterQueue"
		if *all {
			return arguments(queue)(command, args)
		}
		return arguments(queue, "WORKSPACE, such as root:team-a, or --all")(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		path := logicalcluster.NewPath(workload.AllWorkspaces)
		if !*all {
			if path, err = parseWorkspace(args[1]); err != nil {
				return err
			}
		}
		return e.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			return e.editGrants(ctx, ws, args[0], path, edit)
		})
	}
}

func (t terminal) editGrants(ctx context.Context, ws *workspace, name string, path logicalcluster.Path, edit grantEdit) error {
	cluster, err := ws.resolve(ctx, path)
	if err != nil {
		return err
	}
	queue := &kueue.ClusterQueue{}
	outcome := "configured"
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := ws.Get(ctx, client.ObjectKey{Name: name}, queue); err != nil {
			return err
		}
		before := queue.DeepCopy()
		granted, err := edit(policy.Granted(queue), cluster.String())
		if err != nil {
			return err
		}
		if policy.SetGranted(queue, granted); slices.Equal(policy.Granted(before), policy.Granted(queue)) {
			outcome = "unchanged"
			return nil
		}
		return ws.Patch(ctx, queue, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil {
		return ws.explainMissing(err, "ClusterQueue", name)
	}

	if path != cluster.Path() {
		t.note("%s is the logical cluster %s.", path, cluster)
	}
	t.result("clusterqueue.%s/%s %s: granted to %s", kueue.SchemeGroupVersion.Group, name, outcome, describeGrants(policy.Granted(queue)))
	return nil
}

func describeGrants(granted []string) string {
	switch {
	case len(granted) == 0:
		return "no workspace"
	case slices.Contains(granted, workload.AllWorkspaces):
		return "all workspaces"
	}
	return strings.Join(granted, ", ")
}

func newQueueingCommand(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:   "queueing [on|off]",
		Short: "Show or choose whether jobs that name no queue must wait for quota",
		Long: `Show or choose whether jobs that name no queue must wait for quota.

The first ClusterQueue turns queueing on, unless this command has turned it off.
Deleting the last one does not turn it off. A job that names a queue always
waits for it.`,
		Example: `  # Let jobs that name no queue run at once
  kubectl kcp workload queueing off`,
		ValidArgs: []string{"on", "off"},
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if args[0] != "on" && args[0] != "off" {
				return usageError(command, fmt.Errorf("queueing is on or off, not %q", args[0]))
			}
			return arguments("on or off")(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				if err := ws.requireCompute(); err != nil {
					return err
				}
				if len(args) == 0 {
					return env.showQueueing(ctx, ws)
				}
				if err := ws.apply(ctx, manifests.HubNamespace(), queueingConfigMap(args[0] == "on")); err != nil {
					return err
				}
				env.result("Queueing is %s.", args[0])
				return nil
			})
		},
	}
}

func queueingConfigMap(on bool) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap},
		Data:       map[string]string{protocol.QueueingKey: strconv.FormatBool(on)},
	}
}

func (t terminal) showQueueing(ctx context.Context, ws *workspace) error {
	var setting corev1.ConfigMap
	err := ws.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap}, &setting)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return err
	case err != nil:
		t.result("Queueing is off until the hub sees a ClusterQueue.")
	case setting.Data[protocol.QueueingKey] == "true":
		t.result("Queueing is on.")
	default:
		t.result("Queueing is off.")
	}
	return nil
}
