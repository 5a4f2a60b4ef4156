package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiresource "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

const (
	sizeField  = "size: {type: integer}"
	colorField = "color: {type: string}"
	tailField  = "tail: {type: boolean}"
)

// TestNegotiation gives each case a kind of its own in one workspace.
func TestNegotiation(t *testing.T) {
	t.Parallel()
	n := newNegotiator(t)
	t.Run("the export exists before any import", n.exportExists)
	// kcp takes five seconds to serve a new schema, so the cases wait side by side.
	var cases sync.WaitGroup
	for name, run := range map[string]func(*testing.T){
		"the union only grows":                       n.unionOnlyGrows,
		"the published side wins a conflict":         n.publishedSideWins,
		"strategies and spec.publish":                n.strategies,
		"a pinned schema is enforced":                n.pinned,
		"one version is published":                   n.versions,
		"a refusal by kcp is reported":               n.refusal,
		"only the refused rule is dropped":           n.droppedRule,
		"reserved resources are not published":       n.reserved,
		"the name of an import must match its spec":  n.misnamed,
		"a deleted schema is published again":        n.deletedSchema,
		"a name that the workspace uses is reported": n.nameConflict,
	} {
		cases.Go(func() { t.Run(name, run) })
	}
	cases.Wait()
	t.Run("a restarted hub writes nothing", n.restartWritesNothing)
}

func (n *negotiator) exportExists(t *testing.T) {
	binding := &apisv1alpha1.APIBinding{ObjectMeta: metav1.ObjectMeta{Name: protocol.Export}}
	n.WaitFor(t, binding, "be bound with its claims", func() bool {
		return binding.Status.Phase == apisv1alpha1.APIBindingPhaseBound && len(binding.Status.AppliedPermissionClaims) == 5
	})
	var claimed []string
	for _, claim := range binding.Status.ExportPermissionClaims {
		claimed = append(claimed, claim.Resource)
	}
	if diff := cmp.Diff([]string{"namespaces", "configmaps", "secrets", "serviceaccounts", "events"}, claimed); diff != "" {
		t.Errorf("claims (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]string{
		"localqueues.kueue.x-k8s.io", "workloads.kueue.x-k8s.io", "logrequests.workload.kcp.io", "statusrequests.workload.kcp.io", "execrequests.workload.kcp.io",
	}, n.exported(t)); diff != "" {
		t.Errorf("exported (-want +got):\n%s", diff)
	}
	slice := &apisv1alpha1.APIExportEndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: protocol.Export}}
	n.WaitFor(t, slice, "have an endpoint", func() bool { return len(slice.Status.APIExportEndpoints) > 0 })
}

func newToy(kind, version string, spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "toys.example.com/" + version, "kind": kind,
		"metadata": map[string]any{"name": "toy", "namespace": "default"}, "spec": spec,
	}}
}

// store creates an object once the workspace knows all its fields.
func (n *negotiator) store(t *testing.T, object *unstructured.Unstructured) {
	t.Helper()
	harness.Eventually(t, "the workspace to take a "+object.GetKind(), func() error {
		return n.Client.Create(t.Context(), object, client.FieldValidation(metav1.FieldValidationStrict))
	})
}

// waitForFields waits until a negotiated resource is published with exactly these fields in its spec.
func (n *negotiator) waitForFields(t *testing.T, name string, want ...string) *apiresource.NegotiatedAPIResource {
	t.Helper()
	negotiated := negotiatedNamed(name)
	n.WaitFor(t, negotiated, fmt.Sprint("be published with ", want), func() bool {
		props, err := negotiated.Spec.Schema()
		published := harness.Condition(negotiated, apiresource.NegotiatedPublished)
		return err == nil && slices.Equal(slices.Sorted(maps.Keys(props.Properties["spec"].Properties)), want) &&
			published.Status == metav1.ConditionTrue && published.ObservedGeneration == negotiated.Generation
	})
	return negotiated
}

