package importer

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const brokenCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kites.toys.k8s.io
spec:
  group: toys.k8s.io
  fromTheFuture: 9007199254740993
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          parts:
            type: array
            items: {type: string}
            x-kubernetes-list-map-keys: [name]
            x-kubernetes-patch-strategy: merge
`

const repairedCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: unapproved, a copy of an API that a cluster serves
  name: kites.toys.k8s.io
spec:
  fromTheFuture: 9007199254740993
  group: toys.k8s.io
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          parts:
            items:
              type: string
            type: array
        type: object
`

func repairText(text string) (output string, notes []string, err error) {
	var manifests strings.Builder
	err = RepairFile(strings.NewReader(text), Output{Manifests: &manifests, Note: func(note string) { notes = append(notes, note) }})
	return manifests.String(), notes, err
}

func TestRepairFileReadsFilesAsPeopleSaveThem(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(brokenCRD))
	if err != nil {
		t.Fatal(err)
	}
	asUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(brokenCRD)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":           brokenCRD,
		"CRLF":            strings.ReplaceAll("---\n"+brokenCRD, "\n", "\r\n"),
		"JSON with a BOM": "\ufeff" + string(asJSON),
		"UTF-16":          asUTF16,
		"empty documents": "# Kites\n---\n---\n" + brokenCRD + "---\n# End\n",
	} {
		got, notes, err := repairText(text)
		if diff := cmp.Diff(repairedCRD, got); err != nil || diff != "" || len(notes) != 3 {
			t.Errorf("%s: %v, %q (-want +got):\n%s", name, err, notes, diff)
		}
	}
	if got, notes, err := repairText(repairedCRD); got != repairedCRD || len(notes) > 0 || err != nil {
		t.Errorf("a second repair: %q, %v\n%s", notes, err, got)
	}
}

func TestRepairFileFindsEverySchema(t *testing.T) {
	const broken = "{properties: {a: {type: string}}}"
	for name, c := range map[string]struct{ text, want string }{
		"bare":             {broken, "type: object"},
		"validation":       {"openAPIV3Schema: " + broken, "  type: object"},
		"import":           {"{kind: APIResourceImport, spec: {openAPIV3Schema: " + broken + "}}", "    type: object"},
		"list":             {"{kind: List, items: [{kind: APIResourceSchema, spec: {versions: [{schema: " + broken + "}]}}]}", "        type: object"},
		"several versions": {"{kind: APIResourceSchema, spec: {versions: [{schema: " + broken + "}, {schema: " + broken + "}]}}", "    strategy: None"},
		"other documents":  {"kind: Namespace\n---\n" + broken, "kind: Namespace"},
	} {
		if got, _, err := repairText(c.text); err != nil || !strings.Contains(got, "\n"+c.want+"\n") {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestRepairFileRefusesBadInputAndWritesNothing(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "found no schema",
		"kind: ConfigMap":                  "found no schema",
		"just text":                        "document 1 is not an object",
		brokenCRD + "---\na: [":            "document 2",
		"type: string":                     "must have the type object",
		"{type: object, required: name}":   "not a schema",
		"{kind: CustomResourceDefinition}": "has no spec.versions",
		strings.Replace(brokenCRD, "k8s.io/v1", "k8s.io/v1beta1", 1):                                   "rewrite it as v1",
		`{"type":"object",` + strings.Repeat(`"items":{`, 300) + strings.Repeat("}", 301):              "levels deep",
		"{kind: CustomResourceDefinition, metadata: {name: x}, spec: {versions: [{name: v1beta1}]}}\n": "x v1beta1 has no schema.openAPIV3Schema",
	} {
		if got, _, err := repairText(text); err == nil || !strings.Contains(err.Error(), want) || got != "" {
			t.Errorf("%.60q: got %v and %q, want %q", text, err, got, want)
		}
	}
}

func FuzzRepairFile(f *testing.F) {
	f.Add(brokenCRD)
	f.Add(`{type: object, x-kubernetes-validations: [{rule: "has(self.a)"}], properties: {a: {default: 1}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if output, _, err := repairText(text); err != nil && output != "" {
			t.Errorf("wrote %q before %v", output, err)
		}
	})
}
