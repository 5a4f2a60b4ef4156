// Package podapi serves a workspace together with its jobs' pods, so that Kubernetes tools work on those unchanged.
//
// It answers for pods through the relay, and passes every other request on to the workspace with the user's own credential.
package podapi

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/endpoint"
	"github.com/jobferry/jobferry/internal/relay"
)

const loopback = "127.0.0.1"

// Options configure a Server.
type Options struct {
	// Workspace has the user's credential.
	Workspace *rest.Config
	// Connect makes a request in the workspace, and presents it to the hub. The job is nil for a whole namespace.
	Connect func(ctx context.Context, subject relay.Subject, namespace string, job *workload.JobReference) (net.Conn, error)
	// Port is 0 for a free one.
	Port int
}

// Server listens on loopback. Only whoever has its token gets an answer, since other users of the machine can connect too.
type Server struct {
	options Options
	// prefix is the workspace's path in a URL. A client may leave it out.
	prefix    string
	url       string
	token     string
	authority []byte

	core      corev1client.CoreV1Interface
	workspace http.Handler
	store     *store
	opening   chan struct{}
	logs      logConnections
}

// Start serves until the context ends.
func Start(ctx context.Context, options Options) (*Server, error) {
	address, _, err := rest.DefaultServerUrlFor(options.Workspace)
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, prefix: strings.TrimRight(address.Path, "/"), token: relay.NewToken(), opening: make(chan struct{}, feedsAtOnce)}
	s.store = newStore(ctx, s.openNews)
	if s.core, err = corev1client.NewForConfig(options.Workspace); err != nil {
		return nil, err
	}
	if s.workspace, err = passOnTo(address, options.Workspace); err != nil {
		return nil, err
	}
	var certificate tls.Certificate
	if certificate, s.authority, err = endpoint.SelfSigned(loopback); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(options.Port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port, or leave it out for a free one", err)
	}
	s.url = "https://" + listener.Addr().String() + s.prefix

	server := &http.Server{
		Handler:           s.guard(s.routes()),
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}},
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		// It would only tell of clients that hang up or do not trust the certificate, and they say so themselves.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	// It ends only when it is closed.
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return s, nil
}

// URL is where the server listens.
func (s *Server) URL() string { return s.url }

// Kubeconfig holds the token.
func (s *Server) Kubeconfig(namespace string) clientcmdapi.Config {
	const name = "jobferry-proxy"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.url, CertificateAuthorityData: s.authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: s.token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}
}

// guard checks the token, and leaves a path that is relative to the workspace and cannot lead out of it.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1 {
			writeError(w, relay.Refusef(http.StatusUnauthorized, "the token is not this proxy's; use the kubeconfig that it wrote when it last started"))
			return
		}
		r.Header.Del("Authorization")
		within := path.Clean("/" + r.URL.Path)
		if rest, hasPrefix := strings.CutPrefix(within+"/", s.prefix+"/"); hasPrefix {
			within = path.Clean("/" + rest)
		}
		if strings.HasPrefix(within, "/clusters/") {
			writeError(w, relay.Refusef(http.StatusForbidden, "this proxy serves only %s; use your own kubeconfig for another workspace", s.prefix))
			return
		}
		r.URL.Path, r.URL.RawPath = within, ""
		next.ServeHTTP(w, r)
	})
}

func (s *Server) routes() http.Handler {
	const namespaced = "/api/v1/namespaces/{namespace}"
	mux := http.NewServeMux()
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /api/v1/pods":                          s.listPods,
		"GET " + namespaced + "/pods":               s.listPods,
		"GET " + namespaced + "/pods/{name}":        s.getPod,
		"GET " + namespaced + "/pods/{name}/status": s.getPod,
		"GET " + namespaced + "/pods/{name}/log":    s.serveLog,
		namespaced + "/pods/{name}/exec":            s.session(relay.Exec),
		namespaced + "/pods/{name}/attach":          s.session(relay.Attach),
		namespaced + "/pods/{name}/portforward":     s.session(relay.PortForward),
		"POST " + namespaced + "/pods":              refuseBarePod,
		namespaced + "/pods":                        refuseChange,
		namespaced + "/pods/":                       refuseChange,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := refuseImpersonation(r); err != nil {
				writeError(w, err)
			} else if err := serve(w, r); err != nil {
				writeError(w, err)
			}
		})
	}
	mux.HandleFunc("GET /api/v1/events", s.serveEvents)
	mux.HandleFunc("GET "+namespaced+"/events", s.serveEvents)
	mux.Handle("/", s.workspace)
	return mux
}

// refuseImpersonation is needed because all clients share the requests by which pods are read.
func refuseImpersonation(r *http.Request) error {
	if r.Header.Get("Impersonate-User") != "" {
		return relay.Refusef(http.StatusForbidden, "the proxy serves pods only as the user who started it; give --as to the proxy instead")
	}
	return nil
}

func refuseBarePod(http.ResponseWriter, *http.Request) error {
	return relay.Refusef(http.StatusForbidden, "a workspace runs jobs, and no bare Pod; put the pod in a Job, as with: kubectl create job NAME --image IMAGE -- COMMAND")
}

func refuseChange(_ http.ResponseWriter, r *http.Request) error {
	if strings.Contains(r.Header.Get("Content-Type"), "apply-patch") {
		return refuseBarePod(nil, r)
	}
	return relay.Refusef(http.StatusForbidden,
		"a job's pods can be read and entered, and not changed or deleted; delete the job, or stop its pods with: kubectl kcp workload pause TYPE/NAME")
}
