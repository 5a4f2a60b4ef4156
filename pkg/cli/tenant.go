package cli

import "github.com/spf13/cobra"

// tenantCommands returns the commands that run in a tenant workspace.
func tenantCommands(env *environment) []*cobra.Command {
	return []*cobra.Command{newBindCommand(env), newListCommand(env), newExplainCommand(env), newPodsCommand(env), newLogsCommand(env)}
}
