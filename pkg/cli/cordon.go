package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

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
