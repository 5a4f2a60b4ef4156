package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

type usageOptions struct {
	scope     historyScope
	by        []string
	noHeaders bool
	format    *reportFormat
}

func newUsageCommand(env *environment) *cobra.Command {
	var options usageOptions
	command := &cobra.Command{
		Use:   "usage",
		Short: "Add up the GPU-hours, core-hours and the like that jobs have held",
		Long: `Add up the GPU-hours, core-hours and the like that jobs have held.

A run counts from its start until its pods are gone, with the quota that it held, used
or not. BORROWED is the part beyond its queue's nominal quota. LOST is what runs held
that were then preempted. The period is widened to whole hours or, beyond the last
eight days, to whole days in UTC.

In the compute workspace it takes in every workspace. In any other it takes in the namespace.`,
		Example: `  # See what each team used last week
  kubectl kcp workload usage --since 7d --by workspace

  # Write a month's bill for a spreadsheet
  kubectl kcp workload usage --since 2030-01-01 --until 2030-02-01 --by workspace,flavor -o csv`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) (err error) {
			var query history.UsageQuery
			for _, by := range options.by {
				query.By = append(query.By, history.Dimension(strings.ToLower(strings.TrimSpace(by))))
			}
			if query.Period, err = options.scope.period(time.Now()); err != nil {
				return err
			}
			if err := query.Validate(); err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return env.showUsage(ctx, ws, query, options) })
		},
	}
	flags := command.Flags()
	options.scope.addFlags(flags, "7d")
	flags.StringSliceVar(&options.by, "by", []string{string(history.ByQueue)}, "Any of queue, workspace, namespace, user, cluster and flavor")
	flags.BoolVar(&options.noHeaders, "no-headers", false, "Leave out the table's header")
	options.format = addReportFormat(command, reportJSON, reportYAML, reportCSV)
	return command
}

func (e *environment) showUsage(ctx context.Context, ws *workspace, query history.UsageQuery, options usageOptions) error {
	plan, err := e.planInquiry(ctx, ws, options.scope)
	if err != nil {
		return err
	}
	query.Filter = plan.filter
	answers, err := inquire[history.UsageQuery, history.Usage](ctx, e.terminal, ws, plan, relay.Usage, query)
	if err != nil {
		return err
	}
	usage := accounts.MergeUsage(answers)
	report := accounts.NewUsage(usage, query.By, plan.namesFor(ctx, ws, accounts.UsingWorkspaces(usage, query.By)).of)
	if options.format.forPrograms() {
		return encodeReport(e.Out, options.format, report)
	}

	e.note("From %s to %s.", accounts.Time(report.Since), accounts.Time(report.Until))
	if report.Began.After(query.Since) {
		e.note("The history begins at %s, so earlier runs may be missing.", accounts.Time(report.Began))
	}
	e.warnOfGaps(report.Gaps)
	rows := report.Rows(options.format.name == reportCSV)
	if options.noHeaders {
		rows = rows[1:]
	}
	switch {
	case options.format.name == reportCSV:
		return accounts.WriteCSV(e.Out, rows)
	case len(report.Items) == 0:
		e.note("No job has held a resource in that time.")
		return nil
	}
	return printRows(e.Out, rows)
}
