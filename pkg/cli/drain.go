package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func newDrainCommand(env *environment) *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "drain NAME",
		Short: "Stop a cluster's jobs and queue them again",
		Long: `Cordon a cluster, stop each of its jobs, and wait until their pods are gone. The jobs queue again.

Namespaces that are pinned to the cluster are listed and stay there, with their data. Their jobs
wait until the cluster is uncordoned.`,
		Example: `  # Empty east before maintenance
  kubectl kcp workload drain east

  # East is gone for good: run its jobs elsewhere without waiting for it
  kubectl kcp workload drain east --force`,
		Args: arguments("NAME, the name of a SyncTarget"),
		RunE: func(command *cobra.Command, args []string) error {
			err := env.editTarget(command.Context(), args[0], "cordoned", func(spec *workload.SyncTargetSpec) {
				spec.Unschedulable, spec.Dead = true, spec.Dead || force
				if now := metav1.Now(); spec.EvictAfter == nil || now.Before(spec.EvictAfter) {
					spec.EvictAfter = &now
				}
			})
			if err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return env.awaitDrained(ctx, ws, args[0]) })
		},
	}
	command.Flags().BoolVar(&force, "force", false, "Declare the cluster dead. If it is alive after all, its jobs run twice until its syncer connects again")
	return command
}

func (e *environment) awaitDrained(ctx context.Context, ws *workspace, name string) error {
	pinned := sets.New[string]()
	err := e.waitFor(ctx, func() (string, error) {
		var target workload.SyncTarget
		if err := ws.Get(ctx, client.ObjectKey{Name: name}, &target); err != nil {
			return "", err
		}
		var assignments workload.AssignmentList
		if err := ws.List(ctx, &assignments, client.InNamespace(protocol.TargetNamespace(name, target.UID))); err != nil {
			return "", err
		}
		var stopping []string
		for _, a := range assignments.Items {
			source := a.Spec.Source
			if _, isJob := kinds.For(schema.GroupResource{Group: source.Group, Resource: source.Resource}); !isJob {
				pinned.Insert(fmt.Sprintf("namespace %s of workspace %s", source.Namespace, source.Workspace))
			} else if protocol.Holds(&a) {
				stopping = append(stopping, fmt.Sprintf("%s %s/%s", source.Kind, source.Namespace, source.Name))
			}
		}
		if len(stopping) == 0 {
			return "", nil
		}
		waitingFor := fmt.Sprintf("the pods of %d jobs to stop, among them %s", len(stopping), slices.MinFunc(stopping, cmp.Compare))
		if !meta.IsStatusConditionTrue(target.Status.Conditions, workload.SyncTargetReady) && !target.Spec.Dead {
			waitingFor += " (the cluster is unreachable; if it is gone for good, use --force)"
		}
		return waitingFor, nil
	})
	if err != nil {
		return err
	}
	for _, namespace := range sets.List(pinned) {
		e.result("%s stays pinned to %s, with its objects and data", namespace, name)
	}
	e.result("synctarget.%s/%s drained", workload.GroupVersion.Group, name)
	return nil
}

func newCordonCommand(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:   "cordon NAME",
		Short: "Keep new jobs away from a cluster, and leave its running jobs alone",
		Example: `  # Send no more jobs to east
  kubectl kcp workload cordon east`,
		Args: arguments("NAME, the name of a SyncTarget"),
		RunE: func(command *cobra.Command, args []string) error {
			return env.editTarget(command.Context(), args[0], "cordoned", func(spec *workload.SyncTargetSpec) {
				spec.Unschedulable = true
			})
		},
	}
}

func newUncordonCommand(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:   "uncordon NAME",
		Short: "Let a cluster take jobs again",
		Long:  "Let a cluster take jobs again. This undoes cordon, drain and drain --force.",
		Example: `  # Send jobs to east again
  kubectl kcp workload uncordon east`,
		Args: arguments("NAME, the name of a SyncTarget"),
		RunE: func(command *cobra.Command, args []string) error {
			return env.editTarget(command.Context(), args[0], "uncordoned", func(spec *workload.SyncTargetSpec) {
				spec.Unschedulable, spec.EvictAfter, spec.Dead = false, nil, false
			})
		},
	}
}

func (e *environment) editTarget(ctx context.Context, name, outcome string, edit func(*workload.SyncTargetSpec)) error {
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		target, err := ws.syncTarget(ctx, name)
		if err != nil {
			return err
		}
		before := target.DeepCopy()
		edit(&target.Spec)
		if equality.Semantic.DeepEqual(before.Spec, target.Spec) {
			outcome = "already " + outcome
		} else if err := ws.Patch(ctx, target, client.MergeFrom(before)); err != nil {
			return err
		}
		e.result("synctarget.%s/%s %s", workload.GroupVersion.Group, name, outcome)
		return nil
	})
}

func (w *workspace) syncTarget(ctx context.Context, name string) (*workload.SyncTarget, error) {
	target := &workload.SyncTarget{}
	err := w.Get(ctx, client.ObjectKey{Name: name}, target)
	return target, w.explainMissing(err, "SyncTarget", name)
}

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