func (n *negotiator) unionOnlyGrows(t *testing.T) {
	old := n.addImport(t, "old", toyResource(t, "Kite", "v1", "size: {type: integer, maximum: 5}, "+tailField), "")
	n.WaitForCondition(t, old, apiresource.ImportAvailable)
	since := harness.Condition(old, apiresource.ImportAvailable)
	newer := n.addImport(t, "new", toyResource(t, "Kite", "v1", "size: {type: integer, maximum: 9}, "+colorField), "")
	n.WaitForCondition(t, newer, apiresource.ImportAvailable)
	n.waitForFields(t, "kites.v1.toys.example.com", "color", "size", "tail")
	if n.Get(t, old); !cmp.Equal(since, harness.Condition(old, apiresource.ImportAvailable)) {
		t.Errorf("widening disturbed the older import: %v", old.Status.Conditions)
	}
	spec := map[string]any{"size": int64(9), "color": "red", "tail": true}
	kite := newToy("Kite", "v1", maps.Clone(spec))
	n.store(t, kite)

	// One cluster leaves, and the other is downgraded.
	n.Delete(t, newer)
	n.Edit(t, old, func() { old.Spec.Resource = toyResource(t, "Kite", "v1", "size: {type: integer, maximum: 1}") })
	n.waitForReason(t, old, apiresource.ImportAvailable, apiresource.ReasonPublished)
	negotiated := n.waitForFields(t, "kites.v1.toys.example.com", "color", "size", "tail")
	n.Edit(t, kite, func() { kite.SetLabels(map[string]string{"still": "valid"}) })
	if diff := cmp.Diff(spec, kite.Object["spec"]); diff != "" {
		t.Errorf("the stored object (-want +got):\n%s", diff)
	}

	n.Delete(t, negotiated)
	negotiated = n.waitForFields(t, "kites.v1.toys.example.com", "size")
	harness.Eventually(t, "replaced schemas to be deleted", func() error {
		if all := n.Kubectl(t, "get", "apiresourceschemas", "-o", "name"); strings.Count(all, ".kites.") != 1 {
			return fmt.Errorf("there are %s", all)
		}
		return nil
	})

	n.Delete(t, old)
	n.WaitUntilGone(t, old)
	harness.Eventually(t, "the resource to leave the export", func() error {
		harness.Must(t, client.IgnoreNotFound(n.Client.Delete(t.Context(), negotiated)))
		if exported := n.exported(t); slices.Contains(exported, "kites.toys.example.com") {
			return fmt.Errorf("it has %v", exported)
		}
		return nil
	})
}

func (n *negotiator) publishedSideWins(t *testing.T) {
	first := n.addImport(t, "z", toyResource(t, "Ball", "v1", sizeField), "")
	n.WaitForCondition(t, first, apiresource.ImportAvailable)
	retyped := n.addImport(t, "a", toyResource(t, "Ball", "v1", "size: {type: string}, "+colorField), "")
	resource := toyResource(t, "Ball", "v1", sizeField)
	resource.Scope = apiextensionsv1.ClusterScoped
	rescoped := n.addImport(t, "b", resource, "")

	n.waitForReason(t, retyped, apiresource.ImportCompatible, apiresource.ReasonConflict, "type of .spec.size is integer in the negotiated schema and string in this cluster")
	n.waitForReason(t, rescoped, apiresource.ImportAvailable, apiresource.ReasonConflict, "scope is Namespaced in the negotiated schema and Cluster in this cluster")
	if n.Get(t, first); !first.Usable() || retyped.Usable() {
		t.Errorf("usable: the published import %t, the conflicting one %t", first.Usable(), retyped.Usable())
	}
	negotiated := n.waitForFields(t, "balls.v1.toys.example.com", "size")

	n.Delete(t, first, rescoped)
	n.Edit(t, retyped, func() { retyped.Spec.ShortNames = []string{"bl"} })
	n.waitForReason(t, retyped, apiresource.ImportCompatible, apiresource.ReasonConflict)
	n.Delete(t, negotiated)
	n.WaitForCondition(t, retyped, apiresource.ImportAvailable)
}

