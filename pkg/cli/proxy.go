package cli

import (
	"context"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/clientcmd"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/relay"
	"github.com/jobferry/jobferry/pkg/cli/internal/podapi"
)

func newProxyCommand(env *environment) *cobra.Command {
	var file string
	var port int
	command := &cobra.Command{
		Use:   "proxy --kubeconfig-out FILE",
		Short: "Serve this workspace with its jobs' pods, for kubectl and other tools",
		Long: `Serve this workspace with its jobs' pods, for kubectl and other tools.

Through the kubeconfig that it writes, the pods of every cluster can be listed, watched,
described, read and entered under the workspace's own namespace names. Every other request
goes on to the workspace. All of them are made with your credential and your rights.

It listens on loopback, with TLS and a random token that only the file has. The file is for
you alone, and is good until the proxy ends, which it does on Ctrl-C.`,
		Example: `  # Use plain kubectl on a job's pods
  kubectl kcp workload proxy --kubeconfig-out pods.kubeconfig &
  kubectl --kubeconfig pods.kubeconfig logs job/train -f

  # Follow a JobSet with stern
  stern --kubeconfig pods.kubeconfig -l jobset.sigs.k8s.io/jobset-name=pretrain`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			if err := checkPort(port); err != nil {
				return err
			}
			output, err := env.openSecretOutput("--kubeconfig-out", file)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return env.proxy(ctx, port, output)
		},
	}
	command.Flags().StringVar(&file, "kubeconfig-out", "", "Where to write the kubeconfig, or - for standard output")
	command.Flags().IntVar(&port, "port", 0, "The port on 127.0.0.1 to listen on (default: a free one)")
	return command
}

func (e *environment) proxy(ctx context.Context, port int, output secretOutput) error {
	namespace, err := e.namespace()
	if err != nil {
		return err
	}
	var server *podapi.Server
	if err := e.inWorkspace(ctx, func(_ context.Context, ws *workspace) (err error) {
		server, err = e.startPodAPI(ctx, ws, port)
		return err
	}); err != nil {
		return err
	}
	kubeconfig, err := clientcmd.Write(server.Kubeconfig(namespace))
	if err != nil {
		return err
	}
	if err := output.write(kubeconfig); err != nil {
		return err
	}
	e.note("Serving on %s until you press Ctrl-C. In another shell:\n\n  export KUBECONFIG=%s\n  kubectl get pods\n", server.URL(), output)
	<-ctx.Done()
	return output.removeIfStill(kubeconfig)
}

// connectPatience leaves the hub time to give up on a cluster, and to say so.
const connectPatience = 30 * time.Second

// startPodAPI serves until the context ends.
func (t terminal) startPodAPI(ctx context.Context, ws *workspace, port int) (*podapi.Server, error) {
	if _, err := ws.RESTMapper().RESTMapping(workload.GroupVersion.WithKind("StatusRequest").GroupKind()); meta.IsNoMatchError(err) {
		return nil, ws.notServed("Job")
	} else if err != nil {
		return nil, err
	}
	// What goes wrong is told to the client that it concerns.
	t.ErrOut = io.Discard
	connect := func(ctx context.Context, subject relay.Subject, namespace string, job *workload.JobReference) (net.Conn, error) {
		asking, cancel := context.WithTimeout(ctx, questionPatience)
		defer cancel()
		pass, err := t.requestPass(asking, ws, subject, namespace, job)
		if err != nil {
			return nil, err
		}
		connecting, cancel := context.WithTimeout(ctx, connectPatience)
		defer cancel()
		connection, err := pass.Connect(connecting, subject)
		return connection, explainOldHub(err)
	}
	return podapi.Start(ctx, podapi.Options{Workspace: ws.config, Connect: connect, Port: port})
}
