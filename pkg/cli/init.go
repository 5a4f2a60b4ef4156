package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	"github.com/kcp-dev/logicalcluster/v3"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/config/crds"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/shardroute"
	"github.com/jobferry/jobferry/internal/workspacepath"
	"github.com/jobferry/jobferry/pkg/kcp"
)

// initRequest is the input of the init command.
type initRequest struct {
	route  route
	shards shardroute.Options
	// tokenLifetime is zero for a token that never expires.
	tokenLifetime            time.Duration
	certificateFile, keyFile string

	// certificate is what the two files hold, and user is whom it names.
	certificate *clientcmdapi.AuthInfo
	user        string
}

func newInitCommand(env *environment) *cobra.Command {
	var request initRequest
	var outputFile string
	command := &cobra.Command{
		Use:   "init --output-file FILE",
		Short: "Make this a compute workspace, and write the hub's kubeconfig",
		Long: `Make this a compute workspace, and write the hub's kubeconfig.

It installs the missing CRDs, creates the hub's ServiceAccount and RBAC, and tries
the hub's credential on kcp and on each shard that it can find. Running it again
updates the RBAC. Without --token-lifetime it writes the same token each time, and
that token never expires.`,
		Example: `  # Prepare the workspace, and start a hub that renews its token
  kubectl kcp workload init --token-lifetime 24h --output-file hub.kubeconfig
  hub --kubeconfig hub.kubeconfig --token-file hub.token

  # Let the hub use a client certificate instead
  kubectl kcp workload init --hub-certificate tls.crt --hub-key tls.key -o hub.kubeconfig`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			if err := request.complete(); err != nil {
				return err
			}
			output, err := env.openSecretOutput("--output-file", outputFile)
			if err != nil {
				return err
			}
			return env.inWorkspace(command.Context(), func(ctx context.Context, ws *workspace) error {
				return env.initialize(ctx, ws, request, output)
			})
		},
	}
	flags := command.Flags()
	flags.StringVarP(&outputFile, "output-file", "o", "", "Where to write the hub's kubeconfig, or - for standard output")
	flags.DurationVar(&request.tokenLifetime, "token-lifetime", 0, "How long each of the hub's tokens lasts. The hub renews it if it has somewhere to save the next, as the chart's has (default: for ever)")
	flags.StringVar(&request.certificateFile, "hub-certificate", "", "A client certificate for the hub to use in place of a token. Its common name gets the hub's rights")
	flags.StringVar(&request.keyFile, "hub-key", "", "The key of --hub-certificate")
	request.route.addFlags(flags, "the hub")
	request.shards.AddFlags(flags)
	return command
}

// complete checks the flags, and reads the certificate.
func (r *initRequest) complete() (err error) {
	if r.route, err = r.route.parsed(); err != nil {
		return err
	}
	switch {
	case (r.certificateFile == "") != (r.keyFile == ""):
		return errors.New("--hub-certificate and --hub-key go together: give both")
	case r.certificateFile != "" && r.tokenLifetime != 0:
		return errors.New("a hub with --hub-certificate has no token: leave out --token-lifetime")
	case r.certificateFile != "":
		return r.readCertificate()
	case r.tokenLifetime != 0:
		return checkTokenLifetime(r.tokenLifetime)
	}
	return nil
}

