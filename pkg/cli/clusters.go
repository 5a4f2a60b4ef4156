package cli

import "github.com/spf13/cobra"

// clusterCommands returns the commands that join a cluster and take it out.
func clusterCommands(env *environment) []*cobra.Command {
	return []*cobra.Command{newSyncCommand(env), newCordonCommand(env), newUncordonCommand(env), newDrainCommand(env), newUnsyncCommand(env), newRevokeCredentialCommand(env)}
}
