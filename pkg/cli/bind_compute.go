package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// retiredBindFlags are those of kcp's old "bind compute", with what replaces them.
var retiredBindFlags = map[string]string{
	"apiexports":         "the APIExport " + protocol.Export + " holds every synced resource",
	"location-selectors": "jobs may run on any cluster. To choose, annotate the namespace or the job with " + workload.TargetSelectorAnnotation,
	"namespace-selector": "the jobs of every namespace run. To limit that, set spec.namespaceSelector on the ClusterQueue",
	"name":               "there are no Placements to name",
}

// newBindComputeCommand is what the program kubectl-kcp-bind-compute runs.
func newBindComputeCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "compute COMPUTE",
		Short: "The same as bind, as kcp's old plugin spelled it",
		Example: `  # Run this workspace's jobs on the clusters of root:compute
  kubectl kcp bind compute root:compute`,
		Args:              arguments(computeArgument),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			compute, err := parseWorkspace(args[0])
			if err != nil {
				return err
			}
			command.Flags().Visit(func(flag *pflag.Flag) {
				if replacement, retired := retiredBindFlags[flag.Name]; retired {
					env.warn("--%s is ignored: %s.", flag.Name, replacement)
				}
			})
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.bind(ctx, ws, compute, "")
			})
		},
	}
	for name := range retiredBindFlags {
		command.Flags().String(name, "", "")
		command.Flags().Lookup(name).Hidden = true
	}
	return command
}
