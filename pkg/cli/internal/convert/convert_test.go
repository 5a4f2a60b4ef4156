package convert

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/jobferry/jobferry/pkg/cli/internal/manifestfile"
)

const (
	oldQueue = "apiVersion: kueue.x-k8s.io/v1beta1\nkind: ClusterQueue\nmetadata: {name: q}\n"
	newQueue = "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {name: q}\n"

	oldJSON = `{"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "ClusterQueue", "metadata": {"name": "q"}, "spec": {"cohort": "c"}}`
	newJSON = `{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": {"name": "q"}, "spec": {"cohortName": "c"}}`
)

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func joined(result Result) string {
	return string(bytes.Join(result.Documents, []byte("---\n")))
}

// objects reads a stream as kubectl does.
func objects(t *testing.T, stream string) []map[string]any {
	t.Helper()
	var found []map[string]any
	// The comment makes the decoder choose YAML.
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader("#\n---\n"+stream), 16)
	for {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return found
		} else if err != nil {
			t.Fatalf("kubectl cannot read %q: %v", stream, err)
		}
		if object != nil {
			found = append(found, object)
		}
	}
}

func TestOnlyWhatChangedIsRewritten(t *testing.T) {
	input, want := sample(t, "v1beta1.yaml"), sample(t, "v1beta2.yaml")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(input)
	if err != nil {
		t.Fatal(err)
	}
	for name, input := range map[string]string{
		"plain":              input,
		"already converted":  want,
		"CRLF":               strings.ReplaceAll(input, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(input, "\n", "\r"),
		"byte order mark":    "\ufeff" + input,
		"concatenated marks": strings.ReplaceAll(input, "---\n", "---\n"+"\ufeff"),
		"UTF-16":             utf16,
		"no final newline":   strings.TrimSuffix(input, "\n"),
		"empty documents":    "---\n\n---\n" + input + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			result, err := Manifests(strings.NewReader(input))
			if err != nil || len(result.Warnings) > 0 {
				t.Fatalf("error %v, warnings %q", err, result.Warnings)
			}
			if diff := cmp.Diff(want, joined(result)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestForms(t *testing.T) {
	const check = "apiVersion: kueue.x-k8s.io/v1beta1\nkind: AdmissionCheck\nmetadata: {name: budget}\n"
	const alpha = "apiVersion: kueue.x-k8s.io/v1alpha1\nkind: Cohort\nmetadata: {name: c}\n"
	const misspelt = "apiVersion: kueue.k8s.io/v1beta1\nkind: Cohort\n"
	list := func(items string) string { return `{"apiVersion": "v1", "kind": "List", "items": [` + items + `]}` }
	for name, test := range map[string]struct{ input, want, warning string }{
		"JSON":             {input: oldJSON, want: newJSON},
		"JSON with tabs":   {input: strings.ReplaceAll(oldJSON, ", ", ",\n\t"), want: newJSON},
		"a stream of JSON": {input: oldJSON + "\n" + oldJSON, want: newJSON + "\n---\n" + newJSON},
		"flow style":       {input: strings.ReplaceAll(oldJSON, `"`, ""), want: newJSON},
		"List": {
			input: list(oldJSON + `, {"apiVersion": "v1", "kind": "Secret"}, ` + list(oldJSON)),
			want:  list(newJSON + `, {"apiVersion": "v1", "kind": "Secret"}, ` + list(newJSON)),
		},
		"typed list": {
			input: "apiVersion: kueue.x-k8s.io/v1beta1\nkind: ClusterQueueList\nitems: [{metadata: {name: q}, spec: {cohort: c}}]",
			want:  "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueueList\nitems: [" + newJSON + "]",
		},
		"block scalar at the end": {input: "apiVersion: v1\nkind: A\ntext: |\n  a", want: "{apiVersion: v1, kind: A, text: a}"},
		"empty old fields":        {input: oldQueue + "spec: {cohort: '', admissionChecks: []}", want: newQueue + "spec: {}"},
		"whenCanPreempt": {
			input: oldQueue + "spec: {flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: Preempt}}",
			want:  newQueue + "spec: {flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: MayStopSearch}}",
		},
		"anchors and overrides": {
			input: oldQueue + "spec: {resourceGroups: [{coveredResources: [cpu], flavors: [&a {name: a, resources: [{name: cpu, nominalQuota: 0.5}]}, {<<: *a, name: b}]}]}",
			want: newQueue + "spec: {resourceGroups: [{coveredResources: [cpu], flavors: [{name: a, resources: [{name: cpu, nominalQuota: 0.5}]}, " +
				"{name: b, resources: [{name: cpu, nominalQuota: 0.5}]}]}]}",
		},
		"from kubectl get": {
			input: "apiVersion: kueue.x-k8s.io/v1beta1\nkind: ClusterQueue\nstatus: {pendingWorkloads: 2}\n" +
				"metadata: {name: q, uid: u, finalizers: [kueue.x-k8s.io/resource-in-use, example.com/keep]}",
			want:    "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {name: q, finalizers: [example.com/keep]}",
			warning: "status, metadata.uid, the finalizer kueue.x-k8s.io/resource-in-use",
		},
		"comment on a removed field": {
			input: oldQueue + "spec:\n  admissionChecks: [a] # Ask finance.\n",
			want:  newQueue + "spec: {admissionChecksStrategy: {admissionChecks: [{name: a}]}}", warning: "# Ask finance.",
		},
		"kind that is not served": {input: check, want: check, warning: `AdmissionCheck "budget" is unchanged`},
		"other version":           {input: alpha, want: alpha, warning: `it is "kueue.x-k8s.io/v1alpha1"`},
		"misspelt group":          {input: misspelt, want: misspelt, warning: `it is "kueue.k8s.io/v1beta1"`},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := Manifests(strings.NewReader(test.input))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(objects(t, test.want), objects(t, joined(result))); diff != "" {
				t.Error(diff)
			}
			if warnings := strings.Join(result.Warnings, "\n"); !strings.Contains(warnings, test.warning) || test.warning == "" && warnings != "" {
				t.Errorf("warnings are %q, want %q", warnings, test.warning)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for name, test := range map[string]struct{ input, want string }{
		"empty":              {"# Nothing.\n", "no Kubernetes object"},
		"unknown field":      {oldQueue + "spec: {cohortt: c}", `ClusterQueue "q": unknown field "spec.cohortt"`},
		"wrong case":         {oldQueue + "spec: {Cohort: c}", `unknown field "spec.Cohort"`},
		"wrong type":         {oldQueue + "spec: {cohort: 7}", "spec.cohort"},
		"both checks":        {oldQueue + "spec: {admissionChecks: [a], admissionChecksStrategy: {}}", "keep one"},
		"missing separator":  {oldQueue + "---\n" + oldQueue + oldQueue, `line 8 repeats the key "apiVersion"`},
		"repeated JSON key":  {`{"apiVersion": "v1", "kind": "A", "kind": "B"}`, `duplicate field "kind"`},
		"text after the end": {oldQueue + "...\n" + oldQueue, "text follows its end"},
		"text on separator":  {"--- " + oldJSON, "line 1: only a comment"},
		"bad YAML":           {oldQueue + "---\na: b\nc: d: e\n", "line 6"},
		"bad JSON":           {oldJSON + "\n{\n\"a\": 1\n\"b\": 2}\n\n\n", "line 4: invalid JSON"},
		"no kind":            {oldQueue + "---\nname: q\n", "line 5: it is not a Kubernetes object"},
		"array":              {"[" + oldJSON + "]", "or a List"},
		"bad item":           {"apiVersion: v1\nkind: List\nitems: [7]", "items[0]"},
		"Latin-1":            {oldQueue + "# f\xfcr", "not UTF-8"},
		"too large":          {strings.Repeat("#", manifestfile.MaxBytes+1), "larger than 16 MiB"},
		"huge exponent":      {oldQueue + "spec: {fairSharing: {weight: '1e-999999999'}}", "exponent"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Manifests(strings.NewReader(test.input)); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}

// FuzzManifests checks that kubectl reads every object back, that what was converted is v1beta2,
// and that a second conversion changes no value.
func FuzzManifests(f *testing.F) {
	for seed := range strings.SplitSeq(sample(f, "v1beta1.yaml"), "---\n") {
		f.Add(seed)
	}
	f.Add(oldJSON + oldJSON + "\n--- # c\n" + oldQueue)
	f.Add("apiVersion: v1\nkind: List\nitems:\n- &a " + oldJSON + " # c\n- *a\n")
	f.Fuzz(func(t *testing.T, input string) {
		first, err := Manifests(strings.NewReader(input))
		if err != nil {
			return
		}
		converted := objects(t, joined(first))
		documents, _ := manifestfile.Read(strings.NewReader(input))
		count := 0
		for _, doc := range documents {
			if doc.Object == nil {
				continue
			}
			count++
			before := unstructured.Unstructured{Object: doc.Object}
			if _, served := kinds[before.GetKind()]; served && before.GetAPIVersion() == oldVersion && count <= len(converted) {
				after := &unstructured.Unstructured{Object: converted[count-1]}
				data, _ := json.Marshal(after.Object)
				if _, err := decodeStrictly(after, data); err != nil || after.GetAPIVersion() != newVersion {
					t.Fatalf("%s is not v1beta2: %v", data, err)
				}
			}
		}
		if count != len(converted) {
			t.Fatalf("%d objects went in and %d came out", count, len(converted))
		}
		second, err := Manifests(strings.NewReader(joined(first)))
		if err != nil {
			t.Fatalf("its own output %q is refused: %v", joined(first), err)
		}
		if diff := cmp.Diff(converted, objects(t, joined(second))); diff != "" {
			t.Error(diff)
		}
	})
}
