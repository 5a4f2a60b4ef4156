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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/workspacepath"
)

// grantee is a workspace that the provider has named, or all of them.
type grantee struct {
	// name is a path, a logical cluster name or workload.AllWorkspaces.
	name string
	// cluster is the logical cluster that the name leads to now, and err why that is not known.
	cluster string
	err     error
	paths   policy.Paths
}

// grantEdit returns a queue's grants after a change.
type grantEdit func(granted []string, to grantee) ([]string, error)

func newGrantCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "grant QUEUE (WORKSPACE | --all)",
		Short: "Let a workspace use a ClusterQueue",
		Long: `Let a workspace use a ClusterQueue, which is closed until granted.

WORKSPACE is a path or a logical cluster name. The grant is recorded by logical
cluster name, so it does not pass to a new workspace at the same path. To keep grants
in Git, write paths into the queue's manifest instead; see the command paths.`,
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

// grant writes the logical cluster's name, which a hub of any release understands, unless a path stands for that already.
func grant(granted []string, to grantee) ([]string, error) {
	if to.err != nil || slices.ContainsFunc(granted, func(name string) bool { return to.paths.Cluster(name) == to.cluster }) {
		return granted, to.err
	}
	return append(granted, to.cluster), nil
}

// revoke removes every name of the workspace, and of the one that its path stood for before.
func revoke(granted []string, from grantee) ([]string, error) {
	if from.name == workload.AllWorkspaces {
		return nil, nil
	}
	if slices.Contains(granted, workload.AllWorkspaces) {
		return nil, errors.New("the queue is granted to all workspaces, so one cannot be left out: revoke with --all, then grant it to the others")
	}
	recorded := from.paths.Cluster(from.name)
	kept := slices.DeleteFunc(slices.Clone(granted), func(name string) bool {
		cluster := from.paths.Cluster(name)
		return workspacepath.Trim(name) == from.name || cluster != "" && (cluster == from.cluster || cluster == recorded)
	})
	if len(kept) == len(granted) && from.paths[from.name] == nil {
		return kept, from.err
	}
	return kept, nil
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
			if path, err = workspacepath.Parse(args[1]); err != nil {
				return err
			}
		}
		return e.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			return e.editGrants(ctx, ws, args[0], path, edit)
		})
	}
}

func (t terminal) editGrants(ctx context.Context, ws *workspace, name string, path logicalcluster.Path, edit grantEdit) error {
	paths, err := ws.recordedPaths(ctx)
	if err != nil {
		return err
	}
	cluster, lookupErr := ws.resolve(ctx, path)
	subject := grantee{name: path.String(), cluster: cluster.String(), err: lookupErr, paths: paths}
	queue := &kueue.ClusterQueue{}
	outcome := "configured"
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := ws.Get(ctx, client.ObjectKey{Name: name}, queue); err != nil {
			return err
		}
		before := queue.DeepCopy()
		granted, err := edit(policy.Granted(queue), subject)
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

	if lookupErr == nil && path != cluster.Path() {
		t.note("%s is the logical cluster %s.", path, cluster)
		t.rememberPath(ctx, ws, subject)
	}
	t.result("clusterqueue.%s/%s %s: granted to %s", kueue.SchemeGroupVersion.Group, name, outcome, ws.describeGrants(ctx, policy.Granted(queue)))
	return nil
}

// rememberPath lets the workspace be shown by its path. The grant does not depend on that.
func (t terminal) rememberPath(ctx context.Context, ws *workspace, subject grantee) {
	record := subject.paths[subject.name]
	if record == nil {
		record, _ = ws.record(ctx, subject.name, subject.cluster)
	}
	if record != nil && record.Spec.LogicalCluster != subject.cluster {
		t.warn("%s", policy.ChangeOf(record, subject.cluster, nil))
	}
}

func (w *workspace) describeGrants(ctx context.Context, granted []string) string {
	switch {
	case len(granted) == 0:
		return "no workspace"
	case slices.Contains(granted, workload.AllWorkspaces):
		return "all workspaces"
	}
	names := w.namesOf(ctx, slices.DeleteFunc(slices.Clone(granted), workspacepath.IsPath)...)
	described := sets.New[string]()
	for _, name := range granted {
		described.Insert(names.of(name))
	}
	return strings.Join(sets.List(described), ", ")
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
