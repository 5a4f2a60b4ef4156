package cli

import (
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/x509roots/fallback/bundle"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
)

func TestARouteCarriesTheKubeconfigsProxyAndAuthority(t *testing.T) {
	const own, other, proxy = "https://kcp.invalid", "https://inside.invalid", "http://user:password@proxy.invalid:3128"
	authority := []byte("authority")
	file := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(file, authority, 0o600); err != nil {
		t.Fatal(err)
	}
	proxyURL, _ := url.Parse(proxy)
	ws := &workspace{server: own, config: &rest.Config{Proxy: http.ProxyURL(proxyURL), TLSClientConfig: rest.TLSClientConfig{CAFile: file, ServerName: "kcp"}}}
	for given, want := range map[route]clientcmdapi.Cluster{
		{}:                                    {Server: own, TLSServerName: "kcp", ProxyURL: proxy},
		{proxy: noProxy}:                      {Server: own, TLSServerName: "kcp"},
		{proxy: "socks5://socks"}:             {Server: own, TLSServerName: "kcp", ProxyURL: "socks5://socks"},
		{server: other}:                       {Server: other},
		{server: other, proxy: "http://exit"}: {Server: other, ProxyURL: "http://exit"},
	} {
		want.CertificateAuthorityData = authority
		got, err := given.cluster(t.Context(), ws)
		if diff := cmp.Diff(&want, got); err != nil || diff != "" {
			t.Errorf("%+v: %v (-want +got):\n%s", given, err, diff)
		}
	}
}

func TestARouteLeavesOutTheEnvironmentsProxy(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.invalid")
	ws := &workspace{server: "https://kcp.invalid", config: &rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: true}}}
	got, err := route{}.cluster(t.Context(), ws)
	if diff := cmp.Diff(&clientcmdapi.Cluster{Server: ws.server, InsecureSkipTLSVerify: true}, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestARouteCarriesAPrivateAuthorityFromTheSystemsStore(t *testing.T) {
	// Every server of httptest has the same certificate, which is its own authority.
	server, gone := httptest.NewTLSServer(http.NotFoundHandler()), httptest.NewTLSServer(nil)
	defer server.Close()
	gone.Close()
	authority, err := certutil.EncodeCertificates(server.Certificate())
	if err != nil {
		t.Fatal(err)
	}
	ws := &workspace{server: server.URL, config: &rest.Config{Timeout: time.Minute}}

	// A process reads the system's store only once, so the part that needs the authority there has its own.
	const inChild = "JOBFERRY_TEST_HAS_AUTHORITY"
	if os.Getenv(inChild) != "" {
		for _, given := range []route{{}, {server: gone.URL}} {
			if got, err := given.cluster(t.Context(), ws); err != nil || string(got.CertificateAuthorityData) != string(authority) {
				t.Errorf("%+v: got %+v and %v", given, got, err)
			}
		}
		return
	}

	if _, err := (route{}).cluster(t.Context(), ws); err == nil || !strings.Contains(err.Error(), "finding kcp's certificate authority") {
		t.Errorf("without the authority: got %v", err)
	}
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE does not replace this system's store")
	}
	store := filepath.Join(t.TempDir(), "store.crt")
	if err := os.WriteFile(store, authority, 0o600); err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inChild+"=true", "SSL_CERT_FILE="+store)
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestTheImagesOwnAuthoritiesArePublic(t *testing.T) {
	for root := range bundle.Roots() {
		if !isPublicAuthority(&x509.Certificate{Raw: root.Certificate}) {
			t.Fatal("a kubeconfig would be tied to a public authority")
		}
	}
	if isPublicAuthority(&x509.Certificate{Raw: []byte("private")}) {
		t.Error("a private authority would be left out")
	}
}

func TestABadProxyIsNotRepeatedWithItsPassword(t *testing.T) {
	if _, err := (route{proxy: "ftp://user:hunter2@proxy"}).parsed(); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestWarningsOfARoute(t *testing.T) {
	for want, cluster := range map[string]*clientcmdapi.Cluster{
		"":                    {Server: "https://kcp.invalid", ProxyURL: "http://proxy.invalid"},
		"does not verify":     {InsecureSkipTLSVerify: true},
		"a proxy on loopback": {ProxyURL: "socks5://localhost:1080"},
	} {
		streams, _, _, stderr := genericiooptions.NewTestIOStreams()
		terminal{IOStreams: streams}.warnOfRoute(cluster)
		if got := stderr.String(); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%+v: got %q, want %q", cluster, got, want)
		}
	}
}
