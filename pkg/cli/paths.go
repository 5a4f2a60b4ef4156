package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/workspacepath"
)

func newPathsCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "paths",
		Short: "Show which workspace each name in the configuration stands for",
		Long: `Show which workspace each name in the configuration stands for.

Grants, WorkspacePolicies and storage offers can name a workspace by its path. A path
stands for the logical cluster that it led to when it was first resolved, so a new
workspace at the same path inherits nothing.`,
		Example: `  # Find the names that are unresolved, or lead elsewhere now
  kubectl kcp workload paths`,
		Args: arguments(),
	}
	format := addReportFormat(command, reportJSON, reportYAML)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return env.showPaths(ctx, ws, format) })
	}
	command.AddCommand(newResolveCommand(env))
	return command
}

// pathReport is what paths prints of one name. Scripts read its JSON, so fields are only ever added.
type pathReport struct {
	Name           string   `json:"name"`
	LogicalCluster string   `json:"logicalCluster,omitempty"`
	UsedBy         []string `json:"usedBy,omitempty"`
	Problem        string   `json:"problem,omitempty"`
}

func (w *workspace) readConfiguration(ctx context.Context) (policy.Configuration, policy.Paths, error) {
	var (
		queues   kueue.ClusterQueueList
		policies workload.WorkspacePolicyList
		targets  workload.SyncTargetList
	)
	for _, list := range []client.ObjectList{&targets, &queues, &policies} {
		if err := w.List(ctx, list); err != nil {
			return policy.Configuration{}, nil, err
		}
	}
	paths, err := w.recordedPaths(ctx)
	return policy.Configuration{Queues: queues.Items, Policies: policies.Items, Targets: targets.Items}, paths, err
}

// recheck returns the records with what the user finds at their paths now, which the hub may have no right to see.
func (w *workspace) recheck(ctx context.Context, paths policy.Paths) policy.Paths {
	var checked controller.Map[string, *workload.WorkspacePath]
	// A lookup that fails leaves the record as it is.
	_ = controller.Each(slices.Collect(maps.Values(paths)), func(record *workload.WorkspacePath) error {
		record = record.DeepCopy()
		found, err := workspacepath.Lookup(ctx, w.config, logicalcluster.NewPath(record.Spec.Path))
		record.Status.Problem = policy.ChangeOf(record, found.String(), err)
		checked.Set(record.Spec.Path, record)
		return nil
	})
	return checked.Clone()
}

func reportPaths(configuration policy.Configuration, paths policy.Paths) []pathReport {
	users := configuration.Names()
	for path := range paths {
		if users[path] == nil {
			// A record is shown although nothing uses it.
			users[path] = []string{}
		}
	}
	for name := range users {
		if known := paths.Of(name); len(known) > 0 {
			// A logical cluster whose path is known is shown under that.
			users[known[0]] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(users[known[0]], users[name]))))
			delete(users, name)
		}
	}
	reports := []pathReport{}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		report := pathReport{Name: name, LogicalCluster: paths.Cluster(name), UsedBy: users[name], Problem: paths.Problem(name)}
		if _, err := workspacepath.Parse(name); err != nil {
			report.LogicalCluster = ""
		}
		reports = append(reports, report)
	}
	return reports
}

func (t terminal) showPaths(ctx context.Context, ws *workspace, format *reportFormat) error {
	configuration, paths, err := ws.readConfiguration(ctx)
	if err != nil {
		return err
	}
	reports := reportPaths(configuration, ws.recheck(ctx, paths))
	switch {
	case format.forPrograms():
		return encodeReport(t.Out, format, map[string][]pathReport{"items": reports})
	case len(reports) == 0:
		t.note("No grant, policy or offer in %s names a workspace.", ws.path)
		return nil
	}
	rows := [][]string{{"NAME", "LOGICAL CLUSTER", "USED BY", "PROBLEM"}}
	for _, report := range reports {
		rows = append(rows, []string{report.Name, report.LogicalCluster, strings.Join(report.UsedBy, ","), report.Problem})
	}
	return printRows(t.Out, rows)
}

func newResolveCommand(env *environment) *cobra.Command {
	var again bool
	command := &cobra.Command{
		Use:   "resolve [PATH...]",
		Short: "Record the logical cluster that each path leads to",
		Long: `Record the logical cluster that each path leads to.

Without a PATH it takes every path in a grant, a WorkspacePolicy or a storage offer. It
reads each from the Workspace object in the parent, with your credential. A path that is
recorded stays as it is, unless you name it with --again.`,
		Example: `  # After applying manifests that name workspaces by path
  kubectl kcp workload paths resolve

  # Hand what root:team-a had to the new workspace at that path
  kubectl kcp workload paths resolve --again root:team-a`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if again && len(args) == 0 {
				return usageError(command, errors.New("--again needs the PATH to hand over"))
			}
			for i, text := range args {
				path, err := workspacepath.Parse(text)
				if err != nil {
					return err
				}
				if args[i] = path.String(); !workspacepath.IsPath(args[i]) {
					return fmt.Errorf("%s is a logical cluster name, which needs no resolving: give a path such as root:team-a", path)
				}
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error { return env.resolvePaths(ctx, ws, args, again) })
		},
	}
	command.Flags().BoolVar(&again, "again", false, "Let the path stand for the workspace that it leads to now")
	return command
}

// resolvePaths goes on after a path that fails.
func (t terminal) resolvePaths(ctx context.Context, ws *workspace, named []string, again bool) error {
	configuration, paths, err := ws.readConfiguration(ctx)
	if err != nil {
		return err
	}
	if len(named) == 0 {
		named = configuration.Paths()
	}
	if len(named) == 0 {
		t.note("No grant, policy or offer in %s names a path.", ws.path)
	}
	var errs []error
	for _, path := range named {
		errs = append(errs, t.resolvePath(ctx, ws, path, paths[path], again))
	}
	return errors.Join(errs...)
}

// resolvePath takes nil for a path that has no record.
func (t terminal) resolvePath(ctx context.Context, ws *workspace, path string, record *workload.WorkspacePath, again bool) error {
	outcome := "unchanged"
	found, lookupErr := workspacepath.Lookup(ctx, ws.config, logicalcluster.NewPath(path))
	var err error
	switch {
	case lookupErr != nil && (record == nil || again):
		return explainLookup(logicalcluster.NewPath(path), lookupErr)
	case record == nil:
		outcome = "created"
		record, err = ws.record(ctx, path, found.String())
	case again && record.Spec.LogicalCluster != found.String():
		outcome = "configured"
		record.Spec.LogicalCluster = found.String()
		err = ws.Update(ctx, record)
	}
	if err != nil {
		return err
	}
	if problem := policy.ChangeOf(record, found.String(), lookupErr); problem != record.Status.Problem {
		record.Status.Problem = problem
		if err := ws.Status().Update(ctx, record); err != nil {
			return err
		}
	}
	t.result("workspacepath.%s/%s %s: %s is the logical cluster %s", workload.GroupVersion.Group, record.Name, outcome, path, record.Spec.LogicalCluster)
	if record.Status.Problem != "" {
		t.warn("%s", record.Status.Problem)
	}
	return nil
}