func (n *negotiator) strategies(t *testing.T) {
	never := n.addImport(t, "never", toyResource(t, "Drum", "v1", sizeField+", "+tailField), apiresource.UpdateNever)
	n.waitForReason(t, never, apiresource.ImportAvailable, apiresource.ReasonNotNegotiated, "UpdateNever")

	negotiated := negotiatedNamed("drums.v1.toys.example.com")
	negotiated.Spec = apiresource.NegotiatedAPIResourceSpec{Resource: toyResource(t, "Drum", "v1", sizeField), Publish: new(false)}
	n.Create(t, negotiated)
	early := n.addImport(t, "early", toyResource(t, "Drum", "v1", colorField), apiresource.UpdateUnpublished)
	n.waitForReason(t, early, apiresource.ImportAvailable, apiresource.ReasonPublishDisabled)
	if exported := n.exported(t); slices.Contains(exported, "drums.toys.example.com") {
		t.Errorf("with publish false the export has %v", exported)
	}

	n.Edit(t, negotiated, func() { negotiated.Spec.Publish = new(true) })
	n.waitForFields(t, negotiated.Name, "color", "size")
	late := n.addImport(t, "late", toyResource(t, "Drum", "v1", "skin: {type: string}"), apiresource.UpdateUnpublished)
	n.waitForReason(t, late, apiresource.ImportCompatible, apiresource.ReasonCompared, "UpdateUnpublished", "Workspaces do not get .spec.skin")
	n.waitForReason(t, never, apiresource.ImportCompatible, apiresource.ReasonCompared, "Workspaces do not get .spec.tail")
	n.WaitForCondition(t, never, apiresource.ImportAvailable)
	n.waitForFields(t, negotiated.Name, "color", "size")

	n.Edit(t, late, func() { late.Spec.SchemaUpdateStrategy = apiresource.UpdatePublished })
	n.waitForFields(t, negotiated.Name, "color", "size", "skin")

	n.Edit(t, negotiated, func() { negotiated.Spec.Publish = new(false) })
	n.waitForReason(t, late, apiresource.ImportAvailable, apiresource.ReasonPublishDisabled)
	if exported := n.exported(t); slices.Contains(exported, "drums.toys.example.com") {
		t.Errorf("after publish became false the export has %v", exported)
	}
}

func (n *negotiator) pinned(t *testing.T) {
	negotiated := negotiatedNamed("robots.v1.toys.example.com")
	negotiated.Spec = apiresource.NegotiatedAPIResourceSpec{Resource: toyResource(t, "Robot", "v1", "size: {type: integer, maximum: 3}"), Pinned: true}
	n.Create(t, negotiated)
	wider := n.addImport(t, "wider", toyResource(t, "Robot", "v1", sizeField+", "+colorField), "")
	other := n.addImport(t, "other", toyResource(t, "Robot", "v1", "size: {type: string}"), "")

	n.WaitForCondition(t, wider, apiresource.ImportAvailable)
	n.waitForReason(t, wider, apiresource.ImportCompatible, apiresource.ReasonCompared, "pinned", ".spec.color")
	n.waitForReason(t, other, apiresource.ImportCompatible, apiresource.ReasonConflict, ".spec.size")
	if n.WaitForCondition(t, negotiated, apiresource.NegotiatedEnforced); negotiated.Generation != 1 {
		t.Errorf("the pinned spec is at generation %d", negotiated.Generation)
	}
	n.store(t, newToy("Robot", "v1", map[string]any{"size": int64(3)}))
	if err := n.TryCreate(t, newToy("Robot", "v1", map[string]any{"size": int64(4)})); err == nil || !strings.Contains(err.Error(), "less than or equal to 3") {
		t.Errorf("a value past the pinned bound: %v", err)
	}

	n.Edit(t, negotiated, func() { negotiated.Spec.Pinned = false })
	n.waitForFields(t, negotiated.Name, "color", "size")
	n.WaitForCondition(t, negotiated, apiresource.NegotiatedEnforced+"=False")
}

