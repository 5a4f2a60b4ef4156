package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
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
