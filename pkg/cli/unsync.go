package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
)

func newUnsyncCommand(env *environment) *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "unsync NAME",
		Short: "Remove a cluster: move its jobs, and delete its SyncTarget and credential",
		Long: `Remove a cluster: move its jobs, and delete its SyncTarget and credential.

Running jobs are stopped and queue again. Finished jobs keep their result and lose their logs.
The command ends by saying how to remove the syncer from the cluster.`,
		Example: `  # Take east out of the fleet
  kubectl kcp workload unsync east

  # East is gone for good: do not wait for it
  kubectl kcp workload unsync east --force`,
		Args: arguments("NAME, the name of a SyncTarget"),
		RunE: func(command *cobra.Command, args []string) error {
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return env.unsync(ctx, ws, args[0], force) })
		},
	}
	command.Flags().BoolVar(&force, "force", false, "Declare the cluster dead. If it is alive after all, its jobs run twice until you clean it")
	return command
}

func (e *environment) unsync(ctx context.Context, ws *workspace, name string, force bool) error {
	target, err := ws.syncTarget(ctx, name)
	if err != nil {
		return err
	}
	if before := target.DeepCopy(); force {
		target.Spec.Dead = true
		if err := ws.Patch(ctx, target, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if err := ws.Delete(ctx, target, client.Preconditions{UID: &target.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := e.waitFor(ctx, func() (string, error) { return ws.removalAwaits(ctx, target) }); err != nil {
		return err
	}
	if err := ws.deleteSyncerRights(ctx, target); err != nil {
		return fmt.Errorf("deleting the syncer's credential: %w", err)
	}

	home := protocol.TargetNamespace(name, target.UID)
	e.result("synctarget.%s/%s deleted", workload.GroupVersion.Group, name)
	e.note("To clean the cluster, remove the syncer:\n\n"+
		"  kubectl --context CLUSTER delete --all-namespaces -l app.kubernetes.io/instance=%s \\\n"+
		"    deployments,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,namespaces\n\n"+
		"Then look at the namespaces that it leaves, which may hold data, and delete them:\n\n"+
		"  kubectl --context CLUSTER get namespaces -l %s=%s\n", home, workload.OwnerLabel, target.UID)
	return nil
}

// deleteSyncerRights does not wait for kcp's garbage collector, since the credential is to be dead when the command
// ends. The bindings go too, because some kcps accept the token of an account that is gone.
func (w *workspace) deleteSyncerRights(ctx context.Context, target *workload.SyncTarget) error {
	for _, object := range manifests.TargetAccess(target) {
		switch object.(type) {
		case *corev1.ServiceAccount, *rbacv1.RoleBinding, *rbacv1.ClusterRoleBinding:
			if err := w.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// removalAwaits says what keeps a deleted SyncTarget, if it is still there.
func (w *workspace) removalAwaits(ctx context.Context, deleted *workload.SyncTarget) (string, error) {
	var target workload.SyncTarget
	err := w.Get(ctx, client.ObjectKeyFromObject(deleted), &target)
	if apierrors.IsNotFound(err) || err == nil && target.UID != deleted.UID {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var assignments workload.AssignmentList
	if err := w.List(ctx, &assignments, client.InNamespace(protocol.TargetNamespace(target.Name, target.UID))); err != nil {
		return "", err
	}
	switch {
	case len(assignments.Items) == 0 || target.Spec.Dead:
		return "the hub to release the SyncTarget", nil
	case !meta.IsStatusConditionTrue(target.Status.Conditions, workload.SyncTargetReady):
		return "the cluster, which is unreachable; if it is gone for good, use --force", nil
	}
	return fmt.Sprintf("the syncer to remove %d jobs and other objects", len(assignments.Items)), nil
}
