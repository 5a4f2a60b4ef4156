package e2e

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	kcpcore "github.com/kcp-dev/kcp/sdk/apis/core"
	corev1alpha1 "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/config/crds"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// onboarding is a compute workspace and a tenant's. No hub runs: the test uses its credential, so
// that it decides when the export appears, and nothing else writes what it looks at.
type onboarding struct {
	compute, team         *sandbox.Workspace
	provider, tenant, hub harness.Session
	// virtualWorkspace is the export's URL, once it is published.
	virtualWorkspace string
}

func TestOnboardingAndCredentials(t *testing.T) {
	t.Parallel()
	o := &onboarding{compute: harness.NewWorkspace(t), team: harness.NewWorkspace(t)}
	provider, err := o.compute.AddAdmin(t.Context(), "provider")
	harness.Must(t, err)
	tenant, err := o.team.AddAdmin(t.Context(), "alice")
	harness.Must(t, err)
	o.provider, o.tenant = harness.As(provider), harness.As(tenant)

	kubeconfig := filepath.Join(t.TempDir(), "hub.kubeconfig")
	o.provider.Plugin(t, "init", "--output-file", kubeconfig)
	hub, err := sandbox.LoadAccess(kubeconfig)
	harness.Must(t, err)
	o.hub = harness.As(hub)

	if !t.Run("share and bind", o.shareAndBind) {
		return
	}
	t.Run("grant and revoke", o.grantAndRevoke)
	t.Run("the hub is no admin", o.hubIsNoAdmin)
	t.Run("a syncer is confined to its target", o.syncerIsConfined)
}

func (o *onboarding) publish(t *testing.T) {
	t.Helper()
	meta := metav1.ObjectMeta{Name: protocol.Export}
	export := &apisv1alpha1.APIExport{ObjectMeta: meta}
	for _, crd := range crds.Exported() {
		schema, err := apisv1alpha1.CRDToAPIResourceSchema(crd, "test")
		harness.Must(t, err)
		o.hub.Create(t, schema)
		export.Spec.LatestResourceSchemas = append(export.Spec.LatestResourceSchemas, schema.Name)
	}
	export.Spec.PermissionClaims = []apisv1alpha1.PermissionClaim{{GroupResource: apisv1alpha1.GroupResource{Resource: "secrets"}, All: true}}
	o.hub.Create(t, export)
}

func (o *onboarding) findVirtualWorkspace(t *testing.T) {
	t.Helper()
	slice := &apisv1alpha1.APIExportEndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Name: protocol.Export},
		Spec:       apisv1alpha1.APIExportEndpointSliceSpec{APIExport: apisv1alpha1.ExportBindingReference{Name: protocol.Export}},
	}
	// A recent kcp makes one for each export.
	harness.Must(t, client.IgnoreAlreadyExists(o.hub.TryCreate(t, slice)))
	o.hub.WaitFor(t, slice, "have an endpoint", func() bool { return len(slice.Status.APIExportEndpoints) > 0 })
	o.virtualWorkspace = slice.Status.APIExportEndpoints[0].URL
}

