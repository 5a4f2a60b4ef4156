package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
	"github.com/jobferry/jobferry/pkg/cli/internal/kindreport"
)

const kindArgument = "the name of a kind, such as rayjobs.ray.io"

func newKindsCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "kinds",
		Short: "List the kinds of job, and which clusters can run each",
		Long: `List the kinds of job, which clusters can run each, and what the others lack.

Job and JobSet are built in. Any other kind needs a JobKind. Those that are Available come with
this plugin, and clusters are asked about them once they are enabled.`,
		Example: `  # List the kinds
  kubectl kcp workload kinds

  # Queue RayJobs
  kubectl kcp workload kinds enable rayjobs.ray.io`,
		Args: arguments(),
	}
	format := addReportFormat(command, reportJSON, reportYAML)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			var targets workload.SyncTargetList
			if err := ws.List(ctx, &targets); err != nil {
				return err
			}
			declared, err := ws.jobKinds(ctx)
			if err != nil {
				return err
			}
			report := kindreport.Fleet(declared, shipped.Shipped(), targets.Items)
			if format.forPrograms() {
				return encodeReport(env.Out, format, map[string][]kindreport.Kind{"items": report})
			}
			return env.printKinds(report)
		})
	}
	command.AddCommand(newEnableKindCommand(env), newDisableKindCommand(env), newShowKindCommand(env.terminal), newCheckKindCommand(env.terminal))
	return command
}

// jobKinds returns none if the hub is of a release that has no such API.
func (w *workspace) jobKinds(ctx context.Context) ([]workload.JobKind, error) {
	var list workload.JobKindList
	if err := w.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("listing the JobKinds: %w", err)
	}
	return list.Items, nil
}

func (t terminal) printKinds(report []kindreport.Kind) error {
	rows := [][]string{{"NAME", "KIND", "VERSION", "STATE", "CLUSTERS"}}
	problems := [][]string{{"NAME", "PROBLEM"}}
	for _, kind := range report {
		var able []string
		for line := range strings.Lines(kind.Message) {
			problems = append(problems, []string{kind.Name, line})
		}
		for _, cluster := range kind.Clusters {
			if cluster.CanRun {
				able = append(able, cluster.Name)
			} else {
				problems = append(problems, []string{kind.Name, cluster.Name + " " + cluster.Missing})
			}
		}
		rows = append(rows, []string{kind.Name, kind.Kind, kind.Version, kind.State, strings.Join(able, ",")})
	}
	if err := printRows(t.Out, rows); err != nil || len(problems) == 1 {
		return err
	}
	fmt.Fprintln(t.Out)
	return printRows(t.Out, problems)
}

// findKind takes a whole name, or else a plural or a kind in any case. It returns nil if none of the JobKinds has it.
func findKind(among []workload.JobKind, typed string) (*workload.JobKind, error) {
	found := slices.DeleteFunc(slices.Clone(among), func(kind workload.JobKind) bool {
		resource := kind.Resource()
		names := []string{resource.Resource, strings.ToLower(kind.Spec.Kind)}
		return !jobType{GroupVersionKind: resource.GroupVersion().WithKind(kind.Spec.Kind), names: names}.isNamed(typed)
	})
	switch len(found) {
	case 0:
		return nil, nil
	case 1:
		return &found[0], nil
	default:
		return nil, fmt.Errorf("%q may be %s or %s: give the whole name", typed, found[0].Name, found[1].Name)
	}
}

func shippedNames() []string {
	var names []string
	for _, kind := range shipped.Shipped() {
		names = append(names, kind.Name)
	}
	return names
}

func findShipped(typed string) (*workload.JobKind, error) {
	kind, err := findKind(shipped.Shipped(), typed)
	if kind == nil && err == nil {
		err = fmt.Errorf("%q is not a kind that this plugin ships. Those are %s. For any other, write a JobKind and apply it", typed, strings.Join(shippedNames(), ", "))
	}
	return kind, err
}

func newShowKindCommand(t terminal) *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Print a JobKind that this plugin ships",
		Example: `  # Start the description of another kind from a similar one
  kubectl kcp workload kinds show tfjobs.kubeflow.org > my-kind.yaml`,
		Args:      arguments(kindArgument),
		ValidArgs: shippedNames(),
		RunE: func(_ *cobra.Command, args []string) error {
			kind, err := findShipped(args[0])
			if err != nil {
				return err
			}
			source, err := shipped.Source(kind.Name)
			if err == nil {
				_, err = t.Out.Write(source)
			}
			return err
		},
	}
}
