package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/shardroute"
)

const (
	// minTokenLifetime is the least that kcp grants.
	minTokenLifetime = 10 * time.Minute
	maxTokenLifetime = 365 * 24 * time.Hour

	// contactTimeout bounds a request to an address that may be meant for another network.
	contactTimeout = 5 * time.Second
	// acceptanceGrace lets a new ServiceAccount reach kcp's caches.
	acceptanceGrace = 10 * time.Second
)

// credential is what a hub or a syncer proves itself with in the compute workspace.
type credential struct {
	// account names the kubeconfig's user and namespace.
	account client.ObjectKey
	cluster logicalcluster.Name
	secret  *clientcmdapi.AuthInfo
}

func checkTokenLifetime(lifetime time.Duration) error {
	if lifetime < minTokenLifetime || lifetime > maxTokenLifetime {
		return fmt.Errorf("--token-lifetime is %s: use from %s to %s", lifetime, minTokenLifetime, maxTokenLifetime)
	}
	return nil
}

// lastingCredential returns an account's token that never expires, which kcp puts in a Secret.
func (t terminal) lastingCredential(ctx context.Context, ws *workspace, account client.ObjectKey) (credential, error) {
	secret := manifests.LastingToken(account)
	if err := ws.apply(ctx, secret); err != nil {
		return credential{}, err
	}
	key := client.ObjectKeyFromObject(secret)
	err := t.waitFor(ctx, func() (string, error) {
		if err := ws.Get(ctx, key, secret); err != nil {
			return "", err
		}
		if len(secret.Data[corev1.ServiceAccountTokenKey]) == 0 {
			return fmt.Sprintf("kcp to put a token in Secret %s", key), nil
		}
		return "", nil
	})
	return credential{account, logicalcluster.From(secret), &clientcmdapi.AuthInfo{Token: string(secret.Data[corev1.ServiceAccountTokenKey])}}, err
}

// requestCredential returns a new token of an account, which expires.
func requestCredential(ctx context.Context, ws *workspace, key client.ObjectKey, lifetime time.Duration) (credential, error) {
	var account corev1.ServiceAccount
	if err := ws.Get(ctx, key, &account); err != nil {
		return credential{}, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	if err := ws.SubResource("token").Create(ctx, &account, request); err != nil {
		return credential{}, fmt.Errorf("requesting a token of ServiceAccount %s: %w", key, err)
	}
	return credential{key, logicalcluster.From(&account), &clientcmdapi.AuthInfo{Token: request.Status.Token}}, nil
}

// kubeconfig returns a kubeconfig that stands alone and holds nothing of the user's credential.
func (c credential) kubeconfig(kcp *clientcmdapi.Cluster) clientcmdapi.Config {
	const name = "compute"
	cluster := kcp.DeepCopy()
	cluster.Server += c.cluster.Path().RequestPath()
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.account.Name: c.secret},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: c.account.Name, Namespace: c.account.Namespace}},
		CurrentContext: name,
	}
}

// errUntried marks a route that cannot be tried from this machine.
var errUntried = errors.New("cannot be tried from here")

// try waits until kcp accepts the credential by a route, and returns that connection.
func (t terminal) try(ctx context.Context, c credential, kcp *clientcmdapi.Cluster) (*workspace, error) {
	config, err := clientcmd.NewDefaultClientConfig(c.kubeconfig(kcp), nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Timeout = probeTimeout
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	err = t.waitFor(ctx, func() (string, error) {
		ctx, cancel := context.WithTimeout(ctx, contactTimeout)
		defer cancel()
		var status apierrors.APIStatus
		switch err := server.RESTClient().Get().AbsPath("api").Do(ctx).Error(); {
		case err == nil:
			return "", nil
		case !errors.As(err, &status):
			return "", fmt.Errorf("%s %w: %s", kcp.Server, errUntried, shardroute.Diagnose(kcp.Server, err).Cause)
		case time.Since(started) < acceptanceGrace:
			return "kcp to accept the new credential", nil
		default:
			return "", c.explainRefusal(kcp.Server, err)
		}
	})
	if err != nil {
		return nil, err
	}
	return newWorkspace(config)
}

func (c credential) explainRefusal(server string, err error) error {
	switch {
	case !shardroute.Unauthenticated(err):
		return fmt.Errorf("%s refuses the new credential: %w\nCheck that it is an address of the same kcp.", server, err)
	case c.secret.Token == "":
		return fmt.Errorf("%s does not accept the certificate: %w\nUse one from an authority in that server's --client-ca-file.", server, err)
	}
	return fmt.Errorf("%s does not accept a ServiceAccount's token: %w\n"+
		"Give kcp's front-proxy each shard's --service-account-key-file and, with several shards, --service-account-lookup=false. "+
		"With kcp's operator, set spec.auth.serviceAccount.enabled on the FrontProxy. Or pass a --kcp-url that leads straight to this workspace's shard.", server, err)
}

// connect reaches the workspace by the user's route, but with this token.
func (c credential) connect(ws *workspace) (*workspace, error) {
	config := rest.AnonymousClientConfig(ws.config)
	config.BearerToken = c.secret.Token
	return newWorkspace(config)
}
