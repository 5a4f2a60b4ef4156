package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/shardroute"
)

// probeTimeout bounds a request to an address that may swallow it.
const probeTimeout = 15 * time.Second

func (x *examination) checkWebhook(ctx context.Context, r *linkReport) error {
	var configuration registrationv1.ValidatingWebhookConfiguration
	if err := x.ws.Get(ctx, client.ObjectKey{Name: protocol.WebhookConfiguration}, &configuration); client.IgnoreNotFound(err) != nil {
		return err
	}
	if len(configuration.Webhooks) == 0 {
		r.broken("The webhook is not registered.", hubShouldRepair)
		return nil
	}
	if address, err := url.Parse(ptr.Deref(configuration.Webhooks[0].ClientConfig.URL, "")); err == nil {
		x.webhookURL = address.Scheme + "://" + address.Host
	}
	return x.tryWebhook(ctx, r)
}

// tryWebhook submits, in a dry run, a Job that only the webhook refuses. As that fails open, nothing
// else shows whether kcp, and not merely the user, can reach it.
func (x *examination) tryWebhook(ctx context.Context, r *linkReport) error {
	probe := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: x.namespace, GenerateName: "doctor-"},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			NodeName:      "forbidden",
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "probe", Image: "probe"}},
		}}},
	}
	config := rest.CopyConfig(x.ws.config)
	config.WarningHandlerWithContext = &x.webhookWarnings
	listening, err := newWorkspace(config)
	if err != nil {
		return err
	}
	switch err := listening.Create(ctx, probe, client.DryRunAll); {
	case apierrors.IsInvalid(err) && strings.Contains(err.Error(), "nodeName"):
		r.Summary = "kcp calls it: a bad Job was refused in a dry run."
	case meta.IsNoMatchError(err):
		r.skip("The workspace serves no Jobs until a cluster has joined.")
	case err != nil:
		return fmt.Errorf("submitting a Job in a dry run: %w", err)
	case x.export == nil:
		r.broken("kcp gets no answer from the webhook, so bad jobs are stored, and fail later.", "Ask the provider to run doctor in the compute workspace.")
	default:
		r.broken(fmt.Sprintf("kcp gets no answer from the webhook at %s, so bad jobs are stored, and fail later.", x.webhookURL),
			"Give the hub a --webhook-url at which kcp reaches its --webhook-bind-address, through nothing that ends TLS.")
	}
	return nil
}

// warningList collects the warnings of a client's requests.
type warningList []string

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (w *warningList) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

func (x *examination) checkLogs(ctx context.Context, r *linkReport) error {
	var published corev1.ConfigMap
	if err := x.ws.Get(ctx, client.ObjectKey{Namespace: protocol.HubNamespace, Name: protocol.LogsConfigMap}, &published); client.IgnoreNotFound(err) != nil {
		return err
	}
	if x.logsURL = published.Data[protocol.LogsURLKey]; x.logsURL == "" {
		r.broken("The hub has not published its logs endpoint.", hubShouldRepair)
	} else if err := getHealth(ctx, x.logsURL, published.Data[protocol.LogsCAKey]); err != nil {
		r.broken(fmt.Sprintf("The logs endpoint %s cannot be used from here: %v.", x.logsURL, err),
			"Give the hub a --logs-url at which users and clusters reach its --logs-bind-address, through nothing that ends TLS.")
	}
	r.Summary = x.logsURL + " answers, with the hub's certificate."
	return nil
}

// getHealth trusts only the given authority, and sends no credential.
func getHealth(ctx context.Context, endpoint, authority string) error {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(authority)) {
		return errors.New("no certificate authority is published with it")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(endpoint, "/")+"/healthz", nil)
	if err != nil {
		return err
	}
	httpClient := http.Client{
		Timeout:       probeTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	}
	response, err := httpClient.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	} else if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answers %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// checkAddresses finds what the other links cannot: an address that works only because doctor, kcp
