package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/jobferry/jobferry/internal/manifests"
)

const (
	serviceAccountPrefix = "system:serviceaccount"
	// globalAccountPrefix starts the name that a ServiceAccount has outside its own workspace, from kcp v0.31.
	globalAccountPrefix = "system:kcp:serviceaccount"
)

// shareCommandFor returns the command that lets a user bind.
func shareCommandFor(user authenticationv1.UserInfo, recentKCP bool) string {
	account, isAccount := strings.CutPrefix(user.Username, serviceAccountPrefix+":")
	if !isAccount {
		return plugin + " share --user " + shellWord(user.Username)
	}
	if home := user.Extra["authentication.kcp.io/cluster-name"]; recentKCP && len(home) == 1 {
		return plugin + " share --user " + shellWord(globalAccountPrefix+":"+home[0]+":"+account)
	}
	return plugin + " share --group system:authenticated\n\nThis kcp does not recognise a ServiceAccount outside its own workspace. Bind as a user, or share with everyone."
}

func newShareCommand(env *environment) *cobra.Command {
	var named subjectFlags
	command := &cobra.Command{
		Use:   "share (--user NAME | --group NAME)...",
		Short: "Let users or groups bind this compute workspace",
		Long: `Let users or groups bind this compute workspace.

They can read nothing in it, and use no ClusterQueue until it is granted. The
ClusterRoleBinding jobferry-bind lists them.`,
		Example: `  # Let a team bind
  kubectl kcp workload share --group team-a

  # Let every user of this kcp bind
  kubectl kcp workload share --group system:authenticated`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			subjects, err := named.parse(env.terminal)
			if err != nil {
				return err
			}
			if len(subjects) == 0 {
				return usageError(command, errors.New("say whom to share with, by --user or --group"))
			}
			for _, subject := range subjects {
				if strings.HasPrefix(subject.Name, serviceAccountPrefix) {
					env.warn("this names a ServiceAccount of the compute workspace. From kcp v0.31, one of another workspace is %s:CLUSTER:NAMESPACE:NAME. "+
						"Before that it is only in the group system:authenticated.", globalAccountPrefix)
				}
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.share(ctx, ws, subjects)
			})
		},
	}
	named.addFlags(command.Flags(), "may bind")
	return command
}

func (t terminal) share(ctx context.Context, ws *workspace, subjects []rbacv1.Subject) error {
	if err := ws.requireCompute(); err != nil {
		return err
	}
	if err := ws.apply(ctx, manifests.BindRole()); err != nil {
		return err
	}
	binding := manifests.BindRoleBinding()
	_, err := ws.createOrUpdate(ctx, binding, func() error {
		binding.Subjects = withSubjects(binding.Subjects, subjects)
		return nil
	})
	if err != nil {
		return err
	}
	for _, subject := range subjects {
		t.result("%s %q may bind %s.", subject.Kind, subject.Name, ws.path)
	}
	t.note("In their own workspace, they run:\n\n  %s bind %s\n", plugin, shellWord(ws.path.String()))
	return nil
}
