// Package credential keeps a hub's or a syncer's token for kcp from expiring.
//
// The token in the kubeconfig only gets the program started. Its successors are kept in a Store
// that no manifest fills, so applying an old manifest again loses nothing.
package credential

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	checkInterval = time.Minute
	retryInterval = 2 * time.Second
	checkTimeout  = 20 * time.Second
)

var expiry = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "jobferry_credential_expiry_timestamp_seconds",
	Help: "When the program's token for kcp expires.",
}, nil)

// Options configure a Keeper.
type Options struct {
	// Namespace is that of the program's ServiceAccount, in the compute workspace.
	Namespace string
	Store     Store
	// Remedy says how to get a new token.
	Remedy string
}

// Keeper renews a token, and shares it with the program's other replicas and later starts.
type Keeper struct {
	options  Options
	accounts corev1client.ServiceAccountInterface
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

// Renewable reports whether a config holds an expiring token of a ServiceAccount in the namespace. A token
// in a file is left to whoever writes that.
func Renewable(kcp *rest.Config, namespace string) bool {
	first, expires := parse(kcp.BearerToken)
	return expires && kcp.BearerTokenFile == "" && first.account.Namespace == namespace
}

// Keep makes a config use the latest token. It returns nil, and leaves the config alone, unless that is Renewable.
func Keep(kcp *rest.Config, options Options) (*Keeper, error) {
	if !Renewable(kcp, options.Namespace) {
		return nil, nil
	}
	k := &Keeper{options: options}
	first, _ := parse(kcp.BearerToken)
	k.use(first)
	kcp.BearerToken = ""
	kcp.Wrap(func(next http.RoundTripper) http.RoundTripper { return authenticator{k, next} })

	compute, err := corev1client.NewForConfig(kcp)
	if err != nil {
		return nil, err
	}
	k.accounts = compute.ServiceAccounts(options.Namespace)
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
		if !k.Check(ctx) {
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// Check is Refresh at the present time. It logs a failure, and reports whether there was none.
func (k *Keeper) Check(ctx context.Context) bool {
	err := k.Refresh(ctx, time.Now())
	if err != nil && ctx.Err() == nil {
		ctrl.Log.WithName("credential").Error(err, "Cannot renew the token for kcp", "expiry", k.current.Load().expiry)
	}
	return err == nil
}

// Refresh takes up the stored token if that is the later one, and renews it if it is due. A
// kubeconfig's token is due at once, so that a fault in renewing shows while there is time to mend it.
func (k *Keeper) Refresh(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	text, err := k.options.Store.load(ctx)
	if err != nil {
		return err
	}
	if stored, ok := parse(text); ok && stored.supersedes(*k.current.Load()) {
		if k.use(stored); !stored.due(now) {
			return nil
		}
	}
	if err := k.renew(ctx); err != nil {
		return err
	}
	return k.options.Store.save(ctx, k.current.Load().text)
}

func (k *Keeper) renew(ctx context.Context) error {
	current := k.current.Load()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(current.lifetime().Seconds()))}}
	answer, err := k.accounts.CreateToken(ctx, current.account.Name, request, metav1.CreateOptions{})
	// A kcp that does not look accounts up still accepts a revoked token, and finds no rights for it.
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return fmt.Errorf("it has expired or was revoked; %s: %w", k.options.Remedy, err)
	}
	if err != nil {
		return err
	}
	renewed, ok := parse(answer.Status.Token)
	if !ok {
		return fmt.Errorf("kcp answered with a token that has no expiry, for ServiceAccount %s", current.account)
	}
	k.use(renewed)
	return nil
}

// token is a ServiceAccount's token that expires.
type token struct {
	text string
	// workspace is the logical cluster that the account is in.
	workspace      string
	account        types.NamespacedName
	issued, expiry time.Time
}

// parse reads a token's claims, which only kcp can verify. It reports false for any other credential.
func parse(text string) (token, bool) {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return token{}, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	var claims struct {
		Subject string `json:"sub"`
		Issued  uint32 `json:"iat"`
		Expiry  uint32 `json:"exp"`
		Private struct {
			Workspace string `json:"clusterName"`
		} `json:"kubernetes.io"`
	}
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Issued == 0 || claims.Expiry <= claims.Issued {
		return token{}, false
	}
	namespace, name, err := serviceaccount.SplitUsername(claims.Subject)
	if err != nil {
		return token{}, false
	}
	return token{
		text:      text,
		workspace: claims.Private.Workspace,
		account:   types.NamespacedName{Namespace: namespace, Name: name},
		issued:    time.Unix(int64(claims.Issued), 0),
		expiry:    time.Unix(int64(claims.Expiry), 0),
	}, true
}

func (t token) lifetime() time.Duration { return t.expiry.Sub(t.issued) }

// due reports whether to renew the token. Doing so early leaves most of its life to outlast an outage.
func (t token) due(now time.Time) bool { return now.Sub(t.issued) >= t.lifetime()/4 }

// supersedes goes by the time of issue, not of expiry: after a revocation only the later token works,
// and its account has another name.
func (t token) supersedes(other token) bool {
	sameProgram := t.workspace == other.workspace && t.account.Namespace == other.account.Namespace
	return sameProgram && (t.issued.After(other.issued) || t.issued.Equal(other.issued) && t.account == other.account)
}
