package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

const chartRelease = "hub"

// helmCommand prepares a run of Helm. Without Helm the test is skipped, or in CI fails.
func helmCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	helm := harness.Sandbox().Bin("helm")
	if _, err := os.Stat(helm); err != nil {
		stop := t.Skip
		if os.Getenv("CI") == "true" {
			stop = t.Fatal
		}
		stop("Helm is not installed: put it or micromamba on PATH, and run make test-tools")
	}
	cmd := exec.CommandContext(t.Context(), helm, args...)
	home := t.TempDir()
	cmd.Dir = harness.Sandbox().Checkout
	cmd.Env = append(os.Environ(), "HELM_CACHE_HOME="+home, "HELM_CONFIG_HOME="+home, "HELM_DATA_HOME="+home, "KUBECACHEDIR="+home)
	return cmd
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for set, want := range map[string]string{
		"image.repository=":          "set image.repository",
		"logs.url=":                  "set logs.url",
		"logs.url=http://example":    "/logs/url",
		"webhok.url=https://example": "webhok",
		"kubeconfig.existingSecret=": "kubeconfig.contents=FILE",
		"kubeconfig.contents=both":   "give either",
		"kubeconfig.renewToken=no":   "/kubeconfig/renewToken",
		"shards.urls={https://kcp}":  "/shards/urls/0",
		"shards.ca=ca.crt":           "--set-file shards.ca=FILE",
		"shards.ca=EC PRIVATE KEY":   "holds a private key",
	} {
		_, err := sandbox.Output(helmCommand(t, "template", "charts/jobferry-hub",
			"--set=image.repository=jobferry,logs.url=https://logs.example.com,kubeconfig.existingSecret=hub", "--set="+set))
		if err == nil {
			t.Errorf("the chart takes %s", set)
		} else if _, answer, _ := strings.Cut(err.Error(), "\n"); !strings.Contains(answer, want) {
			t.Errorf("%s: no %q in %s", set, want, answer)
		}
	}
}

// chartHub is a hub that Helm has installed, with a local process to stand in for its pod.
type chartHub struct {
	*harness.Compute
	command sandbox.Command
}

// installChart follows docs/install.md on a real cluster, whose pods are simulated.
func installChart(t *testing.T, hubFlag string) *chartHub {
	t.Helper()
	name, kubeconfig := harness.UniqueName(t), filepath.Join(t.TempDir(), "hub.kubeconfig")
	install := helmCommand(t, "install", chartRelease, "charts/jobferry-hub", "--namespace="+name,
		"--set=image.repository=jobferry,replicas=2,resources.requests.cpu=1m", "--set=extraArgs={"+hubFlag+"}",
		"--set-file=kubeconfig.contents="+kubeconfig)
	addresses := map[string]sandbox.Address{}
	for _, port := range []string{"webhook", "logs", "metrics", "health"} {
		address, err := harness.Sandbox().Address(name + "-" + port)
		harness.Must(t, err)
		addresses[port] = address
		install.Args = append(install.Args, "--set="+port+".containerPort="+strconv.Itoa(address.Port))
	}
	cluster := harness.As(harness.East(t).Admin).In(name)
	install.Args = append(install.Args, "--kubeconfig="+cluster.Kubeconfig,
		"--set=webhook.url="+addresses["webhook"].HTTPS(), "--set=logs.url="+addresses["logs"].HTTPS())

	harness.Program(t, "sandbox")
	workspace := harness.NewWorkspace(t)
	owner, err := workspace.AddAdmin(t.Context(), "provider")
	harness.Must(t, err)
	provider := harness.As(owner)
	provider.Plugin(t, "init", "--output-file", kubeconfig)
	cluster.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{podsecurity.EnforceLevelLabel: string(podsecurity.LevelRestricted)},
	}})
	_, err = sandbox.Output(install)
	harness.Must(t, err)

	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: chartRelease}}
	cluster.WaitFor(t, deployment, "have its pods admitted and running", func() bool { return deployment.Status.ReadyReplicas == 2 })
	for _, port := range []string{"webhook", "logs"} {
		requireServiceLeadsTo(t, cluster, chartRelease+"-"+port, deployment, addresses[port])
	}
	hub := &chartHub{
		Compute: &harness.Compute{Session: provider, Workspace: workspace, Syncers: map[string]*sandbox.Syncer{}},
		command: asLocalProcess(t, cluster, deployment.Spec.Template.Spec),
	}
	hub.command.Name = "hub-" + name
	hub.Hub = &sandbox.Hub{Process: harness.Start(t, hub.command), Metrics: addresses["metrics"]}

	// The simulated pods would only take room on the shared nodes.
	_, err = sandbox.Output(helmCommand(t, "uninstall", chartRelease, "--namespace="+name, "--kubeconfig="+cluster.Kubeconfig))
	harness.Must(t, err)
	return hub
}

