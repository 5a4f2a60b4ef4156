package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr/testr"
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/program"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/negotiation"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// A negotiator is a compute workspace in which only negotiation runs, in this process and with the
// hub's credential. With no webhook, what the workspace takes is what the published schema takes.
type negotiator struct {
	harness.Session
	workspace *sandbox.Workspace
	hub       *rest.Config
	// writes counts the controllers' requests that are not reads.
	writes atomic.Int64
	stop   func()
}

func newNegotiator(t *testing.T) *negotiator {
	t.Helper()
	workspace := harness.NewWorkspace(t)
	n := &negotiator{Session: harness.As(workspace.Admin), workspace: workspace}
	kubeconfig := filepath.Join(t.TempDir(), "hub.kubeconfig")
	n.Plugin(t, "init", "--output-file", kubeconfig)
	hub, err := sandbox.LoadAccess(kubeconfig)
	harness.Must(t, err)
	n.hub = countingWrites(hub.Config, &n.writes)
	n.start(t)
	return n
}

func (n *negotiator) start(t *testing.T) {
	t.Helper()
	mgr, err := manager.New(n.hub, manager.Options{
		Scheme:     program.NewScheme(),
		Logger:     testr.NewWithOptions(t, testr.Options{Verbosity: -1}),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	harness.Must(t, err)
	harness.Must(t, negotiation.Setup(mgr))
	n.stop = runInBackground(t, mgr)
}

// runInBackground runs something until the test ends or the result is called.
func runInBackground(t *testing.T, runnable manager.Runnable) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := runnable.Start(ctx); err != nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// intercepted returns a config whose requests go through intercept.
func intercepted(config *rest.Config, intercept func(*http.Request, http.RoundTripper) (*http.Response, error)) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transportFunc(func(request *http.Request) (*http.Response, error) { return intercept(request, next) })
	})
	return config
}

func countingWrites(config *rest.Config, writes *atomic.Int64) *rest.Config {
	return intercepted(config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method != http.MethodGet {
			writes.Add(1)
		}
		return next.RoundTrip(request)
	})
}

func importNamed(name string) *apiresource.APIResourceImport {
	return &apiresource.APIResourceImport{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func negotiatedNamed(name string) *apiresource.NegotiatedAPIResource {
	return &apiresource.NegotiatedAPIResource{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// schemaWithSpec returns a schema whose spec has these properties, given as YAML.
func schemaWithSpec(t *testing.T, properties string) *apiextensionsv1.JSONSchemaProps {
	t.Helper()
	props := &apiextensionsv1.JSONSchemaProps{}
	harness.Must(t, yaml.UnmarshalStrict([]byte("{type: object, properties: {spec: {type: object, properties: {"+properties+"}}}}"), props))
	return props
}

// toyResource describes the kind in the group toys.example.com, such as Kite.
func toyResource(t *testing.T, kind, version, specProperties string) apiresource.Resource {
	t.Helper()
	resource := apiresource.Resource{
		GroupVersion: "toys.example.com/" + version, Plural: strings.ToLower(kind) + "s", Kind: kind, Scope: apiextensionsv1.NamespaceScoped,
	}
	harness.Must(t, resource.SetSchema(schemaWithSpec(t, specProperties)))
	return resource
}

// addImport creates an import as an importer would.
func (n *negotiator) addImport(t *testing.T, location string, resource apiresource.Resource, strategy apiresource.SchemaUpdateStrategy) *apiresource.APIResourceImport {
	t.Helper()
	imported := importNamed(apiresource.ImportName(resource.GroupVersionResource(), location))
	imported.Spec = apiresource.APIResourceImportSpec{Resource: resource, Location: location, SchemaUpdateStrategy: strategy}
	n.Create(t, imported)
	return imported
}

// waitForReason waits until the hub has judged the object as it is now, with this reason and texts.
func (n *negotiator) waitForReason(t *testing.T, object client.Object, conditionType, reason string, texts ...string) {
	t.Helper()
	n.WaitFor(t, object, fmt.Sprintf("have %s with the reason %s and %q", conditionType, reason, texts), func() bool {
		condition := harness.Condition(object, conditionType)
		return condition.Reason == reason && condition.ObservedGeneration == object.GetGeneration() && containsEvery(condition.Message, texts...)
	})
}

func containsEvery(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// exported returns the resources in the export, in its order.
func (n *negotiator) exported(t *testing.T) []string {
	t.Helper()
	export := &apisv1alpha1.APIExport{ObjectMeta: metav1.ObjectMeta{Name: protocol.Export}}
	n.Get(t, export)
	var resources []string
	for _, name := range export.Spec.LatestResourceSchemas {
		_, resource, _ := strings.Cut(name, ".")
		resources = append(resources, resource)
	}
	return resources
}

// waitForSynced waits for a state and texts in a SyncTarget's entry for a resource.
func (n *negotiator) waitForSynced(t *testing.T, target, resource string, state workload.ResourceState, texts ...string) {
	t.Helper()
	object := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: target}}
	n.WaitFor(t, object, fmt.Sprintf("have %s %s with %q", resource, state, texts), func() bool {
		return slices.ContainsFunc(object.Status.SyncedResources, func(r workload.SyncedResource) bool {
			return r.Resource == resource && r.State == state && containsEvery(r.Message, texts...)
		})
	})
}

// freeReservedNames follows the advice that is given only on a kcp which keeps a deleted CRD's name reserved.
func freeReservedNames(t *testing.T, workspace *sandbox.Workspace, advice string) {
	t.Helper()
	if !strings.Contains(advice, "keeps a deleted CRD's name reserved") {
		return
	}
	command := []string{"annotate", "logicalcluster", "cluster", "internal.apis.kcp.io/resource-bindings-"}
	requirePluginSays(t, advice, "kubectl "+strings.Join(command, " "))
	master, err := workspace.User("master", "system:masters")
	harness.Must(t, err)
	harness.As(master).Kubectl(t, command...)
}
