package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/test/sandbox/internal/node"
	"github.com/jobferry/jobferry/test/sandbox/internal/registry"
)

// nodeKind is the value of --node.
type nodeKind string

const (
	simulatedNodes nodeKind = "simulated"
	realNode       nodeKind = "real"
)

func (k *nodeKind) addFlag(cmd *cobra.Command) *cobra.Command {
	*k = simulatedNodes
	cmd.Flags().Var(k, "node", "real gives one cluster whose node runs containers, and needs root on Linux")
	return cmd
}

// Set implements pflag.Value.
func (k *nodeKind) Set(text string) error {
	if kind := nodeKind(text); kind == simulatedNodes || kind == realNode {
		*k = kind
		return nil
	}
	return errors.New("use simulated or real")
}

// Type implements pflag.Value.
func (*nodeKind) Type() string { return "simulated|real" }

// String implements pflag.Value.
func (k *nodeKind) String() string { return string(*k) }

// nodeCommand is run by the sandbox itself, as a real node.
func nodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "node CONFIG",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var config node.Config
			if err := json.Unmarshal([]byte(args[0]), &config); err != nil {
				return fmt.Errorf("this command is the sandbox's own: start a node with make up NODE=real: %w", err)
			}
			return node.Run(cmd.Context(), config)
		},
	}
}

// registryCommand is run by the sandbox itself, as a real node's registry.
func registryCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "registry LISTEN",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			listener, err := net.Listen("tcp", args[0])
			if err != nil {
				return err
			}
			return registry.Serve(cmd.Context(), listener)
		},
	}
}
