// Package endpoint serves one of the hub's HTTPS endpoints on every replica. The leader issues and
// renews the certificate, shares it through a Secret, and tells clients where the endpoint is.
package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/jobferry/jobferry/internal/protocol"
)

const defaultBindAddress = "127.0.0.1:0"

const (
	// The Secret and what is published are polled: a few small reads cost less than as many watches.
	upkeepInterval = 5 * time.Second
	upkeepRetry    = 250 * time.Millisecond
	upkeepTimeout  = 30 * time.Second

	readTimeout     = 5 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 5 * time.Second
)

// Options describe an endpoint.
type Options struct {
	// Name is the endpoint's name in messages, and that of its readiness check.
	Name string
	// BindAddress is the HOST:PORT to listen on. It defaults to a free port on loopback.
	BindAddress string
	// URL is the https://HOST:PORT at which clients reach it. It defaults to the address that was bound.
	URL string
	// Secret, in the hub's namespace, holds the certificates.
	Secret string
	// Amend, if set, lets the leader keep more in the Secret.
	Amend func(data map[string][]byte)
	// Publish creates or repairs whatever tells clients of the endpoint. The leader calls it every few seconds.
	Publish func(context.Context, client.Client, *url.URL, *Identity) error
	// Published returns nil once some leader has published.
	Published func(context.Context, client.Reader) error
}

// Server is not controller-runtime's, which reads its certificate from files, cannot bind port 0
// and registers its metrics globally.
type Server struct {
	options Options
	manager ctrl.Manager
	client  client.Client
	handler http.Handler
	// url is nil until Start, if it is to be derived from the listener.
	url *url.URL

	identity  atomic.Pointer[Identity]
	published atomic.Bool
}

// New checks the options. The client must read live.
func New(mgr ctrl.Manager, live client.Client, options Options) (*Server, error) {
	options.BindAddress = cmp.Or(options.BindAddress, defaultBindAddress)
	if _, _, err := net.SplitHostPort(options.BindAddress); err != nil {
		return nil, fmt.Errorf("the %s bind address must be HOST:PORT: %w", options.Name, err)
	}
	parsed, err := parseURL(options.URL)
	if err != nil {
		return nil, fmt.Errorf("the %s URL %w", options.Name, err)
	}
	return &Server{options: options, manager: mgr, client: live, url: parsed}, nil
}

// Serve has the manager serve the handler. The manager is ready once the endpoint is published.
func (s *Server) Serve(handler http.Handler) error {
	s.handler = handler
	return errors.Join(s.manager.AddReadyzCheck(s.options.Name, s.checkReady), s.manager.Add(s))
}

// Identity returns nil until this replica has a certificate.
func (s *Server) Identity() *Identity { return s.identity.Load() }

// URL returns where clients reach the endpoint. Call it only once there is an Identity.
func (s *Server) URL() *url.URL { return s.url }

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (s *Server) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (s *Server) Start(ctx context.Context) error {
	log := ctrl.LoggerFrom(ctx).WithName(s.options.Name)
	ctx = ctrl.LoggerInto(ctx, log)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.options.BindAddress)
	if err != nil {
		return fmt.Errorf("serving the %s endpoint: %w", s.options.Name, err)
	}
	if s.url == nil {
		s.url = urlOf(listener.Addr().(*net.TCPAddr))
	}
	log.Info("Serving", "address", listener.Addr().String(), "url", s.url.String())

	httpServer := &http.Server{
		Handler:     s.handler,
		TLSConfig:   &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate},
		ReadTimeout: readTimeout,
		IdleTimeout: idleTimeout,
		ErrorLog:    slog.NewLogLogger(logr.ToSlogHandler(log), slog.LevelInfo),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := httpServer.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return errors.Join(fmt.Errorf("serving the %s endpoint: %w", s.options.Name, err), listener.Close())
		}
		return nil
	})
	group.Go(func() error {
		s.keepUp(ctx)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		if httpServer.Shutdown(ctx) != nil {
			return httpServer.Close()
		}
		return nil
	})
	return group.Wait()
}

func (s *Server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := s.identity.Load(); current != nil {
		return &current.serving, nil
	}
	return nil, errors.New("the leader has not issued a certificate yet")
}

// checkReady stays true when kcp is away, so that the endpoint is there when it returns.
func (s *Server) checkReady(*http.Request) error {
	if !s.published.Load() {
		return fmt.Errorf("the %s endpoint is not published yet", s.options.Name)
	}
	return nil
}

// keepUp runs until the context ends. Only the leader writes, so replicas whose URLs differ do not
// fight over what is published.
func (s *Server) keepUp(ctx context.Context) {
	upkeep, elected, retry := s.follow, s.manager.Elected(), upkeepRetry
	for {
		attempt, cancel := context.WithTimeout(ctx, upkeepTimeout)
		err := upkeep(attempt)
		cancel()

		wait := upkeepInterval
		if err == nil {
			s.published.Store(true)
			retry = upkeepRetry
		} else {
			wait, retry = retry, min(2*retry, upkeepInterval)
			// A follower finds nothing until there has been a leader.
			if ctx.Err() == nil && (elected == nil || client.IgnoreNotFound(err) != nil) {
				ctrl.LoggerFrom(ctx).Error(err, "Cannot keep the endpoint's certificate and address current")
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-elected:
			upkeep, elected = s.lead, nil
		case <-time.After(wait):
		}
	}
}

func (s *Server) secret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: s.options.Secret}}
}

func (s *Server) follow(ctx context.Context) error {
	secret := s.secret()
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return err
	}
	if err := s.adopt(secret); err != nil || s.published.Load() {
		return err
	}
	return s.options.Published(ctx, s.client)
}

func (s *Server) lead(ctx context.Context) error {
	secret := s.secret()
	if _, err := controllerutil.CreateOrUpdate(ctx, s.client, secret, func() (err error) {
		if secret.Data, err = renew(secret.Data, s.url.Hostname(), time.Now()); err == nil && s.options.Amend != nil {
			s.options.Amend(secret.Data)
		}
		return err
	}); err != nil {
		return fmt.Errorf("renewing Secret %s: %w", client.ObjectKeyFromObject(secret), err)
	}
	if err := s.adopt(secret); err != nil {
		return err
	}
	return s.options.Publish(ctx, s.client, s.url, s.identity.Load())
}

func (s *Server) adopt(secret *corev1.Secret) error {
	loaded, err := loadIdentity(secret.Data)
	if err != nil {
		return fmt.Errorf("reading Secret %s: %w", client.ObjectKeyFromObject(secret), err)
	}
	s.identity.Store(loaded)
	return nil
}

// parseURL returns nil for an empty URL.
func parseURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || text != "https://"+parsed.Host && text != "https://"+parsed.Host+"/" {
		return nil, fmt.Errorf("%q must have the form https://HOST:PORT", text)
	}
	return &url.URL{Scheme: "https", Host: parsed.Host}, nil
}

// urlOf returns the URL of a listener, as seen from the same machine.
func urlOf(bound *net.TCPAddr) *url.URL {
	address := *bound
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return &url.URL{Scheme: "https", Host: address.String()}
}
