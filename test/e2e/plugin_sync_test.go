package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/config/crds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// syncedTarget is what one run of workload sync left.
type syncedTarget struct {
	*workload.SyncTarget
	namespace, manifest, stderr string
	// syncer is the credential in the manifest.
	syncer sandbox.Access
}

func runSync(t *testing.T, provider harness.Session, name string, flags ...string) syncedTarget {
	t.Helper()
	result := provider.TryPlugin(t, append([]string{"sync", name, "--syncer-image=syncer", "--output-file=-"}, flags...)...)
	if result.Err != nil {
		t.Fatalf("sync: %v\n%s", result.Err, result.Stderr)
	}
	target := syncedTarget{SyncTarget: &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: name}}, manifest: result.Stdout, stderr: result.Stderr}
	provider.Get(t, target.SyncTarget)
	target.namespace = protocol.TargetNamespace(name, target.UID)

	objects, err := sandbox.DecodeManifests([]byte(result.Stdout))
	harness.Must(t, err)
	var secret corev1.Secret
	for _, object := range objects {
		if object.GetKind() == "Secret" {
			harness.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &secret))
		}
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, os.WriteFile(kubeconfig, secret.Data["kubeconfig"], 0o600))
	target.syncer, err = sandbox.LoadAccess(kubeconfig)
	harness.Must(t, err)
	return target
}

func requirePluginSays(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("the plugin does not say %q:\n%s", text, output)
		}
	}
}

func requirePluginFails(t *testing.T, result harness.Result, texts ...string) {
	t.Helper()
	if result.Err == nil {
		t.Errorf("the plugin succeeded:\n%s%s", result.Stdout, result.Stderr)
	}
	requirePluginSays(t, result.Stderr, texts...)
}

