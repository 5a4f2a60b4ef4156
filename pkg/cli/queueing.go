package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
)

func newQueueingCommand(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:   "queueing [on|off]",
		Short: "Show or choose whether jobs that name no queue must wait for quota",
		Long: `Show or choose whether jobs that name no queue must wait for quota.

The first ClusterQueue turns queueing on, unless this command has turned it off.
Deleting the last one does not turn it off. A job that names a queue always
waits for it.`,
		Example: `  # Let jobs that name no queue run at once
  kubectl kcp workload queueing off`,
		ValidArgs: []string{"on", "off"},
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if args[0] != "on" && args[0] != "off" {
				return usageError(command, fmt.Errorf("queueing is on or off, not %q", args[0]))
			}
			return arguments("on or off")(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				if err := ws.requireCompute(); err != nil {
					return err
				}
				if len(args) == 0 {
					return env.showQueueing(ctx, ws)
				}
				if err := ws.apply(ctx, manifests.HubNamespace(), queueingConfigMap(args[0] == "on")); err != nil {
					return err
				}
				env.result("Queueing is %s.", args[0])
				return nil
			})
		},
	}
}

func queueingConfigMap(on bool) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap},
		Data:       map[string]string{protocol.QueueingKey: strconv.FormatBool(on)},
	}
}

func (t terminal) showQueueing(ctx context.Context, ws *workspace) error {
	var setting corev1.ConfigMap
	err := ws.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap}, &setting)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return err
	case err != nil:
		t.result("Queueing is off until the hub sees a ClusterQueue.")
	case setting.Data[protocol.QueueingKey] == "true":
		t.result("Queueing is on.")
	default:
		t.result("Queueing is off.")
	}
	return nil
}
