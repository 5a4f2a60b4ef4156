package admission

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/endpoint"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// webhookTimeout is how long a hub that hangs can delay each webhook call.
const webhookTimeout = 5 * time.Second

func configurations() (*registrationv1.MutatingWebhookConfiguration, *registrationv1.ValidatingWebhookConfiguration) {
	meta := metav1.ObjectMeta{Name: protocol.WebhookConfiguration}
	return &registrationv1.MutatingWebhookConfiguration{ObjectMeta: meta}, &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: meta}
}

// registrar knows which resources the webhooks are for.
type registrar struct{ described *jobkinds.Watch }

func (r registrar) resources() []schema.GroupVersionResource {
	var resources []schema.GroupVersionResource
	for _, kind := range kinds.All() {
		resources = append(resources, kind.Resource())
	}
	resources = append(resources, cronjob.Resource)
	for _, described := range r.described.All() {
		if described.Compiled != nil {
			resources = append(resources, described.Resource())
		}
	}
	return resources
}

// register creates or repairs the webhook configurations, which kcp applies to every workspace that
// binds the export. They spell out their defaults, so that one that is right is not written again.
func (r registrar) register(ctx context.Context, c client.Client, base *url.URL, id *endpoint.Identity) error {
	if err := r.described.AwaitListing(ctx); err != nil {
		return err
	}
	resources := r.resources()
	clientConfig := func(path string) registrationv1.WebhookClientConfig {
		return registrationv1.WebhookClientConfig{URL: new(base.JoinPath(string(id.Data[tokenKey]), path).String()), CABundle: id.CABundle}
	}
	// Creation has webhooks of its own, because evaluating a condition would delay every new job.
	checks := []registrationv1.ValidatingWebhook{
		newCheck(resources, registrationv1.Create, clientConfig(validatePath)),
		newCheck(resources, registrationv1.Update, clientConfig(validatePath), registrationv1.MatchCondition{Name: "worth-reviewing", Expression: worthReviewing()}),
	}

	mutating, validating := configurations()
	if _, err := controllerutil.CreateOrUpdate(ctx, c, mutating, func() error {
		mutating.Webhooks = nil
		for _, check := range checks {
			mutating.Webhooks = append(mutating.Webhooks, defaulterBefore(check, clientConfig(mutatePath)))
		}
		sealer := defaulterBefore(newCheck([]schema.GroupVersionResource{execRequests}, registrationv1.Create, clientConfig(mutatePath)), clientConfig(mutatePath))
		sealer.Name = "seal.workload.kcp.io"
		mutating.Webhooks = append(mutating.Webhooks, sealer)
		return nil
	}); err != nil {
		return fmt.Errorf("registering MutatingWebhookConfiguration %s: %w", mutating.Name, err)
	}
	if _, err := controllerutil.CreateOrUpdate(ctx, c, validating, func() error {
		validating.Webhooks = checks
		return nil
	}); err != nil {
		return fmt.Errorf("registering ValidatingWebhookConfiguration %s: %w", validating.Name, err)
	}
	return nil
}

func newCheck(resources []schema.GroupVersionResource, operation registrationv1.OperationType, config registrationv1.WebhookClientConfig,
	conditions ...registrationv1.MatchCondition,
) registrationv1.ValidatingWebhook {
	var rules []registrationv1.RuleWithOperations
	for _, resource := range resources {
		rules = append(rules, registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{operation},
			Rule: registrationv1.Rule{
				APIGroups: []string{resource.Group}, APIVersions: []string{resource.Version}, Resources: []string{resource.Resource},
				Scope: new(registrationv1.NamespacedScope),
			},
		})
	}
	return registrationv1.ValidatingWebhook{
		Name:                    "validate-" + strings.ToLower(string(operation)) + ".workload.kcp.io",
		ClientConfig:            config,
		Rules:                   rules,
		MatchConditions:         conditions,
		FailurePolicy:           new(registrationv1.Ignore),
		MatchPolicy:             new(registrationv1.Equivalent),
		NamespaceSelector:       &metav1.LabelSelector{},
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(webhookTimeout / time.Second)),
		AdmissionReviewVersions: []string{"v1"},
	}
}

// defaulterBefore returns a mutating webhook that is called for the same requests as a check.
func defaulterBefore(check registrationv1.ValidatingWebhook, config registrationv1.WebhookClientConfig) registrationv1.MutatingWebhook {
	return registrationv1.MutatingWebhook{
		Name:                    strings.Replace(check.Name, "validate", "default", 1),
		ClientConfig:            config,
		Rules:                   check.Rules,
		MatchConditions:         check.MatchConditions,
		FailurePolicy:           check.FailurePolicy,
		MatchPolicy:             check.MatchPolicy,
		NamespaceSelector:       check.NamespaceSelector,
		ObjectSelector:          check.ObjectSelector,
		SideEffects:             check.SideEffects,
		TimeoutSeconds:          check.TimeoutSeconds,
		AdmissionReviewVersions: check.AdmissionReviewVersions,
		// A provider's own webhook may add a container, which needs defaults too.
		ReinvocationPolicy: new(registrationv1.IfNeededReinvocationPolicy),
	}
}

// checkRegistered looks for the configuration that register writes last.
func checkRegistered(ctx context.Context, reader client.Reader) error {
	_, validating := configurations()
	return reader.Get(ctx, client.ObjectKeyFromObject(validating), validating)
}
