// Command kubectl-kcp-workload is the kubectl plugin behind "kubectl kcp workload".
package main

import (
	"fmt"
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The kubeconfigs that kubectl takes work here too.

	"github.com/jobferry/jobferry/pkg/cli"
)

func main() {
	command := cli.NewCommand(genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
	if err := command.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", printers.EscapeTerminal(err.Error()))
		os.Exit(1)
	}
}