func (r *initRequest) readCertificate() error {
	certificate, err := os.ReadFile(r.certificateFile)
	if err != nil {
		return fmt.Errorf("--hub-certificate: %w", err)
	}
	key, err := os.ReadFile(r.keyFile)
	if err != nil {
		return fmt.Errorf("--hub-key: %w", err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return fmt.Errorf("--hub-certificate and --hub-key must be a certificate and its key, as PEM: %w", err)
	}
	if r.user = pair.Leaf.Subject.CommonName; r.user == "" {
		return errors.New("--hub-certificate has no common name, which kcp takes for the user: issue one that has")
	}
	r.certificate = &clientcmdapi.AuthInfo{ClientCertificateData: certificate, ClientKeyData: key}
	return nil
}

func (e *environment) initialize(ctx context.Context, ws *workspace, request initRequest, output secretOutput) error {
	if err := e.installCRDs(ctx, ws); err != nil {
		return err
	}
	identity, err := ws.hubIdentity(ctx)
	if err != nil {
		return err
	}
	if request.user != "" {
		identity.User = request.user
	}
	if err := ws.apply(ctx, manifests.HubAccess(identity)...); err != nil {
		return err
	}
	hub, err := e.hubCredential(ctx, ws, request, identity)
	if err != nil {
		return err
	}
	cluster, err := request.route.cluster(ctx, ws)
	if err != nil {
		return err
	}
	if err := e.tryAsHub(ctx, ws, hub, cluster, request.shards); err != nil {
		return err
	}
	kubeconfig, err := clientcmd.Write(hub.kubeconfig(cluster))
	if err != nil {
		return err
	}
	if err := output.write(kubeconfig); err != nil {
		return err
	}

	e.warnOfRoute(cluster)
	if request.tokenLifetime == 0 {
		e.note("%s is a compute workspace. Keep the hub's kubeconfig secret, and start the hub:\n\n  hub --kubeconfig %s\n", ws.path, output)
		return nil
	}
	e.note("%s is a compute workspace. Keep the hub's kubeconfig secret, and start the hub within %s, with the chart or as:\n\n"+
		"  hub --kubeconfig %s --token-file hub.token\n", ws.path, duration.HumanDuration(request.tokenLifetime), output)
	return nil
}

// hubIdentity returns who has the hub's rights now, or will have in a new compute workspace.
func (w *workspace) hubIdentity(ctx context.Context) (manifests.HubIdentity, error) {
	var namespace corev1.Namespace
	var binding rbacv1.ClusterRoleBinding
	err := errors.Join(
		client.IgnoreNotFound(w.Get(ctx, client.ObjectKey{Name: protocol.HubNamespace}, &namespace)),
		client.IgnoreNotFound(w.Get(ctx, client.ObjectKey{Name: manifests.HubRole}, &binding)),
	)
	return manifests.HubIdentityOf(&namespace, &binding), err
}

func (t terminal) hubCredential(ctx context.Context, ws *workspace, request initRequest, identity manifests.HubIdentity) (credential, error) {
	account := client.ObjectKey{Namespace: protocol.HubNamespace, Name: identity.Account}
	switch {
	case request.certificate != nil:
		cluster, err := kcp.WorkspaceName(ctx, ws)
		return credential{account, logicalcluster.Name(cluster), request.certificate}, err
	case request.tokenLifetime != 0:
		return requestCredential(ctx, ws, account, request.tokenLifetime)
	}
	return t.lastingCredential(ctx, ws, account)
}

func (t terminal) installCRDs(ctx context.Context, ws *workspace) error {
	t.note("Checking the CRDs in %s...", ws.path)
	return crds.InstallMissing(ctx, ws.config)
}

// tryAsHub tries a credential wherever the hub will use it. A shard that refuses it is only a warning, since
// the hub can serve the others.
func (t terminal) tryAsHub(ctx context.Context, ws *workspace, hub credential, cluster *clientcmdapi.Cluster, options shardroute.Options) error {
	if _, err := t.try(ctx, hub, cluster); errors.Is(err, errUntried) {
		t.warn("%v. If the hub cannot reach it either, its log says so.", err)
	} else if err != nil {
		return err
	}

	config, err := clientcmd.NewDefaultClientConfig(hub.kubeconfig(cluster), nil).ClientConfig()
	if err != nil {
		return err
	}
	options.PublishedCA = shardroute.PublishedIn(ws)
	if config, err = shardroute.Config(config, options); err != nil {
		return err
	}
	endpoints := ws.findEndpoints(ctx, hub.cluster)
	if len(endpoints) == 0 {
		t.note("You cannot list kcp's shards, so the credential was not tried on them. Once the hub runs, '%s doctor' shows whether they accept it.", plugin)
	}

	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	errs := make([]error, len(endpoints))
	var tries sync.WaitGroup
	for i, endpoint := range endpoints {
		tries.Go(func() { _, errs[i] = kcp.ListBindingsAt(ctx, config, endpoint) })
	}
	tries.Wait()
	for i, endpoint := range endpoints {
		t.reportShardTry(endpoint, errs[i])
	}
	return nil
}

func (t terminal) reportShardTry(endpoint string, err error) {
	if err == nil {
		return
	}
	switch diagnosis := shardroute.Diagnose(endpoint, err); diagnosis.Reason {
	case shardroute.NotServing:
		// It has taken the credential. The export does not exist until the hub has run.
	case shardroute.Unreachable:
		t.note("The shard at %s cannot be tried from here: %s %s", shardroute.Address(endpoint), asSentence(diagnosis.Cause), diagnosis.Remedy)
	default:
		t.warn("the hub will not see the workspaces on the shard at %s: %s %s", shardroute.Address(endpoint), asSentence(diagnosis.Cause), diagnosis.Remedy)
	}
}

// findEndpoints returns where the shards serve the export, or will, as far as the user may know.
func (w *workspace) findEndpoints(ctx context.Context, compute logicalcluster.Name) []string {
	var shards corev1alpha1.ShardList
	root, err := w.other(logicalcluster.NewPath(workspacepath.Root))
	if err == nil {
		err = root.List(ctx, &shards)
	}
	if err != nil {
		// Only an admin of the root workspace may list them.
		listed, _ := kcp.Endpoints(ctx, w)
		return sets.List(listed)
	}
	var endpoints []string
	for _, shard := range shards.Items {
		endpoints = append(endpoints, kcp.EndpointOn(&shard, compute.String()))
	}
	return endpoints
}
