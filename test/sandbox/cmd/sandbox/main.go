// Command sandbox runs a local fleet: kcp, two Kubernetes clusters, the hub and the syncers.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/jobferry/jobferry/test/sandbox"
)

func main() {
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRoot().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

// app holds the flags that all commands share.
type app struct{ dir string }

func newRoot() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a local jobferry fleet, and break it",
		Long: `Run kcp, two Kubernetes clusters, the hub and the syncers as local processes on loopback.
Only the kubelet is simulated. With --node=real there is one cluster, whose node runs containers,
the hub's and the syncer's among them.

KCP=<binary>, EAST_KUBE=<dir> and WEST_KUBE=<dir> swap in other server versions.`,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.PersistentFlags().StringVar(&a.dir, "dir", "", "the sandbox's directory (default: .sandbox in the checkout)")
	cobra.EnableCommandSorting = false
	root.AddCommand(a.up(), a.demo(), a.install(), a.status(), a.down())
	root.AddCommand(a.controls()...)
	root.AddCommand(a.cut(), a.heal(), a.supervise(), proxyCommand(), nodeCommand(), registryCommand(), isolateCommand(), rayDashboardCommand())
	return root
}

// action is the body of a command that works on the sandbox.
type action func(cmd *cobra.Command, s *sandbox.Sandbox, args []string) error

func (a *app) run(body action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := a.open(sandbox.Options{Detach: true})
		if err != nil {
			return err
		}
		return body(cmd, s, args)
	}
}

func (a *app) open(options sandbox.Options) (*sandbox.Sandbox, error) {
	if a.dir != "" {
		return sandbox.Open(a.dir, options)
	}
	checkout, err := sandbox.FindCheckout()
	if err != nil {
		return nil, err
	}
	return sandbox.Open(filepath.Join(checkout, ".sandbox"), options)
}

// shellPath returns a path as the user would type it from the working directory.
func shellPath(path string) string {
	if dir, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
			path = relative
		}
	}
	return sandbox.ShellQuote(path)
}
