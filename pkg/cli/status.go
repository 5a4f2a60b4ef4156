package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/cli/internal/overview"
)

func newStatusCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the clusters' readiness and room, and the queues' usage",
		Long: `Show the clusters' readiness and room, and the queues' usage.

A cluster's room is that of its ready, schedulable nodes, whoever's pods use the
rest. A queue's usage is measured against its nominal quota, so one that borrows
is above 100%. On a terminal, usage is also drawn as bars.`,
		Example: `  # Show the fleet and the queues
  kubectl kcp workload status

  # Also show labels, cohorts, every resource, and why something is not ready
  kubectl kcp workload status -o wide`,
		Args: arguments(),
	}
	format := addReportFormat(command, reportJSON, reportYAML, reportWide)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			return env.showStatus(ctx, ws, format)
		})
	}
	return command
}

// readStatus also returns the SyncTargets, in the order of the report's clusters.
func (t terminal) readStatus(ctx context.Context, ws *workspace) (overview.Report, []workload.SyncTarget, error) {
	var targets workload.SyncTargetList
	if err := ws.List(ctx, &targets); err != nil {
		return overview.Report{}, nil, err
	}
	var queues kueue.ClusterQueueList
	if err := ws.List(ctx, &queues); err != nil {
		return overview.Report{}, nil, err
	}
	if leader, err := hubLeader(ctx, ws); err != nil {
		t.warn("cannot tell whether a hub is running: %v", err)
	} else if leader == "" {
		t.warn("no hub is running, so readiness and usage may be out of date. See '%s doctor'.", plugin)
	}
	return overview.New(targets.Items, queues.Items, time.Now()), targets.Items, nil
}

func (t terminal) showStatus(ctx context.Context, ws *workspace, format *reportFormat) error {
	report, _, err := t.readStatus(ctx, ws)
	if err != nil {
		return err
	}
	if format.forPrograms() {
		return encodeReport(t.Out, format, report)
	}
	if err := report.Print(t.Out, overview.Style{Wide: format.name == reportWide, Bars: printers.IsTerminal(t.Out)}); err != nil {
		return err
	}
	if len(report.Clusters) == 0 {
		t.note("No cluster has joined %s. '%s sync' joins one.", ws.path, plugin)
	}
	if len(report.Queues) == 0 {
		t.note("%s has no ClusterQueue.", ws.path)
	}
	return nil
}
