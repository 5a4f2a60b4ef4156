package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/importer"
	"github.com/jobferry/jobferry/pkg/schema"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

func toyCRD(t *testing.T, kind, specProperties string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	resource := toyResource(t, kind, "v1", specProperties)
	crd, err := schema.ToCRD(&resource)
	harness.Must(t, err)
	return crd
}

// discoveryOnly returns a user with no rights but those that every user has.
func discoveryOnly(t *testing.T, cluster *sandbox.Cluster) sandbox.Access {
	t.Helper()
	user, err := cluster.User(harness.UniqueName(t))
	harness.Must(t, err)
	return user
}

// An importing is an importer at work in this process.
type importing struct {
	writes, polls, documents atomic.Int64
	stop                     func()
}

func (n *negotiator) startImporter(t *testing.T, target string, cluster *rest.Config, resources ...string) *importing {
	t.Helper()
	running := &importing{}
	im, err := importer.New(importer.Options{
		Target: target, Resources: resources, PollInterval: time.Second,
		KCP: countingWrites(n.Config, &running.writes),
		Cluster: intercepted(cluster, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if request.URL.Path == "/apis" {
				running.polls.Add(1)
			} else if strings.HasPrefix(request.URL.Path, "/openapi/v3/") {
				running.documents.Add(1)
			}
			return next.RoundTrip(request)
		}),
	})
	harness.Must(t, err)
	running.stop = runInBackground(t, im)
	return running
}

func (i *importing) waitForPolls(t *testing.T, count int64) {
	t.Helper()
	want := i.polls.Load() + count
	harness.Eventually(t, "the importer to poll", func() error {
		if polls := i.polls.Load(); polls < want {
			return fmt.Errorf("it has polled %d times", polls)
		}
		return nil
	})
}

