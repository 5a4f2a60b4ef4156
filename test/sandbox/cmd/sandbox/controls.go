package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/test/sandbox"
	"github.com/jobferry/jobferry/test/sandbox/internal/proxy"
)

func (a *app) controls() []*cobra.Command {
	ignoringContext := func(act func(*sandbox.Process) error) func(*sandbox.Process, context.Context) error {
		return func(p *sandbox.Process, _ context.Context) error { return act(p) }
	}
	return []*cobra.Command{
		a.control("stop", "Shut a part down gracefully", ignoringContext((*sandbox.Process).Stop)),
		a.control("kill", "End a part as a crash would", ignoringContext((*sandbox.Process).Kill)),
		a.control("pause", "Freeze a part, leaving its connections open", ignoringContext((*sandbox.Process).Pause)),
		a.control("resume", "Let a paused part go on", ignoringContext((*sandbox.Process).Resume)),
		a.control("start", "Start a part again, with the same port and data", (*sandbox.Process).Start),
	}
}

func (a *app) control(verb, summary string, act func(*sandbox.Process, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:       verb + " NAME",
		Short:     summary,
		Long:      summary + ".\n\nNAME is kcp, hub, syncer-east, syncer-west, or any other that sandbox status lists.",
		Args:      oneArgument("the name of a part, such as kcp, hub, syncer-east or syncer-west"),
		ValidArgs: []string{"kcp", "hub", "syncer-east", "syncer-west"},
		RunE: a.run(func(cmd *cobra.Command, s *sandbox.Sandbox, args []string) error {
			names, err := processNames(s)
			if err != nil {
				return err
			}
			if !slices.Contains(names, args[0]) {
				return fmt.Errorf("no part is called %q. Choose from: %s", args[0], strings.Join(names, ", "))
			}
			p := s.Process(args[0])
			if err := act(p, cmd.Context()); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is %s.\n", p.Name(), p.State())
			return nil
		}),
	}
}

func (a *app) cut() *cobra.Command {
	var refuse bool
	cmd := a.linkCommand("cut", "Cut a cluster's syncer off from kcp", "is cut off from",
		func(_ context.Context, link sandbox.Link) error {
			if refuse {
				return link.Close()
			}
			return link.Cut()
		})
	cmd.Flags().BoolVar(&refuse, "close", false, "break the connections and refuse new ones, instead of swallowing traffic")
	return cmd
}

func (a *app) heal() *cobra.Command {
	return a.linkCommand("heal", "Undo a cut", "can reach",
		func(ctx context.Context, link sandbox.Link) error { return link.Heal(ctx) })
}

func (a *app) linkCommand(verb, summary, outcome string, act func(context.Context, sandbox.Link) error) *cobra.Command {
	clusters := []string{"east", "west"}
	return &cobra.Command{
		Use:       verb + " east|west",
		Short:     summary,
		Args:      oneArgument("a cluster: east or west"),
		ValidArgs: clusters,
		RunE: a.run(func(cmd *cobra.Command, s *sandbox.Sandbox, args []string) error {
			if !slices.Contains(clusters, args[0]) {
				return fmt.Errorf("no cluster is called %q. Choose east or west", args[0])
			}
			if _, err := processNames(s); err != nil {
				return err
			}
			syncer := "syncer-" + args[0]
			if err := act(cmd.Context(), s.Link(syncer)); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s %s kcp.\n", syncer, outcome)
			return nil
		}),
	}
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument, %s", cmd.Name(), what)
		}
		return nil
	}
}

// processNames fails if the sandbox is not up.
func processNames(s *sandbox.Sandbox) ([]string, error) {
	processes, err := s.Processes()
	if err != nil {
		return nil, err
	}
	if len(processes) == 0 {
		return nil, errNotUp(s)
	}
	var names []string
	for _, p := range processes {
		names = append(names, p.Name())
	}
	return names, nil
}

// supervise is run by the sandbox itself.
func (a *app) supervise() *cobra.Command {
	return &cobra.Command{
		Use:    "supervise",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// What it restarts must not outlive a test run that started it.
			s, err := a.open(sandbox.Options{Detach: false})
			if err == nil {
				s.Supervise(cmd.Context())
			}
			return err
		},
	}
}

// proxyCommand is run by the sandbox itself, as a syncer's link.
func proxyCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "proxy LISTEN TARGET",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			listener, err := net.Listen("tcp", args[0])
			if err != nil {
				return err
			}
			return proxy.Serve(cmd.Context(), listener, args[1])
		},
	}
}
