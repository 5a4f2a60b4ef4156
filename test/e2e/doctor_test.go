package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// installation is what a provider has after following the docs. Its steps share one compute
// workspace, in order, because installing the CRDs and binding the schemas is what takes time.
type installation struct {
	*chartHub
	syncer *sandbox.Syncer
	team   *sandbox.Workspace
	tenant harness.Session
}

func TestInstallAndDoctor(t *testing.T) {
	t.Parallel()
	in := &installation{chartHub: installChart(t, "--heartbeat-timeout=15s"), team: harness.NewWorkspace(t)}
	owner, err := in.team.AddAdmin(t.Context(), "alice")
	harness.Must(t, err)
	in.tenant = harness.As(owner)

	waitForDoctor(t, in.Session, "heartbeat", "No cluster has joined")
	in.Join(t, harness.East(t), "--api-import-poll-interval=1s", "--resources=widgets.example.com")
	waitForDoctor(t, in.Session, "import", "east has not imported widgets.example.com", "does not serve")
	in.syncer = in.Join(t, harness.East(t), "--api-import-poll-interval=1s")
	waitForDoctor(t, in.Session, "")

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"permissions", in.breakPermissions},
		{"negotiation", in.breakNegotiation},
		{"export", in.breakExport},
		{"binding", in.breakBinding},
		{"claims", in.breakClaims},
		{"addresses", in.breakAddresses},
		{"status", in.showsStatus},
		{"completion", in.completes},
		{"hub, webhook and logs", in.breakHub},
		{"heartbeat", in.breakHeartbeat},
		{"the hub's log is JSON", in.logsJSON},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// waitForDoctor waits until this is the first broken link, or with "" until none is, and doctor says the texts.
func waitForDoctor(t *testing.T, as harness.Session, link string, texts ...string) {
	t.Helper()
	if link != "" {
		texts = append(texts, "error: the first broken link is "+link+". ", "\nFix: ")
	}
	harness.Eventually(t, fmt.Sprintf("doctor to say %q", texts), func() error {
		result := as.TryPlugin(t, "doctor")
		output := result.Stdout + result.Stderr
		if (result.Err == nil) != (link == "") || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }) {
			return fmt.Errorf("it ends with %v:\n%s", result.Err, output) //nolint:errorlint // The error may be nil.
		}
		return nil
	})
}

func (in *installation) breakPermissions(t *testing.T) {
	cluster, role := harness.As(in.syncer.Cluster.Admin), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: in.syncer.Namespace}}
	var rules []rbacv1.PolicyRule
	cluster.Edit(t, role, func() {
		rules = role.DeepCopy().Rules
		for i, rule := range role.Rules {
			if slices.Contains(rule.Resources, "jobs") {
				role.Rules[i].Verbs = slices.DeleteFunc(rule.Verbs, func(verb string) bool { return verb == "create" })
			}
		}
	})
	waitForDoctor(t, in.Session, "permissions", "east", "create jobs.batch")
	cluster.Edit(t, role, func() { role.Rules = rules })
}

func (in *installation) breakNegotiation(t *testing.T) {
	jobs := &apiresource.NegotiatedAPIResource{ObjectMeta: metav1.ObjectMeta{Name: "jobs.v1.batch"}}
	in.Edit(t, jobs, func() { jobs.Spec.Publish = new(false) })
	waitForDoctor(t, in.Session, "negotiation", "east gets no jobs.batch", "kubectl patch negotiatedapiresource jobs.v1.batch")
	in.Edit(t, jobs, func() { jobs.Spec.Publish = new(true) })
}

func (in *installation) breakExport(t *testing.T) {
	identity := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "kcp-system", Name: protocol.Export}}
	in.Get(t, identity)
	in.Delete(t, identity)
	waitForDoctor(t, in.Session, "export", "Restore Secret kcp-system/kubernetes", "skipped  binding")
	identity.ResourceVersion, identity.UID = "", ""
	in.Create(t, identity)
}