func TestImportPublishesBuiltInKindsAndCRDs(t *testing.T) {
	t.Parallel()
	n, east := newNegotiator(t), harness.East(t)
	target := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: "east"}}
	n.Create(t, target)
	resources := []string{"svc, Deployment, pvc", "job", "jobs.v1.batch", "jobsets", "secrets"}
	running := n.startImporter(t, "east", discoveryOnly(t, east).Config, resources...)
	for _, resource := range []string{"jobs", "jobsets", "deployments", "services", "persistentvolumeclaims"} {
		n.waitForSynced(t, "east", resource, workload.ResourceAccepted)
	}
	n.waitForSynced(t, "east", "secrets", workload.ResourceIncompatible, "kcp serves secrets itself")

	t.Run("job schemas come first", func(t *testing.T) {
		want := []string{
			"jobs.batch", "jobsets.jobset.x-k8s.io", "localqueues.kueue.x-k8s.io", "workloads.kueue.x-k8s.io",
			"logrequests.workload.kcp.io", "statusrequests.workload.kcp.io", "execrequests.workload.kcp.io",
			"deployments.apps", "persistentvolumeclaims.core", "services.core",
		}
		if diff := cmp.Diff(want, n.exported(t)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})

	t.Run("kubectl shows the columns", func(t *testing.T) {
		for kind, want := range map[string]string{
			"apiresourceimport/jobs.east.v1.batch": "NAME LOCATION SCHEMA UPDATE STRATEGY API VERSION API RESOURCE COMPATIBLE AVAILABLE " +
				"jobs.east.v1.batch east UpdatePublished batch/v1 jobs True True",
			"negotiatedapiresource/services.v1.core": "NAME PUBLISH API VERSION API RESOURCE PUBLISHED ENFORCED services.v1.core true v1 services True False",
		} {
			if got := strings.Join(strings.Fields(n.Kubectl(t, "get", kind, "-o", "wide")), " "); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	})

	t.Run("repairs are recorded", func(t *testing.T) {
		jobs := importNamed("jobs.east.v1.batch")
		n.Get(t, jobs)
		if !slices.ContainsFunc(jobs.Spec.Repairs, func(r apiresource.Repair) bool { return r.Path == ".status.conditions" && r.Reason == "MergeKey" }) {
			t.Errorf("no repair of .status.conditions in %v", jobs.Spec.Repairs)
		}
		if owners := jobs.OwnerReferences; len(owners) != 1 || owners[0].UID != target.UID {
			t.Errorf("owners: %v", owners)
		}
	})

	t.Run("short names, categories and subresources work", func(t *testing.T) {
		harness.Eventually(t, "kubectl to create a Deployment", func() error {
			return n.TryKubectl(t, "", "create", "deployment", "web", "--image", "web").Err
		})
		n.Kubectl(t, "create", "service", "clusterip", "web", "--tcp", "80:http")
		n.Kubectl(t, "scale", "deploy/web", "--replicas", "3")
		n.Kubectl(t, "patch", "deploy/web", "--subresource", "status", "--type", "merge", "-p", `{"status":{"replicas":2}}`)
		if got := n.Kubectl(t, "get", "deploy/web", "-o", "jsonpath={.spec.replicas} {.status.replicas}"); got != "3 2" {
			t.Errorf("replicas: %q", got)
		}
		if got := n.Kubectl(t, "get", "all", "-o", "name"); !containsEvery(got, "service/web", "deployment.apps/web") {
			t.Errorf("get all: %s", got)
		}
	})

	t.Run("the workspace gives the verdicts of the cluster", func(t *testing.T) { sameVerdicts(t, n.Session, harness.As(east.Admin)) })

	t.Run("polls and restarts write nothing", func(t *testing.T) {
		documents, writes := running.documents.Load(), running.writes.Load()
		running.waitForPolls(t, 3)
		running.stop()
		if documents, writes = running.documents.Load()-documents, running.writes.Load()-writes; documents != 0 || writes != 0 {
			t.Errorf("polling fetched %d documents and made %d writes", documents, writes)
		}
		restarted := n.startImporter(t, "east", east.Admin.Config, resources...)
		if restarted.waitForPolls(t, 3); restarted.writes.Load() != 0 {
			t.Errorf("a restart made %d writes", restarted.writes.Load())
		}
	})

	t.Run("deleting the target deletes its imports and keeps the APIs", func(t *testing.T) {
		n.Delete(t, target)
		n.WaitUntilGone(t, importNamed("jobs.east.v1.batch"))
		n.Kubectl(t, "create", "job", "later", "--image", "work")
	})
}

// sameVerdicts sends both sides the Jobs on which a literal copy of the OpenAPI errs.
func sameVerdicts(t *testing.T, workspace, cluster harness.Session) {
	for name, c := range map[string]struct {
		spec, metadata, pod, container string
		refused                        bool
	}{
		"a fractional quantity":       {container: `resources: {requests: {cpu: 0.5, memory: 1e9}, limits: {cpu: 2, memory: 1Gi}}`},
		"a word for a quantity":       {container: `resources: {requests: {cpu: lots}}`, refused: true},
		"a boolean for a quantity":    {container: `resources: {requests: {cpu: true}}`, refused: true},
		"an object for a quantity":    {container: `resources: {requests: {cpu: {}}}`, refused: true},
		"a variable twice":            {container: `env: [{name: A, value: "1"}, {name: A, value: "2"}]`},
		"a port without a protocol":   {container: `ports: [{containerPort: 80}, {containerPort: 80, protocol: UDP}]`},
		"a named port":                {container: `readinessProbe: {httpGet: {port: http, httpHeaders: [{name: X}]}}`},
		"an empty enum value":         {pod: `tolerations: [{operator: Exists, effect: ""}]`},
		"an unknown enum value":       {pod: `dnsPolicy: Sometimes`, refused: true},
		"a pull secret twice":         {pod: `imagePullSecrets: [{name: a}, {name: a}]`},
		"a volume twice":              {pod: `volumes: [{name: a, emptyDir: {}}, {name: a, emptyDir: {}}]`, refused: true},
		"a null timestamp":            {metadata: `creationTimestamp: null`},
		"a number for a label":        {metadata: `labels: {version: 1}`, refused: true},
		"a defaulted, required field": {spec: `podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}`},
	} {
		manifest := fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: verdict}
spec: {template: {metadata: {%s}, spec: {restartPolicy: Never, containers: [{name: c, image: i, %s}], %s}}, %s}
`, c.metadata, c.container, c.pod, c.spec)
		objects, err := sandbox.DecodeManifests([]byte(manifest))
		harness.Must(t, err)
		objects[0].SetNamespace("default")
		for side, session := range map[string]harness.Session{"workspace": workspace, "cluster": cluster} {
			err := session.Client.Create(t.Context(), objects[0].DeepCopy(), client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
			if (err != nil) != c.refused {
				t.Errorf("%s: the %s answers %v, and refused should be %t", name, side, err, c.refused)
			}
		}
	}
}

func TestImportFollowsTheCluster(t *testing.T) {
	t.Parallel()
	n, cluster := newNegotiator(t), harness.NewCluster(t, sandbox.ClusterOptions{})
	admin, user := harness.As(cluster.Admin), discoveryOnly(t, cluster)
	if err := user.Client.List(t.Context(), &apiextensionsv1.CustomResourceDefinitionList{}); !apierrors.IsForbidden(err) {
		t.Fatalf("the importer's user may read CRDs: %v", err)
	}
	n.Create(t, &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: "lab"}})
	running := n.startImporter(t, "lab", user.Config, "kites", "priorityclasses", "deploymnets")
	kites := importNamed("kites.lab.v1.toys.example.com")

	t.Log("An absent kind is pending and blocks nothing.")
	n.waitForSynced(t, "lab", "priorityclasses", workload.ResourceAccepted)
	n.waitForSynced(t, "lab", "kites", workload.ResourcePending, "does not serve")
	n.waitForSynced(t, "lab", "deploymnets", workload.ResourcePending, "deployments.apps")

	t.Log("A CRD is installed.")
	crd := toyCRD(t, "Kite", "size: {type: integer, default: 0}")
	admin.Create(t, crd)
	n.waitForSynced(t, "lab", "kites", workload.ResourceAccepted)
	if n.Get(t, kites); !strings.Contains(string(kites.Spec.OpenAPIV3Schema.Raw), `"default":0`) {
		t.Errorf("a CRD's own default is lost: %s", kites.Spec.OpenAPIV3Schema.Raw)
	}

	t.Log("It is upgraded, and the provider's strategy stays.")
	n.Edit(t, kites, func() { kites.Spec.SchemaUpdateStrategy = apiresource.UpdateNever })
	admin.Edit(t, crd, func() { crd.Spec.Versions[0].Schema.OpenAPIV3Schema = schemaWithSpec(t, sizeField+", "+colorField) })
	n.waitForReason(t, kites, apiresource.ImportCompatible, apiresource.ReasonCompared, "UpdateNever", ".spec.color")

	t.Log("An upgrade that conflicts shows on the SyncTarget.")
	admin.Edit(t, crd, func() { crd.Spec.Versions[0].Schema.OpenAPIV3Schema = schemaWithSpec(t, "size: {type: string}") })
	n.waitForSynced(t, "lab", "kites", workload.ResourceIncompatible, ".spec.size is integer")

	t.Log("So does a refusal by kcp.")
	negotiated := negotiatedNamed("kites.v1.toys.example.com")
	pin := func(specProperties string) {
		n.Edit(t, negotiated, func() {
			negotiated.Spec.Pinned, negotiated.Spec.Resource = true, toyResource(t, "Kite", "v1", specProperties)
		})
	}
	pin(atomicListWithKeys)
	n.waitForReason(t, negotiated, apiresource.NegotiatedPublished, apiresource.ReasonRefused, atomicListError)
	n.waitForReason(t, kites, apiresource.ImportAvailable, apiresource.ReasonRefused, atomicListError)
	n.waitForSynced(t, "lab", "kites", workload.ResourceIncompatible, atomicListError)
	pin("size: {type: string}")
	n.waitForSynced(t, "lab", "kites", workload.ResourceAccepted)

	t.Log("The group becomes an aggregated API whose Service does not exist.")
	uid := kites.UID
	admin.Kubectl(t, "patch", "apiservice", "v1.toys.example.com", "--type", "merge", "-p",
		`{"metadata":{"labels":null},"spec":{"insecureSkipTLSVerify":true,"service":{"namespace":"default","name":"absent"}}}`)
	n.waitForSynced(t, "lab", "kites", workload.ResourceAccepted, "discovery fails for toys.example.com/v1")
	running.waitForPolls(t, 3)
	if n.Get(t, kites); kites.UID != uid {
		t.Error("a failing API lost its import")
	}
	n.waitForSynced(t, "lab", "priorityclasses", workload.ResourceAccepted)

	t.Log("The CRD is removed.")
	admin.DeleteCRD(t, crd.Name)
	admin.Kubectl(t, "delete", "apiservice", "v1.toys.example.com")
	n.WaitUntilGone(t, kites)
	n.waitForSynced(t, "lab", "kites", workload.ResourcePending, "does not serve")

	t.Log("Stopping the importer removes nothing.")
	running.stop()
	n.WaitForCondition(t, importNamed("priorityclasses.lab.v1.scheduling.k8s.io"), apiresource.ImportAvailable)
}
