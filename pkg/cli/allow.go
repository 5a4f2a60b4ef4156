package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
	"github.com/jobferry/jobferry/internal/manifests"
)

type allowOptions struct {
	subjects         subjectFlags
	readOnly, remove bool
}

func newAllowCommand(env *environment) *cobra.Command {
	var options allowOptions
	command := &cobra.Command{
		Use:   "allow (--user NAME | --group NAME)...",
		Short: "Let users or groups submit jobs in a namespace, or only read them",
		Long: `Let users or groups submit jobs in a namespace, or only read them. It needs an admin of the workspace.

Whoever may submit can create, pause and delete every job of the namespace, enter their pods, and
read and write its ConfigMaps, Secrets and ServiceAccounts. With --read-only they can see its jobs,
pods, logs, quota and history, and no Secret. Each use replaces what an earlier one gave them there.

The RoleBindings jobferry-edit and jobferry-view of the namespace list them.`,
		Example: `  # Let a colleague run jobs in namespace research
  kubectl kcp workload allow --user maria -n research

  # Let another team watch
  kubectl kcp workload allow --group reviewers --read-only -n research`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			subjects, err := options.subjects.parse(env.terminal)
			switch {
			case err != nil:
				return err
			case len(subjects) == 0:
				return usageError(command, errors.New("say whom to allow, by --user or --group"))
			case options.readOnly && options.remove:
				return errors.New("give --read-only or --remove, not both")
			}
			namespace, err := env.namespace()
			if err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				err := env.allow(ctx, ws, namespace, subjects, options)
				if apierrors.IsForbidden(err) {
					return fmt.Errorf("%w\nOnly an admin of %s can allow others.", err, ws.path)
				}
				return err
			})
		},
	}
	options.subjects.addFlags(command.Flags(), "is allowed")
	command.Flags().BoolVar(&options.readOnly, "read-only", false, "Let them read jobs and logs, and neither submit nor enter a pod")
	command.Flags().BoolVar(&options.remove, "remove", false, "Take away what this command gave them in the namespace")
	return command
}

func (t terminal) allow(ctx context.Context, ws *workspace, namespace string, subjects []rbacv1.Subject, options allowOptions) error {
	if err := ws.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{}); apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no namespace %q: create it, or choose another with -n", namespace)
	}
	granted, outcome := manifests.EditRole, "may submit jobs"
	switch {
	case options.remove:
		granted, outcome = "", "is no longer allowed"
	case options.readOnly:
		granted, outcome = manifests.ViewRole, "may read the jobs"
	}
	if granted != "" {
		if err := t.letIn(ctx, ws, subjects); err != nil {
			return err
		}
	}
	for _, role := range []string{manifests.ViewRole, manifests.EditRole} {
		binding := manifests.TenantRoleBinding(namespace, role)
		if role != granted && apierrors.IsNotFound(ws.Get(ctx, client.ObjectKeyFromObject(binding), binding)) {
			continue
		}
		if _, err := ws.createOrUpdate(ctx, binding, func() error {
			if role == granted {
				binding.Subjects = withSubjects(binding.Subjects, subjects)
			} else {
				binding.Subjects = slices.DeleteFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return slices.Contains(subjects, subject) })
			}
			return nil
		}); err != nil {
			return err
		}
	}
	for _, subject := range subjects {
		t.result("%s %q %s in namespace %s of %s.", subject.Kind, subject.Name, outcome, namespace, ws.path)
	}
	if options.remove {
		t.note("The ClusterRoleBinding %s still lets them into the workspace, for whatever other bindings give them.", manifests.AccessRoleBinding().Name)
	}
	return nil
}

// letIn makes sure of the roles, and of the right without which kcp lets nobody into a workspace.
func (t terminal) letIn(ctx context.Context, ws *workspace, subjects []rbacv1.Subject) error {
	var bindings apisv1alpha1.APIBindingList
	if err := ws.List(ctx, &bindings); err != nil {
		return err
	}
	i := slices.IndexFunc(bindings.Items, func(binding apisv1alpha1.APIBinding) bool {
		return slices.ContainsFunc(binding.Status.BoundResources, func(bound apisv1alpha1.BoundAPIResource) bool { return bound.Group == workload.GroupVersion.Group })
	})
	if i < 0 {
		return fmt.Errorf("%s binds no compute workspace, so it has no jobs to allow; run '%s bind COMPUTE' first", ws.path, plugin)
	}
	if err := t.ensureRoles(ctx, ws, &bindings.Items[i]); err != nil {
		return err
	}
	access := manifests.AccessRoleBinding()
	_, err := ws.createOrUpdate(ctx, access, func() error {
		access.Subjects = withSubjects(access.Subjects, subjects)
		return nil
	})
	return err
}

// ensureRoles covers the binding's resources, and the shipped kinds before the provider enables them.
func (t terminal) ensureRoles(ctx context.Context, ws *workspace, binding *apisv1alpha1.APIBinding) error {
	var resources []schema.GroupResource
	for _, bound := range binding.Status.BoundResources {
		resources = append(resources, schema.GroupResource{Group: bound.Group, Resource: bound.Resource})
	}
	for _, kind := range shipped.Shipped() {
		resources = append(resources, kind.Resource().GroupResource())
	}
	if err := ws.apply(ctx, manifests.TenantRoles(resources)...); err != nil {
		return err
	}
	for _, role := range manifests.AggregatingRoles() {
		switch err := ws.Create(ctx, role.DeepCopy()); {
		case !apierrors.IsAlreadyExists(err):
			if err != nil {
				return err
			}
		case ws.Get(ctx, client.ObjectKeyFromObject(role), role) == nil && role.AggregationRule == nil:
			t.warn("this workspace has a ClusterRole %s of its own, which is left as it is. Bind %s or %s beside it.", role.Name, manifests.EditRole, manifests.ViewRole)
		}
	}
	return nil
}