const rivalWorkloads = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workloads.kueue.x-k8s.io}
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names: {plural: workloads, kind: Workload}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// breakBinding binds as a script for kcp's old plugin would.
func (in *installation) breakBinding(t *testing.T) {
	harness.Program(t, "kubectl-kcp-bind-compute")
	waitForDoctor(t, in.tenant, "binding", "binds no compute workspace")
	in.Plugin(t, "share", "--user=alice")
	in.tenant.Apply(t, rivalWorkloads)
	harness.Must(t, in.tenant.WaitForCRDs(t.Context()))
	requirePluginFails(t, in.tenant.TryKubectl(t, "", "kcp", "bind", "compute", in.Workspace.Path), "already has an API")
	waitForDoctor(t, in.Session, "binding", "in workspace "+in.team.Path, "naming conflict", "removes the CRD")
	waitForDoctor(t, in.tenant, "binding", "naming conflict")

	in.tenant.DeleteCRD(t, "workloads.kueue.x-k8s.io")
	freeReservedNames(t, in.team, in.tenant.TryPlugin(t, "doctor").Stdout)
	var bound harness.Result
	harness.Eventually(t, "the binding to recover", func() error {
		bound = in.tenant.TryKubectl(t, "", "kcp", "bind", "compute", in.Workspace.Path, "--location-selectors=region=east", "--timeout=2m")
		if bound.Err != nil {
			return fmt.Errorf("%w: %s", bound.Err, bound.Stderr)
		}
		return nil
	})
	requirePluginSays(t, bound.Stdout, "jobs.batch")
	requirePluginSays(t, bound.Stderr, "--location-selectors is ignored", "workload.kcp.io/target-selector")
}

func (in *installation) breakClaims(t *testing.T) {
	binding := &apisv1alpha1.APIBinding{ObjectMeta: metav1.ObjectMeta{Name: protocol.Export}}
	in.tenant.Edit(t, binding, func() {
		for i, claim := range binding.Spec.PermissionClaims {
			if claim.Resource == "secrets" {
				binding.Spec.PermissionClaims[i].State = apisv1alpha1.ClaimRejected
			}
		}
	})
	fix := "kubectl kcp workload bind " + in.Workspace.Path
	waitForDoctor(t, in.Session, "claims", in.team.Path+" does not accept the claims on secrets,", fix)
	waitForDoctor(t, in.tenant, "claims", fix)
	in.tenant.Kubectl(t, strings.Fields(fix)[1:]...)
	waitForDoctor(t, in.tenant, "", "ok       webhook")
}

// breakAddresses gives kcp a name, as it has in production, while the hub's endpoints stay on loopback.
func (in *installation) breakAddresses(t *testing.T) {
	waitForDoctor(t, in.Session, "", "warning  addresses", "in 2 workspaces")

	config, err := clientcmd.LoadFromFile(in.Kubeconfig)
	harness.Must(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server, cluster.TLSServerName = "https://kcp.invalid/clusters/"+in.Workspace.Path, "127.0.0.1"
		cluster.ProxyURL = tunnelTo(t, harness.KCP(t).Address)
	}
	remote := in.Session
	remote.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, clientcmd.WriteToFile(*config, remote.Kubeconfig))
	waitForDoctor(t, remote, "addresses", "works only on the hub's machine", "--logs-url", "ok       logs")
}

