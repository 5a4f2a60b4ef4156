package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/accounts"
)

type historyOptions struct {
	scope     historyScope
	state     string
	paging    paging
	noHeaders bool
	format    *reportFormat
}

func newHistoryCommand(env *environment) *cobra.Command {
	var options historyOptions
	command := &cobra.Command{
		Use:   "history [KIND/NAME]",
		Short: "List past jobs, or show one job's timeline",
		Long: `List past jobs, or show one job's timeline.

The hub remembers jobs after they are deleted. The list has the latest submission first,
and includes the jobs that still wait or run. A timeline has each wait, admission, start,
preemption and stop with its cause. Every job that has had the name gets one.

In the compute workspace it takes in every workspace. In any other it takes in the
namespace, and names no job outside it.`,
		Example: `  # List what has failed in this namespace since yesterday
  kubectl kcp workload history --state Failed --since 1d

  # See who preempted a job, as the provider
  kubectl kcp workload history job/train --workspace root:team-a`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return arguments(jobArgument)(command, args)
		},
		ValidArgsFunction: onlyFirstArgument(env.completeJobs),
		RunE: func(command *cobra.Command, args []string) error {
			query, err := options.query(args, time.Now())
			if err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return env.showHistory(ctx, ws, query, options) })
		},
	}
	flags := command.Flags()
	options.scope.addFlags(flags, "")
	flags.StringVar(&options.state, "state", "", "Only the jobs in this state: "+strings.Join(history.States(), ", "))
	options.paging.addFlags(flags, 50, fmt.Sprintf("How many jobs a page has, at most %d", history.MaxJobs))
	flags.BoolVar(&options.noHeaders, "no-headers", false, "Leave out the table's header")
	options.format = addReportFormat(command, reportJSON, reportYAML)
	return command
}

func (o *historyOptions) query(args []string, now time.Time) (query history.JobsQuery, err error) {
	if len(args) > 0 {
		name, err := parseJobName(args[0])
		if err != nil {
			return query, err
		}
		query.Name, query.Kind = name.name, name.typeWord()
		o.paging.limit = min(o.paging.limit, history.MaxTimelines)
	}
	if o.state != "" {
		if query.State, err = parseState(o.state, history.States()); err != nil {
			return query, err
		}
	}
	if query.Submitted, err = o.scope.period(now); err != nil {
		return query, err
	}
	query.Offset, query.Limit = o.paging.offset(), int(o.paging.limit)
	return query, cmp.Or(o.paging.validate(), query.Validate())
}

func (t terminal) readHistory(ctx context.Context, ws *workspace, plan inquiry, query history.JobsQuery, paging paging) (accounts.Jobs, error) {
	query.Filter = plan.filter
	found, err := t.findStories(ctx, ws, plan, query, paging)
	if err != nil {
		return accounts.Jobs{}, err
	}
	return accounts.NewJobs(found, plan.namesFor(ctx, ws, accounts.Workspaces(found)).of), nil
}

func (e *environment) showHistory(ctx context.Context, ws *workspace, query history.JobsQuery, options historyOptions) error {
	plan, err := e.planInquiry(ctx, ws, options.scope)
	if err != nil {
		return err
	}
	report, err := e.readHistory(ctx, ws, plan, query, options.paging)
	if err != nil {
		return err
	}
	if options.format.forPrograms() {
		return encodeReport(e.Out, options.format, report)
	}
	defer e.warnOfGaps(report.Gaps)
	if report.More {
		defer e.note("There are earlier jobs. --page %d shows them.", options.paging.page+1)
	}
	switch {
	case len(report.Items) == 0 && query.Name != "":
		return fmt.Errorf("the history, which begins at %s, has no %s/%s here: '%s history -A' lists its jobs", accounts.Time(report.Began), query.Kind, query.Name, plugin)
	case len(report.Items) == 0:
		e.note("No jobs found in the history, which begins at %s.", accounts.Time(report.Began))
		return nil
	case query.Name != "":
		return e.printTimelines(report.Items)
	}
	rows := accounts.JobRows(report.Items, plan.isProvider, plan.isProvider || options.scope.allNamespaces)
	if options.noHeaders {
		rows = rows[1:]
	}
	return printRows(e.Out, rows)
}

// findStories returns one page. For several namespaces that takes all earlier pages of each, to merge them.
func (t terminal) findStories(ctx context.Context, ws *workspace, plan inquiry, query history.JobsQuery, paging paging) (history.Jobs, error) {
	if len(plan.namespaces) > 1 {
		query.Offset, query.Limit = 0, query.Offset+query.Limit
		if query.Validate() != nil {
			return history.Jobs{}, fmt.Errorf("across namespaces, the pages end at job %d; narrow the list with --until or -n", history.MaxJobs)
		}
	} else {
		paging.page = 1
	}
	answers, err := inquire[history.JobsQuery, history.Jobs](ctx, t, ws, plan, relay.History, query)
	if err != nil {
		return history.Jobs{}, err
	}
	merged := accounts.MergeJobs(answers)
	page, hasMore := pageOf(paging, merged.Items)
	merged.Items, merged.More = page, merged.More || hasMore
	return merged, nil
}

// printTimelines puts the latest job last, nearest to the prompt.
func (t terminal) printTimelines(jobs []accounts.Job) error {
	for i, job := range slices.Backward(jobs) {
		for _, field := range accounts.Heading(job) {
			t.result("%-11s %s", field[0]+":", oneLine(field[1]))
		}
		t.result("")
		if err := printRows(t.Out, accounts.TimelineRows(job)); err != nil {
			return err
		}
		if i > 0 {
			t.result("\n")
		}
	}
	return nil
}
