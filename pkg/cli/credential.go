package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/manifests"
)

// credential is a ServiceAccount's token.
type credential struct {
	account client.ObjectKey
	cluster logicalcluster.Name
	token   string
}

// waitForCredential returns the token that kcp puts in an account's token Secret.
func (e *environment) waitForCredential(ctx context.Context, ws *workspace, account client.ObjectKey) (credential, error) {
	key := client.ObjectKey{Namespace: account.Namespace, Name: manifests.TokenSecret(account.Name)}
	var secret corev1.Secret
	err := e.waitFor(ctx, func() (string, error) {
		if err := ws.Get(ctx, key, &secret); err != nil {
			return "", err
		}
		if len(secret.Data[corev1.ServiceAccountTokenKey]) == 0 {
			return fmt.Sprintf("kcp to put a token in Secret %s", key), nil
		}
		return "", nil
	})
	return credential{account, logicalcluster.From(&secret), string(secret.Data[corev1.ServiceAccountTokenKey])}, err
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
	return credential{key, logicalcluster.From(&account), request.Status.Token}, nil
}

// connect reaches the workspace by the user's route, but with this credential.
func (c credential) connect(ws *workspace) (*workspace, error) {
	config := rest.AnonymousClientConfig(ws.config)
	config.BearerToken = c.token
	return newWorkspace(config)
}

// kubeconfig returns a kubeconfig that stands alone and holds nothing of the user's credential.
// An empty server means the one that the user reaches.
func (c credential) kubeconfig(ws *workspace, server string) ([]byte, error) {
	trust := rest.AnonymousClientConfig(ws.config)
	if err := rest.LoadTLSFiles(trust); err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{
		Server:                   cmp.Or(server, ws.server) + c.cluster.Path().RequestPath(),
		CertificateAuthorityData: trust.CAData,
		InsecureSkipTLSVerify:    trust.Insecure,
	}
	if server == "" {
		cluster.TLSServerName = trust.ServerName
	}
	const name = "compute"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.account.Name: {Token: c.token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: c.account.Name, Namespace: c.account.Namespace}},
		CurrentContext: name,
	})
}

func (t terminal) warnIfInsecure(ws *workspace) {
	if ws.config.Insecure {
		t.warn("your kubeconfig does not verify kcp's certificate, so the new one will not either. Give it a certificate-authority.")
	}
}

// parseKCPURL returns the address of a kcp server without its workspace, if it has one.
func parseKCPURL(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("--kcp-url %q is not an address like https://kcp.example.com:6443", text)
	}
	path, _, _ := strings.Cut(u.Path, clustersPrefix)
	server := url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(path, "/")}
	return server.String(), nil
}

// isLocalAddress reports whether a server's URL means another machine to a pod than to the user.
func isLocalAddress(server string) bool {
	u, err := url.Parse(server)
	if err != nil {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || address.IsUnspecified() || address.IsLinkLocalUnicast()
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}
