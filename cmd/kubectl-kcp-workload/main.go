// Command kubectl-kcp-workload is the kubectl plugin behind "kubectl kcp workload".
package main

import (
	"errors"
	"fmt"
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The kubeconfigs that kubectl takes work here too.
	"k8s.io/client-go/util/exec"

	"github.com/jobferry/jobferry/pkg/cli"
)

func main() {
	command := cli.NewCommand(genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
	err := command.Execute()
	// A command in a pod has failed, and exec ends as that did.
	if exit, isExit := errors.AsType[exec.CodeExitError](err); isExit {
		fmt.Fprintln(os.Stderr, printers.EscapeTerminal(exit.Error()))
		os.Exit(exit.Code)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", printers.EscapeTerminal(err.Error()))
		os.Exit(1)
	}
}