func (n *negotiator) versions(t *testing.T) {
	beta := n.addImport(t, "old", toyResource(t, "Train", "v1beta1", sizeField), "")
	n.WaitForCondition(t, beta, apiresource.ImportAvailable)
	n.store(t, newToy("Train", "v1beta1", map[string]any{"size": int64(7)}))
	stable := n.addImport(t, "new", toyResource(t, "Train", "v1", sizeField), "")
	n.waitForReason(t, stable, apiresource.ImportAvailable, apiresource.ReasonOtherVersion, "Version v1beta1 is the published one")

	negotiated := n.waitForFields(t, "trains.v1beta1.toys.example.com", "size")
	n.Edit(t, negotiated, func() { negotiated.Spec.Publish = new(false) })
	n.WaitForCondition(t, stable, apiresource.ImportAvailable)
	n.waitForReason(t, negotiatedNamed("trains.v1.toys.example.com"), apiresource.NegotiatedPublished, apiresource.ReasonPublished, "version v1 ")

	// The whole fleet moves on to a version that loses nothing.
	next := n.addImport(t, "new", toyResource(t, "Train", "v2", sizeField+", "+colorField), "")
	n.waitForReason(t, next, apiresource.ImportAvailable, apiresource.ReasonOtherVersion, "Version v1 is the published one")
	n.Delete(t, stable)
	n.WaitForCondition(t, next, apiresource.ImportAvailable)
	harness.Eventually(t, "the object stored as v1beta1 to be served as v2", func() error {
		train := newToy("Train", "v2", nil)
		if err := n.Client.Get(t.Context(), client.ObjectKeyFromObject(train), train); err != nil {
			return err
		}
		if diff := cmp.Diff(map[string]any{"size": int64(7)}, train.Object["spec"]); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}

// atomicListWithKeys is what kcp refuses in a literal copy of Job's status.conditions.
const atomicListWithKeys = `parts: {type: array, x-kubernetes-list-type: atomic, x-kubernetes-list-map-keys: [name],
  items: {type: object, required: [name], properties: {name: {type: string}}}}`

const atomicListError = "must be map if x-kubernetes-list-map-keys is non-empty"

func (n *negotiator) refusal(t *testing.T) {
	bad := n.addImport(t, "bad", toyResource(t, "Puzzle", "v1", atomicListWithKeys), "")
	negotiated := negotiatedNamed("puzzles.v1.toys.example.com")
	n.waitForReason(t, bad, apiresource.ImportAvailable, apiresource.ReasonRefused, atomicListError)
	n.waitForReason(t, negotiated, apiresource.NegotiatedPublished, apiresource.ReasonRefused, atomicListError)

	// The refused import holds no other back.
	good := n.addImport(t, "good", toyResource(t, "Puzzle", "v1", sizeField), "")
	n.WaitForCondition(t, good, apiresource.ImportAvailable)
	n.waitForFields(t, negotiated.Name, "size")
	n.waitForReason(t, negotiated, apiresource.NegotiatedPublished, apiresource.ReasonPublished, bad.Name, atomicListError)
	n.waitForReason(t, bad, apiresource.ImportCompatible, apiresource.ReasonRefused, atomicListError)
}

func (n *negotiator) droppedRule(t *testing.T) {
	imported := n.addImport(t, "east", toyResource(t, "Doll", "v1",
		`size: {type: integer, x-kubernetes-validations: [{rule: "self > 0"}, {rule: "self.fromTheFuture()"}]}`), "")
	n.WaitForCondition(t, imported, apiresource.ImportAvailable)
	dropped := imported.Status.DroppedRules
	if len(dropped) != 1 || dropped[0].Path != ".spec.size" || dropped[0].Rule != "self.fromTheFuture()" || !strings.HasPrefix(dropped[0].Message, "compilation failed") {
		t.Errorf("dropped rules: %+v", dropped)
	}
	if diff := cmp.Diff(dropped, n.waitForFields(t, "dolls.v1.toys.example.com", "size").Status.DroppedRules); diff != "" {
		t.Errorf("dropped rules (-import +negotiated):\n%s", diff)
	}
	n.store(t, newToy("Doll", "v1", map[string]any{"size": int64(1)}))
	if err := n.TryCreate(t, newToy("Doll", "v1", map[string]any{"size": int64(0)})); err == nil || !strings.Contains(err.Error(), "self > 0") {
		t.Errorf("the rule that kcp accepts was not applied: %v", err)
	}
}

func (n *negotiator) reserved(t *testing.T) {
	for groupVersion, kind := range map[string]string{"v1": "Secret", "kueue.x-k8s.io/v1beta2": "Workload"} {
		resource := toyResource(t, kind, "v1", sizeField)
		resource.GroupVersion = groupVersion
		n.waitForReason(t, n.addImport(t, "east", resource, ""), apiresource.ImportAvailable, apiresource.ReasonReserved, "never published")
	}
	if all := n.Kubectl(t, "get", "apiresourceschemas,negotiatedapiresources", "-o", "name"); strings.Contains(all, "secrets") || strings.Count(all, "workloads") != 1 {
		t.Errorf("something was made of the imports:\n%s", all)
	}
}

func (n *negotiator) misnamed(t *testing.T) {
	imported := importNamed("yoyos.west.v1.toys.example.com")
	imported.Spec = apiresource.APIResourceImportSpec{Resource: toyResource(t, "Yoyo", "v1", sizeField), Location: "east"}
	if err := n.TryCreate(t, imported); err == nil || !strings.Contains(err.Error(), "the name must be") {
		t.Errorf("an import named for another location: %v", err)
	}
}

func (n *negotiator) deletedSchema(t *testing.T) {
	n.addImport(t, "east", toyResource(t, "Top", "v1", sizeField), "")
	published := &apisv1alpha1.APIResourceSchema{}
	published.Name = n.waitForFields(t, "tops.v1.toys.example.com", "size").Status.SchemaName
	n.Get(t, published)
	uid := published.UID
	n.Delete(t, published)
	n.WaitFor(t, published, "be created again", func() bool { return published.UID != uid })
}

func (n *negotiator) nameConflict(t *testing.T) {
	crd := toyCRD(t, "Zither", sizeField)
	n.Create(t, crd)
	n.WaitForCondition(t, crd, "Established")
	imported := n.addImport(t, "east", toyResource(t, "Zither", "v1", sizeField), "")
	n.waitForReason(t, imported, apiresource.ImportAvailable, apiresource.ReasonNotBound, "naming conflict")
	advice := meta.FindStatusCondition(imported.Status.Conditions, apiresource.ImportAvailable).Message
	n.Delete(t, imported)
	n.DeleteCRD(t, crd.Name)
	freeReservedNames(t, n.workspace, advice)
	n.waitForFields(t, "zithers.v1.toys.example.com", "size")
}

func (n *negotiator) restartWritesNothing(t *testing.T) {
	// Offering a schema that kcp refuses is a write, and the one thing that a new hub must repeat.
	n.Delete(t, importNamed("puzzles.bad.v1.toys.example.com"))
	harness.Eventually(t, "the hub to settle", func() error {
		before := n.writes.Load()
		if time.Sleep(2 * time.Second); n.writes.Load() != before {
			return fmt.Errorf("it has made %d writes", n.writes.Load())
		}
		return nil
	})
	n.stop()
	n.writes.Store(0)
	n.start(t)
	harness.Consistently(t, 3*time.Second, "the hub writes nothing", func() error {
		if writes := n.writes.Load(); writes > 0 {
			return fmt.Errorf("it made %d writes", writes)
		}
		return nil
	})
	n.WaitForCondition(t, n.addImport(t, "east", toyResource(t, "Marble", "v1", sizeField), ""), apiresource.ImportAvailable)
}
