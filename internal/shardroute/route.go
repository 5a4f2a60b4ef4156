// Package shardroute connects to kcp's shards. A shard publishes an address of its own, which is often
// a name that only its cluster knows, with a certificate from another authority than the front-proxy's.
package shardroute

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/internal/protocol"
)

// Options say how to reach and to trust the shards.
type Options struct {
	// Detours replace the addresses that shards publish.
	Detours Detours
	// CAFile holds more authorities to trust.
	CAFile string
	// PublishedCA returns the authority that kcp publishes for its shards, as PEM, or nil. It is called
	// for each new connection, so that a new authority needs no restart.
	PublishedCA func() []byte
}

// AddFlags declares the flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.Var(&o.Detours, "shard-url", "Reach the shard of kcp that publishes one address at another, as in https://kcp:6443=https://kcp.kcp.svc:6443. May be repeated")
	flags.StringVar(&o.CAFile, "shard-ca-file", "", "More certificate authorities to trust for kcp's shards, besides the kubeconfig's and kcp's --root-ca-file")
}

// Config returns a config with no server, whose clients reach any shard with the credential of another config.
func Config(kcp *rest.Config, options Options) (*rest.Config, error) {
	settings, err := rest.TLSConfigFor(kcp)
	if err != nil {
		return nil, err
	}
	if settings == nil {
		settings = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if settings.RootCAs, err = trusted(settings.RootCAs, options.CAFile); err != nil {
		return nil, err
	}
	routes := &router{options: options, settings: settings, proxy: kcp.Proxy, transports: map[string]http.RoundTripper{}}
	transport, err := rest.HTTPWrappersForConfig(kcp, routes)
	return &rest.Config{Transport: transport, UserAgent: kcp.UserAgent}, err
}

// trusted returns the kubeconfig's authorities, or the system's if it has none, with those of a file.
func trusted(own *x509.CertPool, file string) (roots *x509.CertPool, err error) {
	if own != nil {
		roots = own.Clone()
	} else if roots, err = x509.SystemCertPool(); err != nil {
		return nil, err
	}
	if file == "" {
		return roots, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading --shard-ca-file: %w", err)
	}
	authorities, err := certutil.ParseCertsPEM(data)
	if err != nil {
		return nil, fmt.Errorf("--shard-ca-file %s must hold certificates, as PEM: %w", file, err)
	}
	for _, authority := range authorities {
		roots.AddCert(authority)
	}
	return roots, nil
}

type router struct {
	options  Options
	settings *tls.Config
	proxy    func(*http.Request) (*url.URL, error)

	mu sync.Mutex
	// transports is keyed by the host and port that a shard publishes.
	transports map[string]http.RoundTripper
}

func (r *router) RoundTrip(request *http.Request) (*http.Response, error) {
	published := request.URL
	if detour := r.options.Detours[hostPort(published)]; detour != "" {
		request = request.Clone(request.Context())
		request.URL.Host, request.Host = detour, detour
	}
	return r.transport(published, request.URL).RoundTrip(request)
}

func (r *router) transport(published, dialed *url.URL) http.RoundTripper {
	r.mu.Lock()
	defer r.mu.Unlock()
	if transport := r.transports[published.Host]; transport != nil {
		return transport
	}
	settings := r.settings.Clone()
	if !settings.InsecureSkipVerify {
		// A detour ends either at a proxy with a certificate for its own name, or at the shard, whose
		// certificate has only the published name. Go's own check takes one name, so this replaces it.
		names := []string{dialed.Hostname(), published.Hostname(), settings.ServerName}
		settings.InsecureSkipVerify = true
		settings.VerifyConnection = func(state tls.ConnectionState) error { return r.verify(state.PeerCertificates, names) }
	}
	r.transports[published.Host] = utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: settings, Proxy: r.proxy})
	return r.transports[published.Host]
}

// verify accepts a chain that leads to a trusted authority, and is for one of the names.
func (r *router) verify(chain []*x509.Certificate, names []string) error {
	roots, intermediates := r.settings.RootCAs.Clone(), x509.NewCertPool()
	if r.options.PublishedCA != nil {
		roots.AppendCertsFromPEM(r.options.PublishedCA())
	}
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	name := names[0]
	for _, other := range names {
		if chain[0].VerifyHostname(other) == nil {
			name = other
		}
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{DNSName: name, Roots: roots, Intermediates: intermediates}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

const readTimeout = 5 * time.Second

// PublishedIn returns a value for Options.PublishedCA. kcp puts its --root-ca-file, which signs the shards'
// certificates, in a ConfigMap in every namespace. The reader reaches the compute workspace.
func PublishedIn(compute client.Reader) func() []byte {
	return func() []byte {
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		var published corev1.ConfigMap
		// Without it the shard may be trusted all the same. If not, the next connection asks again.
		_ = compute.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: "kube-root-ca.crt"}, &published)
		return []byte(published.Data[corev1.ServiceAccountRootCAKey])
	}
}

// Detours maps the HOST:PORT that a shard publishes to the one to connect to. It is the value of a flag.
type Detours map[string]string

// Set implements pflag.Value.
func (d *Detours) Set(text string) error {
	first, second, _ := strings.Cut(text, "=")
	published, validFirst := parseAddress(first)
	dialed, validSecond := parseAddress(second)
	if !validFirst || !validSecond {
		return errors.New("give two addresses without paths, like https://kcp:6443=https://kcp.kcp.svc:6443")
	}
	if earlier := (*d)[published]; earlier != "" && earlier != dialed {
		return fmt.Errorf("https://%s already leads to https://%s: keep one", published, earlier)
	}
	if *d == nil {
		*d = Detours{}
	}
	(*d)[published] = dialed
	return nil
}

// Type implements pflag.Value.
func (*Detours) Type() string { return "PUBLISHED=URL" }

// String implements pflag.Value.
func (d *Detours) String() string {
	var pairs []string
	for _, published := range slices.Sorted(maps.Keys(*d)) {
		pairs = append(pairs, "https://"+published+"=https://"+(*d)[published])
	}
	return strings.Join(pairs, ",")
}

func parseAddress(text string) (address string, valid bool) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	if err != nil || u.Hostname() == "" {
		return "", false
	}
	return hostPort(u), u.String() == "https://"+u.Host
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "443"))
}
