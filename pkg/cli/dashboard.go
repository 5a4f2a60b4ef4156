package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"syscall"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/pkg/cli/internal/dashboard"
)

type dashboardOptions struct {
	port   int
	open   bool
	shards shardroute.Options
}

func newDashboardCommand(env *environment) *cobra.Command {
	var options dashboardOptions
	command := &cobra.Command{
		Use:   "dashboard",
		Short: "Show jobs, queues, the fleet and usage in a browser",
		Long: `Show jobs, queues, the fleet and usage in a browser.

It reads with your credential, so it shows what the other commands would: every team's jobs in
the compute workspace, and the workspace's own in any other.

It listens on loopback until Ctrl-C, and prints its address. Whoever has that address, which
holds a random token, can do from this machine all that the pages let you do.`,
		Example: `  # Open the dashboard
  kubectl kcp workload dashboard

  # Serve it on a remote machine, for ssh -L 8480:127.0.0.1:8480
  kubectl kcp workload dashboard --port 8480 --open=false`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			if err := checkPort(options.port); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return env.dashboard(ctx, options)
		},
	}
	command.Flags().IntVar(&options.port, "port", 0, "The port on 127.0.0.1 to listen on (default: a free one)")
	command.Flags().BoolVar(&options.open, "open", true, "Open it in your browser")
	options.shards.AddFlags(command.Flags())
	return command
}

func checkPort(port int) error {
	if port < 0 || port > math.MaxUint16 {
		return fmt.Errorf("--port is %d; give one up to %d, or 0 for a free one", port, math.MaxUint16)
	}
	return nil
}

func (e *environment) dashboard(ctx context.Context, options dashboardOptions) error {
	source := &dashboardSource{env: e, shards: options.shards}
	if err := e.inWorkspace(ctx, func(ctx context.Context, ws *workspace) (err error) {
		source.ws = ws
		source.viewer, err = e.viewerOf(ctx, ws)
		return err
	}); err != nil {
		return err
	}
	server, err := dashboard.Start(ctx, dashboard.Options{Source: source, Viewer: source.viewer, Port: options.port, Timeout: e.timeout})
	if err != nil {
		return err
	}
	e.result("%s", server.URL())
	e.note("The dashboard of %s is at that address until you press Ctrl-C.", source.ws.path)
	if options.open {
		defer e.openBrowser(server)()
	}
	<-ctx.Done()
	return nil
}

func (e *environment) viewerOf(ctx context.Context, ws *workspace) (viewer dashboard.Viewer, err error) {
	viewer = dashboard.Viewer{Workspace: ws.path.String(), OnlyNamespace: e.namedNamespace()}
	if err := ws.requireCompute(); !meta.IsNoMatchError(err) {
		viewer.IsProvider = true
		return viewer, err
	}
	if viewer.HomeNamespace, err = e.namespace(); err != nil {
		return viewer, err
	}
	// Any other failure is for the pages to explain.
	for _, everywhere := range []client.ObjectList{&corev1.NamespaceList{}, &batchv1.JobList{}} {
		if apierrors.IsForbidden(ws.List(ctx, everywhere, client.Limit(1))) {
			viewer.OnlyNamespace = viewer.HomeNamespace
		}
	}
	return viewer, nil
}

// openBrowser goes by way of a private file, because every user of the machine can read a program's arguments.
func (t terminal) openBrowser(server *dashboard.Server) (cleanUp func()) {
	failed := func(err error) { t.note("No browser could be opened (%v). Open the address yourself.", err) }
	file, err := os.CreateTemp("", "jobferry-dashboard-*.html")
	if err != nil {
		failed(err)
		return func() {}
	}
	browser.Stdout, browser.Stderr = io.Discard, io.Discard
	// On some systems the call lasts as long as the browser.
	go func() {
		err := errors.Join(server.WriteRedirect(file), file.Close())
		if err == nil {
			err = browser.OpenFile(file.Name())
		}
		if err != nil {
			failed(err)
		}
	}()
	// A file that stays behind holds a token that is of no more use.
	return func() { _ = os.Remove(file.Name()) }
}
