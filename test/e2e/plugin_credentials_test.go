package e2e

import (
	"errors"
	"net/http"
	"testing"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	tenancyv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

var (
	errForbidden    = errors.New("403 Forbidden")
	errUnauthorized = errors.New("401 Unauthorized")
)

// rawGet reads a URL of the sandbox's kcp without discovery, which would be refused first.
func rawGet(t *testing.T, as sandbox.Access, url string) error {
	t.Helper()
	httpClient, err := rest.HTTPClientFor(as.Config)
	harness.Must(t, err)
	response, err := httpClient.Get(url)
	if err != nil {
		return err
	}
	harness.Must(t, response.Body.Close())
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusForbidden:
		return errForbidden
	case http.StatusUnauthorized:
		return errUnauthorized
	}
	return errors.New(response.Status)
}

func requireAllForbidden(t *testing.T, attempts map[string]error) {
	t.Helper()
	for attempt, err := range attempts {
		if !apierrors.IsForbidden(err) && !errors.Is(err, errForbidden) {
			t.Errorf("%s: got %v, want it forbidden", attempt, err)
		}
	}
}

func rawMergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

func (o *onboarding) hubIsNoAdmin(t *testing.T) {
	ctx, hub := t.Context(), o.hub.Client
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	requireAllForbidden(t, map[string]error{
		"create a ClusterRole":     hub.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named("more")}),
		"edit who may bind":        hub.Patch(ctx, manifests.BindRoleBinding(), rawMergePatch(`{"subjects": null}`)),
		"create a ServiceAccount":  hub.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: "more"}}),
		"create a workspace":       hub.Create(ctx, &tenancyv1alpha1.Workspace{ObjectMeta: named("child")}),
		"delete a namespace":       hub.Delete(ctx, &corev1.Namespace{ObjectMeta: named(protocol.HubNamespace)}),
		"delete a CRD":             hub.Delete(ctx, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("assignments.workload.kcp.io")}),
		"delete the export":        hub.Delete(ctx, &apisv1alpha1.APIExport{ObjectMeta: named(protocol.Export)}),
		"delete the syncer policy": hub.Delete(ctx, &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: named(manifests.SyncerPolicy)}),
		"create a SyncTarget":      hub.Create(ctx, &workload.SyncTarget{ObjectMeta: named("north")}),
		"change a quota":           hub.Patch(ctx, harness.ClusterQueue("gpus", "cpu=1"), rawMergePatch(`{"spec": {"resourceGroups": null}}`)),
		"enter a tenant workspace": rawGet(t, o.hub.Access, o.tenant.Config.Host+"/api/v1/namespaces"),
	})
}

// targetObjects are what belongs to one target in the compute workspace.
type targetObjects struct {
	syncedTarget
	assignment *workload.Assignment
	envelope   *corev1.Secret
	heartbeat  *coordinationv1.Lease
	imported   *apiresource.APIResourceImport
}

func widgetImport(plural, location string) *apiresource.APIResourceImport {
	imported := &apiresource.APIResourceImport{Spec: apiresource.APIResourceImportSpec{
		Location: location,
		Resource: apiresource.Resource{
			GroupVersion: "example.com/v1", Plural: plural, Kind: "Widget", Scope: apiextensionsv1.NamespaceScoped,
			OpenAPIV3Schema: runtime.RawExtension{Raw: []byte(`{"type": "object"}`)},
		},
	}}
	imported.Name = apiresource.ImportName(imported.Spec.GroupVersionResource(), location)
	return imported
}

// populateTarget joins a target, and creates each of its objects with the credential that does so in production.
func (o *onboarding) populateTarget(t *testing.T, name string) targetObjects {
	t.Helper()
	target := runSync(t, o.provider, name)
	in := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: target.namespace, Name: name} }
	objects := targetObjects{
		syncedTarget: target,
		assignment: &workload.Assignment{ObjectMeta: in("job"), Spec: workload.AssignmentSpec{
			Target: name, Attempt: 1, Run: 1, RunSince: metav1.Now(), State: workload.StateSuspended, PodSecurity: workload.PodSecurityBaseline,
			Manifest: runtime.RawExtension{Raw: []byte(`{"kind": "Job"}`)},
		}},
		envelope:  &corev1.Secret{ObjectMeta: in("dependency")},
		heartbeat: &coordinationv1.Lease{ObjectMeta: in(protocol.HeartbeatLease)},
		imported:  widgetImport("widgets", name),
	}
	o.hub.Create(t, objects.assignment, objects.envelope)
	harness.As(target.syncer).Create(t, objects.heartbeat, objects.imported)
	return objects
}

