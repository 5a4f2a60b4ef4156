package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/crypto/x509roots/fallback/bundle"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
)

// noProxy is the value of --kcp-proxy-url that leaves out the user's proxy.
const noProxy = "none"

// route is how a hub or a syncer reaches kcp, where that differs from how the user does.
type route struct{ server, proxy string }

func (r *route) addFlags(set *pflag.FlagSet, who string) {
	set.StringVar(&r.server, "kcp-url", "", "The address at which "+who+" reaches kcp, if not the one that you use")
	set.StringVar(&r.proxy, "kcp-proxy-url", "", "The proxy through which "+who+" reaches kcp, or none (default: your kubeconfig's proxy-url, unless --kcp-url is given)")
}

// parsed checks the flags' values, and takes any workspace off the server's address.
func (r route) parsed() (route, error) {
	var err error
	if r.server, err = parseKCPURL(r.server); err != nil || r.proxy == "" || r.proxy == noProxy {
		return r, err
	}
	u, err := url.Parse(r.proxy)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5"}, u.Scheme) {
		// The value may hold a password.
		return r, fmt.Errorf("--kcp-proxy-url is not an address like http://proxy.example.com:3128: use http, https or socks5, or give %s", noProxy)
	}
	return r, nil
}

// cluster returns the part of a kubeconfig that reaches and trusts kcp by this route. Its server names no workspace.
func (r route) cluster(ctx context.Context, ws *workspace) (*clientcmdapi.Cluster, error) {
	own := rest.AnonymousClientConfig(ws.config)
	if err := rest.LoadTLSFiles(own); err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{Server: cmp.Or(r.server, ws.server), CertificateAuthorityData: own.CAData, InsecureSkipTLSVerify: own.Insecure}
	if r.server == "" {
		cluster.TLSServerName, cluster.ProxyURL = own.ServerName, proxyOf(own)
	}
	if r.proxy == noProxy {
		cluster.ProxyURL = ""
	} else if r.proxy != "" {
		cluster.ProxyURL = r.proxy
	}
	if len(own.CAData) > 0 || own.Insecure {
		return cluster, nil
	}

	// The address that will be used counts, but it may not be reachable from here.
	chain, err := verifiedChain(ctx, own, cluster.Server)
	if err != nil {
		if chain, err = verifiedChain(ctx, own, ws.server); err != nil {
			return nil, fmt.Errorf("finding kcp's certificate authority: %w", err)
		}
	}
	if len(chain) > 0 && !isPublicAuthority(chain[len(chain)-1]) {
		cluster.CertificateAuthorityData, err = certutil.EncodeCertificates(chain[len(chain)-1])
	}
	return cluster, err
}

// proxyOf returns the kubeconfig's proxy-url. A proxy from the environment belongs to this machine, and is not in the config.
func proxyOf(config *rest.Config) string {
	if config.Proxy == nil {
		return ""
	}
	proxy, err := config.Proxy(&http.Request{URL: &url.URL{}})
	if err != nil || proxy == nil {
		return ""
	}
	return proxy.String()
}

// verifiedChain returns a server's certificates, up to the authority in the system's store. It is empty without TLS.
func verifiedChain(ctx context.Context, anonymous *rest.Config, server string) ([]*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	httpClient, err := rest.HTTPClientFor(anonymous)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/livez", nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // Only the handshake matters.
	if response.TLS == nil {
		return nil, nil
	}
	return response.TLS.VerifiedChains[0], nil
}

// isPublicAuthority reports whether the image trusts an authority by itself. Naming such a one in a kubeconfig
// would break it on the day that kcp's certificate comes from another.
func isPublicAuthority(authority *x509.Certificate) bool {
	for root := range bundle.Roots() {
		if bytes.Equal(root.Certificate, authority.Raw) {
			return true
		}
	}
	return false
}

// warnOfRoute says what about a route is unsafe, or unlikely to work from another machine.
func (t terminal) warnOfRoute(cluster *clientcmdapi.Cluster) {
	if cluster.InsecureSkipTLSVerify {
		t.warn("your kubeconfig does not verify kcp's certificate, so the new one will not either. Give it a certificate-authority.")
	}
	if isLocalAddress(cluster.ProxyURL) {
		t.warn("the new kubeconfig reaches kcp through a proxy on loopback, which a pod cannot use. Choose another with --kcp-proxy-url, or %s.", noProxy)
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
