package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/jobferry/jobferry/pkg/importer"
)

func importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import --kcp-kubeconfig FILE --sync-target-name NAME",
		Short: "Keep a cluster's APIResourceImports in a compute workspace",
		Long: `Keep a cluster's APIResourceImports in a compute workspace.

The target's imports become exactly the resources named, so give a target that no syncer serves.
Its SyncTarget need not exist. Stopping the importer removes nothing.`,
		Example: `  importer import --kubeconfig east.kubeconfig --kcp-kubeconfig compute.kubeconfig \
    --sync-target-name east --resources jobs,deploy --once`,
		Args: cobra.NoArgs,
	}
	var (
		options importer.Options
		once    bool
	)
	flags := command.Flags()
	cluster, kcp := newConnection(flags, "", "the cluster"), newConnection(flags, "kcp-", "the compute workspace")
	flags.StringVar(&options.Target, "sync-target-name", "", "name of the SyncTarget, which is the imports' location")
	flags.StringArrayVarP(&options.Resources, "resources", "r", []string{"jobs.batch,jobsets.jobset.x-k8s.io"}, "resources to import, named as for kubectl and separated by commas")
	flags.DurationVar(&options.PollInterval, "api-import-poll-interval", importer.DefaultPollInterval, "how often to ask the cluster what it serves")
	flags.BoolVar(&once, "once", false, "import, print each resource's state, and exit")
	command.MarkFlagsOneRequired("kcp-kubeconfig", "kcp-context")
	command.MarkFlagsOneRequired("sync-target-name")

	command.RunE = func(command *cobra.Command, _ []string) error {
		var clusterErr, kcpErr error
		options.Cluster, clusterErr = cluster.config()
		options.KCP, kcpErr = kcp.config()
		if err := errors.Join(clusterErr, kcpErr); err != nil {
			return err
		}
		im, err := importer.New(options)
		if err != nil {
			return err
		}
		if !once {
			return im.Start(command.Context())
		}
		synced, err := im.Once(command.Context())
		if len(synced) == 0 {
			return err
		}
		table := printers.GetNewTabWriter(command.OutOrStdout())
		fmt.Fprintln(table, "RESOURCE\tVERSION\tSTATE\tMESSAGE")
		for _, r := range synced {
			row(table, schema.GroupResource{Group: r.Group, Resource: r.Resource}.String(), r.Version, string(r.State), r.Message)
		}
		return errors.Join(err, table.Flush())
	}
	return command
}
