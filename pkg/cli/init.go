package cli

import (
	"context"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/config/crds"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/names"
)

func newInitCommand(env *environment) *cobra.Command {
	var outputFile, kcpURL string
	command := &cobra.Command{
		Use:   "init --output-file FILE",
		Short: "Make this a compute workspace, and write the hub's kubeconfig",
		Long: `Make this a compute workspace, and write the hub's kubeconfig.

It installs the missing CRDs and creates the hub's ServiceAccount and RBAC.
Running it again updates the RBAC and writes the same token.`,
		Example: `  # Prepare the workspace and start the hub
  kubectl kcp workload init --output-file hub.kubeconfig
  hub --kubeconfig hub.kubeconfig`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			server, err := parseKCPURL(kcpURL)
			if err != nil {
				return err
			}
			output, err := env.openSecretOutput(outputFile)
			if err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.initialize(ctx, ws, server, output)
			})
		},
	}
	command.Flags().StringVarP(&outputFile, "output-file", "o", "", "Where to write the hub's kubeconfig, or - for standard output")
	command.Flags().StringVar(&kcpURL, "kcp-url", "", "The address at which the hub reaches kcp, if not the one that you use")
	return command
}

func (e *environment) initialize(ctx context.Context, ws *workspace, server string, output secretOutput) error {
	if err := e.installCRDs(ctx, ws); err != nil {
		return err
	}
	if err := ws.apply(ctx, manifests.HubAccess()...); err != nil {
		return err
	}
	hub, err := e.waitForCredential(ctx, ws, client.ObjectKey{Namespace: names.HubNamespace, Name: names.HubServiceAccount})
	if err != nil {
		return err
	}
	kubeconfig, err := hub.kubeconfig(ws, server)
	if err != nil {
		return err
	}
	if err := output.write(kubeconfig); err != nil {
		return err
	}
	e.warnIfInsecure(ws)
	e.note("%s is a compute workspace. Keep the hub's kubeconfig secret, and start the hub:\n\n  hub --kubeconfig %s\n", ws.path, output)
	return nil
}

func (t terminal) installCRDs(ctx context.Context, ws *workspace) error {
	t.note("Checking the CRDs in %s...", ws.path)
	return crds.InstallMissing(ctx, ws.config)
}
