package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/pkg/importer"
	"github.com/jobferry/jobferry/pkg/schema"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func readResource(t *testing.T, config *rest.Config, name string) *apiresource.Resource {
	t.Helper()
	resources, err := importer.Read(t.Context(), config, name)
	harness.Must(t, err)
	return &resources[0].Resource
}

// offerSchema asks kcp whether it takes a resource once the CEL rules that it refuses are dropped.
func offerSchema(t *testing.T, kcp sandbox.Access, resource *apiresource.Resource) (dropped []apiresource.DroppedRule, err error) {
	t.Helper()
	resource = resource.DeepCopy()
	for {
		if err = kcp.Client.Create(t.Context(), schema.ToAPIResourceSchema(resource), client.DryRunAll); err == nil {
			return dropped, nil
		}
		props, parseErr := resource.Schema()
		harness.Must(t, parseErr)
		props, more := schema.DropRules(props, schema.RefusedRules(props, err.Error()))
		if len(more) == 0 {
			return nil, err
		}
		dropped = append(dropped, more...)
		harness.Must(t, resource.SetSchema(props))
	}
}

// literalSchema inlines references and turns every patch merge key into list map keys.
func literalSchema(node, definitions map[string]any) map[string]any {
	if wrapped, ok := node["allOf"].([]any); ok {
		node = wrapped[0].(map[string]any)
	}
	if ref, ok := node["$ref"].(string); ok {
		node = definitions[filepath.Base(ref)].(map[string]any)
	}
	node = runtime.DeepCopyJSON(node)
	if key, ok := node["x-kubernetes-patch-merge-key"]; ok && node["x-kubernetes-list-map-keys"] == nil {
		node["x-kubernetes-list-map-keys"] = []any{key}
	}
	properties, _ := node["properties"].(map[string]any)
	for name, child := range properties {
		properties[name] = literalSchema(child.(map[string]any), definitions)
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if child, ok := node[keyword].(map[string]any); ok {
			node[keyword] = literalSchema(child, definitions)
		}
	}
	return node
}

func TestKCPRefusesTheUnrepairedJobSchemaAndAcceptsOurs(t *testing.T) {
	t.Parallel()
	kcp, east := harness.KCP(t).Root.Admin, harness.East(t)
	ours := readResource(t, east.Admin.Config, "jobs.batch")
	if err := kcp.Client.Create(t.Context(), schema.ToAPIResourceSchema(ours), client.DryRunAll); err != nil {
		t.Errorf("kcp refuses our schema: %v", err)
	}

	var document struct {
		Components struct{ Schemas map[string]any }
	}
	harness.Must(t, json.Unmarshal([]byte(harness.As(east.Admin).Kubectl(t, "get", "--raw", "/openapi/v3/apis/batch/v1")), &document))
	literal := ours.DeepCopy()
	var err error
	literal.OpenAPIV3Schema.Raw, err = json.Marshal(literalSchema(map[string]any{"$ref": "io.k8s.api.batch.v1.Job"}, document.Components.Schemas))
	harness.Must(t, err)
	err = kcp.Client.Create(t.Context(), schema.ToAPIResourceSchema(literal), client.DryRunAll)
	const want = `properties[status].properties[conditions].x-kubernetes-list-type: Invalid value: "atomic": ` + atomicListError
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("kcp's answer to the unrepaired schema lacks %q: %.2000v", want, err)
	}

	props, err := literal.Schema()
	harness.Must(t, err)
	props, _, err = schema.Repair(props)
	harness.Must(t, err)
	harness.Must(t, literal.SetSchema(props))
	if err := kcp.Client.Create(t.Context(), schema.ToAPIResourceSchema(literal), client.DryRunAll); err != nil {
		t.Errorf("kcp refuses the literal schema after its repair: %.2000v", err)
	}
}

// withoutOpenAPIV3 makes a cluster look like one that has only OpenAPI v2.
func withoutOpenAPIV3(config *rest.Config) *rest.Config {
	return intercepted(config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasPrefix(request.URL.Path, "/openapi/v3") {
			return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(strings.NewReader(""))}, nil
		}
		return next.RoundTrip(request)
	})
}

// clusterWithCRDs starts an API server of the current version with the CRDs of JobSet, Kueue and kwok.
func clusterWithCRDs(t *testing.T) *sandbox.Cluster {
	t.Helper()
	cluster := harness.NewCluster(t, sandbox.ClusterOptions{})
	admin := harness.As(cluster.Admin)
	for tool, crds := range map[string]string{"jobset": "config/components/crd/bases", "kueue": "config/components/crd/bases", "kwok": "kustomize/crd/bases"} {
		dir, err := harness.Sandbox().ModuleDir(t.Context(), tool, "sigs.k8s.io/"+tool)
		harness.Must(t, err)
		admin.Kubectl(t, "apply", "--server-side", "-f", filepath.Join(dir, crds))
	}
	harness.Must(t, admin.WaitForCRDs(t.Context()))
	return cluster
}

