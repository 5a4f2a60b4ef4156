package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/test/sandbox"
	"github.com/jobferry/jobferry/test/sandbox/internal/isolate"
	"github.com/jobferry/jobferry/test/sandbox/internal/raydashboard"
)

func (a *app) install() *cobra.Command {
	return &cobra.Command{
		Use:       "install kuberay|training-operator|mpi-operator",
		Short:     "Run a real operator on the clusters, and enable its kinds",
		Args:      oneArgument("an operator: kuberay, training-operator or mpi-operator"),
		ValidArgs: []string{sandbox.KubeRay.Name, sandbox.TrainingOperator.Name, sandbox.MPIOperator.Name},
		RunE: a.run(func(cmd *cobra.Command, s *sandbox.Sandbox, args []string) error {
			operator, err := sandbox.FindOperator(args[0])
			if err != nil {
				return err
			}
			if _, err := processNames(s); err != nil {
				return err
			}
			unlock, err := lock(s)
			if err != nil {
				return err
			}
			defer unlock()
			return s.Install(cmd.Context(), operator, cmd.OutOrStdout())
		}),
	}
}

// isolateCommand is run by the sandbox itself, around an operator.
func isolateCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "isolate CONFIG",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var config isolate.Config
			if err := json.Unmarshal([]byte(args[0]), &config); err != nil {
				return fmt.Errorf("this command is the sandbox's own: run an operator with sandbox install: %w", err)
			}
			return isolate.Run(cmd.Context(), config)
		},
	}
}

// rayDashboardCommand is run by the sandbox itself, beside KubeRay.
func rayDashboardCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "ray-dashboard LISTEN KUBECONFIG",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, err := sandbox.LoadAccess(args[1])
			if err != nil {
				return err
			}
			dashboard := raydashboard.Dashboard{Cluster: cluster.Client, RunFor: sandbox.RunForAnnotation, ExitCode: sandbox.ExitCodeAnnotation}
			server := &http.Server{Addr: args[0], Handler: dashboard.Handler(), ReadHeaderTimeout: time.Minute}
			defer context.AfterFunc(cmd.Context(), func() { _ = server.Close() })()
			if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
}
