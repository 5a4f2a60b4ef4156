package cli

import (
	"context"
	"fmt"

	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/workspacepath"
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
ConfigMaps, Secrets, ServiceAccounts and events.

It also extends the workspace's roles view, edit and admin to the export's kinds.
Whoever has view may then read logs, and whoever has edit may enter pods.`,
		Example: `  # Run this workspace's jobs on the clusters of root:compute
  kubectl kcp workload bind root:compute

  # Also send the jobs of namespace research to the ClusterQueue team-a
  kubectl kcp workload bind root:compute --queue team-a -n research`,
		Args: arguments(computeArgument),
		RunE: func(command *cobra.Command, args []string) error {
			compute, err := workspacepath.Parse(args[0])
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
	if err := e.ensureRoles(ctx, ws, binding); err != nil {
		e.warn("the roles view and edit do not cover all kinds of job here until an admin of the workspace runs this command: %v", err)
	}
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
	namespace, err := e.namespace()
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

// retiredBindFlags are those of kcp's old "bind compute", with what replaces them.
var retiredBindFlags = map[string]string{
	"apiexports":         "the APIExport " + protocol.Export + " holds every synced resource",
	"location-selectors": "jobs may run on any cluster. To choose, annotate the namespace or the job with " + workload.TargetSelectorAnnotation,
	"namespace-selector": "the jobs of every namespace run. To limit that, set spec.namespaceSelector on the ClusterQueue",
	"name":               "there are no Placements to name",
}

// newBindComputeCommand is what the program kubectl-kcp-bind-compute runs.
func newBindComputeCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "compute COMPUTE",
		Short: "The same as bind, as kcp's old plugin spelled it",
		Example: `  # Run this workspace's jobs on the clusters of root:compute
  kubectl kcp bind compute root:compute`,
		Args:              arguments(computeArgument),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			compute, err := workspacepath.Parse(args[0])
			if err != nil {
				return err
			}
			command.Flags().Visit(func(flag *pflag.Flag) {
				if replacement, retired := retiredBindFlags[flag.Name]; retired {
					env.warn("--%s is ignored: %s.", flag.Name, replacement)
				}
			})
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.bind(ctx, ws, compute, "")
			})
		},
	}
	for name := range retiredBindFlags {
		command.Flags().String(name, "", "")
		command.Flags().Lookup(name).Hidden = true
	}
	return command
}
