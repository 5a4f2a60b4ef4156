package admission

import (
	"context"
	"fmt"
	"net/url"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/jobferry/jobferry/internal/endpoint"
	"github.com/jobferry/jobferry/internal/names"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// webhookTimeout is how long a hub that hangs can delay each webhook call.
const webhookTimeout = 5 * time.Second

func configurations() (*registrationv1.MutatingWebhookConfiguration, *registrationv1.ValidatingWebhookConfiguration) {
	meta := metav1.ObjectMeta{Name: names.WebhookConfiguration}
	return &registrationv1.MutatingWebhookConfiguration{ObjectMeta: meta}, &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: meta}
}

// register creates or repairs the webhook configurations, which kcp applies to every workspace that
// binds the export. They spell out their defaults, so that one that is right is not written again.
func register(ctx context.Context, c client.Client, base *url.URL, id *endpoint.Identity) error {
	var rules []registrationv1.RuleWithOperations
	for _, kind := range kinds.All() {
		resource := kind.Resource()
		rules = append(rules, registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups: []string{resource.Group}, APIVersions: []string{resource.Version}, Resources: []string{resource.Resource},
				Scope: new(registrationv1.NamespacedScope),
			},
		})
	}
	clientConfig := func(path string) registrationv1.WebhookClientConfig {
		return registrationv1.WebhookClientConfig{URL: new(base.JoinPath(string(id.Data[tokenKey]), path).String()), CABundle: id.CABundle}
	}
	check := registrationv1.ValidatingWebhook{
		Name:                    "validate.workload.kcp.io",
		ClientConfig:            clientConfig(validatePath),
		Rules:                   rules,
		MatchConditions:         []registrationv1.MatchCondition{{Name: "worth-reviewing", Expression: worthReviewing()}},
		FailurePolicy:           new(registrationv1.Ignore),
		MatchPolicy:             new(registrationv1.Equivalent),
		NamespaceSelector:       &metav1.LabelSelector{},
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(registrationv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(webhookTimeout / time.Second)),
		AdmissionReviewVersions: []string{"v1"},
	}

	mutating, validating := configurations()
	if _, err := controllerutil.CreateOrUpdate(ctx, c, mutating, func() error {
		mutating.Webhooks = []registrationv1.MutatingWebhook{{
			Name:                    "default.workload.kcp.io",
			ClientConfig:            clientConfig(mutatePath),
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
		}}
		return nil
	}); err != nil {
		return fmt.Errorf("registering MutatingWebhookConfiguration %s: %w", mutating.Name, err)
	}
	if _, err := controllerutil.CreateOrUpdate(ctx, c, validating, func() error {
		validating.Webhooks = []registrationv1.ValidatingWebhook{check}
		return nil
	}); err != nil {
		return fmt.Errorf("registering ValidatingWebhookConfiguration %s: %w", validating.Name, err)
	}
	return nil
}

// checkRegistered looks for the configuration that register writes last.
func checkRegistered(ctx context.Context, reader client.Reader) error {
	_, validating := configurations()
	return reader.Get(ctx, client.ObjectKeyFromObject(validating), validating)
}
