package cli

import (
	"context"
	"fmt"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/internal/protocol"
)

const computeArgument = "COMPUTE, the path of the compute workspace, such as root:compute"

func newBindCommand(env *environment) *cobra.Command {
	var queue string
	command := &cobra.Command{
		Use:   "bind COMPUTE",
		Short: "Get a compute workspace's job APIs in this workspace",
		Long: `Get a compute workspace's job APIs in this workspace.

It binds the APIExport, accepts its claims and waits until the APIs are served.
The claims let the provider's hub read and write this workspace's namespaces,
ConfigMaps, Secrets, ServiceAccounts and events.`,
		Example: `  # Run this workspace's jobs on the clusters of root:compute
  kubectl kcp workload bind root:compute

  # Also send the jobs of namespace research to the ClusterQueue team-a
  kubectl kcp workload bind root:compute --queue team-a -n research`,
		Args: arguments(computeArgument),
		RunE: func(command *cobra.Command, args []string) error {
			compute, err := parseWorkspace(args[0])
			if err != nil {
				return err
			}
			if command.Flags().Changed("queue") && len(validation.IsDNS1123Subdomain(queue)) > 0 {
				return fmt.Errorf("--queue %q cannot name a ClusterQueue: use lowercase letters, digits, dashes and dots", queue)
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.bind(ctx, ws, compute, queue)
			})
		},
	}
	command.Flags().StringVar(&queue, "queue", "", "Also create the LocalQueue default, pointing to this ClusterQueue")
	command.AddCommand(newBindComputeCommand(env))
	return command
}

func (e *environment) bind(ctx context.Context, ws *workspace, compute logicalcluster.Path, queue string) error {
	binding, err := e.ensureBinding(ctx, ws, compute)
	if err != nil {
		return err
	}
	if err := e.waitUntilUsable(ctx, ws, binding); err != nil {
		return err
	}
	e.reportBinding(binding, compute)
	if queue == "" {
		e.note("This workspace's logical cluster is %s.", logicalcluster.From(binding))
		return nil
	}
	if err := e.ensureDefaultQueue(ctx, ws, queue); err != nil {
		return err
	}
	e.note("Jobs wait until the ClusterQueue is granted to this workspace. If it is not yet, the provider runs:\n\n  %s grant %s %s\n",
		plugin, queue, logicalcluster.From(binding))
	return nil
}

func (e *environment) ensureDefaultQueue(ctx context.Context, ws *workspace, clusterQueue string) error {
	namespace, _, err := e.connection.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	if err := ws.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{}); apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no namespace %q for the LocalQueue: create it, or choose another with -n", namespace)
	}
	queue := &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: protocol.DefaultLocalQueue},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(clusterQueue)},
	}
	outcome, err := ws.createOrUpdate(ctx, queue, func() error {
		if string(queue.Spec.ClusterQueue) != clusterQueue {
			return fmt.Errorf("LocalQueue %s points to ClusterQueue %q, which cannot be changed. To replace it, first run 'kubectl delete localqueue %[1]s -n %[3]s'",
				queue.Name, queue.Spec.ClusterQueue, queue.Namespace)
		}
		return nil
	})
	if err != nil {
		return err
	}
	e.result("localqueue.%s/%s %s in namespace %s", kueue.SchemeGroupVersion.Group, queue.Name, outcome, namespace)
	return nil
}
