package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/test/sandbox"
	"github.com/jobferry/jobferry/test/sandbox/internal/process"
)

func (a *app) up() *cobra.Command {
	var node nodeKind
	return node.addFlag(&cobra.Command{
		Use:   "up",
		Short: "Start whatever is not running, and wait until jobs can be submitted",
		Args:  cobra.NoArgs,
		RunE: a.run(func(cmd *cobra.Command, s *sandbox.Sandbox, _ []string) error {
			if _, err := bringUp(cmd, s, node); err != nil {
				return err
			}
			printNextSteps(cmd, s, node)
			return nil
		}),
	})
}

func bringUp(cmd *cobra.Command, s *sandbox.Sandbox, node nodeKind) (*sandbox.Fleet, error) {
	up, again := s.Up, "make up"
	if node == realNode {
		if err := s.CheckRealNode(); err != nil {
			return nil, err
		}
		up, again = s.UpReal, "make up NODE=real"
	}
	unlock, err := lock(s)
	if err != nil {
		return nil, err
	}
	defer unlock()

	fmt.Fprintf(cmd.OutOrStdout(), "Starting the sandbox. Its logs are in %s.\n", shellPath(filepath.Join(s.Dir, "logs")))
	started := time.Now()
	var printing sync.Mutex
	fleet, err := up(cmd.Context(), func(step string) {
		printing.Lock()
		defer printing.Unlock()
		fmt.Fprintf(cmd.OutOrStdout(), "%4.0fs  %s\n", time.Since(started).Seconds(), step)
	})
	if err != nil {
		return nil, fmt.Errorf("%w\nThe other parts are still running. %s tries again, and make down stops them", err, again)
	}
	return fleet, nil
}

// lock keeps an up from overlapping a down or another up.
func lock(s *sandbox.Sandbox) (unlock func(), err error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	return process.Lock(filepath.Join(s.Dir, ".lock"))
}

func printNextSteps(cmd *cobra.Command, s *sandbox.Sandbox, node nodeKind) {
	job := "kubectl create job hello --image=busybox"
	if node == realNode {
		job += " -- echo hi\n  kubectl kcp workload logs --follow job/hello"
	}
	fmt.Fprintf(cmd.OutOrStdout(), `
The sandbox is up. Try next:

  . %s
  export KUBECONFIG=%s
  %s
  kubectl get jobs,workloads
  kubectl --kubeconfig %s get synctargets,clusterqueues
  sandbox cut east    # a partition; sandbox heal east ends it

To stop it: make down

To see it in a browser, after the first two lines above:

  kubectl kcp workload dashboard
  kubectl kcp workload dashboard --kubeconfig %[4]s    # as the provider
`, shellPath(s.EnvFile()), shellPath(s.Kubeconfig("team-a")), job, shellPath(s.Kubeconfig("compute")))
}

func (a *app) down() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop everything and delete its data, but keep the logs",
		Args:  cobra.NoArgs,
		RunE: a.run(func(cmd *cobra.Command, s *sandbox.Sandbox, _ []string) error {
			if _, err := os.Stat(s.Dir); err == nil {
				unlock, err := lock(s)
				if err != nil {
					return err
				}
				defer unlock()
			}
			if err := s.Down(); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The sandbox is down.")
			return nil
		}),
	}
}

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "List the processes, with their state and log",
		Args:  cobra.NoArgs,
		RunE: a.run(func(cmd *cobra.Command, s *sandbox.Sandbox, _ []string) error {
			processes, err := s.Processes()
			if err != nil {
				return err
			}
			if len(processes) == 0 {
				return errNotUp(s)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
			fmt.Fprintln(table, "NAME\tSTATE\tPID\tLOG")
			for _, p := range processes {
				pid := "-"
				if id := p.PID(); id != 0 {
					pid = fmt.Sprint(id)
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.Name(), p.State(), pid, shellPath(p.LogFile()))
			}
			return table.Flush()
		}),
	}
}

func errNotUp(s *sandbox.Sandbox) error {
	return fmt.Errorf("no sandbox is up in %s: run make up", s.Dir)
}
