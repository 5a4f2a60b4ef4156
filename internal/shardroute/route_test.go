package shardroute

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

// identity is a certificate for one name, with an authority of its own.
type identity struct {
	certificate tls.Certificate
	authority   []byte
}

func newIdentity(t *testing.T, host string) identity {
	t.Helper()
	chain, key, err := certutil.GenerateSelfSignedCertKey(host, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		t.Fatal(err)
	}
	_, authority := pem.Decode(chain)
	return identity{certificate, authority}
}

func (i identity) serve(t *testing.T, handler http.HandlerFunc) (address string) {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{i.certificate}, ClientAuth: tls.RequestClientCert}
	// Refused handshakes are expected.
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func echo(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.URL.Path, " ", r.Header.Get("Authorization"), " ", len(r.TLS.PeerCertificates) > 0)
}

func newClient(t *testing.T, kcp *rest.Config, options Options) *http.Client {
	t.Helper()
	config, err := Config(kcp, options)
	if err != nil {
		t.Fatal(err)
	}
	return &http.Client{Transport: config.Transport}
}

// ask returns a shard's answer, or the diagnosis of the failure.
func ask(client *http.Client, address string) string {
	endpoint := "https://" + address + "/export"
	response, err := client.Get(endpoint)
	if err != nil {
		return fmt.Sprint(Diagnose(endpoint, err))
	}
	defer response.Body.Close() //nolint:errcheck // It has been read.
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTrustAndNames(t *testing.T) {
	const (
		published = "beta.localhost:6443"
		answered  = "/export Bearer secret false"
	)
	local, named, stranger := newIdentity(t, "127.0.0.1"), newIdentity(t, "beta.localhost"), newIdentity(t, "kcp.localhost")
	atLocal, atNamed, atStranger := local.serve(t, echo), named.serve(t, echo), stranger.serve(t, echo)
	trusting := func(i identity) rest.TLSClientConfig { return rest.TLSClientConfig{CAData: i.authority} }
	publishing := func(i identity) func() []byte { return func() []byte { return i.authority } }
	for name, test := range map[string]struct {
		kubeconfig    rest.TLSClientConfig
		options       Options
		address, want string
	}{
		"the kubeconfig's authority":           {trusting(local), Options{}, atLocal, answered},
		"the one that kcp publishes":           {trusting(stranger), Options{PublishedCA: publishing(local)}, atLocal, answered},
		"the kubeconfig's, beside that":        {trusting(local), Options{PublishedCA: publishing(stranger)}, atLocal, answered},
		"one from a file":                      {trusting(stranger), Options{CAFile: writeFile(t, local.authority)}, atLocal, answered},
		"one from a file, beside the system's": {rest.TLSClientConfig{}, Options{CAFile: writeFile(t, local.authority)}, atLocal, answered},
		"a kubeconfig that verifies nothing":   {rest.TLSClientConfig{Insecure: true}, Options{}, atStranger, answered},
		"an unknown authority":                 {trusting(stranger), Options{PublishedCA: publishing(named)}, atLocal, "--shard-ca-file"},
		"one that the system does not know":    {rest.TLSClientConfig{}, Options{}, atLocal, "--shard-ca-file"},
		"a certificate for another name":       {trusting(named), Options{}, atNamed, "a name that the certificate has"},
		"the kubeconfig's tls-server-name":     {rest.TLSClientConfig{CAData: named.authority, ServerName: "beta.localhost"}, Options{}, atNamed, answered},
		"a detour to the shard":                {trusting(named), Options{Detours: Detours{published: atNamed}}, published, answered},
		"a detour to a proxy":                  {trusting(local), Options{Detours: Detours{published: atLocal}}, published, answered},
		"a detour to a server of neither name": {trusting(stranger), Options{Detours: Detours{published: atStranger}}, published, "a name that the certificate has"},
		"a detour to an unknown authority":     {trusting(local), Options{Detours: Detours{published: atNamed}}, published, "--shard-ca-file"},
	} {
		client := newClient(t, &rest.Config{BearerToken: "secret", TLSClientConfig: test.kubeconfig}, test.options)
		if got := ask(client, test.address); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAnAuthorityThatIsPublishedLaterNeedsNoRestart(t *testing.T) {
	shard := newIdentity(t, "127.0.0.1")
	address := shard.serve(t, echo)
	published := make(chan []byte, 2)
	published <- nil
	published <- shard.authority
	client := newClient(t, &rest.Config{}, Options{PublishedCA: func() []byte { return <-published }})
	for _, want := range []string{UntrustedCertificate, "/export"} {
		if got := ask(client, address); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAShardGetsTheClientCertificate(t *testing.T) {
	shard := newIdentity(t, "127.0.0.1")
	certificate, key, err := certutil.GenerateSelfSignedCertKey("hub", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	client := newClient(t, &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: shard.authority, CertData: certificate, KeyData: key}}, Options{})
	if got, want := ask(client, shard.serve(t, echo)), "/export  true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABadCAFileIsRefused(t *testing.T) {
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "missing"):    "reading --shard-ca-file",
		writeFile(t, nil):                        "must hold certificates, as PEM",
		writeFile(t, []byte("LS0tLS1CRUdJTg==")): "must hold certificates, as PEM",
	} {
		if _, err := Config(&rest.Config{}, Options{CAFile: path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDetours(t *testing.T) {
	for text, want := range map[string]Detours{
		"https://kcp:6443=https://kcp.kcp.svc:6443": {"kcp:6443": "kcp.kcp.svc:6443"},
		" https://KCP/ = https://[::1]:8443/ ":      {"kcp:443": "[::1]:8443"},
		"":                                          nil,
		"https://a":                                 nil,
		"https://a=":                                nil,
		"a:6443=b:6443":                             nil,
		"https://a=http://b":                        nil,
		"https://a/services/apiexport=https://b":    nil,
		"https://a=https://b?c":                     nil,
		"https://a=https://user@b":                  nil,
		"https://a=https://b:port":                  nil,
		"https://a=https://b,https://c=https://d":   nil,
	} {
		var got Detours
		if err := got.Set(text); (err != nil) != (want == nil) || !maps.Equal(got, want) {
			t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
		}
	}
}

func TestAnAddressHasOneDetour(t *testing.T) {
	var detours Detours
	for _, text := range []string{"https://c=https://d", "https://a=https://b", "https://A:443=https://b:443"} {
		if err := detours.Set(text); err != nil {
			t.Fatal(err)
		}
	}
	if err := detours.Set("https://a=https://e"); err == nil || !strings.Contains(err.Error(), "already leads to https://b:443") {
		t.Errorf("got %v", err)
	}
	if got, want := detours.String(), "https://a:443=https://b:443,https://c:443=https://d:443"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzDetours(f *testing.F) {
	f.Add("https://kcp:6443=https://kcp.kcp.svc:6443")
	f.Add("https://[::1]=https://KCP:/")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Detours
		if first.Set(text) != nil {
			return
		}
		if err := second.Set(first.String()); err != nil || !maps.Equal(first, second) {
			t.Errorf("%q gave %v, and that %v: %v", text, first, second, err)
		}
	})
}
