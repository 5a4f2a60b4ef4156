// Command importer imports a cluster's APIs into kcp without syncing anything. With no kcp at all,
// it prints, repairs and compares schemas.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no certificate authorities of its own.
	"k8s.io/cli-runtime/pkg/printers"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The kubeconfigs that kubectl takes work here too.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/jobferry/jobferry/internal/program"
)

// errDiffer ends the program with 1, as diff(1) does. Any other error ends it with 2.
var errDiffer = errors.New("the clusters differ")

func main() {
	log.SetLogger(klog.NewKlogr())
	root := &cobra.Command{
		Use:           "importer",
		Short:         "Turn a cluster's APIs into schemas that kcp accepts",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	program.AddVersionFlag(root)
	root.AddCommand(importCommand(), printCommand(), repairCommand(), diffCommand())
	switch err := root.ExecuteContext(signals.SetupSignalHandler()); {
	case errors.Is(err, errDiffer):
		os.Exit(1)
	case err != nil:
		note("error: " + err.Error())
		os.Exit(2)
	}
}

// note prints text, which may come from a file or a cluster, to standard error.
func note(text string) {
	fmt.Fprintln(os.Stderr, printers.EscapeTerminal(text))
}

// A connection is a pair of flags that choose a server.
type connection struct {
	prefix, kubeconfig, context string
}

func newConnection(flags *pflag.FlagSet, prefix, server string) *connection {
	c := &connection{prefix: prefix}
	flags.StringVar(&c.kubeconfig, prefix+"kubeconfig", "", "kubeconfig file of "+server+" (default: as for kubectl)")
	flags.StringVar(&c.context, prefix+"context", "", "context of "+server+" in that file (default: the current one)")
	return c
}

func (c *connection) config() (*rest.Config, error) {
	config, err := program.LoadConfig(c.kubeconfig, c.context)
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no server is configured: give --%skubeconfig", c.prefix)
	} else if err != nil {
		return nil, fmt.Errorf("--%skubeconfig: %w", c.prefix, err)
	}
	config.QPS = -1 // Requests are few, and one at a time.
	return config, nil
}