func (o *onboarding) shareAndBind(t *testing.T) {
	requirePluginFails(t, o.provider.TryPlugin(t, "bind", o.compute.Path), "has no APIExport", "a hub is running")
	o.publish(t)
	requirePluginFails(t, o.tenant.TryPlugin(t, "bind", o.compute.Path), "not shared with you", "share --user alice")

	o.provider.Plugin(t, "share", "--user=alice")
	o.provider.Plugin(t, "share", "--group=research")
	o.provider.Plugin(t, "share", "--group=research")
	if subjects := o.provider.Kubectl(t, "get", "clusterrolebinding/jobferry-bind", "-o", "jsonpath={.subjects[*].name}"); subjects != "alice research" {
		t.Errorf("it is shared with %q", subjects)
	}
	requirePluginSays(t, o.tenant.Plugin(t, "bind", o.compute.Path, "--queue=gpus"), "workloads.kueue.x-k8s.io", "secrets", "default created")
	o.tenant.List(t, &kueue.WorkloadList{})

	// The claim is accepted: the hub sees the tenant's Secret.
	o.findVirtualWorkspace(t)
	o.tenant.Create(t, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "password"}})
	harness.Eventually(t, "the hub to read the tenant's Secret", func() error {
		return rawGet(t, o.hub.Access, o.virtualWorkspace+"/clusters/"+o.team.Cluster+"/api/v1/namespaces/default/secrets/password")
	})
	if err := rawGet(t, o.tenant.Access, o.provider.Config.Host+"/apis/workload.kcp.io/v1alpha1/synctargets"); !errors.Is(err, errForbidden) {
		t.Errorf("a tenant's reading the compute workspace gave %v", err)
	}

	requirePluginSays(t, o.tenant.Plugin(t, "bind", o.compute.Cluster, "--queue=gpus"), "default unchanged")
	if bindings := o.tenant.Kubectl(t, "get", "apibindings", "-o", `jsonpath={.items[?(@.spec.reference.export.name=="kubernetes")].metadata.name}`); bindings != protocol.Export {
		t.Errorf("the bindings are %q", bindings)
	}
	requirePluginFails(t, o.tenant.TryPlugin(t, "bind", o.compute.Path, "--queue=cpus"), `points to ClusterQueue "gpus"`)
	requirePluginFails(t, o.tenant.TryPlugin(t, "bind", o.compute.Path, "--queue=gpus", "-n", "missing"), `no namespace "missing"`)
}

func (o *onboarding) grantAndRevoke(t *testing.T) {
	queue := harness.ClusterQueue("gpus", "cpu=1")
	o.provider.Create(t, queue)
	requireGranted := func(want ...string) {
		t.Helper()
		if o.provider.Get(t, queue); !slices.Equal(policy.Granted(queue), want) {
			t.Errorf("the queue is granted to %q, want %q", policy.Granted(queue), want)
		}
	}

	// Anyone may read the Workspaces in root, but this provider may read none below a tenant.
	requirePluginFails(t, o.provider.TryPlugin(t, "grant", "gpus", o.team.Path+":child"), "give the logical cluster name")
	requirePluginSays(t, o.provider.Plugin(t, "grant", "gpus", o.team.Cluster), "configured")
	requireGranted(o.team.Cluster)

	requirePluginSays(t, o.provider.Plugin(t, "grant", "gpus", o.team.Path), "unchanged")
	requirePluginFails(t, o.provider.TryPlugin(t, "grant", "cpus", o.team.Path), `no ClusterQueue "cpus"`)
	o.provider.Plugin(t, "revoke", "gpus", o.team.Path)
	requirePluginSays(t, o.provider.Plugin(t, "revoke", "gpus", o.team.Path), "unchanged")
	requireGranted()

	o.provider.Plugin(t, "grant", "gpus", "--all")
	requirePluginFails(t, o.provider.TryPlugin(t, "revoke", "gpus", o.team.Path), "granted to all workspaces")
	requireGranted("*")
	o.provider.Plugin(t, "revoke", "gpus", "--all")
	requireGranted()

	// A tenant that calls itself by another path does not get what is granted to that path.
	self := &corev1alpha1.LogicalCluster{ObjectMeta: metav1.ObjectMeta{Name: corev1alpha1.LogicalClusterName}}
	otherPath := o.team.Path + "-other"
	o.tenant.Edit(t, self, func() { self.Annotations[kcpcore.LogicalClusterPathAnnotationKey] = otherPath })
	requirePluginFails(t, o.provider.TryPlugin(t, "grant", "gpus", otherPath), "there is no workspace")
	requireGranted()
	o.tenant.Edit(t, self, func() { self.Annotations[kcpcore.LogicalClusterPathAnnotationKey] = o.team.Path })
}