// The steps share one workspace, in order, because installing the CRDs is what takes time.
func TestPluginInAWorkspaceWithNoHub(t *testing.T) {
	t.Parallel()
	workspace := harness.NewWorkspace(t)
	owner, err := workspace.AddAdmin(t.Context(), "provider")
	harness.Must(t, err)
	provider := harness.As(owner)

	t.Run("bad input and the wrong workspace change nothing", func(t *testing.T) {
		// kcp makes these two by itself, and only some versions make the second.
		const others = "--field-selector=metadata.name!=default,metadata.name!=kube-system"
		sync := []string{"sync", "east", "--syncer-image=syncer"}
		requirePluginFails(t, provider.TryPlugin(t, append(sync, "-o", filepath.Join(t.TempDir(), "missing", "east.yaml"))...), "no such file")
		requirePluginFails(t, provider.TryPlugin(t, append(sync, "-o", "-", "--resources=rayjobs")...), "plural.group")
		for _, command := range [][]string{{"share", "--user=a"}, {"queueing", "on"}, {"cordon", "east"}, {"grant", "q", "--all"}} {
			requirePluginFails(t, provider.TryPlugin(t, command...), "points to the right workspace")
		}
		if created := provider.Kubectl(t, "get", "crds,namespaces", others, "-o", "name"); created != "" {
			t.Errorf("the workspace holds:\n%s", created)
		}
	})

	east := func(t *testing.T, flags ...string) syncedTarget { return runSync(t, provider, "east", flags...) }

	t.Run("sync installs the CRDs, as others do the same, and says how to start a hub", func(t *testing.T) {
		var others errgroup.Group
		for range 2 {
			others.Go(func() error { return crds.Install(t.Context(), owner.Config) })
		}
		target := east(t, "--labels=region=east", "--kcp-namespace=default")
		harness.Must(t, others.Wait())
		requirePluginSays(t, target.stderr, "east created", "No hub is running", "workload init", "pass --kcp-url", "--kcp-namespace is ignored")
		requirePluginSays(t, target.manifest, "kind: Deployment", "name: "+target.namespace)
		harness.Must(t, target.syncer.Client.Get(t.Context(), client.ObjectKey{Name: "east"}, &workload.SyncTarget{}))
	})

	t.Run("cordon", func(t *testing.T) {
		requirePluginSays(t, provider.Plugin(t, "cordon", "east"), "east cordoned")
		requirePluginSays(t, provider.Plugin(t, "cordon", "east"), "already cordoned")
		requirePluginFails(t, provider.TryPlugin(t, "cordon", "north"), `no SyncTarget "north"`)
	})

	t.Run("running sync again stores nothing in kcp, and writes the manifest with a new token", func(t *testing.T) {
		versions := func() string {
			return provider.Kubectl(t, "get", "--all-namespaces", "-o", `jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.resourceVersion}{"\n"}{end}`,
				"crds,synctargets,namespaces,secrets,clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicybindings")
		}
		first := east(t)
		before := versions()
		file := filepath.Join(t.TempDir(), "east.yaml")
		harness.Must(t, os.WriteFile(file, []byte("old"), 0o644))
		provider.Plugin(t, "sync", "east", "--syncer-image=syncer", "--output-file", file)
		harness.Must(t, crds.Install(t.Context(), owner.Config))
		if diff := cmp.Diff(before, versions()); diff != "" {
			t.Error(diff)
		}
		written, err := os.ReadFile(file)
		harness.Must(t, err)
		token := regexp.MustCompile(`kubeconfig(-hash)?: .*`)
		if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || token.ReplaceAllString(string(written), "") != token.ReplaceAllString(first.manifest, "") {
			t.Errorf("the file is not the first manifest with mode 0600: %+v, %v", info, err)
		}
		if first.Labels["region"] != "east" || !first.Spec.Unschedulable {
			t.Errorf("the SyncTarget lost its label or its cordon: %+v", first.SyncTarget)
		}
	})

	t.Run("uncordon", func(t *testing.T) {
		target := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: "east"}}
		provider.Edit(t, target, func() { target.Spec.EvictAfter = new(metav1.Now()) })
		provider.Plugin(t, "uncordon", "east")
		if provider.Get(t, target); target.Spec.Unschedulable || target.Spec.EvictAfter != nil {
			t.Errorf("the spec is %+v", target.Spec)
		}
	})

	t.Run("sync warns of a resource that it would stop syncing", func(t *testing.T) {
		provider.Kubectl(t, "patch", "synctarget", "east", "--subresource=status", "--type=merge", "--patch",
			`{"status": {"syncedResources": [{"group": "apps", "resource": "statefulsets", "kind": "StatefulSet", "state": "Accepted"}]}}`)
		requirePluginSays(t, east(t).stderr, "syncs statefulsets.apps now")
		if kept := east(t, "--resources=sts"); strings.Contains(kept.stderr, "statefulsets") {
			t.Errorf("it still warns:\n%s", kept.stderr)
		}
	})

	t.Run("the plugin leaves another release's CRD alone, and the hub's Install replaces it", func(t *testing.T) {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "workspacepolicies.workload.kcp.io"}}
		hasNewField := func() bool {
			provider.Get(t, crd)
			_, found := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["newer"]
			return found
		}
		provider.Edit(t, crd, func() {
			crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["newer"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
		})
		if provider.Plugin(t, "init", "--output-file=-"); !hasNewField() {
			t.Error("init changed the CRD")
		}
		if harness.Must(t, crds.Install(t.Context(), owner.Config)); hasNewField() {
			t.Error("Install did not change the CRD")
		}
	})

	t.Run("queueing", func(t *testing.T) {
		requirePluginSays(t, provider.Plugin(t, "queueing"), "off until")
		setting := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: protocol.QueueingConfigMap}}
		for state, want := range map[string]string{"on": "true", "off": "false"} {
			provider.Plugin(t, "queueing", state)
			if provider.Get(t, setting); setting.Data[protocol.QueueingKey] != want {
				t.Errorf("after %s the ConfigMap holds %v", state, setting.Data)
			}
			requirePluginSays(t, provider.Plugin(t, "queueing"), "is "+state+".")
		}
	})

	t.Run("kcp takes what convert prints", func(t *testing.T) {
		converted := provider.TryKubectl(t, `{"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "ClusterQueue", "metadata": {"name": "old"},
			"spec": {"cohort": "all", "admissionChecks": ["budget"], "flavorFungibility": {"whenCanBorrow": "Borrow"}}}`, "kcp", "workload", "convert")
		harness.Must(t, converted.Err)
		provider.Apply(t, converted.Stdout)
		queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "old"}}
		if provider.Get(t, queue); queue.Spec.CohortName != "all" || queue.Spec.AdmissionChecksStrategy == nil {
			t.Errorf("the spec is %+v", queue.Spec)
		}
	})

	t.Run("deleting the ServiceAccount revokes its tokens, and running sync again gives a new one", func(t *testing.T) {
		old := east(t)
		provider.Kubectl(t, "delete", "serviceaccount", "syncer", "--namespace", old.namespace)
		waitUntilUnauthorized(t, old.syncer.Kubeconfig)
		harness.Must(t, east(t).syncer.Client.Get(t.Context(), client.ObjectKey{Name: "east"}, &workload.SyncTarget{}))
		waitUntilUnauthorized(t, old.syncer.Kubeconfig)
	})

	t.Run("deleting the SyncTarget ends its credential", func(t *testing.T) {
		target := east(t)
		provider.Delete(t, target.SyncTarget)
		provider.WaitUntilGone(t, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: target.namespace}})
		waitUntilUnauthorized(t, target.syncer.Kubeconfig)
	})
}
