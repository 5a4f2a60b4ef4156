package cli

import (
	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/internal/program"
)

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
