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
	scope            historyScope
	by               []string
	waits, noHeaders bool
	format           *reportFormat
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

With --waits it adds up how long jobs waited instead: from each one's submission until its
first start, for the jobs that had that start in the period.

In the compute workspace it takes in every workspace. In any other it takes in the namespace.`,
		Example: `  # See what each team used last week
  kubectl kcp workload usage --since 7d --by workspace

  # Write a month's bill for a spreadsheet
  kubectl kcp workload usage --since 2030-01-01 --until 2030-02-01 --by workspace,flavor -o csv

  # See whose jobs wait longest
  kubectl kcp workload usage --waits --by workspace`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) (err error) {
			var query history.UsageQuery
			for _, by := range options.by {
				query.By = append(query.By, history.Dimension(strings.ToLower(strings.TrimSpace(by))))
			}
			if query.Period, err = options.scope.period(time.Now()); err != nil {
				return err
			}
			validate, show := query.Validate, env.showUsage
			if options.waits {
				validate, show = history.WaitsQuery{UsageQuery: query}.Validate, env.showWaits
			}
			if err := validate(); err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return show(ctx, ws, query, options) })
		},
	}
	flags := command.Flags()
	options.scope.addFlags(flags, "7d")
	flags.StringSliceVar(&options.by, "by", []string{string(history.ByQueue)}, "Any of queue, workspace, namespace, user, cluster and flavor")
	flags.BoolVar(&options.waits, "waits", false, "Add up waiting time, and not resources")
	flags.BoolVar(&options.noHeaders, "no-headers", false, "Leave out the table's header")
	options.format = addReportFormat(command, reportJSON, reportYAML, reportCSV)
	return command
}

func (e *environment) readUsage(ctx context.Context, ws *workspace, scope historyScope, query history.UsageQuery) (report accounts.Usage, err error) {
	plan, err := e.planInquiry(ctx, ws, scope)
	if err != nil {
		return report, err
	}
	query.Filter = plan.filter
	answers, err := inquire[history.UsageQuery, history.Usage](ctx, e.terminal, ws, plan, relay.Usage, query)
	if err != nil {
		return report, err
	}
	usage := accounts.MergeUsage(answers)
	return accounts.NewUsage(usage, query.By, plan.namesFor(ctx, ws, accounts.UsingWorkspaces(usage, query.By)).of), nil
}

func (e *environment) readWaits(ctx context.Context, ws *workspace, scope historyScope, query history.UsageQuery) (report accounts.Waits, err error) {
	plan, err := e.planInquiry(ctx, ws, scope)
	if err != nil {
		return report, err
	}
	query.Filter = plan.filter
	answers, err := inquire[history.UsageQuery, history.Waits](ctx, e.terminal, ws, plan, relay.Waits, query)
	if err != nil {
		return report, err
	}
	waits := accounts.MergeWaits(answers)
	return accounts.NewWaits(waits, query.By, plan.namesFor(ctx, ws, accounts.WaitingWorkspaces(waits, query.By)).of), nil
}

func (e *environment) showUsage(ctx context.Context, ws *workspace, query history.UsageQuery, options usageOptions) error {
	report, err := e.readUsage(ctx, ws, options.scope, query)
	if err != nil {
		return err
	}
	if options.format.forPrograms() {
		return encodeReport(e.Out, options.format, report)
	}
	e.describePeriod(query.Period, report.Period, report.Coverage)
	return e.printSums(report.Rows, options, "No job has held a resource in that time.")
}

func (e *environment) showWaits(ctx context.Context, ws *workspace, query history.UsageQuery, options usageOptions) error {
	report, err := e.readWaits(ctx, ws, options.scope, query)
	if err != nil {
		return err
	}
	if options.format.forPrograms() {
		return encodeReport(e.Out, options.format, report)
	}
	e.describePeriod(query.Period, report.Period, report.Coverage)
	return e.printSums(report.Rows, options, "No job has had its first start in that time.")
}

func (t terminal) describePeriod(asked, answered history.Period, coverage history.Coverage) {
	t.note("From %s to %s.", accounts.Time(answered.Since), accounts.Time(answered.Until))
	if coverage.Began.After(asked.Since) {
		t.note("The history begins at %s, so earlier runs may be missing.", accounts.Time(coverage.Began))
	}
	t.warnOfGaps(coverage.Gaps)
}

func (t terminal) printSums(table func(isForSpreadsheet bool) [][]string, options usageOptions, ifEmpty string) error {
	rows := table(options.format.name == reportCSV)
	isEmpty := len(rows) == 1
	if options.noHeaders {
		rows = rows[1:]
	}
	switch {
	case options.format.name == reportCSV:
		return accounts.WriteCSV(t.Out, rows)
	case isEmpty:
		t.note("%s", ifEmpty)
		return nil
	}
	return printRows(t.Out, rows)
}
