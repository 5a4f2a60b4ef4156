package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
)

func newDrainCommand(env *environment) *cobra.Command {
	var force, leavePinned, dryRun bool
	var when string
	command := &cobra.Command{
		Use:   "drain NAME",
		Short: "Stop a cluster's jobs and queue them again",
		Long: `Cordon a cluster, stop each of its jobs, and wait until their pods are gone. The jobs queue again.

Namespaces that are pinned to the cluster are listed and stay there, with their data. Their jobs
wait until the cluster is uncordoned. If their other objects have pods, drain counts them and fails.

With --at it returns at once. Until then the cluster takes only the jobs whose
max-exec-time-seconds ends in time, and then it is drained. uncordon calls that off.`,
		Example: `  # Empty east before maintenance
  kubectl kcp workload drain east

  # See which jobs a drain in six hours would stop, and then plan it
  kubectl kcp workload drain east --at 6h --dry-run
  kubectl kcp workload drain east --at 6h

  # East is gone for good: run its jobs elsewhere without waiting for it
  kubectl kcp workload drain east --force`,
		Args: arguments("NAME, the name of a SyncTarget"),
		RunE: func(command *cobra.Command, args []string) error {
			at, isLater := time.Now(), command.Flags().Changed("at")
			if isLater {
				var err error
				if at, err = parseDrainTime(when, at); err != nil {
					return err
				}
			}
			switch {
			case dryRun:
				return env.previewDrain(command.Context(), args[0], at)
			case isLater:
				return env.scheduleDrain(command.Context(), args[0], at)
			default:
				return env.drain(command.Context(), args[0], force, leavePinned)
			}
		},
	}
	command.Flags().StringVar(&when, "at", "", "Drain later: at a time such as 2030-01-31T06:00:00Z, or after a duration such as 6h")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "Only list the jobs, and what the drain would do to each")
	command.Flags().BoolVar(&force, "force", false, "Declare the cluster dead. If it is alive after all, its jobs run twice until its syncer connects again")
	command.Flags().BoolVar(&leavePinned, "leave-pinned", false, "Succeed although objects of pinned namespaces still have pods on the cluster")
	command.MarkFlagsMutuallyExclusive("at", "force")
	return command
}

func (e *environment) drain(ctx context.Context, name string, force, leavePinned bool) error {
	err := e.editTarget(ctx, name, "cordoned", func(spec *workload.SyncTargetSpec) {
		spec.Unschedulable, spec.Dead = true, spec.Dead || force
		if now := metav1.Now(); spec.EvictAfter == nil || now.Before(spec.EvictAfter) {
			spec.EvictAfter = &now
		}
	})
	if err != nil {
		return err
	}
	return e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) error {
		return e.awaitDrained(ctx, ws, name, leavePinned)
	})
}

func (e *environment) awaitDrained(ctx context.Context, ws *workspace, name string, leavePinned bool) error {
	var target workload.SyncTarget
	pinned := sets.New[tenantNamespace]()
	err := e.waitFor(ctx, func() (string, error) {
		target = workload.SyncTarget{}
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
			if !kinds.Registry(kinds.All()).IsJob(&a) {
				pinned.Insert(tenantNamespace{source.Workspace, source.Namespace})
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
	var clusters []string
	for namespace := range pinned {
		clusters = append(clusters, namespace.workspace)
	}
	lines, pods := describePinned(&target, pinned, ws.namesOf(ctx, clusters...))
	for _, line := range lines {
		e.result("%s", line)
	}
	// What a dead cluster last reported says nothing.
	if pods > 0 && !leavePinned && !target.Spec.Dead {
		return fmt.Errorf("the jobs have stopped, but pinned namespaces still have %s on %s. Have their owners delete or scale down those objects, or pass --leave-pinned", counted(pods, "pod"), name)
	}
	e.result("synctarget.%s/%s drained", workload.GroupVersion.Group, name)
	return nil
}

type tenantNamespace struct{ workspace, name string }

// describePinned returns a line for each namespace, and how many pods they have in all.
func describePinned(target *workload.SyncTarget, pinned sets.Set[tenantNamespace], names workspaceNames) (lines []string, total int) {
	pods := map[tenantNamespace]int{}
	for _, reported := range target.Status.OtherPods {
		pods[tenantNamespace{reported.Workspace, reported.Namespace}] = int(reported.Count)
	}
	for namespace := range pinned {
		line := fmt.Sprintf("namespace %s of workspace %s stays pinned to %s, with its objects and data", namespace.name, names.of(namespace.workspace), target.Name)
		if pods[namespace] > 0 {
			line += ", and " + counted(pods[namespace], "pod")
		}
		lines = append(lines, line)
		total += pods[namespace]
	}
	slices.Sort(lines)
	return lines, total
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
		Long:  "Let a cluster take jobs again. This undoes cordon and drain, also with --force or --at.",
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
