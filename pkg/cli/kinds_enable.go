package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/cli/internal/kindreport"
)

// kindPatience is how long enable waits for the hub and the syncers. Those of an earlier release never answer.
const kindPatience = 45 * time.Second

type enableOptions struct {
	reset bool
	// allowAutoscaling is nil to leave that as it is.
	allowAutoscaling *bool
}

func newEnableKindCommand(env *environment) *cobra.Command {
	var options enableOptions
	var allowAutoscaling bool
	command := &cobra.Command{
		Use:   "enable NAME",
		Short: "Queue the jobs of a kind",
		Long: `Queue the jobs of a kind that this plugin ships, or of a JobKind that was disabled.

It needs no restart. A JobKind that exists keeps its description, unless you pass --reset. Objects
that were synced as other resources stay as they are.`,
		Example: `  # Queue PyTorchJobs
  kubectl kcp workload kinds enable pytorchjobs.kubeflow.org

  # Let Ray clusters autoscale, which gives their head pods the right to edit them
  kubectl kcp workload kinds enable rayclusters.ray.io --allow-autoscaling`,
		Args:      arguments(kindArgument),
		ValidArgs: shippedNames(),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("allow-autoscaling") {
				options.allowAutoscaling = &allowAutoscaling
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.enableKind(ctx, ws, args[0], options)
			})
		},
	}
	command.Flags().BoolVar(&allowAutoscaling, "allow-autoscaling", false, "Accept jobs that autoscale, and charge their maximum. Pass false to take that back")
	command.Flags().BoolVar(&options.reset, "reset", false, "Replace the description with the one that this plugin ships")
	return command
}

func (t terminal) enableKind(ctx context.Context, ws *workspace, typed string, options enableOptions) error {
	if err := ws.requireCompute(); err != nil {
		return err
	}
	declared, err := ws.jobKinds(ctx)
	if err != nil {
		return err
	}
	found, err := findKind(declared, typed)
	if found == nil && err == nil {
		found, err = findShipped(typed)
	}
	if err != nil {
		return err
	}
	kind := &workload.JobKind{ObjectMeta: metav1.ObjectMeta{Name: found.Name}}
	outcome, err := ws.createOrUpdate(ctx, kind, func() error { return options.edit(kind) })
	if err != nil {
		return fmt.Errorf("JobKind %s: %w", kind.Name, err)
	}
	t.result("jobkind.%s/%s %s", workload.GroupVersion.Group, kind.Name, outcome)
	if leader, err := hubLeader(ctx, ws); err == nil && leader == "" {
		t.warn("no hub is running, so nothing is queued yet. See '%s doctor'.", plugin)
		return nil
	}
	return t.awaitKind(ctx, ws, kind.Name)
}

func (o enableOptions) edit(kind *workload.JobKind) error {
	wasAllowed := kind.Spec.Autoscaling != nil && kind.Spec.Autoscaling.Allowed
	if isNew := kind.UID == ""; isNew || o.reset {
		all := shipped.Shipped()
		i := slices.IndexFunc(all, func(other workload.JobKind) bool { return other.Name == kind.Name })
		if i < 0 {
			return errors.New("this plugin ships no description of it to --reset to")
		}
		kind.Spec = all[i].Spec
	}
	kind.Spec.Disabled = false
	switch rule := kind.Spec.Autoscaling; {
	case rule == nil && o.allowAutoscaling != nil && *o.allowAutoscaling:
		return errors.New("its description has no autoscaling to allow: leave out --allow-autoscaling")
	case rule != nil && o.allowAutoscaling != nil:
		rule.Allowed = *o.allowAutoscaling
	case rule != nil:
		rule.Allowed = wasAllowed
	}
	return nil
}

// awaitKind returns once a job of the kind can be submitted, and says what keeps it from each cluster.
func (t terminal) awaitKind(ctx context.Context, ws *workspace, name string) error {
	var report kindreport.Kind
	deadline := time.Now().Add(kindPatience)
	err := t.waitFor(ctx, func() (string, error) {
		var kind workload.JobKind
		var targets workload.SyncTargetList
		if err := errors.Join(ws.Get(ctx, client.ObjectKey{Name: name}, &kind), ws.List(ctx, &targets)); err != nil {
			return "", err
		}
		report = kindreport.Declared(&kind, targets.Items)
		catchingUp := slices.IndexFunc(report.Clusters, func(cluster kindreport.Cluster) bool { return cluster.IsCatchingUp })
		switch {
		case report.State == workload.JobKindInvalid || time.Now().After(deadline):
			return "", nil
		case report.State == kindreport.StatePending || !ws.isReviewed(ctx, &kind):
			return "the hub to take it up", nil
		case catchingUp >= 0:
			return report.Clusters[catchingUp].Name + " to report on it", nil
		default:
			return "", nil
		}
	})
	switch {
	case err != nil:
		return err
	case report.State == workload.JobKindInvalid:
		return fmt.Errorf("JobKind %s cannot be used, and its jobs wait:\n%s", name, report.Message)
	case report.State == kindreport.StatePending:
		t.warn("the hub has not taken it up. After an upgrade, '%s init' gives the hub that right.", plugin)
	}
	for _, cluster := range report.Clusters {
		if cluster.CanRun {
			t.note("%s can run it.", cluster.Name)
		} else {
			t.warn("%s %s.", cluster.Name, cluster.Missing)
		}
	}
	return nil
}

// isReviewed is false while the webhooks are known not to cover a kind.
func (w *workspace) isReviewed(ctx context.Context, kind *workload.JobKind) bool {
	var configuration registrationv1.ValidatingWebhookConfiguration
	if w.Get(ctx, client.ObjectKey{Name: protocol.WebhookConfiguration}, &configuration) != nil || len(configuration.Webhooks) == 0 {
		return true
	}
	return slices.ContainsFunc(configuration.Webhooks[0].Rules, func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, kind.Resource().Group) && slices.Contains(rule.Resources, kind.Resource().Resource)
	})
}

func newDisableKindCommand(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:   "disable NAME",
		Short: "Start no more jobs of a kind",
		Long: `Start no more jobs of a kind. Those that run go on, and the others wait until it is enabled again.

The JobKind stays, with its description.`,
		Example: `  # Hold back all RayJobs
  kubectl kcp workload kinds disable rayjobs.ray.io`,
		Args:              arguments(kindArgument),
		ValidArgsFunction: onlyFirstArgument(env.completeNames(workload.GroupVersion.WithKind("JobKind"))),
		RunE: func(command *cobra.Command, args []string) error {
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.disableKind(ctx, ws, args[0])
			})
		},
	}
}

func (t terminal) disableKind(ctx context.Context, ws *workspace, typed string) error {
	if err := ws.requireCompute(); err != nil {
		return err
	}
	declared, err := ws.jobKinds(ctx)
	if err != nil {
		return err
	}
	kind, err := findKind(declared, typed)
	if err != nil {
		return err
	}
	if kind == nil {
		return fmt.Errorf("%s has no JobKind %q, and Job and JobSet cannot be disabled. '%s kinds' lists those that it has", ws.path, typed, plugin)
	}
	before := kind.DeepCopy()
	kind.Spec.Disabled = true
	if err := ws.Patch(ctx, kind, client.MergeFrom(before)); err != nil {
		return fmt.Errorf("JobKind %s: %w", kind.Name, err)
	}
	t.result("jobkind.%s/%s disabled", workload.GroupVersion.Group, kind.Name)
	return nil
}
