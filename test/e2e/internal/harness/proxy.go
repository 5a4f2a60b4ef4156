package harness

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/jobferry/jobferry/test/sandbox"
)

// Fate is what a Proxy does with a request. The zero value passes it on.
type Fate struct {
	// Until, if set, keeps the request from the server until it is closed.
	Until <-chan struct{}
	// Unanswered breaks off the client's request without a response. The server gets it all the same,
	// whether or not the client is still there.
	Unanswered bool
	// Misrouted answers with the 404 of a proxy that has no route.
	Misrouted bool
}

// Proxy stands between a program and an API server, and can lose, delay and hang what passes.
type Proxy struct {
	judge   atomic.Pointer[func(*http.Request) Fate]
	forward *httputil.ReverseProxy
	ctx     context.Context
	// late counts the requests whose clients were turned away, and which the server has yet to answer.
	late sync.WaitGroup
	// epoch ends the delivery of the watches that began in an earlier one.
	epoch atomic.Int64
}

// Intercept restarts a process behind a Proxy. The flag is the one that names the kubeconfig of the
// access, which must hold a token.
func Intercept(t testing.TB, process *sandbox.Process, flag string, access sandbox.Access) *Proxy {
	t.Helper()
	upstream, err := url.Parse(access.Config.Host)
	Must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(access.Config))
	Must(t, err)
	p := &Proxy{ctx: t.Context(), forward: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: upstream.Scheme, Host: upstream.Host}) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}}
	p.Judge(nil)
	server := httptest.NewUnstartedServer(p)
	server.EnableHTTP2, server.Config.ErrorLog = true, p.forward.ErrorLog
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() })

	config, err := clientcmd.LoadFromFile(access.Kubeconfig)
	Must(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server = server.URL + upstream.Path
		// The hub reaches the virtual workspace directly, so it goes on trusting the server.
		cluster.CertificateAuthorityData = append(cluster.CertificateAuthorityData, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})...)
	}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(*config, file))
	Restart(t, process, flag+"="+file)
	return p
}

// Restart replaces a process by one with more flags, which override its own.
func Restart(t testing.TB, process *sandbox.Process, flags ...string) {
	t.Helper()
	command, err := process.Command()
	Must(t, err)
	command.Args = append(command.Args, flags...)
	_, err = Sandbox().Start(t.Context(), command)
	Must(t, err)
}

// Judge sets who decides each request's fate. With nil all pass.
func (p *Proxy) Judge(judge func(*http.Request) Fate) {
	if judge == nil {
		judge = func(*http.Request) Fate { return Fate{} }
	}
	p.judge.Store(&judge)
}

// HangWatches makes the watches that are open deliver nothing more, and never end. New ones work.
func (p *Proxy) HangWatches() { p.epoch.Add(1) }

// WaitForLateRequests waits until the server has answered every Unanswered request so far.
func (p *Proxy) WaitForLateRequests() { p.late.Wait() }

// ServeHTTP implements http.Handler.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	fate := (*p.judge.Load())(request)
	if fate.Misrouted {
		http.NotFound(w, request)
		return
	}
	if fate.Unanswered {
		p.deliverUnanswered(request, fate.Until)
		panic(http.ErrAbortHandler)
	}
	if !passes(request.Context(), fate.Until) {
		return
	}
	if request.URL.Query().Get("watch") != "true" {
		p.forward.ServeHTTP(w, request)
		return
	}
	began := p.epoch.Load()
	watch := &watchWriter{ResponseWriter: w, hung: func() bool { return p.epoch.Load() != began }}
	p.forward.ServeHTTP(watch, request)
	if watch.hung() {
		<-request.Context().Done()
	}
}

func (p *Proxy) deliverUnanswered(request *http.Request, until <-chan struct{}) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	detached := request.Clone(p.ctx)
	detached.Body = io.NopCloser(bytes.NewReader(body))
	deliver := func() {
		if passes(p.ctx, until) {
			p.forward.ServeHTTP(httptest.NewRecorder(), detached)
		}
	}
	if until == nil {
		deliver()
	} else {
		p.late.Go(deliver)
	}
}

func passes(ctx context.Context, until <-chan struct{}) bool {
	if until == nil {
		return true
	}
	select {
	case <-until:
		return true
	case <-ctx.Done():
		return false
	}
}

// watchWriter swallows what is written once its watch hangs.
type watchWriter struct {
	http.ResponseWriter
	hung func() bool
}

func (w *watchWriter) Write(data []byte) (int, error) {
	if w.hung() {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}

func (w *watchWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
