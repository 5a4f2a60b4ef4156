package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/sandbox/internal/isolate"
)

// startKubeRay sends the operator's requests for Ray's dashboards to a stand-in, since simulated pods serve nothing.
func (c *Cluster) startKubeRay(ctx context.Context, program, _ string) error {
	s, name := c.sandbox, c.Name+"-kuberay"
	dashboard, dashboardErr := s.Address(name + "-dashboard")
	health, healthErr := s.Address(name)
	self, selfErr := findProgram(s.Bin("sandbox"))
	if err := errors.Join(dashboardErr, healthErr, selfErr); err != nil {
		return err
	}
	_, err := s.Start(ctx, Command{
		Name:     name + "-dashboard",
		Path:     self,
		Args:     []string{"ray-dashboard", dashboard.String(), c.Admin.Kubeconfig},
		ReadyURL: dashboard.HTTP() + "/healthz",
	})
	if err != nil {
		return err
	}
	_, err = s.Start(ctx, Command{
		Name: name,
		Path: program,
		Args: []string{
			"--kubeconfig=" + c.Admin.Kubeconfig, "--enable-leader-election=false", "--reconcile-concurrency=4",
			"--metrics-addr=0", "--health-probe-bind-address=" + health.String(),
		},
		Env:      []string{"HTTP_PROXY=" + dashboard.HTTP(), "NO_PROXY=" + loopback},
		ReadyURL: health.HTTP() + "/readyz",
	})
	return err
}

// startTrainingOperator lets the operator make a certificate that nothing uses, as it insists on, and gives it the
// cluster's at the path where it would have mounted that.
func (c *Cluster) startTrainingOperator(ctx context.Context, program, source string) error {
	const namespace = "kubeflow"
	name := c.Name + "-training-operator"
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "training-operator-webhook-cert"}},
	} {
		if err := c.Admin.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	webhook, err := c.sandbox.Address(name + "-webhook")
	if err != nil {
		return err
	}
	config := isolate.Config{
		Path:    program,
		Args:    []string{"--kubeconfig=" + c.Admin.Kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=:8080", "--controller-threads=2"},
		Exports: []isolate.Forward{{From: webhook.String(), To: loopback + ":9443"}},
		Mounts:  map[string]string{"/tmp/k8s-webhook-server/serving-certs": c.endpoint.authority.Dir},
	}
	for _, scheme := range []string{"pytorchjob", "tfjob", "xgboostjob", "jaxjob", "paddlejob"} {
		config.Args = append(config.Args, "--enable-scheme="+scheme)
	}
	if err := c.startIsolated(ctx, name, config, "/readyz"); err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(source, "manifests", "base", "webhook", "manifests.yaml"))
	if err != nil {
		return err
	}
	configurations, err := DecodeManifests(data)
	if err != nil {
		return err
	}
	// Under its usual name, the operator would put its own certificate in it.
	configurations[0].SetName("training-operator")
	return c.RegisterWebhooks(ctx, configurations[0], webhook)
}

func (c *Cluster) startMPIOperator(ctx context.Context, program, _ string) error {
	return c.startIsolated(ctx, c.Name+"-mpi-operator", isolate.Config{
		Path: program,
		Args: []string{"--kubeConfig=" + c.Admin.Kubeconfig, "--lock-namespace=" + metav1.NamespaceSystem, "--kube-api-qps=50", "--kube-api-burst=100"},
	}, "/healthz")
}

// startIsolated runs a program that serves its health on port 8080, and lets it reach the API server.
func (c *Cluster) startIsolated(ctx context.Context, name string, config isolate.Config, healthPath string) error {
	s := c.sandbox
	health, healthErr := s.Address(name)
	self, selfErr := findProgram(s.Bin("sandbox"))
	if err := errors.Join(healthErr, selfErr); err != nil {
		return err
	}
	config.Dir = s.state(c.Name, name)
	config.Import = strings.TrimPrefix(c.endpoint.url, "https://")
	config.Exports = append(config.Exports, isolate.Forward{From: health.String(), To: loopback + ":8080"})
	encoded, err := json.Marshal(config)
	if err != nil {
		return err
	}
	_, err = s.Start(ctx, Command{
		Name: name,
		Path: self,
		Args: []string{"isolate", string(encoded)},
		// The MPI Operator prefers KUBECONFIG to its flag, and the Training Operator's webhook reads its certificate under TMPDIR.
		Env:      []string{"KUBECONFIG=" + c.Admin.Kubeconfig, "TMPDIR=/tmp"},
		ReadyURL: health.HTTP() + healthPath,
		// They exit when they lose their Lease.
		Restart: true,
	})
	return err
}