func TestKCPAcceptsEveryResourceOfEveryVersion(t *testing.T) {
	t.Parallel()
	kcp, current := harness.KCP(t).Root.Admin, clusterWithCRDs(t).Admin.Config
	unions := map[runtimeschema.GroupVersionResource]*apiresource.Resource{}
	answered := map[string]bool{}
	offer := func(t *testing.T, resource *apiresource.Resource) {
		name := schema.ToAPIResourceSchema(resource).Name
		if answered[name] {
			return
		}
		answered[name] = true
		dropped, err := offerSchema(t, kcp, resource)
		if err != nil {
			t.Errorf("kcp refuses %s: %.1000v", resource.GroupVersionResource(), err)
		}
		for _, rule := range dropped {
			t.Logf("%s loses a rule on %s: %s", resource.GroupVersionResource(), rule.Path, rule.Message)
		}
	}

	for _, source := range []struct {
		name   string
		config func(*testing.T) *rest.Config
		// has are resources that show that the list is whole.
		has []string
	}{
		{"1.24", func(t *testing.T) *rest.Config { return harness.OldCluster(t, "1.24").Admin.Config }, []string{"podsecuritypolicies", "apiservices"}},
		{"1.29", func(t *testing.T) *rest.Config {
			return harness.NewCluster(t, sandbox.ClusterOptions{BinDir: harness.OldBinDir(t, "1.29")}).Admin.Config
		}, []string{"jobs", "flowschemas"}},
		{"current with CRDs", func(*testing.T) *rest.Config { return current }, []string{"jobsets", "workloads", "stages", "customresourcedefinitions"}},
		{"current through OpenAPI v2", func(*testing.T) *rest.Config { return withoutOpenAPIV3(current) }, []string{"jobs", "jobsets", "workloads", "stages"}},
	} {
		t.Run(source.name, func(t *testing.T) {
			config := source.config(t)
			var resources []*importer.Resource
			harness.Eventually(t, "OpenAPI to describe all that discovery lists", func() (err error) {
				resources, err = importer.Read(t.Context(), config)
				return err
			})
			for _, plural := range source.has {
				if !slices.ContainsFunc(resources, func(r *importer.Resource) bool { return r.Plural == plural }) {
					t.Errorf("%s was not imported", plural)
				}
			}
			for _, resource := range resources {
				offer(t, &resource.Resource)
				key := resource.GroupVersionResource()
				if unions[key] == nil {
					unions[key] = &resource.Resource
					continue
				}
				union, conflicts, err := schema.MergeResources(unions[key], &resource.Resource)
				if err != nil || len(conflicts) > 0 {
					t.Errorf("%s does not merge with the other versions: %v %v", key, conflicts, err)
					continue
				}
				unions[key] = union
			}
			t.Logf("offered %d schemas", len(resources))
		})
	}
	for _, union := range unions {
		offer(t, union)
	}
	t.Logf("offered %d unions; %d distinct schemas in all", len(unions), len(answered))
}

func TestWhatKCPServesIsReserved(t *testing.T) {
	t.Parallel()
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(harness.NewWorkspace(t).Admin.Config).ServerPreferredResources()
	harness.Must(t, err)
	resources, err := discovery.GroupVersionResources(lists)
	if err != nil || len(resources) < 20 {
		t.Fatalf("kcp serves %d resources: %v", len(resources), err)
	}
	for resource := range resources {
		if schema.Reserved(resource.GroupResource()) == "" {
			t.Errorf("an import could shadow %s", resource.GroupResource())
		}
	}
}

func TestFitAndDiscardedAgreeWithRealServers(t *testing.T) {
	t.Parallel()
	clusters := map[string]*sandbox.Cluster{"1.24": harness.OldCluster(t, "1.24"), "1.30": harness.OldCluster(t, "1.30"), "current": harness.East(t)}
	published, err := readResource(t, clusters["current"].Admin.Config, "jobs").Schema()
	harness.Must(t, err)
	fitters := map[string]*schema.Fitter{}
	for version, cluster := range clusters {
		props, err := readResource(t, cluster.Admin.Config, "jobs").Schema()
		harness.Must(t, err)
		fitters[version], err = schema.NewFitter(props, published)
		harness.Must(t, err)
	}

	for name, c := range map[string]struct {
		spec, pod string
		// want has what a version makes of the job, if it does not take it whole.
		want map[string]string
	}{
		"plain": {pod: "hostNetwork: false, tolerations: [{operator: Exists, effect: ''}], nodeSelector: {}"},
		"podFailurePolicy": {
			spec: "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}",
			want: map[string]string{"1.24": "does not know spec.podFailurePolicy"},
		},
		"successPolicy": {
			spec: "completionMode: Indexed, completions: 2, successPolicy: {rules: [{succeededCount: 1}]}",
			want: map[string]string{"1.24": "does not know spec.successPolicy", "1.30": "discards spec.successPolicy"},
		},
		"a false that matters": {
			pod:  "hostUsers: false",
			want: map[string]string{"1.24": "does not know spec.template.spec.hostUsers", "1.30": "discards spec.template.spec.hostUsers"},
		},
	} {
		objects, err := sandbox.DecodeManifests([]byte(`
apiVersion: batch/v1
kind: Job
metadata: {name: fit, namespace: default}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i, resources: {limits: {cpu: 0.5}}}], ` + c.pod + `}}, ` + c.spec + `}`))
		harness.Must(t, err)
		var got map[string]string
		for version, cluster := range clusters {
			fitted, misfits := fitters[version].Fit(objects[0].Object, schema.FitOptions{})
			if len(misfits) == 0 {
				stored := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(fitted)}
				harness.Must(t, cluster.Admin.Client.Create(t.Context(), stored, client.DryRunAll))
				_, misfits = fitters[version].Fit(objects[0].Object, schema.FitOptions{Discarded: schema.Discarded(fitted, stored.Object, nil)})
			}
			for _, misfit := range misfits {
				if got == nil {
					got = map[string]string{}
				}
				got[version] += misfit.String()
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
