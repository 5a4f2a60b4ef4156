package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/relay"
)

type logsOptions struct {
	podChoice
	container                       string
	allContainers, follow, previous bool
	tail                            int64
	since                           time.Duration
	sinceTime, selector, run        string
	prefix, timestamps              bool
}

func newLogsCommand(env *environment) *cobra.Command {
	var options logsOptions
	command := &cobra.Command{
		Use:   "logs (TYPE/NAME | -l SELECTOR)",
		Short: "Print the logs of a job's pods",
		Long: `Print the logs of a job's pods, running or finished. If there are several, each line
starts with its pod and container.

With --follow it waits for the job to start, takes in new pods and restarted containers, goes on
after a preemption or a broken connection, and ends when the job does. Unless you set --timeout,
that limits only each attempt to connect.

Once the pods or the job are gone, it prints what the history has kept, which is the end of each
log, and says so.

It needs the verbs create and get on logrequests.workload.kcp.io in the job's namespace.`,
		Example: `  # Print the logs of all of a Job's pods
  kubectl kcp workload logs job/train

  # Follow index 0, starting with its last 20 lines
  kubectl kcp workload logs job/train --index 0 --tail 20 -f

  # Print the last ten minutes of one container of a JobSet's second worker
  kubectl kcp workload logs jobset/pretrain --replicated-job workers --job-index 1 -c trainer --since 10m

  # See why a container was restarted
  kubectl kcp workload logs job/train --pod train-x7k2p --previous

  # See the last words of the run that was preempted
  kubectl kcp workload logs job/train --run 1

  # Follow every job of a sweep
  kubectl kcp workload logs -l sweep=lr -f`,
		Args: func(command *cobra.Command, args []string) error {
			if options.selector == "" {
				return arguments(jobArgument)(command, args)
			}
			if len(args) > 0 {
				return usageError(command, errors.New("give a job or --selector, not both"))
			}
			return nil
		},
		ValidArgsFunction: onlyFirstArgument(env.completeJobs),
		RunE: func(command *cobra.Command, args []string) error {
			return env.logs(command, args, &options)
		},
	}
	flags := command.Flags()
	options.addFlags(flags)
	flags.StringVarP(&options.selector, "selector", "l", "", "Read every job with these labels, such as sweep=lr")
	flags.StringVar(&options.run, "run", "", "Read this run of the job, counted from 1 or as history shows it, such as 1.2. By default, the latest")
	flags.StringVarP(&options.container, "container", "c", "", "The container to read. By default, the pod's default or first")
	flags.BoolVar(&options.allContainers, "all-containers", false, "Read every container, init containers included")
	flags.BoolVarP(&options.follow, "follow", "f", false, "Go on printing until the job ends")
	flags.BoolVarP(&options.previous, "previous", "p", false, "Read what a container logged before its last restart")
	flags.Int64Var(&options.tail, "tail", -1, "Start with this many of each container's last lines; -1 for all")
	flags.DurationVar(&options.since, "since", 0, "Only lines that are newer than this, such as 30s or 2h")
	flags.StringVar(&options.sinceTime, "since-time", "", "Only lines from this time on, such as 2030-01-02T15:04:05Z")
	flags.BoolVar(&options.prefix, "prefix", false, "Start each line with its pod and container. By default, only if there are several")
	flags.BoolVar(&options.timestamps, "timestamps", false, "Start each line with its time")
	return command
}

func (o *logsOptions) query() (relay.Query, error) {
	query, err := o.podChoice.query()
	switch {
	case err != nil:
		return query, err
	case o.container != "" && o.allContainers:
		return query, errors.New("give --container or --all-containers, not both")
	case o.tail < -1:
		return query, errors.New("--tail takes a number of lines, or -1 for all")
	case o.since < 0:
		return query, errors.New("--since must be positive, such as 30s or 2h")
	case o.since > 0 && o.sinceTime != "":
		return query, errors.New("give --since or --since-time, not both")
	}
	if err := (history.LogsQuery{Run: o.run}).Validate(); err != nil {
		return query, err
	}
	if o.sinceTime != "" {
		if query.SinceTime, err = time.Parse(time.RFC3339, o.sinceTime); err != nil {
			return query, fmt.Errorf("--since-time %q is not a time such as 2030-01-02T15:04:05Z", o.sinceTime)
		}
	}
	if o.tail >= 0 {
		query.Tail = &o.tail
	}
	query.Container, query.AllContainers, query.Since, query.Previous = o.container, o.allContainers, o.since, o.previous
	// A previous log does not grow, and following would go on into the next run.
	query.Follow = o.follow && !o.previous && o.run == ""
	return query, nil
}

func (e *environment) logs(command *cobra.Command, args []string, options *logsOptions) error {
	query, err := options.query()
	if err != nil {
		return err
	}
	reader := logReader{
		environment: e, asked: query, query: query, run: options.run, choosesPrefix: !command.Flags().Changed("prefix"),
		printer: &logPrinter{terminal: e.terminal, prefix: options.prefix, timestamps: options.timestamps, escape: printers.IsTerminal(e.Out)},
	}
	ctx, cancel := e.untilTimeout(command)
	defer cancel()
	if options.selector == "" {
		return e.logsOfJob(ctx, &reader, args[0], options)
	}
	selector, err := parseSelector(options.selector)
	if err != nil {
		return err
	}
	reader.printer.prefix, reader.choosesPrefix = options.prefix || reader.choosesPrefix, false
	return e.logsOfSweep(ctx, reader, selector)
}

func (e *environment) logsOfJob(ctx context.Context, reader *logReader, argument string, options *logsOptions) error {
	// The reading is not done in here, where the default --timeout would end it.
	err := e.withJobName(ctx, argument, func(ctx context.Context, ws *workspace, name jobName) error {
		reader.ws, reader.name = ws, name
		job, err := ws.findJob(ctx, name)
		if err != nil {
			return err
		}
		return reader.prepare(job, options)
	})
	if _, isDeleted := errors.AsType[noSuchJob](err); isDeleted {
		return reader.fallBack(ctx, err)
	} else if err != nil {
		return err
	}
	return reader.show(ctx)
}

// prepare fits a reader to a job that exists.
func (r *logReader) prepare(job *unstructured.Unstructured, options *logsOptions) error {
	r.job = summarizeJob(r.name.kind, job)
	if r.choosesPrefix {
		r.printer.prefix = options.allContainers || options.pod == "" && options.mostPods(r.name.kind, job) > 1
		r.printer.announce = !r.printer.prefix
	}
	return options.check(r.name, job)
}