func (o *onboarding) syncerIsConfined(t *testing.T) {
	hubLease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: protocol.HubNamespace, Name: protocol.HubLease}}
	o.hub.Create(t, hubLease)
	// One name is the start of the other, since the policy takes it from the user name.
	own, other := o.populateTarget(t, "east-2"), o.populateTarget(t, "east")
	ctx, syncer := t.Context(), own.syncer.Client
	get := func(object client.Object) error { return syncer.Get(ctx, client.ObjectKeyFromObject(object), object) }
	hold := rawMergePatch(`{"spec": {"holderIdentity": "east-2"}}`)

	work := func(target targetObjects) map[string]error {
		return map[string]error{
			"read the SyncTarget":       get(target.SyncTarget),
			"write its status":          syncer.Status().Patch(ctx, target.SyncTarget, rawMergePatch(`{"status": {"kubernetesVersion": "v1"}}`)),
			"list Assignments":          syncer.List(ctx, &workload.AssignmentList{}, client.InNamespace(target.namespace)),
			"write Assignment's status": syncer.Status().Patch(ctx, target.assignment, rawMergePatch(`{"status": {"phase": "Running"}, "spec": {"state": "Running"}}`)),
			"read a Secret":             get(target.envelope),
			"renew the token":           syncer.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: target.namespace, Name: protocol.SyncerServiceAccount}}, &authenticationv1.TokenRequest{}),
			"renew the heartbeat":       syncer.Patch(ctx, target.heartbeat, hold),
			"create an import":          syncer.Create(ctx, widgetImport("gadgets", target.Name)),
			"change an import":          syncer.Patch(ctx, target.imported, rawMergePatch(`{"spec": {"singular": "widget"}}`)),
			"delete an import":          syncer.Delete(ctx, target.imported, client.DryRunAll),
		}
	}
	for attempt, err := range work(own) {
		if err != nil {
			t.Errorf("%s, of its own target: %v", attempt, err)
		}
	}
	harness.Must(t, get(hubLease))
	if o.hub.Get(t, own.assignment); own.assignment.Spec.State != workload.StateSuspended {
		t.Error("a write of an Assignment's status changed its spec")
	}

	requireAllForbidden(t, work(other))
	requireAllForbidden(t, map[string]error{
		"list every Assignment":            syncer.List(ctx, &workload.AssignmentList{}),
		"list every Secret":                syncer.List(ctx, &corev1.SecretList{}),
		"list every SyncTarget":            syncer.List(ctx, &workload.SyncTargetList{}),
		"change an Assignment's spec":      syncer.Patch(ctx, own.assignment, rawMergePatch(`{"spec": {"state": "Running"}}`)),
		"delete an Assignment":             syncer.Delete(ctx, own.assignment),
		"relabel its SyncTarget":           syncer.Patch(ctx, own.SyncTarget, rawMergePatch(`{"metadata": {"labels": {"region": "west"}}}`)),
		"write its import's status":        syncer.Status().Patch(ctx, own.imported, rawMergePatch(`{"status": {}}`)),
		"change its import's strategy":     syncer.Patch(ctx, own.imported, rawMergePatch(`{"spec": {"schemaUpdateStrategy": "UpdateNever"}}`)),
		"delete every import":              syncer.DeleteAllOf(ctx, &apiresource.APIResourceImport{}),
		"take the hub's Lease":             syncer.Patch(ctx, hubLease, hold),
		"read a tenant workspace":          rawGet(t, own.syncer, o.tenant.Config.Host+"/api/v1/namespaces/default/secrets/password"),
		"read a tenant through the export": rawGet(t, own.syncer, o.virtualWorkspace+"/clusters/"+o.team.Cluster+"/api/v1/namespaces/default/secrets/password"),
		"list tenants through the export":  rawGet(t, own.syncer, o.virtualWorkspace+"/clusters/*/api/v1/secrets"),
	})
}