// tunnelTo returns the URL of an HTTP proxy that leads to one address, whichever is asked for.
func tunnelTo(t *testing.T, address sandbox.Address) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", address.String())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close() //nolint:errcheck // The client sees a tunnel that breaks.
		user, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer user.Close() //nolint:errcheck // The same.
		fmt.Fprint(user, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(user, server) //nolint:errcheck // The same.
		_, _ = io.Copy(server, user)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func (in *installation) showsStatus(t *testing.T) {
	queue := in.NewQueue(t, "cpu=400m")
	in.Plugin(t, "grant", queue, in.team.Cluster)
	in.tenant.Create(t, harness.LocalQueue(protocol.DefaultLocalQueue, queue))
	in.tenant.Create(t,
		harness.JobSet("first", harness.Requests("cpu=100m"), harness.UntilFinished),
		harness.JobSet("second", harness.Requests("cpu=100m"), harness.UntilFinished))

	harness.Eventually(t, "status to show one JobSet admitted and one pending", func() error {
		table := strings.Join(strings.Fields(in.Plugin(t, "status")), " ")
		version := in.Target(t, "east").Status.KubernetesVersion
		if !strings.Contains(table, "east Ready "+version+" 4 jobs,jobsets,cronjobs,resourceclaimtemplates cpu") || !strings.HasSuffix(table, queue+" Active 1 1 default cpu 300m 400m 75%") {
			return fmt.Errorf("it shows: %s", table)
		}
		return nil
	})
	var report struct {
		Clusters []struct {
			Resources []struct{ Name, Allocatable string }
		}
	}
	harness.Must(t, json.Unmarshal([]byte(in.Plugin(t, "status", "-o", "json")), &report))
	if got := fmt.Sprint(report.Clusters); !strings.Contains(got, "{cpu 64}") || !strings.Contains(got, "{memory 256Gi}") {
		t.Errorf("the clusters have %s", got)
	}
	requirePluginSays(t, in.Plugin(t, "status", "-o", "yaml"), "nominalQuota: 400m")
	requirePluginSays(t, in.Plugin(t, "status", "-o", "wide"), "jobsets.jobset.x-k8s.io", "COHORT")
	requirePluginFails(t, in.tenant.TryPlugin(t, "status"), "the right workspace")
}

// completes also puts a stand-in for kcp's own plugin on PATH.
func (in *installation) completes(t *testing.T) {
	harness.Program(t, "kubectl_complete-kcp-workload")
	plugins := t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(plugins, "kubectl-kcp"), []byte("#!/bin/sh\necho \"kcp's own: $*\"\n"), 0o755))
	for line, want := range map[string]string{
		"__complete kcp workload doc":            "doctor",
		"__complete kcp workload cordon e":       "east\n",
		"__complete kcp workload status -o=":     "json\nyaml\nwide\n",
		"__complete kcp workload bind -n jobfer": protocol.HubNamespace + "\n",
		"kcp workload version":                   "jobferry ",
		"kcp bind compute --help":                "The same as bind",
		"kcp bind apiexport root:a:b":            "kcp's own: bind apiexport root:a:b",
	} {
		cmd := harness.Sandbox().Kubectl(t.Context(), in.Access, strings.Fields(line)...)
		cmd.Env = append(cmd.Env, "PATH="+plugins+string(os.PathListSeparator)+harness.Sandbox().Bin(""))
		if output, err := sandbox.Output(cmd); err != nil || !strings.HasPrefix(output, want) {
			t.Errorf("kubectl %s printed %q, want %q: %v", line, output, want, err)
		}
	}
}

func (in *installation) breakHub(t *testing.T) {
	harness.Must(t, in.Hub.Stop())
	waitForDoctor(t, in.Session, "hub", "No hub holds")
	requirePluginSays(t, in.TryPlugin(t, "status").Stderr, "no hub is running")

	unused, err := harness.Sandbox().Address(harness.UniqueName(t))
	harness.Must(t, err)
	in.restart(t, "--webhook-url="+unused.HTTPS())
	waitForDoctor(t, in.Session, "webhook", "no answer from the webhook at "+unused.HTTPS()+",", "--webhook-url", "ok       logs")
	waitForDoctor(t, in.tenant, "webhook", "Ask the provider")

	in.restart(t, "--logs-url="+unused.HTTPS())
	waitForDoctor(t, in.Session, "logs", unused.HTTPS()+" cannot be used from here", "--logs-url", "ok       webhook")
}

func (in *installation) breakHeartbeat(t *testing.T) {
	harness.Must(t, in.syncer.Stop())
	in.WaitForCondition(t, in.Target(t, "east"), "Ready=False")
	waitForDoctor(t, in.Session, "heartbeat", "east: No heartbeat", "kubectl logs -n "+in.syncer.Namespace, "--kcp-url")

	result := in.TryPlugin(t, "doctor", "-o", "json")
	var diagnosis struct{ FirstBroken string }
	harness.Must(t, json.Unmarshal([]byte(result.Stdout), &diagnosis))
	if result.Err == nil || diagnosis.FirstBroken != "heartbeat" {
		t.Errorf("doctor ended with %v:\n%s", result.Err, result.Stdout)
	}
}