func requireServiceLeadsTo(t *testing.T, cluster harness.Session, name string, deployment *appsv1.Deployment, address sandbox.Address) {
	t.Helper()
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}}
	cluster.Get(t, service)
	var pods corev1.PodList
	cluster.List(t, &pods, client.MatchingLabels(service.Spec.Selector))
	port := containerPort(t, deployment.Spec.Template.Spec.Containers[0], service.Spec.Ports[0].TargetPort.String())
	if len(pods.Items) != 2 || port != address {
		t.Errorf("Service %s leads to %d pods, on %s rather than %s", name, len(pods.Items), port, address)
	}
}

func containerPort(t *testing.T, container corev1.Container, name string) sandbox.Address {
	t.Helper()
	i := slices.IndexFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.Name == name })
	if i < 0 {
		t.Fatalf("the container has no port %q", name)
	}
	return sandbox.Address{Port: int(container.Ports[i].ContainerPort)}
}

// asLocalProcess changes only what a pod's isolation would give: where the Secret is mounted, and
// that nothing beyond this machine can connect.
func asLocalProcess(t *testing.T, cluster harness.Session, pod corev1.PodSpec) sandbox.Command {
	t.Helper()
	container, mount := pod.Containers[0], t.TempDir()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: pod.Volumes[0].Secret.SecretName}}
	cluster.Get(t, secret)
	for key, content := range secret.Data {
		harness.Must(t, os.WriteFile(filepath.Join(mount, key), content, 0o600))
	}
	probe := container.ReadinessProbe.HTTPGet
	command := sandbox.Command{
		Path:     harness.Program(t, strings.TrimPrefix(container.Command[0], "/")),
		ReadyURL: containerPort(t, container, probe.Port.String()).HTTP() + probe.Path,
		Restart:  true,
	}
	local := strings.NewReplacer("="+container.VolumeMounts[0].MountPath+"/", "="+mount+"/", "-address=:", "-address=127.0.0.1:")
	for _, arg := range container.Args {
		command.Args = append(command.Args, local.Replace(arg))
	}
	return command
}

// restart runs the hub with the chart's arguments, followed by these.
func (h *chartHub) restart(t *testing.T, flags ...string) {
	t.Helper()
	harness.Must(t, h.Hub.Stop())
	command := h.command
	command.Args = slices.Concat(command.Args, flags)
	_, err := harness.Sandbox().Start(t.Context(), command)
	harness.Must(t, err)
}

func (h *chartHub) logsJSON(t *testing.T) {
	log, err := os.ReadFile(h.Hub.LogFile())
	harness.Must(t, err)
	records := 0
	for line := range strings.Lines(string(log)) {
		var record struct{ Time, Level, Msg string }
		if json.Unmarshal([]byte(line), &record) == nil && record.Time != "" && record.Level != "" && record.Msg != "" {
			records++
		} else if !strings.HasPrefix(line, "--- ") && strings.HasSuffix(line, "\n") {
			t.Errorf("this line of the hub's log is no JSON record: %s", line)
		}
	}
	if records == 0 {
		t.Error("the hub has logged nothing")
	}
}
