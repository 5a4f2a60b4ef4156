package admission

import (
	"context"
	"crypto/subtle"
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
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/jobferry/jobferry/internal/names"
)

const (
	mutatePath   = "mutate"
	validatePath = "validate"

	// The Secret and the registration are polled: three small reads cost less than three watches.
	upkeepInterval = 5 * time.Second
	upkeepRetry    = 250 * time.Millisecond
	upkeepTimeout  = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

// server is not controller-runtime's, which reads its certificate from files, cannot bind port 0
// and registers its metrics globally.
type server struct {
	bindAddress string
	// endpoint is nil until Start, if it is to be derived from the listener.
	endpoint *url.URL
	client   client.Client
	elected  <-chan struct{}
	reviewer *reviewer

	identity   atomic.Pointer[identity]
	registered atomic.Bool
}

func (s *server) NeedLeaderElection() bool { return false }

func (s *server) Start(ctx context.Context) error {
	log := ctrl.LoggerFrom(ctx).WithName("admission")
	ctx = ctrl.LoggerInto(ctx, log)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.bindAddress)
	if err != nil {
		return fmt.Errorf("serving the webhooks: %w", err)
	}
	if s.endpoint == nil {
		s.endpoint = endpointOf(listener.Addr().(*net.TCPAddr))
	}
	log.Info("Serving the webhooks", "address", listener.Addr().String(), "url", s.endpoint.String())

	httpServer := &http.Server{
		Handler:     s.routes(),
		TLSConfig:   &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate},
		ReadTimeout: webhookTimeout,
		IdleTimeout: idleTimeout,
		ErrorLog:    slog.NewLogLogger(logr.ToSlogHandler(log), slog.LevelInfo),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := httpServer.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return errors.Join(fmt.Errorf("serving the webhooks: %w", err), listener.Close())
		}
		return nil
	})
	group.Go(func() error {
		s.keepUp(ctx)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), webhookTimeout)
		defer cancel()
		if httpServer.Shutdown(ctx) != nil {
			return httpServer.Close()
		}
		return nil
	})
	return group.Wait()
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	for path, review := range map[string]admission.HandlerFunc{mutatePath: s.reviewer.mutate, validatePath: s.reviewer.validate} {
		// A recovered panic would refuse the job. A dropped connection fails open.
		webhook := &admission.Webhook{Handler: review, RecoverPanic: new(false)}
		mux.HandleFunc("POST /{token}/"+path, func(w http.ResponseWriter, r *http.Request) {
			if current := s.identity.Load(); current == nil || subtle.ConstantTimeCompare([]byte(r.PathValue("token")), []byte(current.token)) != 1 {
				http.NotFound(w, r)
				return
			}
			webhook.ServeHTTP(w, r)
		})
	}
	return mux
}

func (s *server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := s.identity.Load(); current != nil {
		return &current.serving, nil
	}
	return nil, errors.New("the leader has not issued a certificate yet")
}

// checkReady stays true when kcp is away, so that the webhooks are there when it returns.
func (s *server) checkReady(*http.Request) error {
	if !s.registered.Load() {
		return errors.New("the webhooks are not registered yet")
	}
	return nil
}

// keepUp runs until the context ends. Only the leader writes, so replicas whose URLs differ do not
// fight over the registration.
func (s *server) keepUp(ctx context.Context) {
	upkeep, elected, retry := s.follow, s.elected, upkeepRetry
	for {
		attempt, cancel := context.WithTimeout(ctx, upkeepTimeout)
		err := upkeep(attempt)
		cancel()

		wait := upkeepInterval
		if err == nil {
			s.registered.Store(true)
			retry = upkeepRetry
		} else {
			wait, retry = retry, min(2*retry, upkeepInterval)
			// A follower finds nothing until there has been a leader.
			if ctx.Err() == nil && (elected == nil || client.IgnoreNotFound(err) != nil) {
				ctrl.LoggerFrom(ctx).Error(err, "Cannot keep the webhooks' certificate and registration")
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

func identitySecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.HubNamespace, Name: names.WebhookSecret}}
}

func (s *server) follow(ctx context.Context) error {
	secret := identitySecret()
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return err
	}
	if err := s.adopt(secret); err != nil || s.registered.Load() {
		return err
	}
	return checkRegistered(ctx, s.client)
}

func (s *server) lead(ctx context.Context) error {
	secret := identitySecret()
	if _, err := controllerutil.CreateOrUpdate(ctx, s.client, secret, func() (err error) {
		secret.Data, err = renew(secret.Data, s.endpoint.Hostname(), time.Now())
		return err
	}); err != nil {
		return fmt.Errorf("renewing Secret %s: %w", client.ObjectKeyFromObject(secret), err)
	}
	if err := s.adopt(secret); err != nil {
		return err
	}
	return register(ctx, s.client, s.endpoint, s.identity.Load())
}

func (s *server) adopt(secret *corev1.Secret) error {
	loaded, err := loadIdentity(secret.Data)
	if err != nil {
		return fmt.Errorf("reading Secret %s: %w", client.ObjectKeyFromObject(secret), err)
	}
	s.identity.Store(loaded)
	return nil
}
