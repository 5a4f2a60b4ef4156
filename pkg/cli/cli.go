// Package cli implements "kubectl kcp workload".
package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/jobferry/jobferry/internal/program"
)

// plugin is how users type the program's name.
const plugin = "kubectl kcp workload"

// NewCommand returns the plugin's root command. It leaves printing an error to its caller.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	env := &environment{terminal: terminal{IOStreams: streams}, connection: genericclioptions.NewConfigFlags(true)}
	root := &cobra.Command{
		Use:           "workload",
		Short:         "Run the jobs of kcp workspaces on physical clusters",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: plugin},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(usageError)
	env.connection.AddFlags(root.PersistentFlags())
	root.PersistentFlags().DurationVar(&env.timeout, "timeout", 2*time.Minute, "How long the whole command may take")

	addGroup(root, "In the compute workspace:",
		newInitCommand(env), newShareCommand(env), newGrantCommand(env), newRevokeCommand(env), newPathsCommand(env), newQueueingCommand(env), newKindsCommand(env),
		newStatusCommand(env), newStopCommand(env), newDoctorCommand(env), newRetireShardCommand(env))
	addGroup(root, "For clusters, in the compute workspace:",
		newSyncCommand(env), newCordonCommand(env), newUncordonCommand(env), newDrainCommand(env), newUnsyncCommand(env), newRevokeCredentialCommand(env))
	addGroup(root, "In a tenant workspace:",
		newBindCommand(env), newAllowCommand(env), newQuotaCommand(env), newListCommand(env), newExplainCommand(env), newPauseCommand(env), newResumeCommand(env))
	addGroup(root, "For a job's pods, in a tenant workspace:",
		newPodsCommand(env), newLogsCommand(env), newExecCommand(env), newCopyCommand(env), newPortForwardCommand(env), newProxyCommand(env))
	addGroup(root, "In either, each seeing its own share:", newHistoryCommand(env), newUsageCommand(env), newDashboardCommand(env))
	addGroup(root, "Without kcp:", newConvertCommand(env.terminal), newVersionCommand(env.terminal))
	env.addCompletions(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

func usageError(command *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help' for examples.", err, command.CommandPath())
}

// arguments takes exactly one argument for each description.
func arguments(descriptions ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < len(descriptions):
			return usageError(command, fmt.Errorf("missing %s", descriptions[len(args)]))
		case len(args) > len(descriptions):
			return usageError(command, fmt.Errorf("unexpected argument %q", args[len(descriptions)]))
		}
		return nil
	}
}

// environment is what every command shares.
type environment struct {
	terminal
	connection *genericclioptions.ConfigFlags
	timeout    time.Duration
}

// connect returns the workspace that the connection flags select.
func (e *environment) connect() (*workspace, error) {
	if e.timeout <= 0 {
		return nil, errors.New("--timeout must be positive, such as 30s or 5m")
	}
	config, err := e.connection.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	if config.Timeout == 0 {
		config.Timeout = e.timeout // Discovery takes no context.
	}
	return newWorkspace(config)
}

// untilTimeout is for a command that goes on for as long as it is wanted. Only a --timeout that the user has set ends it.
func (e *environment) untilTimeout(command *cobra.Command) (context.Context, context.CancelFunc) {
	if command.Flags().Changed("timeout") && e.timeout > 0 {
		return context.WithTimeout(command.Context(), e.timeout)
	}
	return context.WithCancel(command.Context())
}

// inWorkspace calls run with that workspace, and a context that --timeout ends.
func (e *environment) inWorkspace(ctx context.Context, run func(context.Context, *workspace) error) error {
	ws, err := e.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()

	err = run(ctx, ws)
	switch {
	case meta.IsNoMatchError(err):
		return fmt.Errorf("%s does not serve an API that this command needs: %w\nCheck that the kubeconfig points to the right workspace. '%s init' makes one a compute workspace.", ws.path, err, plugin)
	case apierrors.IsForbidden(err) && apierrors.IsUnexpectedServerError(err):
		// Discovery has failed, and its errors say nothing.
		return fmt.Errorf("kcp does not let you into %s, so this command cannot check or do anything there: %w\nCheck the kubeconfig, or have an admin of the workspace run '%s allow --user NAME'.", ws.path, err, plugin)
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%w\nIt is safe to run the command again, with a longer --timeout if need be.", err)
	}
	return err
}

// terminal prints lines that may hold text from a user or a server.
type terminal struct {
	genericiooptions.IOStreams
	// onWarning, if it is set, gets the warnings in place of ErrOut.
	onWarning func(string)
}

// result reports what a command did.
func (t terminal) result(format string, args ...any) {
	fmt.Fprintln(t.Out, printers.EscapeTerminal(fmt.Sprintf(format, args...)))
}

// note prints progress and advice, apart from the output.
func (t terminal) note(format string, args ...any) {
	fmt.Fprintln(t.ErrOut, printers.EscapeTerminal(fmt.Sprintf(format, args...)))
}

func (t terminal) warn(format string, args ...any) {
	if t.onWarning != nil {
		t.onWarning(fmt.Sprintf(format, args...))
		return
	}
	t.note("Warning: "+format, args...)
}

const (
	pollInterval = 200 * time.Millisecond
	// quietWait is how long a wait may last before the user is told of it.
	quietWait = time.Second
)

// waitFor polls until check names nothing more to wait for, and shows what it names.
func (t terminal) waitFor(ctx context.Context, check func() (waitingFor string, err error)) error {
	started := time.Now()
	var last, shown string
	for ctx.Err() == nil {
		waitingFor, err := check()
		if err != nil && ctx.Err() != nil && last != "" {
			break
		}
		if err != nil || waitingFor == "" {
			return err
		}
		last = waitingFor
		if last != shown && time.Since(started) >= quietWait {
			t.note("Waiting for %s...", last)
			shown = last
		}
		time.Sleep(pollInterval)
	}
	if last == "" {
		return ctx.Err()
	}
	return fmt.Errorf("timed out waiting for %s", last)
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// shellWord quotes text, if it needs it, for a command line that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func newVersionCommand(t terminal) *cobra.Command {
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the plugin's version",
		Example: `  # Print the version for a bug report
  kubectl kcp workload version`,
		Args: arguments(),
	}
	format := addReportFormat(command, reportJSON, reportYAML)
	command.RunE = func(*cobra.Command, []string) error {
		if format.forPrograms() {
			return encodeReport(t.Out, format, program.Version())
		}
		t.result("%s", program.Version())
		return nil
	}
	return command
}
