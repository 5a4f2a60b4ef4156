// Package credential keeps a syncer's token for kcp from expiring.
//
// The token in the manifest only gets the syncer started. Its successors are kept in a Secret on
// the cluster that the manifest does not name, so applying an old manifest again loses nothing.
package credential

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	checkInterval = time.Minute
	retryInterval = 5 * time.Second
	checkTimeout  = 20 * time.Second
)

var expiry = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "jobferry_credential_expiry_timestamp_seconds",
	Help: "When the syncer's token for kcp expires.",
}, nil)

// Options configure a Keeper.
type Options struct {
	// Account is the syncer's ServiceAccount in the compute workspace.
	Account types.NamespacedName
	// Cluster reaches the physical cluster, where Secret holds the latest token.
	Cluster *rest.Config
	Secret  types.NamespacedName
	// Labels go on the Secret.
	Labels map[string]string
}

// Keeper renews a token, and shares it with the syncer's other replicas and later starts.
type Keeper struct {
	options  Options
	accounts corev1client.ServiceAccountInterface
	secrets  corev1client.SecretInterface
	current  atomic.Pointer[token]
}

// Setup has the manager keep the token in a config for kcp alive, if that is one that expires.
func Setup(mgr ctrl.Manager, kcp *rest.Config, options Options) error {
	keeper, err := Keep(kcp, options)
	if keeper == nil {
		return err
	}
	return mgr.Add(keeper)
}

// Keep makes a config use the latest token. It returns nil, and leaves the config alone, if that
// holds anything but an expiring token of the account.
func Keep(kcp *rest.Config, options Options) (*Keeper, error) {
	first, expires := parse(kcp.BearerToken)
	if !expires || kcp.BearerTokenFile != "" || first.subject != "system:serviceaccount:"+options.Account.Namespace+":"+options.Account.Name {
		return nil, nil
	}
	k := &Keeper{options: options}
	k.use(first)
	kcp.BearerToken = ""
	kcp.Wrap(func(next http.RoundTripper) http.RoundTripper { return authenticator{k, next} })

	compute, err := corev1client.NewForConfig(kcp)
	if err != nil {
		return nil, err
	}
	cluster, err := corev1client.NewForConfig(options.Cluster)
	if err != nil {
		return nil, err
	}
	k.accounts, k.secrets = compute.ServiceAccounts(options.Account.Namespace), cluster.Secrets(options.Secret.Namespace)
	return k, nil
}

type authenticator struct {
	keeper *Keeper
	next   http.RoundTripper
}

func (a authenticator) RoundTrip(request *http.Request) (*http.Response, error) {
	return transport.NewBearerAuthRoundTripper(a.keeper.current.Load().text, a.next).RoundTrip(request)
}

func (a authenticator) WrappedRoundTripper() http.RoundTripper { return a.next }

func (k *Keeper) use(t token) {
	k.current.Store(&t)
	expiry.WithLabelValues().Set(float64(t.expiry.Unix()))
}

// NeedLeaderElection implements manager.LeaderElectionRunnable: a standby needs a live token too.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (k *Keeper) Start(ctx context.Context) error {
	for {
		pause := checkInterval
		if err := k.Refresh(ctx, time.Now()); err != nil && ctx.Err() == nil {
			ctrl.Log.WithName("credential").Error(err, "Cannot renew the token for kcp", "expiry", k.current.Load().expiry)
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// Refresh takes up the stored token if that is the later one, and renews it if it is due. A
// manifest's token is due at once, so that a fault in renewing shows while there is time to mend it.
func (k *Keeper) Refresh(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	secret, err := k.secrets.Get(ctx, k.options.Secret.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret, err = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: k.options.Secret.Name, Labels: k.options.Labels}}, nil
	}
	if err != nil {
		return fmt.Errorf("reading Secret %s on the cluster: %w", k.options.Secret, err)
	}
	if stored, ok := parse(string(secret.Data[corev1.ServiceAccountTokenKey])); ok && stored.supersedes(*k.current.Load()) {
		if k.use(stored); !stored.due(now) {
			return nil
		}
	}

	if err := k.renew(ctx); err != nil {
		return err
	}
	secret.Data = map[string][]byte{corev1.ServiceAccountTokenKey: []byte(k.current.Load().text)}
	if secret.UID == "" {
		_, err = k.secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = k.secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	// Another replica may have stored its own, which is as good.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("writing Secret %s on the cluster: %w", k.options.Secret, err)
	}
	return nil
}

func (k *Keeper) renew(ctx context.Context) error {
	lifetime := k.current.Load().lifetime()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	answer, err := k.accounts.CreateToken(ctx, k.options.Account.Name, request, metav1.CreateOptions{})
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("it has expired or was revoked; run `kubectl kcp workload sync` again and apply its manifest: %w", err)
	}
	if err != nil {
		return err
	}
	renewed, ok := parse(answer.Status.Token)
	if !ok {
		return fmt.Errorf("kcp answered with a token that has no expiry, for ServiceAccount %s", k.options.Account)
	}
	k.use(renewed)
	return nil
}
