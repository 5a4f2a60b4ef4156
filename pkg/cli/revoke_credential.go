package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
)

// accountSuffixLength makes it unlikely that a name, and with it a revoked token, ever comes back.
const accountSuffixLength = 10

func newRevokeCredentialCommand(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke-credential (NAME | --hub)",
		Short: "Make every token of a cluster's syncer, or of the hub, useless",
		Long: `Make every token of a cluster's syncer, or of the hub, useless.

It moves the rights to a ServiceAccount with a new name, so it works even on a kcp
that never looks a token's account up. Running jobs go on. The syncer or the hub can
do nothing until sync or init has given it a new credential.`,
		Example: `  # East's token has leaked
  kubectl kcp workload revoke-credential east
  kubectl kcp workload sync east --syncer-image IMAGE -o east.yaml

  # The same for the hub, whose client certificate also loses its rights
  kubectl kcp workload revoke-credential --hub`,
	}
	hub := command.Flags().Bool("hub", false, "Revoke the hub's credentials")
	command.Args = func(command *cobra.Command, args []string) error {
		if *hub {
			return arguments()(command, args)
		}
		return arguments("NAME, the name of a SyncTarget, or --hub")(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
			if *hub {
				return env.revokeHub(ctx, ws)
			}
			return env.revokeSyncer(ctx, ws, args[0])
		})
	}
	return command
}

func (t terminal) revokeSyncer(ctx context.Context, ws *workspace, name string) error {
	target, err := ws.syncTarget(ctx, name)
	if err != nil {
		return err
	}
	old := client.ObjectKey{Namespace: protocol.TargetNamespace(name, target.UID), Name: manifests.SyncerAccount(target)}
	if _, err := ws.renameAccount(ctx, target, protocol.SyncerServiceAccount); err != nil {
		return err
	}
	if err := ws.apply(ctx, manifests.TargetAccess(target)...); err != nil {
		return err
	}
	if err := ws.deleteAccount(ctx, old); err != nil {
		return err
	}
	t.result("The tokens of the syncer of %s are revoked.", name)
	t.note("To give it a new one, run '%s sync %s' with the flags that it joined with, and apply the manifest.", plugin, name)
	return nil
}

func (t terminal) revokeHub(ctx context.Context, ws *workspace) error {
	if err := ws.requireCompute(); err != nil {
		return err
	}
	old, err := ws.hubIdentity(ctx)
	if err != nil {
		return err
	}
	account, err := ws.renameAccount(ctx, manifests.HubNamespace(), protocol.HubServiceAccount)
	if err != nil {
		return err
	}
	if err := ws.apply(ctx, manifests.HubAccess(manifests.HubIdentity{Account: account})...); err != nil {
		return err
	}
	if err := ws.deleteAccount(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: old.Account}); err != nil {
		return err
	}
	t.result("The hub's credentials are revoked.")
	t.note("Run '%s init', and restart the hub with its kubeconfig. "+
		"The hub can obtain the syncers' tokens, so if its credential has leaked, revoke theirs too.", plugin)
	return nil
}

// renameAccount records a new name for the ServiceAccount that belongs to an object, and returns it.
func (w *workspace) renameAccount(ctx context.Context, owner client.Object, prefix string) (string, error) {
	account := prefix + "-" + rand.String(accountSuffixLength)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, workload.AccountAnnotation, account)
	return account, w.Patch(ctx, owner, client.RawPatch(client.Merge.Type(), patch))
}

// deleteAccount deletes a ServiceAccount, and the Secret with its lasting token if there is one.
func (w *workspace) deleteAccount(ctx context.Context, key client.ObjectKey) error {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	for _, object := range []client.Object{account, manifests.LastingToken(key)} {
		if err := w.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting ServiceAccount %s and its token: %w", key, err)
		}
	}
	return nil
}
