// Command hub publishes the fleet's APIs in a kcp workspace, and queues and places the jobs of the
// workspaces that bind them.
package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jobferry/jobferry/internal/program"
	"github.com/jobferry/jobferry/pkg/dispatch"
)

func main() {
	var options hubOptions
	options.Dispatch.Charging = &dispatch.Charging{}
	var kubeconfig, kubeContext string
	command := &cobra.Command{
		Use:   "hub",
		Short: "Publish the fleet's APIs, and queue and place jobs",
		Example: `  # In the compute workspace:
  kubectl kcp workload init --output-file hub.kubeconfig
  hub --kubeconfig hub.kubeconfig`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !command.Flags().Changed("pods-recovery-timeout") {
				options.Dispatch.PodsRecoveryTimeout = options.Dispatch.PodsReadyTimeout
			}
			if err := validate(options); err != nil {
				return err
			}
			config, err := program.LoadConfig(kubeconfig, kubeContext)
			if err != nil {
				return fmt.Errorf("loading the kubeconfig; `kubectl kcp workload init` writes one for --kubeconfig: %w", err)
			}
			// The number of workers is the limit.
			config.QPS = -1
			return run(command.Context(), config, options)
		},
	}

	flags := command.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "Kubeconfig whose server is the compute workspace.")
	flags.StringVar(&kubeContext, "context", "", "Context to use instead of the kubeconfig's current one.")
	flags.StringVar(&options.Token.File, "token-file", "", "File in which to save the successors of a token that expires. Without it or --token-secret, the token is not renewed.")
	flags.StringVar(&options.Token.Secret, "token-secret", "", "NAMESPACE/NAME of a Secret on the hub's own cluster, to use in place of --token-file.")
	options.Shards.AddFlags(flags)
	flags.StringVar(&options.Admission.BindAddress, "webhook-bind-address", "", "HOST:PORT to serve workspace admission on. By default, a free port on loopback.")
	flags.StringVar(&options.Admission.URL, "webhook-url", "", "https://HOST:PORT at which kcp reaches workspace admission. By default, the address that was bound.")
	flags.StringVar(&options.Logs.BindAddress, "logs-bind-address", "", "HOST:PORT to serve logs, pods and queue positions on. By default, a free port on loopback.")
	flags.StringVar(&options.Logs.URL, "logs-url", "", "https://HOST:PORT at which users and syncers reach --logs-bind-address. By default, the address that was bound.")
	flags.IntVar(&options.Logs.MaxStreams, "logs-max-streams", 32, "How many log streams one workspace may have open at once.")
	flags.IntVar(&options.Logs.MaxSessions, "exec-max-sessions", 32, "How many sessions of exec, attach and port-forward one workspace may have open at once.")
	flags.DurationVar(&options.Logs.IdleTimeout, "exec-idle-timeout", time.Hour, "Close a session that has carried nothing but pings for this long.")
	flags.BoolVar(&options.Dispatch.ManageJobsWithoutQueueName, "manage-jobs-without-queue-name", true,
		`While queueing is on, send a job that names no queue to the LocalQueue "default". If false, such a job bypasses quota.`)
	flags.BoolVar(&options.Dispatch.FairSharing, "fair-sharing", false, "Share a cohort's spare quota by the queues' weights, and preempt to that end.")
	flags.DurationVar(&options.Dispatch.PodsReadyTimeout, "pods-ready-timeout", 30*time.Minute, "Requeue an admitted job whose pods are not all ready in this time; 0 waits for ever.")
	flags.DurationVar(&options.Dispatch.PodsRecoveryTimeout, "pods-recovery-timeout", 0, "The same for a job whose pods were all ready, and no longer are. By default, --pods-ready-timeout.")
	flags.StringSliceVar(&options.Dispatch.Charging.ExcludedPrefixes, "exclude-resource-prefixes", nil, "Resources whose names begin with one of these need room and no quota, such as ephemeral-storage.")
	flags.StringToStringVar(&options.Dispatch.Charging.DeviceClasses, "device-class-mappings", nil, "CLASS=RESOURCE pairs, which charge the devices of a DeviceClass under a name in the quotas.")
	flags.DurationVar(&options.Dispatch.HeartbeatTimeout, "heartbeat-timeout", 40*time.Second, "How long a cluster may be silent and still get new jobs.")
	options.History.addFlags(flags)
	options.Manager.Add(flags)
	program.Main(command)
}

func validate(options hubOptions) error {
	if timeout := options.Dispatch.HeartbeatTimeout; timeout < 10*time.Second {
		return fmt.Errorf("--heartbeat-timeout is %s; use at least 10s, since syncers beat every 5s", timeout)
	}
	if timeout := options.Dispatch.PodsReadyTimeout; timeout < 0 {
		return fmt.Errorf("--pods-ready-timeout is %s; use a positive duration, or 0 to turn it off", timeout)
	}
	if timeout := options.Dispatch.PodsRecoveryTimeout; timeout < 0 {
		return fmt.Errorf("--pods-recovery-timeout is %s; use a positive duration, or 0 to turn it off", timeout)
	}
	if streams := options.Logs.MaxStreams; streams < 1 {
		return fmt.Errorf("--logs-max-streams is %d; use at least 1", streams)
	}
	if sessions := options.Logs.MaxSessions; sessions < 1 {
		return fmt.Errorf("--exec-max-sessions is %d; use at least 1. A cluster allows none until it is joined with --allow-exec", sessions)
	}
	if timeout := options.Logs.IdleTimeout; timeout <= 0 {
		return fmt.Errorf("--exec-idle-timeout is %s; use a positive duration, such as 1h", timeout)
	}
	return cmp.Or(validateCharging(options.Dispatch.Charging), options.Token.Validate(), options.History.Validate(), options.Manager.Validate())
}

func validateCharging(charging *dispatch.Charging) error {
	for _, prefix := range charging.ExcludedPrefixes {
		if prefix == "" || strings.ContainsFunc(prefix, unicode.IsSpace) {
			return fmt.Errorf("--exclude-resource-prefixes has the entry %q; give the beginnings of resources' names, with only a comma between two", prefix)
		}
	}
	for class, resource := range charging.DeviceClasses {
		if len(validation.IsDNS1123Subdomain(class)) > 0 || len(validation.IsQualifiedName(resource)) > 0 {
			return fmt.Errorf("--device-class-mappings has the entry %q; write it like gpu.nvidia.com=nvidia.com/gpu", class+"="+resource)
		}
	}
	return nil
}