// and the hub share a machine or a cluster.
func (x *examination) checkAddresses(_ context.Context, r *linkReport) error {
	r.Summary = "None works only on loopback."
	const logsFix = "Give the hub a --logs-url that users and clusters can reach."
	var local []string
	if isLocalAddress(x.webhookURL) {
		local = append(local, "the webhook ("+x.webhookURL+")")
	}
	for _, endpoint := range sets.List(x.endpoints) {
		if isLocalAddress(endpoint) {
			local = append(local, "the export's endpoint ("+shardroute.Address(endpoint)+")")
		}
	}
	switch {
	case isLocalAddress(x.logsURL) && isLocalAddress(x.ws.server):
		r.warn(fmt.Sprintf("kcp (%s) and the logs endpoint (%s) are on loopback, which suits only syncers and users on this machine.", x.ws.server, x.logsURL),
			"Before you add other machines, set the hub's --webhook-url and --logs-url, sync's --kcp-url, and kcp's --shard-base-url.")
		return nil
	case isLocalAddress(x.logsURL):
		r.broken(fmt.Sprintf("The logs endpoint %s works only on the hub's machine, and kcp (%s) is used from others.", x.logsURL, x.ws.server), logsFix)
	case isServiceAddress(x.logsURL):
		r.warn(fmt.Sprintf("The logs endpoint %s works only inside the hub's cluster.", x.logsURL), logsFix)
	}
	if len(local) > 0 {
		r.warn(fmt.Sprintf("The hub must stay on kcp's machine, since loopback is the address of %s.", strings.Join(local, " and of ")),
			"Before you part them, set the hub's --webhook-url and kcp's --shard-base-url.")
	}
	return nil
}

// isServiceAddress reports whether only a cluster's own DNS knows the URL's host.
func isServiceAddress(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	return strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".cluster.local")
}

// checkShards reads what the hub says of the shards, since only the hub's own route to them matters.
func (x *examination) checkShards(ctx context.Context, r *linkReport) error {
	var shards workload.ShardEndpointList
	if err := x.ws.List(ctx, &shards); meta.IsNoMatchError(err) {
		r.skip("The hub is of a release that does not report on shards.")
		return nil
	} else if err != nil {
		return err
	}
	unreported, ready := x.endpoints.Clone(), 0
	for _, shard := range shards.Items {
		condition := meta.FindStatusCondition(shard.Status.Conditions, workload.ShardEndpointReady)
		if condition == nil {
			continue
		}
		unreported.Delete(shard.Spec.URL)
		for _, resource := range shard.Status.Unwatched {
			r.broken(fmt.Sprintf("The shard of ShardEndpoint %s does not let the hub list %s, so none of them there is synced.", shard.Name, resource),
				"The hub's log has kcp's answer. If that is 404, kcp cannot serve the schema: simplify the CRD, or take it out of the syncers' --resources.")
		}
		if condition.Status == metav1.ConditionTrue && !shard.Spec.Retired {
			ready++
			continue
		}
		// Asking it for its bindings would only repeat the finding.
		x.endpoints.Delete(shard.Spec.URL)
		if !shard.Spec.Retired {
			problem, fix := splitRemedy(condition.Message)
			r.broken(fmt.Sprintf("ShardEndpoint %s: %s", shard.Name, problem), fix)
		}
	}
	if unreported.Len() > 0 {
		r.warn(fmt.Sprintf("The hub has not reported on %s.", counted(unreported.Len(), "shard")),
			fmt.Sprintf("Try again in a moment. If this lasts, upgrade the hub, and run '%s init' to give it the rights of this release.", plugin))
	}
	r.Summary = "The hub reaches " + counted(ready, "shard") + "."
	return nil
}

// splitRemedy parts a ShardEndpoint's message, whose remedy is on a line of its own at the end.
func splitRemedy(message string) (problem, fix string) {
	i := strings.LastIndexByte(message, '\n')
	if i < 0 {
		return message, "Read the hub's log."
	}
	return message[:i], message[i+1:]
}

// checkSeen goes by the webhook's answer to the Job that an earlier link submitted.
func (x *examination) checkSeen(_ context.Context, r *linkReport) error {
	if slices.ContainsFunc(x.webhookWarnings, func(warning string) bool { return strings.HasPrefix(warning, protocol.UnseenWarning) }) {
		r.broken("The hub cannot use the shard of kcp that this workspace is on, so jobs here wait.", "Ask the provider to run doctor in the compute workspace.")
	}
	r.Summary = "The hub does not warn that it cannot see this workspace."
	return nil
}
