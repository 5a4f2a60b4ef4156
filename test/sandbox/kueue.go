package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// KueueNamespace is where the real Kueue keeps its Secrets. It manages no jobs there.
const KueueNamespace = "kueue-system"

// Kueue makes a certificate that it does not use, because it otherwise insists on one under /etc.
const kueueConfig = `apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: ` + KueueNamespace + `
webhook: {host: %s, port: %d, certDir: %q}
health: {healthProbeBindAddress: %q}
metrics: {bindAddress: "0"}
leaderElection: {leaderElect: false}
internalCertManagement: {webhookSecretName: kueue}
clientConnection: {qps: 1000, burst: 1000}
featureGates: {VisibilityOnDemand: false}
`

// KueueOptions configure the real Kueue, which is jobferry's peer in comparisons.
type KueueOptions struct {
	// Config is YAML to add to its Configuration.
	Config string
	// Webhooks registers its webhooks for Jobs and for its own kinds.
	Webhooks bool
	// EditCRD, if set, changes each CRD before it is installed.
	EditCRD func(*apiextensionsv1.CustomResourceDefinition)
}

// StartKueue installs Kueue's CRDs, in their current version only, and starts its controller: the pinned one, or
// the binary that the variable KUEUE names.
func (c *Cluster) StartKueue(ctx context.Context, options KueueOptions) error {
	s, name := c.sandbox, c.Name+"-kueue"
	path, err := findProgram(s.fromEnvironment("KUEUE", s.Bin("kueue")))
	if err != nil {
		return err
	}
	source, err := s.ModuleDir(ctx, "kueue", "sigs.k8s.io/kueue")
	if err != nil {
		return err
	}
	components := filepath.Join(source, "config", "components")
	webhook, err := s.Address(name + "-webhook")
	if err != nil {
		return err
	}
	health, err := s.Address(name)
	if err != nil {
		return err
	}
	if err := c.installKueueCRDs(ctx, filepath.Join(components, "crd", "bases"), webhook, options.EditCRD); err != nil {
		return err
	}
	if err := c.Admin.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: KueueNamespace}}); err != nil {
		return err
	}
	if err := c.Admin.Client.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: KueueNamespace, Name: "kueue"}}); err != nil {
		return err
	}

	config := s.state(c.Name, "kueue.yaml")
	if err := writeFile(config, append(fmt.Appendf(nil, kueueConfig, loopback, webhook.Port, c.endpoint.authority.Dir, health), options.Config...)); err != nil {
		return err
	}
	_, err = s.Start(ctx, Command{
		Name:     name,
		Path:     path,
		Args:     []string{"--config=" + config, "--kubeconfig=" + c.Admin.Kubeconfig, "--zap-log-level=error"},
		ReadyURL: health.HTTP() + "/readyz",
	})
	if err != nil || !options.Webhooks {
		return err
	}
	return c.registerKueueWebhooks(ctx, filepath.Join(components, "webhook", "manifests.yaml"), webhook)
}

func (c *Cluster) installKueueCRDs(ctx context.Context, dir string, webhook Address, edit func(*apiextensionsv1.CustomResourceDefinition)) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return err
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return err
		}
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		// Nothing is ever converted, but Kueue does not start until it has put its certificate here.
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: new(webhook.HTTPS() + "/convert")},
				ConversionReviewVersions: []string{"v1"},
			},
		}
		if edit != nil {
			edit(crd)
		}
		if err := c.Admin.Client.Create(ctx, crd); err != nil {
			return err
		}
	}
	return c.Admin.WaitForCRDs(ctx)
}

// registerKueueWebhooks keeps the manifests' own names, which are not those into which Kueue puts its certificate.
func (c *Cluster) registerKueueWebhooks(ctx context.Context, file string, address Address) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	configurations, err := DecodeManifests(data)
	if err != nil {
		return err
	}
	for _, configuration := range configurations {
		webhooks, _ := configuration.Object["webhooks"].([]any)
		configuration.Object["webhooks"] = slices.DeleteFunc(webhooks, func(webhook any) bool {
			fields, _ := webhook.(map[string]any)
			name, _ := fields["name"].(string)
			return !slices.Contains([]string{"job", "workload", "clusterqueue", "cohort", "resourceflavor"}, strings.TrimSuffix(name[1:], ".kb.io"))
		})
		if err := c.RegisterWebhooks(ctx, configuration, address); err != nil {
			return err
		}
	}
	return nil
}
