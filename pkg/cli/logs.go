package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/jobferry/jobferry/internal/relay"
)

type logsOptions struct {
	podChoice
	container                       string
	allContainers, follow, previous bool
	tail                            int64
	since                           time.Duration
	sinceTime                       string
	prefix, timestamps              bool
}

func newLogsCommand(env *environment) *cobra.Command {
	var options logsOptions
	command := &cobra.Command{
		Use:   "logs TYPE/NAME",
		Short: "Print the logs of a job's pods",
		Long: `Print the logs of a job's pods, running or finished. If there are several, each line
starts with its pod and container.

With --follow it waits for the job to start, takes in new pods and restarted containers, goes on
after a preemption or a broken connection, and ends when the job does. Unless you set --timeout,
that limits only each attempt to connect.

It needs the verbs create and get on logrequests.workload.kcp.io in the job's namespace.`,
		Example: `  # Print the logs of all of a Job's pods
  kubectl kcp workload logs job/train

  # Follow index 0, starting with its last 20 lines
  kubectl kcp workload logs job/train --index 0 --tail 20 -f

  # Print the last ten minutes of one container of a JobSet's second worker
  kubectl kcp workload logs jobset/pretrain --replicated-job workers --job-index 1 -c trainer --since 10m

  # See why a container was restarted
  kubectl kcp workload logs job/train --pod train-x7k2p --previous`,
		Args:              arguments(jobArgument),
		ValidArgsFunction: onlyFirstArgument(env.completeJobs),
		RunE: func(command *cobra.Command, args []string) error {
			return env.logs(command.Context(), args[0], &options, command.Flags())
		},
	}
	flags := command.Flags()
	options.addFlags(flags)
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
	if o.sinceTime != "" {
		if query.SinceTime, err = time.Parse(time.RFC3339, o.sinceTime); err != nil {
			return query, fmt.Errorf("--since-time %q is not a time such as 2030-01-02T15:04:05Z", o.sinceTime)
		}
	}
	if o.tail >= 0 {
		query.Tail = &o.tail
	}
	query.Container, query.AllContainers, query.Since, query.Previous = o.container, o.allContainers, o.since, o.previous
	// A previous log does not grow.
	query.Follow = o.follow && !o.previous
	return query, nil
}

func (e *environment) logs(ctx context.Context, argument string, options *logsOptions, flags *pflag.FlagSet) error {
	query, err := options.query()
	if err != nil {
		return err
	}
	reader := &logReader{environment: e, query: query, printer: &logPrinter{
		terminal: e.terminal, prefix: options.prefix, timestamps: options.timestamps, escape: printers.IsTerminal(e.Out),
	}}
	// The reading is not done in here, where the default --timeout would end it.
	if err := e.withJob(ctx, argument, func(_ context.Context, ws *workspace, name jobName, job *unstructured.Unstructured) error {
		reader.ws, reader.name, reader.job = ws, name, summarizeJob(name.kind, job)
		if !flags.Changed("prefix") {
			reader.printer.prefix = options.allContainers || options.pod == "" && options.mostPods(name.kind, job) > 1
			reader.printer.announce = !reader.printer.prefix
		}
		return options.check(name, job)
	}); err != nil {
		return err
	}
	if flags.Changed("timeout") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.timeout)
		defer cancel()
	}

	if query.Follow {
		err = reader.follow(ctx)
	} else {
		_, err = reader.read(ctx)
	}
	if onNoCluster(err) {
		return fmt.Errorf("%s has no pods %s", reader.name, reader.job.whyNoPods())
	}
	return err
}

// fixedNanoseconds is RFC 3339 with all nine digits, so that times line up.
const fixedNanoseconds = "2006-01-02T15:04:05.000000000Z07:00"

// terminalControl matches a colour, or else a character with which a log could command a terminal.
// Tabs, line breaks and the carriage returns of progress bars are not among those.
var terminalControl = regexp.MustCompile(`\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]`)

// logPrinter writes the lines of several containers to one output.
type logPrinter struct {
	terminal
	prefix, timestamps bool
	// announce tells of a retry's pod, where one pod was expected and lines have no prefix.
	announce bool
	// escape is for a terminal. Anything else gets the bytes as they are.
	escape bool

	// source is that of the last line, and midLine whether that had no line break.
	source  string
	midLine bool
}

func (p *logPrinter) print(line *relay.Line) error {
	var text []byte
	source := relay.SourceKey(line.Pod, line.Container)
	if source != p.source {
		if p.midLine {
			text, p.midLine = append(text, '\n'), false
		}
		if p.source != "" && p.announce {
			p.note("Continuing with pod %s.", line.Pod)
		}
	}
	if !p.midLine && p.prefix {
		text = fmt.Appendf(text, "[pod/%s] ", source)
	}
	if !p.midLine && p.timestamps {
		text = append(line.Time.AppendFormat(text, fixedNanoseconds), ' ')
	}
	text = append(text, line.Text...)
	p.source, p.midLine = source, !bytes.HasSuffix(line.Text, []byte("\n"))

	if p.escape {
		text = terminalControl.ReplaceAllFunc(text, func(match []byte) []byte {
			if bytes.HasSuffix(match, []byte("m")) {
				return match
			}
			return fmt.Appendf(nil, `\x%02x`, bytes.Runes(match)[0])
		})
	}
	_, err := p.Out.Write(text)
	return err
}
