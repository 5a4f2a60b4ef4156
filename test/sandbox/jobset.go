package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/yaml"
)

const jobSetConfig = `apiVersion: config.jobset.x-k8s.io/v1alpha1
kind: Configuration
webhook: {host: %s, port: %d, certDir: %q}
health: {healthProbeBindAddress: %q}
metrics: {bindAddress: "0"}
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
`

// probeJobSet breaks a rule that only the validating webhook knows.
const probeJobSet = `
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: probe, namespace: default}
spec:
  successPolicy: {operator: All, targetReplicatedJobs: [missing]}
`

// InstallJobSet installs JobSet's CRD, controller and webhooks, and waits until they work.
func (c *Cluster) InstallJobSet(ctx context.Context) error {
	if err := c.InstallJobSetCRD(ctx); err != nil {
		return err
	}
	return c.startJobSetController(ctx)
}

// InstallJobSetCRD installs only the CRD, and waits until it is served.
func (c *Cluster) InstallJobSetCRD(ctx context.Context) error {
	data, err := c.jobSetFile(ctx, "crd/bases/jobset.x-k8s.io_jobsets.yaml")
	if err != nil {
		return err
	}
	crd := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(data, crd); err != nil {
		return err
	}
	err = c.Admin.Client.Create(ctx, crd)
	if apierrors.IsInvalid(err) {
		dropRefusedRules(crd.Object, err.Error())
		err = c.Admin.Client.Create(ctx, crd)
	}
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("installing JobSet's CRD on %s: %w", c.Name, err)
	}
	return c.APIServer.WaitFor(ctx, "serve JobSets", c.servesJobSets)
}

func (c *Cluster) servesJobSets(ctx context.Context) error {
	return c.Admin.Client.List(ctx, &jobset.JobSetList{}, client.Limit(1))
}

// dropRefusedRules removes the CEL rules that an older server quoted in its refusal.
func dropRefusedRules(node any, refusal string) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			dropRefusedRules(child, refusal)
		}
	case map[string]any:
		if rules, ok := node["x-kubernetes-validations"].([]any); ok {
			node["x-kubernetes-validations"] = slices.DeleteFunc(rules, func(rule any) bool {
				fields, _ := rule.(map[string]any)
				return strings.Contains(refusal, fmt.Sprintf("%q", fields["rule"]))
			})
		}
		for _, child := range node {
			dropRefusedRules(child, refusal)
		}
	}
}

func (c *Cluster) startJobSetController(ctx context.Context) error {
	s, name := c.sandbox, c.Name+"-jobset"
	path, err := findProgram(s.Bin("jobset"))
	if err != nil {
		return err
	}
	webhook, err := s.Address(name + "-webhook")
	if err != nil {
		return err
	}
	health, err := s.Address(name)
	if err != nil {
		return err
	}
	config := s.state(c.Name, "jobset.yaml")
	if err := writeFile(config, fmt.Appendf(nil, jobSetConfig, loopback, webhook.Port, c.endpoint.authority.Dir, health)); err != nil {
		return err
	}
	controller, err := s.Start(ctx, Command{
		Name:     name,
		Path:     path,
		Args:     []string{"--config=" + config, "--kubeconfig=" + c.Admin.Kubeconfig, "--zap-log-level=info"},
		ReadyURL: health.HTTP() + "/readyz",
	})
	if err != nil {
		return err
	}
	if err := c.registerJobSetWebhooks(ctx, webhook); err != nil {
		return fmt.Errorf("registering JobSet's webhooks on %s: %w", c.Name, err)
	}
	return controller.WaitFor(ctx, "answer admission requests", func(ctx context.Context) error {
		probe := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(probeJobSet), probe); err != nil {
			return err
		}
		err := c.Admin.Client.Create(ctx, probe, client.DryRunAll)
		switch {
		case err == nil:
			return errors.New("the API server does not call the webhook")
		case strings.Contains(err.Error(), "denied the request"):
			return nil
		}
		return err
	})
}

// registerJobSetWebhooks applies JobSet's own configurations, with the patches that its release
// has, and with a URL in place of each Service.
func (c *Cluster) registerJobSetWebhooks(ctx context.Context, address Address) error {
	manifests, err := c.jobSetFile(ctx, "webhook/manifests.yaml")
	if err != nil {
		return err
	}
	configurations, err := DecodeManifests(manifests)
	if err != nil {
		return err
	}
	for _, configuration := range configurations {
		phase := strings.ToLower(strings.TrimSuffix(configuration.GetKind(), "WebhookConfiguration"))
		patch, err := c.jobSetFile(ctx, "webhook/patches/"+phase+"-patch.yaml")
		if err != nil {
			return err
		}
		if err := applyJSONPatch(configuration, patch); err != nil {
			return err
		}
		configuration.SetName("jobset-" + configuration.GetName())
		if err := c.RegisterWebhooks(ctx, configuration, address); err != nil {
			return err
		}
	}
	return nil
}

func applyJSONPatch(object *unstructured.Unstructured, patchYAML []byte) error {
	var patch jsonpatch.Patch
	if err := yaml.Unmarshal(patchYAML, &patch); err != nil {
		return err
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	if data, err = patch.Apply(data); err != nil {
		return err
	}
	return object.UnmarshalJSON(data)
}

func (c *Cluster) jobSetFile(ctx context.Context, name string) ([]byte, error) {
	dir, err := c.sandbox.ModuleDir(ctx, "jobset", "sigs.k8s.io/jobset")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "config", "components", name))
}
